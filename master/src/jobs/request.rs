//! From a request for a job to the rules by which the machine runs it.

use std::time::Duration;

use pinch_client::request::{JobRequest, Options};
use pinch_config::Config;
use pinch_proto::limits::ARGUMENT_BYTES;
use pinch_runtime::Class;
use pinch_value::pack::pack;
use pinch_value::{Map, Value};

use super::machine::Spec;
use crate::limits::{FUNCTION_NAME_BYTES, UNDO_AND_RETURN};
use crate::store::{is_state_run, is_test_run};

/// For a job that has this many targets.
pub fn spec(request: &JobRequest, targets: usize, config: &Config) -> Result<Spec, String> {
    let JobRequest { function, args, follow, options, .. } = request;
    if !(1..=FUNCTION_NAME_BYTES).contains(&function.len()) {
        return Err(format!("a job needs a function's name of 1 to {FUNCTION_NAME_BYTES} bytes"));
    }
    let Options {
        timeout,
        deadline,
        batch,
        batch_wait,
        canary,
        max_failures,
        health_check,
        auto_revert,
        queue,
        failhard,
        subset: _,
        ret: _,
    } = options;
    let health_check = health_check.as_ref().filter(|command| !command.is_empty());
    let mut task = Map::new();
    task.extend((!args.is_empty()).then(|| ("arg", args.clone())));
    task.extend(follow.then_some(("follow", true)));
    task.extend(health_check.map(|command| ("health_check", command)));
    if let Some(time) = *auto_revert {
        pinch_undo::check(function, time)?;
        task.insert("auto_revert", time.as_millis() as u64);
    }
    let payload = match task.is_empty() {
        true => Vec::new(),
        false => pack(&Value::from(task)).map_err(|error| error.to_string())?,
    };
    if payload.len() > ARGUMENT_BYTES {
        let bytes = payload.len();
        return Err(format!("the arguments take {bytes} bytes; the limit is {ARGUMENT_BYTES}"));
    }
    let class = pinch_catalog::REGISTRY.function(function).map_or(Class::Durable, |it| it.class);
    let timeout = timeout.unwrap_or(config.timeout());
    let budget = max_failures.map(|most| most.of(targets, f64::ceil));
    Ok(Spec {
        function: function.clone(),
        payload: payload.into(),
        on_master: false,
        applies_states: (is_state_run(function) || function == "state.revert")
            && !is_test_run(function, args),
        volatile: class != Class::Durable && health_check.is_none(),
        timeout,
        patience: timeout + config.gather_job_timeout(),
        absence: auto_revert.map_or(Duration::ZERO, |time| time + UNDO_AND_RETURN),
        deadline: *deadline,
        queue: *queue,
        window: batch.map(|batch| batch.of(targets, f64::floor)),
        batch_wait: batch_wait.unwrap_or_default(),
        canary: canary.map_or(0, |canary| canary.of(targets, f64::floor)),
        max_failures: if *failhard == Some(true) { Some(1) } else { budget },
        ..Spec::default()
    })
}
