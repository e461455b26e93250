//! One life of a master: the real gateway, the real coordinator or member of a cluster, and the
//! messages between them.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::net::Ipv4Addr;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use pinch_master::cluster::{Member, Settings};
use pinch_master::coordinator::Coordinator;
use pinch_master::fleet::keyring::Keyring;
use pinch_master::gateway::Gateway;
use pinch_master::messages::{FromAgent, ToConnection, ToCoordinator, ToGateway};
use pinch_master::runtime::Runtime;
use pinch_master::store;
use pinch_proto::AgentId;
use pinch_proto::fleet::{Hello, ToAgent};
use smol::{LocalExecutor, Task};

use super::NAMES;
use super::clock::Clock;
use super::disk::NO_TERM;
use super::host::Host;
use super::lease::LEASE;
use super::line::{Line, Orders};
use crate::audit;
use crate::scene::{Scene, Verdict};
use crate::wire::{End, KEYS};

type Mailbox<M> = Rc<RefCell<VecDeque<M>>>;

enum Role {
    Alone(Coordinator),
    Member(Rc<Member>),
}

pub struct Process {
    pub host: Rc<Host>,
    pub lines: Vec<Line>,
    role: Role,
    gateway: Rc<Gateway>,
    to_coordinator: Mailbox<ToCoordinator>,
    to_gateway: Mailbox<ToGateway>,
    /// Whether messages take their time, as they would between threads.
    is_apart: bool,
    /// The agent of each connection, by its serial number.
    callers: Vec<(u64, AgentId)>,
    stopping: Option<Task<()>>,
    clock: Rc<Clock>,
    executor: Rc<LocalExecutor<'static>>,
}

fn mailbox<M: 'static>() -> (Mailbox<M>, Rc<dyn Fn(M)>) {
    let mailbox = Mailbox::default();
    (mailbox.clone(), Rc::new(move |message| mailbox.borrow_mut().push_back(message)))
}

impl Process {
    /// A master in a cluster has a `skew`, by which its wall clock is ahead.
    pub fn start(host: Host, skew: Option<Duration>, scene: &mut Scene) -> store::Result<Self> {
        let (host, executor) = (Rc::new(host), Rc::new(LocalExecutor::new()));
        let clock = Rc::new(Clock::new(skew.unwrap_or_default(), scene));
        let runtime = Runtime::new(clock.clone(), &executor);
        let ((to_coordinator, up), (to_gateway, down)) = (mailbox(), mailbox());
        let (blobs, pillars) = (Arc::new(host.files.clone()), host.pillars.clone());
        let gateway = Gateway::new(&runtime, host.config, blobs, pillars, up);
        let role = if skew.is_some() {
            gateway.start(0);
            let keyring = Rc::new(Keyring::of(KEYS[1].0.clone()).into());
            let settings = Settings { name: NAMES[host.at].into(), lease: LEASE, keyring };
            Role::Member(Member::start(&runtime, settings, host.clone(), down))
        } else {
            host.disk.settle(NO_TERM);
            let coordinator = host.start_coordinator(NO_TERM, &runtime)?;
            gateway.start(coordinator.agents.add_gateway(down));
            Role::Alone(coordinator)
        };
        Ok(Self {
            host,
            lines: Vec::new(),
            role,
            gateway,
            to_coordinator,
            to_gateway,
            is_apart: scene.rng.bool(),
            callers: Vec::new(),
            stopping: None,
            clock,
            executor,
        })
    }

    pub fn member(&self) -> Option<&Rc<Member>> {
        if let Role::Member(member) = &self.role { Some(member) } else { None }
    }

    /// The term that it takes itself to be the coordinator of.
    pub fn term(&self) -> Option<u64> {
        self.member().map_or(Some(NO_TERM), |it| it.coordinating().map(|term| term.number))
    }

    pub fn with_coordinator<T>(&self, look: impl FnOnce(&Coordinator) -> T) -> Option<T> {
        match &self.role {
            Role::Alone(coordinator) => Some(look(coordinator)),
            Role::Member(member) => member.coordinating().map(|term| look(&term.coordinator)),
        }
    }

    /// Has a member hand over, as on SIGTERM. False if it is no member, or is doing so already.
    pub fn begin_stopping(&mut self) -> bool {
        let member = self.member().filter(|_| self.stopping.is_none()).cloned();
        let stop = member.map(|member| self.executor.spawn(async move { member.stop().await }));
        stop.map(|task| self.stopping = Some(task)).is_some()
    }

    pub fn has_stopped(&self) -> bool {
        self.stopping.as_ref().is_some_and(Task::is_finished)
    }

    pub fn accept(&mut self, end: End, hello: Hello) {
        let orders = Orders::new(&self.clock);
        let inlet =
            self.gateway.connect(orders.clone(), hello, KEYS[0].1, Ipv4Addr::LOCALHOST.into());
        self.lines.push(Line { end, orders, inlet });
    }

    /// Begins a step.
    pub fn receive(&mut self, scene: &mut Scene) -> Verdict {
        self.clock.advance(scene.now);
        self.lines.iter_mut().try_for_each(|line| line.receive(scene))
    }

    /// Gives each part a turn, and says whether any has done something. One that misses its turn
    /// leaves its work for the next.
    pub fn turn(&mut self, scene: &mut Scene) -> Verdict<bool> {
        let mut is_moving = self.deliver(scene)?;
        is_moving |= self.clock.run_threads(scene);
        is_moving |= self.host.run_store(scene);
        is_moving |= self.host.run_lease(scene);
        Ok(self.run_tasks(scene)? || is_moving)
    }

    /// Ends a step.
    pub fn transmit(&mut self, scene: &mut Scene) -> Verdict {
        for line in std::mem::take(&mut self.lines) {
            self.lines.extend(line.transmit(scene.now)?);
        }
        let aborted = self.clock.aborted.take();
        aborted.map_or(Ok(()), |reason| Err(format!("the master ended itself: {reason}")))
    }

    /// Runs tasks until all wait. False if none was ready.
    fn run_tasks(&self, scene: &mut Scene) -> Verdict<bool> {
        let ran = std::iter::from_fn(|| self.executor.try_tick().then_some(())).count() > 0;
        if ran {
            self.host.report(scene)?;
        }
        Ok(ran)
    }

    /// Hands over messages in each direction, in order, and says whether there were any.
    fn deliver(&mut self, scene: &mut Scene) -> Verdict<bool> {
        let mut any = self.run_tasks(scene)?;
        while !(self.to_coordinator.borrow().is_empty() || self.is_apart && scene.lags())
            && let Some(message) = { self.to_coordinator.borrow_mut().pop_front() }
        {
            let is_arrival = self.inspect(&message)?;
            match &self.role {
                Role::Member(member) => member.receive(message),
                Role::Alone(coordinator) if !is_arrival => coordinator.agents.receive(message),
                Role::Alone(coordinator) => {
                    // So that what is sent next follows from this message alone.
                    self.run_tasks(scene)?;
                    let before = self.to_gateway.borrow().len();
                    coordinator.agents.receive(message);
                    self.run_tasks(scene)?;
                    let sent = self.to_gateway.borrow();
                    sent.range(before..).try_for_each(|it| sent_on_arrival(it, scene))?;
                }
            }
            any = true;
        }
        while !(self.to_gateway.borrow().is_empty() || self.is_apart && scene.lags())
            && let Some(message) = { self.to_gateway.borrow_mut().pop_front() }
        {
            self.gateway.receive(message);
            any = true;
        }
        Ok(any)
    }

    /// Checks a result as it passes, and says whether the message may make an agent present.
    fn inspect(&mut self, message: &ToCoordinator) -> Verdict<bool> {
        match message {
            ToCoordinator::Connected(id, caller) => {
                self.callers.push((id.serial, caller.id.clone()))
            }
            ToCoordinator::From(id, FromAgent::Result(result)) => {
                let caller = self.callers.iter().rfind(|(serial, _)| *serial == id.serial);
                let (_, agent) = caller.ok_or("a result has come from no connection")?;
                audit::report(result.ticket, agent, &result.report, &self.host.files)?;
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
