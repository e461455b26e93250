//! Agents that come and go.

use std::rc::Rc;
use std::time::Duration;

use pinch_proto::AgentId;
use pinch_value::{Value, map};

use super::Agents;
use crate::events::Cause;
use crate::fleet::{Connection, Fleet, Stage};
use crate::limits::COMMIT_AGAIN;
use crate::messages::{Reached, ToConnection};
use crate::store::Write;

impl Agents {
    /// The master has a welcomed agent's grains, so the agent can be targeted.
    pub(super) fn arrive(
        &self,
        connection: &Connection,
        has_new_grains: bool,
        cause: Option<&Cause>,
    ) {
        let caller = &connection.caller;
        let is_news = connection.reached.replace(Reached::Nothing) != Reached::Present;
        if let (Stage::Welcomed, Some(instance)) = (connection.stage(), caller.instance) {
            log::info!("{} has connected from {}", caller.id, caller.address);
            let mut directory = self.fleet.directory_mut();
            directory.set_stage(connection, Stage::Present);
            if let Some(agent) = directory.agents.get_mut(&caller.id) {
                agent.record.version.clone_from(&caller.version);
                agent.record.clock_skew = Some(caller.clock_skew);
            }
            drop(directory);
            self.jobs.change(|machine, now| machine.agent_up(&caller.id, instance, now));
            let was_lost = self.unreported.borrow_mut().remove(&caller.id).is_some();
            if is_news {
                if was_lost {
                    self.fire_presence(&caller.id, false, None);
                }
                self.fire_presence(&caller.id, true, cause);
            }
        }
        if is_news || has_new_grains {
            self.save_sighting(&caller.id);
        }
    }

    /// A connection counts no more. Its jobs have heard nothing `silent_for`. Twice is harmless.
    pub(super) fn depart(
        &self,
        connection: &Connection,
        silent_for: Duration,
        cause: Option<&Cause>,
    ) {
        let (id, was_present) = (&connection.caller.id, connection.is_present());
        if was_present {
            self.save_sighting(id);
        }
        connection.probes.take();
        self.attachments.cut(connection.id);
        let mut directory = self.fleet.directory_mut();
        directory.set_stage(connection, Stage::Gone);
        if let Some(agent) = directory.agents.get_mut(id) {
            agent.connection.take_if(|current| current.id == connection.id);
            agent.visitors.retain(|visitor| visitor.id != connection.id);
        }
        drop(directory);
        if was_present {
            self.jobs.change(|machine, now| machine.agent_down(id, now.saturating_sub(silent_for)));
            if !self.unreported.borrow().contains_key(id) {
                self.fire_presence(id, false, cause);
            }
        }
    }

    /// Has a connection closed by `order`, and takes nothing more from it.
    pub(super) fn turn_away(
        &self,
        connection: &Connection,
        order: ToConnection,
        cause: Option<&Cause>,
    ) {
        self.gateways.tell(connection.id, order);
        self.depart(connection, Duration::ZERO, cause);
    }

    /// Ends the connections and the jobs of an agent whose key no longer counts.
    pub(super) fn expel(
        &self,
        id: &AgentId,
        connections: Vec<Rc<Connection>>,
        reason: &str,
        cause: Option<&Cause>,
    ) {
        for connection in connections {
            self.turn_away(&connection, ToConnection::Refuse(reason.into()), cause);
        }
        // A key that is only rejected keeps its hold, for when it is accepted again.
        let now = self.runtime.unix_seconds();
        let hold = self.fleet.directory().agents.get(id).and_then(|it| it.held(now).cloned());
        self.jobs.change(|machine, _| machine.hold(id, hold));
        self.jobs.change(|machine, now| machine.forget_agent(id, now));
    }

    pub(super) fn fire_presence(&self, id: &AgentId, is_present: bool, cause: Option<&Cause>) {
        let listed = |is_it: bool| is_it.then(|| id.as_str()).into_iter().collect::<Value>();
        let data = map! { "new" => listed(is_present), "lost" => listed(!is_present) };
        self.events.fire("salt/presence/change", data, cause);
    }

    /// While the store is in trouble only the id is kept, so that agents that come and go cannot
    /// queue writes without end.
    fn save_sighting(&self, id: &AgentId) {
        let write = sighting(&self.fleet, id);
        if self.store.check().is_ok() {
            return write.into_iter().for_each(|write| self.store.write_later(write));
        }
        let mut ids = self.unsaved.borrow_mut();
        if ids.is_empty() {
            let (runtime, store) = (self.runtime.clone(), self.store.clone());
            let (fleet, unsaved) = (self.fleet.clone(), self.unsaved.clone());
            self.runtime.spawn(async move {
                while !unsaved.borrow().is_empty() {
                    runtime.sleep(COMMIT_AGAIN).await;
                    while store.check().is_ok()
                        && let Some(id) = unsaved.borrow_mut().pop_first()
                    {
                        sighting(&fleet, &id).into_iter().for_each(|it| store.write_later(it));
                    }
                }
            });
        }
        ids.insert(id.clone());
    }

    /// For when the master stops.
    pub fn save_sightings(&self) {
        self.save_meters();
        let connections = self.connections.borrow();
        let present = connections.values().filter(|connection| connection.is_present());
        present.for_each(|connection| self.save_sighting(&connection.caller.id));
    }
}

/// Brings an agent's record up to date, and gives the write that saves it.
fn sighting(fleet: &Fleet, id: &AgentId) -> Option<Write> {
    let mut directory = fleet.directory_mut();
    let agent = directory.agents.get_mut(id)?;
    agent.record.last_seen = agent.last_seen();
    Some(Write::Sighting { id: id.clone(), record: agent.record.clone() })
}
