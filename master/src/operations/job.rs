//! Requests for a job on agents, and for the agents that a target matches.

use std::rc::Rc;

use pinch_client::request::{JobRequest, Target};
use pinch_proto::control::Problem;
use pinch_proto::{AgentId, Jid, Payload};
use pinch_value::pack::pack;

use super::{Action, Operations, Principal, Refusal, Request};
use crate::fleet::{Resolved, Selection};
use crate::jobs::machine::Spec;
use crate::jobs::{self, Dispatch};
use crate::store::Store;

/// A job that has passed the gate. It can be started on exactly these targets.
pub struct Admitted {
    spec: Spec,
    resolved: Resolved,
    request: Payload,
    store: Store,
    jobs: Rc<Dispatch>,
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
        if let Some(subset) = self.options.subset {
            let (count, machine) = (subset.of(targets.len(), f64::floor), jobs.machine());
            runtime.random().shuffle(targets);
            targets.sort_by_key(|agent| !machine.is_online(agent));
            targets.truncate(count as usize);
            targets.sort_unstable();
        }
        let spec = jobs::spec(&self, targets.len(), config).map_err(Refusal::usage)?;
        if targets.is_empty() {
            resolved.decided()?;
            let message =
                "No minions matched the target. No command was sent, no jid was assigned.";
            return Err(Refusal { problem: Problem::NoMatch, message: message.into() });
        }
        operations
            .pass(principal, Action::Job { function: &self.function, args: &self.args, targets })?;
        if let Some(names) = &self.options.ret {
            operations.returners.expect(names).await.map_err(Refusal::usage)?;
        }
        let mut request = self.into_map();
        principal.sign(&mut request);
        let request =
            pack(&request.into()).map_err(|error| Refusal::usage(error.to_string()))?.into();
        Ok(Admitted { spec, resolved, request, store: store.clone(), jobs: jobs.clone() })
    }
}

impl Operations {
    fn select(&self, principal: &Principal, target: &Target) -> Result<Selection, Refusal> {
        let selection = self.fleet.select(target).map_err(Refusal::usage)?;
        if selection.needs_pillar() {
            principal.may_render_pillar()?;
        }
        Ok(selection)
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
        let (spec, request) = (self.spec.clone(), self.request.clone());
        self.jobs
            .change(|machine, now| machine.submit(spec, request, self.resolved.ids.clone(), now))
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
        let targets = operations.fleet.resolve(&selection).await?.decided()?;
        operations.pass(principal, Action::Match { targets: &targets })?;
        Ok(targets)
    }
}
