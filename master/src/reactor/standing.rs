//! How far each rule is behind, for the master's metrics.

use std::time::Duration;

use super::Reactor;
use crate::store::{RuleCounts, Tags};

pub struct Standing {
    pub rule: String,
    /// The events that it has yet to look at.
    pub backlog: u64,
    /// The age of the oldest of those that it reacts to.
    pub lag: Duration,
    pub counts: RuleCounts,
}

impl Reactor {
    /// A rule is left out while the store cannot be read.
    pub async fn standing(&self) -> Vec<Standing> {
        let mut all = Vec::new();
        for rule in &self.rules {
            let position = rule.position.get();
            let backlog = self.store.last_event().saturating_sub(position);
            let next = self.store.events_after(position, 1, Tags::glob(&rule.key.tag));
            let counts = self.store.rule_counts(rule.key.clone());
            let (Ok(next), Ok(counts)) = (next.await, counts.await) else { continue };
            let age = next.events.first().map(|it| self.runtime.unix_micros() - it.row.stamp);
            let lag = Duration::from_micros(age.unwrap_or_default().max(0) as u64);
            all.push(Standing { rule: rule.name.clone(), backlog, lag, counts });
        }
        all
    }
}
