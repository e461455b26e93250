//! From a request for a job to the rules by which the machine runs it.

use std::time::Duration;

use pinch_client::request::{JobRequest, Options};
use pinch_config::Config;
use pinch_proto::Payload;
use pinch_proto::limits::ARGUMENT_BYTES;
use pinch_runtime::{Args, Class};
use pinch_value::pack::pack;
use pinch_value::{Map, Value};

use super::machine::Spec;
use crate::limits::{FUNCTION_NAME_BYTES, UNDO_AND_RETURN};
use crate::store::{is_state_run, is_test_run};

/// Whose tree a job has, if that is fixed from its start to its end.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pinning {
    /// Each device's own.
    Own,
    /// A release that a device is on once the job has succeeded there.
    Trial,
    /// A release that is for this job alone.
    Loan,
}

impl Pinning {
    pub fn of(request: &JobRequest) -> Option<Self> {
        let JobRequest { function, options, .. } = request;
        // These two kinds read no tree, so none need be frozen for them.
        let reads_trees = || class(function) != Class::Instant && function != "cp.receive";
        match options.release {
            Some(_) if is_real_highstate(request) => Some(Self::Trial),
            Some(_) => Some(Self::Loan),
            None => (options.has_canary() && reads_trees()).then_some(Self::Own),
        }
    }

    /// As an agent knows it.
    fn name(self) -> &'static str {
        ["own", "trial", "loan"][self as usize]
    }
}

fn class(function: &str) -> Class {
    pinch_catalog::REGISTRY.function(function).map_or(Class::Durable, |it| it.class)
}

fn is_real_highstate(request: &JobRequest) -> bool {
    let names_files = || {
        let Args { positional, named } = Args::from_list(request.args.clone());
        positional.first().or(named.get("mods")).is_some_and(Value::truthy)
    };
    let function = &*request.function;
    (function == "state.highstate" || function == "state.apply" && !names_files())
        && !is_test_run(function, &request.args)
}

fn packed(task: Map) -> Result<Payload, String> {
    let payload = match task.is_empty() {
        true => Vec::new(),
        false => pack(&Value::from(task)).map_err(|error| error.to_string())?,
    };
    match payload.len() {
        0..=ARGUMENT_BYTES => Ok(payload.into()),
        bytes => Err(format!("the arguments take {bytes} bytes; the limit is {ARGUMENT_BYTES}")),
    }
}

/// For a job that has this many targets. Its [`Plan`](super::Plan) completes it.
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
        canary_target,
        canary_pause,
        window,
        max_failures,
        health_check,
        health_timeout,
        soak,
        auto_revert,
        queue,
        failhard,
        per_site: _,
        site_label: _,
        release: _,
        subset: _,
        ret: _,
    } = options;
    let health_check =
        health_check.as_ref().filter(|command| !command.is_empty() && !is_test_run(function, args));
    let [health_timeout, soak] = [health_timeout, soak]
        .map(|time| time.filter(|time| health_check.is_some() && !time.is_zero()));
    let mut task = Map::new();
    task.extend((!args.is_empty()).then(|| ("arg", args.clone())));
    task.extend(follow.then_some(("follow", true)));
    task.extend(health_check.map(|command| ("health_check", command)));
    task.extend(health_timeout.map(|time| ("health_timeout", time.as_millis() as u64)));
    task.extend(soak.map(|time| ("soak", time.as_millis() as u64)));
    if let Some(time) = *auto_revert {
        pinch_undo::check(function, time)?;
        task.insert("auto_revert", time.as_millis() as u64);
    }
    let pinning = Pinning::of(request);
    let newer_task = (pinning.is_some() || window.is_some()).then(|| {
        let mut task = task.clone();
        task.extend(pinning.map(|pinning| ("tree", pinning.name())));
        task
    });
    // An agent that cannot keep to a window refuses this key, and runs nothing.
    task.extend(window.map(|_| ("window", true)));
    // A link that drops while the device is being checked is no verdict on it.
    let checked_for = health_timeout.unwrap_or_default() + soak.unwrap_or_default();
    let timeout = timeout.unwrap_or(config.timeout());
    let budget = max_failures.map(|most| most.of(targets, f64::ceil));
    Ok(Spec {
        function: function.clone(),
        payload: packed(task)?,
        newer_payload: newer_task.map(packed).transpose()?,
        on_master: false,
        applies_states: (is_state_run(function) || function == "state.revert")
            && !is_test_run(function, args),
        volatile: class(function) != Class::Durable && health_check.is_none(),
        timeout,
        patience: timeout + config.gather_job_timeout(),
        absence: checked_for + auto_revert.map_or(Duration::ZERO, |time| time + UNDO_AND_RETURN),
        deadline: *deadline,
        queue: *queue,
        window: batch.map(|batch| batch.of(targets, f64::floor)),
        batch_wait: batch_wait.unwrap_or_default(),
        canary: canary.map_or(canary_target.is_some().into(), |it| it.of(targets, f64::floor)),
        canary_pause: *canary_pause == Some(true),
        hours: *window,
        max_failures: if *failhard == Some(true) { Some(1) } else { budget },
        ..Spec::default()
    })
}
