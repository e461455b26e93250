//! One life of the master: the real coordinator and gateway, and the messages between them.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::net::Ipv4Addr;
use std::rc::Rc;
use std::sync::Arc;

use pinch_config::Config;
use pinch_master::coordinator::{Coordinator, Surroundings};
use pinch_master::fleet::Pillars;
use pinch_master::fleet::keyring::Keyring;
use pinch_master::gateway::Gateway;
use pinch_master::messages::{FromAgent, ToConnection, ToCoordinator, ToGateway};
use pinch_master::operations::Granted;
use pinch_master::runtime::Runtime;
use pinch_master::store::{Blobs, Reader, Reads, Store, Writer};
use pinch_proto::AgentId;
use pinch_proto::fleet::{Hello, ToAgent};
use smol::LocalExecutor;

use super::clock::Clock;
use super::disk::Disk;
use super::line::{Line, Orders};
use super::operator::Operator;
use super::trees::Trees;
use super::{rules, stored};
use crate::audit;
use crate::scene::{Scene, Verdict};
use crate::wire::{End, KEYS};

type Mailbox<M> = Rc<RefCell<VecDeque<M>>>;

pub struct Process {
    pub coordinator: Coordinator,
    pub operator: Operator,
    pub lines: Vec<Line>,
    gateway: Rc<Gateway>,
    trees: Arc<Trees>,
    to_coordinator: Mailbox<ToCoordinator>,
    to_gateway: Mailbox<ToGateway>,
    /// Whether messages take their time, as they would between machines.
    is_apart: bool,
    /// The agent of each connection, by its serial number.
    callers: Vec<(u64, AgentId)>,
    clock: Rc<Clock>,
    executor: Rc<LocalExecutor<'static>>,
    writer: Writer,
    reader: Reader,
}

fn mailbox<M: 'static>() -> (Mailbox<M>, Rc<dyn Fn(M)>) {
    let mailbox = Mailbox::default();
    (mailbox.clone(), Rc::new(move |message| mailbox.borrow_mut().push_back(message)))
}

impl Process {
    pub fn start(
        config: &Config,
        disk: &Disk,
        trees: &Arc<Trees>,
        scene: &mut Scene,
    ) -> Verdict<Self> {
        let (clock, executor) = (Rc::new(Clock::new(scene)), Rc::new(LocalExecutor::new()));
        let runtime = Runtime::new(clock.clone(), &executor);
        let (store, writer, reader) = Store::new(stored(disk.database.newest_event())?);
        let (blobs, pillars): (Arc<dyn Blobs>, _) =
            (Arc::new(disk.files.clone()), Pillars::new(config).with_freezer(trees.clone()));
        let surroundings = Surroundings {
            runtime: runtime.clone(),
            config: config.clone(),
            store,
            blobs: blobs.clone(),
            keyring: Keyring::of(KEYS[1].0.clone()),
            pillars: pillars.clone(),
            policy: Box::new(Granted),
            rules: rules::keys(),
            renderer: Box::new(rules::Templates(runtime.clone())),
            progress_folder: None,
        };
        let coordinator = stored(Coordinator::start(surroundings, disk))?;
        let ((to_coordinator, up), (to_gateway, down)) = (mailbox(), mailbox());
        let gateway = Gateway::new(&runtime, config, blobs, pillars, up);
        gateway.start(coordinator.agents.add_gateway(down));
        Ok(Self {
            operator: Operator::new(&runtime, &coordinator),
            coordinator,
            lines: Vec::new(),
            gateway,
            trees: trees.clone(),
            to_coordinator,
            to_gateway,
            is_apart: scene.rng.bool(),
            callers: Vec::new(),
            clock,
            executor,
            writer,
            reader,
        })
    }

    pub fn accept(&mut self, end: End, hello: Hello) {
        let orders = Orders::new(&self.clock);
        let inlet =
            self.gateway.connect(orders.clone(), hello, KEYS[0].1, Ipv4Addr::LOCALHOST.into());
        self.lines.push(Line { end, orders, inlet });
    }

    pub fn is_idle(&self) -> bool {
        self.coordinator.jobs.machine().open_jobs().next().is_none()
            && self.coordinator.reactor.is_idle()
            && self.writer.is_idle()
    }

    pub fn step(&mut self, disk: &Disk, scene: &mut Scene) -> Verdict {
        self.clock.advance(scene.now);
        self.lines.iter_mut().try_for_each(|line| line.receive(scene))?;
        // Each part that misses its turn leaves its work for the next step.
        loop {
            let mut is_moving = self.deliver(disk, scene)?;
            is_moving |= self.clock.run_threads(scene);
            is_moving |= !scene.lags() && self.writer.turn(disk, scene.now);
            is_moving |= !scene.lags() && self.reader.turn(&disk.database);
            if !self.run_tasks(scene)? && !is_moving {
                break;
            }
        }
        for line in std::mem::take(&mut self.lines) {
            self.lines.extend(line.transmit(scene.now)?);
        }
        audit::releases::served(&self.coordinator, &self.trees.lock(), scene)?;
        audit::windows(&self.coordinator.jobs.machine(), scene)?;
        self.clock
            .aborted
            .take()
            .map_or(Ok(()), |reason| Err(format!("the master ended itself: {reason}")))
    }

    /// Runs tasks until all wait. False if none was ready.
    fn run_tasks(&self, scene: &mut Scene) -> Verdict<bool> {
        let ran = std::iter::from_fn(|| self.executor.try_tick().then_some(())).count() > 0;
        self.operator.report(&self.coordinator, scene)?;
        Ok(ran)
    }

    /// Hands over messages in each direction, in order, and says whether there were any.
    fn deliver(&mut self, disk: &Disk, scene: &mut Scene) -> Verdict<bool> {
        let mut any = self.run_tasks(scene)?;
        while !(self.is_apart && scene.lags())
            && let Some(message) = { self.to_coordinator.borrow_mut().pop_front() }
        {
            let is_arrival = self.inspect(&message, disk)?;
            if is_arrival {
                // So that what is sent next follows from this message alone.
                self.run_tasks(scene)?;
            }
            let before = self.to_gateway.borrow().len();
            self.coordinator.agents.receive(message);
            any = true;
            if is_arrival {
                self.run_tasks(scene)?;
                self.to_gateway
                    .borrow()
                    .range(before..)
                    .try_for_each(|it| sent_on_arrival(it, scene))?;
            }
        }
        while !(self.is_apart && scene.lags())
            && let Some(message) = { self.to_gateway.borrow_mut().pop_front() }
        {
            self.gateway.receive(message);
            any = true;
        }
        Ok(any)
    }

    /// Checks a result as it passes, and says whether the message may make an agent present.
    fn inspect(&mut self, message: &ToCoordinator, disk: &Disk) -> Verdict<bool> {
        match message {
            ToCoordinator::Connected(id, caller) => {
                self.callers.push((id.serial, caller.id.clone()))
            }
            ToCoordinator::From(id, FromAgent::Result(result)) => {
                let caller = self.callers.iter().rfind(|(serial, _)| *serial == id.serial);
                let (_, agent) = caller.ok_or("a result has come from no connection")?;
                audit::report(result.ticket, agent, &result.report, &disk.files)?;
            }
            _ => {}
        }
        Ok(matches!(
            message,
            ToCoordinator::Connected(..) | ToCoordinator::From(_, FromAgent::Grains(_))
        ))
    }
}

fn sent_on_arrival(message: &ToGateway, scene: &Scene) -> Verdict {
    match message {
        ToGateway::To(
            _,
            ToConnection::Send {
                message: ToAgent::Start(start) | ToAgent::StartQueued(start), ..
            },
        ) => scene.ledger.sent_on_arrival(start.jid, scene.now),
        _ => Ok(()),
    }
}
