//! The wire protocol, with no socket, file, clock or thread in it.
//!
//! [`handshake`] authenticates a connection and yields a [`Link`], which turns messages and bulk
//! data into frames and back, and [`streams`] keeps the account of that data. [`fleet`] is what
//! agent and master say to each other, and [`control`] what the operator's commands and the master
//! do. Time is always an argument: a `Duration` since any fixed moment.

mod capabilities;
pub mod control;
pub mod events;
mod fault;
pub mod fleet;
pub mod handshake;
mod ids;
pub mod keys;
pub mod limits;
mod link;
mod liveness;
mod outcome;
mod pacer;
pub mod streams;
mod window;

pub use capabilities::{Body, Capabilities};
pub use fault::Fault;
pub use ids::{AgentId, Epoch, InstanceId, Jid, StreamId, Ticket};
pub use link::{Bulk, Frame, Incoming, Lane, Link, Message, NoBulk, Payload, decode};
pub use liveness::{Beat, Liveness};
pub use outcome::{Ending, Outcome, REVERTED, Status};
pub use window::Window;
