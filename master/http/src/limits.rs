//! Bounds on what an HTTP client can make the master hold or wait for.

use std::time::Duration;

// Subject: The API
/// Open HTTP connections, or a quarter of the limit on open files if that is less. Past it the
/// oldest one that has not logged in is closed; if all have, the new one is.
pub const CONNECTIONS: usize = 4096;

// Subject: The API
/// The size of a request's line and headers, and the number of its headers. Past either the answer
/// is 431.
pub const HEAD_BYTES: usize = 32 * 1024;
pub const HEADERS: usize = 100;

// Subject: The API
/// The time for the TLS handshake, and for each request's line and headers. Then the connection is
/// closed, so this is also how long an idle one is kept.
pub const HEAD_TIME: Duration = Duration::from_secs(20);

// Subject: The API
/// The time for a request's body to arrive. Then the answer is 408.
pub const BODY_TIME: Duration = Duration::from_secs(30);

// Subject: The API
/// The bodies of all requests together, and the size up to which a body does not count, so that
/// large ones cannot shut out a login. The total is at least four times `max_request_body_size`.
/// Past it the answer is 503.
pub const ALL_BODY_BYTES: usize = 32 * 1024 * 1024;
pub const SMALL_BODY_BYTES: usize = 16 * 1024;

/// How much of a refused body is read and dropped, and for how long, so that the client gets to
/// hear the refusal. Then the connection is closed.
pub const DROPPED_BODY_BYTES: usize = 16 * 1024 * 1024;
pub const DROPPED_BODY_TIME: Duration = Duration::from_secs(2);

/// The size of the pieces in which a long answer is sent. Each is made when the client has taken
/// the last.
pub const PIECE_BYTES: usize = 64 * 1024;

// Subject: The API
/// The longest answer in YAML that is written in block style. A longer one is in flow style.
pub const BLOCK_YAML_BYTES: usize = 1024 * 1024;

// Subject: The API
/// How long a client may take no byte of its answer. Then the connection is closed.
pub const STALL_TIME: Duration = Duration::from_secs(300);

// Subject: The API
/// A quiet stream or WebSocket gets a sign of life this often, so that proxies keep it open.
pub const KEEP_ALIVE: Duration = Duration::from_secs(25);

// Subject: The API
/// One WebSocket message that is received. A longer one ends the connection.
pub const MESSAGE_BYTES: usize = 64 * 1024;

/// The certificate's files are read again for a new connection at most this often.
pub const CERTIFICATE_INTERVAL: Duration = Duration::from_secs(1);

// Subject: Commands and output
/// How long a command tries to reach a master by its URL.
pub const DIAL_TIME: Duration = Duration::from_secs(30);

// Subject: Logins and audit
/// One answer of an OpenID Connect provider, and the wait for it. Past either the sign-on fails.
pub const PROVIDER_BYTES: u64 = 1024 * 1024;
pub const PROVIDER_TIME: Duration = Duration::from_secs(10);

// Subject: Logins and audit
/// How far an OpenID Connect provider's clock may be from the master's when the times in its tokens
/// are checked.
pub const PROVIDER_SKEW: Duration = Duration::from_secs(60);
