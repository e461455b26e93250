//! The event log's rows.
//!
//! A job's events hold no data of their own: they refer to the job, and are filled in when read.

use std::sync::Arc;

use pinch_pattern::{Regex, glob};
use pinch_proto::events::{Sent, check_agent_tag};
use pinch_proto::limits::EVENT_BYTES;
use pinch_proto::{AgentId, Jid};

use super::Report;

/// The numbers are the stored format.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Kind {
    #[default]
    Master = 0,
    Agent = 1,
    JobNew = 2,
    JobReturn = 3,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct EventRow {
    pub tag: String,
    /// Microseconds since 1970.
    pub stamp: i64,
    pub kind: Kind,
    pub agent: Option<String>,
    pub jid: Option<Jid>,
    pub cause: Option<Vec<u8>>,
    pub data: Option<Vec<u8>>,
}

impl EventRow {
    /// Fails if the agent may not send this event.
    pub fn from_agent(agent: &AgentId, event: &Sent<'_>, stamp: i64) -> Result<Self, String> {
        check_agent_tag(agent, event.tag)?;
        if event.data.len() > EVENT_BYTES {
            return Err(format!("its data is over {EVENT_BYTES} bytes"));
        }
        // A step of a state run, under `state_events`. The id in its tag is the connection's.
        let step =
            event.tag.strip_prefix("salt/state_progress/").and_then(|it| it.parse::<u32>().ok());
        let tag = match (event.jid, step) {
            (Some(jid), Some(step)) => format!("salt/job/{jid}/prog/{agent}/{step}"),
            _ => event.tag.into(),
        };
        let (agent, jid, data) = (Some(agent.to_string()), event.jid, Some(event.data.into()));
        Ok(Self { tag, stamp, kind: Kind::Agent, agent, jid, cause: None, data })
    }

    /// About how much memory it holds.
    pub fn weight(&self) -> usize {
        size_of::<Self>() + self.tag.len() + self.data.as_ref().map_or(0, Vec::len)
    }
}

/// An event with its job's targets or its return, as far as the job cache still has those.
#[derive(Debug, Default, PartialEq)]
pub struct StoredEvent {
    pub position: u64,
    pub row: EventRow,
    pub targets: Vec<String>,
    pub report: Option<Report>,
}

impl StoredEvent {
    /// About how much memory it holds, once its return has been read.
    pub fn weight(&self) -> usize {
        let body = self.report.as_ref().map_or(0, |report| report.body.length() as usize);
        self.row.weight() + body + self.targets.iter().map(String::len).sum::<usize>()
    }
}

#[derive(Debug, Default, PartialEq)]
pub struct StoredPage {
    /// How many events that were looked for have left the log or are damaged.
    pub missed: u64,
    pub events: Vec<StoredEvent>,
    /// The last position that was looked at.
    pub end: u64,
}

/// Which tags a reader wants.
#[derive(Clone)]
pub struct Tags(Arc<(String, Option<Regex>)>);

impl Tags {
    pub fn glob(pattern: &str) -> Self {
        Self(Arc::new((pattern.into(), None)))
    }

    /// Also the tags that the pattern matches whole as a regular expression, if it is one.
    pub fn glob_or_regex(pattern: &str) -> Self {
        Self(Arc::new((pattern.into(), Regex::new(pattern).ok())))
    }

    pub fn matches(&self, tag: &str) -> bool {
        let (pattern, regex) = &*self.0;
        glob(pattern, tag) || regex.iter().any(|it| matches!(it.fullmatch(tag), Ok(Some(_))))
    }
}

/// How far a returner has got in the log.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ReturnerRow {
    pub feed: String,
    pub cursor: u64,
    /// Events that it has lost or been spared.
    pub dropped: u64,
}
