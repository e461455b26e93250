//! Bounds on a document. Its depth is bounded by [`pinch_value::limits::DEPTH`].

/// Memory that the anchors and aliases of one document may copy. Aliases of aliases multiply, so a
/// few hundred bytes could otherwise fill any machine. Past it the document is refused.
pub const ALIAS_BYTES: usize = 32 * 1024 * 1024;

/// What each byte of a document adds to [`ALIAS_BYTES`], so that thousands of devices can each merge
/// the same defaults.
pub const ALIAS_GROWTH: usize = 512;

/// The most that any document may copy.
pub const ALIAS_MOST_BYTES: usize = 256 * 1024 * 1024;

/// What one node counts towards [`ALIAS_BYTES`], beside its text.
pub const NODE_BYTES: usize = 128;
