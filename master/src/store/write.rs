//! Every way in which the store can be changed.
//!
//! Each write is idempotent: applied a second time, alone or with those that were committed with
//! it, it leaves the store as it was after the first.

use std::time::Duration;

use pinch_proto::keys::PublicKey;
use pinch_proto::{AgentId, InstanceId, Jid, Outcome, Payload, Ticket};
use pinch_roots::Digest;

use super::{
    AgentRecord, AuditRow, Body, EventRow, Hold, KeyState, Labels, LoginRow, Noted, Phase,
    ReactionRow, ReleaseChange, Report, ReturnerRow, RuleKey, Standing, Token,
};

#[derive(Clone, Debug)]
pub enum Write {
    /// What the job machine has decided, at `stamp` microseconds since 1970. It logs the events of
    /// jobs that are new and of their returns.
    Jobs {
        changes: Vec<Change>,
        stamp: i64,
    },
    /// An open target has asked to be waited for this long.
    Absence {
        jid: Jid,
        agent: AgentId,
        time: Duration,
    },
    /// For a store that is a restored backup: pauses every open job on agents, and has each target
    /// that was sent one asked after and not sent it again. Counts the jobs.
    HoldOpenJobs,
    /// What was known under another key for this id is forgotten.
    PutKey {
        id: AgentId,
        state: KeyState,
        key: PublicKey,
    },
    DeleteKey {
        id: AgentId,
        state: KeyState,
    },
    /// Saves all of a record but its key, state and labels, if the id still has that key.
    Sighting {
        id: AgentId,
        record: AgentRecord,
    },
    /// Edits the labels of those of these ids that have a key.
    Label {
        ids: Vec<AgentId>,
        set: Labels,
        remove: Vec<String>,
    },
    /// Holds those of these ids that have a key or, with `None`, lets them go.
    Hold {
        ids: Vec<AgentId>,
        hold: Option<Hold>,
    },
    /// Sets the budgets of those of these ids that have a key.
    Budgets(Vec<(AgentId, super::Budget)>),
    /// Sets what those of these ids that have a key have used. A day or a month pushes out those of
    /// its device that are too old beside it.
    Usage(Vec<(AgentId, super::Usage)>),
    /// Those that are no longer in line are passed over.
    Note(Vec<Noted>),
    /// Forgets all of a device but its key and its history.
    ForgetDevice(AgentId),
    /// Expired tokens go when they are old at `now`, or when their room is needed.
    PutToken {
        token: Token,
        now: i64,
    },
    /// Counts the tokens that had this name.
    DeleteToken {
        name: String,
    },
    /// Accepts a key, in the place of any that is pending for its id, gives it the token's labels
    /// and spends one use. It counts 1 if the token has let the key in, and 0 if the id has a key that an operator has decided on.
    RedeemToken {
        hash: Digest,
        id: AgentId,
        key: PublicKey,
        now: i64,
    },
    /// With `clear`, these are all the entries that the agent then has.
    PutMine {
        agent: AgentId,
        values: Vec<(String, Vec<u8>)>,
        clear: bool,
    },
    DeleteMine {
        agent: AgentId,
        function: String,
    },
    /// Logs those events that are not logged yet. Each has a rising sequence number within one `run`
    /// of its sender, which is an agent or, for `None`, a master.
    Events {
        sender: Option<AgentId>,
        run: u64,
        events: Vec<(u64, EventRow)>,
    },
    /// Forgets every other rule. A new one begins at the end of the log.
    SetRules(Vec<RuleKey>),
    /// Moves a rule's cursor on, past `dropped` lost events and the events that had these reactions.
    /// It does nothing if the cursor is there already.
    AdvanceRule {
        rule: RuleKey,
        cursor: u64,
        dropped: u64,
        reactions: Vec<ReactionRow>,
    },
    /// Puts new reactions in the place of one that had failed.
    Replay {
        rule: RuleKey,
        failed: Jid,
        reactions: Vec<ReactionRow>,
    },
    PutReaction(ReactionRow),
    RemoveReaction(Jid),
    /// Counts those that were listed as failed.
    ForgetFailures(Vec<Jid>),
    Releases(Vec<ReleaseChange>),
    /// Neither of its numbers ever goes down.
    PutReturner(ReturnerRow),
    ForgetReturner(String),
    /// Leaves something small for the next coordinator, in the place of what had this name.
    PutMemo {
        name: String,
        value: Vec<u8>,
    },
    PutShell(Box<super::ShellRow>),
    DeleteShell(super::ShellId),
    /// Removes some of the jobs that finished before `cutoff` or are the oldest past `most_bytes`,
    /// but none of `in_use`. It counts 0 once there are no more, and gives their returns' blobs.
    PruneJobs {
        cutoff: i64,
        most_bytes: u64,
        in_use: Vec<Jid>,
    },
    /// Removes some of the oldest events past `most_bytes`. It counts 0 once there are no more.
    PruneEvents {
        most_bytes: u64,
    },
    /// Forgets the oldest failed reactions past their limits, and counts them.
    PruneReactions,
    PutLogin(LoginRow),
    DeleteLogin(Digest),
    /// Adds a row, or gives the one with its stamp an outcome, if that has only started. A row that
    /// has started a job gets its outcome when the job finishes.
    Audit(Box<AuditRow>),
    /// Removes some of the audit rows from before `cutoff` or the oldest past `most_bytes`. It
    /// counts 0 once there are no more.
    PruneAudit {
        cutoff: i64,
        most_bytes: u64,
    },
    /// Erases a job that is not open, with its lines in histories, the data of its events and its
    /// arguments in the audit log. `standings` replace those that may quote it. It counts 0 if there
    /// was nothing, and gives the returns' blobs.
    PurgeJob {
        jid: Jid,
        standings: Vec<(AgentId, Standing)>,
    },
}

/// What writes did, where their documentation says that they count or give something.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Applied {
    pub count: usize,
    /// Returns that no job refers to any more.
    pub blobs: Vec<String>,
}

impl Write {
    /// About how much memory it holds.
    pub fn weight(&self) -> usize {
        size_of::<Self>()
            + match self {
                Self::Jobs { changes, .. } => changes.iter().map(Change::weight).sum(),
                Self::PutMine { values, .. } => values.iter().map(|(_, value)| value.len()).sum(),
                Self::Events { events, .. } => events.iter().map(|(_, row)| row.weight()).sum(),
                Self::AdvanceRule { reactions, .. } | Self::Replay { reactions, .. } => {
                    reactions.iter().map(ReactionRow::weight).sum()
                }
                Self::PutMemo { value, .. } => value.len(),
                Self::Usage(rows) => size_of_val(&rows[..]),
                Self::Audit(row) => row.weight(),
                Self::PutReaction(reaction) => reaction.weight(),
                Self::Releases(changes) => size_of_val(&changes[..]),
                _ => 0,
            }
    }
}

/// One step in a job's story.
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
    /// Its agent has not taken the job, and is to be sent it later.
    Unsent {
        jid: Jid,
        agent: AgentId,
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
    /// The job that it is about. A result that nothing waits for may turn out to be of any.
    pub fn jid(&self) -> Option<Jid> {
        match self {
            Self::Created { jid, .. }
            | Self::Sent { jid, .. }
            | Self::Unsent { jid, .. }
            | Self::Accepted { jid, .. }
            | Self::Ended { jid, .. }
            | Self::Phase { jid, .. }
            | Self::Finished { jid } => Some(*jid),
            Self::Unawaited { .. } => None,
        }
    }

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
