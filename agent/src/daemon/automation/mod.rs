//! What a device does unasked: its schedule, its beacons, the devices that it fronts, and the
//! refreshes that keep its pillar and mine current.
//!
//! A device with none of them runs one worker when it connects, to fetch its pillar. After that it
//! has no process, no timer and nothing on disk for them.

mod beacons;
mod clock;
mod driver;
mod helper;
pub mod own_job;
mod proxied;
mod refresh;
mod schedule;

use std::cell::{Cell, RefCell};
use std::path::PathBuf;
use std::rc::Rc;

use pinch_link::Signal;
use pinch_proto::fleet::Welcome;
use pinch_proto::{Payload, Ticket};
use pinch_runtime::saved;
use pinch_value::pack::pack;
use pinch_value::{Map, Value};

use super::device::Device;
use crate::jobs::Launch;

#[derive(Default)]
pub struct Automation {
    /// The keys of the last sound pillar that concern the daemon.
    pillar: RefCell<Map>,
    /// Raised to have the pillar fetched.
    pillar_is_stale: Signal,
    pillar_came: Cell<bool>,
    has_had_pillar: Cell<bool>,
    mine_is_stale: Signal,
    clock: clock::Witness,
    own_jobs: own_job::Watched,
    schedule: schedule::Schedule,
    beacons: beacons::Beacons,
    driver: driver::Driver,
    proxied: proxied::Proxied,
}

fn pillar_path(device: &Device) -> PathBuf {
    device.config.state_dir().join("pillar-duties")
}

/// Call it once the job table has recovered.
pub fn open(device: &Rc<Device>) {
    let pillar = saved::load(&pillar_path(device)).and_then(Value::into_map);
    device.automation.pillar.replace(pillar.unwrap_or_default());
    pinch_automation::SCHEDULE.start_afresh(&device.config);
    pinch_automation::BEACONS.start_afresh(&device.config);
    for (ticket, name) in own_job::adopt(device) {
        schedule::adopt(device, ticket, name);
    }
    if device.config.is_proxied() {
        driver::open(device);
    }
    reload(device);
    device.spawn(beacons::keep(device.clone()));
    device.spawn(proxied::keep(device.clone()));
    device.spawn(refresh::keep_pillar(device.clone()));
    device.spawn(refresh::keep_mine(device.clone()));
}

pub fn welcomed(device: &Device, welcome: &Welcome) {
    device.automation.clock.hear(welcome.clock_seconds);
    device.automation.schedule.changed.raise();
    // A refresh may have been missed while the link was down.
    device.automation.pillar_is_stale.raise();
}

pub fn refresh_pillar(device: &Device) {
    device.automation.pillar_is_stale.raise();
}

pub fn launch(device: &Rc<Device>, launch: Launch) {
    device.automation.beacons.jobs_changed.raise();
    proxied::launch(device, launch);
}

pub fn finished(device: &Device, ticket: Ticket) {
    device.automation.beacons.jobs_changed.raise();
    own_job::finished(device, ticket);
}

/// Whether `saltutil.running` shows a job with this description.
pub fn is_listed(job: &Map) -> bool {
    !job.contains(own_job::UNLISTED)
}

/// The config for a worker.
pub fn packed_config(device: &Device) -> Payload {
    let with_settings = || pack(&driver::with_settings(device).map().clone().into()).ok();
    let packed = device.config.is_proxied().then(with_settings).flatten();
    packed.map_or_else(|| device.packed_config.clone(), Into::into)
}

pub async fn answer(
    device: &Rc<Device>,
    caller: Option<Ticket>,
    name: &str,
    args: Map,
) -> Result<Value, String> {
    let job = args.str("name").unwrap_or_default();
    match name {
        "pillar.in_force" => return Ok(device.automation.pillar.borrow().clone().into()),
        "schedule.status" => return Ok(schedule::status(device, job).into()),
        "schedule.run" => schedule::run_now(device, job)?,
        "pillar.refresh" => take_pillar(device, args),
        "duties.reload" => reload(device),
        "modules.changed" => restart_helpers(device, &args),
        "proxy.connected" => device.automation.driver.is_connected.set(true),
        "proxy.try" => return driver::call(device, caller, args).await.map(Value::from),
        "proxy.call" => {
            let missing =
                format!("the driver has no function {}", args.str("fun").unwrap_or_default());
            return driver::call(device, caller, args).await?.remove("return").ok_or(missing);
        }
        _ => return Err(super::services::unknown(name)),
    }
    Ok(Value::Null)
}

fn reload(device: &Rc<Device>) {
    schedule::reload(device);
    beacons::reload(device);
}

/// `changed` says of each kind of module whether a sync has changed it.
fn restart_helpers(device: &Device, changed: &Map) {
    if changed.get("beacons").is_some_and(Value::truthy) {
        device.automation.beacons.restart.raise();
    }
    if changed.get("proxy").is_some_and(Value::truthy) {
        driver::restart(device);
    }
}

fn take_pillar(device: &Rc<Device>, pillar: Map) {
    let automation = &device.automation;
    // A slip on the master must not cost the device its schedule.
    if pillar.contains("_errors") {
        return log::warn!("{}: the pillar has errors, so the last one stays in force", device.id);
    }
    automation.pillar_came.set(true);
    let is_first = !automation.has_had_pillar.replace(true);
    automation.mine_is_stale.raise();
    let before = automation.pillar.replace(pillar.clone());
    automation.proxied.changed.raise();
    if device.config.is_proxied() && (before.get("proxy") != pillar.get("proxy") || is_first) {
        driver::restart(device);
    }
    if before == pillar {
        return;
    }
    let [before, after] = [before, pillar].map(|mut pillar| {
        // A device's passwords stay off the disk unless the whole pillar may be there.
        if !device.config.minion_pillar_cache() {
            pillar.remove("proxy");
        }
        pillar
    });
    if before != after {
        saved::save_or_warn(&pillar_path(device), &after.into());
    }
    reload(device);
}
