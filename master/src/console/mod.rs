//! The console: the fleet as pages for a browser.
//!
//! A page is a function from a [`Visit`] to HTML, and asks the gate for all that it shows. It is live
//! because `assets/live.js` asks for it again and changes what differs, so the master keeps nothing
//! for an open page but what `memory.rs` says. `routes.rs` lists the pages, and `actions` the forms
//! that call a runner. The [API](crate::api) serves them, and has the sessions and their cookie.

mod actions;
mod answers;
mod assets;
mod choice;
mod command;
mod fields;
mod layout;
mod memory;
mod pages;
mod routes;
mod steps;
mod terminal;
mod text;
mod ui;
mod visit;

use std::rc::Rc;

use pinch_config::Config;

pub use self::fields::Fields;
pub use self::layout::problem_page;
use self::memory::Memory;
pub use self::pages::sign_in::SignIn;
pub use self::routes::{Needs, Reply, Route, routes};
pub use self::visit::{Clients, Site, Visit, problem};
use crate::operations::Operations;
use crate::reactor::Reactor;
use crate::runtime::Runtime;

/// Every path of the console begins so, after the API's `root_prefix`.
pub const ROOT: &str = "/console";

pub struct Console {
    runtime: Runtime,
    config: Config,
    operations: Rc<Operations>,
    /// It is read only for someone whom the gate has shown `reactor.status`.
    reactor: Rc<Reactor>,
    memory: Rc<Memory>,
}

impl Console {
    pub fn new(
        runtime: &Runtime,
        config: &Config,
        operations: &Rc<Operations>,
        reactor: &Rc<Reactor>,
    ) -> Self {
        Self {
            runtime: runtime.clone(),
            config: config.clone(),
            operations: operations.clone(),
            reactor: reactor.clone(),
            memory: Rc::default(),
        }
    }
}
