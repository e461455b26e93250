//! The event log for any number of streams.
//!
//! The newest events are read and written out once, for all. A stream that has fallen behind those
//! reads the log by itself until it has caught up. So none misses an event, and one that stalls
//! holds only what it was sending.

use std::borrow::Cow;
use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::{Rc, Weak};

use pinch_http::limits::PIECE_BYTES;
use pinch_http::{Bytes, Problem, Result};
use pinch_value::json::{self, Writer};
use pinch_value::{Sink, Token};
use smol::future;

use super::call::Call;
use crate::events::{Event, Reader};
use crate::limits::{COMMIT_AGAIN, EVENT_STREAMS, FEED_BYTES};
use crate::operations::{Listen, Principal};
use crate::runtime::Runtime;
use crate::store::Tags;

/// An event as a stream carries it: `tag: TAG`, and then `data: JSON` with a blank line.
#[derive(Clone)]
pub(super) struct Lines {
    pub all: Bytes,
    data_at: usize,
}

impl Lines {
    fn of(event: &Event) -> Self {
        let start = format!("tag: {}\ndata: ", event.tag);
        let data_at = start.len() - "data: ".len();
        let mut out = Writer::new(
            start.into_bytes(),
            &json::Style { ensure_ascii: true, ..Default::default() },
        );
        // Writing to memory cannot fail.
        let _ = (|| {
            out.token(Token::Map)?;
            ["tag", &event.tag, "data"].into_iter().try_for_each(|text| out.text(text))?;
            event.data.emit(&mut out)?;
            out.token(Token::End)
        })();
        out.writer().extend(b"\n\n");
        Self { all: out.into_inner().into(), data_at }
    }

    pub fn data(&self) -> Bytes {
        self.all.slice(self.data_at..)
    }
}

#[derive(Default)]
struct Feed {
    /// Every event after `start`, up to `end`.
    recent: RefCell<VecDeque<(Event, Lines)>>,
    start: Cell<u64>,
    end: Cell<u64>,
    bytes: Cell<usize>,
    grown: event_listener::Event,
}

/// There is a feed only while there is a stream.
#[derive(Default)]
pub(super) struct Feeds(RefCell<Weak<Feed>>);

impl Feeds {
    pub fn streams(&self) -> usize {
        self.0.borrow().strong_count()
    }
}

impl Feed {
    async fn fill(feed: Weak<Self>, mut reader: Reader, runtime: Runtime) {
        while feed.strong_count() > 0 {
            let Ok(page) = reader.next().await else {
                runtime.sleep(COMMIT_AGAIN).await;
                continue;
            };
            let Some(feed) = feed.upgrade() else { return };
            let (mut recent, size) =
                (feed.recent.borrow_mut(), |(event, lines): &(Event, Lines)| {
                    event.weight() + lines.all.len()
                });
            // Before the new page, which every stream that keeps up is about to want.
            while feed.bytes.get() > FEED_BYTES
                && let Some(oldest) = recent.pop_front()
            {
                feed.bytes.update(|bytes| bytes - size(&oldest));
                feed.start.set(oldest.0.position);
            }
            for event in page.events {
                let lines = Lines::of(&event);
                let entry = (event, lines);
                feed.bytes.update(|bytes| bytes + size(&entry));
                recent.push_back(entry);
            }
            feed.end.set(reader.position);
            feed.grown.notify(usize::MAX);
        }
    }
}

pub(super) struct Subscription {
    feed: Rc<Feed>,
    principal: Principal,
    /// Its own, from the gate. Its position is the stream's.
    reader: Reader,
}

impl Subscription {
    pub async fn open(call: &Call<'_>) -> Result<Self> {
        let reader: Reader = call.execute(Listen { tags: Tags::glob("*"), since: None }).await?;
        let (feeds, runtime) = (&call.api.feeds, call.runtime());
        if feeds.streams() >= EVENT_STREAMS {
            return Err(Problem::unavailable(format!("{EVENT_STREAMS} event streams are open")));
        }
        let known = feeds.0.borrow().upgrade();
        let feed = known.unwrap_or_else(|| {
            let at = reader.position;
            let feed = Rc::new(Feed { start: at.into(), end: at.into(), ..Feed::default() });
            let all = call.api.master.events.after(at, Tags::glob("*"));
            runtime.spawn(Feed::fill(Rc::downgrade(&feed), all, runtime.clone()));
            feeds.0.replace(Rc::downgrade(&feed));
            feed
        });
        Ok(Self { feed, principal: call.principal.clone(), reader })
    }

    /// The next events that its principal may see; `None` once the login has ended. Nothing is lost
    /// if the future is dropped.
    pub async fn next(&mut self) -> Option<Vec<Lines>> {
        let principal = self.principal.clone();
        let revoked = async {
            principal.revoked().await;
            None
        };
        future::or(revoked, self.next_shown()).await
    }

    async fn next_shown(&mut self) -> Option<Vec<Lines>> {
        loop {
            let found = if self.reader.position < self.feed.start.get() {
                Box::pin(self.reader.next()).await.ok()?.events.iter().map(Lines::of).collect()
            } else if self.reader.position < self.feed.end.get() {
                self.take_recent()
            } else {
                self.feed.grown.listen().await;
                continue;
            };
            if !found.is_empty() {
                return Some(found);
            }
        }
    }

    fn take_recent(&mut self) -> Vec<Lines> {
        let (recent, mut found, mut bytes) = (self.feed.recent.borrow(), Vec::new(), 0);
        let first = recent.partition_point(|(event, _)| event.position <= self.reader.position);
        for (event, lines) in recent.range(first..) {
            let lines = match self.principal.shown(event) {
                Some(Cow::Borrowed(_)) => lines.clone(),
                Some(Cow::Owned(changed)) => Lines::of(&changed),
                None => continue,
            };
            bytes += lines.all.len();
            if bytes > PIECE_BYTES && !found.is_empty() {
                self.reader.position = event.position - 1;
                return found;
            }
            found.push(lines);
        }
        self.reader.position = self.feed.end.get();
        found
    }
}
