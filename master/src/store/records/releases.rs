//! Releases, and which devices and jobs have them. Their files are in `pinch_archive`.

use pinch_proto::{AgentId, Jid};
use pinch_roots::Digest;

#[derive(Clone, Debug, PartialEq)]
pub struct Release {
    pub tree: Digest,
    /// Microseconds since 1970.
    pub created: i64,
    pub user: String,
    pub comment: String,
}

/// Serves the devices that are on no release.
#[derive(Clone, Debug, PartialEq)]
pub struct DefaultRelease {
    /// `NAME:VALUE`, or empty for the whole fleet.
    pub label: String,
    pub release: String,
}

/// The tree that one job has on one device, from when it is sent until its result has come.
#[derive(Clone, Debug, PartialEq)]
pub struct Pin {
    pub tree: Digest,
    /// The release that the device is on if the job succeeds.
    pub joins: Option<String>,
    /// When the target was given up as lost, in seconds since 1970. The job may still be running.
    pub lost: Option<i64>,
}

/// Each sets one thing, or with `None` removes it. One for a device that has no key does nothing.
#[derive(Clone, Debug, PartialEq)]
pub enum ReleaseChange {
    Release(String, Option<Release>),
    /// All of them, the most recently set first.
    Defaults(Vec<DefaultRelease>),
    Device(AgentId, Option<String>),
    Pin(AgentId, Jid, Option<Pin>),
}
