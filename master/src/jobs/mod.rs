//! Jobs, from when the gate has let them in until every target has its outcome.
//!
//! [`machine`] decides what happens to each. [`Dispatch`] carries that out: it stores the machine's
//! changes, sends its messages and tells whoever [watches](Watch).

mod dispatch;
mod fan_out;
pub mod machine;
mod pins;
mod plan;
mod recording;
mod recovery;
mod request;
mod tally;
mod watch;

pub use dispatch::Dispatch;
pub use plan::{Plan, Trees};
pub use recovery::recover;
pub use request::{Pinning, spec};
pub use tally::Tally;
pub use watch::{News, Watch, Watchers};
