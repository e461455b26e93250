//! Takes, renews and gives up the lease.
//!
//! The store decides who holds it, and refuses the commits of a term that is over. So nothing here
//! has to be right for the guarantees to hold: it only keeps the time without a coordinator short.

use std::rc::Rc;
use std::time::Duration;

use super::{Bid, Card, Leader, Member, Roll, Term};
use crate::store::Error;

/// What a member remembers from one look at the lease to the next.
struct Candidate {
    /// What the last look has shown to be worth doing. After a failed look nothing is known.
    next: Bid,
    /// The term that this member has taken or tried to take, or that its last life has left. Any other
    /// in its name is a namesake's. `None` before the first look.
    claimed: Option<u64>,
    /// Since when nobody has held the lease.
    vacant: Option<Duration>,
    /// It leaves the lease to others until then.
    rests_until: Duration,
}

impl Member {
    pub(super) async fn attend(self: Rc<Self>) {
        let (runtime, settings) = (&self.runtime, &self.settings);
        let mut candidate = Candidate {
            next: Bid::Watch,
            claimed: None,
            vacant: None,
            rests_until: Duration::ZERO,
        };
        while !self.is_stopping.get() {
            if self.is_draining() && self.has_successor() {
                self.let_requests_end().await;
                self.resign("this master is drained").await;
            }
            let is_deposed = |it: &Rc<Term>| it.coordinator.store.check() == Err(Error::Deposed);
            if let Some(term) = self.coordinating().filter(is_deposed) {
                term.end("the store refuses its commits");
            }
            let asked = runtime.now();
            let next = std::mem::replace(&mut candidate.next, Bid::Watch);
            let bid = self.coordinating().map_or(next, |term| Bid::Renew(term.number));
            match self.call_roll(bid).await {
                Ok(roll) => self.consider(roll, bid, asked, &mut candidate).await,
                Err(why) => self.lose_store(why),
            }
            self.roll_called.notify(usize::MAX);
            if candidate.next == Bid::Watch {
                let is_settled = self.leader().is_ok() && self.store_trouble().is_none();
                let next = asked + if is_settled { settings.beat() } else { settings.retry() };
                let wait = next.saturating_sub(runtime.now()).max(settings.retry());
                runtime.within(wait, self.look_again.wait()).await;
            }
        }
        self.resign("this master is stopping").await;
        let bid = candidate.claimed.map_or(Bid::Watch, Bid::Release);
        if let Err(why) = self.call_roll(bid).await {
            log::warn!("the other masters are not told that this one has stopped: {why}");
        }
        self.has_stopped.raise();
    }

    async fn call_roll(&self, bid: Bid) -> Result<Roll, String> {
        let keys = self.settings.keyring.borrow().fingerprints();
        let card = Card {
            version: env!("CARGO_PKG_VERSION").into(),
            is_draining: self.is_draining(),
            has_stopped: self.is_stopping.get(),
            keys: keys.iter().map(ToString::to_string).collect(),
        };
        let answer =
            self.runtime.within(self.settings.lease / 2, self.host.attend(bid, card)).await;
        answer.unwrap_or_else(|| Err("the database does not answer".into()))
    }

    /// Gives when the lease now lapses.
    pub(super) async fn renew(&self, term: u64) -> Result<Duration, String> {
        let asked = self.runtime.now();
        let roll = self.call_roll(Bid::Renew(term)).await?;
        if roll.term != term || roll.holder.as_deref() != Some(self.name()) {
            return Err("it has lost the lease while it read the store".into());
        }
        Ok(asked + self.settings.lease)
    }

    fn lose_store(&self, why: String) {
        let mut standing = self.standing.borrow_mut();
        let since = standing.store_trouble.take().map(|(since, _)| since);
        if since.is_none() {
            log::error!("{why}; nothing is acknowledged until it is back");
        }
        standing.store_trouble = Some((since.unwrap_or(self.runtime.now()), why));
        self.note_change();
    }

    /// `asked` is from before the store was, so the lease lasts here no longer than it does there.
    async fn consider(
        self: &Rc<Self>,
        roll: Roll,
        bid: Bid,
        asked: Duration,
        candidate: &mut Candidate,
    ) {
        let (now, lease, number) = (self.runtime.now(), self.settings.lease, roll.term);
        let (holder, is_mine) = (roll.holder.clone(), roll.holder.as_deref() == Some(self.name()));
        self.standing.borrow_mut().roll = roll;
        if self.standing.borrow_mut().store_trouble.take().is_some() {
            log::warn!("the database answers again");
            self.note_change();
        }
        let own = self.coordinating();
        if candidate.claimed.is_none() || bid == Bid::Take {
            candidate.claimed = Some(if is_mine { number } else { 0 });
        }
        let is_namesakes = is_mine && candidate.claimed != Some(number);
        if let Some(term) = own.as_ref().filter(|term| is_mine && term.number == number) {
            term.extend(asked + lease);
        } else if let Some(term) = own {
            term.end("another master has the lease");
        } else if is_mine && bid == Bid::Take {
            if let Err(why) = Term::begin(self, number, asked + lease).await {
                log::error!("this master cannot coordinate: {why}");
                candidate.rests_until = self.runtime.now() + lease / 2;
                candidate.next = Bid::Release(number);
            }
        } else if is_mine && !is_namesakes && bid != Bid::Release(number) {
            // A term is never begun twice: writes from its first run may still be on their way.
            candidate.next = Bid::Release(number);
        }
        candidate.vacant = holder.is_none().then(|| candidate.vacant.unwrap_or(now));
        // A drained master is better than none.
        let holds_back =
            if self.is_draining() && self.has_successor() { lease } else { Duration::ZERO };
        let is_due = |vacant: Duration| now >= (vacant + holds_back).max(candidate.rests_until);
        if candidate.vacant.is_some_and(is_due) && bid != Bid::Take {
            (candidate.next, candidate.claimed) = (Bid::Take, Some(number + 1));
        }
        let is_followed = !is_mine || is_namesakes || self.coordinating().is_some();
        self.set_leader(holder.filter(|_| is_followed).map(|name| Leader { term: number, name }));
    }

    /// Whether another master would take the lease.
    pub(super) fn has_successor(&self) -> bool {
        self.standing.borrow().roll.members.iter().any(|it| {
            it.name != self.name() && it.is_running(self.settings.lease) && !it.card.is_draining
        })
    }

    /// New visitors wait for the next coordinator, and those that are being served have a moment to end.
    async fn let_requests_end(&self) {
        if self.coordinating().is_some_and(|term| !term.is_ending.replace(true)) {
            self.runtime.sleep(self.settings.beat() / 2).await;
        }
    }

    /// Ends this member's term, if it has one, after its last writes.
    async fn resign(&self, reason: &str) {
        let Some(term) = self.coordinating() else { return };
        term.coordinator.agents.save_sightings();
        term.coordinator.jobs.store_changes(None);
        self.runtime.within(self.settings.beat(), term.coordinator.store.flush()).await;
        term.end(reason);
    }
}
