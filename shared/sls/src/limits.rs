//! Bounds on compiling and running states and pillar.

// Subject: States
/// A top file and the files it includes. More is an error.
pub const TOP_FILES: usize = 1000;

// Subject: Grains, pillar and mine
/// Files merged into one pillar, each counted as often as it is included. More is a pillar error.
pub const PILLAR_FILES: usize = 10_000;

// Subject: Grains, pillar and mine
/// Pillar files including one another. Deeper is a pillar error.
pub const PILLAR_INCLUDE_DEPTH: usize = 32;

// Subject: Grains, pillar and mine
/// The parts of the `key` of an include in pillar. More is a pillar error.
pub const PILLAR_KEY_PARTS: usize = 16;

// Subject: Grains, pillar and mine
/// Errors listed in one pillar. Later ones are dropped.
pub const PILLAR_ERRORS: usize = 100;

// Subject: States
/// SLS files that include one another. A deeper include is a compile error.
pub const INCLUDE_DEPTH: usize = 200;

// Subject: States
/// States in one run, each of `names` counting as one. More is a compile error.
pub const STATES: usize = 100_000;

// Subject: States
/// Pairs of states joined by a requisite, once globs and `sls:` are resolved, at 12 bytes of memory
/// each. More is a compile error.
pub const LINKS: usize = 2_000_000;

// Subject: States
/// Errors reported for one compilation. A last line says that there are more.
pub const FAULTS: usize = 100;

// Subject: States
/// States named in the message about a cycle. The others are counted.
pub const CYCLE_SHOWN: usize = 20;
