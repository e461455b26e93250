//! The settings that an agent last started with. When its files have errors it starts on these, so
//! that the master can reach it and mend them.

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use pinch_config::{Config, KEYS, Key, Loaded, Name, key};
use pinch_os::{accounts, durable};
use pinch_value::limits::WHOLE_BYTES;
use pinch_value::pack::{pack, seal, unpack, unseal};
use pinch_value::{Map, Value};
use rustix::fs::{Mode, OFlags};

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

/// The saved settings, if they came from the same files as `present`, and the copy's owner.
fn read(present: &Config) -> Option<(Config, u32)> {
    // Through a link, the owner would be that of another file.
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let mut file = File::from(rustix::fs::open(path(present), flags, Mode::empty()).ok()?);
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes).ok()?;
    let saved = unpack(unseal(bytes.strip_prefix(LABEL)?)?, WHOLE_BYTES).ok()?.into_map()?;
    let config = Some(Config::from(saved)).filter(|it| it.conf_file() == present.conf_file())?;
    Some((config, file.metadata().ok()?.uid()))
}

/// A file that a power cut has emptied is a valid one. What gives it away is that the device would
/// go back to looking for the default master.
pub(crate) fn lost_master(loaded: &Loaded) -> Option<String> {
    let present = Some(&loaded.config)
        .filter(|it| !loaded.valid.contains(key::master.as_str()) && !it.is_masterless())?;
    let (saved, _) = read(present)?;
    let (was, default) = (saved.get(key::master), present.get(key::master));
    (was != default).then(|| {
        format!("master was {was}, and no file sets it any more; write `master: {default}` if that is meant")
    })
}

/// The saved settings, with those of the present ones that restrict the device.
///
/// `present` is what the faulty files give, and `valid` the keys that they set without fault.
pub(crate) fn recall(present: &Config, valid: &Map, check: Check) -> Option<Config> {
    let (mut config, owner) = read(present)?;
    // The copy may be an older agent's, which had fewer keys.
    for key in KEYS.iter().map(Key::as_name) {
        if !config.map().contains(key.as_str()) && present.map().contains(key.as_str()) {
            config.set(key, present.get(key));
        }
    }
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
    let restrictions: [(Name, Value); 6] = [
        (key::shell_enabled, false.into()),
        (key::minion_blackout, true.into()),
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
    // The daemon may refuse what the files' reader took, and the device must start all the same.
    let take = |config: &mut Config, keys: &[Name]| {
        let mut changed = config.clone();
        for &key in keys {
            changed.set(key, set_to(key).unwrap_or(config.get(key)));
        }
        if check(&changed).is_ok() {
            *config = changed;
        }
    };
    // A new fingerprint may be that of a master elsewhere, so its address comes with it.
    if set_to(key::master_finger)
        .is_some_and(|it| it.truthy() && it != config.get(key::master_finger))
    {
        take(
            &mut config,
            &[
                key::master_finger,
                key::master,
                key::master_port,
                key::master_proxy,
                key::master_command,
            ],
        );
    }
    take(&mut config, &[key::shell_forwards]);
    take(
        &mut config,
        &[key::disable_modules, key::whitelist_modules, key::minion_blackout_whitelist],
    );
    check(&config).is_ok().then_some(config)
}
