//! Stands in for the schedule and beacons in an agent that is built without the `states` feature.

use std::rc::Rc;

use pinch_config::{Name, key};
use pinch_proto::fleet::Welcome;
use pinch_proto::{Payload, Ticket};
use pinch_value::{Map, Value};

use super::device::Device;
pub use super::spawn::launch;

#[derive(Default)]
pub struct Automation {}

fn warn(is_set: &dyn Fn(Name) -> bool) {
    for key in [key::schedule, key::beacons, key::mine_functions, key::startup_states, key::proxy] {
        if is_set(key) {
            log::warn!(
                "{} is ignored: this agent is built without the states feature",
                key.as_str()
            );
        }
    }
}

pub fn open(device: &Rc<Device>) {
    warn(&|key| device.config.get(key).truthy());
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
    warn(&|key| args.contains(key.as_str()));
    Ok(Value::Null)
}
