//! Bounds on what one template may cost. Past any of them the render stops with an error.

/// Work for one render, with all that it imports and renders in turn. A unit is one expression
/// evaluated, one item made or visited, or [`BYTES_PER_UNIT`] of text made, so this bounds time and
/// memory alike.
pub const FUEL: usize = 10_000_000;

/// Text that costs one unit of [`FUEL`].
pub const BYTES_PER_UNIT: usize = 16;

/// Text that costs one unit where it is only copied or hashed, and no more memory is held for it.
pub const COPIED_BYTES_PER_UNIT: usize = 1024;

/// What calling an execution function costs, beside its arguments and its return.
pub const CALL_FUEL: usize = 50;

/// One string, and the output.
pub const TEXT_BYTES: usize = 16 * 1024 * 1024;

/// The items of one `range()`, as in Jinja's sandbox.
pub const RANGE_ITEMS: usize = 100_000;

/// Tags and brackets inside one another in the source.
pub const SYNTAX_DEPTH: usize = 64;

/// Operators, filters and lookups in a row, each of which makes the tree one deeper.
pub const CHAIN_LINKS: usize = 200;

/// Tags, expressions, macros and imports being evaluated inside one another. A recursive macro
/// takes about four for each level.
pub const RUN_DEPTH: usize = 400;

/// Lists and dicts inside one another, when one is printed, compared or handed to a function. A
/// list that contains itself is deeper than this.
pub const VALUE_DEPTH: usize = pinch_value::limits::DEPTH;

/// The precision of a formatted number. More digits say nothing about a double.
pub const FORMAT_DIGITS: usize = 1000;

/// Spaces for each level of JSON, which multiply the size of the output.
pub const JSON_INDENT: usize = 16;

/// Strings that mix an author's text with a device's, made on the master between two clearings of
/// those that nothing holds any more. One that comes back later counts as all the device's.
pub const SHADOW_BYTES: usize = 32 * 1024 * 1024;
