//! The devices that one agent fronts. Each is a [`Device`] like any other, in this same process.

use std::rc::Rc;
use std::time::Duration;

use pinch_config::{Config, Name, key};
use pinch_link::{now, within};
use pinch_proto::AgentId;
use pinch_runtime::saved;
use pinch_value::{Map, Value};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::automation::Pool;
use super::device::Device;
use super::tasks::Tasks;
use super::trust::Trust;
use crate::limits::{
    LONGEST_RESTART, ORPHAN_POLL, PROXIED_DEVICES, PROXIED_FILES, PROXIED_WORKERS, STOP_GRACE,
    WORKERS_PER_PROXIED,
};

/// Settings of the host's that say what it is to do, and are not passed on to its devices.
const HOSTS_OWN: [Name; 6] = [
    key::schedule,
    key::beacons,
    key::mine_functions,
    key::startup_states,
    key::grains,
    key::proxy,
];

fn wanted(settings: &Value, host: &str) -> Vec<AgentId> {
    let is_control = settings.get("proxytype").and_then(Value::as_str) == Some("deltaproxy");
    let Some(listed) = settings.get("ids").filter(|_| is_control) else { return Vec::new() };
    let mut ids = Vec::new();
    for id in listed.as_list().unwrap_or(std::slice::from_ref(listed)) {
        match id.to_string().parse::<AgentId>() {
            Err(why) => log::error!("proxy: ids: {why}"),
            Ok(id) if id.as_str() == host || ids.contains(&id) => {}
            Ok(id) if ids.len() == PROXIED_DEVICES => {
                log::error!(
                    "an agent fronts at most {PROXIED_DEVICES} devices: {id} and the rest are left out"
                );
                break;
            }
            Ok(id) => ids.push(id),
        }
    }
    ids
}

/// Keeps the devices that the host's `proxy` settings list. Those front no others.
pub async fn keep(host: Device, config: Config, tasks: Tasks) {
    let (shared, mut devices) = (Rc::new(Pool::new(PROXIED_WORKERS)), Vec::new());
    loop {
        let (ids, mut retry_at) = (wanted(&host.automation().proxy(), config.id()), None);
        remove(devices.extract_if(.., |(id, _)| !ids.contains(id)).collect()).await;
        for id in ids {
            if devices.iter().any(|(known, _)| *known == id) {
                continue;
            }
            allow_more_files();
            let its_config = config_for(&id, &config, &host.trust());
            match Device::new(its_config, tasks.another_group()) {
                Ok(device) => {
                    device.automation().share_workers(shared.clone());
                    device.open();
                    devices.push((id, device));
                }
                Err(why) => {
                    log::error!("the proxied device {id} is not started: {why}");
                    retry_at = Some(now() + LONGEST_RESTART);
                }
            }
            // Making a key waits for the disk, so the others get their turn in between.
            async_io::Timer::after(Duration::from_millis(1)).await;
        }
        host.automation().until_new_pillar(retry_at).await;
    }
}

/// The host's token leaves its config once the host is accepted, but devices may be added later.
fn token(host: &Config, trust: &Trust) -> Value {
    let path = host.pki_dir().join("proxied_token");
    let (kept, fresh) = (saved::load(&path).unwrap_or_default(), Value::from(trust.token()));
    if !fresh.truthy() || fresh == kept {
        return kept;
    }
    saved::save_or_warn(&path, &fresh);
    fresh
}

fn config_for(id: &AgentId, host: &Config, trust: &Trust) -> Config {
    let mut config = host.for_proxied(id.as_str());
    HOSTS_OWN.into_iter().for_each(|key| config.set(key, Map::new()));
    // A new device does not trust the first master it sees, but those that its host does.
    config.set(key::master_finger, trust.keys().iter().map(ToString::to_string).collect::<Value>());
    config.set(key::enrol_token, token(host, trust));
    config.set(key::process_count_max, WORKERS_PER_PROXIED - 1);
    config
}

fn allow_more_files() {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let wanted = maximum.map_or(PROXIED_FILES, |maximum| maximum.min(PROXIED_FILES));
    if current.is_some_and(|current| current < wanted) {
        let _ = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), maximum });
    }
}

/// Stops the devices' jobs, and lets them say so. Their keys and unsent results stay on disk.
async fn remove(devices: Vec<(AgentId, Device)>) {
    let quiet = async {
        let mut was_busy = !devices.is_empty();
        while was_busy {
            was_busy = devices.iter().filter(|(_, device)| device.wind_down()).count() > 0;
            async_io::Timer::after(ORPHAN_POLL).await;
        }
    };
    within(2 * STOP_GRACE, quiet).await;
    for (id, device) in devices {
        log::info!("the proxied device {id} is removed");
        device.close();
    }
}

#[cfg(test)]
mod tests {
    use pinch_value::map;

    use super::*;

    #[test]
    fn bad_repeated_and_surplus_ids_are_left_out() {
        let count = |ids: Value| {
            let settings = map! { "proxytype" => "deltaproxy", "ids" => ids };
            wanted(&settings.into(), "hub").len()
        };
        assert_eq!(count(vec!["a", "hub", "a", "..", "b/c", ""].into()), 1);
        assert_eq!(count((0..=PROXIED_DEVICES).collect()), PROXIED_DEVICES);
    }
}
