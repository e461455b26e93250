//! Counts connections and the bodies that they hold.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

use pinch_link::Signal;

use crate::limits::{ALL_BODY_BYTES, SMALL_BODY_BYTES};

pub(crate) struct Places {
    most: usize,
    pub open: Cell<usize>,
    accepted: Cell<u64>,
    /// The connections that have not logged in, oldest first, each with the way to end it.
    strangers: RefCell<BTreeMap<u64, Rc<Signal>>>,
    body_bytes: Cell<usize>,
}

/// One connection's.
pub(crate) struct Place {
    places: Rc<Places>,
    number: u64,
    pub evicted: Rc<Signal>,
    body_bytes: Cell<usize>,
}

impl Places {
    pub fn new(most: usize) -> Rc<Self> {
        let (open, accepted, strangers, body_bytes) = Default::default();
        Rc::new(Self { most, open, accepted, strangers, body_bytes })
    }

    pub fn take(self: &Rc<Self>) -> Option<Place> {
        let (mut strangers, evicted) = (self.strangers.borrow_mut(), Rc::<Signal>::default());
        if self.open.get() >= self.most {
            strangers.pop_first()?.1.raise();
        }
        self.open.update(|open| open + 1);
        self.accepted.update(|accepted| accepted + 1);
        let number = self.accepted.get();
        strangers.insert(number, evicted.clone());
        Some(Place { places: self.clone(), number, evicted, body_bytes: 0.into() })
    }
}

impl Place {
    /// From now on it does not make way for a new connection.
    pub fn keep(&self) {
        self.places.strangers.borrow_mut().remove(&self.number);
    }

    /// Says how long its request's body now is, and gives whether there is room for that.
    pub fn hold(&self, bytes: usize, largest: usize) -> bool {
        let counted = bytes.saturating_sub(SMALL_BODY_BYTES);
        let all = self.places.body_bytes.get() - self.body_bytes.get() + counted;
        let fits = counted == 0 || all <= ALL_BODY_BYTES.max(largest.saturating_mul(4));
        if fits {
            self.places.body_bytes.set(all);
            self.body_bytes.set(counted);
        }
        fits
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.keep();
        self.hold(0, 0);
        self.places.open.update(|open| open - 1);
    }
}

#[cfg(test)]
mod tests {
    use smol::future::{block_on, poll_once};

    use super::*;

    #[test]
    fn the_oldest_stranger_makes_way_and_a_known_client_never_does() {
        let places = Places::new(3);
        let [known, oldest, newer] = [(); 3].map(|()| places.take().unwrap());
        known.keep();
        let newest = places.take().unwrap();
        let is_evicted = |place: &Place| block_on(poll_once(place.evicted.wait())).is_some();
        assert_eq!([&known, &oldest, &newer].map(is_evicted), [false, true, false]);
        drop(oldest);
        newer.keep();
        newest.keep();
        assert!(places.take().is_none());
        drop(known);
        assert!(places.take().is_some());
    }

    #[test]
    fn large_bodies_share_a_bound_and_a_small_one_always_fits() {
        let places = Places::new(3);
        let [full, other] = [(); 2].map(|()| places.take().unwrap());
        assert!(full.hold(ALL_BODY_BYTES + SMALL_BODY_BYTES, 0));
        assert!(other.hold(SMALL_BODY_BYTES, 0) && !other.hold(SMALL_BODY_BYTES + 1, 0));
        drop(full);
        assert!(other.hold(SMALL_BODY_BYTES + 1, 0));
    }
}
