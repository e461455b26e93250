//! Bounds on proxies, WebSockets, TLS and `master_command`.

// Subject: Connections
/// The HTTP headers that open an agent's WebSocket or its tunnel through a proxy. Longer ones end
/// the connection.
pub const HEAD_BYTES: usize = 16 * 1024;

// Subject: Connections
/// The host name of a master or a proxy. A longer one is refused.
pub const HOST_BYTES: usize = 253;

/// Reads that a layer makes in a row. Then the thread's other work has its turn, so a peer that
/// sends only empty frames holds up nobody else.
pub const READS_IN_A_ROW: usize = 32;

/// A TLS record that arrives: the most that the standard allows. A longer one ends the connection.
pub const TLS_READ_BYTES: usize = 16_640;

/// A TLS record that is sent. More goes as several.
pub const TLS_WRITE_BYTES: usize = 8 * 1024;

// Subject: Connections
/// The end of `master_command`'s stderr, which is kept to say why it ended.
pub const COMPLAINT_BYTES: usize = 400;
