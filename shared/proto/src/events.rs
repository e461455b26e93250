//! Events as an agent sends them, and the tags that it may give them.

use serde::{Deserialize, Serialize};

use crate::limits::TAG_TEXT_BYTES;
use crate::{AgentId, Jid};

/// Tags that begin so are the master's alone.
const RESERVED: [&str; 10] = [
    "minion_start",
    "pinch/",
    "salt/auth",
    "salt/beacon",
    "salt/job",
    "salt/key",
    "salt/minion",
    "salt/presence",
    "salt/run",
    "salt/wheel",
];

/// An agent tells of a fault that it has worked around, such as a damaged file. The data is
/// `{message}`. The tag is not a reserved one, so that older masters store it too.
pub const NOTICE_TAG: &str = "agent/notice";

/// One event of a batch. It is also what the agent keeps on disk.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sent<'a> {
    /// Counts from 1 within one run of the agent's daemon.
    pub sequence: u64,
    /// The job that sent it, if one of the master's did.
    pub jid: Option<Jid>,
    pub tag: &'a str,
    /// A packed map.
    pub data: &'a [u8],
}

/// Whether anyone may use this as a tag.
pub fn check_tag(tag: &str) -> Result<(), String> {
    if !(1..=TAG_TEXT_BYTES).contains(&tag.len()) {
        return Err(format!("a tag has 1 to {TAG_TEXT_BYTES} bytes, not {}", tag.len()));
    }
    if tag.contains(char::is_control) {
        return Err(format!("the tag {tag:?} has a control character"));
    }
    Ok(())
}

pub fn is_beacon_of(agent: &str, tag: &str) -> bool {
    let rest = tag.strip_prefix("salt/beacon/").or(tag.strip_prefix("pinch/beacon/"));
    rest.and_then(|rest| rest.strip_prefix(agent)).is_some_and(|rest| rest.starts_with('/'))
}

/// Refuses a tag that could be taken for the master's own, or for another agent's.
pub fn check_agent_tag(agent: &AgentId, tag: &str) -> Result<(), String> {
    check_tag(tag)?;
    match RESERVED.iter().find(|prefix| tag.starts_with(*prefix)) {
        Some(prefix) if !is_beacon_of(agent.as_str(), tag) => Err(format!(
            "tags that begin with {prefix} are reserved; use one of your own, such as myco/deploy"
        )),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_agent_may_use_its_own_beacon_tags_and_no_reserved_one() {
        let is_allowed = |tag: &str| check_agent_tag(&"pi".parse().unwrap(), tag).is_ok();
        let longest = "x".repeat(TAG_TEXT_BYTES);
        for tag in ["myco/é", "salt/custom", "salt/beacon/pi/load/", "pinch/beacon/pi/a", &longest]
        {
            assert!(is_allowed(tag), "{tag}");
        }
        let too_long = longest + "x";
        for tag in ["", "a\nb", "salt/auth", "salt/job/1/ret/pi", "salt/beacon/pi2/a", &too_long] {
            assert!(!is_allowed(tag), "{tag}");
        }
    }
}
