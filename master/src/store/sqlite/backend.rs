//! Which statements carry out each of the store's operations.

use pinch_proto::keys::PublicKey;
use pinch_proto::{AgentId, Epoch, Jid, Ticket};
use pinch_roots::Digest;
use pinch_value::Map;

use super::Database;
use crate::store::{
    AgentRecord, Applied, AuditPage, AuditQuery, Backend, Body, CachedTarget, Hold, JobRecord,
    LoginRow, ReactionRow, Reads, ReleaseChange, Result, ReturnerRow, RuleCounts, RuleKey,
    Standing, StoredPage, Tags, TargetRecord, Token, Write,
};

impl Backend for Database {
    fn reads(&self) -> &dyn Reads {
        self
    }

    fn commit(&self, writes: &[&Write]) -> Result<Applied> {
        let outcome = self.transaction(|| {
            let mut applied = Applied::default();
            for write in writes {
                applied.count += self.apply(write, &mut applied.blobs)?;
            }
            Ok(applied)
        });
        if writes.iter().any(|write| matches!(write, Write::PurgeJob { .. })) {
            self.forget_old_pages();
        }
        outcome
    }
}

impl Database {
    /// Gives the write's count.
    fn apply(&self, write: &Write, blobs: &mut Vec<String>) -> Result<usize> {
        match write {
            Write::Jobs { changes, stamp } => {
                changes.iter().try_for_each(|change| self.change_job(change, *stamp))?
            }
            Write::Absence { jid, agent, time } => self.put_absence(*jid, agent, *time)?,
            Write::HoldOpenJobs => return self.hold_open_jobs(),
            Write::PutKey { id, state, key } => self.put_key(id, *state, *key)?,
            Write::DeleteKey { id, state } => self.delete_key(id, *state)?,
            Write::Sighting { id, record } => self.put_sighting(id, record)?,
            Write::Label { ids, set, remove } => {
                ids.iter().try_for_each(|id| self.label(id, set, remove))?
            }
            Write::Hold { ids, hold } => {
                ids.iter().try_for_each(|id| self.put_hold(id, hold.as_ref()))?
            }
            Write::Note(noted) => noted.iter().try_for_each(|noted| self.note(noted))?,
            Write::ForgetDevice(id) => self.forget_device(id)?,
            Write::PutToken { token, now } => self.put_token(token, *now)?,
            Write::DeleteToken { name } => return self.delete_token(name),
            Write::RedeemToken { hash, id, key, now } => {
                return self.redeem_token(*hash, id, *key, *now).map(usize::from);
            }
            Write::PutMine { agent, values, clear } => self.put_mine(agent, values, *clear)?,
            Write::DeleteMine { agent, function } => self.delete_mine(agent, function)?,
            Write::Events { sender, run, events } => {
                self.put_events(sender.as_ref(), *run, events)?
            }
            Write::SetRules(rules) => self.set_rules(rules)?,
            Write::AdvanceRule { rule, cursor, dropped, reactions } => {
                self.advance_rule(rule, *cursor, *dropped, reactions)?
            }
            Write::Replay { rule, failed, reactions } => self.replay(rule, *failed, reactions)?,
            Write::PutReaction(reaction) => self.put_reaction(reaction)?,
            Write::RemoveReaction(id) => drop(self.remove_reaction(*id)?),
            Write::ForgetFailures(ids) => return self.forget_failures(ids),
            Write::Releases(changes) => {
                changes.iter().try_for_each(|it| self.change_release(it))?
            }
            Write::PutReturner(row) => self.put_returner(row)?,
            Write::ForgetReturner(feed) => self.forget_returner(feed)?,
            Write::PutShell(row) => self.put_shell(row)?,
            Write::DeleteShell(id) => self.delete_shell(*id)?,
            Write::PruneJobs { cutoff, most_bytes, in_use } => {
                return self.prune_jobs(*cutoff, *most_bytes, in_use, blobs);
            }
            Write::PruneEvents { most_bytes } => return self.prune_events(*most_bytes),
            Write::PutLogin(row) => self.put_login(row)?,
            Write::DeleteLogin(hash) => self.delete_login(*hash)?,
            Write::Audit(row) => self.put_audit(row)?,
            Write::PruneAudit { cutoff, most_bytes } => {
                return self.prune_audit(*cutoff, *most_bytes);
            }
            Write::PurgeJob { jid, standings } => return self.purge_job(*jid, standings, blobs),
            Write::PruneReactions => return self.prune_reactions(),
        }
        Ok(0)
    }
}

impl Reads for Database {
    fn epoch(&self) -> Result<Epoch> {
        self.number("SELECT epoch FROM master").map(Epoch)
    }

    fn last_jid(&self) -> Result<Jid> {
        self.number("SELECT last_jid FROM master").map(Jid)
    }

    fn agents(&self) -> Result<Vec<(AgentId, AgentRecord)>> {
        self.read_agents()
    }

    fn denied_keys(&self) -> Result<Vec<(AgentId, PublicKey)>> {
        self.read_denied_keys()
    }

    fn holds(&self) -> Result<Vec<(AgentId, Hold)>> {
        self.read_holds()
    }

    fn standings(&self) -> Result<Vec<(AgentId, Standing)>> {
        self.read_standings()
    }

    fn ended(&self) -> Result<(Vec<(u64, CachedTarget)>, bool)> {
        self.transaction(|| self.read_ended())
    }

    fn history(&self, agent: AgentId) -> Result<Vec<(Jid, Map)>> {
        self.read_history(&agent)
    }

    fn unremembered(&self, agent: AgentId) -> Result<Vec<CachedTarget>> {
        self.transaction(|| self.read_unremembered(&agent))
    }

    fn tokens(&self) -> Result<Vec<Token>> {
        self.read_tokens()
    }

    fn token(&self, hash: Digest) -> Result<Option<Token>> {
        self.read_token(hash)
    }

    fn mine(
        &self,
        agents: Vec<AgentId>,
        function: String,
        limit: usize,
    ) -> Result<Option<Vec<(AgentId, Vec<u8>)>>> {
        self.transaction(|| self.read_mine(agents, &function, limit))
    }

    fn job(&self, jid: Jid) -> Result<Option<JobRecord>> {
        self.read_job(jid)
    }

    fn job_with_targets(&self, jid: Jid) -> Result<Option<(JobRecord, Vec<TargetRecord>)>> {
        self.transaction(|| Ok(self.read_job(jid)?.zip(Some(self.read_targets(jid)?))))
    }

    fn open_jobs(&self) -> Result<Vec<JobRecord>> {
        self.read_open_jobs()
    }

    fn jobs_before(&self, before: Jid, only_rollouts: bool) -> Result<Vec<JobRecord>> {
        self.read_jobs_before(before, only_rollouts)
    }

    fn body(&self, jid: Jid, agent: AgentId) -> Result<Option<Body>> {
        Ok(self.read_report(jid, &agent)?.map(|report| report.body))
    }

    fn has_return(&self, agent: AgentId, ticket: Ticket) -> Result<bool> {
        self.transaction(|| self.is_settled(&agent, ticket))
    }

    fn unreferenced(&self, names: Vec<String>) -> Result<Vec<String>> {
        self.transaction(|| self.without_job(names))
    }

    fn sizes(&self) -> Result<(u64, u64)> {
        let jobs = self.number("SELECT job_bytes FROM master")?;
        Ok((jobs, self.number("SELECT bytes FROM event_log")?))
    }

    fn newest_event(&self) -> Result<u64> {
        self.number("SELECT coalesce(max(position), 0) FROM events")
    }

    fn events_after(&self, after: u64, most: usize, tags: Tags) -> Result<StoredPage> {
        self.transaction(|| self.read_events(after, most, &tags))
    }

    fn logins(&self) -> Result<Vec<LoginRow>> {
        self.read_logins()
    }

    fn last_audit_stamp(&self) -> Result<i64> {
        self.number("SELECT coalesce(max(stamp), 0) FROM audit").map(|stamp| stamp as i64)
    }

    fn audit(&self, query: AuditQuery) -> Result<AuditPage> {
        self.read_audit(&query)
    }

    fn releases(&self) -> Result<Vec<ReleaseChange>> {
        self.transaction(|| self.read_releases())
    }

    fn returners(&self) -> Result<Vec<ReturnerRow>> {
        self.read_returners()
    }

    fn shells(&self, ended: bool) -> Result<Vec<crate::store::ShellRow>> {
        self.read_shells(ended)
    }

    fn rule_counts(&self, rule: RuleKey) -> Result<RuleCounts> {
        self.read_rule_counts(&rule)
    }

    fn open_reactions(&self, rule: RuleKey) -> Result<Vec<ReactionRow>> {
        self.read_open_reactions(&rule)
    }

    fn failed_reactions(&self) -> Result<Vec<Jid>> {
        self.read_failed_reactions()
    }

    fn failed_reaction(&self, id: Jid) -> Result<Option<ReactionRow>> {
        self.read_failed_reaction(id)
    }
}
