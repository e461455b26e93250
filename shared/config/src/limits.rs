//! Bounds on what is read as configuration.

/// One file. A longer one is refused, so that a stray device or log file cannot fill memory.
pub const FILE_BYTES: u64 = 16 * 1024 * 1024;

/// Includes inside one another. A deeper one is refused.
pub const INCLUDE_DEPTH: usize = 16;
