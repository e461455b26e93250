//! Keeps one proxied device's driver: starts it when it is needed, and ends it if it hangs.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use pinch_config::{Config, key};
use pinch_link::{Signal, now, within};
use pinch_proto::Ticket;
use pinch_value::{Map, Value};
use smol::lock::Mutex;

use super::helper::Helper;
use super::own_job::run_internal;
use super::schedule;
use crate::daemon::device::Device;
use crate::helpers::DRIVER_FLAG;
use crate::limits::{DRIVER_CALL, LONGEST_DRIVER_CALL, LONGEST_RESTART, RESTART};

#[derive(Default)]
pub struct Driver {
    /// Held for the length of a call: a driver takes one at a time.
    process: Mutex<Option<Helper>>,
    /// Its settings or its code have changed since the process started.
    is_stale: Cell<bool>,
    wanted: Signal,
    pub is_connected: Cell<bool>,
    /// Jobs that an earlier daemon started.
    inherited: RefCell<Vec<Ticket>>,
}

/// The device's `proxy` mapping: its pillar's, or else its config's.
pub fn settings(device: &Device) -> Value {
    device.automation.pillar.borrow().get("proxy").unwrap_or(device.config.get(key::proxy)).clone()
}

/// The config that a device's own processes get.
pub fn with_settings(device: &Device) -> Config {
    let mut config = device.config.clone();
    if config.is_proxied() {
        config.set(key::proxy, settings(device));
    }
    config
}

pub fn open(device: &Rc<Device>) {
    let inherited =
        device.jobs.borrow().iter().filter(|it| it.is_running()).map(|it| it.ticket).collect();
    device.automation.driver.inherited.replace(inherited);
    schedule::hold(device, Some(DRIVER_CALL));
    if settings(device).truthy() {
        restart(device);
    }
    device.spawn(keep(device.clone()));
}

pub fn restart(device: &Device) {
    device.automation.driver.is_stale.set(true);
    device.automation.driver.wanted.raise();
}

async fn keep(device: Rc<Device>) {
    let driver = &device.automation.driver;
    let (mut pause, mut retry_at) = (RESTART, None);
    loop {
        driver.wanted.wait_until(retry_at.take()).await;
        if driver.is_stale.get() {
            pause = RESTART;
        }
        drop(current(driver).await);
        driver.is_connected.set(false);
        run_internal(&device, "proxy.connect").await;
        schedule::hold(&device, None);
        if !driver.is_connected.get() {
            retry_at = Some(now() + pause);
            pause = LONGEST_RESTART.min(pause * 2);
        }
    }
}

/// Waits for a turn with the driver. An outdated one has ended by then, and let go of its device.
async fn current(driver: &Driver) -> smol::lock::MutexGuard<'_, Option<Helper>> {
    let mut process = driver.process.lock().await;
    if driver.is_stale.take()
        && let Some(old) = process.take()
    {
        old.end().await;
    }
    process
}

/// Gives the [driver's reply](crate::helpers), unless that is an error.
pub async fn call(device: &Device, caller: Option<Ticket>, request: Map) -> Result<Map, String> {
    let (driver, config) = (&device.automation.driver, with_settings(device));
    if !config.is_proxied() {
        return Err(format!("{} is not a proxied device, so it has no driver", device.id));
    }
    // A worker repeats a request that a restart has cut, and the driver may have carried it out.
    if caller.is_some_and(|ticket| driver.inherited.borrow().contains(&ticket)) {
        return Err("the agent was restarted during this job, and its driver with it".into());
    }
    let seconds = config.proxy().get("call_timeout").and_then(Value::as_float);
    let limit = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let limit = limit.unwrap_or(DRIVER_CALL).min(LONGEST_DRIVER_CALL);
    let late =
        |what| format!("the driver {what} in {} ms; see proxy: call_timeout", limit.as_millis());
    let mut kept = within(limit, current(driver)).await.ok_or_else(|| late("did not come free"))?;
    // The process is put back only once it has answered. Otherwise it is dropped, and so ended.
    let exchange = async {
        let process = match kept.take() {
            Some(process) => process,
            None => Helper::start(device, DRIVER_FLAG, &with_settings(device)).await?,
        };
        process.send(request).await?;
        let reply = process.receive().await?;
        *kept = Some(process);
        std::io::Result::Ok(reply)
    };
    let reply = within(limit, exchange).await.ok_or_else(|| late("gave no answer"))?;
    let reply = reply.map_err(|error| format!("the driver's process failed: {error}"))?;
    reply.get("error").map(Value::to_string).map_or(Ok(reply), Err)
}
