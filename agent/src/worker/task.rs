//! A job's payload: its arguments, and the options that say how it is run.

use pinch_proto::limits::UNPACKED_ARGUMENT_BYTES;
use pinch_runtime::{Args, Cx, Error, Result, fail};
use pinch_value::pack::unpack;
use pinch_value::{Value, map};

#[derive(Default)]
pub struct Task {
    pub args: Args,
    /// An operator is watching the output.
    pub follow: bool,
    /// A shell command that must succeed after the function has.
    pub health_check: Option<String>,
}

impl Task {
    pub fn unpack(payload: &[u8]) -> Result<Self> {
        let mut task = Self::default();
        if payload.is_empty() {
            return Ok(task);
        }
        for (key, value) in unpack(payload, UNPACKED_ARGUMENT_BYTES)?.into_map().unwrap_or_default()
        {
            match (key.as_str(), value) {
                (Some("arg"), Value::List(items)) => task.args = Args::from_list(items),
                (Some("follow"), value) => task.follow = value.truthy(),
                (Some("health_check"), Value::Str(command)) => task.health_check = Some(command),
                _ => {
                    return Err(Error::invalid(format!(
                        "the job option '{key}' needs a newer agent"
                    )));
                }
            }
        }
        Ok(task)
    }
}

/// Salt's rule for a whole return with no code of its own: a false `result` or `success` fails.
pub fn reports_failure(returned: &Value) -> bool {
    ["result", "success"]
        .iter()
        .any(|key| returned.get(key).is_some_and(|verdict| !verdict.truthy()))
}

pub fn check_health(cx: &Cx, command: &str) -> Result<()> {
    // By way of `cmd`, so that for a proxied device it is the driver that runs it.
    let named = map! { "cmd" => command, "python_shell" => true, "redirect_stderr" => true };
    let ran = cx.call("cmd.run_all", Args::named(named))?;
    let output = ran.get("stdout").map(Value::to_string).unwrap_or_default();
    match (ran.get("retcode").and_then(Value::as_int), output.trim()) {
        (Some(0), _) => Ok(()),
        (Some(code), "") => fail!("exit code {code}"),
        (Some(code), output) => fail!("exit code {code}: {output}"),
        (None, _) => fail!("cmd.run_all gave no retcode"),
    }
}
