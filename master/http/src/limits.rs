//! Bounds on what an HTTP client can make the master hold or wait for.

use std::time::Duration;

/// Open connections, or a quarter of the limit on open files if that is less. Past it the oldest
/// one that has not logged in is closed; if all have, the new one is.
pub const CONNECTIONS: usize = 4096;

/// A request's line and headers, and their number. Past either the answer is 431.
pub const HEAD_BYTES: usize = 32 * 1024;
pub const HEADERS: usize = 100;

/// For the TLS handshake, and for each request's line and headers. Then the connection is closed,
/// so this is also how long an idle one is kept.
pub const HEAD_TIME: Duration = Duration::from_secs(20);

/// For a request's body. Then the answer is 408.
pub const BODY_TIME: Duration = Duration::from_secs(30);

/// The bodies of all requests together, or four of the largest size if that is more. Past it the
/// answer is 503. A small body does not count, so large ones cannot shut out a login.
pub const ALL_BODY_BYTES: usize = 32 * 1024 * 1024;
pub const SMALL_BODY_BYTES: usize = 16 * 1024;

/// How much of a refused body is read and dropped, and for how long, so that the client gets to
/// hear the refusal. Then the connection is closed.
pub const DROPPED_BODY_BYTES: usize = 16 * 1024 * 1024;
pub const DROPPED_BODY_TIME: Duration = Duration::from_secs(2);

/// An answer that is longer is sent in pieces of about this size, each made when the client has
/// taken the last.
pub const PIECE_BYTES: usize = 64 * 1024;

/// An answer in YAML that is longer is written in flow style, which needs no looking ahead.
pub const BLOCK_YAML_BYTES: usize = 1024 * 1024;

/// How long a client may take no byte of its answer. Then the connection is closed.
pub const STALL_TIME: Duration = Duration::from_secs(300);

/// A quiet stream or WebSocket gets a sign of life this often, so that proxies keep it open.
pub const KEEP_ALIVE: Duration = Duration::from_secs(25);

/// One WebSocket message from the other side. A longer one ends the connection.
pub const MESSAGE_BYTES: usize = 64 * 1024;

/// The certificate's files are read again for a new connection at most this often.
pub const CERTIFICATE_INTERVAL: Duration = Duration::from_secs(1);

/// For a command to reach the master by its URL.
pub const DIAL_TIME: Duration = Duration::from_secs(30);

/// One answer of an OpenID Connect provider, and the wait for it. Past either the sign-on fails.
pub const PROVIDER_BYTES: u64 = 1024 * 1024;
pub const PROVIDER_TIME: Duration = Duration::from_secs(10);

/// How far a provider's clock may be from the master's.
pub const PROVIDER_SKEW: Duration = Duration::from_secs(60);
