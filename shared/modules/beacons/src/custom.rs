//! Users' own beacons, from `_beacons`.

use std::time::Duration;

use pinch_runtime::{Cx, Result, fail};
use pinch_value::Value;

use crate::settings::items;
use crate::source::{Findings, Source};

/// Calls `beacon(config)` in the named module, which returns a list of mappings.
pub type RunCustom = fn(cx: &Cx, module: &str, config: &Value) -> Result<Value>;

pub(crate) struct Custom {
    run: RunCustom,
    module: String,
    config: Value,
}

impl Custom {
    pub(crate) fn new(run: RunCustom, module: &str, config: &Value) -> Self {
        // As in Salt, a module does not see the settings that decide when it is called.
        let is_timing = |item: &&Value| {
            let keys = ["interval", "disable_during_state_run", "enabled"];
            item.as_map()
                .is_some_and(|map| map.len() == 1 && keys.iter().any(|key| map.contains(key)))
        };
        let config = items(config).iter().filter(|item| !item.is_null() && !is_timing(item));
        Self { run, module: module.into(), config: config.collect() }
    }
}

impl Source for Custom {
    fn read(&mut self, cx: &Cx, _: Duration, found: &mut Findings) -> Result<()> {
        let events = match (self.run)(cx, &self.module, &self.config)? {
            Value::Null => Vec::new(),
            Value::List(events) => events,
            other => fail!("{} returned {}, not a list", self.module, other.kind()),
        };
        for event in events {
            let Value::Map(mut data) = event else {
                fail!("{} returned {} as an event, not a mapping", self.module, event.kind());
            };
            let tag = data.remove("tag").map(|tag| tag.to_string()).unwrap_or_default();
            found.add(&tag, data);
        }
        Ok(())
    }
}
