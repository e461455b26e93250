//! Changes of agents' keys, and what follows from them.

use std::rc::Rc;

use pinch_proto::AgentId;
use pinch_proto::keys::PublicKey;
use pinch_value::map;

use super::Agents;
use crate::events::Cause;
use crate::fleet::Stage;
use crate::store::KeyState::{self, Accepted, Denied, Rejected};
use crate::store::{self, Write};

#[derive(Clone)]
pub struct Key {
    pub id: AgentId,
    pub state: KeyState,
    pub key: PublicKey,
}

impl Agents {
    /// Moves keys to a state, or with `None` deletes them, for `user`. The store has it before
    /// anything follows. Gives those that changed, in their new state or else their last.
    pub async fn change_keys(
        self: &Rc<Self>,
        mut keys: Vec<Key>,
        to: Option<KeyState>,
        user: &str,
        cause: Option<&Cause>,
    ) -> store::Result<Vec<Key>> {
        keys.retain(|key| Some(key.state) != to);
        // Rejecting an impostor's key must not put out the device whose id it took.
        if to == Some(Rejected) {
            let directory = self.fleet.directory();
            keys.retain(|key| key.state != Denied || !directory.agents.contains_key(&key.id));
        }
        let mut writes = Vec::new();
        for Key { id, state, key } in keys.iter().cloned() {
            let leaves_its_row = to.is_none() || state == Denied;
            writes.extend(leaves_its_row.then(|| Write::DeleteKey { id: id.clone(), state }));
            writes.extend(to.map(|state| Write::PutKey { id, state, key }));
        }
        // Accepting a denied key, as for a replaced SD card, keeps the device's budget and counts.
        for key in &keys {
            if key.state == Denied && to == Some(Accepted) {
                writes.extend(self.budget_writes(&key.id).await?);
            }
        }
        // Not while earlier writes wait: one of those could undo this when the store works again.
        self.store.flush().await?;
        self.store.try_write(writes).await?;
        let act = to.map_or("delete", |to| if to == Accepted { "accept" } else { "reject" });
        for key in &mut keys {
            let (id, from, place) =
                (&key.id, key.state.name(), to.map_or("nowhere", KeyState::name));
            log::info!("the key of {id} goes from {from} to {place}, for {user}");
            let data = map! { "result" => true, "act" => act, "id" => id.as_str(), "user" => user };
            self.events.fire("salt/key", data, cause);
            self.follow_key(key, to, cause);
            key.state = to.unwrap_or(key.state);
        }
        Ok(keys)
    }

    fn follow_key(
        self: &Rc<Self>,
        Key { id, state, key }: &Key,
        to: Option<KeyState>,
        cause: Option<&Cause>,
    ) {
        let mut directory = self.fleet.directory_mut();
        if *state == Denied {
            directory.denied.remove(id);
        }
        let ousted = match to {
            None if *state == Denied => None,
            None => directory.remove(id).map(|it| (it.connections(), "its key has been deleted")),
            Some(to) => {
                let replaced = directory.put_key(id, to, *key);
                if let (Some(old), Some(new)) = (&replaced, directory.agents.get_mut(id)) {
                    new.meter = old.meter.clone();
                }
                replaced.map(|it| (it.connections(), "its key has been replaced"))
            }
        };
        if ousted.is_some() {
            self.fleet.forget_release_of(id);
        }
        let agent = directory.agents.get(id);
        let rejected = agent.filter(|_| to == Some(Rejected));
        let ousted = ousted.or(rejected.map(|it| (it.connections(), "its key has been rejected")));
        let waiting = agent.and_then(|agent| agent.connection.clone());
        let waiting = waiting.filter(|it| to == Some(Accepted) && it.stage() == Stage::Waiting);
        if let Some(waiting) = waiting {
            directory.set_stage(&waiting, Stage::New);
            self.runtime.spawn(self.clone().consider(waiting, cause.cloned()));
        }
        drop(directory);
        if let Some((connections, reason)) = ousted {
            self.expel(id, connections, reason, cause);
        }
    }
}
