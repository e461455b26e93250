//! Bounds on what is asked of the system.

/// One user's or group's entry, with its members. Looking up a longer one is an error.
pub const ACCOUNT_BYTES: usize = 4 * 1024 * 1024;

/// The groups of one user, which is Linux's own limit. More is an error.
pub const GROUPS: usize = 65_536;

/// Children at one time to which Ctrl-C is passed on. Further ones run, and do not get it.
pub const RELAYED_GROUPS: usize = 64;

/// Notices of damage that wait to be passed on to the master. Further ones are only logged.
pub const NOTICES: usize = 32;

/// Symbolic links followed for one path, as in Linux. More is an error.
pub const LINK_HOPS: usize = 40;

/// Names tried for a temporary file, past those that are in use or that a crash left. More is an
/// error.
pub const TEMPORARY_NAMES: usize = 100_000;

/// A worker's pool of small blocks. Past it they come from the system's allocator.
pub const POOL_BYTES: usize = 4 * 1024 * 1024;

/// Files that are put in place with one sync. Each holds two descriptors until then.
pub const BATCH_FILES: usize = 128;

/// The contents of the files that are put in place with one sync. They take room beside the old
/// files until then.
pub const BATCH_BYTES: u64 = 16 * 1024 * 1024;

/// Files and folders of a batch that are synced one by one. For more, their whole file system is,
/// which also waits for what other programs have written.
pub const SINGLY_SYNCED: usize = 4;
