//! Counts a connection's bytes, and decides when its bulk data may move.
//!
//! The master sends downloads and gives the credit for returns and uploads, so this holds in both
//! directions and for agents of any version. Messages are counted, and never held back.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use crate::limits::{RATE_BURST, SMALL_TRANSFER_BYTES, SPARED_FILES};
use crate::messages::{Allowance, Volume};

/// Why a transfer has failed at the cap.
pub(super) const CAPPED: &str = "this device has used its monthly data cap; the transfer goes on \
    from here when it is tried after `pinch-run budget.lift`, or next month";

/// The least that a rate limit lets move at once, so that credit does not cost more than it carries.
const LEAST_PORTION_BYTES: u64 = 2048;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Turn {
    /// This many bytes may move now.
    Now(u64),
    /// This many may move at that time, and are booked.
    At(Duration, u64),
    Capped,
}

#[derive(Clone, Copy, Default)]
struct Limits {
    /// The connection's count of bytes at which the device is at its cap.
    ceiling: Option<u64>,
    rate: Option<u64>,
    /// When all that has been booked is paid for.
    paid_at: Duration,
    /// When the transfers that wait at the cap give up.
    give_up_at: Option<Duration>,
    /// A day on the master's clock, and the files that have been spared the cap in it.
    spared: (u64, u32),
}

pub(super) struct Ration {
    /// The handshake's bytes, which the link does not count.
    opening: Volume,
    reported: Cell<Volume>,
    /// Boxed, since most connections have no limits.
    limits: RefCell<Option<Box<Limits>>>,
}

impl Ration {
    pub fn new(opening: Volume) -> Self {
        Self { opening, reported: Cell::default(), limits: RefCell::default() }
    }

    /// What the coordinator has not been told of, where the link has `carried` this much in all.
    pub fn report(&self, carried: Volume) -> Option<Volume> {
        let all = self.opening + carried;
        Some(all - self.reported.replace(all)).filter(|new| new.total() > 0)
    }

    pub fn allow(&self, Allowance { left, rate }: Allowance) {
        let mut limits = self.limits.borrow_mut();
        let old = limits.take().map(|limits| *limits).unwrap_or_default();
        let new = Limits {
            // The coordinator has counted only what has been reported.
            ceiling: left.map(|left| left.saturating_add(self.reported.get().total())),
            rate,
            paid_at: if rate == old.rate { old.paid_at } else { Duration::ZERO },
            give_up_at: old.give_up_at.filter(|_| left == Some(0)),
            spared: old.spared,
        };
        *limits = (left.is_some() || rate.is_some()).then(|| new.into());
    }

    pub fn rate(&self) -> Option<u64> {
        self.limits.borrow().as_ref()?.rate
    }

    /// The bytes up to the cap, if there is one.
    pub fn left(&self, carried: Volume) -> Option<u64> {
        let ceiling = self.limits.borrow().as_ref()?.ceiling?;
        Some(ceiling.saturating_sub((self.opening + carried).total()))
    }

    /// How far a sender may be given credit ahead, where it would otherwise be `window`.
    pub fn window(&self, window: u64, carried: Volume) -> u64 {
        let bounds = [self.rate().map(|rate| rate.saturating_mul(2)), self.left(carried)];
        bounds.into_iter().flatten().fold(window, u64::min).max(8 * LEAST_PORTION_BYTES)
    }

    /// Books some of the `wanted` bytes that follow `offset` in a transfer. Bookings are served in
    /// their order, so transfers share a rate evenly.
    pub fn book(&self, offset: u64, wanted: u64, carried: Volume, now: Duration) -> Turn {
        let free = SMALL_TRANSFER_BYTES.saturating_sub(offset);
        let bytes = self.left(carried).map_or(wanted, |left| wanted.min(left.max(free)));
        if bytes == 0 {
            return Turn::Capped;
        }
        let mut limits = self.limits.borrow_mut();
        let Some(Limits { rate: Some(rate), paid_at, .. }) = limits.as_deref_mut() else {
            return Turn::Now(bytes);
        };
        let bytes = bytes.min((*rate / 2).max(LEAST_PORTION_BYTES));
        let start = (*paid_at).max(now.saturating_sub(RATE_BURST));
        *paid_at = start + Duration::from_secs_f64(bytes as f64 / *rate as f64);
        if start <= now { Turn::Now(bytes) } else { Turn::At(start, bytes) }
    }

    /// Whether the device is at its cap, and may have one more file without its bundle.
    pub fn spare_file(&self, carried: Volume, now: Duration) -> bool {
        let is_capped = self.left(carried) == Some(0);
        let mut limits = self.limits.borrow_mut();
        let Some(limits) = limits.as_deref_mut().filter(|_| is_capped) else { return false };
        let today = now.as_secs() / (24 * 3600);
        let before = if limits.spared.0 == today { limits.spared.1 } else { 0 };
        limits.spared = (today, before.saturating_add(1));
        before < SPARED_FILES
    }

    /// Whether a booking made now would have to wait for longer than this.
    pub fn is_booked_beyond(&self, time: Duration) -> bool {
        self.limits.borrow().as_ref().is_some_and(|limits| limits.paid_at > time)
    }

    /// When a transfer that meets the cap now gives up. They share one clock, so that a state run
    /// with many files does not wait for each: after a wait in vain, none waits for as long again.
    pub fn give_up_at(&self, now: Duration, wait: Duration) -> Duration {
        let mut limits = self.limits.borrow_mut();
        let Some(limits) = limits.as_mut() else { return now + wait };
        limits.give_up_at.take_if(|at| now >= *at + wait);
        *limits.give_up_at.get_or_insert(now + wait)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LARGE: u64 = SMALL_TRANSFER_BYTES;

    fn carried(bytes: u64) -> Volume {
        Volume { sent: bytes / 2, received: bytes - bytes / 2 }
    }

    fn second(number: u64) -> Duration {
        Duration::from_secs(number)
    }

    #[test]
    fn at_the_cap_only_the_head_of_a_transfer_moves() {
        let ration = Ration::new(carried(100));
        assert_eq!(ration.report(carried(400)), Some(carried(500)));
        assert_eq!(ration.report(carried(400)), None);
        ration.allow(Allowance { left: Some(1000), rate: None });
        assert_eq!(ration.book(LARGE, 5000, carried(700), second(9)), Turn::Now(700));
        assert_eq!(ration.book(LARGE, 5000, carried(1400), second(9)), Turn::Capped);
        assert_eq!(ration.book(LARGE - 10, 5000, carried(1400), second(9)), Turn::Now(10));

        let give_up_at = |now| ration.give_up_at(second(now), second(10));
        assert_eq!([0, 5, 19, 20].map(give_up_at), [10, 10, 10, 30].map(second));
        ration.allow(Allowance::default());
        assert_eq!(ration.book(LARGE, 5000, carried(1400), second(9)), Turn::Now(5000));
    }

    #[test]
    fn only_so_many_files_in_a_day_are_spared_the_cap() {
        let ration = Ration::new(Volume::default());
        let spared = |bytes: u64, now: u64| {
            (0..100).filter(|_| ration.spare_file(carried(bytes), second(now))).count() as u32
        };
        ration.allow(Allowance { left: Some(1000), rate: None });
        assert_eq!(spared(999, 5), 0);
        assert_eq!([5, 6, 90_000].map(|now| spared(1000, now)), [SPARED_FILES, 0, SPARED_FILES]);
        ration.allow(Allowance { left: Some(0), rate: None });
        assert_eq!(spared(1000, 90_001), 0);
    }

    #[test]
    fn transfers_together_keep_to_the_rate_and_share_it() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..50 {
            let (ration, rate) = (Ration::new(Volume::default()), random.u64(1000..1_000_000));
            ration.allow(Allowance { left: None, rate: Some(rate) });
            // For each transfer: when it next asks, and what it has moved.
            let mut transfers = vec![(second(100), 0); random.usize(1..5)];
            while let Some((now, moved)) =
                transfers.iter_mut().filter(|it| it.0 < second(400)).min()
            {
                match ration.book(*moved, 1 << 20, Volume::default(), *now) {
                    Turn::Now(bytes) => *moved += bytes,
                    Turn::At(time, bytes) => (*now, *moved) = (time, *moved + bytes),
                    Turn::Capped => panic!("there is no cap"),
                }
            }
            let share = 300 * rate / transfers.len() as u64;
            assert!(transfers.iter().all(|it| it.1.abs_diff(share) < share / 10), "{transfers:?}");
        }
    }
}
