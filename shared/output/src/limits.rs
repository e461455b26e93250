//! Bounds on what the outputters hold.

/// Returns that wait to be sorted before they are printed, and one step of a state run. Past it
/// they are printed as they arrive.
pub const COLLECTED_BYTES: usize = 4 * 1024 * 1024;

/// Output that waits for one write.
pub const BUFFER_BYTES: usize = 64 * 1024;

/// `--out-indent`. A wider one is bad usage.
pub const INDENT: i64 = 64;
