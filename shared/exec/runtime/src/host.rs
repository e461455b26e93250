//! What a function can ask of the master and of the agent's daemon.

use std::fs::File;
use std::io::Write;
use std::time::Duration;

use pinch_value::{Map, Value};

use crate::{Error, ErrorKind, Result};

/// Requests go by name with generic arguments, so a new one is no change of protocol.
///
/// A request to the master waits a bounded time for the link and then fails as
/// [`ErrorKind::Offline`]. It is sent again after a cut, so it must be safe to repeat.
pub trait Host: Send + Sync {
    /// Asks the master.
    fn request(&self, name: &str, args: Map) -> Result<Value>;

    /// As [`request`](Self::request), for a caller that has a cached answer and so does not wait.
    fn request_if_linked(&self, name: &str, args: Map) -> Result<Value> {
        self.request(name, args)
    }

    /// For the rest of the job, requests wait for a master that is away. However many are made
    /// during one outage, they wait `limit` in all.
    fn wait_out_outages(&self, _limit: Duration) {}

    /// Sets [`unanswered`](Self::unanswered) to zero. No request then waits once that has reached
    /// `limit`, even on a link that seems to be up.
    fn limit_waits(&self, _limit: Duration) {}

    /// How long requests have waited for the master since it last answered one.
    fn unanswered(&self) -> Duration {
        Duration::ZERO
    }

    /// Asks the master for bytes, from `offset` on, and returns its closing answer. After a cut it
    /// goes on where it was.
    fn download(&self, name: &str, args: Map, offset: u64, into: &mut dyn Write) -> Result<Value>;

    /// Sends the master a file, from wherever the master has got to, and returns its answer.
    fn upload(&self, name: &str, args: Map, file: &File) -> Result<Value>;

    /// Asks the agent's daemon.
    fn daemon(&self, name: &str, args: Map) -> Result<Value>;
}

/// The host of a function that has neither master nor daemon.
pub struct Detached;

fn no_master(name: &str) -> Error {
    Error::new(ErrorKind::Offline, format!("{name} needs the master, and this call has none"))
}

impl Host for Detached {
    fn request(&self, name: &str, _: Map) -> Result<Value> {
        Err(no_master(name))
    }

    fn download(&self, name: &str, _: Map, _: u64, _: &mut dyn Write) -> Result<Value> {
        Err(no_master(name))
    }

    fn upload(&self, name: &str, _: Map, _: &File) -> Result<Value> {
        Err(no_master(name))
    }

    fn daemon(&self, name: &str, _: Map) -> Result<Value> {
        Err(Error::new(ErrorKind::Offline, format!("{name} needs a running pinch-agent")))
    }
}
