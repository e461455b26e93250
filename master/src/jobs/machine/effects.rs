//! What the job machine asks for: changes to store, messages to send, and news for watchers.

use pinch_proto::fleet::ToAgent;
use pinch_proto::{AgentId, InstanceId, Jid, Outcome, Payload};

use crate::store::{Change, Phase, Report};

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
    /// Why it waits, or leaves targets out.
    Notice(String),
    /// A job that runs on the master is to be stopped, and then reported with [`Jobs::ran`](super::Jobs::ran).
    Stopping,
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
