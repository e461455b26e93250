//! Bounds on the undo log.

// Subject: Undo
/// The undo log of one run, apart from the files that it keeps: enough for about 100,000 changed
/// paths. A step that would pass it fails before its change, and the run is undone.
pub const LOG_BYTES: u64 = 32 * 1024 * 1024;

// Subject: Undo
/// Disk space that is set aside for the undo log, so that a run which fills the disk can be undone.
/// A run that cannot have it does not start.
pub const RESERVED_BYTES: u64 = 256 * 1024;

// Subject: Undo
/// Steps' results that the undo log holds, for a return that must be written anew after power loss.
/// Later ones are then missing from that return.
pub const RESULT_BYTES: u64 = 4 * 1024 * 1024;

// Subject: Undo
/// The parts in which the wait for a fresh connection is counted. A power loss uses up at most one,
/// so a device that keeps crashing is undone after this many starts.
pub const TICKS: u32 = 20;

// Subject: Undo
/// How deep a folder may be that is removed in a run that can be undone. A step that would remove a
/// deeper one fails.
pub const FOLDER_DEPTH: usize = 256;
