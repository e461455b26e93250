//! The master itself: its backup, its keys, and the list of its runners.

use std::path::PathBuf;

use pinch_pattern::glob;
use pinch_value::{Map, Value, map};

use super::{Context, runners};
use crate::fleet::keyring::Keyring;
use crate::operations::{Answer, Operations, backup};

/// Accepted agents that may not have heard of the newest key.
fn uninformed(cx: &Context) -> Vec<String> {
    let (rotated, jobs, fleet) =
        (cx.agents.keyring().rotated(), cx.jobs.machine(), cx.fleet.directory());
    let away = fleet.accepted().filter(|(id, _)| !jobs.is_online(id));
    away.filter(|(_, agent)| agent.last_seen().is_none_or(|seen| seen <= rotated))
        .map(|(id, _)| id.to_string())
        .collect()
}

fn install(cx: &Context, keyring: Keyring) -> Map {
    let keys: Value = keyring.fingerprints().iter().rev().map(ToString::to_string).collect();
    cx.agents.set_keyring(keyring);
    map! { "keys" => keys, "not_told_yet" => uninformed(cx) }
}

runners! {
    on Operations;

    /// Reads the grants, `nodegroups`, `file_roots` and `pillar_roots` from the config files again,
    /// and fails if those have a mistake. The master does so by itself when one changes, but can
    /// then only log the mistake.
    "master.reload" fn reload(cx) -> Answer {
        let warnings = cx.reload_config().await?;
        let notice = (!warnings.is_empty()).then(|| warnings.join("\n"));
        Ok(Answer { notice, ..Value::from(true).into() })
    }

    /// Writes the store, the returns and the master's keys to a new folder, while the master runs.
    /// With `keep`, the new folder is made inside `path` and named for the time, and only that many
    /// such folders stay: that is the form for a schedule. To restore, stop the master and put a
    /// backup in the place of its `state_dir`. A store on PostgreSQL is backed up with `pg_dump` instead.
    "master.backup" fn backup(cx, path: PathBuf, keep: Option<u32> = None) -> Value {
        if cx.blobs.shared().is_some() {
            return Err(format!(
                "this master's store is on PostgreSQL: back up that database, as with pg_dump, and copy {}",
                cx.config.pki_dir().display()
            ));
        }
        // What has been done so far is in it, or as much of that as could be stored.
        let _ = cx.store.flush().await;
        let config = cx.config.clone();
        let write = move || match keep {
            Some(0) => Err("keep must be 1 or more".into()),
            Some(keep) => backup::rotate(&config, &path, keep as usize),
            None => backup::write(&config, &path).map(|()| path),
        };
        cx.runtime.unblock(write).await.map(|path| path.as_path().into())
    }

    /// Makes a new key for the master. Agents learn of it at once, or when they next connect, and
    /// the old keys work until `master.retire_keys`.
    "master.rotate_key" fn rotate_key(cx) -> Map {
        let keyring = cx.agents.keyring().rotate(cx.runtime.unix_seconds())?;
        Ok(install(cx, keyring))
    }

    /// Destroys all keys but the newest, and has agents stop trusting them. Without `force`, it
    /// refuses while an agent has not connected since the rotation, since that one would be shut out.
    "master.retire_keys" fn retire_keys(cx, force: bool = false) -> Map {
        let uninformed = uninformed(cx);
        if let Some(first) = uninformed.first().filter(|_| !force && cx.agents.keyring().keys.len() > 1) {
            let count = uninformed.len();
            return Err(format!("{count} agents, {first} among them, do not know the new key yet; wait, or give force=True"));
        }
        if let Some(masters) = cx.masters().filter(|_| !force && cx.agents.keyring().keys.len() > 1) {
            masters.refresh().await;
            let newest = cx.agents.keyring().fingerprints().last().map(ToString::to_string).unwrap_or_default();
            if let Some(master) = masters.list().iter().find(|it| !it.is_linked && !it.keys.contains(&newest)) {
                return Err(format!("the master {} does not have the new key yet; start it, or give force=True", master.name));
            }
        }
        let keyring = cx.agents.keyring().retire()?;
        Ok(install(cx, keyring))
    }

    /// Gives the master's own `schedule`, with its secrets masked.
    "master.schedule" fn schedule(cx) -> Value {
        let mut all = Value::from(cx.config.schedule().clone());
        crate::events::hide_secrets(&mut all);
        Ok(all)
    }

    /// Gives the help of the runners whose names begin with a prefix, or match a glob.
    "doc.runner" fn doc(cx, name: String = String::new()) -> Map {
        let mut help = cx.hosted.help().await?;
        help.retain(|key, _| key.as_str().is_some_and(|it| it.starts_with(&name) || glob(&name, it)));
        if help.is_empty() { Err(format!("no runner's name begins with {name:?}")) } else { Ok(help) }
    }
}
