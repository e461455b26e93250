//! Bounds on values and their packed form.

// Subject: Templates, YAML and patterns
/// Lists and maps inside one another in a YAML document, a return or any other value. A deeper one
/// is refused, which keeps every recursive walk of a value within the stack.
pub const DEPTH: usize = 100;

/// Tokens in one block, before compression. A longer block is refused.
pub const BLOCK_BYTES: usize = 64 * 1024;

/// One piece of a string. Longer strings are split by the writer.
pub const PIECE_BYTES: usize = 32 * 1024;

/// Memory for a value that is decoded whole, unless the caller names another bound. Past it the
/// decoder stops with an error.
pub const WHOLE_BYTES: usize = 256 * 1024 * 1024;

const _: () = assert!(PIECE_BYTES + 8 <= BLOCK_BYTES, "a piece and its header fit in a block");
