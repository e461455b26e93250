//! Gathers the frequent writes of one commit, so that each kind takes one statement however many
//! there are.
//!
//! The kinds are carried out in a fixed order. A write that would mean something else in that order
//! first has what is gathered carried out, so the result is that of applying them one by one.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;

use pinch_proto::keys::PublicKey;
use pinch_proto::{AgentId, InstanceId, Jid, Ticket};

use super::Sql;
use super::events::Entry;
use super::jobs::{End, NewJob, Target, adopted_request, origin};
use super::reactions::Advance;
use crate::store::{
    AgentRecord, AuditRow, Change, KeyState, Phase, ReactionRow, ReleaseChange, Result, Write,
};

#[derive(Default)]
struct Gathered<'a> {
    created: Vec<NewJob<'a>>,
    instances: BTreeMap<Target<'a>, Option<InstanceId>>,
    accepted: BTreeSet<Target<'a>>,
    ends: Vec<End<'a>>,
    phases: BTreeMap<Jid, Phase>,
    /// In rounds, none of which has a stamp twice.
    audit: Vec<Vec<&'a AuditRow>>,
    /// With their stamps.
    finished: BTreeMap<Jid, i64>,
    sightings: BTreeMap<(&'a AgentId, [u8; 32]), &'a AgentRecord>,
    log: Vec<Logged<'a>>,
    advances: Vec<Advance<'a>>,
    reactions: BTreeMap<Jid, Option<&'a ReactionRow>>,
    releases: Vec<&'a ReleaseChange>,

    // What those are about.
    jobs: BTreeSet<Jid>,
    agents: BTreeSet<&'a AgentId>,
    ended: BTreeSet<Target<'a>>,
    audit_rounds: BTreeMap<i64, usize>,
}

/// A place in the event log. A job's is taken only if the change with this index is new.
enum Logged<'a> {
    Created(usize),
    End(usize),
    Sent(Entry<'a>),
}

pub(super) struct Batch<'a> {
    sql: &'a dyn Sql,
    /// These come before all else that is gathered.
    keys: BTreeMap<&'a AgentId, (KeyState, PublicKey)>,
    gathered: Gathered<'a>,
    /// The jobs that unawaited results belong to, by their origins.
    places: BTreeMap<String, Option<Jid>>,
    created: BTreeSet<Jid>,
}

impl<'a> Batch<'a> {
    /// `writes` are all that the commit has.
    pub fn new(sql: &'a dyn Sql, writes: &[&'a Write]) -> Result<Self> {
        let changes = writes.iter().flat_map(|write| match write {
            Write::Jobs { changes, .. } => &changes[..],
            _ => &[],
        });
        let unawaited = Vec::from_iter(changes.filter_map(|change| match change {
            Change::Unawaited { agent, ticket, .. } => Some((agent, *ticket)),
            _ => None,
        }));
        let origins = unawaited.iter().map(|(agent, ticket)| origin(agent, *ticket));
        let places = origins.zip(sql.places(&unawaited)?.into_iter().map(|it| Some(it?.0)));
        let (keys, gathered, created) = Default::default();
        Ok(Self { sql, keys, gathered, places: places.collect(), created })
    }

    /// Takes a write. If it is of no kind that is gathered, this says so, and has carried out what
    /// must come before it.
    pub fn gather(&mut self, write: &'a Write) -> Result<bool> {
        match write {
            Write::Jobs { changes, stamp } => {
                changes.iter().try_for_each(|change| self.change_job(change, *stamp))?
            }
            Write::PutKey { id, state, key } if *state != KeyState::Denied => {
                self.flush_if(self.keys.contains_key(id) || self.gathered.agents.contains(id))?;
                self.keys.insert(id, (*state, *key));
            }
            Write::Sighting { id, record } => {
                self.gathered.agents.insert(id);
                self.gathered.sightings.insert((id, record.key.0), record);
            }
            Write::Events { sender, run, events } => {
                let sender = sender.as_ref();
                self.gathered.agents.extend(sender);
                self.gathered.log.push(Logged::Sent(Entry::Sent { sender, run: *run, events }));
            }
            Write::Audit(row) => {
                self.flush_if(row.jid.is_some_and(|it| self.gathered.finished.contains_key(&it)))?;
                let Gathered { audit, audit_rounds, .. } = &mut self.gathered;
                let round = audit_rounds.entry(row.stamp).and_modify(|it| *it += 1).or_default();
                audit.resize(audit.len().max(*round + 1), Vec::new());
                audit[*round].push(row);
            }
            Write::AdvanceRule { rule, cursor, dropped, reactions } => {
                let advances = &mut self.gathered.advances;
                let index =
                    advances.iter().position(|it| it.rule == rule).unwrap_or(advances.len());
                if index == advances.len() {
                    advances.push(Advance::new(rule, self.sql.read_cursor(rule)?));
                }
                if advances[index].step(*cursor, *dropped, reactions) {
                    self.gathered.reactions.extend(reactions.iter().map(|it| (it.id, Some(it))));
                }
            }
            Write::PutReaction(row) => _ = self.gathered.reactions.insert(row.id, Some(row)),
            Write::RemoveReaction(id) => _ = self.gathered.reactions.insert(*id, None),
            Write::Releases(changes) => {
                for change in changes {
                    if let ReleaseChange::Device(agent, _) | ReleaseChange::Pin(agent, ..) = change
                    {
                        self.gathered.agents.insert(agent);
                    }
                    self.gathered.releases.push(change);
                }
            }
            other => return self.make_way(other).map(|()| false),
        }
        Ok(true)
    }

    fn make_way(&mut self, write: &Write) -> Result<()> {
        match write {
            // Of what is gathered, these depend on the keys at most.
            Write::Label { .. }
            | Write::Hold { .. }
            | Write::Usage(_)
            | Write::PutMemo { .. }
            | Write::PutMine { .. }
            | Write::PutReturner(_) => self.sql.put_keys(&take(&mut self.keys)),
            Write::PruneJobs { .. } | Write::PurgeJob { .. } => {
                self.places.clear();
                self.flush()
            }
            _ => self.flush(),
        }
    }

    fn change_job(&mut self, change: &'a Change, stamp: i64) -> Result<()> {
        match change {
            Change::Created { jid, function, rollout, request, targets } => {
                let (function, request) = (Cow::from(function), Cow::from(&request[..]));
                let (jid, rollout) = (*jid, *rollout);
                self.create(NewJob {
                    jid,
                    function,
                    rollout,
                    request,
                    origin: None,
                    targets,
                    stamp,
                })?
            }
            Change::Sent { jid, agent, instance } => {
                self.gathered.instances.insert((*jid, agent), Some(*instance));
            }
            Change::Unsent { jid, agent } => {
                self.gathered.instances.insert((*jid, agent), None);
            }
            Change::Accepted { jid, agent } => {
                self.gathered.accepted.insert((*jid, agent));
            }
            Change::Ended { jid, agent, outcome, report } => {
                let (jid, outcome, report) = (*jid, *outcome, report.as_ref());
                self.end(End { jid, agent, outcome, report, is_late: false, stamp })?
            }
            Change::Unawaited { agent, ticket, spare, about, report } => {
                let place = self.place_of(agent, *ticket)?;
                let (jid, is_late) = (place.unwrap_or(*spare), place.is_some());
                if !is_late {
                    let (function, request) = adopted_request(agent, *ticket, about);
                    let (function, request) = (function.into(), request.into());
                    let (origin, targets) = (origin(agent, *ticket), std::slice::from_ref(agent));
                    self.places.insert(origin.clone(), Some(jid));
                    let (origin, rollout) = (Some(origin), false);
                    self.create(NewJob {
                        jid,
                        function,
                        rollout,
                        request,
                        origin,
                        targets,
                        stamp,
                    })?;
                }
                let (outcome, report) = (report.outcome(), Some(report));
                self.end(End { jid, agent, outcome, report, is_late, stamp })?;
                self.gathered.jobs.insert(jid);
                if !is_late {
                    self.gathered.finished.insert(jid, stamp);
                }
            }
            Change::Phase { jid, phase } => {
                self.gathered.phases.insert(*jid, *phase);
            }
            Change::Finished { jid } => {
                self.gathered.finished.entry(*jid).or_insert(stamp);
            }
        }
        self.gathered.jobs.extend(change.jid());
        Ok(())
    }

    fn create(&mut self, job: NewJob<'a>) -> Result<()> {
        self.flush_if(self.gathered.jobs.contains(&job.jid))?;
        self.created.insert(job.jid);
        let Gathered { created, log, .. } = &mut self.gathered;
        log.extend(job.origin.is_none().then_some(Logged::Created(created.len())));
        created.push(job);
        Ok(())
    }

    fn end(&mut self, end: End<'a>) -> Result<()> {
        let (target, Gathered { ended, finished, .. }) = ((end.jid, end.agent), &self.gathered);
        self.flush_if(ended.contains(&target) || finished.contains_key(&end.jid))?;
        let Gathered { ends, ended, agents, log, .. } = &mut self.gathered;
        ended.insert(target);
        agents.insert(end.agent);
        log.extend(end.report.map(|_| Logged::End(ends.len())));
        ends.push(end);
        Ok(())
    }

    fn place_of(&mut self, agent: &AgentId, ticket: Ticket) -> Result<Option<Jid>> {
        let is_new = matches!(ticket, Ticket::Issued(_, jid) if self.created.contains(&jid));
        match self.places.get(&origin(agent, ticket)) {
            Some(place) if place.is_some() || !is_new => Ok(*place),
            _ => {
                self.flush()?;
                Ok(self.sql.places(&[(agent, ticket)])?.pop().flatten().map(|(jid, _)| jid))
            }
        }
    }

    fn flush_if(&mut self, is_needed: bool) -> Result<()> {
        if is_needed { self.flush() } else { Ok(()) }
    }

    /// Carries out all that is gathered.
    pub fn flush(&mut self) -> Result<()> {
        let (sql, mut all) = (self.sql, take(&mut self.gathered));
        sql.put_keys(&take(&mut self.keys))?;
        sql.put_sightings(&all.sightings)?;
        sql.advance_rules(&all.advances)?;
        sql.put_reactions(&all.reactions)?;
        sql.change_releases(&all.releases)?;
        let is_created = sql.create_jobs(&all.created, &mut all.instances)?;
        sql.put_progress(&all.instances, &all.accepted, &all.phases)?;
        let is_ended = sql.end_targets(&all.ends)?;
        all.audit.iter().try_for_each(|round| sql.put_audit(round))?;
        sql.finish_jobs(&all.finished)?;
        let mut entries = Vec::with_capacity(all.log.len());
        for logged in all.log {
            entries.push(match logged {
                Logged::Created(index) if is_created[index] => {
                    let job = &all.created[index];
                    let (jid, stamp, is_on_master) = (job.jid, job.stamp, job.is_on_master());
                    Entry::Job { jid, agent: None, is_on_master, stamp }
                }
                Logged::End(index) if is_ended[index] => {
                    let End { jid, agent, stamp, .. } = all.ends[index];
                    let is_on_master = sql.is_on_master(jid, agent)?;
                    Entry::Job { jid, agent: Some(agent), is_on_master, stamp }
                }
                Logged::Sent(entry) => entry,
                _ => continue,
            });
        }
        sql.log(&entries)
    }
}
