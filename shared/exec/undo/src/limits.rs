//! Bounds on the undo log.

/// The log of one run, apart from the files that it keeps: about 100,000 changed paths. A step that
/// would pass it fails before its change, and the run is undone.
pub const LOG_BYTES: u64 = 32 * 1024 * 1024;

/// Set aside for the log before a run starts, so that a run which fills the disk can be undone. A
/// run that cannot have it does not start.
pub const RESERVED_BYTES: u64 = 256 * 1024;

/// Steps' results that the log holds, for a return that must be written anew after power loss.
/// Later ones are then missing from that return.
pub const RESULT_BYTES: u64 = 4 * 1024 * 1024;

/// The wait for a fresh connection is logged in this many parts, each before it begins. Power loss
/// costs at most one, and a device that keeps crashing is undone after this many starts.
pub const TICKS: u32 = 20;

/// How deep a folder that is removed may be. A step that would remove a deeper one fails.
pub const FOLDER_DEPTH: usize = 256;
