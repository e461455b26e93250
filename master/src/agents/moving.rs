//! Agents whose gateway comes and goes, as when masters elect another coordinator or lose a link.
//!
//! Their connections last through that, so the event log must not say that they came or went.

use std::rc::Rc;
use std::time::Duration;

use pinch_proto::AgentId;

use super::Agents;
use crate::fleet::Connection;
use crate::limits::RETURN_TIME;
use crate::messages::ConnectionId;

impl Agents {
    /// A job for an agent that is not present waits for it, if it is started soon.
    fn expect(&self, id: &AgentId) {
        self.jobs.change(|machine, now| machine.expect(id, now + RETURN_TIME));
    }

    /// For a new coordinator, which cannot know who is connected to the other masters.
    pub fn expect_all(&self) {
        self.fleet.directory().accepted().for_each(|(id, _)| self.expect(id));
    }

    /// The agent of this connection is being sent to another master.
    pub fn expect_again(&self, connection: ConnectionId) {
        if let Some(connection) = self.connections.borrow().get(&connection) {
            self.expect(&connection.caller.id);
        }
    }

    fn on_gateway(&self, gateway: u16) -> Vec<Rc<Connection>> {
        let [first, last] = [0, u64::MAX].map(|serial| ConnectionId { gateway, serial });
        self.connections.borrow().range(first..=last).map(|(_, it)| it.clone()).collect()
    }

    pub fn present_on(&self, gateway: u16) -> usize {
        self.on_gateway(gateway).iter().filter(|it| it.is_present()).count()
    }

    pub fn has_gateway(&self, gateway: u16) -> bool {
        self.gateways.has(gateway)
    }

    /// Its agents are gone at once, and are expected elsewhere. But the event log hears only
    /// of those that it has not announced again after `grace`.
    pub fn remove_gateway(self: &Rc<Self>, gateway: u16, grace: Duration) {
        self.gateways.remove(gateway);
        let mut lost = Vec::new();
        for connection in self.on_gateway(gateway) {
            if connection.is_present() {
                let id = &connection.caller.id;
                self.expect(id);
                self.unreported.borrow_mut().insert(id.clone(), gateway);
                lost.push(id.clone());
            }
            self.depart(&connection, Duration::ZERO, None);
            self.connections.borrow_mut().remove(&connection.id);
        }
        let agents = self.clone();
        self.runtime.spawn(async move {
            agents.runtime.sleep(grace).await;
            for id in lost {
                if agents.unreported.borrow().get(&id) == Some(&gateway) {
                    agents.unreported.borrow_mut().remove(&id);
                    agents.fire_presence(&id, false, None);
                }
            }
        });
    }
}
