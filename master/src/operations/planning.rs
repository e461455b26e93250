//! Works out a rollout's plan: its canaries, its sites and its trees.

use std::collections::BTreeMap;

use pinch_archive::Care;
use pinch_client::request::{JobRequest, Target};
use pinch_proto::AgentId;

use super::{Operations, Principal, Refusal};
use crate::fleet::Held;
use crate::jobs::{Pinning, Plan, Trees};

/// The label that says which site a device is at, unless a job names another.
const SITE_LABEL: &str = "site";

impl Operations {
    /// `targets` are in order. The trees are held until the job has them.
    pub(super) async fn plan(
        &self,
        principal: &Principal,
        request: &JobRequest,
        targets: &[AgentId],
    ) -> Result<(Plan, Vec<Held>), Refusal> {
        let canaries = self.canaries(principal, request, targets).await?;
        let sites = self.sites(request, targets).map_err(Refusal::usage)?;
        let (trees, mut held) = (Pinning::of(request), Vec::new());
        let trees = match (trees, &request.options.release) {
            (None, _) => None,
            (Some(pinning), Some(name)) => {
                let tree = self.fleet.releases().find(&name.0).map_err(Refusal::usage)?.tree;
                let is_joined = pinning == Pinning::Trial;
                Some(Trees::Release { name: name.0.clone(), tree, is_joined })
            }
            (Some(_), None) => {
                if targets.iter().any(|id| self.fleet.release_of(id.as_str()).is_none()) {
                    held.push(self.fleet.freeze(Care::AsItIs).await?);
                }
                let releases = self.fleet.releases();
                let defaults = releases.defaults.iter();
                let defaults = defaults.map(|it| (it.label.clone(), releases.tree(&it.release)));
                Some(Trees::Own { defaults: defaults.collect(), live: held.first().map(|it| **it) })
            }
        };
        held.extend(trees.iter().flat_map(Trees::all).map(|tree| self.fleet.hold_tree(tree)));
        Ok((Plan { canaries, sites, trees }, held))
    }

    async fn canaries(
        &self,
        principal: &Principal,
        request: &JobRequest,
        targets: &[AgentId],
    ) -> Result<Vec<u32>, Refusal> {
        let Some(expression) = &request.options.canary_target else { return Ok(Vec::new()) };
        let is_list = expression.contains(',') && !expression.contains(['@', ' ', '*', '?', '[']);
        let target = Target::new(expression, if is_list { "list" } else { "compound" });
        let mut matched = self.fleet.resolve(&self.select(principal, &target)?).await?;
        matched.undecided.retain(|id| targets.binary_search(id).is_ok());
        let places =
            matched.decided()?.into_iter().filter_map(|id| targets.binary_search(&id).ok());
        let places: Vec<_> = places.map(|place| place as u32).collect();
        // Where the canaries have succeeded already, any target stands in for them.
        if places.is_empty() && !request.is_retry {
            let why = format!("the canary target '{expression}' matches none of the job's targets");
            return Err(Refusal::usage(why));
        }
        Ok(places)
    }

    fn sites(
        &self,
        request: &JobRequest,
        targets: &[AgentId],
    ) -> Result<Vec<(String, Vec<u32>)>, String> {
        if request.options.per_site.is_none() {
            return Ok(Vec::new());
        }
        let label = request.options.site_label.as_deref().unwrap_or(SITE_LABEL);
        let mut sites = BTreeMap::<_, Vec<_>>::new();
        for (place, id) in (0..).zip(targets) {
            if let Some(site) = self.fleet.labels(id.as_str()).get(label) {
                sites.entry(format!("{label} {}", site.to_lowercase())).or_default().push(place);
            }
        }
        if sites.is_empty() && !request.is_retry {
            return Err(format!("no target has the label '{label}'; set it with label.set"));
        }
        Ok(sites.into_iter().collect())
    }
}
