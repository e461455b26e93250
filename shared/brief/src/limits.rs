//! Bounds on what is sent as a difference. Past any of them, the whole is sent.

/// A state run's return, packed. A longer one is streamed while the run goes on.
pub const PACKED_RUN_BYTES: u64 = 512 * 1024;

/// Its tokens, before compression.
pub const RUN_BYTES: usize = 8 * 1024 * 1024;

/// Its steps.
pub const RUN_STEPS: usize = 16_384;

/// Its brief, which is one message and so cannot resume.
pub const BRIEF_BYTES: usize = 64 * 1024;

/// The tokens of a pillar that is patched.
pub const PATCHED_BYTES: usize = 64 * 1024 * 1024;

/// The parts that such a pillar is cut into.
pub const PATCHED_PARTS: usize = 65_536;
