//! A job's payload: its arguments, and the options that say how it is run.

use std::time::Duration;

use pinch_proto::limits::UNPACKED_ARGUMENT_BYTES;
use pinch_runtime::{Args, Error, Result};
use pinch_value::Value;
use pinch_value::pack::unpack;

use super::health::Health;
use super::tree::Tree;

#[derive(Default)]
pub struct Task {
    pub args: Args,
    /// An operator is watching the output.
    pub follow: bool,
    /// What must pass after the function has succeeded.
    pub health: Option<Health>,
    /// Set if the master has fixed the job's files and pillar.
    pub tree: Option<Tree>,
    /// A state run is undone unless the device connects afresh within this time.
    pub auto_revert: Option<Duration>,
}

impl Task {
    pub fn unpack(payload: &[u8]) -> Result<Self> {
        let mut task = Self::default();
        if payload.is_empty() {
            return Ok(task);
        }
        let mut options = unpack(payload, UNPACKED_ARGUMENT_BYTES)?.into_map().unwrap_or_default();
        task.health = Health::take(&mut options);
        for (key, value) in options {
            match (key.as_str(), value) {
                (Some("arg"), Value::List(items)) => task.args = Args::from_list(items),
                (Some("follow"), value) => task.follow = value.truthy(),
                (Some("tree"), Value::Str(name)) => task.tree = Tree::named(&name),
                (Some("auto_revert"), _) if !cfg!(feature = "states") => {
                    return Err(Error::invalid("auto_revert needs an agent that has states"));
                }
                (Some("auto_revert"), Value::Int(millis @ 1..)) => {
                    task.auto_revert = Some(Duration::from_millis(millis as u64));
                }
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
