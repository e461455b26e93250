//! Keeps one connection to a master, for ever.

use std::rc::Rc;
use std::time::Duration;

use pinch_config::Config;
use pinch_link::now;
use pinch_proto::InstanceId;

use super::dial::DialError;
use super::session::{Ended, Role, Sessions};
use crate::limits::VISIT_AGAIN;

/// Waits between tries: each up to twice the last, and random, so that a fleet does not return
/// all at once.
struct Backoff {
    first: Duration,
    longest: Duration,
    ceiling: Duration,
}

impl Backoff {
    fn next(&mut self, random: &mut fastrand::Rng) -> Duration {
        let wait = self.ceiling.mul_f32(0.5 + random.f32() / 2.0);
        self.ceiling = self.ceiling.saturating_mul(2).min(self.longest);
        wait
    }
}

/// A checksum of a message without its digits, since a command's complaint may hold the time.
fn gist(message: &str) -> u32 {
    crc32fast::hash(&message.bytes().filter(|it| !it.is_ascii_digit()).collect::<Vec<_>>())
}

/// How a visitor's try at the masters went.
pub enum Visit {
    Linked,
    /// None answered, for this reason. They are tried again.
    Away(String),
}

pub struct Connector {
    config: Config,
    sessions: Sessions,
}

impl Connector {
    pub fn new(config: &Config, sessions: Sessions) -> Self {
        Self { config: config.clone(), sessions }
    }

    #[cfg(feature = "states")]
    pub fn trust(&self) -> std::cell::Ref<'_, super::trust::Trust> {
        self.sessions.dialler.trust.borrow()
    }

    pub async fn keep(self: Rc<Self>, instance: InstanceId) {
        let config = &self.config;
        let mut random = fastrand::Rng::with_seed(u64::from_le_bytes(pinch_link::random()));
        let routes = &self.sessions.dialler.routes;
        for route in routes.in_order() {
            if let Err(reason) = &route.way {
                log::warn!("master: {route} cannot be used: {reason}");
            }
        }
        let longest = Duration::from_millis(config.recon_max());
        let first = Duration::from_millis(config.recon_default()).min(longest);
        let mut backoff = Backoff { first, longest, ceiling: first };
        loop {
            let mut at_least = Duration::ZERO;
            for route in routes.in_order() {
                let began = now();
                let ended = self.sessions.attend(route, Role::Agent(instance)).await;
                let fault = format!("no link to {route}: {ended}");
                // A fault that stays the same is logged once, so a long outage does not fill the disk.
                let checksum = gist(&fault);
                let is_news =
                    route.logged.replace(checksum) != checksum || matches!(ended, Ended::Lost(_));
                log::log!(if is_news { log::Level::Warn } else { log::Level::Debug }, "{fault}");
                self.sessions.uplink.note(fault);
                match ended {
                    // A link that breaks at once, again and again, is backed off from like any other.
                    Ended::Lost(_) if now() - began > backoff.first => {
                        backoff.ceiling = backoff.first;
                        break;
                    }
                    Ended::Refused { .. } | Ended::NotDialled(DialError::Untrusted { .. }) => {
                        at_least = config.acceptance_wait_time();
                    }
                    _ => {}
                }
            }
            let wait = backoff.next(&mut random).max(at_least);
            log::debug!("trying again in {} ms", wait.as_millis());
            async_io::Timer::after(wait).await;
        }
    }

    /// Keeps a link as a visitor, and `report`s each welcome and each round of the masters without
    /// one. It gives up only if the first round shows that somebody must act.
    pub async fn visit(&self, report: &dyn Fn(Visit)) -> Result<(), String> {
        let (mut fault, mut may_pass) = (String::new(), false);
        loop {
            for route in self.sessions.dialler.routes.in_order() {
                let ended =
                    self.sessions.attend(route, Role::Visitor(&|| report(Visit::Linked))).await;
                fault = format!("no link to {route}: {ended}");
                may_pass |=
                    matches!(ended, Ended::Lost(_) | Ended::NotDialled(DialError::Unreachable(..)));
            }
            if !may_pass {
                return Err(fault);
            }
            report(Visit::Away(std::mem::take(&mut fault)));
            async_io::Timer::after(VISIT_AGAIN).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waits_grow_to_their_ceiling_and_differ_between_agents() {
        let waits = |seed| {
            let (first, longest) = (Duration::from_secs(1), Duration::from_secs(60));
            let mut backoff = Backoff { first, longest, ceiling: first };
            let mut random = fastrand::Rng::with_seed(seed);
            (0..1000).map(|_| backoff.next(&mut random).as_millis()).collect::<Vec<_>>()
        };
        let one = waits(1);
        assert!(one[0] <= 1000 && one[6..].iter().all(|wait| (30_000..=60_000).contains(wait)));
        assert_ne!(one, waits(2));
    }
}
