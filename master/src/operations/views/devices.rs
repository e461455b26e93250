//! How each device stands: what `fleet.status` gives, without a mapping for each.

use std::rc::Rc;
use std::sync::Arc;

use pinch_client::request::Target;
use pinch_proto::AgentId;
use pinch_runtime::Args;
use pinch_value::map;

use crate::fleet::{Agent, Condition};
use crate::operations::{Operations, Principal, Refusal, Request};
use crate::store::{Hold, Labels, Standing};

/// The request for the devices that a target matches, or for all. They come in the order of their ids.
pub struct ListDevices(pub Option<Target>);

pub struct Device {
    pub id: AgentId,
    pub is_online: bool,
    pub condition: Condition,
    /// Seconds since 1970.
    pub last_seen: Option<i64>,
    pub version: String,
    pub release: Option<String>,
    pub labels: Labels,
    pub hold: Option<Arc<Hold>>,
    /// Bytes both ways in its present month, and whether that is its cap.
    pub data_month: u64,
    pub is_capped: bool,
    standing: Option<Arc<Standing>>,
    /// What has failed or would change, for someone who may read its state runs.
    pub detail: Option<String>,
}

impl Device {
    /// Its last state run's time, in seconds since 1970, and jid.
    pub fn last_run(&self) -> Option<(i64, pinch_proto::Jid)> {
        self.standing.as_ref().map(|it| (it.time, pinch_proto::Jid(it.jid)))
    }

    /// The worst that its state runs of one hour since 1970 left it in.
    pub fn condition_in(&self, hour: i64) -> Option<Condition> {
        Condition::in_hour(self.standing.as_deref()?, hour)
    }
}

impl Request for ListDevices {
    type Response = Vec<Device>;

    async fn carry_out(
        self,
        operations: &Rc<Operations>,
        principal: &Principal,
    ) -> Result<Vec<Device>, Refusal> {
        operations.glance(principal, "fleet.status", Args::default())?;
        let ids = match self.0 {
            Some(target) => Some(operations.execute(principal, target).await?),
            None => None,
        };
        let (fleet, now) = (&operations.fleet, operations.runtime.unix_seconds());
        let (directory, runs) =
            (fleet.directory(), principal.sight(&map! { "fun" => "state.apply" }));
        let device = |(id, agent): (&AgentId, &Agent)| Device {
            id: id.clone(),
            is_online: agent.present().is_some(),
            condition: agent.condition(),
            last_seen: agent.last_seen(),
            version: agent.record.version.clone(),
            release: fleet.release_of(id.as_str()),
            labels: agent.record.labels.clone(),
            hold: agent.held(now).cloned(),
            data_month: agent.meter.at(now).month.total(),
            is_capped: agent.meter.budget().cap.is_some() && agent.meter.at(now).is_capped(now),
            standing: agent.standing.clone(),
            detail: (agent.worst_trouble().filter(|_| runs.shows(id.as_str())))
                .map(|trouble| trouble.detail.clone()),
        };
        let sees_all = !principal.is_limited();
        Ok(match ids {
            Some(ids) => {
                ids.iter().filter_map(|id| directory.agents.get_key_value(id)).map(device).collect()
            }
            None => (directory.accepted().filter(|(id, _)| sees_all || principal.sees(id)))
                .map(device)
                .collect(),
        })
    }
}
