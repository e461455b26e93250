//! From a request for a job, whoever makes it, to a job. `pinch_proto::control` lists the keys.

use std::time::Duration;

use pinch_config::Config;
use pinch_proto::control::Problem;
use pinch_proto::limits::ARGUMENT_BYTES;
use pinch_proto::{AgentId, Jid, Payload};
use pinch_runtime::{Class, FromArg};
use pinch_value::pack::pack;
use pinch_value::{Map, Value, did_you_mean};

use super::Selection;
use crate::daemon::Master;
use crate::events::Cause;
use crate::jobs::Spec;
use crate::limits::{FUNCTION_NAME_BYTES, LONGEST_WAIT};

const KEYS: [&str; 19] = [
    "tgt",
    "tgt_type",
    "delimiter",
    "subset",
    "fun",
    "arg",
    "timeout",
    "deadline",
    "queue",
    "batch",
    "max_failures",
    "batch_wait",
    "failhard",
    "canary",
    "health_check",
    "follow",
    "user",
    "metadata",
    "cause",
];

/// Why a request was not carried out.
#[derive(Debug)]
pub struct Refusal {
    pub problem: Problem,
    pub message: String,
}

impl Refusal {
    pub fn usage(message: String) -> Self {
        Self { problem: Problem::Usage, message }
    }
}

impl From<String> for Refusal {
    fn from(message: String) -> Self {
        Self { problem: Problem::Failed, message }
    }
}

/// A job that is checked and has its targets.
pub struct Prepared {
    pub spec: Spec,
    pub targets: Vec<AgentId>,
    /// Ids that the request listed and that no accepted agent has.
    pub unknown: Vec<String>,
    request: Payload,
}

pub async fn prepare(master: &Master, mut request: Map) -> Result<Prepared, Refusal> {
    if let Some(key) = request.keys().find(|key| !KEYS.contains(&key.as_str().unwrap_or_default()))
    {
        return Err(Refusal::usage(format!(
            "a job has no option '{key}'{}",
            did_you_mean(&key.to_string(), KEYS)
        )));
    }
    let mut target: Map =
        ["tgt", "tgt_type", "delimiter"].iter().map(|key| (*key, request.get(key))).collect();
    let selection = Selection::take(&mut target, &master.config).map_err(Refusal::usage)?;
    let mut targets = selection.resolve(master).await?;
    if let Some(subset) =
        count(&request, "subset", targets.len(), f64::floor).map_err(Refusal::usage)?
    {
        let jobs = master.jobs.borrow();
        fastrand::Rng::with_seed(u64::from_le_bytes(pinch_link::random())).shuffle(&mut targets);
        targets.sort_by_key(|agent| !jobs.is_online(agent));
        targets.truncate(subset as usize);
        targets.sort_unstable();
    }
    let spec = spec(&request, targets.len(), &master.config).map_err(Refusal::usage)?;
    if targets.is_empty() {
        let message = "No minions matched the target. No command was sent, no jid was assigned.";
        return Err(Refusal { problem: Problem::NoMatch, message: message.into() });
    }
    request.extend(Cause::current().map(|cause| ("cause", cause.to_value())));
    let request = pack(&request.into()).map_err(|error| Refusal::usage(error.to_string()))?.into();
    Ok(Prepared { spec, targets, unknown: selection.unknown_ids(master), request })
}

impl Prepared {
    /// Starts the job. Until the caller yields, nothing of it is stored, sent or told, so the
    /// caller can watch it from its start, or store something with it.
    pub fn submit(&self, master: &Master) -> Result<Jid, String> {
        if let Some(trouble) = master.store.trouble().filter(|_| self.spec.is_durable()) {
            return Err(format!("the job is not started: {trouble}"));
        }
        let (spec, request, targets) =
            (self.spec.clone(), self.request.clone(), self.targets.clone());
        master.change_jobs(|jobs, now| jobs.submit(spec, request, targets, now))
    }
}

fn given<'a>(request: &'a Map, key: &str) -> Option<&'a Value> {
    request.get(key).filter(|value| !value.is_null())
}

fn seconds(request: &Map, key: &str) -> Result<Option<Duration>, String> {
    let read = |value: &Value| {
        let time = value.as_float().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        time.filter(|time| *time <= LONGEST_WAIT)
            .ok_or_else(|| format!("{key} must be from 0 seconds to a year, not {}", value.repr()))
    };
    given(request, key).map(read).transpose()
}

/// A number of targets, or a share of them. It is never zero.
fn count(
    request: &Map,
    key: &str,
    targets: usize,
    round: fn(f64) -> f64,
) -> Result<Option<u32>, String> {
    let read = |value: &Value| {
        let text = value.to_string();
        let count = match text.strip_suffix('%').map(str::parse::<f64>) {
            Some(Ok(share)) if share > 0.0 && share <= 100.0 => {
                Some((round(share * targets as f64 / 100.0) as u32).max(1))
            }
            Some(_) => None,
            None => text.parse().ok().filter(|count| *count > 0),
        };
        count.ok_or_else(|| {
            format!("{key} must be a number from 1 up, or a share such as 10%, not {text}")
        })
    };
    given(request, key).map(read).transpose()
}

pub(super) fn spec(request: &Map, targets: usize, config: &Config) -> Result<Spec, String> {
    let function =
        request.str("fun").filter(|name| (1..=FUNCTION_NAME_BYTES).contains(&name.len()));
    let function = function
        .ok_or(format!("a job needs a function's name of 1 to {FUNCTION_NAME_BYTES} bytes"))?;
    let mut task = Map::new();
    for key in ["arg", "follow", "health_check"] {
        match (key, given(request, key).filter(|value| value.truthy())) {
            (_, None) => {}
            ("arg", Some(value @ Value::List(_))) | ("follow", Some(value)) => {
                drop(task.insert(key, value))
            }
            ("health_check", Some(value @ Value::Str(_))) => drop(task.insert(key, value)),
            (_, Some(value)) => return Err(format!("{key} cannot be {}", value.kind())),
        }
    }
    let class = pinch_catalog::REGISTRY.function(function).map_or(Class::Durable, |it| it.class);
    let volatile = class != Class::Durable && !task.contains("health_check");
    let payload = if task.is_empty() {
        Vec::new()
    } else {
        pack(&task.into()).map_err(|it| it.to_string())?
    };
    if payload.len() > ARGUMENT_BYTES {
        return Err(format!(
            "the arguments take {} bytes; the limit is {ARGUMENT_BYTES}",
            payload.len()
        ));
    }
    let timeout = seconds(request, "timeout")?.unwrap_or(config.timeout());
    let failhard = given(request, "failhard").cloned().map_or(Some(false), bool::from_arg);
    let failhard = failhard.ok_or("failhard must be True or False")?.then_some(1);
    if given(request, "batch_wait").is_some() && given(request, "batch").is_none() {
        return Err("batch_wait needs batch".into());
    }
    Ok(Spec {
        function: function.into(),
        payload: payload.into(),
        volatile,
        timeout,
        patience: timeout + config.gather_job_timeout(),
        deadline: seconds(request, "deadline")?,
        queue: seconds(request, "queue")?,
        window: count(request, "batch", targets, f64::floor)?,
        batch_wait: seconds(request, "batch_wait")?.unwrap_or_default(),
        canary: count(request, "canary", targets, f64::floor)?.unwrap_or_default(),
        max_failures: failhard.or(count(request, "max_failures", targets, f64::ceil)?),
    })
}
