//! Runners that run in worker processes, where they may block, crash or hang.
//!
//! `pinch_orchestrate` is the workers' side. A worker that calls another such runner runs it itself,
//! so no call ever waits for a second worker. Orchestrations, users' runners and the rest each have
//! a pool, so that none can use up the workers of another.

use std::process::ExitCode;

use pinch_config::{Config, key};
use pinch_orchestrate::{Call, HELP_TASK, WORKER_FLAG};
use pinch_proto::{AgentId, Jid};
use pinch_render::Pool;
use pinch_render::limits::Limits;
use pinch_runtime::Args;
use pinch_value::{Map, Value};

use super::recorded::Running;
use super::{Answer, Tree};
use crate::daemon::Master;
use crate::events::Cause;
use crate::limits::{
    ORCHESTRATION_TIME, RUNNER_MEMORY_BYTES, RUNNER_RETURN_BYTES, RUNNER_TIME, RUNNER_WORKERS,
};

pub struct Hosted {
    /// The name that the master has in the job cache and in an orchestration's return.
    pub id: AgentId,
    pub(super) running: Running,
    orchestrations: Pool,
    users_own: Pool,
    others: Pool,
}

impl Hosted {
    pub fn new(config: &Config) -> Self {
        let (id, mut config) = (own_id(), config.clone());
        config.set(key::id, id.as_str());
        let pool = |time| {
            let limits = Limits {
                workers: RUNNER_WORKERS,
                memory_bytes: RUNNER_MEMORY_BYTES,
                output_bytes: RUNNER_RETURN_BYTES,
                time,
                ..Limits::default()
            };
            Pool::of(WORKER_FLAG, &config, limits)
        };
        Self {
            id,
            running: Running::default(),
            orchestrations: pool(ORCHESTRATION_TIME),
            users_own: pool(ORCHESTRATION_TIME),
            others: pool(RUNNER_TIME),
        }
    }

    fn pool_for(&self, name: &str) -> &Pool {
        if pinch_orchestrate::is_orchestration(name) {
            &self.orchestrations
        } else if pinch_orchestrate::RUNNERS.function(name).is_some() {
            &self.others
        } else {
            &self.users_own
        }
    }
}

/// As Salt has it: the host's name and `_master`.
fn own_id() -> AgentId {
    let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
    let host: String =
        host.chars().filter(|c| c.is_ascii_graphic() && !"/\\*?[,".contains(*c)).collect();
    format!("{host}_master").parse().expect("a host's name is short, and this one is plain")
}

pub(super) async fn run(
    master: &Master,
    name: &str,
    args: Args,
    user: &str,
    jid: Option<Jid>,
) -> Result<Answer, String> {
    let call = Call {
        user: user.into(),
        jid: jid.map(|jid| jid.to_string()),
        events_after: jid.and_then(|jid| master.hosted.running.events_before(jid)),
        cause: Cause::current().map(|cause| cause.to_value()),
    };
    let answer = master.hosted.pool_for(name).run(name, call.into_task(args)).await?;
    let returned = pinch_orchestrate::read_answer(answer);
    let outputter = returned.value.get("outputter").and_then(Value::as_str).map(Into::into);
    Ok(Answer { retcode: returned.retcode, outputter, ..Tree::Value(returned.value).into() })
}

/// The help of every runner by its name, users' own too.
pub(super) async fn help(master: &Master) -> Result<Map, String> {
    let help = master.hosted.others.run(HELP_TASK, Map::new()).await?;
    Ok(help.into_map().unwrap_or_default())
}

/// What `pinch-master` does when a pool starts it.
pub fn worker_main() -> ExitCode {
    pinch_orchestrate::worker_main(super::all().map(|runner| &runner.declaration).collect())
}
