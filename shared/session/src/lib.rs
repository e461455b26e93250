//! What the two ends of a shell session say, so that it outlives all that lies between them.
//!
//! One end is the client, such as `pinch-shell`. The other is the *holder*, a process on the device
//! that owns the terminal, the pipes or the forwarded socket. The master and the agent's daemon join
//! them with a stream of bytes, an *attachment*, which may break at any byte. Each end keeps what
//! it has sent until the other has taken it, so the next attachment goes on from there.
//!
//! [`record`] is what crosses, and [`Endpoint`] the state of one end, with no I/O in it. [`Pump`]
//! gives an endpoint its descriptors. [`pull`] is the form of files on their way to `pinch-cp`.

mod endpoint;
pub mod limits;
pub mod pull;
mod pump;
pub mod record;

pub use endpoint::Endpoint;
pub use pump::{Event, Pump, widen};
