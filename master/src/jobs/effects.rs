//! What the job machine asks for: changes to store, messages to send, and news for watchers.

use pinch_proto::fleet::ToAgent;
use pinch_proto::{AgentId, InstanceId, Jid, Outcome, Payload, Status, Ticket};

use super::Phase;

/// Where a packed return is.
#[derive(Clone, Debug, PartialEq)]
pub enum Body {
    Inline(Payload),
    /// In the returns' folder, whole and synced.
    File {
        name: String,
        length: u64,
    },
}

impl Body {
    pub fn length(&self) -> u64 {
        match self {
            Self::Inline(bytes) => bytes.len() as u64,
            Self::File { length, .. } => *length,
        }
    }
}

/// What an agent says became of a job.
#[derive(Clone, Debug, PartialEq)]
pub struct Report {
    pub status: Status,
    pub body: Body,
}

#[derive(Clone, Debug)]
pub enum Change {
    /// `request` is all that is needed to build the job's spec again, packed.
    Created {
        jid: Jid,
        function: String,
        rollout: bool,
        request: Payload,
        targets: Vec<AgentId>,
    },
    Sent {
        jid: Jid,
        agent: AgentId,
        instance: InstanceId,
    },
    Accepted {
        jid: Jid,
        agent: AgentId,
    },
    Ended {
        jid: Jid,
        agent: AgentId,
        outcome: Outcome,
        report: Option<Report>,
    },
    /// A result that no open target waits for. If its job is in the store, it is kept there, once.
    /// If not, it becomes a job of its own, once, under `spare`.
    Unawaited {
        agent: AgentId,
        ticket: Ticket,
        spare: Jid,
        about: Vec<u8>,
        report: Report,
    },
    Phase {
        jid: Jid,
        phase: Phase,
    },
    Finished {
        jid: Jid,
    },
}

impl Change {
    /// About how much memory it holds.
    pub fn weight(&self) -> usize {
        size_of::<Self>()
            + match self {
                Self::Created { request, targets, .. } => request.len() + size_of_val(&targets[..]),
                Self::Ended { report: Some(report), .. } | Self::Unawaited { report, .. } => {
                    if let Body::Inline(bytes) = &report.body {
                        bytes.len()
                    } else {
                        0
                    }
                }
                _ => 0,
            }
    }
}

/// Changes to store in one transaction.
pub struct Batch {
    pub changes: Vec<Change>,
    /// If something waits for them: the number to report when they are durable. If nothing does,
    /// they may be stored late or, when the store is in trouble, never.
    pub mark: Option<u64>,
}

#[derive(Clone, Debug)]
pub enum Update {
    /// The job is stored, or need not be.
    Recorded,
    Started(AgentId),
    /// An operator has paused, resumed or cancelled it.
    Steered(Phase),
    Ended {
        agent: AgentId,
        outcome: Outcome,
        report: Option<Report>,
    },
    Finished,
}

#[derive(Debug)]
pub enum Effect {
    /// For the agent's connection, if it is still from this instance id.
    Send {
        agent: AgentId,
        instance: InstanceId,
        message: ToAgent,
        payload: Option<Payload>,
    },
    Tell(Jid, Update),
}
