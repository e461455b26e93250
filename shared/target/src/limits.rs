//! Bounds on target expressions. Each is an error when passed.

/// Parentheses, `not`s and nodegroups inside one another.
pub const DEPTH: usize = 32;

/// The words of a compound target, with its nodegroups written out.
pub const WORDS: usize = 100_000;

/// The bytes of those words, so that a large nodegroup cannot be named over and over.
pub const EXPANDED_BYTES: usize = 8 * 1024 * 1024;

/// The delimited parts of a grain or pillar target.
pub const KEY_PARTS: usize = 32;
