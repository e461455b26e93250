//! From a stored event to the data that Salt gives for its tag.

use std::io;
use std::sync::Arc;

use pinch_proto::events::is_beacon_of;
use pinch_proto::limits::EVENT_BYTES;
use pinch_proto::{Ending, Jid};
use pinch_value::pack::unpack;
use pinch_value::{Map, Value, map, weight};

use super::{Cause, hide_pillar};
use crate::limits::EVENT_RETURN_BYTES;
use crate::store::blobs::read_value;
use crate::store::{Blobs, Kind, Report, StoredEvent};

#[derive(Clone, Debug)]
pub struct Event {
    pub position: u64,
    pub tag: String,
    /// With `_stamp`. In an event from an agent, `id` is always that agent's.
    pub data: Map,
    pub cause: Option<Cause>,
    pub source: Source,
}

/// Where an event is from, by the master's own record and whatever its tag and data say.
#[derive(Clone, Debug, Default)]
pub enum Source {
    #[default]
    Master,
    Agent(String),
    /// It is about a job, or the job has sent it. The request is empty if the job has left the cache.
    Job {
        request: Arc<Map>,
        agent: Option<String>,
    },
}

impl Event {
    /// About how much memory it takes.
    pub fn weight(&self) -> usize {
        self.tag.len() + self.data.values().map(weight).sum::<usize>()
    }
}

/// What `event.send` gives a reactor.
pub(super) fn enveloped(agent: &str, tag: &str, data: Value) -> Map {
    map! { "id" => agent, "tag" => tag, "data" => data, "pretag" => Value::Null, "cmd" => "_minion_event" }
}

/// `request` is that of the job which the event is about or came from, or else empty. It may block.
pub(super) fn fill(stored: StoredEvent, request: &Arc<Map>, blobs: &dyn Blobs) -> Event {
    let StoredEvent { position, row, targets, report } = stored;
    let cause = row.cause.as_deref().and_then(Cause::unpack);
    let cause = cause.or_else(|| Cause::from_value(request.get("cause")?));
    let own = || {
        let data = unpack(row.data.as_deref().unwrap_or_default(), EVENT_BYTES);
        data.unwrap_or_else(|error| map! { "_error" => error.to_string() }.into())
    };
    let (agent, jid) = (row.agent.as_deref().unwrap_or_default(), row.jid.unwrap_or(Jid(0)));
    let mut data = match row.kind {
        Kind::Master => own().into_map().unwrap_or_default(),
        Kind::Agent if is_beacon_of(agent, &row.tag) => {
            let mut data = own().into_map().unwrap_or_default();
            data.insert("id", agent);
            data
        }
        Kind::Agent => enveloped(agent, &row.tag, own()),
        Kind::JobNew if row.tag.starts_with("salt/run/") => run_new(jid, request),
        Kind::JobNew => job_new(jid, request, targets),
        Kind::JobReturn => job_return(jid, agent, request, report, blobs),
    };
    if matches!(row.kind, Kind::JobNew | Kind::JobReturn) {
        hide_pillar(&mut data);
    }
    let time = jiff::Timestamp::from_microsecond(row.stamp).unwrap_or_default();
    data.insert("_stamp", time.strftime("%Y-%m-%dT%H:%M:%S.%6f").to_string());
    let source = match (row.jid, row.agent) {
        (Some(_), agent) => Source::Job { request: request.clone(), agent },
        (None, Some(agent)) => Source::Agent(agent),
        (None, None) => Source::Master,
    };
    Event { position, tag: row.tag, data, cause, source }
}

fn given(request: &Map, key: &str, default: impl Into<Value>) -> Value {
    request.get(key).filter(|value| !value.is_null()).cloned().unwrap_or_else(|| default.into())
}

fn job_new(jid: Jid, request: &Map, targets: Vec<String>) -> Map {
    map! {
        "jid" => jid.to_string(),
        "tgt_type" => given(request, "tgt_type", "glob"),
        "tgt" => given(request, "tgt", Value::Null),
        "user" => given(request, "user", "unknown"),
        "fun" => given(request, "fun", "unknown"),
        "arg" => given(request, "arg", Value::List(Vec::new())),
        "minions" => targets,
        "missing" => Value::List(Vec::new()),
    }
}

fn run_new(jid: Jid, request: &Map) -> Map {
    map! {
        "fun" => given(request, "fun", "unknown"),
        "jid" => jid.to_string(),
        "user" => given(request, "user", "unknown"),
        "fun_args" => given(request, "arg", Value::List(Vec::new())),
    }
}

fn job_return(
    jid: Jid,
    agent: &str,
    request: &Map,
    report: Option<Report>,
    blobs: &dyn Blobs,
) -> Map {
    let status = report.as_ref().map(|report| &report.status);
    let value = match &report {
        Some(Report { status, body }) if body.length() == 0 && !status.note.is_empty() => {
            Ok(status.note.as_str().into())
        }
        Some(Report { body, .. }) => read_value(blobs, body, EVENT_RETURN_BYTES),
        None => Err(io::Error::other("it has left the job cache")),
    };
    let mut data = map! {
        "cmd" => "_return",
        "id" => agent,
        "success" => status.is_some_and(|it| it.ending == Ending::Returned && it.retcode == 0),
        "retcode" => status.map_or(1, |status| status.retcode),
        "jid" => jid.to_string(),
        "fun" => given(request, "fun", "unknown"),
        "fun_args" => given(request, "arg", Value::List(Vec::new())),
    };
    data.extend(value.as_ref().err().map(|error| ("_trimmed", error.to_string())));
    data.insert("return", value.unwrap_or_else(|_| "VALUE_TRIMMED".into()));
    data.extend(status.filter(|it| !it.outputter.is_empty()).map(|it| ("out", &it.outputter)));
    for key in ["user", "schedule", "metadata", "ret"] {
        data.extend(request.get(key).map(|value| (key, value)));
    }
    data
}
