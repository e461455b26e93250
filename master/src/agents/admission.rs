//! Decides what becomes of a connection that has proved a key.

use std::rc::Rc;

use pinch_proto::fleet::{CAPABILITIES, ToAgent, Welcome};
use pinch_proto::limits::MASTER_KEYS;
use pinch_value::map;

use super::Agents;
use crate::events::Cause;
use crate::fleet::{Connection, Stage};
use crate::limits::{ADMISSION_WAIT, ADMISSIONS, UNACCEPTED_KEYS, VISITORS, WAITING_CONNECTIONS};
use crate::messages::{Caller, Reached, ToConnection};
use crate::store::{KeyState, Write};

impl Agents {
    /// `cause` is that of the change of keys which has it looked at again.
    pub(super) async fn consider(self: Rc<Self>, connection: Rc<Connection>, cause: Option<Cause>) {
        // One that was present under the last coordinator costs no write.
        if connection.reached.get() != Reached::Present {
            self.wait_for_turn().await;
        }
        if let Err(reason) = self.admit(&connection, cause.as_ref()).await {
            let Caller { id, address, .. } = &connection.caller;
            log::info!("{id} from {address} is refused: {reason}");
            self.turn_away(&connection, ToConnection::Refuse(reason), cause.as_ref());
        }
    }

    /// Each arrival is several writes. Without turns, those of a storm would all be ahead of the
    /// next command's. Gateways accept no faster than this answers.
    async fn wait_for_turn(&self) {
        let mut considered = self.considered.lock().await;
        if *considered == ADMISSIONS {
            self.runtime.within(ADMISSION_WAIT, self.store.flush()).await;
            *considered = 0;
        }
        *considered += 1;
    }

    async fn admit(
        &self,
        connection: &Rc<Connection>,
        cause: Option<&Cause>,
    ) -> Result<(), String> {
        let caller @ Caller { id, key, .. } = &connection.caller;
        let known =
            || self.fleet.directory().agents.get(id).map(|it| (it.record.key, it.record.state));
        // A token comes first, so that no stranger's pending key keeps its device out.
        let unfit = self.redeem(caller).await?;
        if known().is_none() {
            self.enrol(caller).await?;
        }
        if let Some(unfit) = unfit.filter(|_| known() == Some((*key, KeyState::Pending))) {
            return Err(format!(
                "its enrolment token {unfit}: give it another, or run `pinch-key -a {id}`"
            ));
        }
        self.refuse_clone(caller).await?;
        // Nothing waits from here on, so what is read stays true.
        if connection.stage() == Stage::Gone {
            return Ok(());
        }
        let state = match known() {
            Some((other, _)) if other != *key => KeyState::Denied,
            Some((_, state)) => state,
            None => KeyState::Rejected,
        };
        if state == KeyState::Accepted && self.is_superseded(connection) {
            self.turn_away(connection, ToConnection::Close("the agent has connected again"), None);
            return Ok(());
        }
        match (connection.reached.get(), state) {
            (Reached::Waiting, KeyState::Pending) => {}
            (Reached::Welcomed | Reached::Present, KeyState::Accepted) => {}
            _ => self.fire_auth(caller, state, cause),
        }
        match state {
            KeyState::Accepted => self.let_in(connection, cause),
            KeyState::Pending => self.keep_waiting(connection),
            KeyState::Rejected => Err("its key has been rejected".into()),
            KeyState::Denied => {
                self.deny(caller);
                Err(format!("the id {id} is already taken by another key"))
            }
        }
    }

    fn fire_auth(&self, Caller { id, key, .. }: &Caller, state: KeyState, cause: Option<&Cause>) {
        let (act, result) = match state {
            KeyState::Accepted => ("accept", true),
            KeyState::Pending => ("pend", true),
            KeyState::Rejected => ("reject", false),
            KeyState::Denied => ("denied", false),
        };
        let data = map! { "result" => result, "act" => act, "id" => id.as_str(), "pub" => key.to_string() };
        self.events.fire("salt/auth", data, cause);
    }

    /// Takes the key of a new id.
    async fn enrol(&self, Caller { id, key, address, .. }: &Caller) -> Result<(), String> {
        let state = if self.config.auto_accept() { KeyState::Accepted } else { KeyState::Pending };
        if key.is_weak() {
            return Err("its key is a weak one".into());
        } else if state == KeyState::Pending && self.fleet.directory().pending >= UNACCEPTED_KEYS {
            return Err(format!("{UNACCEPTED_KEYS} keys are waiting already"));
        }
        self.store.check()?;
        log::info!("{id} is new, from {address}; its key is in {}", state.name());
        self.fleet.directory_mut().put_key(id, state, *key);
        Ok(self.store.write([Write::PutKey { id: id.clone(), state, key: *key }]).next().await?)
    }

    fn deny(&self, Caller { id, key, address, .. }: &Caller) {
        let (mut directory, state) = (self.fleet.directory_mut(), KeyState::Denied);
        if directory.denied.len() < UNACCEPTED_KEYS
            && directory.key(id.as_str(), state) != Some(*key)
            && !key.is_weak()
        {
            log::warn!("{id} from {address} is denied: that id has another key");
            directory.put_key(id, state, *key);
            self.store.write_if_sound(Write::PutKey { id: id.clone(), state, key: *key });
        }
    }

    /// Fails if another device has this id's place, with the same key, and is alive.
    async fn refuse_clone(
        &self,
        Caller { id, key, instance, address, .. }: &Caller,
    ) -> Result<(), String> {
        let current =
            self.fleet.directory().agents.get(id).and_then(|agent| agent.connection.clone());
        let is_rival = |it: &Rc<Connection>| {
            it.is_present()
                && instance.is_some()
                && it.caller.instance != *instance
                && it.caller.key == *key
        };
        let Some(rival) = current.filter(is_rival) else { return Ok(()) };
        let (sender, probed) = async_channel::bounded(1);
        rival.probes.borrow_mut().push(sender);
        self.gateways.tell(rival.id, ToConnection::Probe);
        if probed.recv().await != Ok(true) {
            return Ok(());
        }
        let first = rival.caller.address;
        log::warn!("clone conflict: devices at {first} and {address} share the id and key of {id}");
        if let Some(agent) = self.fleet.directory_mut().agents.get_mut(id) {
            agent.clone_seen = Some((self.runtime.unix_seconds(), *address));
        }
        Err("another device is connected with this id and key; one is a clone".into())
    }

    /// A master may announce a connection that its agent has long given up for another master.
    fn is_superseded(&self, connection: &Connection) -> bool {
        let directory = self.fleet.directory();
        let current =
            directory.agents.get(&connection.caller.id).and_then(|it| it.connection.as_ref());
        connection.caller.instance.is_some()
            && current.is_some_and(|it| {
                it.id.gateway != connection.id.gateway && it.began > connection.began
            })
    }

    fn take_place(&self, connection: &Rc<Connection>) {
        let id = &connection.caller.id;
        let earlier = self.fleet.directory().agents.get(id).and_then(|it| it.connection.clone());
        if let Some(earlier) = earlier.filter(|earlier| earlier.id != connection.id) {
            self.turn_away(&earlier, ToConnection::Close("the agent has connected again"), None);
        }
        if let Some(agent) = self.fleet.directory_mut().agents.get_mut(id) {
            // This coordinator has said that it was lost, so it must say that it is back.
            if agent.has_connected && !self.unreported.borrow().contains_key(id) {
                connection.reached.set(Reached::Nothing);
            }
            (agent.connection, agent.has_connected) = (Some(connection.clone()), true);
        }
    }

    fn keep_waiting(&self, connection: &Rc<Connection>) -> Result<(), String> {
        let Caller { id, instance, .. } = &connection.caller;
        if instance.is_none() || self.fleet.directory().waiting >= WAITING_CONNECTIONS {
            return Err(format!("its key is not accepted yet: run `pinch-key -a {id}`"));
        }
        self.take_place(connection);
        self.fleet.directory_mut().set_stage(connection, Stage::Waiting);
        self.gateways.send(connection.id, ToAgent::Wait);
        Ok(())
    }

    fn let_in(&self, connection: &Rc<Connection>, cause: Option<&Cause>) -> Result<(), String> {
        let (caller, most) = (&connection.caller, self.config.max_minions() as usize);
        if caller.instance.is_some() {
            self.take_place(connection);
            if (1..=self.fleet.directory().present).contains(&most) {
                return Err(format!("the master has its max_minions of {most} connected"));
            }
        }
        let mut directory = self.fleet.directory_mut();
        let Some(agent) = directory.agents.get_mut(&caller.id) else { return Ok(()) };
        let grains = &agent.record.grains;
        let wants_grains = grains.is_empty()
            || caller.instance.is_some() && crc32fast::hash(grains) != caller.grains_checksum;
        agent.visitors.extend(caller.instance.is_none().then(|| connection.clone()));
        let oldest = agent.visitors.first().filter(|_| agent.visitors.len() > VISITORS).cloned();
        directory.set_stage(connection, Stage::Welcomed);
        drop(directory);
        if let Some(oldest) = oldest {
            self.turn_away(
                &oldest,
                ToConnection::Close("too many pinch-calls from this device"),
                None,
            );
        }
        self.welcome(connection, wants_grains);
        if !wants_grains {
            self.arrive(connection, false, cause);
        }
        Ok(())
    }

    pub(super) fn welcome(&self, connection: &Connection, wants_grains: bool) {
        let keyring = self.keyring();
        let welcome = Welcome {
            epoch: self.jobs.machine().epoch(),
            capabilities: CAPABILITIES,
            keys: keyring.fingerprints(),
            retired: keyring.retired.iter().take(4 * MASTER_KEYS).copied().collect(),
            wants_grains,
            clock_seconds: self.runtime.unix_seconds(),
        };
        self.allow(connection);
        self.gateways.tell(connection.id, ToConnection::Welcome(welcome));
    }
}
