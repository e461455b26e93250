//! Bounds on compiling and running states and pillar.

/// A top file and the files it includes. More is an error.
pub const TOP_FILES: usize = 1000;

/// Files merged into one pillar, each counted as often as it is included. More is a pillar error.
pub const PILLAR_FILES: usize = 10_000;

/// Pillar files including one another. Deeper is a pillar error.
pub const PILLAR_INCLUDE_DEPTH: usize = 32;

/// The parts of an include's `key`. More is a pillar error.
pub const PILLAR_KEY_PARTS: usize = 16;

/// Errors listed in one pillar. Later ones are dropped.
pub const PILLAR_ERRORS: usize = 100;
