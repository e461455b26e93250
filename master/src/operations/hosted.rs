//! Runners that run in worker processes, where they may block, crash or hang.
//!
//! `pinch_orchestrate` is the workers' side. A worker that calls another such runner runs it itself,
//! so no call ever waits for a second worker. Orchestrations, users' runners and the rest each have
//! a pool, so that none can use up the workers of another.

use pinch_config::{Config, key};
use pinch_orchestrate::{Call, HELP_TASK, WORKER_FLAG};
use pinch_proto::{AgentId, Jid};
use pinch_render::limits::Limits;
use pinch_render::{Pool, Reloaded};
use pinch_runtime::Args;
use pinch_value::{Map, Value};

use super::{Answer, Credential, Tree};
use crate::limits::{
    ORCHESTRATION_TIME, RUNNER_MEMORY_BYTES, RUNNER_RETURN_BYTES, RUNNER_TIME, RUNNER_WORKERS,
};

/// What a call has if it is a job.
pub(super) struct AsJob {
    pub jid: Jid,
    /// Where the event log ended before anyone knew of the job.
    pub events_after: u64,
    /// Takes the packed value, if the worker has not held that whole. The answer then lacks it.
    pub parts: async_channel::Sender<Vec<u8>>,
}

pub(super) struct Hosted {
    /// The name that the master has in the job cache and in an orchestration's return.
    pub id: AgentId,
    orchestrations: Pool,
    users_own: Pool,
    others: Pool,
}

impl Hosted {
    pub fn new(config: &Config, settings: &Reloaded) -> Self {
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
            Pool::of(WORKER_FLAG, &config, limits).following(settings)
        };
        Self {
            id,
            orchestrations: pool(ORCHESTRATION_TIME),
            users_own: pool(ORCHESTRATION_TIME),
            others: pool(RUNNER_TIME),
        }
    }

    pub async fn run(
        &self,
        name: &str,
        args: Args,
        credential: &Credential,
        job: Option<AsJob>,
        is_reaction: bool,
    ) -> Result<Answer, String> {
        let (jid, events_after) =
            job.as_ref().map(|job| (job.jid.to_string(), job.events_after)).unzip();
        let call = Call { credential: credential.secret().into(), jid, events_after, is_reaction };
        let parts = job.map(|job| job.parts);
        let answer = self.pool_for(name).run_in_parts(name, call.into_task(args), parts).await?;
        let returned = pinch_orchestrate::read_answer(answer);
        let outputter = returned.value.get("outputter").and_then(Value::as_str).map(Into::into);
        Ok(Answer { retcode: returned.retcode, outputter, ..Tree::Value(returned.value).into() })
    }

    /// The help of every runner by its name, users' own too.
    pub async fn help(&self) -> Result<Map, String> {
        Ok(self.others.run(HELP_TASK, Map::new()).await?.into_map().unwrap_or_default())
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
