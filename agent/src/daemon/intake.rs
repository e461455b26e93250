//! Takes a job from the master: answers it on the spot, or gives it to the job table.

use std::rc::Rc;
use std::sync::Arc;

use pinch_config::Config;
use pinch_proto::fleet::{Start, ToMaster};
use pinch_proto::limits::{ABOUT_BYTES, WHOLE_RETURN_BYTES};
use pinch_proto::{Fault, Lane, Message, Window};
use pinch_runtime::{Class, Cx, Detached, Returned};
use pinch_value::pack::pack;
use pinch_value::{Value, map};

use super::grains::Grains;
use super::jobs::Jobs;
use super::uplink::Uplink;
use crate::jobs::Order;
use crate::worker::task::Task;

pub struct Intake {
    config: Config,
    grains: Rc<Grains>,
    jobs: Rc<Jobs>,
    uplink: Rc<Uplink>,
}

impl Intake {
    pub fn new(config: &Config, grains: Rc<Grains>, jobs: Rc<Jobs>, uplink: Rc<Uplink>) -> Self {
        Self { config: config.clone(), grains, jobs, uplink }
    }

    pub fn start(&self, start: &Start, payload: &[u8]) -> Result<(), Fault> {
        let class = pinch_catalog::registry(&self.config).class(&self.config, &start.function);
        // A health check is a command, whatever the function is.
        let task = (class != Class::Durable && payload.len() <= ABOUT_BYTES)
            .then(|| Task::unpack(payload).ok().filter(|task| task.health.is_none()))
            .flatten();
        let durable = task.is_none();
        if let Some(task) = task.filter(|_| class == Class::Instant)
            && let Some((retcode, packed)) = self.answer(start, task)
        {
            let answer = ToMaster::Answer { jid: start.jid, retcode };
            self.uplink.send(Lane::Urgent, Message::new(&answer).with(packed));
            return Ok(());
        }
        let function = start.function.clone();
        let about = pack(&map! { "fun" => &function }.into()).unwrap_or_default();
        self.jobs.edit().start(start, Order { function, payload: payload.into(), durable, about })
    }

    /// Tells the master to come back with a job whose window is closed, and says whether it was.
    pub fn put_off(&self, start: &Start, window: Window) -> Result<bool, Fault> {
        let Some(seconds) = window.opens_in(second_of_day(start)) else { return Ok(false) };
        self.jobs.edit().put_off(start.jid, seconds).map(|()| true)
    }

    /// Runs an instant function. `None` if its return is too large, and needs a worker after all.
    fn answer(&self, start: &Start, task: Task) -> Option<(i32, Vec<u8>)> {
        let (grains, jid) = (self.grains.map(), Some(start.jid.to_string()));
        let registry = pinch_catalog::registry(&self.config);
        let cx = Cx::new(
            self.jobs.with_blackout(&self.config).unwrap_or_else(|| self.config.clone()),
            grains,
            registry,
            Arc::new(Detached),
            jid,
        );
        let returned = cx
            .permitting_job(&start.function)
            .and_then(|cx| cx.call_with_code(&start.function, task.args));
        let returned = returned.unwrap_or_else(|error| Returned {
            value: Value::Str(error.as_return(&start.function)),
            retcode: 1,
        });
        let packed = pack(&returned.value).ok().filter(|it| it.len() <= WHOLE_RETURN_BYTES)?;
        Some((returned.retcode, packed))
    }
}

/// By the device's clock and time zone. A clock that is over a day behind the master's has not been
/// set since the boot, so the master's stands in for it.
fn second_of_day(start: &Start) -> u32 {
    let (own, day) = (pinch_os::clock::local_now(), i64::from(Window::DAY));
    let sent = (start.jid.0.saturating_add(start.age) / 1_000_000) as i64;
    let behind = sent - own.timestamp().as_second();
    let [hour, minute, second] = [own.hour(), own.minute(), own.second()].map(i64::from);
    ((hour * 3600 + minute * 60 + second + if behind > day { behind } else { 0 }) % day) as u32
}
