//! The master's side of its agents: who they are, their connections, and what comes over those.

mod admission;
mod fleet;
mod intake;
mod listener;
mod mine;
mod push;
mod requests;
mod session;
mod streams;
mod tokens;

pub use admission::{close_sessions, reconsider, save_sightings, welcome_again};
pub use fleet::{Agent, Fleet};
pub use listener::{address, bind, listen, watch_links};
pub use mine::lookup as mine_lookup;
pub use push::partial_folder as partial_pushes;
pub use requests::pillar_of;
pub use session::Session;
pub use streams::Traffic;
