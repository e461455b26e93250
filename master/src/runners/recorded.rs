//! Calls of runners that have a jid and a place in the job cache.
//!
//! Such a call is the job `runner.NAME`, whose one target is the master itself. It is stored before
//! it starts and never starts twice: one that a restart cuts short is reported as interrupted.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use async_channel::{Receiver, Sender};
use pinch_proto::{AgentId, Ending, Jid, Outcome, Status, Ticket};
use pinch_runtime::Args;
use pinch_value::pack::{pack, unpack};
use pinch_value::{Map, Value, map};
use smol::future::FutureExt;
use smol::unblock;

use super::{Answer, Tree};
use crate::daemon::{Master, unix_seconds};
use crate::events::{Cause, weight};
use crate::jobs::{Body, Change, Phase, Report, Update};
use crate::limits::{
    FUNCTION_NAME_BYTES, INLINE_RUNNER_RETURN_BYTES, OPEN_RUNNER_CALLS, RUNNER_RETURN_BYTES,
};
use crate::store::{self, Database, JobRecord, returns};

/// In a stored request, marks a runner's call. No request for a job on agents may have it.
const MARK: &str = "on_master";

/// The calls that have not ended.
#[derive(Default)]
pub(super) struct Running(RefCell<BTreeMap<Jid, Handle>>);

#[derive(Clone)]
struct Handle {
    /// Closed to cancel the call.
    cancel: Sender<()>,
    /// Closes once its end is stored.
    ended: Receiver<()>,
    /// Where the event log ended before anyone was told of the call.
    events_before: u64,
}

impl Running {
    pub fn events_before(&self, jid: Jid) -> Option<u64> {
        self.0.borrow().get(&jid).map(|handle| handle.events_before)
    }
}

/// A call that is stored. It goes on if this is dropped.
pub struct Started {
    pub jid: Jid,
    answer: Receiver<Result<Answer, String>>,
}

impl Started {
    /// Comes once it is in the job cache.
    pub async fn answer(self) -> Result<Answer, String> {
        self.answer.recv().await.map_err(|_| "the master is stopping")?
    }

    /// What a caller that does not wait is told.
    pub fn receipt(self) -> Answer {
        map! { "jid" => self.jid.to_string(), "tag" => format!("salt/run/{}", self.jid) }.into()
    }
}

struct Call {
    master: Rc<Master>,
    jid: Jid,
    name: String,
    user: String,
}

pub async fn start(
    master: &Rc<Master>,
    name: &str,
    args: Args,
    user: &str,
) -> Result<Started, String> {
    start_with(master, name, args, user, Map::new()).await
}

/// `about` is further keys of the stored request, such as `schedule` and `metadata`.
pub async fn start_with(
    master: &Rc<Master>,
    name: &str,
    args: Args,
    user: &str,
    about: Map,
) -> Result<Started, String> {
    if name.len() > FUNCTION_NAME_BYTES {
        return Err(format!("a runner's name has at most {FUNCTION_NAME_BYTES} bytes"));
    } else if super::is_secret(name) {
        return Err(format!("{name} cannot be a job, since the job cache would keep the token"));
    }
    super::check(master, name, args.clone()).await?;
    let events_before = master.store.call(|database| database.last_event()).await?;
    if master.hosted.running.0.borrow().len() >= OPEN_RUNNER_CALLS {
        return Err(format!("{OPEN_RUNNER_CALLS} runners are running or waiting; try again later"));
    } else if let Some(trouble) = master.store.trouble() {
        return Err(format!("{name} is not started: {trouble}"));
    }
    let jid = master.change_jobs(|jobs, _| jobs.next_jid());
    let call = Call { master: master.clone(), jid, name: name.into(), user: user.into() };
    let created = call.creation(args.clone(), about)?;
    let ((cancel, cancelled), (ending, ended)) =
        (async_channel::bounded(1), async_channel::bounded(1));
    master.hosted.running.0.borrow_mut().insert(jid, Handle { cancel, ended, events_before });
    let ((tell_stored, stored), (tell_answer, answer)) =
        (async_channel::bounded(1), async_channel::bounded(1));
    master.spawn(async move {
        let is_stored = call.store(vec![created]).await;
        let _ = tell_stored.try_send(is_stored.clone());
        let result = match is_stored {
            Ok(()) => call.run(args, cancelled).await,
            Err(trouble) => Some(Err(trouble)),
        };
        let _ = tell_answer.try_send(call.finish(result).await);
        call.master.hosted.running.0.borrow_mut().remove(&jid);
        drop(ending);
    });
    let is_stored = stored.recv().await.map_err(|_| "the master is stopping")?;
    is_stored.map_err(|trouble| format!("{name} is not started: {trouble}"))?;
    Ok(Started { jid, answer })
}

/// Ends a call if it is running, with the jobs that it has started and that are still open.
pub(super) async fn cancel(master: &Master, jid: Jid) {
    let Some(Handle { cancel, ended, .. }) = master.hosted.running.0.borrow().get(&jid).cloned()
    else {
        return;
    };
    cancel.close();
    let _ = ended.recv().await;
    let open = master.store.call(|database| database.open_jobs()).await.unwrap_or_default();
    let own = Value::from(jid.to_string());
    for job in open {
        if job.request().get("metadata").and_then(|it| it.get("orchestration_jid")) == Some(&own) {
            let _ = master.change_jobs(|jobs, now| jobs.steer(job.jid, Phase::Cancelled, now));
        }
    }
}

impl Call {
    fn creation(&self, args: Args, about: Map) -> Result<Change, String> {
        let (id, function) = (&self.master.hosted.id, format!("runner.{}", self.name));
        let mut request = map! {
            "fun" => &function,
            "arg" => args.into_list(),
            "tgt" => id.as_str(),
            "tgt_type" => "list",
            "user" => &self.user,
            MARK => true,
        };
        request.extend(about);
        request.extend(Cause::current().map(|cause| ("cause", cause.to_value())));
        let request = pack(&request.into()).map_err(|error| error.to_string())?.into();
        let targets = vec![id.clone()];
        Ok(Change::Created { jid: self.jid, function, rollout: false, request, targets })
    }

    /// After an error the store goes on trying.
    async fn store(&self, changes: Vec<Change>) -> Result<(), String> {
        let (bytes, seconds) = (changes.iter().map(Change::weight).sum(), unix_seconds());
        let write = move |database: &Database| {
            changes.iter().try_for_each(|change| database.apply(change, seconds))
        };
        self.master.store.write(bytes, Box::new(write)).next().await
    }

    /// Gives nothing if it is cancelled.
    async fn run(&self, args: Args, cancelled: Receiver<()>) -> Option<Result<Whole, String>> {
        let Self { master, jid, name, user } = self;
        let running = async {
            let Answer { tree, retcode, outputter, notice } =
                super::run(master, name, args, user, Some(*jid)).await?;
            Ok(Whole { value: value_of(master, tree).await?, retcode, outputter, notice })
        };
        async { cancelled.recv().await.ok().and(None) }.or(async { Some(running.await) }).await
    }

    async fn finish(&self, result: Option<Result<Whole, String>>) -> Result<Answer, String> {
        let Self { master, jid, name, .. } = self;
        let is_cancelled = result.is_none();
        let result = result.unwrap_or_else(|| Err(format!("{name} was cancelled")));
        let (value, mut status) = match &result {
            Ok(whole) => {
                let outputter = whole.outputter.clone().unwrap_or_default();
                (whole.value.clone(), Status { outputter, ..Status::returned(whole.retcode) })
            }
            Err(reason) => (reason.into(), Status::returned(1)),
        };
        let body = self.keep(value).await.unwrap_or_else(|error| {
            status.add_note(&format!("the return could not be stored: {error}"));
            Body::Inline(Default::default())
        });
        let outcome = match status.retcode {
            _ if is_cancelled => Outcome::Cancelled,
            0 => Outcome::Succeeded,
            _ => Outcome::Failed,
        };
        let (agent, report) = (master.hosted.id.clone(), Some(Report { status, body }));
        let mut changes = Vec::from(end(*jid, agent.clone(), outcome, report.clone()));
        changes
            .extend(is_cancelled.then_some(Change::Phase { jid: *jid, phase: Phase::Cancelled }));
        if let Err(trouble) = self.store(changes).await {
            log::warn!("the return of {name} in job {jid} is not stored yet: {trouble}");
        }
        master.watchers.tell(*jid, &Update::Ended { agent, outcome, report });
        master.watchers.tell(*jid, &Update::Finished);
        let Whole { value, retcode, outputter, notice } = result?;
        Ok(Answer { tree: Tree::Value(value), retcode, outputter, notice })
    }

    async fn keep(&self, value: Value) -> std::io::Result<Body> {
        let ticket = Ticket::Issued(self.master.jobs.borrow().epoch(), self.jid);
        let name = returns::name(&self.master.hosted.id, ticket, 0);
        let folder = self.master.returns_folder();
        unblock(move || {
            let packed = pack(&value)?;
            if packed.len() <= INLINE_RUNNER_RETURN_BYTES {
                return Ok(Body::Inline(packed.into()));
            }
            let (file, _) = returns::open(&folder, &name, true)?;
            let extent = returns::append(&file, Default::default(), &packed)?;
            returns::checkpoint(&file, extent, true)?;
            Ok(Body::File { name, length: extent.length })
        })
        .await
    }
}

/// An [`Answer`] whose value is all in memory.
struct Whole {
    value: Value,
    retcode: i32,
    outputter: Option<String>,
    notice: Option<String>,
}

/// Reads the stored returns that a tree refers to.
async fn value_of(master: &Master, tree: Tree) -> Result<Value, String> {
    async fn read(master: &Master, tree: Tree, room: &mut usize) -> Result<Value, String> {
        match tree {
            Tree::Value(value) => Ok(value),
            Tree::Job(jid) => Ok(jid.to_string().into()),
            Tree::Events(_) => Err("state.event prints events, and has no value".into()),
            Tree::Return(jid, agent) => stored_return(master, jid, agent, room).await,
            Tree::Map(entries) => {
                let mut map = Map::new();
                for (key, tree) in entries {
                    map.insert(key, Box::pin(read(master, tree, room)).await?);
                }
                Ok(map.into())
            }
        }
    }
    read(master, tree, &mut { RUNNER_RETURN_BYTES }).await
}

/// Takes what it unpacks to from `room`.
async fn stored_return(
    master: &Master,
    jid: Jid,
    agent: AgentId,
    room: &mut usize,
) -> Result<Value, String> {
    let body = master.store.call(move |database| database.body(jid, &agent)).await?;
    let Some(body) = body else { return Ok(Value::Null) };
    if body.length() > *room as u64 {
        return Err(format!("the returns of job {jid} are over {RUNNER_RETURN_BYTES} bytes"));
    }
    let (folder, limit) = (master.returns_folder(), *room);
    let value = unblock(move || match body {
        Body::Inline(bytes) => unpack(&bytes, limit),
        Body::File { name, length } => {
            let file = std::fs::read(folder.join(name))?;
            let packed = file.get(returns::HEAD_BYTES as usize..).unwrap_or_default();
            unpack(packed.get(..length as usize).unwrap_or(packed), limit)
        }
    });
    let value =
        value.await.map_err(|error| format!("cannot read a return of job {jid}: {error}"))?;
    *room = room.saturating_sub(weight(&value));
    Ok(value)
}

fn end(jid: Jid, agent: AgentId, outcome: Outcome, report: Option<Report>) -> [Change; 2] {
    [Change::Ended { jid, agent, outcome, report }, Change::Finished { jid }]
}

pub fn is_call(job: &JobRecord) -> bool {
    job.function.starts_with("runner.") && job.request().contains(MARK)
}

/// Ends the calls that were open when the master last stopped.
pub fn mark_interrupted(database: &Database) -> store::Result<()> {
    let status = Status::cut(Ending::Interrupted, "the master stopped while this ran");
    let report = Report { status, body: Body::Inline(Default::default()) };
    database.transaction(|database| {
        for job in database.open_jobs()?.into_iter().filter(is_call) {
            log::warn!(
                "job {} ({}) was interrupted when the master stopped",
                job.jid,
                job.function
            );
            for target in database.targets(job.jid)? {
                let changes =
                    end(job.jid, target.agent, Outcome::Interrupted, Some(report.clone()));
                changes.iter().try_for_each(|change| database.apply(change, unix_seconds()))?;
            }
        }
        Ok(())
    })
}
