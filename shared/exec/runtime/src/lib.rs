//! What execution and state functions are declared with and run in.
//!
//! A function is one declaration in [`functions!`] or [`states!`]. It runs as plain blocking code
//! in a job's worker process, and reaches everything else through its [`Cx`].

mod args;
mod bridge;
mod context;
mod custom;
mod declare;
mod differences;
mod error;
pub mod files;
mod host;
pub mod limits;
mod output;
mod params;
mod permitted;
mod pillar;
pub mod process;
mod registry;
pub mod saved;
mod step;

pub use args::{Args, Bound, Extra, FromArg, OneOrMany, Only, Rest};
pub use bridge::{BRIDGE_ADVICE, Bridge};
pub use context::{Cx, Returned};
pub use custom::{Callable, Custom, Described};
pub use declare::{Class, Declaration, Function, State};
pub use differences::{Differences, Fate, Refuses};
pub use error::{Doing, Error, ErrorKind, Result};
pub use host::{Detached, Host};
pub use output::{Collector, Output, TextStream};
pub use params::{Param, ParamKind, Params, parameter_name};
pub use permitted::{blackout, check_blackout, is_permitted};
pub use pillar::{HOLD_KEY, KEEP_PILLAR, KEPT_PILLAR, hold_pillar, pillar_answer};
pub use registry::{Module, Registry};
pub use step::{Report, Step};
