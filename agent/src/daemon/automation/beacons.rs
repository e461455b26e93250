//! Keeps the beacons' process going while there are beacons, and passes its events on.

use std::cell::RefCell;
use std::io;
use std::rc::Rc;

use pinch_config::key;
use pinch_link::{Signal, now};
use pinch_value::{Map, Value, map};
use smol::future;

use super::helper::Helper;
use super::own_job;
use crate::daemon::device::Device;
use crate::helpers::BEACONS_FLAG;
use crate::limits::{LONGEST_RESTART, RESTART};

#[derive(Default)]
pub struct Beacons {
    settings: RefCell<Map>,
    /// Raised to have the process started afresh.
    pub restart: Signal,
    /// Raised when a job starts or ends.
    pub jobs_changed: Signal,
}

pub fn reload(device: &Device) {
    let beacons = &device.automation.beacons;
    let settings =
        pinch_automation::BEACONS.merged(&device.config, &device.automation.pillar.borrow());
    if beacons.settings.replace(settings.clone()) != settings {
        beacons.restart.raise();
    }
}

pub async fn keep(device: Rc<Device>) {
    let beacons = &device.automation.beacons;
    let (mut pause, mut retry_at) = (RESTART, None);
    loop {
        beacons.restart.wait_until(retry_at.take()).await;
        if beacons.settings.borrow().is_empty() {
            continue;
        }
        let began = now();
        let replaced = async {
            beacons.restart.wait().await;
            beacons.restart.raise();
            Ok(())
        };
        let ended = future::or(replaced, watch(&device)).await;
        if ended.is_ok() || now() - began > LONGEST_RESTART {
            pause = RESTART;
        }
        if let Err(error) = ended {
            let (id, seconds) = (&device.id, pause.as_secs());
            log::warn!(
                "{id}: the beacons' process has ended ({error}); it starts again in {seconds} s"
            );
            retry_at = Some(now() + pause);
            pause = LONGEST_RESTART.min(pause * 2);
        }
    }
}

/// Ends well when there is nothing left to watch.
async fn watch(device: &Rc<Device>) -> io::Result<()> {
    let mut config = super::driver::with_settings(device);
    config.set(key::beacons, device.automation.beacons.settings.borrow().clone());
    let process = Helper::start(device, BEACONS_FLAG, &config).await?;
    future::or(pass_events(device, &process), tell_of_state_runs(device, &process)).await
}

async fn pass_events(device: &Rc<Device>, process: &Helper) -> io::Result<()> {
    let mut last_fault = None;
    loop {
        let mut event = process.receive().await?;
        let Some(data) = event.remove("data").and_then(Value::into_map) else { return Ok(()) };
        let fault = device.send_event(event.str("tag").unwrap_or_default(), data).err();
        if let (Some(fault), None) = (&fault, &last_fault) {
            log::warn!("{}: beacons' events are dropped: {fault}", device.id);
        }
        last_fault = fault;
        future::yield_now().await;
    }
}

async fn tell_of_state_runs(device: &Device, process: &Helper) -> io::Result<()> {
    let is_state_run =
        |about: &[u8]| own_job::about(about).str("fun").is_some_and(|it| it.starts_with("state."));
    let mut told = None;
    loop {
        let runs =
            device.jobs.borrow().iter().any(|job| job.is_running() && is_state_run(&job.about));
        if told.replace(runs) != Some(runs) {
            process.send(map! { "state_run" => runs }).await?;
        }
        device.automation.beacons.jobs_changed.wait().await;
    }
}
