//! Keeps the pillar, users' grains and the mine current, and runs `startup_states`.

use std::rc::Rc;
use std::time::Duration;

use pinch_config::key;
use pinch_link::now;
use pinch_runtime::args;
use pinch_value::{Map, Value};

use super::own_job::{self, run_internal};
use crate::daemon::device::Device;
use crate::limits::{PILLAR_RETRIES, PILLAR_RETRY};

fn is_masterless(device: &Device) -> bool {
    device.config.is_masterless()
}

fn can_ask(device: &Device) -> bool {
    is_masterless(device) || device.uplink.borrow().is_some()
}

pub async fn keep_pillar(device: Rc<Device>) {
    let (automation, mut is_first) = (&device.automation, true);
    if pinch_custom::is_synced(&device.config, pinch_custom::Kind::Grains, None) {
        let owner = device.clone();
        device.spawn(async move { run_internal(&owner, "saltutil.refresh_grains").await });
    }
    if is_masterless(&device) {
        automation.pillar_is_stale.raise();
    }
    let (mut failures, mut retry_at) = (0, None);
    loop {
        automation.pillar_is_stale.wait_until(retry_at.take()).await;
        if !can_ask(&device) {
            continue;
        }
        automation.pillar_came.set(false);
        run_internal(&device, "saltutil.refresh_pillar").await;
        if std::mem::take(&mut is_first) {
            start_states(&device);
        }
        if automation.pillar_came.get() || failures == PILLAR_RETRIES {
            failures = 0;
        } else {
            retry_at = Some(now() + PILLAR_RETRY * (1 << failures));
            failures += 1;
        }
    }
}

fn start_states(device: &Device) {
    let config = &device.config;
    let (function, args) = match config.startup_states() {
        "highstate" => ("state.highstate", args![]),
        "sls" => ("state.sls", args![config.get(key::sls_list)]),
        "top" => ("state.top", args![config.get(key::top_file)]),
        _ => return,
    };
    if let Err(why) = own_job::start(device, function, args, Map::new()) {
        log::warn!("startup_states: {why}");
    }
}

pub async fn keep_mine(device: Rc<Device>) {
    let (config, mut next) = (&device.config, None);
    let interval = Duration::from_secs(60 * config.mine_interval().min(u32::MAX.into()));
    loop {
        device.automation.mine_is_stale.wait_until(next.take()).await;
        let in_pillar =
            device.automation.pillar.borrow().get("mine_functions").is_some_and(Value::truthy);
        if config.mine_enabled()
            && (in_pillar || !config.mine_functions().is_empty())
            && can_ask(&device)
        {
            run_internal(&device, "mine.update").await;
            next = Some(now() + interval);
        }
    }
}
