//! What each kind of beacon provides.

use std::os::fd::BorrowedFd;
use std::time::Duration;

use pinch_runtime::{Cx, Result};
use pinch_value::Map;

use crate::limits::BURST_EVENTS;

pub(crate) trait Source {
    /// Takes one reading. What was found before an error still counts.
    fn read(&mut self, cx: &Cx, now: Duration, found: &mut Findings) -> Result<()>;

    /// A descriptor to wait on in place of the interval, if nothing but it can bring news.
    fn fd(&self) -> Option<BorrowedFd<'_>> {
        None
    }

    /// Makes sure that what happens before the next reading is never reported. True if the source
    /// is blind until then, and so must be read as soon as it may.
    fn stop_watching(&mut self) -> bool {
        false
    }
}

/// The events of one reading, each with the end of its tag.
#[derive(Default)]
pub(crate) struct Findings {
    pub(crate) events: Vec<(String, Map)>,
    pub(crate) dropped: u64,
}

impl Findings {
    pub(crate) fn add(&mut self, tag: &str, data: Map) {
        if self.events.len() < BURST_EVENTS as usize {
            self.events.push((tag.into(), data));
        } else {
            self.dropped += 1;
        }
    }
}
