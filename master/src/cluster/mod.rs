//! Several masters on one store. docs/cluster.md is the manual.
//!
//! Each is a [`Member`]: it has a gateway, and follows whichever holds the store's lease. The holder
//! runs a coordinator for one [`Term`], and its own gateway follows it as the others do. Nothing here
//! touches a socket, a disk or a clock but through a [`Host`] and the runtime, so the simulator runs
//! it as it is.

mod election;
mod following;
mod host;
mod hub;
mod leaving;
mod member;
pub mod protocol;
mod relay;
mod term;

pub use self::host::{Attendance, Bid, Card, Host, Roll};
pub use self::member::{Leader, Member, Settings};
pub use self::protocol::{Down, Line, Up};
pub use self::term::Term;
