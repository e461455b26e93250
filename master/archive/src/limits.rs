//! Bounds on frozen trees. Each of their environments has the bounds of the file roots.

/// Trees whose lists of files stay in memory. Another is read from disk when it is asked for.
pub const OPEN_TREES: usize = 16;

// Subject: Releases and health checks
/// Tries at freezing a tree for a release or a canary. If a file changes during every try, that is
/// an error.
pub const FREEZE_TRIES: usize = 3;

/// New files of a tree that are synced one by one. With more, their whole file system is synced once.
pub const SINGLY_SYNCED_FILES: usize = 64;

/// A tree's pillar files are checked before a render, but checks begin at least this many times a
/// check's duration apart. So a large pillar tree costs the master a small share of one core.
pub const PILLAR_CHECK_SPACING: u32 = 20;

// Subject: Releases and health checks
/// The room that freezing a tree leaves on the master's disk, or a quarter of the disk if that is
/// less. A tree that does not fit is refused, and nothing of it stays.
pub const SPARED_BYTES: u64 = 128 * 1024 * 1024;
