//! Functions that run in the master: what `pinch-run` and `pinch-key` call.
//!
//! A runner is one declaration in [`runners!`]. It runs on the master's own thread, so it awaits
//! and never blocks. What must block is [`hosted`] by a worker process.

mod cache;
mod events;
pub mod hosted;
mod jobs;
mod keys;
mod manage;
mod master;
mod reactor;
pub mod recorded;
mod rollout;
mod tokens;

use std::pin::Pin;
use std::rc::Rc;

use pinch_proto::{AgentId, Jid};
use pinch_runtime::{Args, Bound, Declaration, Error};
use pinch_value::{Map, Value};

pub use self::events::Listening;
use crate::daemon::Master;

const TABLES: &[&[Runner]] = &[
    cache::RUNNERS,
    events::RUNNERS,
    jobs::RUNNERS,
    keys::RUNNERS,
    manage::RUNNERS,
    master::RUNNERS,
    reactor::RUNNERS,
    rollout::RUNNERS,
    tokens::RUNNERS,
];

/// A runner's value, in which returns stay in the store until they are sent.
pub enum Tree {
    Value(Value),
    Map(Vec<(String, Tree)>),
    Return(Jid, AgentId),
    /// A job for the caller to watch; as a value, its jid.
    Job(Jid),
    /// Events for the caller to print as they come; as a value, null.
    Events(Listening),
}

pub struct Answer {
    pub tree: Tree,
    pub retcode: i32,
    pub outputter: Option<String>,
    /// For the operator, beside the value.
    pub notice: Option<String>,
}

impl From<Tree> for Answer {
    fn from(tree: Tree) -> Self {
        Self { tree, retcode: 0, outputter: None, notice: None }
    }
}

impl From<Value> for Answer {
    fn from(value: Value) -> Self {
        Tree::Value(value).into()
    }
}

impl From<Map> for Answer {
    fn from(map: Map) -> Self {
        Value::from(map).into()
    }
}

type Running = Pin<Box<dyn Future<Output = Result<Answer, String>>>>;

pub struct Runner {
    pub declaration: Declaration,
    /// Takes its arguments, and gives the work to do.
    pub body: fn(Rc<Master>, &mut Bound) -> Result<Running, Error>,
}

impl Runner {
    /// Nothing is done until the result is awaited.
    fn bind(&self, master: &Rc<Master>, args: Args) -> Result<Running, String> {
        let bound = Bound::new(self.declaration.params, args);
        let running = bound.and_then(|mut bound| (self.body)(master.clone(), &mut bound));
        running.map_err(|error| format!("{error}; usage: {}", self.declaration.signature()))
    }
}

/// Declares a file's runners as `RUNNERS`, in the form of `pinch_runtime::functions!`. A body may
/// await, and gives `Result<T, String>` for any `T` that an [`Answer`] can be made from.
macro_rules! runners {
    ($(
        $(#[doc = $doc:literal])+
        $name:literal fn $id:ident(
            $master:ident $(, $param:ident: $type:ty $(= $default:expr)?)* $(,)?
        ) -> $returns:ty $body:block
    )*) => {
        pub(super) const RUNNERS: &[$crate::runners::Runner] = &[$($crate::runners::Runner {
            declaration: ::pinch_runtime::declaration!(
                $name, [$($doc)+] $($param: $type $(= $default)?),*
            ),
            body: |master, _bound| {
                $(let $param: $type = ::pinch_runtime::take!(_bound $(, $default)?);)*
                let $id = async move |$master: &::std::rc::Rc<$crate::daemon::Master>| -> Result<$returns, String> { $body };
                Ok(Box::pin(async move { $id(&master).await.map(Into::into) }))
            },
        }),*];
    };
}
use runners;

pub fn all() -> impl Iterator<Item = &'static Runner> {
    TABLES.iter().copied().flatten()
}

fn find(name: &str) -> Option<&'static Runner> {
    all().find(|runner| runner.declaration.name == name)
}

/// Calls any runner. Only an orchestration is [`recorded`].
pub async fn call(master: &Rc<Master>, name: &str, args: Args) -> Result<Answer, String> {
    const USER: &str = "Reactor";
    if pinch_orchestrate::is_orchestration(name) {
        return recorded::start(master, name, args, USER).await?.answer().await;
    }
    run(master, name, args, USER, None).await
}

/// Whether a runner's arguments or return may be an enrolment token, which must not be stored.
pub fn is_secret(name: &str) -> bool {
    matches!(name, "token.create" | "token.delete")
}

/// Whether a runner runs in a worker process, if there is such a runner.
pub fn is_hosted(name: &str) -> bool {
    find(name).is_none()
}

pub async fn run(
    master: &Rc<Master>,
    name: &str,
    args: Args,
    user: &str,
    jid: Option<Jid>,
) -> Result<Answer, String> {
    let Some(runner) = find(name) else {
        return hosted::run(master, name, args, user, jid).await;
    };
    runner.bind(master, args)?.await
}

/// Refuses a call of a runner that does not exist, or that does not take these arguments. It runs
/// nothing, so a user's own runner passes if its module is there.
pub async fn check(master: &Rc<Master>, name: &str, args: Args) -> Result<(), String> {
    if let Some(runner) = find(name) {
        return runner.bind(master, args).map(drop);
    }
    let (config, name) = (master.config.clone(), name.to_owned());
    smol::unblock(move || {
        let in_daemon = all().map(|runner| runner.declaration.name);
        pinch_orchestrate::check(&config, &name, args, in_daemon)
    })
    .await
}
