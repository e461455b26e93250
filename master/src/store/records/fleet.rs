//! What is kept of each device beyond the job cache: a hold, how it stands, and its history.

use std::sync::Arc;

use pinch_proto::{AgentId, Jid, Outcome};
use pinch_runtime::FromArg;
use pinch_value::limits::WHOLE_BYTES;
use pinch_value::pack::{pack, unpack};
use pinch_value::{Map, Value, map};

use super::{JobRecord, Report};

/// While it lasts, no state run changes the device.
#[derive(Clone, Debug, PartialEq)]
pub struct Hold {
    pub reason: String,
    pub user: String,
    /// Seconds since 1970.
    pub until: i64,
}

impl Hold {
    /// How [`Self::words`] begin, by which a run that a hold has refused is known.
    pub const START: &str = "This device is held until";

    pub fn words(&self) -> String {
        let until = jiff::Timestamp::from_second(self.until).unwrap_or_default();
        format!("{} {until} by {}: {}", Self::START, self.user, self.reason)
    }
}

/// How a device's state runs have left it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Standing {
    /// The last run, and its time in seconds since 1970.
    pub jid: u64,
    pub time: i64,
    pub troubles: Vec<Trouble>,
    /// Two bits for each of the last hours, the lowest for that of `time`: 0 if it had no run, or
    /// else the worst that one left the device in, from 1 for in sync to 3 for failed.
    pub hours: u64,
}

/// What a run has found wrong, and no later one has found right.
#[derive(Clone, Debug, PartialEq)]
pub struct Trouble {
    /// The SLS file, or a word for a run as a whole.
    pub scope: String,
    /// If not, it has drifted.
    pub failed: bool,
    pub in_test: bool,
    pub detail: String,
}

impl Standing {
    pub fn pack(&self) -> Vec<u8> {
        let trouble = |Trouble { scope, failed, in_test, detail }: &Trouble| {
            map! { "scope" => scope, "failed" => *failed, "test" => *in_test, "detail" => detail }
        };
        let troubles: Value = self.troubles.iter().map(trouble).collect();
        let all = map! {
            "jid" => self.jid, "time" => self.time, "troubles" => troubles, "hours" => self.hours as i64,
        };
        pack(&all.into()).unwrap_or_default()
    }

    pub fn unpack(packed: &[u8]) -> Option<Self> {
        let all = unpack(packed, WHOLE_BYTES).ok()?;
        let trouble = |it: &Value| {
            let (text, flag) = (|key| it.get(key)?.as_str(), |key| it.get(key)?.as_bool());
            let (scope, detail) = (text("scope")?.into(), text("detail")?.into());
            Some(Trouble { scope, failed: flag("failed")?, in_test: flag("test")?, detail })
        };
        Some(Self {
            jid: all.get("jid")?.as_int()? as u64,
            time: all.get("time")?.as_int()?,
            hours: all.get("hours").and_then(Value::as_int).unwrap_or_default() as u64,
            troubles: all.get("troubles")?.as_list()?.iter().map(trouble).collect::<Option<_>>()?,
        })
    }
}

/// One target of a job, as the job cache has it.
#[derive(Clone, Debug)]
pub struct CachedTarget {
    pub agent: AgentId,
    pub job: Arc<JobRecord>,
    /// `None` while it is open.
    pub outcome: Option<Outcome>,
    /// Of a job other than a state run, without its return.
    pub report: Option<Report>,
}

/// A target that has ended, taken from its place in line into its device's history.
#[derive(Clone, Debug)]
pub struct Noted {
    pub position: u64,
    pub agent: AgentId,
    pub jid: Jid,
    /// Whether the device began the job.
    pub is_own: bool,
    pub entry: Map,
    pub standing: Option<Arc<Standing>>,
}

/// Whether a function applies states.
pub fn is_state_run(function: &str) -> bool {
    const RUNS: &str = "apply test sls highstate top sls_id single low high template template_str";
    function.strip_prefix("state.").is_some_and(|name| RUNS.split(' ').any(|it| it == name))
}

/// Whether a state run is asked to change nothing. `args` is Salt's list.
pub fn is_test_run(function: &str, args: &[Value]) -> bool {
    let mut named =
        args.iter().rev().filter(|arg| arg.get("__kwarg__") == Some(&Value::Bool(true)));
    // As the agent reads it: the text "false" is no test.
    let given = named.find_map(|it| it.get("test"));
    function == "state.test" || given.and_then(|test| bool::from_arg(test.clone())) == Some(true)
}
