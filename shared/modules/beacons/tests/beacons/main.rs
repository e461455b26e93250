//! Beacons under a fake clock, on made-up readings and on real folders.

mod inotify;
mod readings;
mod running;

use std::sync::Arc;
use std::time::Duration;

use pinch_beacons::{Beacons, Event, RunCustom};
use pinch_config::Config;
use pinch_runtime::{Cx, Detached, Error, Module, Registry, Result, functions};
use pinch_value::{Map, Value, map};

/// The made-up device keeps its readings in its grains.
fn reading(cx: &Cx, name: &str) -> Result<Value> {
    cx.grains().get(name).cloned().ok_or_else(|| Error::failed(format_args!("no {name}")))
}

functions! {
    /// Made up.
    Volatile "disk.usage" fn usage(cx, _args: String) -> Value { reading(cx, "disks") }

    /// Made up.
    Volatile "status.meminfo" fn meminfo(cx) -> Value { reading(cx, "memory") }

    /// Made up.
    Volatile "status.loadavg" fn loadavg(cx) -> Value { reading(cx, "load") }

    /// Made up.
    Volatile "service.status" fn status(cx, name: String) -> Value { reading(cx, &name) }
}

fn yaml(text: &str) -> Map {
    pinch_yaml::load(text).unwrap().into_map().unwrap()
}

struct Device {
    beacons: Beacons,
    cx: Cx,
    now: Duration,
}

impl Device {
    fn new(config: &str) -> Self {
        Self::with_custom(config, None)
    }

    fn with_custom(config: &str, custom: Option<RunCustom>) -> Self {
        let (beacons, errors) = Beacons::new(&yaml(config), custom);
        assert_eq!(errors, []);
        let (config, registry) =
            (Config::from(map! { "id" => "pi" }), Registry(&[&[Module::Functions(FUNCTIONS)]]));
        let cx = Cx::new(config, Arc::default(), registry, Arc::new(Detached), None);
        Self { beacons, cx, now: Duration::ZERO }
    }

    /// Polls a second after the last time.
    fn tick(&mut self) -> Vec<Event> {
        self.now += Duration::from_secs(1);
        self.beacons.poll(&self.cx, self.now)
    }

    fn tick_with(&mut self, readings: &str) -> Vec<Event> {
        self.cx.set_grains(yaml(readings));
        self.tick()
    }
}

fn event(tag: &str, data: &str) -> Event {
    let mut data = yaml(data);
    data.insert("id", "pi");
    Event { tag: tag.into(), data }
}
