//! Bounds on the everyday functions.

/// Blanks at the end of a command's output that are held back, to be stripped if nothing follows.
/// Of a longer run, all but about this many stay in the output.
pub const TRAILING_BLANK_BYTES: usize = 64 * 1024;

/// A command's stderr that waits in memory while its stdout streams. More goes to a nameless file
/// in the cache folder.
pub const HELD_MEMORY_BYTES: usize = 256 * 1024;

/// That file. Past this, or on a full disk, head and tail are kept and the gap is counted.
pub const HELD_FILE_BYTES: u64 = 256 * 1024 * 1024;

/// The characters of `random.get_str`. More is an error.
pub const RANDOM_CHARS: u32 = 64 * 1024;

/// A device's grains, packed, and in a master's memory. A job that would set more fails, and of
/// grains from elsewhere the largest are left out.
pub const GRAINS_BYTES: usize = 256 * 1024;
pub const UNPACKED_GRAINS_BYTES: usize = 16 * GRAINS_BYTES;

/// The files of one `cp.push_dir`, and the folders that wait to be listed. With more, none is sent.
pub const PUSHED_FILES: usize = 100_000;
