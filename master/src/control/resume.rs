//! The key `resume` of a request, by which a command can ask again without anything being done twice.

use std::rc::Rc;
use std::time::Duration;

use pinch_client::limits::COORDINATOR_WAIT;
use pinch_proto::Jid;
use pinch_value::{Map, Value};

use crate::operations::Refusal;
use crate::operations::permissions::{Need, need_of};

const KEY_BYTES: usize = 64;

/// Beside those that every viewer has, the runners that do no more when they are called twice.
const REPEATABLE: &[&str] = &[
    "audit.export",
    "audit.search",
    "auth.list_sessions",
    "auth.list_tokens",
    "cache.pillar",
    "cluster.drain",
    "cluster.status",
    "cluster.undrain",
    "fileserver.status",
    "pillar.show_pillar",
    "reactor.failures",
    "reactor.list",
    "reactor.status",
    "release.diff",
    "returners.status",
    "token.list",
];

#[derive(Default)]
pub(super) struct Resume {
    pub key: Option<Rc<str>>,
    /// If this is a repeat: how long ago the command first asked.
    pub age: Option<Duration>,
    pub jid: Option<Jid>,
    /// The target whose return the command was in the middle of.
    pub first: Option<String>,
}

impl Resume {
    pub fn take(request: &mut Map) -> Self {
        let given = request.remove("resume").and_then(Value::into_map).unwrap_or_default();
        let seconds = given.get("age").and_then(Value::as_int).map(i64::unsigned_abs);
        Self {
            key: given.str("key").filter(|key| key.len() <= KEY_BYTES).map(Into::into),
            age: seconds.map(|seconds| Duration::from_secs(seconds).min(10 * COORDINATOR_WAIT)),
            jid: given.str("jid").and_then(|jid| jid.parse().ok()),
            first: given.str("first").map(Into::into),
        }
    }

    /// A runner is called again only if that does no harm. A listener would miss events.
    pub fn may_call(&self, runner: &str) -> Result<(), Refusal> {
        let only_reads = need_of(runner, true) == Need::View && runner != "state.event";
        if self.age.is_none() || only_reads || REPEATABLE.contains(&runner) {
            return Ok(());
        }
        Err(format!(
            "the connection to the coordinator was lost during {runner}, which may or may not have \
             been carried out"
        )
        .into())
    }
}
