//! Bounds on regular expressions. Each is an error when passed.

/// The length of a pattern.
pub const PATTERN_BYTES: usize = 256 * 1024;

/// Groups inside one another, which bounds the recursion of the parser and of lookaround.
pub const GROUP_DEPTH: usize = 64;

/// Steps for one search, or for all the matches in one text, whatever its length.
pub const BASE_STEPS: u64 = 10_000_000;

/// Further steps for each byte of the text: enough for a pattern that rereads each line from each
/// of its characters, where lines are up to about this long.
pub const STEPS_PER_BYTE: u64 = 1000;

/// A line that is longer than that gets steps to be reread from each of its characters too, for up
/// to so many steps a byte.
pub const LONG_LINE_STEPS_PER_BYTE: u64 = 20_000;

/// Choices and saved positions waiting to be undone, at 16 bytes each.
pub const BACKTRACK_FRAMES: usize = 4 * 1024 * 1024;

/// The length of a text, so that a position fits in 32 bits.
pub const TEXT_BYTES: usize = 1 << 30;

/// How much longer than its text the result of a replacement may be.
pub const GROWTH_BYTES: usize = 64 * 1024 * 1024;
