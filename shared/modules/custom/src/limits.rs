//! Bounds on users' own modules. One that passes a bound is killed, and its call fails.

use std::time::Duration;

/// Loading a module, giving grains, or one round of a beacon. Any other call has
/// `custom_module_timeout`. The time of the functions that a module calls does not count.
pub const SHORT_REQUEST: Duration = Duration::from_secs(60);

/// One line of the protocol, and so one return.
pub const MESSAGE_BYTES: usize = 64 * 1024 * 1024;

/// What a module may print, beside the protocol, in one request.
pub const STRAY_BYTES: usize = 16 * 1024 * 1024;

/// The end of that, which is quoted if the module crashes.
pub const LAST_WORDS_BYTES: usize = 2048;

/// An argument that an executable also finds in its environment. A longer one is only in the request.
pub const VARIABLE_BYTES: usize = 4096;

/// Arguments that an executable finds in its environment. Further ones are only in the request.
pub const VARIABLES: usize = 24;

/// Times that a job tries to take hold of the synced modules while syncs replace them.
pub const HOLD_ATTEMPTS: usize = 100;

/// Messages from a module that wait for their answers. One is usual.
pub const UNANSWERED: usize = 64;
