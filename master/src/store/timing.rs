//! How long commits take, for the master's metrics.

use std::time::Duration;

/// The upper ends of the buckets, in seconds.
pub const COMMIT_BUCKETS: [f64; 10] =
    [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 5.0];

#[derive(Clone, Copy, Default)]
pub struct CommitTimes {
    /// How many have fallen in each bucket, and how many past the last.
    pub counts: [u64; COMMIT_BUCKETS.len() + 1],
    pub total: Duration,
}

impl CommitTimes {
    pub(super) fn add(&mut self, time: Duration) {
        self.counts[COMMIT_BUCKETS.partition_point(|end| *end < time.as_secs_f64())] += 1;
        self.total += time;
    }
}
