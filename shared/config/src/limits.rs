//! Bounds on what is read as configuration.

use std::time::Duration;

/// One file. A longer one is refused, so that a stray device or log file cannot fill memory.
pub const FILE_BYTES: u64 = 16 * 1024 * 1024;

/// Includes inside one another. A deeper one is refused.
pub const INCLUDE_DEPTH: usize = 16;

/// A longer time counts as this one, so that it can be added to any clock's reading.
pub const LONGEST_TIME: Duration = Duration::from_secs(36_500 * 24 * 3600);
