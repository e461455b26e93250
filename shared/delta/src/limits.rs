//! Bounds on making and applying deltas. None of them limits the size of a file.

/// One batch of a delta, which a device holds whole. A longer one is taken for damage.
pub const BATCH_BYTES: usize = 128 * 1024;

/// A frame ends with the batch that brings it near this size. A transfer that goes on in a later job
/// repeats the frame that it was in.
pub const FRAME_BYTES: usize = 128 * 1024;

/// Places in a base that are indexed, at 12 bytes of memory each. In a longer base they are spread
/// evenly, and only stretches longer than the distance between them are sure to be found.
pub const INDEXED_PLACES: u64 = 1 << 22;

/// Places in the base that are compared with one in the new file. The best of those is taken.
pub const CANDIDATES: usize = 48;

/// How much of a base is in memory while a delta is made. The rest is read again when it is needed.
pub const CACHED_BASE_BYTES: usize = 32 * 1024 * 1024;

/// How much of the new file is in memory while a delta is made.
pub const WINDOW_BYTES: usize = 2 * 1024 * 1024;
