//! Which statements carry out each of the store's operations.

use pinch_proto::keys::PublicKey;
use pinch_proto::{AgentId, Epoch, Jid, Ticket};
use pinch_roots::Digest;
use pinch_value::Map;

use super::batch::Batch;
use super::{Sql, Transaction};
use crate::store::{
    AgentRecord, Applied, AuditPage, AuditQuery, Backend, Body, Budget, CachedTarget, Day, Hold,
    JobRecord, LoginRow, ReactionRow, Reads, ReleaseChange, Result, ReturnerRow, RuleCounts,
    RuleKey, Standing, StoredPage, Tags, TargetRecord, Token, Usage, Write,
};

impl<T: Sql> Backend for T {
    fn reads(&self) -> &dyn Reads {
        self
    }

    fn commit(&self, writes: &[&Write]) -> Result<Applied> {
        let sql: &dyn Sql = self;
        let outcome = sql.giving(Transaction::Fenced, || {
            let (mut batch, mut applied) = (Batch::new(sql, writes)?, Applied::default());
            for write in writes {
                if !batch.gather(write)? {
                    applied.count += sql.apply(write, &mut applied.blobs)?;
                }
            }
            batch.flush().map(|()| applied)
        });
        if writes.iter().any(|write| matches!(write, Write::PurgeJob { .. })) {
            self.end_wiping();
        }
        outcome
    }
}

impl dyn Sql + '_ {
    /// Gives the write's count.
    fn apply(&self, write: &Write, blobs: &mut Vec<String>) -> Result<usize> {
        match write {
            // The batch has taken these.
            Write::Jobs { .. }
            | Write::Sighting { .. }
            | Write::Events { .. }
            | Write::Audit(_)
            | Write::AdvanceRule { .. }
            | Write::PutReaction(_)
            | Write::RemoveReaction(_)
            | Write::Releases(_) => {}
            Write::Absence { jid, agent, time } => self.put_absence(*jid, agent, *time)?,
            Write::HoldOpenJobs => return self.hold_open_jobs(),
            Write::PutKey { id, state, key } => self.put_key(id, *state, *key)?,
            Write::DeleteKey { id, state } => self.delete_key(id, *state)?,
            Write::Label { ids, set, remove } => self.label(ids, set, remove)?,
            Write::Hold { ids, hold } => self.put_hold(ids, hold.as_ref())?,
            Write::Budgets(all) => self.put_budgets(all)?,
            Write::Usage(rows) => self.put_usage(rows)?,
            Write::Note(noted) => self.note(noted)?,
            Write::ForgetDevice(id) => self.forget_device(id)?,
            Write::PutToken { token, now } => self.put_token(token, *now)?,
            Write::DeleteToken { name } => return self.delete_token(name),
            Write::RedeemToken { hash, id, key, now } => {
                return self.redeem_token(*hash, id, *key, *now).map(usize::from);
            }
            Write::PutMine { agent, values, clear } => self.put_mine(agent, values, *clear)?,
            Write::DeleteMine { agent, function } => self.delete_mine(agent, function)?,
            Write::SetRules(rules) => self.set_rules(rules)?,
            Write::Replay { rule, failed, reactions } => self.replay(rule, *failed, reactions)?,
            Write::ForgetFailures(ids) => return self.forget_failures(ids),
            Write::PutReturner(row) => self.put_returner(row)?,
            Write::ForgetReturner(feed) => self.forget_returner(feed)?,
            Write::PutMemo { name, value } => self.put_memo(name, value)?,
            Write::PutShell(row) => self.put_shell(row)?,
            Write::DeleteShell(id) => self.delete_shell(*id)?,
            Write::PruneJobs { cutoff, most_bytes, in_use } => {
                return self.prune_jobs(*cutoff, *most_bytes, in_use, blobs);
            }
            Write::PruneEvents { most_bytes } => return self.prune_events(*most_bytes),
            Write::PutLogin(row) => self.put_login(row)?,
            Write::DeleteLogin(hash) => self.delete_login(*hash)?,
            Write::PruneAudit { cutoff, most_bytes } => {
                return self.prune_audit(*cutoff, *most_bytes);
            }
            Write::PurgeJob { jid, standings } => return self.purge_job(*jid, standings, blobs),
            Write::PruneReactions => return self.prune_reactions(),
        }
        Ok(0)
    }
}

fn sql(connection: &dyn Sql) -> &dyn Sql {
    connection
}

impl<T: Sql> Reads for T {
    fn epoch(&self) -> Result<Epoch> {
        sql(self).read_epoch()
    }

    fn last_jid(&self) -> Result<Jid> {
        sql(self).number("SELECT last_jid FROM master").map(Jid)
    }

    fn agents(&self) -> Result<Vec<(AgentId, AgentRecord)>> {
        sql(self).read_agents()
    }

    fn denied_keys(&self) -> Result<Vec<(AgentId, PublicKey)>> {
        sql(self).read_denied_keys()
    }

    fn holds(&self) -> Result<Vec<(AgentId, Hold)>> {
        sql(self).read_holds()
    }

    fn budgets(&self) -> Result<Vec<(AgentId, Budget)>> {
        sql(self).read_budgets()
    }

    fn current_usage(&self, today: Day) -> Result<Vec<(AgentId, Usage)>> {
        sql(self).snapshot(|| sql(self).read_current_usage(today))
    }

    fn usage(&self, agent: AgentId) -> Result<Vec<Usage>> {
        sql(self).read_usage(&agent)
    }

    fn standings(&self) -> Result<Vec<(AgentId, Standing)>> {
        sql(self).read_standings()
    }

    fn ended(&self) -> Result<(Vec<(u64, CachedTarget)>, bool)> {
        sql(self).snapshot(|| sql(self).read_ended())
    }

    fn history(&self, agent: AgentId) -> Result<Vec<(Jid, Map)>> {
        sql(self).read_history(&agent)
    }

    fn unremembered(&self, agent: AgentId) -> Result<Vec<CachedTarget>> {
        sql(self).snapshot(|| sql(self).read_unremembered(&agent))
    }

    fn tokens(&self) -> Result<Vec<Token>> {
        sql(self).read_tokens()
    }

    fn token(&self, hash: Digest) -> Result<Option<Token>> {
        sql(self).read_token(hash)
    }

    fn mine(
        &self,
        agents: Vec<AgentId>,
        function: String,
        limit: usize,
    ) -> Result<Option<Vec<(AgentId, Vec<u8>)>>> {
        sql(self).snapshot(|| sql(self).read_mine(&agents, &function, limit))
    }

    fn job(&self, jid: Jid) -> Result<Option<JobRecord>> {
        sql(self).read_job(jid)
    }

    fn job_with_targets(&self, jid: Jid) -> Result<Option<(JobRecord, Vec<TargetRecord>)>> {
        sql(self).snapshot(|| Ok(sql(self).read_job(jid)?.zip(Some(sql(self).read_targets(jid)?))))
    }

    fn open_jobs(&self) -> Result<Vec<JobRecord>> {
        sql(self).read_open_jobs()
    }

    fn jobs_before(&self, before: Jid, only_rollouts: bool) -> Result<Vec<JobRecord>> {
        sql(self).snapshot(|| sql(self).read_jobs_before(before, only_rollouts))
    }

    fn body(&self, jid: Jid, agent: AgentId) -> Result<Option<Body>> {
        Ok(sql(self).read_report(jid, &agent)?.map(|report| report.body))
    }

    fn has_return(&self, agent: AgentId, ticket: Ticket) -> Result<bool> {
        let has = sql(self).snapshot(|| sql(self).is_settled(&agent, ticket))?;
        // On a yes the agent drops its copy.
        if has { self.confirm().map(|()| true) } else { Ok(false) }
    }

    fn return_of(&self, agent: AgentId, ticket: Ticket) -> Result<Option<Body>> {
        sql(self).snapshot(|| sql(self).read_return(&agent, ticket))
    }

    fn unreferenced(&self, names: Vec<String>) -> Result<Vec<String>> {
        sql(self).snapshot(|| sql(self).without_job(&names))
    }

    fn sizes(&self) -> Result<(u64, u64)> {
        sql(self).read_sizes()
    }

    fn newest_event(&self) -> Result<u64> {
        self.last_event()
    }

    fn events_after(&self, after: u64, most: usize, tags: Tags) -> Result<StoredPage> {
        sql(self).snapshot(|| sql(self).read_events(after, most, &tags))
    }

    fn logins(&self) -> Result<Vec<LoginRow>> {
        sql(self).read_logins()
    }

    fn last_audit_stamp(&self) -> Result<i64> {
        sql(self).number("SELECT coalesce(max(stamp), 0) FROM audit").map(|stamp| stamp as i64)
    }

    fn audit(&self, query: AuditQuery) -> Result<AuditPage> {
        sql(self).snapshot(|| sql(self).read_audit(&query))
    }

    fn releases(&self) -> Result<Vec<ReleaseChange>> {
        sql(self).snapshot(|| sql(self).read_releases())
    }

    fn returners(&self) -> Result<Vec<ReturnerRow>> {
        sql(self).read_returners()
    }

    fn memo(&self, name: String) -> Result<Option<Vec<u8>>> {
        sql(self).read_memo(&name)
    }

    fn shells(&self, ended: bool) -> Result<Vec<crate::store::ShellRow>> {
        sql(self).read_shells(ended)
    }

    fn rule_counts(&self, rule: RuleKey) -> Result<RuleCounts> {
        sql(self).read_rule_counts(&rule)
    }

    fn open_reactions(&self, rule: RuleKey) -> Result<Vec<ReactionRow>> {
        sql(self).read_open_reactions(&rule)
    }

    fn failed_reactions(&self) -> Result<Vec<Jid>> {
        sql(self).read_failed_reactions()
    }

    fn failed_reaction(&self, id: Jid) -> Result<Option<ReactionRow>> {
        sql(self).read_failed_reaction(id)
    }
}
