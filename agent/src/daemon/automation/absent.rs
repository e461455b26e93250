//! Stands in for the schedule and beacons in an agent that is built without the `states` feature.

use std::rc::Rc;

use pinch_config::{Config, Name, key};
use pinch_proto::Ticket;
use pinch_proto::fleet::Welcome;
use pinch_value::{Map, Value};

use crate::daemon::environment::Environment;
use crate::daemon::events::Events;
use crate::daemon::grains::Grains;
use crate::daemon::jobs::Jobs;
use crate::daemon::tasks::Tasks;
use crate::daemon::uplink::Uplink;

pub struct Automation(Config, Rc<Jobs>);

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

pub fn is_listed(_: &Map) -> bool {
    true
}

impl Automation {
    pub fn new(
        config: &Config,
        _: &Tasks,
        _: &Rc<Uplink>,
        _: &Rc<Grains>,
        _: &Rc<Environment>,
        jobs: &Rc<Jobs>,
        _: &Rc<Events>,
    ) -> Self {
        Self(config.clone(), jobs.clone())
    }

    pub fn open(&self) {
        warn(&|key| self.0.get(key).truthy());
    }

    pub fn welcomed(&self, _: &Welcome) {}

    pub fn in_turn(&self, _: Ticket, launch: impl FnOnce()) {
        launch();
    }

    pub fn finished(&self, _: Ticket) {}

    pub fn refresh_pillar(&self) {}

    pub fn proxied_config(&self) -> Option<Config> {
        None
    }

    pub async fn answer(
        &self,
        _: Option<Ticket>,
        name: &str,
        args: Map,
    ) -> Option<Result<Value, String>> {
        (name == "pillar.refresh").then(|| {
            warn(&|key| args.contains(key.as_str()));
            if !args.contains("_errors") {
                self.1.follow_blackout(&args);
            }
            Ok(Value::Null)
        })
    }
}
