//! Bounds on what one template may cost. Past any of them the render stops with an error.

// Subject: Templates, YAML and patterns
/// Units of work for one template, with all that it imports and renders in turn. A unit is one
/// expression evaluated, one item made or visited, or [`BYTES_PER_UNIT`] bytes of text made. More
/// is an error.
pub const FUEL: usize = 10_000_000;

/// Bytes of text that cost one unit of `FUEL`.
pub const BYTES_PER_UNIT: usize = 16;

/// Bytes of text that cost one unit where they are only copied or hashed, and no more memory is
/// held for them.
pub const COPIED_BYTES_PER_UNIT: usize = 1024;

/// What calling an execution function costs, beside its arguments and its return.
pub const CALL_FUEL: usize = 50;

// Subject: Templates, YAML and patterns
/// One string in a template, and the template's output. More is an error.
pub const TEXT_BYTES: usize = 16 * 1024 * 1024;

// Subject: Templates, YAML and patterns
/// The items of one `range()`, as in Jinja's sandbox. More is an error.
pub const RANGE_ITEMS: usize = 100_000;

// Subject: Templates, YAML and patterns
/// Tags and brackets inside one another in a template. Deeper is an error.
pub const SYNTAX_DEPTH: usize = 64;

// Subject: Templates, YAML and patterns
/// Operators, filters and lookups in a row in a template. More is an error.
pub const CHAIN_LINKS: usize = 200;

// Subject: Templates, YAML and patterns
/// Tags, expressions, macros and imports being evaluated inside one another. A recursive macro
/// takes about four for each level. Deeper is an error.
pub const RUN_DEPTH: usize = 400;

// Subject: Templates, YAML and patterns
/// Lists and dicts inside one another, when a template prints one, compares it or hands it to a
/// function. Deeper is an error, as is a list that contains itself.
pub const VALUE_DEPTH: usize = pinch_value::limits::DEPTH;

// Subject: Templates, YAML and patterns
/// The precision of a number that a template formats. More is an error.
pub const FORMAT_DIGITS: usize = 1000;

// Subject: Templates, YAML and patterns
/// The indent of JSON that a template writes. More is an error.
pub const JSON_INDENT: usize = 16;

/// The master's record of strings that mix an author's text with a device's. Each time it has grown
/// by this much, strings that nothing holds are cleared from it. One that comes back later counts
/// as wholly the device's.
pub const SHADOW_BYTES: usize = 32 * 1024 * 1024;
