//! One identity and all that is its own: config, grains, job table, link and workers.

use std::cell::{Cell, RefCell};
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;

use async_channel::{Receiver, Sender};
use pinch_config::Config;
use pinch_link::{Connection, Signal, key_file, now};
use pinch_os::session;
use pinch_proto::fleet::{Start, ToMaster};
use pinch_proto::keys::SecretKey;
use pinch_proto::limits::{ABOUT_BYTES, GRAINS_BYTES, WHOLE_RETURN_BYTES};
use pinch_proto::{AgentId, Fault, Lane, Message, Payload, Ticket};
use pinch_runtime::{Class, Cx, Detached, Returned};
use pinch_value::pack::pack;
use pinch_value::{Map, Value, map};
use rustix::process::Signal as Kind;
use smol::LocalExecutor;

use super::automation::{self, Automation};
use super::environment::Environment;
use super::events::Events;
use super::relay::Relay;
use super::trust::Trust;
use super::{identity, local, outbox_folder, uplink};
use crate::jobs::{Effect, JobTable, Order, Settings};
use crate::limits::DURABLE_WORKERS;
use crate::outbox::Folder;
use crate::worker::task::Task;

/// Grains as functions read them, and as the master and the workers are sent them.
#[derive(Clone, Default)]
pub struct Grains {
    pub map: Arc<Map>,
    pub packed: Payload,
}

pub struct Device {
    pub id: AgentId,
    pub key: SecretKey,
    pub config: Config,
    pub packed_config: Payload,
    pub trust: RefCell<Trust>,
    pub grains: RefCell<Grains>,
    pub jobs: RefCell<JobTable<Folder>>,
    #[cfg_attr(not(feature = "states"), expect(dead_code))]
    pub automation: Automation,
    pub environment: Environment,
    pub relay: RefCell<Relay>,
    pub events: Events,
    /// Set from the master's welcome until the connection ends.
    pub uplink: RefCell<Option<Rc<Connection>>>,
    pub workers: RefCell<Vec<(Ticket, Rc<Connection>)>>,
    /// Raised after any input to the job table or the relay.
    pub changed: Signal,
    /// Raised when the master has been asked something, so that silence is noticed sooner.
    pub expecting: Signal,
    was_expecting: Cell<bool>,
    /// Raised when a job ends or the master says something, heartbeats apart.
    pub has_worked: Signal,
    pub executor: Rc<LocalExecutor<'static>>,
    /// Closed to end every task of this device.
    closing: (Sender<()>, Receiver<()>),
}

impl Device {
    pub fn new(config: Config, executor: Rc<LocalExecutor<'static>>) -> Result<Rc<Self>, String> {
        let wanted_workers = config.process_count_max().unwrap_or_default() as usize;
        let settings = Settings {
            durable_workers: Some(wanted_workers)
                .filter(|count| (1..DURABLE_WORKERS).contains(count))
                .unwrap_or(DURABLE_WORKERS),
            outbox_bytes: config.outbox_size(),
            grace: config.outbox_grace(),
        };
        let seed = u64::from_le_bytes(pinch_link::random());
        let packed_config = pack(&config.map().clone().into());
        let device = Rc::new(Self {
            id: identity::id(&config)?,
            key: key_file::read_or_create(&config.pki_dir().join("agent.key"))?,
            packed_config: packed_config.map_err(|error| format!("the config: {error}"))?.into(),
            trust: RefCell::new(Trust::load(&config)?),
            grains: RefCell::default(),
            jobs: RefCell::new(JobTable::new(outbox_folder(&config), settings, seed, now())),
            automation: Automation::default(),
            environment: Environment::default(),
            closing: async_channel::bounded(1),
            relay: RefCell::default(),
            events: Events::new(&config),
            uplink: RefCell::default(),
            workers: RefCell::default(),
            changed: Signal::default(),
            expecting: Signal::default(),
            was_expecting: Cell::new(false),
            has_worked: Signal::default(),
            config,
            executor,
        });
        device.set_grains(pinch_modules::grains::collect(&device.config))?;
        device.spawn(device.clone().tend());
        Ok(device)
    }

    /// Takes up the outbox, and starts listening for workers and for the master.
    pub fn open(self: &Rc<Self>) {
        let boot_id = pinch_modules::grains::boot_id(&self.config);
        self.jobs.borrow_mut().set_boot(boot_id.unwrap_or_default());
        self.jobs.borrow_mut().recover();
        self.events.log.borrow_mut().recover();
        self.spawn(local::listen(self.clone()));
        automation::open(self);
        if self.config.is_masterless() {
            log::info!("file_client is local, so no master is dialled");
        } else {
            self.spawn(uplink::keep(self.clone()));
        }
    }

    pub fn spawn(&self, task: impl Future<Output = ()> + 'static) {
        self.spawn_boxed(Box::pin(task));
    }

    fn spawn_boxed(&self, task: Pin<Box<dyn Future<Output = ()>>>) {
        let closing = self.closing.1.clone();
        let closed = async move { closing.recv().await.unwrap_or_default() };
        self.executor.spawn(smol::future::or(task, closed)).detach();
    }

    /// Ends the device's tasks, and with them its link and its sockets.
    #[cfg(feature = "states")]
    pub fn close(&self) {
        self.closing.0.close();
    }

    pub fn send(&self, lane: Lane, message: Message) {
        if let Some(uplink) = &*self.uplink.borrow() {
            uplink.send(lane, message);
        }
    }

    /// Takes new grains, and sends them to the master if they differ.
    pub fn set_grains(&self, map: Map) -> Result<(), String> {
        let packed = pack(&map.clone().into()).map_err(|error| format!("the grains: {error}"))?;
        if packed.len() > GRAINS_BYTES {
            return Err(format!(
                "the grains take {} bytes; the limit is {GRAINS_BYTES}",
                packed.len()
            ));
        }
        let before = self.grains.replace(Grains { map: Arc::new(map), packed: packed.into() });
        if before.packed != self.grains.borrow().packed {
            self.send_grains();
        }
        Ok(())
    }

    pub fn send_grains(&self) {
        let packed = self.grains.borrow().packed.clone();
        self.send(Lane::Ordered, Message::new(&ToMaster::Grains).with(packed));
    }

    /// Whether the master owes this device an answer.
    pub fn is_expecting(&self) -> bool {
        self.relay.borrow().is_busy()
            || self.events.log.borrow().awaits_master()
            || self.jobs.borrow().iter().any(|job| job.awaits_master())
    }

    /// Takes a job from the master.
    pub fn start(&self, start: &Start, payload: &[u8]) -> Result<(), Fault> {
        let class = pinch_catalog::registry(&self.config).class(&self.config, &start.function);
        // A health check is a command, whatever the function is.
        let task = (class != Class::Durable && payload.len() <= ABOUT_BYTES)
            .then(|| Task::unpack(payload).ok().filter(|task| task.health_check.is_none()))
            .flatten();
        let durable = task.is_none();
        if let Some(task) = task.filter(|_| class == Class::Instant)
            && let Some((retcode, packed)) = self.answer(start, task)
        {
            let answer = ToMaster::Answer { jid: start.jid, retcode };
            self.send(Lane::Urgent, Message::new(&answer).with(packed));
            return Ok(());
        }
        let function = start.function.clone();
        let about = pack(&map! { "fun" => &function }.into()).unwrap_or_default();
        self.changed.raise();
        self.jobs
            .borrow_mut()
            .start(start, Order { function, payload: payload.into(), durable, about })
    }

    /// Runs an instant function. `None` if its return is too large, and needs a worker after all.
    fn answer(&self, start: &Start, task: Task) -> Option<(i32, Vec<u8>)> {
        let (grains, jid) = (self.grains.borrow().map.clone(), Some(start.jid.to_string()));
        let registry = pinch_catalog::registry(&self.config);
        let cx = Cx::new(self.config.clone(), grains, registry, Arc::new(Detached), jid);
        let returned = cx.call_with_code(&start.function, task.args).unwrap_or_else(|error| {
            Returned { value: Value::Str(error.as_return(&start.function)), retcode: 1 }
        });
        let packed = pack(&returned.value).ok().filter(|it| it.len() <= WHOLE_RETURN_BYTES)?;
        Some((returned.retcode, packed))
    }

    /// Lets the job table act whenever something has changed or a time has come.
    async fn tend(self: Rc<Self>) {
        loop {
            let next = self.jobs.borrow_mut().advance(now());
            while let Some(effect) = { self.jobs.borrow_mut().next_effect() } {
                self.carry_out(effect);
            }
            self.forward_events();
            if let Some(uplink) = &*self.uplink.borrow() {
                self.relay.borrow_mut().send_waiting(uplink);
                uplink.wake();
            }
            if self.is_expecting() & !self.was_expecting.replace(self.is_expecting()) {
                self.expecting.raise();
            }
            self.changed.wait_until(next).await;
        }
    }

    fn carry_out(self: &Rc<Self>, effect: Effect) {
        match effect {
            Effect::Send(body, None) => self.send(Lane::Urgent, Message::new(&body)),
            Effect::Send(body, Some(payload)) => {
                self.send(Lane::Urgent, Message::new(&body).with(payload));
            }
            Effect::Launch(launch) => automation::launch(self, launch),
            Effect::Tell(ticket, message) => {
                if let Some((_, worker)) = self.workers.borrow().iter().find(|it| it.0 == ticket) {
                    worker.send(Lane::Ordered, Message::new(&message));
                }
            }
            Effect::Signal { pid, kill } => {
                session::signal(pid, true, if kill { Kind::KILL } else { Kind::TERM });
            }
            Effect::Sweep { pid } => session::signal(pid, false, Kind::KILL),
            Effect::Finished(ticket) => {
                log::debug!("job {ticket} has ended");
                self.has_worked.raise();
                automation::finished(self, ticket);
            }
        }
    }
}
