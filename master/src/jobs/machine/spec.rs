//! What a job is, and the rules by which it is rolled out.

use std::time::Duration;

use pinch_proto::Payload;

#[derive(Clone, Debug, Default)]
pub struct Spec {
    pub function: String,
    /// What each agent is sent: arguments and options, packed.
    pub payload: Payload,
    /// It is a runner's call: its one target names the master, and nothing is sent to an agent.
    pub on_master: bool,
    /// Safe to send twice, so nothing about it waits for the store.
    pub volatile: bool,
    /// How long a target may be silent before it is probed.
    pub timeout: Duration,
    /// How long a target may be silent or away before it is lost.
    pub patience: Duration,
    /// How much longer one that has the job may be away, since the job may cut its link.
    pub absence: Duration,
    /// How long the job may run on one target.
    pub deadline: Option<Duration>,
    /// How long the job is held for targets that are away.
    pub queue: Option<Duration>,
    /// How many targets may have it at once.
    pub window: Option<u32>,
    /// How long a place in the window stays empty after a target has ended.
    pub batch_wait: Duration,
    /// How many targets must succeed before any other starts.
    pub canary: u32,
    /// How many failures halt it.
    pub max_failures: Option<u32>,
}

impl Spec {
    pub fn is_rollout(&self) -> bool {
        self.window.is_some() || self.canary > 0 || self.max_failures.is_some()
    }

    /// Whether each step waits until it is on disk.
    pub fn is_durable(&self) -> bool {
        !self.volatile || self.queue.is_some()
    }
}
