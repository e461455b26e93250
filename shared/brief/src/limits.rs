//! Bounds on what is sent as a difference. Past any of them, the whole is sent.

// Subject: Metered links
/// The largest packed return of a state run that is sent as its difference from the last run. A
/// larger one is sent whole, while the run goes on.
pub const PACKED_RUN_BYTES: u64 = 512 * 1024;

/// The tokens of a state run's return, before compression.
pub const RUN_BYTES: usize = 8 * 1024 * 1024;

/// The steps of a state run.
pub const RUN_STEPS: usize = 16_384;

/// A state run's brief, which is one message and so cannot resume.
pub const BRIEF_BYTES: usize = 64 * 1024;

/// The tokens of a pillar that is patched.
pub const PATCHED_BYTES: usize = 64 * 1024 * 1024;

/// The parts that a pillar is cut into when it is patched.
pub const PATCHED_PARTS: usize = 65_536;
