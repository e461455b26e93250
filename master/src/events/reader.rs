//! Reads the log from a position on, a bounded page at a time.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use pinch_proto::Jid;
use pinch_value::Map;

use super::shape::{self, Event};
use super::{Events, weight};
use crate::limits::{PAGE_BYTES, PAGE_EVENTS, READER_JOB_BYTES};
use crate::runtime::Task;
use crate::store::{self, StoredEvent, Tags};

const QUIET: Duration = Duration::from_secs(10);

pub struct Page {
    /// Events, with any tag, that left the log before this reader came to them, or are damaged.
    pub missed: u64,
    pub events: Vec<Event>,
}

/// Decides which events a reader is given.
pub trait Screen {
    /// Awaited before each page.
    fn prepare(&self) -> Task;
    fn sift(&self, event: Event) -> Option<Event>;
}

pub struct Reader {
    screen: Option<Rc<dyn Screen>>,
    events: Rc<Events>,
    tags: Tags,
    /// The last position that has been read.
    pub position: u64,
    /// The requests of the jobs that events have lately been about. One may list the whole fleet, so
    /// it is not read again for each return. They are forgotten when the log falls quiet.
    requests: BTreeMap<Jid, Arc<Map>>,
    request_bytes: usize,
}

impl Events {
    /// Reads the events that follow a position.
    pub fn after(self: &Rc<Self>, position: u64, tags: Tags) -> Reader {
        Reader {
            screen: None,
            events: self.clone(),
            tags,
            position,
            requests: BTreeMap::new(),
            request_bytes: 0,
        }
    }

    /// The position of the newest event, those that have only just been fired included.
    pub async fn newest(&self) -> u64 {
        self.store.current().await.last_event()
    }

    /// The event at a position, if the log still has it.
    pub async fn at(self: &Rc<Self>, position: u64) -> store::Result<Option<Event>> {
        let mut page = self.after(position.saturating_sub(1), Tags::glob("*")).read(1).await?;
        Ok(page.events.pop().filter(|event| event.position == position))
    }
}

impl Reader {
    pub fn through(self, screen: Rc<dyn Screen>) -> Self {
        Self { screen: Some(screen), ..self }
    }

    /// Waits until the log has grown, and gives the next page, which may have no wanted event.
    /// Nothing is lost if the future is dropped.
    pub async fn next(&mut self) -> store::Result<Page> {
        self.next_few(PAGE_EVENTS).await
    }

    /// As [`Self::next`], for a page of at most so many events.
    pub async fn next_few(&mut self, most: usize) -> store::Result<Page> {
        let events = self.events.clone();
        let is_behind = events.store.last_event() > self.position;
        let grown = events.store.event_after(self.position);
        if !is_behind
            && !self.requests.is_empty()
            && events.runtime.within(QUIET, grown).await.is_none()
        {
            self.forget_requests();
        }
        events.store.event_after(self.position).await;
        let Some(screen) = self.screen.clone() else { return self.read(most).await };
        screen.prepare().await;
        let Page { missed, events } = self.read(most).await?;
        Ok(Page { missed, events: events.into_iter().filter_map(|it| screen.sift(it)).collect() })
    }

    fn forget_requests(&mut self) {
        (self.requests, self.request_bytes) = (BTreeMap::new(), 0);
    }

    async fn read(&mut self, most: usize) -> store::Result<Page> {
        let (events, tags) = (self.events.clone(), self.tags.clone());
        let mut stored = events.store.events_after(self.position, most, tags).await?;
        let requests = self.requests_of(&stored.events).await?;
        // The page ends where there is no more room for requests.
        if let Some(first_left) = stored.events.get(requests.len()) {
            stored.end = first_left.position - 1;
        }
        let (blobs, mut page) =
            (events.blobs.clone(), Page { missed: stored.missed, events: Vec::new() });
        let is_empty = requests.is_empty();
        let fill = move || {
            let mut bytes = 0;
            for (event, request) in stored.events.into_iter().zip(requests) {
                // Packed data can be a thousandth of its size in memory.
                if bytes >= PAGE_BYTES {
                    return (page, event.position - 1);
                }
                let event = shape::fill(event, &request, &*blobs);
                bytes += event.weight();
                page.events.push(event);
            }
            (page, stored.end)
        };
        let (page, end) = if is_empty { fill() } else { events.runtime.unblock(fill).await };
        self.position = end;
        Ok(page)
    }

    /// The request behind each of the first events: one at least, and as many as there is room for.
    async fn requests_of(&mut self, events: &[StoredEvent]) -> store::Result<Vec<Arc<Map>>> {
        if self.request_bytes > READER_JOB_BYTES {
            self.forget_requests();
        }
        let (mut requests, none) = (Vec::new(), Arc::<Map>::default());
        for StoredEvent { row, .. } in events {
            let Some(jid) = row.jid else {
                requests.push(none.clone());
                continue;
            };
            if !self.requests.contains_key(&jid) {
                if self.request_bytes > READER_JOB_BYTES {
                    break;
                }
                let job = self.events.store.job(jid).await?;
                let request = job.map(|job| job.request()).unwrap_or_default();
                self.request_bytes +=
                    size_of::<Map>() + request.values().map(weight).sum::<usize>();
                self.requests.insert(jid, request.into());
            }
            requests.push(self.requests[&jid].clone());
        }
        Ok(requests)
    }
}
