//! Starts a job for a command, and shows it one: a new one, or one that is under way or over.

use std::collections::{HashMap, HashSet};

use pinch_client::request::JobRequest;
use pinch_proto::control::ToCommand;
use pinch_proto::{AgentId, Jid, Outcome, Status};
use pinch_value::pack::pack;

use super::Control;
use super::answer::{Age, Reply};
use super::resume::Resume;
use crate::fleet::Resolved;
use crate::jobs::{News, Watch};
use crate::operations::{Principal, Refusal, Sight};
use crate::store::{Body, Phase, State};

pub(super) async fn start(
    reply: &mut Reply<'_>,
    principal: &Principal,
    request: JobRequest,
    is_async: bool,
    resume: &Resume,
) -> Result<(), Refusal> {
    let (Control { operations, jobs, .. }, follows) = (reply.control, request.follow);
    if let (Some(key), Some(age)) = (&resume.key, resume.age)
        && let Some(jid) = operations.started_with(key, resume.jid, age).await?
    {
        return take_up(reply, principal, jid, is_async, resume).await;
    }
    let job = operations.execute(&principal.with_command_key(resume.key.clone()), request).await?;
    if let Some(jid) = resume.key.as_ref().and_then(|key| operations.lately_started_with(key)) {
        return take_up(reply, principal, jid, is_async, resume).await;
    } else if let Some(jid) = resume.jid.filter(|_| job.spec().is_durable()) {
        return Err(format!("the store has lost job {jid}, which is not started again").into());
    }
    let Resolved { ids: targets, unknown, undecided } = job.resolved();
    let unknown = unknown.iter().map(|id| id.parse()).collect::<Result<Vec<AgentId>, _>>();
    let unknown = unknown.map_err(Refusal::usage)?;
    let watch = jobs.watch(job.submit()?, follows);
    let jid = watch.jid;
    if let Some(key) = &resume.key {
        operations.note_started_with(key.clone(), jid);
    }
    if let News::Trouble(trouble) = watch.next().await {
        jobs.change(|machine, now| machine.steer(jid, Phase::Cancelled, now)).ok();
        return Err(format!("the job is not started: {trouble}").into());
    }
    let (function, is_rollout) = (&job.spec().function, job.spec().is_rollout());
    log::info!("job {jid}: {function} on {} targets", targets.len());
    if is_async {
        for id in &unknown {
            reply.notice(format!("Minion {id} has no accepted key, so it is not a target")).await;
        }
        for id in undecided {
            reply.notice(format!("Minion {id} is left out: {}", Resolved::why_undecided(id))).await;
        }
        announce(reply, jid, function, is_rollout, targets).await?;
        reply.send(&ToCommand::Done { retcode: i32::from(!undecided.is_empty()) }).await;
        return Ok(());
    }
    // Unknown and undecided ids are not targets, or a queued job would wait for whoever takes such
    // an id next. They are shown as unreachable, so that the command does not succeed.
    announce(reply, jid, function, is_rollout, &[&targets[..], &unknown, undecided].concat())
        .await?;
    let unknown = unknown.iter().map(|id| (id.clone(), format!("{id} has no accepted key")));
    for (agent, note) in
        unknown.chain(undecided.iter().map(|id| (id.clone(), Resolved::why_undecided(id))))
    {
        let (outcome, retcode, outputter, has_return) =
            (Outcome::Unreachable, 1, String::new(), false);
        reply
            .send(&ToCommand::Ended { agent, outcome, retcode, outputter, note, has_return })
            .await;
    }
    Viewer::new(jid, Sight::All).follow(reply, &watch).await
}

/// Answers a request for a job that an earlier one has started.
async fn take_up(
    reply: &mut Reply<'_>,
    principal: &Principal,
    jid: Jid,
    is_async: bool,
    resume: &Resume,
) -> Result<(), Refusal> {
    if !is_async {
        return attach(reply, principal, jid, resume).await;
    }
    reply.control.jobs.store_changes(None);
    reply.control.store.flush().await?;
    let found = reply.control.operations.job_for(principal, jid).await?;
    let (job, targets) = found.ok_or(format!("job {jid} is not in the job cache"))?;
    let ids: Vec<_> = targets.into_iter().map(|target| target.agent).collect();
    announce(reply, jid, &job.function, job.rollout, &ids).await?;
    reply.send(&ToCommand::Done { retcode: 0 }).await;
    Ok(())
}

/// Shows a job from its start.
pub(super) async fn attach(
    reply: &mut Reply<'_>,
    principal: &Principal,
    jid: Jid,
    resume: &Resume,
) -> Result<(), Refusal> {
    let Control { jobs, store, operations, .. } = reply.control;
    // What happens from now on is heard, and what has happened is read. The two may overlap.
    let watch = jobs.watch(jid, false);
    jobs.store_changes(None);
    let flushed = store.flush().await;
    let found = operations.job_for(principal, jid).await?;
    let (job, mut targets) = found.ok_or(format!("job {jid} is not in the job cache"))?;
    // What has happened and is not stored would be neither read nor heard.
    if let (Err(trouble), None) = (flushed, job.finished) {
        return Err(format!("job {jid} cannot be shown yet: {trouble}").into());
    }
    let ids: Vec<_> = targets.iter().map(|target| target.agent.clone()).collect();
    announce(reply, jid, &job.function, job.rollout, &ids).await?;
    if job.finished.is_none() && job.phase == Phase::Paused {
        reply
            .notice(format!("Job {jid} is paused; `pinch-run rollout.resume {jid}` goes on"))
            .await;
    }
    let mut viewer = Viewer::new(jid, principal.sight(&job.request()));
    if let Some(at) =
        targets.iter().position(|it| Some(it.agent.as_str()) == resume.first.as_deref())
    {
        targets[..=at].rotate_right(1);
    }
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
    sight: Sight,
    started: HashSet<AgentId>,
    ended: HashSet<AgentId>,
    /// For each return being followed: its blob, and how much of that has been sent.
    shown: HashMap<AgentId, (String, u64)>,
}

impl Viewer {
    fn new(jid: Jid, sight: Sight) -> Self {
        Self { jid, sight, started: HashSet::new(), ended: HashSet::new(), shown: HashMap::new() }
    }

    async fn follow(mut self, reply: &mut Reply<'_>, watch: &Watch) -> Result<(), Refusal> {
        loop {
            match watch.next().await {
                News::Recorded | News::Stopping => {}
                // A notice may name any target.
                News::Notice(_) if !matches!(self.sight, Sight::All) => {}
                News::Started(agent) | News::Output { agent, .. } | News::Ended { agent, .. }
                    if !self.sight.shows(agent.as_str()) => {}
                News::Notice(text) => reply.notice(text).await,
                News::Trouble(text) => reply.notice(format!("{text}; the job waits for it")).await,
                News::Started(agent) => self.started(reply, agent).await,
                News::Output { agent, name, length } => {
                    let offset = self.shown_of(&agent, &name);
                    let kind = |offset| ToCommand::Output { agent: agent.clone(), offset };
                    reply.blob(&name, offset..length, Age::Fresh, kind).await?;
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
        let age = if body.is_some() { Age::Fresh } else { Age::Stored };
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
            Some(body) => reply.body(&body, offset, age).await,
            None => Ok(()),
        }
    }
}
