//! Functions that run in the master: what `pinch-run` and `pinch-key` call.
//!
//! A runner is one declaration in [`runners!`]. It runs on the master's own thread, so it awaits
//! and never blocks. What must block is [hosted](super::hosted) by a worker process.

mod audit;
mod auth;
mod budgets;
mod cache;
mod cluster;
mod console;
mod events;
mod fleet;
mod holds;
mod jobs;
mod keys;
mod labels;
mod manage;
mod master;
mod own_tokens;
mod releases;
mod returners;
mod rollout;
mod shell;
mod tokens;
mod wheel;

use std::cell::RefCell;
use std::ops::Deref;
use std::rc::Rc;

use pinch_runtime::{Args, Bound, Declaration, Error};

pub use self::audit::AuditRows;
pub(super) use self::console::Setup;
pub use self::console::{ConsoleAddress, ConsoleHost};
use super::{Answer, Operations, Principal};
use crate::runtime::Task;

pub const TABLES: &[&[Runner<Operations>]] = &[
    audit::RUNNERS,
    auth::RUNNERS,
    budgets::RUNNERS,
    cache::RUNNERS,
    cluster::RUNNERS,
    console::RUNNERS,
    events::RUNNERS,
    fleet::RUNNERS,
    holds::RUNNERS,
    jobs::RUNNERS,
    keys::RUNNERS,
    labels::RUNNERS,
    manage::RUNNERS,
    master::RUNNERS,
    own_tokens::RUNNERS,
    releases::RUNNERS,
    returners::RUNNERS,
    rollout::RUNNERS,
    shell::RUNNERS,
    tokens::RUNNERS,
    wheel::RUNNERS,
];

/// What a runner's body is given: the part of the master that it works on, and who has called.
pub struct Context<T = Operations> {
    part: Rc<T>,
    pub principal: Principal,
}

impl<T> Deref for Context<T> {
    type Target = Rc<T>;

    fn deref(&self) -> &Rc<T> {
        &self.part
    }
}

/// Nothing is done until it is awaited.
pub type Running = Task<Result<Answer, String>>;

pub struct Runner<T> {
    pub declaration: Declaration,
    /// Takes its arguments, and gives the work to do.
    pub body: fn(Context<T>, &mut Bound) -> Result<Running, Error>,
}

/// Declares a file's runners as `RUNNERS`, in the form of `pinch_runtime::functions!`, after the
/// type that they work on. A body may await, and gives `Result<T, String>` for any `T` that an
/// [`Answer`] can be made from.
macro_rules! runners {
    (on $part:ty; $(
        $(#[doc = $doc:literal])+
        $name:literal fn $id:ident(
            $cx:ident $(, $param:ident: $type:ty $(= $default:expr)?)* $(,)?
        ) -> $returns:ty $body:block
    )*) => {
        pub const RUNNERS: &[$crate::operations::runners::Runner<$part>] = &[$($crate::operations::runners::Runner {
            declaration: ::pinch_runtime::declaration!(
                $name, [$($doc)+] $($param: $type $(= $default)?),*
            ),
            body: |cx, _bound| {
                $(let $param: $type = ::pinch_runtime::take!(_bound $(, $default)?);)*
                _bound.proceed()?;
                let $id = async move |$cx: &$crate::operations::runners::Context<$part>| -> Result<$returns, String> { $body };
                Ok(Box::pin(async move { $id(&cx).await.map(Into::into) }))
            },
        }),*];
    };
}
pub(crate) use runners;

type Start = Box<dyn Fn(Principal, &mut Bound) -> Result<Running, Error>>;

/// The runners that the daemon runs itself.
#[derive(Default)]
pub(super) struct Runners(RefCell<Vec<(&'static Declaration, Start)>>);

impl Runners {
    pub fn declarations(&self) -> Vec<&'static Declaration> {
        self.0.borrow().iter().map(|(declaration, _)| *declaration).collect()
    }

    /// `None` if there is no such runner here.
    pub fn bind(
        &self,
        name: &str,
        principal: &Principal,
        args: &Args,
    ) -> Option<Result<Running, String>> {
        let all = self.0.borrow();
        let (declaration, start) = all.iter().find(|(declaration, _)| declaration.name == name)?;
        let bound = Bound::new(declaration.params, args.clone());
        let running = bound.and_then(|mut bound| start(principal.clone(), &mut bound));
        Some(running.map_err(|error| format!("{error}; usage: {}", declaration.signature())))
    }
}

impl Operations {
    /// Makes runners callable through the gate. So a part that stands above it can have its own.
    pub fn offer<T>(&self, part: &Rc<T>, table: &'static [Runner<T>]) {
        for Runner { declaration, body } in table {
            let part = Rc::downgrade(part);
            let start = move |principal, bound: &mut Bound| {
                let part = part.upgrade().ok_or_else(|| Error::failed("the master is stopping"))?;
                body(Context { part, principal }, bound)
            };
            self.runners.0.borrow_mut().push((declaration, Box::new(start)));
        }
    }
}
