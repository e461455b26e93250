//! Notices a link that has gone silent.

use std::time::Duration;

/// What silence calls for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Beat {
    /// Nothing until this time.
    Wait(Duration),
    /// Send a ping, and ask again.
    Probe,
    /// The peer is gone.
    Dead,
}

/// Probes a peer that has been quiet, and gives up on one that stays so.
#[derive(Clone, Copy, Debug)]
pub struct Liveness {
    heard: Duration,
    probed: Option<Duration>,
}

impl Liveness {
    pub fn new(now: Duration) -> Self {
        Self { heard: now, probed: None }
    }

    /// Any bytes count: a frame may take seconds on a slow link.
    pub fn heard(&mut self, now: Duration) {
        *self = Self::new(now);
    }

    pub fn last_heard(&self) -> Duration {
        self.heard
    }

    /// Notes a probe that was sent for another reason.
    pub fn probing(&mut self, now: Duration) {
        self.probed.get_or_insert(now);
    }

    /// The peer may be `quiet` this long unasked, and then has `patience` to answer.
    pub fn check(&mut self, now: Duration, quiet: Duration, patience: Duration) -> Beat {
        match self.probed {
            Some(probed) if now >= probed + patience => Beat::Dead,
            // An answer starts the quiet time again, which may run out before the patience does.
            Some(probed) => Beat::Wait((probed + patience).min(now + quiet)),
            None if now >= self.heard + quiet => {
                self.probing(now);
                Beat::Probe
            }
            None => Beat::Wait(self.heard + quiet),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn silence_is_probed_once_and_then_fatal() {
        let at = Duration::from_secs;
        let mut liveness = Liveness::new(at(0));
        let check = |liveness: &mut Liveness, now| liveness.check(at(now), at(60), at(30));
        assert_eq!(check(&mut liveness, 59), Beat::Wait(at(60)));
        assert_eq!(check(&mut liveness, 60), Beat::Probe);
        liveness.heard(at(61));
        assert_eq!(check(&mut liveness, 90), Beat::Wait(at(121)));
        // A process that was suspended asks before it gives up.
        assert_eq!(check(&mut liveness, 1000), Beat::Probe);
        assert_eq!(check(&mut liveness, 1029), Beat::Wait(at(1030)));
        assert_eq!(check(&mut liveness, 1030), Beat::Dead);
    }
}
