//! Returners: hands the log's events, and the returns of jobs that ask for it, to other systems.
//!
//! Each has a [`Feed`] with a cursor in the store and a worker of its own. Its backlog is the log
//! itself, so a slow one loses nothing and holds up nobody.

mod feed;

use std::cell::RefCell;
use std::rc::Rc;

use pinch_config::Config;
use pinch_value::Map;

use self::feed::{Feed, Takes};
use crate::events::Events;
use crate::limits::RETURNERS;
use crate::runtime::Runtime;
use crate::store::{self, Reads, ReturnerRow, Store, Write};

pub struct Returners {
    runtime: Runtime,
    config: Config,
    store: Store,
    events: Rc<Events>,
    feeds: RefCell<Vec<Rc<Feed>>>,
}

/// Salt's list of returners: names with commas between them.
fn names(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim).filter(|name| !name.is_empty())
}

impl Returners {
    /// Takes up where `saved` left off. A new `event_return` begins at the end of the log.
    pub fn start(
        runtime: &Runtime,
        config: &Config,
        store: &Store,
        events: &Rc<Events>,
        saved: &dyn Reads,
    ) -> store::Result<Rc<Self>> {
        let configured: Vec<_> =
            config.event_return().flat_map(names).map(|name| Takes::Events.key(name)).collect();
        let (mut rows, unused): (Vec<_>, Vec<_>) =
            saved.returners()?.into_iter().partition(|row| {
                Takes::of(&row.feed).0 == Takes::Returns || configured.contains(&row.feed)
            });
        for row in unused {
            store.write([Write::ForgetReturner(row.feed)]);
        }
        for feed in configured {
            if rows.iter().all(|row| row.feed != feed) {
                let row = ReturnerRow { feed, cursor: saved.newest_event()?, dropped: 0 };
                store.write([Write::PutReturner(row.clone())]);
                rows.push(row);
            }
        }
        let (runtime, config, store) = (runtime.clone(), config.clone(), store.clone());
        let all =
            Self { runtime, config, store, events: events.clone(), feeds: RefCell::default() };
        let all = Rc::new(all);
        rows.into_iter().for_each(|row| all.follow(Feed::new(&all.config, row)));
        Ok(all)
    }

    fn follow(self: &Rc<Self>, feed: Feed) {
        let feed = Rc::new(feed);
        self.feeds.borrow_mut().push(feed.clone());
        self.runtime.spawn(feed.run(self.clone()));
    }

    fn has(&self, key: &str) -> bool {
        self.feeds.borrow().iter().any(|feed| feed.key == key)
    }

    /// A row for each returner of a job's `ret` that has no feed yet, if there is room for them.
    fn new_rows(&self, list: &str) -> Result<Vec<ReturnerRow>, String> {
        let mut rows: Vec<ReturnerRow> = Vec::new();
        for feed in names(list).map(|name| Takes::Returns.key(name)) {
            if self.has(&feed) || rows.iter().any(|row| row.feed == feed) {
                continue;
            } else if self.feeds.borrow().len() + rows.len() >= RETURNERS {
                return Err(format!("there may be {RETURNERS} returners; see returners.forget"));
            }
            rows.push(ReturnerRow { feed, cursor: self.store.last_event(), dropped: 0 });
        }
        Ok(rows)
    }

    /// Makes sure that each returner of a job's `ret` exists. It stores nothing.
    pub async fn check(&self, list: &str) -> Result<(), String> {
        for row in self.new_rows(list)? {
            Feed::new(&self.config, row).check().await?;
        }
        Ok(())
    }

    /// Has each returner of a [checked](Self::check) `ret` see every return from now on. Its cursor
    /// is written before the job is, and so is durable no later.
    pub fn expect(self: &Rc<Self>, list: &str) -> Result<(), String> {
        for row in self.new_rows(list)? {
            self.store.write([Write::PutReturner(row.clone())]);
            self.follow(Feed::new(&self.config, row));
        }
        Ok(())
    }

    /// Says whether jobs had asked for this returner.
    pub fn forget(&self, name: &str) -> bool {
        let (key, mut feeds) = (Takes::Returns.key(name), self.feeds.borrow_mut());
        let Some(index) = feeds.iter().position(|feed| feed.key == key) else { return false };
        feeds.remove(index).stop();
        self.store.write([Write::ForgetReturner(key)]);
        true
    }

    pub fn status(&self) -> Map {
        let newest = self.store.last_event();
        self.feeds.borrow().iter().map(|feed| (&feed.key, feed.status(newest))).collect()
    }
}
