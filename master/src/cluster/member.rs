//! One master among several, and what the rest of its process may ask of it.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use async_channel::{Receiver, Sender};
use event_listener::{Event, EventListener};
use pinch_link::Signal;
use smol::future;

use super::relay::Relay;
use super::{Down, Host, Line, Roll, Term, Up};
use crate::fleet::keyring::{KeySet, Keyring};
use crate::limits::LONGEST_BEAT;
use crate::messages::{Post, ToCoordinator, ToGateway};
use crate::runtime::Runtime;

pub struct Settings {
    /// The address at which the other masters reach this one.
    pub name: String,
    /// How long the lease lasts unless it is renewed. The other times follow from it.
    pub lease: Duration,
    /// The member keeps it up to date with the cluster's.
    pub keyring: Rc<RefCell<Keyring>>,
}

impl Settings {
    /// Between renewals, between looks at the lease, and between the beats on a link.
    pub(super) fn beat(&self) -> Duration {
        (self.lease / 5).min(LONGEST_BEAT)
    }

    /// Between tries while there is no coordinator.
    pub(super) fn retry(&self) -> Duration {
        self.beat() / 8
    }
}

/// A term, and the member that holds it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Leader {
    pub term: u64,
    pub name: String,
}

/// How far a member is from serving.
pub(super) struct Standing {
    /// The last that the store has given.
    pub roll: Roll,
    /// Since when the store has not answered, and why not.
    pub store_trouble: Option<(Duration, String)>,
    /// Whom to follow, and since when that has been so without a link.
    pub leader: Option<(Leader, Duration)>,
    /// The way to the leader, or why there is none.
    pub link: Result<Sender<Up>, String>,
    /// Others can serve agents, and this master cannot.
    pub is_stranded: bool,
}

pub struct Member {
    pub(super) runtime: Runtime,
    pub(super) settings: Settings,
    pub(super) host: Rc<dyn Host>,
    pub(super) relay: RefCell<Relay>,
    pub(super) standing: RefCell<Standing>,
    pub(super) term: RefCell<Option<Rc<Term>>>,
    /// The number of the last term that it has coordinated, or 0.
    pub(super) last_term: Cell<u64>,
    pub(super) is_draining: Cell<bool>,
    pub(super) is_stopping: Cell<bool>,
    /// Has the election look at the lease now.
    pub(super) look_again: Signal,
    pub(super) roll_called: Event,
    pub(super) has_stopped: Signal,
    changed: Event,
    gateway: Post<ToGateway>,
    /// It needs no bound of its own: each turn of `hear_gateway` empties it, and between two of
    /// those each of the gateway's tasks has one turn, in which it posts a bounded batch.
    from_gateway: Sender<ToCoordinator>,
}

impl Member {
    /// The gateway must have been started under the number 0.
    pub fn start(
        runtime: &Runtime,
        settings: Settings,
        host: Rc<dyn Host>,
        gateway: Post<ToGateway>,
    ) -> Rc<Self> {
        gateway(ToGateway::Keys(settings.keyring.borrow().keys.clone()));
        let (from_gateway, said) = async_channel::unbounded();
        let standing = Standing {
            roll: Roll::default(),
            store_trouble: None,
            leader: None,
            link: Err(String::new()),
            is_stranded: false,
        };
        let member = Rc::new(Self {
            runtime: runtime.clone(),
            settings,
            host,
            relay: Relay::new(gateway.clone()).into(),
            standing: standing.into(),
            term: None.into(),
            last_term: Cell::new(0),
            is_draining: false.into(),
            is_stopping: false.into(),
            look_again: Signal::default(),
            roll_called: Event::new(),
            has_stopped: Signal::default(),
            changed: Event::new(),
            gateway,
            from_gateway,
        });
        runtime.spawn(member.clone().hear_gateway(said));
        runtime.spawn(member.clone().attend());
        runtime.spawn(member.clone().follow());
        runtime.spawn(member.clone().watch_for_stranding());
        runtime.spawn(member.clone().shed_agents());
        member
    }

    /// The gateway's way to the coordinator.
    pub fn receive(&self, message: ToCoordinator) {
        let _ = self.from_gateway.try_send(message);
    }

    async fn hear_gateway(self: Rc<Self>, said: Receiver<ToCoordinator>) {
        while let Ok(first) = said.recv().await {
            let now = self.runtime.now();
            in_turn(first, &said).for_each(|it| self.relay.borrow_mut().send_up(it, now));
            future::yield_now().await;
        }
    }

    /// Takes a link that a master of this cluster has dialled.
    pub fn accept(self: &Rc<Self>, line: Line<Down, Up>) {
        let member = self.clone();
        self.runtime.spawn(async move {
            let first = member.runtime.within(member.settings.lease, line.incoming.recv()).await;
            match (first, member.coordinating()) {
                (Some(Ok(Up::Join { version, name, term, keys })), Some(own))
                    if own.number == term =>
                {
                    let learnt = member.learn_keys(&keys);
                    own.admit(line, version, name, learnt);
                }
                (Some(Ok(Up::Join { name, term, .. })), _)
                    if name == member.name() && term != member.last_term.get() =>
                {
                    let why = "if this lasts, another master has this one's cluster_address";
                    line.send(Down::Refused(why.into()));
                }
                (Some(Ok(Up::Join { term, .. })), _) => {
                    line.send(Down::Refused(format!(
                        "it has not begun term {term}, or has ended it"
                    )));
                }
                (Some(Ok(Up::Probe)), _) => {
                    let has_store = member.standing.borrow().store_trouble.is_none();
                    line.send(Down::Probed { has_store });
                }
                _ => {}
            }
        });
    }

    /// Gives the keyring, if this has changed it.
    pub(super) fn learn_keys(&self, keys: &KeySet) -> Option<Keyring> {
        let newer = self.settings.keyring.borrow().merged(keys)?;
        log::info!("the cluster's keys have changed");
        (self.gateway)(ToGateway::Keys(newer.keys.clone()));
        self.settings.keyring.replace(newer.clone());
        Some(newer)
    }

    pub fn name(&self) -> &str {
        &self.settings.name
    }

    /// It must not be kept, or the coordinator's memory outlasts its term.
    pub fn coordinating(&self) -> Option<Rc<Term>> {
        self.term.borrow().clone().filter(|term| !term.is_over())
    }

    /// The coordinator that this member is linked to, or what keeps it from having one.
    pub fn leader(&self) -> Result<Leader, String> {
        let standing = self.standing.borrow();
        match (&standing.leader, &standing.link, &standing.store_trouble) {
            (Some((leader, _)), Ok(_), _) => Ok(leader.clone()),
            (_, _, Some((_, trouble))) => Err(trouble.clone()),
            (Some((leader, _)), Err(why), _) if !why.is_empty() => {
                Err(format!("the coordinator, {}, cannot be reached: {why}", leader.name))
            }
            _ => Err("the masters are electing a coordinator".into()),
        }
    }

    /// Why the store does not answer this member, if so.
    pub fn store_trouble(&self) -> Option<String> {
        self.standing.borrow().store_trouble.as_ref().map(|(_, why)| why.clone())
    }

    pub fn is_draining(&self) -> bool {
        self.is_draining.get()
    }

    /// Ends at the next change in what the methods above give.
    pub fn change(&self) -> EventListener {
        self.changed.listen()
    }

    pub(super) fn note_change(&self) {
        self.changed.notify(usize::MAX);
    }

    /// Stores what can be stored, gives up the lease, and tells the store that this member has left.
    /// The caller bounds the wait.
    pub async fn stop(&self) {
        self.is_stopping.set(true);
        self.look_again.raise();
        self.has_stopped.wait().await;
    }
}

/// This message, and all that are behind it now. With any fewer, a sender on this thread that posts
/// more in each of its turns would fill the queue without end.
pub(super) fn in_turn<M>(first: M, rest: &Receiver<M>) -> impl Iterator<Item = M> {
    std::iter::once(first).chain(std::iter::from_fn(|| rest.try_recv().ok()).take(rest.len()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_turn_takes_all_that_waits_and_nothing_that_it_causes() {
        let (sender, waiting) = async_channel::unbounded();
        (1..5000).for_each(|number| sender.try_send(number).unwrap());
        let taken = in_turn(0, &waiting).inspect(|number| sender.try_send(*number).unwrap());
        assert!(taken.eq(0..5000));
    }
}
