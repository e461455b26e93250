//! The device's grains, as functions read them and as the master and the workers are sent them.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use pinch_config::Config;
use pinch_proto::fleet::ToMaster;
use pinch_proto::limits::GRAINS_BYTES;
use pinch_proto::{Lane, Message, Payload};
use pinch_value::Map;
use pinch_value::pack::pack;

use super::uplink::Uplink;

pub struct Grains {
    config: Config,
    uplink: Rc<Uplink>,
    map: RefCell<Arc<Map>>,
    packed: RefCell<Payload>,
}

impl Grains {
    pub fn collect(config: &Config, uplink: Rc<Uplink>) -> Result<Self, String> {
        let (map, packed) = Default::default();
        let grains = Self { config: config.clone(), uplink, map, packed };
        grains.refresh().map(|()| grains)
    }

    /// Collects them again, and sends them to the master if they differ.
    pub fn refresh(&self) -> Result<(), String> {
        let map = pinch_modules::grains::collect(&self.config);
        let packed = pack(&map.clone().into()).map_err(|error| format!("the grains: {error}"))?;
        if packed.len() > GRAINS_BYTES {
            return Err(format!(
                "the grains take {} bytes; the limit is {GRAINS_BYTES}",
                packed.len()
            ));
        }
        self.map.replace(Arc::new(map));
        if self.packed.replace(packed.into()) != self.packed() {
            self.send();
        }
        Ok(())
    }

    pub fn send(&self) {
        self.uplink.send(Lane::Ordered, Message::new(&ToMaster::Grains).with(self.packed()));
    }

    pub fn map(&self) -> Arc<Map> {
        self.map.borrow().clone()
    }

    pub fn packed(&self) -> Payload {
        self.packed.borrow().clone()
    }
}
