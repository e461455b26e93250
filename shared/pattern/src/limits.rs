//! Bounds on regular expressions. Each is an error when passed.

// Subject: Templates, YAML and patterns
/// The length of a regular expression. A longer one is an error.
pub const PATTERN_BYTES: usize = 256 * 1024;

// Subject: Templates, YAML and patterns
/// Groups inside one another in a regular expression. Deeper is an error.
pub const GROUP_DEPTH: usize = 64;

// Subject: Templates, YAML and patterns
/// Steps that a regular expression may take for one search, or for all its matches in one text,
/// beside [`STEPS_PER_BYTE`] for each byte of the text. More is an error.
pub const BASE_STEPS: u64 = 10_000_000;

/// Steps that each byte of a text adds to [`BASE_STEPS`]: enough for a pattern that rereads each
/// line from each of its characters, where lines are up to about this long.
pub const STEPS_PER_BYTE: u64 = 1000;

/// The most steps for each byte of a line longer than [`STEPS_PER_BYTE`], which gets enough to be
/// reread from each of its characters too.
pub const LONG_LINE_STEPS_PER_BYTE: u64 = 20_000;

// Subject: Templates, YAML and patterns
/// Choices and positions that a regular expression has saved for backtracking, at 16 bytes each.
/// More is an error.
pub const BACKTRACK_FRAMES: usize = 4 * 1024 * 1024;

// Subject: Templates, YAML and patterns
/// The text that a regular expression is run over, so that a position fits in 32 bits. A longer one
/// is an error.
pub const TEXT_BYTES: usize = 1 << 30;

// Subject: Templates, YAML and patterns
/// How much a replacement by a regular expression may lengthen its text. More is an error.
pub const GROWTH_BYTES: usize = 64 * 1024 * 1024;
