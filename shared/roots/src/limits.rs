//! Bounds on listing, hashing and serving files.

// Subject: Serving files
/// Folders inside one another below a file root. A deeper tree is an error.
pub const FOLDER_DEPTH: usize = 64;

// Subject: Serving files
/// Files, folders and links in one environment, so that their list fits in one answer of the
/// master. More is an error, only for the jobs that use that environment.
pub const ENTRIES: usize = 250_000;

/// Environments that only `__env__` serves, in one agent's manifest. The others are left out, and
/// the agent asks again for one when it needs it.
pub const UNLISTED_ENVIRONMENTS: usize = 16;

/// Hashes remembered. When it is full, those not used since it was last full are forgotten, so
/// twice this many are held at most.
pub const HASHES: usize = ENTRIES;

/// Entries of earlier manifests that a master keeps, to send agents only what changed. The oldest
/// manifest goes first, and an agent that still has it gets the whole new one.
pub const HISTORY_ENTRIES: usize = 2 * ENTRIES;

/// Earlier manifests that a master keeps, however small they are.
pub const HISTORY_MANIFESTS: usize = 64;

/// The contents of one bundle. A file that does not fit is left out of the answer.
pub const BUNDLE_BYTES: u64 = 2 * 1024 * 1024;

/// The files asked for in one bundle. A longer request is refused.
pub const BUNDLE_FILES: usize = 1024;
