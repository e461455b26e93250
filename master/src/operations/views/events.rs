//! The end of the event log, newest first.

use std::rc::Rc;

use pinch_runtime::Args;

use crate::events::Event;
use crate::limits::{LOOK_TIME, PAGE_EVENTS};
use crate::operations::{Operations, Principal, Refusal, Request};
use crate::store::Tags;

/// The request for up to `most` of the events before a position, or of the newest.
pub struct ListEvents {
    pub tags: Tags,
    pub before: Option<u64>,
    pub most: usize,
}

pub struct EventPage {
    pub events: Vec<Event>,
    /// The position after the newest that was looked at.
    pub before: u64,
    /// The `before` of the next page. A page that took long may be short and still have one.
    pub next: Option<u64>,
}

impl Request for ListEvents {
    type Response = EventPage;

    async fn carry_out(
        self,
        operations: &Rc<Operations>,
        principal: &Principal,
    ) -> Result<EventPage, Refusal> {
        let Self { tags, before, most } = self;
        operations.glance(principal, "event.read", Args::default())?;
        let newest = operations.store.last_event();
        let mut end = before.map_or(newest, |before| newest.min(before.saturating_sub(1)));
        let (before, deadline) = (end + 1, operations.runtime.now() + LOOK_TIME);
        let (mut events, mut span) = (Vec::new(), most as u64);
        // The log is read forwards, so it is taken in stretches, each before the last.
        while end > 0 && events.len() < most && operations.runtime.now() < deadline {
            let start = end.saturating_sub(span);
            let mut reader = operations.reader(principal, start, tags.clone());
            let (mut found, mut missed) = (Vec::new(), 0);
            while reader.position < end {
                let page = reader.next_few((end - reader.position) as usize).await?;
                missed += page.missed;
                found.extend(page.events.into_iter().filter(|event| event.position <= end));
                found.drain(..found.len().saturating_sub(most + 1));
            }
            events.extend(found.into_iter().rev());
            // What is older than a stretch that has left the log has left it too.
            end = if missed >= end - start { 0 } else { start };
            span = (span * 2).min(4 * PAGE_EVENTS as u64);
        }
        let is_cut = events.len() > most;
        events.truncate(most);
        let next = match events.last() {
            Some(oldest) if is_cut => Some(oldest.position),
            _ => (end > 0).then_some(end + 1),
        };
        Ok(EventPage { events, before, next })
    }
}
