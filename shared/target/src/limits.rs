//! Bounds on target expressions. Each is an error when passed.

// Subject: Targets
/// Parentheses, `not`s and nodegroups inside one another in a target. Deeper is an error.
pub const DEPTH: usize = 32;

// Subject: Targets
/// The words of a compound target, with its nodegroups written out. More is an error.
pub const WORDS: usize = 100_000;

// Subject: Targets
/// The size of a compound target, with its nodegroups written out. More is an error.
pub const EXPANDED_BYTES: usize = 8 * 1024 * 1024;

// Subject: Targets
/// The delimited parts of a grain or pillar target. More is an error.
pub const KEY_PARTS: usize = 32;
