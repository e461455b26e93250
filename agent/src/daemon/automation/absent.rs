//! Stands in for the schedule and beacons in an agent that is built without the `states` feature.

use std::rc::Rc;

use pinch_proto::fleet::Welcome;
use pinch_proto::{Payload, Ticket};
use pinch_value::{Map, Value};

use super::device::Device;
pub use super::spawn::launch;

#[derive(Default)]
pub struct Automation {}

fn warn(is_set: &dyn Fn(&str) -> bool) {
    for key in ["schedule", "beacons", "mine_functions", "startup_states", "proxy"] {
        if is_set(key) {
            log::warn!("{key} is ignored: this agent is built without the states feature");
        }
    }
}

pub fn open(device: &Rc<Device>) {
    warn(&|key| device.config.flag(key));
}

pub fn welcomed(_: &Device, _: &Welcome) {}

pub fn finished(_: &Device, _: Ticket) {}

pub fn refresh_pillar(_: &Device) {}

pub fn is_listed(_: &Map) -> bool {
    true
}

pub fn packed_config(device: &Device) -> Payload {
    device.packed_config.clone()
}

pub async fn answer(
    _: &Rc<Device>,
    _: Option<Ticket>,
    name: &str,
    args: Map,
) -> Result<Value, String> {
    if name != "pillar.refresh" {
        return Err(super::services::unknown(name));
    }
    warn(&|key| args.contains(key));
    Ok(Value::Null)
}
