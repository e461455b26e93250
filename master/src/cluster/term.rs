//! One member's time as the coordinator.
//!
//! The coordinator's tasks have an executor of their own, which is dropped when the term ends. So a
//! term ends as a master's crash does, and the next begins as its restart does.

use std::cell::Cell;
use std::future::poll_fn;
use std::rc::Rc;
use std::task::Poll;
use std::time::Duration;

use pinch_link::Signal;
use smol::{LocalExecutor, future};

use super::hub::Hub;
use super::{Down, Line, Member, Up};
use crate::coordinator::Coordinator;
use crate::fleet::keyring::Keyring;
use crate::runtime::Runtime;

pub struct Term {
    pub number: u64,
    pub coordinator: Coordinator,
    /// Tasks that are spawned on it end with the term.
    pub runtime: Runtime,
    /// It is about to be handed over, so nothing new should be begun in it.
    pub is_ending: Cell<bool>,
    hub: Rc<Hub>,
    /// When the lease lapses at the earliest. Zero once the term has been ended.
    lapses: Cell<Duration>,
    ended: Signal,
}

/// A member and its term hold each other. This parts them, even if the term's task is dropped.
struct Tenure {
    member: Rc<Member>,
    term: Rc<Term>,
}

impl Drop for Tenure {
    fn drop(&mut self) {
        self.member.term.borrow_mut().take_if(|it| Rc::ptr_eq(it, &self.term));
    }
}

impl Term {
    pub(super) async fn begin(
        member: &Rc<Member>,
        number: u64,
        mut lapses: Duration,
    ) -> Result<(), String> {
        let executor = Rc::new(LocalExecutor::new());
        let runtime = member.runtime.on(&executor);
        let coordinator = member.host.coordinate(number, &runtime).await?;
        // Reading a large store may have used up the lease, and would again in the next term.
        if runtime.now() + member.settings.lease / 2 >= lapses {
            lapses = member.renew(number).await.inspect_err(|_| coordinator.store.close())?;
        }
        let hub = Hub::start(member, &runtime, number, &coordinator);
        let (lapses, ended) = (lapses.into(), Signal::default());
        let term = Rc::new(Self {
            number,
            coordinator,
            runtime,
            is_ending: false.into(),
            hub,
            lapses,
            ended,
        });
        log::info!("this master is the coordinator, in term {number}");
        member.term.replace(Some(term.clone()));
        member.last_term.set(number);
        let (member, runtime) = (member.clone(), &member.runtime);
        let tenure = Tenure { member: member.clone(), term: term.clone() };
        runtime.spawn(async move {
            // The lease is looked at first, so a master that wakes from a freeze runs none of it.
            future::or(term.until_over(), executor.run(future::pending())).await;
            term.end("its lease could not be renewed in time");
            drop((tenure, executor, term));
            member.look_again.raise();
            member.note_change();
        });
        Ok(())
    }

    async fn until_over(&self) {
        let is_over = || poll_fn(|_| if self.is_over() { Poll::Ready(()) } else { Poll::Pending });
        while !self.is_over() {
            let left = self.lapses.get().saturating_sub(self.runtime.now());
            self.runtime.within(left, future::or(self.ended.wait(), is_over())).await;
        }
    }

    pub(super) fn is_over(&self) -> bool {
        self.runtime.now() >= self.lapses.get()
    }

    pub(super) fn extend(&self, lapses: Duration) {
        self.lapses.update(|before| before.max(lapses));
    }

    /// Twice is harmless.
    pub(super) fn end(&self, reason: &str) {
        if !self.lapses.take().is_zero() {
            log::warn!("this master stops coordinating term {}: {reason}", self.number);
            self.coordinator.store.close();
            self.ended.raise();
        }
    }

    /// Takes a member's link. `keyring` is what this master's has become by that member's keys.
    pub(super) fn admit(
        &self,
        line: Line<Down, Up>,
        version: u32,
        name: String,
        keyring: Option<Keyring>,
    ) {
        if let Some(keyring) = keyring {
            self.coordinator.agents.set_keyring(keyring);
        }
        self.runtime.spawn(self.hub.clone().serve(line, version, name));
    }

    /// Ends when each running member has announced its agents, or has had time to.
    pub fn settled(&self) -> impl Future<Output = ()> + use<> {
        self.hub.clone().settled()
    }
}
