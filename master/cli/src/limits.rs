//! Bounds on what the commands hold.

/// Ids that one line of a summary names. The rest are counted.
pub const SUMMARY_IDS: usize = 20;

/// Files and folders in one run of `pinch-cp`. More are refused before anything is sent.
pub const COPIED_ENTRIES: usize = 10_000;

/// One message of a file that is being staged.
pub const STAGED_PART_BYTES: usize = 60 * 1024;
