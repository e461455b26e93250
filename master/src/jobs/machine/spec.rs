//! What a job is, and the rules by which it is rolled out.

use std::time::Duration;

use pinch_proto::{Payload, Window};

use super::Site;
use crate::jobs::Trees;

#[derive(Clone, Debug, Default)]
pub struct Spec {
    pub function: String,
    /// What each agent is sent: arguments and options, packed.
    pub payload: Payload,
    /// What is sent in its place to an agent that has `Capabilities::ROLLOUTS`.
    pub newer_payload: Option<Payload>,
    /// It is a runner's call: its one target names the master, and nothing is sent to an agent.
    pub on_master: bool,
    /// It is a state run and no test, so a device that is held is skipped.
    pub applies_states: bool,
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
    /// How long a place in the window stays empty after a target has ended, and how long all of
    /// them do after the canaries.
    pub batch_wait: Duration,
    /// How many targets must succeed before any other starts.
    pub canary: u32,
    /// The places among its targets of those that may be canaries, in order. With none, any may.
    pub canaries: Vec<u32>,
    /// Fewer than `canary` will do, if the others never ran the job and one has succeeded.
    pub spares_absent_canaries: bool,
    /// It pauses when its canaries have passed.
    pub canary_pause: bool,
    /// When in a device's day it may start there.
    pub hours: Option<Window>,
    pub sites: Vec<Site>,
    /// Set if its files and pillar are fixed. The machine only makes sure that each sending is stored.
    pub trees: Option<Trees>,
    /// How many failures halt it.
    pub max_failures: Option<u32>,
}

impl Spec {
    pub fn is_rollout(&self) -> bool {
        self.window.is_some()
            || self.canary > 0
            || self.max_failures.is_some()
            || self.hours.is_some()
            || !self.sites.is_empty()
    }

    /// The bytes of its arguments.
    pub fn weight(&self) -> usize {
        self.payload.len() + self.newer_payload.as_ref().map_or(0, |it| it.len())
    }

    /// Whether each step waits until it is on disk.
    pub fn is_durable(&self) -> bool {
        !self.volatile || self.queue.is_some() || self.hours.is_some() || self.trees.is_some()
    }
}
