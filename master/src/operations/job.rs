//! Requests for a job on agents, and for the agents that a target matches.

use std::rc::Rc;

use pinch_client::request::{JobRequest, Target};
use pinch_pattern::has_wildcards;
use pinch_proto::control::Problem;
use pinch_proto::{AgentId, Jid, Payload};
use pinch_value::pack::pack;

use super::{Action, Denial, Operations, Principal, Refusal, Request};
use crate::fleet::{Held, Resolved, Selection};
use crate::jobs::machine::Spec;
use crate::jobs::{self, Dispatch};
use crate::returners::Returners;
use crate::store::{AuditRow, Store, Write};

/// A job that has passed the gate. It can be started on exactly these targets.
pub struct Admitted {
    spec: Spec,
    resolved: Resolved,
    request: Payload,
    store: Store,
    jobs: Rc<Dispatch>,
    returners: Rc<Returners>,
    /// The returners that it asks for.
    ret: Option<String>,
    /// It is stored with the job, so one that is never started has none.
    audit_row: Option<AuditRow>,
    _trees: Vec<Held>,
}

impl Request for JobRequest {
    type Response = Admitted;

    async fn carry_out(
        self,
        operations: &Rc<Operations>,
        principal: &Principal,
    ) -> Result<Admitted, Refusal> {
        let Operations { runtime, config, store, fleet, jobs, .. } = &**operations;
        let mut resolved = fleet.resolve(&operations.select(principal, &self.target)?).await?;
        let targets = &mut resolved.ids;
        // All that the target matches must be allowed, or a subset would be refused by chance.
        let mut request = self.clone().into_map();
        let (function, args) = (&self.function, &self.args);
        let action = Action::Job { function, args, targets, request: &request };
        operations.check(principal, action)?;
        operations.check_question(principal, action).await?;
        if let Some(subset) = self.options.subset {
            let (count, machine) = (subset.of(targets.len(), f64::floor), jobs.machine());
            runtime.random().shuffle(targets);
            targets.sort_by_key(|agent| !machine.is_online(agent));
            targets.truncate(count as usize);
            targets.sort_unstable();
        }
        let mut spec = jobs::spec(&self, targets.len(), config).map_err(Refusal::usage)?;
        if targets.is_empty() {
            resolved.decided()?;
            let message =
                "No minions matched the target. No command was sent, no jid was assigned.";
            return Err(Refusal { problem: Problem::NoMatch, message: message.into() });
        }
        let action = Action::Job { function, args, targets, request: &request };
        let audit_row = operations.admit(principal, action)?.into_row();
        if let Some(names) = &self.options.ret {
            operations.returners.check(names).await.map_err(Refusal::usage)?;
        }
        let (plan, _trees) = operations.plan(principal, &self, targets).await?;
        plan.add_to(&mut request);
        plan.apply(&mut spec, &self.options);
        principal.sign(&mut request);
        let request =
            pack(&request.into()).map_err(|error| Refusal::usage(error.to_string()))?.into();
        Ok(Admitted {
            spec,
            resolved,
            request,
            store: store.clone(),
            jobs: jobs.clone(),
            returners: operations.returners.clone(),
            ret: self.options.ret,
            audit_row,
            _trees,
        })
    }
}

impl Operations {
    /// `saltutil.find_job` needs no grant, but its return shows the job's arguments. So it is
    /// refused unless the caller may read that job.
    async fn check_question(
        &self,
        principal: &Principal,
        action: Action<'_>,
    ) -> Result<(), Refusal> {
        let Action::Job { function: "saltutil.find_job", args, targets, .. } = action else {
            return Ok(());
        };
        let args = pinch_runtime::Args::from_list(args.into());
        let asked =
            args.named.get("jid").or(args.positional.first()).filter(|_| !principal.is_owner());
        let Some(jid) = asked.and_then(|jid| jid.to_string().parse().ok()) else { return Ok(()) };
        self.jobs.store_changes(None);
        let Some(job) = self.store.current().await.job(jid).await? else { return Ok(()) };
        let sight = principal.sight(&job.request());
        if targets.iter().all(|id| sight.shows(id.as_str())) {
            return Ok(());
        }
        let why =
            format!("{} may not read job {jid} on every device of this target", principal.user);
        Err(self.refuse(principal, action, Refusal::denied(Denial::Forbidden, &why)))
    }

    pub(super) fn select(
        &self,
        principal: &Principal,
        target: &Target,
    ) -> Result<Selection, Refusal> {
        let selection = self.fleet.select(target).map_err(Refusal::usage)?;
        if selection.needs_pillar() {
            principal.may_render_pillar()?;
            if searches_pillar(target) && !principal.reads_all_pillar() {
                let why = "a pattern could spell out a device's pillar, so it needs pillar.items on every device; match whole values";
                let refusal = Refusal::denied(Denial::Forbidden, why);
                return Err(self.refuse(principal, Action::Match { targets: &[] }, refusal));
            }
        }
        Ok(selection)
    }
}

/// Whether it matches pillar by a glob or a regular expression of its caller's own.
fn searches_pillar(Target { expression, kind, .. }: &Target) -> bool {
    let words = expression.as_list().unwrap_or(std::slice::from_ref(expression));
    let searches =
        |word: &str| word.starts_with('J') || (word.starts_with('I') && has_wildcards(word));
    match kind.as_str() {
        "nodegroup" => false,
        "pillar" => has_wildcards(&expression.to_string()),
        "compound" => words.iter().map(ToString::to_string).any(|text| {
            text.split_whitespace().chain([&*text]).any(|word| word.contains('@') && searches(word))
        }),
        _ => true,
    }
}

impl Admitted {
    pub fn spec(&self) -> &Spec {
        &self.spec
    }

    /// Its targets, and the agents that were meant or may have been and are not among them.
    pub fn resolved(&self) -> &Resolved {
        &self.resolved
    }

    /// Starts the job. Until the caller yields, nothing of it is stored, sent or told, so the
    /// caller can watch it from its start, or store something with it.
    pub fn submit(&self) -> Result<Jid, String> {
        if self.spec.is_durable() {
            self.store.check().map_err(|trouble| format!("the job is not started: {trouble}"))?;
        }
        if let Some(names) = &self.ret {
            self.returners.expect(names)?;
        }
        let (spec, request) = (self.spec.clone(), self.request.clone());
        let jid = self
            .jobs
            .change(|machine, now| machine.submit(spec, request, self.resolved.ids.clone(), now));
        if let Some(row) = self.audit_row.clone() {
            self.jobs.store_with_job(match &jid {
                Ok(jid) => Write::Audit(AuditRow { jid: Some(*jid), ..row }.into()),
                Err(reason) => super::audit::ended(row, "failed", reason),
            });
        }
        jid
    }
}

impl Request for Target {
    type Response = Vec<AgentId>;

    async fn carry_out(
        self,
        operations: &Rc<Operations>,
        principal: &Principal,
    ) -> Result<Vec<AgentId>, Refusal> {
        let selection = operations.select(principal, &self)?;
        let mut resolved = operations.fleet.resolve(&selection).await?;
        for ids in [&mut resolved.ids, &mut resolved.undecided] {
            ids.retain(|id| principal.sees(id));
        }
        let targets = resolved.decided()?;
        operations.pass(principal, Action::Match { targets: &targets })?;
        principal.acts_on(&targets);
        Ok(targets)
    }
}
