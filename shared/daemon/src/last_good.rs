//! The settings that an agent last started with. When its files have errors it starts on these, so
//! that the master can reach it and mend them.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use pinch_config::{Config, Name, key};
use pinch_os::{accounts, durable};
use pinch_value::limits::WHOLE_BYTES;
use pinch_value::pack::{pack, seal, unpack, unseal};
use pinch_value::{Map, Value};

use crate::Check;

const LABEL: &[u8] = b"pinch-settings 1\n";

fn path(config: &Config) -> PathBuf {
    config.state_dir().join("last-good-settings")
}

/// Writes only if the settings have changed, or their copy has.
pub(crate) fn save(mut config: Config) {
    config.set(key::enrol_token, Value::Null);
    let path = path(&config);
    let saved = pack(&config.map().clone().into()).and_then(|packed| {
        let bytes = [LABEL, &seal(&packed), &packed].concat();
        match fs::read(&path) {
            Ok(old) if old == bytes => Ok(()),
            _ => durable::write(&path, &bytes, 0o600),
        }
    });
    if let Err(error) = saved {
        log::warn!("degraded: cannot write {}: {error}", path.display());
    }
}

/// The saved settings, with those of the present ones that restrict the device.
///
/// `present` is what the faulty files give, and `valid` the keys that they set without fault.
pub(crate) fn recall(present: &Config, valid: &Map, check: Check) -> Option<Config> {
    let path = path(present);
    let (bytes, owner) = (fs::read(&path).ok()?, fs::metadata(&path).ok()?.uid());
    let saved = unpack(unseal(bytes.strip_prefix(LABEL)?)?, WHOLE_BYTES).ok()?.into_map()?;
    let mut config =
        Some(Config::from(saved)).filter(|it| it.conf_file() == present.conf_file())?;
    let set_to = |key: Name| valid.get(key.as_str());

    // An agent that gives up root can write the copy, which must not win root back for it. So the
    // copy names nothing that root opens, and cannot choose the user.
    for key in [key::state_dir, key::log_file, key::pidfile, key::enrol_token] {
        config.set(key, present.get(key));
    }
    if let Some(user) = set_to(key::user) {
        config.set(key::user, user);
    } else if owner != rustix::process::geteuid().as_raw() {
        config.set(key::user, accounts::user_by_id(owner).ok()??.name);
    }
    // A key that has been taken off this list must sign no update.
    config.set(key::update_keys, set_to(key::update_keys));
    let restrictions: [(Name, Value); 4] = [
        (key::minion_pillar_cache, false.into()),
        (key::mine_enabled, false.into()),
        (key::test, true.into()),
        (key::file_client, "local".into()),
    ];
    for (key, value) in restrictions {
        if set_to(key) == Some(&value) {
            config.set(key, value);
        }
    }
    // A new fingerprint may be that of a master elsewhere, so its address comes with it.
    if set_to(key::master_finger)
        .is_some_and(|it| it.truthy() && it != config.get(key::master_finger))
    {
        let mut moved = config.clone();
        for key in [key::master_finger, key::master, key::master_port] {
            moved.set(key, set_to(key).unwrap_or(config.get(key)));
        }
        if check(&moved).is_ok() {
            config = moved;
        }
    }
    check(&config).is_ok().then_some(config)
}
