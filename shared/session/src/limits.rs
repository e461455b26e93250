//! Bounds that both ends of a shell session rely on.

/// Bytes of a command's input or output, a forward or a pull that may be on their way, in each
/// direction: enough for 14 Mbit/s at a 600 ms round trip. At this many the writer waits.
pub const WINDOW_BYTES: usize = 1024 * 1024;

/// The same for a terminal, and for a command's stderr. It is also the most that still has to be
/// shown after Ctrl-C: 4 s at 64 kbit/s.
pub const TERMINAL_WINDOW_BYTES: usize = 32 * 1024;

/// One read or write of a session's descriptors.
pub const PIECE_BYTES: usize = 128 * 1024;

/// What opens a session, with the words of its command. More is refused.
pub const OPENING_BYTES: usize = 256 * 1024;

/// Why a program could not start, or a file could not be pulled. A longer text is cut.
pub const PROBLEM_BYTES: usize = 4096;

/// Folders within folders that `pinch-cp` pulls. A deeper one is reported and left out.
pub const PULLED_DEPTH: usize = 128;
