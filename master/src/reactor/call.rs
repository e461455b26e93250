//! A `runner`, `wheel` or `caller` reaction, which runs on the master, at most once.
//!
//! A rule's runners start in order, each when the last has ended or has had its head start. So
//! quick ones keep their order and a kill cuts only one short, while slow ones run side by side.

use std::rc::Rc;

use pinch_render::reactor::{Action, Client};
use pinch_runtime::Args;
use pinch_value::{Map, Value};

use super::open::Open;
use super::{Reactor, Rule};
use crate::limits::{CROWDED_HEAD_START, HEAD_START};
use crate::operations::{Answer, RunRequest, Trace, Tree};

/// Starts a reaction whose row is durable, and returns when the next may start.
pub(super) async fn start(reactor: &Rc<Reactor>, rule: &Rc<Rule>, open: Open) {
    let place = rule.runner_places.acquire_arc().await;
    let is_alone = rule.progress.borrow().running() == 0;
    let (ending, ended) = async_channel::bounded::<()>(1);
    let (held, rule) = (reactor.clone(), rule.clone());
    let id = open.row.id;
    let mark = rule.progress.borrow_mut().start(id);
    if let Some(write) = mark {
        let _ = reactor.store.write([write]).durable().await;
    }
    reactor.runtime.spawn(async move {
        run(&held, &rule, open, ending).await;
        rule.progress.borrow_mut().end(id).map(|write| held.store.write([write]));
        drop(place);
    });
    reactor
        .runtime
        .within(if is_alone { HEAD_START } else { CROWDED_HEAD_START }, ended.recv())
        .await;
}

/// Why an attempt failed.
struct Failed {
    reason: String,
    /// What the runner gave, which is for the list of failures and not for the log.
    returned: Option<Value>,
}

impl From<String> for Failed {
    fn from(reason: String) -> Self {
        Self { reason, returned: None }
    }
}

/// `ending` is dropped after the first attempt.
async fn run(reactor: &Reactor, rule: &Rule, mut open: Open, ending: async_channel::Sender<()>) {
    let mut ended = attempt(reactor, &open).await;
    drop(ending);
    while let Err(Failed { reason, returned }) = ended {
        if !open.await_retry(reactor).await {
            rule.warn(reactor, &open.row, &reason);
            let whole =
                returned.map_or_else(|| reason.clone(), |value| format!("{reason}: {value}"));
            return open.fail(reactor, "failed", whole).await;
        }
        ended = attempt(reactor, &open).await;
    }
    open.succeed(reactor);
}

/// The runner's call that a reaction comes to.
pub(super) fn runner_of(Action { client, mut function, mut args, .. }: Action) -> (String, Args) {
    if client == Client::Caller {
        args.positional.insert(0, std::mem::replace(&mut function, "salt.cmd".into()).into());
    }
    (function, args)
}

async fn attempt(reactor: &Reactor, open: &Open) -> Result<(), Failed> {
    let action = open.action();
    let (client, (function, args)) = (action.client, runner_of(action));
    let trace = match client {
        _ if pinch_orchestrate::is_orchestration(&function) => Trace::Job(Map::new()),
        Client::Wheel => Trace::Events("wheel"),
        _ => Trace::Events("run"),
    };
    let request = RunRequest { function: function.clone(), args, trace };
    let called =
        reactor.operations.execute(&open.principal(), request).await.map_err(String::from)?;
    let Answer { retcode, tree, .. } = called.answer().await?;
    let returned = if let Tree::Value(value) = tree { Some(value) } else { None };
    match retcode {
        0 => Ok(()),
        _ => Err(Failed { reason: format!("{function} ended with code {retcode}"), returned }),
    }
}
