//! Bounds on listing, hashing and serving files.

/// Folders inside one another below a root. A deeper tree is an error.
pub const FOLDER_DEPTH: usize = 64;

/// Files, folders and links in one listing or manifest. More is an error that names the root.
/// At about 100 bytes each, a whole manifest stays within one answer of the master.
pub const ENTRIES: usize = 100_000;

/// Hashes remembered. When it is full, those not used since it was last full are forgotten, so
/// twice this many are held at most.
pub const HASHES: usize = ENTRIES;

/// Entries of earlier manifests that a master keeps, to send agents only what changed. The oldest
/// manifest goes first, and an agent that still has it gets the whole new one.
pub const HISTORY_ENTRIES: usize = 2 * ENTRIES;

/// Earlier manifests kept, however small.
pub const HISTORY_MANIFESTS: usize = 16;

/// The contents of one bundle. A file that does not fit is left out of the answer.
pub const BUNDLE_BYTES: u64 = 2 * 1024 * 1024;

/// The files asked for in one bundle. A longer request is refused.
pub const BUNDLE_FILES: usize = 1024;
