//! A `runner`, `wheel` or `caller` reaction, which runs on the master, at most once.
//!
//! A rule's runners start in order, each when the last has ended or has had its head start. So
//! quick ones keep their order and a kill cuts only one short, while slow ones run side by side.

use std::rc::Rc;

use pinch_link::within;
use pinch_render::reactor::{Action, Client};

use super::Rule;
use super::open::Open;
use crate::daemon::Master;
use crate::events::{Run, caused_by};
use crate::limits::{CROWDED_HEAD_START, HEAD_START};
use crate::runners::{Answer, Tree};

/// Starts a reaction whose row is durable, and returns when the next may start.
pub(super) async fn start(master: &Rc<Master>, rule: &Rc<Rule>, open: Open) {
    let place = rule.runner_places.acquire_arc().await;
    let is_alone = rule.progress.borrow().running() == 0;
    let (ending, ended) = async_channel::bounded::<()>(1);
    let (held, rule) = (master.clone(), rule.clone());
    master.spawn(async move {
        let id = open.row.id;
        rule.progress.borrow_mut().start(id);
        run(&held, &rule, open, ending).await;
        rule.progress.borrow_mut().end(id);
        drop(place);
    });
    within(if is_alone { HEAD_START } else { CROWDED_HEAD_START }, ended.recv()).await;
}

/// `ending` is dropped after the first attempt.
async fn run(master: &Rc<Master>, rule: &Rule, mut open: Open, ending: async_channel::Sender<()>) {
    let mut ended = attempt(master, &open).await;
    drop(ending);
    while let Err(reason) = ended {
        if !open.await_retry().await {
            rule.warn(&open.row, &reason);
            return open.fail(master, "failed", reason).await;
        }
        ended = attempt(master, &open).await;
    }
    open.succeed(master);
}

async fn attempt(master: &Rc<Master>, open: &Open) -> Result<(), String> {
    let Action { client, mut function, mut args, .. } = open.action();
    if client == Client::Caller {
        args.positional.insert(0, std::mem::replace(&mut function, "salt.cmd".into()).into());
    }
    let family = if client == Client::Wheel { "wheel" } else { "run" };
    let run = Run { family, jid: master.jobs.borrow_mut().next_jid(), user: "Reactor" };
    match caused_by(open.cause(), run.call(master, &function, args)).await? {
        Answer { retcode: 0, .. } => Ok(()),
        Answer { retcode, tree: Tree::Value(value), .. } => {
            Err(format!("{function} ended with code {retcode}: {value}"))
        }
        Answer { retcode, .. } => Err(format!("{function} ended with code {retcode}")),
    }
}
