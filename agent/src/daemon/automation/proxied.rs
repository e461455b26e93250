//! The devices that one agent fronts. Each is a [`Device`] like any other, in this same process.

use std::cell::OnceCell;
use std::rc::Rc;
use std::time::Duration;

use pinch_config::{Name, key};
use pinch_link::{Signal, now, within};
use pinch_proto::AgentId;
use pinch_value::{Map, Value};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use smol::lock::{Mutex, Semaphore, SemaphoreGuard};

use super::{driver, own_job, schedule};
use crate::daemon::device::Device;
use crate::daemon::spawn;
use crate::jobs::Launch;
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

#[derive(Default)]
pub struct Proxied {
    /// Raised when the list of devices may have changed.
    pub changed: Signal,
    /// Set for a device that another fronts.
    places: OnceCell<Places>,
}

/// Places for workers. A device has few, so one that hangs cannot take those of the others.
struct Places {
    own: Pool,
    shared: Rc<Pool>,
}

/// A semaphore alone lets a newcomer take a place before the waiter that it has woken, and busy
/// devices would keep theirs for ever. So takers queue for a turn first.
struct Pool {
    turn: Mutex<()>,
    free: Semaphore,
}

impl Pool {
    fn new(places: usize) -> Self {
        Self { turn: Mutex::new(()), free: Semaphore::new(places) }
    }

    async fn acquire(&self) -> SemaphoreGuard<'_> {
        let _turn = self.turn.lock().await;
        self.free.acquire().await
    }
}

fn wanted(settings: &Value, host: &AgentId) -> Vec<AgentId> {
    let is_control = settings.get("proxytype").and_then(Value::as_str) == Some("deltaproxy");
    let Some(listed) = settings.get("ids").filter(|_| is_control) else { return Vec::new() };
    let mut ids = Vec::new();
    for id in listed.as_list().unwrap_or(std::slice::from_ref(listed)) {
        match id.to_string().parse() {
            Err(why) => log::error!("proxy: ids: {why}"),
            Ok(id) if id == *host || ids.contains(&id) => {}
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

pub async fn keep(host: Rc<Device>) {
    let proxied = &host.automation.proxied;
    // A device that is fronted fronts no others.
    if proxied.places.get().is_some() {
        return;
    }
    let (shared, mut devices) = (Rc::new(Pool::new(PROXIED_WORKERS)), Vec::<Rc<Device>>::new());
    loop {
        let (ids, mut retry_at) = (wanted(&driver::settings(&host), &host.id), None);
        let unwanted: Vec<_> = devices.extract_if(.., |device| !ids.contains(&device.id)).collect();
        remove(&unwanted).await;
        drop(unwanted);
        for id in &ids {
            if devices.iter().any(|device| device.id == *id) {
                continue;
            }
            match add(&host, id, &shared) {
                Ok(device) => devices.push(device),
                Err(why) => {
                    log::error!("the proxied device {id} is not started: {why}");
                    retry_at = Some(now() + LONGEST_RESTART);
                }
            }
            // Making a key waits for the disk, so the others get their turn in between.
            smol::Timer::after(Duration::from_millis(1)).await;
        }
        proxied.changed.wait_until(retry_at).await;
    }
}

fn add(host: &Device, id: &AgentId, shared: &Rc<Pool>) -> Result<Rc<Device>, String> {
    allow_more_files();
    let mut config = host.config.for_proxied(id.as_str());
    HOSTS_OWN.into_iter().for_each(|key| config.set(key, Map::new()));
    // A new device does not trust the first master it sees, but those that its host does.
    config.set(
        key::master_finger,
        host.trust.borrow().keys().iter().map(ToString::to_string).collect::<Value>(),
    );
    config.set(key::enrol_token, host.trust.borrow().token(&host.config));
    config.set(key::process_count_max, WORKERS_PER_PROXIED - 1);
    let device = Device::new(config, host.executor.clone())?;
    let places = Places { own: Pool::new(WORKERS_PER_PROXIED), shared: shared.clone() };
    device.automation.proxied.places.get_or_init(|| places);
    device.open();
    Ok(device)
}

fn allow_more_files() {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let wanted = maximum.map_or(PROXIED_FILES, |maximum| maximum.min(PROXIED_FILES));
    if current.is_some_and(|current| current < wanted) {
        let _ = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), maximum });
    }
}

/// Stops the devices' jobs, and lets them say so. Their keys and unsent results stay on disk.
async fn remove(devices: &[Rc<Device>]) {
    let is_busy = |device: &Rc<Device>| {
        schedule::hold(device, Some(LONGEST_RESTART));
        let mut jobs = device.jobs.borrow_mut();
        let tickets: Vec<_> =
            jobs.iter().filter(|it| !it.is_finished()).map(|it| it.ticket).collect();
        tickets.iter().for_each(|ticket| jobs.stop(*ticket, now()));
        device.changed.raise();
        !tickets.is_empty() || !device.workers.borrow().is_empty()
    };
    let quiet = async {
        let mut was_busy = !devices.is_empty();
        while was_busy {
            was_busy = devices.iter().filter(|device| is_busy(device)).count() > 0;
            smol::Timer::after(ORPHAN_POLL).await;
        }
    };
    within(2 * STOP_GRACE, quiet).await;
    for device in devices {
        log::info!("the proxied device {} is removed", device.id);
        device.close();
    }
}

/// Starts a job's worker, once there is a place for it.
pub fn launch(device: &Rc<Device>, launch: Launch) {
    if device.automation.proxied.places.get().is_none() {
        return spawn::launch(device, launch);
    }
    let (owner, ticket) = (device.clone(), launch.assignment.ticket);
    let end = own_job::end_of(device, ticket);
    device.spawn(async move {
        let Some(places) = owner.automation.proxied.places.get() else { return };
        let _own = places.own.acquire().await;
        let _shared = places.shared.acquire().await;
        if owner.jobs.borrow_mut().end_if_stopping(ticket) {
            return owner.changed.raise();
        }
        spawn::launch(&owner, launch);
        end.await;
    });
}

#[cfg(test)]
mod tests {
    use pinch_value::map;

    use super::*;

    #[test]
    fn bad_repeated_and_surplus_ids_are_left_out() {
        let count = |ids: Value| {
            let settings = map! { "proxytype" => "deltaproxy", "ids" => ids };
            wanted(&settings.into(), &"hub".parse().unwrap()).len()
        };
        assert_eq!(count(vec!["a", "hub", "a", "..", "b/c", ""].into()), 1);
        assert_eq!(count((0..=PROXIED_DEVICES).collect()), PROXIED_DEVICES);
    }
}
