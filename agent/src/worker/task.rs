//! A job's payload: its arguments, and the options that say how it is run.

use pinch_proto::limits::UNPACKED_ARGUMENT_BYTES;
use pinch_runtime::process::Command;
use pinch_runtime::{Args, Cx, Error, Result, fail};
use pinch_value::Value;
use pinch_value::pack::unpack;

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
    let ran = Command::shell(cx, command).merge_stderr().output()?;
    match (ran.code, ran.stdout.trim()) {
        (0, _) => Ok(()),
        (code, "") => fail!("exit code {code}"),
        (code, output) => fail!("exit code {code}: {output}"),
    }
}
