//! The coordinator's ends of its members' links.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::{Rc, Weak};
use std::time::Duration;

use async_channel::{Receiver, Sender};
use pinch_value::Map;
use smol::future;

use super::member::in_turn;
use super::protocol::{VERSION, check_version};
use super::{Down, Line, Member, Up};
use crate::agents::Agents;
use crate::coordinator::Coordinator;
use crate::limits::DESCRIPTION_TIME;
use crate::messages::{FromAgent, ToCoordinator, ToGateway};
use crate::operations::{MasterStatus, Masters};
use crate::runtime::{Runtime, Task};

struct Link {
    gateway: u16,
    out: Sender<Down>,
    incoming: Receiver<Up>,
    has_announced: Cell<bool>,
    is_draining: Cell<bool>,
    /// Those who wait for its description, by the number that they asked under.
    describing: RefCell<BTreeMap<u64, Sender<Map>>>,
}

pub(super) struct Hub {
    runtime: Runtime,
    member: Rc<Member>,
    term: u64,
    began: Duration,
    agents: Rc<Agents>,
    links: RefCell<BTreeMap<String, Rc<Link>>>,
    serial: Cell<u64>,
}

impl Hub {
    pub fn start(
        member: &Rc<Member>,
        runtime: &Runtime,
        term: u64,
        coordinator: &Coordinator,
    ) -> Rc<Self> {
        let hub = Rc::new(Self {
            runtime: runtime.clone(),
            member: member.clone(),
            term,
            began: runtime.now(),
            agents: coordinator.agents.clone(),
            links: RefCell::default(),
            serial: Cell::new(0),
        });
        if term > 1 {
            hub.agents.expect_all();
        }
        coordinator.operations.join(Rc::downgrade(&hub) as Weak<dyn Masters>);
        hub
    }

    pub async fn serve(self: Rc<Self>, line: Line<Down, Up>, version: u32, name: String) {
        if let Err(why) = check_version(version) {
            log::error!("the master {name} is refused: {why}");
            return line.send(Down::Refused("this master is too old for it; upgrade it".into()));
        }
        // The member has given up that link, though its end may not have been heard of here.
        self.drop_link(&name);
        let (out, agents) = (line.out.clone(), Rc::downgrade(&self.agents));
        let gateway = self.agents.add_gateway(Rc::new(move |message| {
            let _ = out.try_send(match (message, agents.upgrade()) {
                (ToGateway::Keys(_), Some(agents)) => Down::Keys(agents.keyring().to_set()),
                (message, _) => Down::Coordinator(message),
            });
        }));
        line.send(Down::Joined { version: VERSION, gateway });
        let link = Rc::new(Link {
            gateway,
            out: line.out.clone(),
            incoming: line.incoming.clone(),
            has_announced: false.into(),
            is_draining: false.into(),
            describing: RefCell::default(),
        });
        self.links.borrow_mut().insert(name.clone(), link.clone());
        let beating = async {
            loop {
                self.runtime.sleep(self.member.settings.beat()).await;
                line.send(Down::Beat);
            }
        };
        let why = future::or(self.listen(&link), beating).await;
        if self.link(&name).is_some_and(|known| Rc::ptr_eq(&known, &link)) {
            log::warn!("the link to the master {name} has ended: {why}");
            self.drop_link(&name);
        }
    }

    fn link(&self, name: &str) -> Option<Rc<Link>> {
        self.links.borrow().get(name).cloned()
    }

    fn drop_link(&self, name: &str) {
        let Some(link) = self.links.borrow_mut().remove(name) else { return };
        link.out.close();
        link.incoming.close();
        self.agents.remove_gateway(link.gateway, self.member.settings.lease / 2);
    }

    async fn listen(&self, link: &Link) -> &'static str {
        loop {
            match self.runtime.within(self.member.settings.lease, link.incoming.recv()).await {
                None => return "it has gone silent",
                Some(Ok(first)) if self.agents.has_gateway(link.gateway) => {
                    in_turn(first, &link.incoming).for_each(|it| self.take(link, it));
                }
                Some(_) => return "it has closed",
            }
            future::yield_now().await;
        }
    }

    fn take(&self, link: &Link, message: Up) {
        match message {
            Up::Gateway(message) => {
                if let ToCoordinator::From(id, FromAgent::Gone { .. }) = &message
                    && link.is_draining.get()
                {
                    self.agents.expect_again(*id);
                }
                self.agents.receive(message);
            }
            Up::Announced => link.has_announced.set(true),
            Up::Draining(is_draining) => link.is_draining.set(is_draining),
            Up::Described(number, description) => {
                if let Some(asker) = link.describing.borrow_mut().remove(&number) {
                    let _ = asker.try_send(description);
                }
            }
            Up::Join { .. } | Up::Probe | Up::Beat => {}
        }
    }

    pub async fn settled(self: Rc<Self>) {
        let settings = &self.member.settings;
        let has_announced = |name: &str| self.link(name).is_some_and(|it| it.has_announced.get());
        let is_settled = || {
            let members = &self.member.standing.borrow().roll.members;
            let mut running = members.iter().filter(|it| it.is_running(settings.beat() * 2));
            running.all(|it| has_announced(&it.name))
        };
        while self.runtime.now() < self.began + settings.beat() * 2 && !is_settled() {
            self.runtime.sleep(settings.retry() / 10).await;
        }
    }
}

impl Masters for Hub {
    fn term(&self) -> u64 {
        self.term
    }

    fn list(&self) -> Vec<MasterStatus> {
        let (lease, standing) = (self.member.settings.lease, self.member.standing.borrow());
        let status = standing.roll.members.iter().map(|it| {
            let link = self.link(&it.name);
            MasterStatus {
                name: it.name.clone(),
                version: it.card.version.clone(),
                is_coordinator: it.name == self.member.name(),
                is_linked: link.is_some(),
                is_running: link.is_some() || it.is_running(lease),
                has_stopped: link.is_none() && it.card.has_stopped,
                is_draining: link.as_ref().map_or(it.card.is_draining, |it| it.is_draining.get()),
                agents: link.map_or(0, |link| self.agents.present_on(link.gateway)),
                keys: it.card.keys.clone(),
                silent_for: it.age,
            }
        });
        status.collect()
    }

    fn refresh(&self) -> Task {
        let (member, called) = (self.member.clone(), self.member.roll_called.listen());
        member.look_again.raise();
        Box::pin(async move { _ = member.runtime.within(member.settings.beat(), called).await })
    }

    fn describe(&self, name: &str) -> Task<Option<Map>> {
        let Some(link) = self.link(name) else { return Box::pin(std::future::ready(None)) };
        let (number, (sender, answer)) = (self.serial.get(), async_channel::bounded(1));
        self.serial.set(number + 1);
        link.describing.borrow_mut().retain(|_, asker| !asker.is_closed());
        link.describing.borrow_mut().insert(number, sender);
        let _ = link.out.try_send(Down::Describe(number));
        let runtime = self.runtime.clone();
        Box::pin(async move { runtime.within(DESCRIPTION_TIME, answer.recv()).await?.ok() })
    }

    fn drain(&self, name: &str, is_draining: bool) {
        if let Some(link) = self.link(name) {
            link.is_draining.set(is_draining);
            let _ = link.out.try_send(Down::Drain(is_draining));
        }
    }

    fn forget(&self, name: &str) -> Task<Result<(), String>> {
        self.member.host.forget(name)
    }
}
