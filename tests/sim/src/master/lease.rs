//! The lease and the members, as the PostgreSQL backend keeps them.

use std::collections::BTreeMap;
use std::time::Duration;

use pinch_master::cluster::{Attendance, Bid, Card, Roll};

use crate::scene::{Verdict, ensure};

/// The default of `cluster_lease_time`.
pub const LEASE: Duration = Duration::from_secs(10);

#[derive(Clone, Default)]
pub struct Lease {
    pub term: u64,
    /// `None` once it is released.
    holder: Option<String>,
    lapses: Duration,
    members: BTreeMap<String, (Duration, Card)>,
    /// Who has won each term for which no coordinator has been started yet.
    won: BTreeMap<u64, String>,
}

impl Lease {
    pub fn attend(&mut self, name: &str, bid: Bid, card: Card, now: Duration) -> Roll {
        self.members.insert(name.into(), (now, card));
        let holds = |term| term == self.term && self.holder.as_deref() == Some(name);
        match bid {
            Bid::Take if now >= self.lapses => {
                (self.holder, self.lapses) = (Some(name.into()), now + LEASE);
                self.term += 1;
                self.won.insert(self.term, name.into());
            }
            Bid::Renew(term) if holds(term) => self.lapses = now + LEASE,
            Bid::Release(term) if holds(term) => (self.holder, self.lapses) = (None, now),
            _ => {}
        }
        let members = self.members.iter().map(|(name, (seen, card))| Attendance {
            name: name.clone(),
            age: now - *seen,
            card: card.clone(),
        });
        let holder = self.holder.clone().filter(|_| now < self.lapses);
        Roll { term: self.term, holder, members: members.collect() }
    }

    /// The database's clock has jumped ahead, and the holder does not know it.
    pub fn lapse(&mut self, now: Duration) -> bool {
        now < std::mem::take(&mut self.lapses)
    }

    /// The term check cannot tell two coordinators of one term apart, so there must be only one.
    pub fn begin(&mut self, term: u64, name: &str) -> Verdict {
        let winner = self.won.remove(&term);
        ensure!(winner.as_deref() == Some(name), "a term has two writers: {term}, with {name}");
        Ok(())
    }
}
