//! Slows logins after failures. It decides; the caller waits.
//!
//! Failures count against the name and against the address. A name at an address from which it has
//! logged in before has a count of its own, so guessing from elsewhere does not shut its user out.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv6Addr};
use std::time::Duration;

use crate::limits::{
    FIRST_LOGIN_PAUSE, FREE_LOGIN_FAILURES, LOGIN_FAILURE_AGE, LONGEST_LOGIN_PAUSE, THROTTLED_KEYS,
};

/// A name, an address, or both.
type Key = (Option<String>, Option<IpAddr>);

#[derive(Clone, Copy, Default)]
struct Failures {
    count: u32,
    last: Duration,
}

#[derive(Default)]
pub(super) struct Throttle {
    failures: BTreeMap<Key, Failures>,
    /// When each name last logged in from each address.
    familiar: BTreeMap<Key, Duration>,
}

/// One holder of an IPv6 address has a whole /64.
fn network(address: IpAddr) -> IpAddr {
    match address.to_canonical() {
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
        other => other,
    }
}

fn pair(name: &str, from: Option<IpAddr>) -> Key {
    (Some(name.into()), from.map(network))
}

fn make_room<T>(map: &mut BTreeMap<Key, T>, time: fn(&T) -> Duration) {
    if map.len() >= THROTTLED_KEYS {
        let mut times: Vec<_> = map.values().map(time).collect();
        let middle = *times.select_nth_unstable(THROTTLED_KEYS / 2).1;
        map.retain(|_, it| time(it) > middle);
    }
}

impl Throttle {
    fn keys(&self, name: &str, from: Option<IpAddr>) -> Vec<Key> {
        let pair = pair(name, from);
        if from.is_none() || self.familiar.contains_key(&pair) {
            return vec![pair];
        }
        vec![(pair.0, None), (None, pair.1)]
    }

    /// When the next attempt may be made.
    pub fn next_turn(&self, name: &str, from: Option<IpAddr>) -> Duration {
        let turn = |Failures { count, last }: &Failures| {
            let doublings = count.checked_sub(FREE_LOGIN_FAILURES)?.min(16);
            Some(*last + (FIRST_LOGIN_PAUSE * (1 << doublings)).min(LONGEST_LOGIN_PAUSE))
        };
        let keys = self.keys(name, from);
        keys.iter().filter_map(|key| turn(self.failures.get(key)?)).max().unwrap_or_default()
    }

    /// Holds back other attempts while this one is being checked.
    pub fn take_turn(&mut self, name: &str, from: Option<IpAddr>, now: Duration) {
        for key in self.keys(name, from) {
            match self.failures.get_mut(&key) {
                Some(failures) if now < failures.last + LOGIN_FAILURE_AGE => failures.last = now,
                _ => drop(self.failures.remove(&key)),
            }
        }
    }

    pub fn failed(&mut self, name: &str, from: Option<IpAddr>, now: Duration) {
        make_room(&mut self.failures, |it| it.last);
        for key in self.keys(name, from) {
            let failures = self.failures.entry(key).or_default();
            *failures = Failures { count: failures.count.saturating_add(1), last: now };
        }
    }

    /// The address keeps its count, or one good login would excuse guesses at other names.
    pub fn succeeded(&mut self, name: &str, from: Option<IpAddr>, now: Duration) {
        make_room(&mut self.familiar, |it| *it);
        self.failures.remove(&pair(name, from));
        self.familiar.insert(pair(name, from), now);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn address(text: &str) -> Option<IpAddr> {
        text.parse().ok()
    }

    #[test]
    fn no_mix_of_names_and_addresses_guesses_faster_than_the_longest_pause() {
        let mut random = fastrand::Rng::with_seed(1);
        for one_name in [true, false] {
            let (mut throttle, mut now) = (Throttle::default(), Duration::ZERO);
            for _ in 0..200 {
                let (name, from) = match one_name {
                    true => ("ann".into(), Some(IpAddr::from([10, 0, random.u8(..), 1]))),
                    false => {
                        (random.u32(..).to_string(), address(&format!("fd00::{}", random.u8(..))))
                    }
                };
                now = now.max(throttle.next_turn(&name, from));
                throttle.take_turn(&name, from, now);
                throttle.failed(&name, from, now);
            }
            assert!(now > 180 * LONGEST_LOGIN_PAUSE && now < 200 * LONGEST_LOGIN_PAUSE, "{now:?}");
        }
    }

    #[test]
    fn guesses_from_elsewhere_do_not_slow_a_user_at_a_familiar_address() {
        let (mut throttle, now) = (Throttle::default(), Duration::from_secs(1));
        throttle.succeeded("ann", address("10.0.0.1"), now);
        (0..20).for_each(|_| throttle.failed("ann", address("10.0.0.2"), now));
        assert_eq!(throttle.next_turn("ann", address("10.0.0.1")), Duration::ZERO);
        assert!(throttle.next_turn("ann", address("10.0.0.3")) > now);
        throttle.take_turn("ann", address("10.0.0.3"), now + LOGIN_FAILURE_AGE);
        assert_eq!(throttle.next_turn("ann", address("10.0.0.3")), Duration::ZERO);
    }

    #[test]
    fn it_remembers_a_bounded_number() {
        let mut throttle = Throttle::default();
        for n in 0..3 * THROTTLED_KEYS as u64 {
            throttle.failed(&n.to_string(), None, Duration::from_millis(n));
        }
        assert!(throttle.failures.len() <= THROTTLED_KEYS);
    }
}
