//! How each device stands, and how many stand so.

use super::{Agent, Fleet};
use crate::store::{Standing, Trouble};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Condition {
    InSync,
    Drifted,
    Failed,
    NeverRun,
}

impl Condition {
    pub const ALL: [Self; 4] = [Self::InSync, Self::Drifted, Self::Failed, Self::NeverRun];

    pub fn name(self) -> &'static str {
        match self {
            Self::InSync => "in_sync",
            Self::Drifted => "drifted",
            Self::Failed => "failed",
            Self::NeverRun => "never_run",
        }
    }

    /// The worst that the state runs of one hour since 1970 left a device in, if that is still known.
    pub fn in_hour(standing: &Standing, hour: i64) -> Option<Self> {
        let ago = u8::try_from(standing.time.div_euclid(3600).checked_sub(hour)?).ok()?;
        let mark = standing.hours.unbounded_shr(2 * u32::from(ago)) & 3;
        [None, Some(Self::InSync), Some(Self::Drifted), Some(Self::Failed)][mark as usize]
    }
}

impl Agent {
    /// The newest failure, or else the newest drift.
    pub fn worst_trouble(&self) -> Option<&Trouble> {
        self.standing.as_ref()?.troubles.iter().max_by_key(|trouble| trouble.failed)
    }

    pub fn condition(&self) -> Condition {
        match self.worst_trouble() {
            Some(trouble) if trouble.failed => Condition::Failed,
            Some(_) => Condition::Drifted,
            None if self.standing.is_some() => Condition::InSync,
            None => Condition::NeverRun,
        }
    }
}

/// Counts of the accepted agents.
#[derive(Debug, Default)]
pub struct Census {
    pub online: usize,
    pub offline: usize,
    pub in_sync: usize,
    pub drifted: usize,
    pub failed: usize,
    pub never_run: usize,
    pub held: usize,
    /// At their monthly cap of data.
    pub capped: usize,
}

impl Fleet {
    /// It may lack the state runs of the last second or so.
    pub fn census(&self) -> Census {
        let (mut census, now) = (Census::default(), self.runtime.unix_seconds());
        for (_, agent) in self.directory().accepted() {
            *if agent.present().is_some() { &mut census.online } else { &mut census.offline } += 1;
            *match agent.condition() {
                Condition::InSync => &mut census.in_sync,
                Condition::Drifted => &mut census.drifted,
                Condition::Failed => &mut census.failed,
                Condition::NeverRun => &mut census.never_run,
            } += 1;
            census.held += usize::from(agent.held(now).is_some());
            census.capped += usize::from(agent.meter.at(now).is_capped(now));
        }
        census
    }
}
