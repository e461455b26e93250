//! Agents' keys: Salt's `key` wheel, and what `pinch-key` is made of.

use pinch_client::request::UNKNOWN_KEY_STATE;
use pinch_pattern::glob;
use pinch_proto::AgentId;
use pinch_proto::keys::PublicKey;
use pinch_runtime::OneOrMany;
use pinch_value::{Map, Value, map};

use super::{Context, runners};
use crate::agents::Key;
use crate::operations::Operations;
use crate::store::KeyState::{self, Accepted, Denied, Pending, Rejected};

fn is_match(patterns: &OneOrMany<String>, name: &str) -> bool {
    patterns.0.iter().flat_map(|list| list.split(',')).any(|pattern| glob(pattern, name))
}

fn matching(cx: &Context, patterns: &OneOrMany<String>, states: &[KeyState]) -> Vec<Key> {
    let fleet = cx.fleet.directory();
    let keys =
        states.iter().flat_map(|&state| fleet.keys(state).map(move |(id, key)| (id, state, key)));
    let keys = keys.filter(|(id, ..)| is_match(patterns, id.as_str()) && cx.principal.sees(id));
    keys.map(|(id, state, key)| Key { id: id.clone(), state, key }).collect()
}

/// The keys that a mapping of states to ids names.
fn named(cx: &Context, groups: &Map) -> Result<Vec<Key>, String> {
    let (fleet, mut keys) = (cx.fleet.directory(), Vec::new());
    for (name, ids) in groups {
        let state = name
            .as_str()
            .and_then(KeyState::from_name)
            .ok_or(format!("'{name}' is not a state of keys"))?;
        for id in ids.as_list().ok_or(format!("'{name}' must be a list of ids"))? {
            let id: AgentId = id.to_string().parse()?;
            keys.extend(
                fleet.key(id.as_str(), state).filter(|_| cx.principal.sees(&id)).map(|key| Key {
                    id,
                    state,
                    key,
                }),
            );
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

fn shown(cx: &Context, patterns: &OneOrMany<String>, text: fn(PublicKey) -> String) -> Map {
    let mut shown = Map::new();
    if is_match(patterns, "master.pub") || is_match(patterns, "master") {
        let keyring = cx.agents.keyring();
        let name = |age| if age == 0 { "master.pub".into() } else { format!("master.pub.{age}") };
        let own =
            keyring.keys.iter().rev().enumerate().map(|(age, key)| (name(age), text(key.public())));
        shown.insert("local", own.collect::<Map>());
    }
    shown.extend(grouped(&matching(cx, patterns, &KeyState::ALL), Some(text)));
    shown
}

/// Moves keys to a state, or with `None` deletes them.
async fn change(cx: &Context, keys: Vec<Key>, to: Option<KeyState>) -> Result<Map, String> {
    let changed = cx.agents.change_keys(keys, to, &cx.principal.user, cx.principal.cause()).await?;
    cx.principal.acts_on(changed.iter().map(|key| &key.id));
    Ok(grouped(&changed, None))
}

/// Deletes the accepted keys of these ids, if the caller could have called `key.delete`.
pub(super) async fn delete_accepted(cx: &Context, ids: &Value) -> Result<Map, String> {
    let entry = cx.pass(&cx.principal, cx.call_of("key.delete", &pinch_runtime::args![ids]))?;
    entry.begin_later();
    let keys = named(cx, &map! { Accepted.name() => ids })?;
    entry.touched.borrow_mut().extend(keys.iter().map(|key| key.id.clone()));
    let deleted = change(cx, keys, None).await;
    entry.end(deleted.as_ref().map(|_| "").map_err(String::as_str));
    deleted
}

fn ids_in(cx: &Context, states: &[KeyState]) -> Map {
    let fleet = cx.fleet.directory();
    let ids = |state| {
        fleet
            .keys(state)
            .map(|(id, _)| id.as_str())
            .filter(|id| cx.principal.sees_id(id))
            .collect::<Value>()
    };
    states.iter().map(|&state| (state.name(), ids(state))).collect()
}

/// Pending keys, and those in the other states that are asked for.
fn pending_and(others: [(KeyState, bool); 2]) -> Vec<KeyState> {
    let others = others.into_iter().filter_map(|(state, wanted)| wanted.then_some(state));
    std::iter::once(Pending).chain(others).collect()
}

runners! {
    on Operations;

    /// Lists the ids in each state.
    "key.list_all" fn list_all(cx) -> Map {
        Ok(ids_in(cx, &KeyState::ALL))
    }

    /// Lists the ids in one state: `accepted`, `unaccepted`, `rejected`, `denied` or `all`. As in
    /// Salt, the first letters are enough.
    "key.list" fn list(cx, r#match: String) -> Map {
        let starts = |start| r#match.to_ascii_lowercase().starts_with(start);
        let states: &[KeyState] = match () {
            () if starts("acc") => &[Accepted],
            () if starts("pre") || starts("un") => &[Pending],
            () if starts("rej") => &[Rejected],
            () if starts("den") => &[Denied],
            () if starts("all") => &KeyState::ALL,
            () => return Err(UNKNOWN_KEY_STATE.into()),
        };
        Ok(ids_in(cx, states))
    }

    /// Lists the ids that match, by state.
    "key.name_match" fn name_match(cx, r#match: OneOrMany<String>) -> Map {
        Ok(grouped(&matching(cx, &r#match, &KeyState::ALL), None))
    }

    /// Gives the fingerprints of the keys that match. `master.pub` is the master's own.
    "key.finger" fn finger(cx, r#match: OneOrMany<String>, hash_type: String = "sha256".into()) -> Map {
        if hash_type != "sha256" {
            return Err(format!("hash_type must be sha256, the one hash that agents pin, not {hash_type:?}"));
        }
        Ok(shown(cx, &r#match, |key| key.fingerprint().to_string()))
    }

    /// Gives the public keys that match, in hex.
    "key.print" fn print(cx, r#match: OneOrMany<String>) -> Map {
        Ok(shown(cx, &r#match, |key| key.to_string()))
    }

    /// Accepts the pending keys that match. A denied key that is accepted replaces the id's other.
    "key.accept" fn accept(
        cx,
        r#match: OneOrMany<String>,
        include_rejected: bool = false,
        include_denied: bool = false,
    ) -> Map {
        let states = pending_and([(Rejected, include_rejected), (Denied, include_denied)]);
        change(cx, matching(cx, &r#match, &states), Some(Accepted)).await
    }

    /// Rejects the pending keys that match.
    "key.reject" fn reject(
        cx,
        r#match: OneOrMany<String>,
        include_accepted: bool = false,
        include_denied: bool = false,
    ) -> Map {
        let states = pending_and([(Accepted, include_accepted), (Denied, include_denied)]);
        change(cx, matching(cx, &r#match, &states), Some(Rejected)).await
    }

    /// Deletes the keys that match, closes their connections, and cancels the jobs that wait for them.
    "key.delete" fn delete(cx, r#match: OneOrMany<String>) -> Map {
        change(cx, matching(cx, &r#match, &KeyState::ALL), None).await
    }

    /// Accepts exactly the keys in a mapping of states to ids.
    "key.accept_dict" fn accept_dict(cx, r#match: Map) -> Map {
        change(cx, named(cx, &r#match)?, Some(Accepted)).await
    }

    /// Rejects exactly the keys in a mapping of states to ids.
    "key.reject_dict" fn reject_dict(cx, r#match: Map) -> Map {
        change(cx, named(cx, &r#match)?, Some(Rejected)).await
    }

    /// Deletes exactly the keys in a mapping of states to ids.
    "key.delete_dict" fn delete_dict(cx, r#match: Map) -> Map {
        change(cx, named(cx, &r#match)?, None).await
    }
}
