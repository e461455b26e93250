//! Every question that the store answers.
//!
//! Reads see what has been committed, and never wait for the writer. Whoever must see a write that
//! nothing has waited for asks through [`Store::current`].

use std::sync::atomic::Ordering;
use std::sync::{Arc, mpsc};

use pinch_proto::keys::PublicKey;
use pinch_proto::{AgentId, Epoch, Jid, Ticket};
use pinch_roots::Digest;
use pinch_value::Map;

use super::handle::Health;
use super::{
    AgentRecord, AuditPage, AuditQuery, Body, CachedTarget, Hold, JobRecord, LoginRow, ReactionRow,
    ReleaseChange, Result, ReturnerRow, RuleCounts, RuleKey, Standing, Store, StoredPage, Tags,
    TargetRecord, Token,
};

/// Declares each read once: as a method that a backend has, and as one that asks for it.
macro_rules! reads {
    ($($(#[$doc:meta])* fn $name:ident($($param:ident: $type:ty),*) -> $answer:ty;)*) => {
        pub trait Reads {
            $($(#[$doc])* fn $name(&self, $($param: $type),*) -> Result<$answer>;)*
        }

        impl Store {
            $(
                $(#[$doc])*
                pub fn $name(&self, $($param: $type),*) -> impl Future<Output = Result<$answer>> + use<> {
                    self.read(move |backend| backend.$name($($param),*))
                }
            )*
        }
    };
}

reads! {
    fn epoch() -> Epoch;
    /// The highest jid that has been stored, pruned or not.
    fn last_jid() -> Jid;
    /// A key that is damaged reads as rejected, and grains that are as not sent yet.
    fn agents() -> Vec<(AgentId, AgentRecord)>;
    fn denied_keys() -> Vec<(AgentId, PublicKey)>;
    /// Those that have ended too.
    fn holds() -> Vec<(AgentId, Hold)>;
    /// Those that are not the default.
    fn budgets() -> Vec<(AgentId, super::Budget)>;
    /// What each device has used on this day, and in the months that began up to 30 days before it.
    fn current_usage(today: super::Day) -> Vec<(AgentId, super::Usage)>;
    /// Its days and then its months, newest first.
    fn usage(agent: AgentId) -> Vec<super::Usage>;
    fn standings() -> Vec<(AgentId, Standing)>;
    /// A page of the targets that wait for [`Write::Note`](super::Write::Note), with their positions
    /// in line, and whether it is the last page. They are those of jobs that may change a device, in
    /// the order they ended.
    fn ended() -> (Vec<(u64, CachedTarget)>, bool);
    /// The entries that have been noted for a device, in no order.
    fn history(agent: AgentId) -> Vec<(Jid, Map)>;
    /// The newest of a device's jobs that only the job cache has: those that only read, or are open.
    fn unremembered(agent: AgentId) -> Vec<CachedTarget>;
    /// The first to expire comes first.
    fn tokens() -> Vec<Token>;
    fn token(hash: Digest) -> Option<Token>;
    /// The packed values that these agents have for a function; `None` if they pass `limit` bytes.
    fn mine(agents: Vec<AgentId>, function: String, limit: usize) -> Option<Vec<(AgentId, Vec<u8>)>>;

    fn job(jid: Jid) -> Option<JobRecord>;
    /// The targets are in the order of their ids, and as they were at the same moment as the job.
    fn job_with_targets(jid: Jid) -> Option<(JobRecord, Vec<TargetRecord>)>;
    /// Oldest first.
    fn open_jobs() -> Vec<JobRecord>;
    /// One page of the jobs before `before`, newest first. It is empty when there are no more.
    fn jobs_before(before: Jid, only_rollouts: bool) -> Vec<JobRecord>;
    fn body(jid: Jid, agent: AgentId) -> Option<Body>;
    /// Whether the store has all that this agent will ever say of this job.
    fn has_return(agent: AgentId, ticket: Ticket) -> bool;
    /// The return that this agent has given under this ticket.
    fn return_of(agent: AgentId, ticket: Ticket) -> Option<Body>;
    /// Those of these blobs that no job refers to.
    fn unreferenced(names: Vec<String>) -> Vec<String>;
    /// The bytes of the finished jobs with their returns, and of the event log when it was last pruned.
    fn sizes() -> (u64, u64);

    /// The newest position, or 0 if there has been no event.
    fn newest_event() -> u64;
    /// Up to `most` of the events that follow `after` and have these tags.
    fn events_after(after: u64, most: usize, tags: Tags) -> StoredPage;

    /// Oldest first. One that is damaged is left out.
    fn logins() -> Vec<LoginRow>;
    /// The highest stamp in the audit log, or 0.
    fn last_audit_stamp() -> i64;
    /// Looks at the next rows of the audit log, a bounded number.
    fn audit(query: AuditQuery) -> AuditPage;

    /// The changes that would bring an empty store to this one's releases.
    fn releases() -> Vec<ReleaseChange>;

    fn returners() -> Vec<ReturnerRow>;

    fn memo(name: String) -> Option<Vec<u8>>;

    /// The shell sessions that are open, or else those that have `ended`. Oldest first.
    fn shells(ended: bool) -> Vec<super::ShellRow>;

    fn rule_counts(rule: RuleKey) -> RuleCounts;
    /// Oldest first.
    fn open_reactions(rule: RuleKey) -> Vec<ReactionRow>;
    /// Oldest first.
    fn failed_reactions() -> Vec<Jid>;
    fn failed_reaction(id: Jid) -> Option<ReactionRow>;
}

pub(super) type Read = Box<dyn FnOnce(&dyn Reads) + Send>;

/// Answers reads in the order they are asked. Each has a task waiting for it, which bounds them.
pub struct Reader(pub(super) mpsc::Receiver<Read>, pub(super) Arc<Health>);

impl Reader {
    /// Returns when every [`Store`] is gone, or one is closed.
    pub fn run(self, backend: &dyn Reads) {
        let is_open = |_: &Read| !self.1.is_closed.load(Ordering::SeqCst);
        self.0.iter().take_while(is_open).for_each(|read| read(backend));
    }

    /// Answers what has been asked so far, and says whether there was anything.
    pub fn turn(&self, backend: &dyn Reads) -> bool {
        self.0.try_iter().map(|read| read(backend)).count() > 0
    }
}
