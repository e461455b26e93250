//! Agents' keys: Salt's `key` wheel, and what `pinch-key` is made of.

use std::rc::Rc;

use pinch_pattern::glob;
use pinch_proto::AgentId;
use pinch_proto::keys::PublicKey;
use pinch_runtime::OneOrMany;
use pinch_value::{Map, Value, map};

use super::runners;
use crate::agents::{self, Agent};
use crate::daemon::Master;
use crate::store::KeyState::{self, Accepted, Denied, Pending, Rejected};

#[derive(Clone)]
struct Key {
    id: AgentId,
    state: KeyState,
    key: PublicKey,
}

fn is_match(patterns: &OneOrMany<String>, name: &str) -> bool {
    patterns.0.iter().flat_map(|list| list.split(',')).any(|pattern| glob(pattern, name))
}

fn matching(master: &Master, patterns: &OneOrMany<String>, states: &[KeyState]) -> Vec<Key> {
    let fleet = master.fleet.borrow();
    let keys =
        states.iter().flat_map(|&state| fleet.keys(state).map(move |(id, key)| (id, state, key)));
    let keys = keys.filter(|(id, ..)| is_match(patterns, id.as_str()));
    keys.map(|(id, state, key)| Key { id: id.clone(), state, key }).collect()
}

/// The keys that a mapping of states to ids names.
fn named(master: &Master, groups: &Map) -> Result<Vec<Key>, String> {
    let (fleet, mut keys) = (master.fleet.borrow(), Vec::new());
    for (name, ids) in groups {
        let state = name
            .as_str()
            .and_then(KeyState::from_name)
            .ok_or(format!("'{name}' is not a state of keys"))?;
        for id in ids.as_list().ok_or(format!("'{name}' must be a list of ids"))? {
            let id: AgentId = id.to_string().parse()?;
            keys.extend(fleet.key(id.as_str(), state).map(|key| Key { id, state, key }));
        }
    }
    Ok(keys)
}

/// `{STATE: [ID]}`, or with `text`, `{STATE: {ID: TEXT}}`.
fn grouped(keys: &[Key], text: Option<fn(PublicKey) -> String>) -> Map {
    let group = |state: KeyState| {
        let mut keys = keys.iter().filter(|key| key.state == state).peekable();
        keys.peek()?;
        let group: Value = match text {
            None => keys.map(|key| key.id.as_str()).collect(),
            Some(text) => keys.map(|key| (key.id.as_str(), text(key.key))).collect::<Map>().into(),
        };
        Some((state.name(), group))
    };
    KeyState::ALL.into_iter().filter_map(group).collect()
}

fn shown(master: &Master, patterns: &OneOrMany<String>, text: fn(PublicKey) -> String) -> Map {
    let mut shown = Map::new();
    if is_match(patterns, "master.pub") || is_match(patterns, "master") {
        let keyring = master.keyring.borrow();
        let name = |age| if age == 0 { "master.pub".into() } else { format!("master.pub.{age}") };
        let own =
            keyring.keys.iter().rev().enumerate().map(|(age, key)| (name(age), text(key.public())));
        shown.insert("local", own.collect::<Map>());
    }
    shown.extend(grouped(&matching(master, patterns, &KeyState::ALL), Some(text)));
    shown
}

/// Moves keys to a state, or with `None` deletes them. The store has it before anything follows.
async fn change(
    master: &Rc<Master>,
    mut keys: Vec<Key>,
    to: Option<KeyState>,
) -> Result<Map, String> {
    keys.retain(|key| Some(key.state) != to);
    // Rejecting an impostor's key must not put out the device whose id it took.
    if to == Some(Rejected) {
        let fleet = master.fleet.borrow();
        keys.retain(|key| key.state != Denied || !fleet.agents.contains_key(&key.id));
    }
    let stored = keys.clone();
    let store = master.store.call(move |database| {
        stored.iter().try_for_each(|Key { id, state, key }| {
            if to.is_none() || *state == Denied {
                database.delete_key(id, *state)?;
            }
            to.map_or(Ok(()), |to| database.put_key(id, to, *key))
        })
    });
    store.await?;
    for key in &mut keys {
        log::info!(
            "the key of {} goes from {} to {}",
            key.id,
            key.state.name(),
            to.map_or("nowhere", KeyState::name)
        );
        let act = to.map_or("delete", |to| if to == Accepted { "accept" } else { "reject" });
        master.fire("salt/key", map! { "result" => true, "act" => act, "id" => key.id.as_str() });
        apply(master, key, to);
        key.state = to.unwrap_or(key.state);
    }
    Ok(grouped(&keys, None))
}

fn apply(master: &Rc<Master>, Key { id, state, key }: &Key, to: Option<KeyState>) {
    let sessions = |agent: &Agent| agent.session.iter().chain(&agent.visitors).cloned().collect();
    let mut fleet = master.fleet.borrow_mut();
    if *state == Denied {
        fleet.denied.remove(id);
    }
    let ousted = match to {
        None if *state == Denied => None,
        None => fleet.remove(id).map(|agent| (sessions(&agent), "its key has been deleted")),
        Some(to) => {
            fleet.put_key(id, to, *key).map(|agent| (sessions(&agent), "its key has been replaced"))
        }
    };
    let rejected = fleet.agents.get(id).filter(|_| to == Some(Rejected));
    let ousted = ousted.or(rejected.map(|agent| (sessions(agent), "its key has been rejected")));
    drop(fleet);
    match ousted {
        Some((sessions, reason)) => agents::close_sessions(master, id, sessions, reason),
        None if to == Some(Accepted) => agents::reconsider(master, id),
        None => {}
    }
}

/// Deletes the accepted keys of these ids.
pub(super) async fn delete_accepted(master: &Rc<Master>, ids: &Value) -> Result<Map, String> {
    change(master, named(master, &map! { Accepted.name() => ids })?, None).await
}

fn ids_in(master: &Master, states: &[KeyState]) -> Map {
    let fleet = master.fleet.borrow();
    let ids = |state| fleet.keys(state).map(|(id, _)| id.as_str()).collect::<Value>();
    states.iter().map(|&state| (state.name(), ids(state))).collect()
}

/// Pending keys, and those in the other states that are asked for.
fn pending_and(others: [(KeyState, bool); 2]) -> Vec<KeyState> {
    let others = others.into_iter().filter_map(|(state, wanted)| wanted.then_some(state));
    std::iter::once(Pending).chain(others).collect()
}

runners! {
    /// Lists the ids in each state.
    "key.list_all" fn list_all(master) -> Map {
        Ok(ids_in(master, &KeyState::ALL))
    }

    /// Lists the ids in one state: `accepted`, `unaccepted`, `rejected`, `denied` or `all`. As in
    /// Salt, the first letters are enough.
    "key.list" fn list(master, r#match: String) -> Map {
        let starts = |start| r#match.to_ascii_lowercase().starts_with(start);
        let states: &[KeyState] = match () {
            () if starts("acc") => &[Accepted],
            () if starts("pre") || starts("un") => &[Pending],
            () if starts("rej") => &[Rejected],
            () if starts("den") => &[Denied],
            () if starts("all") => &KeyState::ALL,
            () => return Err("a state of keys is accepted, unaccepted, rejected, denied or all".into()),
        };
        Ok(ids_in(master, states))
    }

    /// Lists the ids that match, by state.
    "key.name_match" fn name_match(master, r#match: OneOrMany<String>) -> Map {
        Ok(grouped(&matching(master, &r#match, &KeyState::ALL), None))
    }

    /// Gives the fingerprints of the keys that match. `master.pub` is the master's own.
    "key.finger" fn finger(master, r#match: OneOrMany<String>) -> Map {
        Ok(shown(master, &r#match, |key| key.fingerprint().to_string()))
    }

    /// Gives the public keys that match, in hex.
    "key.print" fn print(master, r#match: OneOrMany<String>) -> Map {
        Ok(shown(master, &r#match, |key| key.to_string()))
    }

    /// Accepts the pending keys that match. A denied key that is accepted replaces the id's other.
    "key.accept" fn accept(
        master,
        r#match: OneOrMany<String>,
        include_rejected: bool = false,
        include_denied: bool = false,
    ) -> Map {
        let states = pending_and([(Rejected, include_rejected), (Denied, include_denied)]);
        change(master, matching(master, &r#match, &states), Some(Accepted)).await
    }

    /// Rejects the pending keys that match.
    "key.reject" fn reject(
        master,
        r#match: OneOrMany<String>,
        include_accepted: bool = false,
        include_denied: bool = false,
    ) -> Map {
        let states = pending_and([(Accepted, include_accepted), (Denied, include_denied)]);
        change(master, matching(master, &r#match, &states), Some(Rejected)).await
    }

    /// Deletes the keys that match, closes their connections, and cancels the jobs that wait for them.
    "key.delete" fn delete(master, r#match: OneOrMany<String>) -> Map {
        change(master, matching(master, &r#match, &KeyState::ALL), None).await
    }

    /// Accepts exactly the keys in a mapping of states to ids.
    "key.accept_dict" fn accept_dict(master, r#match: Map) -> Map {
        change(master, named(master, &r#match)?, Some(Accepted)).await
    }

    /// Rejects exactly the keys in a mapping of states to ids.
    "key.reject_dict" fn reject_dict(master, r#match: Map) -> Map {
        change(master, named(master, &r#match)?, Some(Rejected)).await
    }

    /// Deletes exactly the keys in a mapping of states to ids.
    "key.delete_dict" fn delete_dict(master, r#match: Map) -> Map {
        change(master, named(master, &r#match)?, None).await
    }
}
