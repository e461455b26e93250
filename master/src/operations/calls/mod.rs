//! Requests to call a runner.

mod announced;
mod recorded;

use std::rc::Rc;

use pinch_proto::Jid;
use pinch_runtime::Args;
use pinch_value::{Map, map};

use super::hosted::AsJob;
use super::permissions::{self, Need, SECRET};
use super::{Action, Answer, Entry, Operations, Principal, Refusal, Request};

pub struct RunRequest {
    pub function: String,
    pub args: Args,
    pub trace: Trace,
}

/// What a call leaves behind.
pub enum Trace {
    Nothing,
    /// The events `salt/FAMILY/JID/new` and `ret`, where the family is `run` or `wheel`.
    Events(&'static str),
    /// The job `runner.NAME`, with its events. The mapping is kept with its request.
    Job(Map),
}

/// A call that has begun. It goes on if this is dropped, so that it is never left half done.
pub struct Called {
    /// Set if it is a job, which is stored by now.
    pub jid: Option<Jid>,
    /// Set if it is no job, and has events under this jid.
    pub announced: Option<Jid>,
    answer: async_channel::Receiver<Result<Answer, String>>,
}

impl Called {
    pub async fn answer(self) -> Result<Answer, String> {
        self.answer.recv().await.map_err(|_| "the master is stopping")?
    }

    /// What a caller that does not wait is told.
    pub fn receipt(jid: Jid) -> Answer {
        map! { "jid" => jid.to_string(), "tag" => format!("salt/run/{jid}") }.into()
    }
}

impl Request for RunRequest {
    type Response = Called;

    async fn carry_out(
        self,
        operations: &Rc<Operations>,
        principal: &Principal,
    ) -> Result<Called, Refusal> {
        let Self { function, args, trace } = self;
        let mut entry = operations.pass(principal, operations.call_of(&function, &args))?;
        let mut principal = principal.clone();
        if permissions::need_of(&function, false) != Need::View {
            principal.touched = Some(entry.touched.clone());
            match trace {
                Trace::Job(_) => {}
                _ if principal.is_owner() => entry.begin_later(),
                _ => entry.begin().await?,
            }
        }
        let call = Call { operations: operations.clone(), principal, function };
        let (runtime, (sender, answer)) = (&operations.runtime, async_channel::bounded(1));
        let tell = move |answer| drop(sender.try_send(answer));
        let (mut jid, mut announced) = (None, None);
        match trace {
            Trace::Nothing => {
                runtime.spawn(async move { tell(audited(entry, call.run(args, None).await)) })
            }
            Trace::Events(family) => {
                let own = operations.jobs.next_jid();
                entry.set_jid(own);
                announced = Some(own);
                runtime.spawn(async move {
                    tell(audited(entry, call.run_announced(own, args, family).await))
                });
            }
            Trace::Job(about) => jid = Some(call.start_recorded(args, about, entry, tell).await?),
        }
        Ok(Called { jid, announced, answer })
    }
}

/// Ends the call's audit row. An error may quote a secret argument, so its text is recorded only if
/// it is a denial.
fn audited(entry: Entry, answer: Result<Answer, String>) -> Result<Answer, String> {
    match &answer {
        Ok(Answer { retcode: 0, .. }) => entry.end(Ok("")),
        Ok(Answer { retcode, .. }) => entry.end(Err(&format!("code {retcode}"))),
        Err(reason) => {
            entry.end(Err(Refusal::from(reason.clone()).denial().map_or("", |_| reason)))
        }
    }
    answer
}

/// A worker's request for permission to call a runner that it runs itself, such as `salt.cmd` or a
/// user's own.
pub struct Nested {
    pub function: String,
    pub args: Args,
}

impl Request for Nested {
    type Response = ();

    async fn carry_out(
        self,
        operations: &Rc<Operations>,
        principal: &Principal,
    ) -> Result<(), Refusal> {
        let entry = operations.pass(principal, operations.call_of(&self.function, &self.args))?;
        if !principal.is_owner() {
            entry.begin().await?;
        }
        Ok(())
    }
}

/// A call that has passed the gate.
struct Call {
    operations: Rc<Operations>,
    principal: Principal,
    function: String,
}

impl Call {
    async fn run(&self, args: Args, job: Option<AsJob>) -> Result<Answer, String> {
        let Self { operations, principal, function } = self;
        match operations.runners.bind(function, principal, &args) {
            Some(running) => running?.await,
            None => {
                let sources = operations.fleet.pillars().sources();
                sources.ready().await;
                let (credential, is_reaction) =
                    (operations.credential(principal), principal.cause.is_some());
                let answer =
                    operations.hosted.run(function, args, &credential, job, is_reaction).await;
                // It may have synced modules or fetched from git, also if it failed.
                let notice = sources.announce().await.err();
                answer.map(|answer| Answer { notice, ..answer })
            }
        }
    }
}

impl Operations {
    /// The action of calling a runner.
    pub fn call_of<'a>(&self, function: &'a str, args: &'a Args) -> Action<'a> {
        let is_built_in =
            !self.is_hosted(function) || pinch_orchestrate::RUNNERS.function(function).is_some();
        Action::Run { function, args, is_built_in }
    }

    /// Whether a runner runs in a worker process, if there is such a runner.
    pub fn is_hosted(&self, function: &str) -> bool {
        !self.runners.declarations().iter().any(|runner| runner.name == function)
    }

    /// Refuses a call of a runner that does not exist, or that does not take these arguments. It
    /// runs nothing, so a user's own runner passes if its module is there.
    pub async fn check_call(
        &self,
        principal: &Principal,
        function: &str,
        args: Args,
    ) -> Result<(), String> {
        if let Some(running) = self.runners.bind(function, principal, &args) {
            return running.map(drop);
        }
        self.fleet.pillars().sources().catch_up().await;
        let (config, function, in_daemon) =
            (self.config.clone(), function.to_owned(), self.runners.declarations());
        let check = move || {
            pinch_orchestrate::check(&config, &function, args, in_daemon.iter().map(|it| it.name))
        };
        self.runtime.unblock(check).await
    }
}

fn is_secret(function: &str) -> bool {
    SECRET.contains(&function)
}
