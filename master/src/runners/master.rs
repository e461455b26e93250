//! The master itself: its backup, its keys, and the list of its runners.

use std::path::PathBuf;
use std::rc::Rc;

use pinch_pattern::glob;
use pinch_value::{Map, Value, map};

use super::runners;
use crate::agents;
use crate::daemon::keyring::Keyring;
use crate::daemon::{Master, backup};

/// Accepted agents that may not have heard of the newest key.
fn uninformed(master: &Master) -> Vec<String> {
    let (rotated, jobs, fleet) =
        (master.keyring.borrow().rotated(), master.jobs.borrow(), master.fleet.borrow());
    let away = fleet.accepted().filter(|(id, _)| !jobs.is_online(id));
    away.filter(|(_, agent)| agent.last_seen().is_none_or(|seen| seen <= rotated))
        .map(|(id, _)| id.to_string())
        .collect()
}

fn install(master: &Master, keyring: Keyring) -> Map {
    let keys: Value = keyring.fingerprints().iter().rev().map(ToString::to_string).collect();
    master.keyring.replace(Rc::new(keyring));
    agents::welcome_again(master);
    map! { "keys" => keys, "not_told_yet" => uninformed(master) }
}

runners! {
    /// Writes the store, the returns and the master's keys to a new folder, while the master runs.
    /// To restore, stop the master and put that folder in the place of its `state_dir`.
    "master.backup" fn backup(master, path: PathBuf) -> Value {
        // What has been done so far is in it.
        master.store.call(|_| Ok(())).await?;
        let config = master.config.clone();
        smol::unblock(move || backup::write(&config, &path).map(|()| path.as_path().into())).await
    }

    /// Makes a new key for the master. Agents learn of it at once, or when they next connect, and
    /// the old keys work until `master.retire_keys`.
    "master.rotate_key" fn rotate_key(master) -> Map {
        let keyring = master.keyring.borrow().rotate()?;
        Ok(install(master, keyring))
    }

    /// Destroys all keys but the newest, and has agents stop trusting them. Without `force`, it
    /// refuses while an agent has not connected since the rotation, since that one would be shut out.
    "master.retire_keys" fn retire_keys(master, force: bool = false) -> Map {
        let uninformed = uninformed(master);
        if let Some(first) = uninformed.first().filter(|_| !force && master.keyring.borrow().keys.len() > 1) {
            let count = uninformed.len();
            return Err(format!("{count} agents, {first} among them, do not know the new key yet; wait, or give force=True"));
        }
        let keyring = master.keyring.borrow().retire()?;
        Ok(install(master, keyring))
    }

    /// Gives the help of the runners whose names begin with a prefix, or match a glob.
    "doc.runner" fn doc(master, name: String = String::new()) -> Map {
        let mut help = super::hosted::help(master).await?;
        help.retain(|key, _| key.as_str().is_some_and(|it| it.starts_with(&name) || glob(&name, it)));
        if help.is_empty() { Err(format!("no runner's name begins with {name:?}")) } else { Ok(help) }
    }
}
