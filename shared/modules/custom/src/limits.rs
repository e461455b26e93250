//! Bounds on users' own modules. One that passes a bound is killed, and its call fails.

use std::time::Duration;

// Subject: Your own modules
/// How long a module may take to load, to give grains, or for one round of a beacon, not counting
/// the functions that it calls. Then it is killed. Any other call has `custom_module_timeout`.
pub const SHORT_REQUEST: Duration = Duration::from_secs(60);

// Subject: Your own modules
/// One message from a module, and so one return. With a longer one the module is killed, and its
/// call fails.
pub const MESSAGE_BYTES: usize = 64 * 1024 * 1024;

// Subject: Your own modules
/// What a module may print in one call, apart from its messages. Past it the module is killed, and
/// the call fails.
pub const STRAY_BYTES: usize = 16 * 1024 * 1024;

// Subject: Your own modules
/// How much of the end of a module's output is quoted if it crashes.
pub const LAST_WORDS_BYTES: usize = 2048;

// Subject: Your own modules
/// The longest argument that an executable module also finds in its environment. A longer one is
/// only in the request.
pub const VARIABLE_BYTES: usize = 4096;

// Subject: Your own modules
/// Arguments that an executable module finds in its environment. Further ones are only in the
/// request.
pub const VARIABLES: usize = 24;

/// Times that a job tries to take hold of the synced modules while syncs replace them.
pub const HOLD_ATTEMPTS: usize = 100;

/// Messages from a module that wait for their answers. One is usual.
pub const UNANSWERED: usize = 64;
