//! Reads the log from a position on, a bounded page at a time.

use std::rc::Rc;
use std::sync::Arc;

use pinch_pattern::{Regex, glob};

use super::shape::{self, Event};
use crate::daemon::Master;
use crate::limits::{PAGE_BYTES, PAGE_EVENTS};

/// Which tags a reader wants.
#[derive(Clone)]
pub struct Tags(Arc<(String, Option<Regex>)>);

impl Tags {
    pub fn glob(pattern: &str) -> Self {
        Self(Arc::new((pattern.into(), None)))
    }

    /// Also the tags that the pattern matches whole as a regular expression, if it is one.
    pub fn glob_or_regex(pattern: &str) -> Self {
        Self(Arc::new((pattern.into(), Regex::new(pattern).ok())))
    }

    pub fn matches(&self, tag: &str) -> bool {
        let (pattern, regex) = &*self.0;
        glob(pattern, tag) || regex.iter().any(|it| matches!(it.fullmatch(tag), Ok(Some(_))))
    }
}

pub struct Page {
    /// Events, with any tag, that left the log before this reader came to them.
    pub missed: u64,
    pub events: Vec<Event>,
}

pub struct Reader {
    master: Rc<Master>,
    tags: Tags,
    /// The last position that has been read.
    pub position: u64,
}

impl Reader {
    /// Reads the events that follow a position.
    pub fn after(master: &Rc<Master>, position: u64, tags: Tags) -> Self {
        Self { master: master.clone(), tags, position }
    }

    /// Reads the events that happen from this call on.
    pub async fn from_now(master: &Rc<Master>, tags: Tags) -> Result<Self, String> {
        let position = master.store.call(|database| database.last_event()).await?;
        Ok(Self::after(master, position, tags))
    }

    /// Waits until the log has grown, and gives the next page, which may have no wanted event.
    /// Nothing is lost if the future is dropped.
    pub async fn next(&mut self) -> Result<Page, String> {
        self.master.store.event_after(self.position).await;
        let (page, end) = read(&self.master, self.position, PAGE_EVENTS, self.tags.clone()).await?;
        self.position = end;
        Ok(page)
    }
}

/// The event at a position, if the log still has it.
pub async fn event_at(master: &Master, position: u64) -> Result<Option<Event>, String> {
    let (mut page, _) = read(master, position.saturating_sub(1), 1, Tags::glob("*")).await?;
    Ok(page.events.pop().filter(|event| event.position == position))
}

/// Gives a page and the position that it ends at.
async fn read(master: &Master, after: u64, most: usize, tags: Tags) -> Result<(Page, u64), String> {
    let stored = master
        .store
        .call(move |database| database.events_after(after, most, &|tag| tags.matches(tag)))
        .await?;
    let mut page = Page { missed: stored.missed, events: Vec::new() };
    if stored.events.is_empty() {
        return Ok((page, stored.end));
    }
    let returns = master.returns_folder();
    let fill = move || {
        let mut bytes = 0;
        for event in stored.events {
            // Packed data can be a thousandth of its size in memory.
            if bytes >= PAGE_BYTES {
                return (page, event.position - 1);
            }
            let event = shape::fill(event, &returns);
            bytes += event.weight();
            page.events.push(event);
        }
        (page, stored.end)
    };
    Ok(smol::unblock(fill).await)
}
