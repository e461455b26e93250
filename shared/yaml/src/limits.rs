//! Bounds on a document. Its depth is bounded by [`pinch_value::limits::DEPTH`].

// Subject: Templates, YAML and patterns
/// Memory that the anchors and aliases of one YAML document may copy, beside [`ALIAS_GROWTH`] bytes
/// for each byte of the document. Past it the document is refused, since aliases of aliases could
/// fill any machine.
pub const ALIAS_BYTES: usize = 32 * 1024 * 1024;

/// What each byte of a document adds to [`ALIAS_BYTES`], so that thousands of devices can each merge
/// the same defaults.
pub const ALIAS_GROWTH: usize = 512;

// Subject: Templates, YAML and patterns
/// The most memory that the anchors and aliases of a YAML document may copy, however long it is.
/// Past it the document is refused.
pub const ALIAS_MOST_BYTES: usize = 256 * 1024 * 1024;

/// What one node counts towards [`ALIAS_BYTES`], beside its text.
pub const NODE_BYTES: usize = 128;
