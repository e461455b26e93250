//! Keeps one proxied device's driver: starts it when it is needed, and ends it if it hangs.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use async_lock::{Mutex, MutexGuard};
use pinch_link::{Signal, now, within};
use pinch_proto::Ticket;
use pinch_value::{Map, Value};

use super::helper::{Helper, Helpers};
use super::own_job::OwnJobs;
use super::pillar::Pillar;
use super::schedule::Schedule;
use crate::helpers::DRIVER_FLAG;
use crate::limits::{DRIVER_CALL, LONGEST_DRIVER_CALL, LONGEST_RESTART, RESTART};

pub struct Driver {
    own_jobs: Rc<OwnJobs>,
    pillar: Rc<Pillar>,
    helpers: Rc<Helpers>,
    schedule: Rc<Schedule>,
    /// Held for the length of a call: a driver takes one at a time.
    process: Mutex<Option<Helper>>,
    /// Its settings or its code have changed since the process started.
    is_stale: Cell<bool>,
    wanted: Signal,
    is_connected: Cell<bool>,
    /// Jobs that an earlier daemon started.
    inherited: RefCell<Vec<Ticket>>,
}

impl Driver {
    pub fn new(
        own_jobs: &Rc<OwnJobs>,
        pillar: &Rc<Pillar>,
        helpers: &Rc<Helpers>,
        schedule: &Rc<Schedule>,
    ) -> Self {
        Self {
            own_jobs: own_jobs.clone(),
            pillar: pillar.clone(),
            helpers: helpers.clone(),
            schedule: schedule.clone(),
            process: Mutex::default(),
            is_stale: Cell::new(false),
            wanted: Signal::default(),
            is_connected: Cell::new(false),
            inherited: RefCell::default(),
        }
    }

    /// `inherited` are the running jobs that an earlier daemon started.
    pub fn open(&self, inherited: Vec<Ticket>) {
        self.inherited.replace(inherited);
        self.schedule.hold(Some(DRIVER_CALL));
        if self.pillar.proxy().truthy() {
            self.restart();
        }
    }

    pub fn restart(&self) {
        self.is_stale.set(true);
        self.wanted.raise();
    }

    pub fn has_connected(&self) {
        self.is_connected.set(true);
    }

    pub async fn keep(self: Rc<Self>) {
        let (mut pause, mut retry_at) = (RESTART, None);
        loop {
            self.wanted.wait_until(retry_at.take()).await;
            if self.is_stale.get() {
                pause = RESTART;
            }
            drop(self.current().await);
            self.is_connected.set(false);
            self.own_jobs.run_internal("proxy.connect").await;
            self.schedule.hold(None);
            if !self.is_connected.get() {
                retry_at = Some(now() + pause);
                pause = LONGEST_RESTART.min(pause * 2);
            }
        }
    }

    /// Waits for a turn with the driver. An outdated one has ended by then, and let go of its device.
    async fn current(&self) -> MutexGuard<'_, Option<Helper>> {
        let mut process = self.process.lock().await;
        if self.is_stale.take()
            && let Some(old) = process.take()
        {
            old.end().await;
        }
        process
    }

    /// Gives what the driver's function returns.
    pub async fn call_for_return(
        &self,
        caller: Option<Ticket>,
        request: Map,
    ) -> Result<Value, String> {
        let missing =
            format!("the driver has no function {}", request.str("fun").unwrap_or_default());
        self.call(caller, request).await?.remove("return").ok_or(missing)
    }

    /// Gives the [driver's reply](crate::helpers), unless that is an error.
    pub async fn call(&self, caller: Option<Ticket>, request: Map) -> Result<Map, String> {
        let config = self.pillar.config_with_proxy();
        if !config.is_proxied() {
            return Err(format!("{} is not a proxied device, so it has no driver", config.id()));
        }
        // A worker repeats a request that a restart has cut, and the driver may have carried it out.
        if caller.is_some_and(|ticket| self.inherited.borrow().contains(&ticket)) {
            return Err("the agent was restarted during this job, and its driver with it".into());
        }
        let seconds = config.proxy().get("call_timeout").and_then(Value::as_float);
        let limit = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        let limit = limit.unwrap_or(DRIVER_CALL).min(LONGEST_DRIVER_CALL);
        let late = |what| {
            format!("the driver {what} in {} ms; see proxy: call_timeout", limit.as_millis())
        };
        let mut kept =
            within(limit, self.current()).await.ok_or_else(|| late("did not come free"))?;
        // The process is put back only once it has answered. Otherwise it is dropped, and so ended.
        let exchange = async {
            let process = match kept.take() {
                Some(process) => process,
                None => self.helpers.start(DRIVER_FLAG, &self.pillar.config_with_proxy()).await?,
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
}
