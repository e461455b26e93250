//! Bounds that both ends of a shell session rely on.

// Subject: Shell sessions
/// Unread input or output of a command, a forward or a pulled file, in each direction: enough for
/// 14 Mbit/s at a 600 ms round trip. At this much the writer waits.
pub const WINDOW_BYTES: usize = 1024 * 1024;

// Subject: Shell sessions
/// Unread input or output of a terminal, and a command's unread stderr. At this much the writer
/// waits. It is also the most that is still shown after Ctrl-C: 4 s at 64 kbit/s.
pub const TERMINAL_WINDOW_BYTES: usize = 32 * 1024;

/// One read or write of a session's descriptors.
pub const PIECE_BYTES: usize = 128 * 1024;

// Subject: Shell sessions
/// The request that opens a shell session, with the words of its command. A larger one is refused.
pub const OPENING_BYTES: usize = 256 * 1024;

/// Why a program could not start, or a file could not be pulled. A longer text is cut.
pub const PROBLEM_BYTES: usize = 4096;

// Subject: Commands and output
/// Folders within folders that `pinch-cp` pulls. A deeper one is reported and left out.
pub const PULLED_DEPTH: usize = 128;
