//! Starts a job for a command, and shows it one: a new one, or one that is under way or over.

use std::collections::{HashMap, HashSet};

use pinch_proto::control::ToCommand;
use pinch_proto::{AgentId, Jid, Outcome, Status};
use pinch_value::pack::pack;
use pinch_value::{Map, Value};

use super::answer::Reply;
use crate::dispatch::{self, News, Refusal, Watch};
use crate::jobs::{Body, Phase, State};

pub(super) async fn start(reply: &mut Reply<'_>, mut request: Map) -> Result<(), Refusal> {
    let master = reply.master;
    let is_async = request.remove("async").is_some_and(|flag| flag.truthy());
    let follows = request.get("follow").is_some_and(Value::truthy);
    let job = dispatch::prepare(master, request).await?;
    let strangers = job.unknown.iter().map(|id| id.parse()).collect::<Result<Vec<AgentId>, _>>();
    let strangers = strangers.map_err(Refusal::usage)?;
    let watch = Watch::new(master, job.submit(master)?, follows);
    let jid = watch.jid;
    if let News::Trouble(trouble) = watch.next().await {
        master.change_jobs(|jobs, now| jobs.steer(jid, Phase::Cancelled, now)).ok();
        return Err(format!("the job is not started: {trouble}").into());
    }
    log::info!("job {jid}: {} on {} targets", job.spec.function, job.targets.len());
    let (function, is_rollout) = (&job.spec.function, job.spec.is_rollout());
    if is_async {
        for id in &strangers {
            reply.notice(format!("Minion {id} has no accepted key, so it is not a target")).await;
        }
        announce(reply, jid, function, is_rollout, &job.targets).await?;
        reply.send(&ToCommand::Done { retcode: 0 }).await;
        return Ok(());
    }
    // They are not in the job, or a queue would hold it for whoever takes such an id next. But the
    // job was asked for there and will not run, so the command must not succeed.
    announce(reply, jid, function, is_rollout, &[&job.targets[..], &strangers].concat()).await?;
    for agent in strangers {
        let (note, outputter) = (format!("{agent} has no accepted key"), String::new());
        let (outcome, retcode, has_return) = (Outcome::Unreachable, 1, false);
        reply
            .send(&ToCommand::Ended { agent, outcome, retcode, outputter, note, has_return })
            .await;
    }
    Viewer::new(jid).follow(reply, &watch).await
}

/// Shows a job from its start.
pub(super) async fn attach(reply: &mut Reply<'_>, jid: Jid) -> Result<(), Refusal> {
    let master = reply.master;
    // What happens from now on is heard, and what has happened is read. The two may overlap.
    let watch = Watch::new(master, jid, false);
    master.store_changes(None);
    let stored =
        master.store.call(move |database| Ok((database.job(jid)?, database.targets(jid)?)));
    let (job, targets) = stored.await?;
    let job = job.ok_or(format!("job {jid} is not in the job cache"))?;
    let ids: Vec<_> = targets.iter().map(|target| target.agent.clone()).collect();
    announce(reply, jid, &job.function, job.rollout, &ids).await?;
    if job.finished.is_none() && job.phase == Phase::Paused {
        reply
            .notice(format!("Job {jid} is paused; `pinch-run rollout.resume {jid}` goes on"))
            .await;
    }
    let mut viewer = Viewer::new(jid);
    for target in targets {
        match target.state {
            State::Ended(outcome) => {
                viewer.ended(reply, target.agent, outcome, target.status, None).await?
            }
            State::Sent(_) if job.rollout => viewer.started(reply, target.agent).await,
            _ => {}
        }
    }
    if job.finished.is_some() {
        reply.send(&ToCommand::Finished).await;
        return Ok(());
    }
    viewer.follow(reply, &watch).await
}

async fn announce(
    reply: &mut Reply<'_>,
    jid: Jid,
    function: &str,
    rollout: bool,
    targets: &[AgentId],
) -> Result<(), String> {
    let ids =
        pack(&targets.iter().map(AgentId::as_str).collect()).map_err(|error| error.to_string())?;
    let job =
        ToCommand::Job { jid, function: function.into(), targets: targets.len() as u32, rollout };
    reply.send_with(&job, ids.into()).await;
    Ok(())
}

/// What a command has been shown of a job.
struct Viewer {
    jid: Jid,
    started: HashSet<AgentId>,
    ended: HashSet<AgentId>,
    /// For each return being followed: its file, and how much of that has been sent.
    shown: HashMap<AgentId, (String, u64)>,
}

impl Viewer {
    fn new(jid: Jid) -> Self {
        Self { jid, started: HashSet::new(), ended: HashSet::new(), shown: HashMap::new() }
    }

    async fn follow(mut self, reply: &mut Reply<'_>, watch: &Watch) -> Result<(), Refusal> {
        loop {
            match watch.next().await {
                News::Recorded => {}
                News::Notice(text) => reply.notice(text).await,
                News::Trouble(text) => reply.notice(format!("{text}; the job waits for it")).await,
                News::Started(agent) => self.started(reply, agent).await,
                News::Output { agent, name, length } => {
                    let offset = self.shown_of(&agent, &name);
                    let kind = |offset| ToCommand::Output { agent: agent.clone(), offset };
                    reply.file(&name, offset..length, kind).await?;
                    self.shown.insert(agent, (name, length.max(offset)));
                }
                News::Ended { agent, outcome, status, body } => {
                    self.ended(reply, agent, outcome, status, body).await?
                }
                News::Finished => {
                    reply.send(&ToCommand::Finished).await;
                    return Ok(());
                }
            }
        }
    }

    fn shown_of(&self, agent: &AgentId, name: &str) -> u64 {
        self.shown.get(agent).filter(|(shown, _)| shown == name).map_or(0, |(_, length)| *length)
    }

    async fn started(&mut self, reply: &mut Reply<'_>, agent: AgentId) {
        if !self.ended.contains(&agent) && self.started.insert(agent.clone()) {
            reply.send(&ToCommand::Started { agent }).await;
        }
    }

    async fn ended(
        &mut self,
        reply: &mut Reply<'_>,
        agent: AgentId,
        outcome: Outcome,
        status: Option<Status>,
        mut body: Option<Body>,
    ) -> Result<(), String> {
        if !self.ended.insert(agent.clone()) {
            return Ok(());
        }
        if status.is_some() && body.is_none() {
            body = Some(reply.stored_body(self.jid, &agent).await?);
        }
        let body = body.filter(|body| body.length() > 0);
        let offset =
            if let Some(Body::File { name, .. }) = &body { self.shown_of(&agent, name) } else { 0 };
        // The return that counts is another attempt's than the one that was being shown.
        if self.shown.remove(&agent).is_some() && offset == 0 && body.is_some() {
            reply.send(&ToCommand::Output { agent: agent.clone(), offset }).await;
        }
        let Status { retcode, outputter, note, .. } = status.unwrap_or(Status::returned(1));
        reply
            .send(&ToCommand::Ended {
                agent,
                outcome,
                retcode,
                outputter,
                note,
                has_return: body.is_some(),
            })
            .await;
        match body {
            Some(body) => reply.body(&body, offset).await,
            None => Ok(()),
        }
    }
}
