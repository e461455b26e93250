//! Bounds on what is read as configuration.

use std::time::Duration;

// Subject: Configuration and storage
/// One configuration file. A longer one is refused.
pub const FILE_BYTES: u64 = 16 * 1024 * 1024;

// Subject: Configuration and storage
/// Configuration files that include one another. A deeper include is refused.
pub const INCLUDE_DEPTH: usize = 16;

// Subject: Configuration and storage
/// The longest time that a configuration key can give. A longer one counts as this, so that it can
/// be added to any clock's reading.
pub const LONGEST_TIME: Duration = Duration::from_secs(36_500 * 24 * 3600);
