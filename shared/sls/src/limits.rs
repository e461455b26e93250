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

/// Files including files. A deeper include is a compile error.
pub const INCLUDE_DEPTH: usize = 200;

/// States in one run, each of `names` counting as one. More is a compile error.
pub const STATES: usize = 100_000;

/// Pairs of states joined by a requisite, once globs and `sls:` are resolved. More is a compile
/// error. Each takes 12 bytes.
pub const LINKS: usize = 2_000_000;

/// Errors reported for one compilation. A last line says that there are more.
pub const FAULTS: usize = 100;

/// States named in the message about a cycle. The others are counted.
pub const CYCLE_SHOWN: usize = 20;
