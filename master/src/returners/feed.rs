//! One returner's task: reads its events and hands them over until they are taken.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;

use pinch_config::Config;
use pinch_link::Signal;
use pinch_pattern::glob;
use pinch_render::Pool;
use pinch_render::limits::Limits;
use pinch_render::returners::TASK;
use pinch_value::{Map, Value, map};
use smol::future::FutureExt;

use super::{Returners, names};
use crate::events::{Event, Reader};
use crate::limits::{COMMIT_AGAIN, RETURNER_BATCH, RETURNER_PAUSES, RETURNER_TIME};
use crate::store::{ReturnerRow, Tags, Write};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Takes {
    /// Every event that the lists of `event_return` let through.
    Events,
    /// The returns of the jobs whose `ret` names it.
    Returns,
}

impl Takes {
    /// What a feed is called in the store and to the operator.
    pub fn key(self, name: &str) -> String {
        format!("{}:{name}", if self == Self::Events { "event_return" } else { "return" })
    }

    pub fn of(key: &str) -> (Self, &str) {
        let (kind, name) = key.split_once(':').unwrap_or_default();
        (if kind == "return" { Self::Returns } else { Self::Events }, name)
    }
}

pub(super) struct Feed {
    pub key: String,
    worker: Pool,
    /// It has taken all that it wants of the log up to here.
    cursor: Cell<u64>,
    dropped: Cell<u64>,
    error: RefCell<Option<String>>,
    stopped: Signal,
}

/// Events that have been read and not yet taken, in their order.
struct Backlog {
    reader: Reader,
    waiting: VecDeque<Event>,
}

impl Feed {
    pub fn new(config: &Config, ReturnerRow { feed, cursor, dropped }: ReturnerRow) -> Self {
        let limits = Limits { workers: 1, time: RETURNER_TIME, ..Limits::default() };
        Self {
            key: feed,
            worker: Pool::with_limits(config, limits),
            cursor: cursor.into(),
            dropped: dropped.into(),
            error: RefCell::default(),
            stopped: Signal::default(),
        }
    }

    pub async fn check(&self) -> Result<(), String> {
        self.hand_over([].iter()).await.map(drop)
    }

    pub fn stop(&self) {
        self.stopped.raise();
    }

    pub fn status(&self, newest: u64) -> Map {
        map! {
            "behind" => newest.saturating_sub(self.cursor.get()),
            "dropped" => self.dropped.get(),
            "error" => self.error.borrow().clone(),
        }
    }

    pub async fn run(self: Rc<Self>, all: Rc<Returners>) {
        self.stopped.wait().or(self.feed(&all)).await;
    }

    async fn feed(&self, all: &Returners) {
        let tags = if Takes::of(&self.key).0 == Takes::Events { "*" } else { "salt/job/*/ret/*" };
        let reader = all.events.after(self.cursor.get(), Tags::glob(tags));
        let mut backlog = Backlog { reader, waiting: VecDeque::new() };
        // Failures since the first waiting event became the first.
        let mut failures = 0;
        loop {
            while backlog.waiting.is_empty() {
                self.read(all, &mut backlog).await;
                all.store.write_if_sound(self.advance(&backlog));
            }
            let most = if failures == 0 { RETURNER_BATCH } else { 1 };
            let mut outcome = self.hand_over(backlog.waiting.iter().take(most)).await;
            if outcome.is_err() && failures > 0 && self.takes_a_later(&mut backlog, failures).await
            {
                outcome = Ok(self.try_for_the_last_time(&backlog.waiting[0]).await);
            }
            match outcome {
                Ok(count) => {
                    backlog.waiting.drain(..count.min(backlog.waiting.len()));
                    all.store.write([self.advance(&backlog)]);
                    failures = 0;
                    if self.error.take().is_some() {
                        log::warn!("{} works again", self.key);
                    }
                }
                // It may be one event of the batch, which going singly finds at once.
                Err(_) if failures == 0 => failures = 1,
                Err(reason) => {
                    if self.error.replace(Some(reason.clone())).is_none() {
                        log::error!(
                            "{} fails, and is tried until it works: {reason:.300}",
                            self.key
                        );
                    }
                    let (first, longest) = RETURNER_PAUSES;
                    all.runtime.sleep(longest.min(first * (1 << failures.min(16)))).await;
                    failures += 1;
                    let is_behind = backlog.reader.position < all.store.last_event();
                    if is_behind && backlog.waiting.len() < RETURNER_BATCH {
                        self.read(all, &mut backlog).await;
                    }
                }
            }
        }
    }

    /// Offers another event, a different one each time. If that is taken, the fault is in the first.
    async fn takes_a_later(&self, backlog: &mut Backlog, failures: usize) -> bool {
        let Some(index) = (failures - 1).checked_rem(backlog.waiting.len() - 1) else {
            return false;
        };
        let is_taken = self.hand_over([&backlog.waiting[1 + index]].into_iter()).await.is_ok();
        is_taken && backlog.waiting.remove(1 + index).is_some()
    }

    /// An outage may have ended just before the later event was offered.
    async fn try_for_the_last_time(&self, event: &Event) -> usize {
        if let Err(reason) = self.hand_over([event].into_iter()).await {
            let (key, Event { tag, position, .. }) = (&self.key, event);
            log::error!(
                "{key} fails on event {position}, {tag}, which is passed over: {reason:.300}"
            );
            self.dropped.update(|count| count + 1);
        }
        1
    }

    async fn read(&self, all: &Returners, backlog: &mut Backlog) {
        let Ok(page) = backlog.reader.next().await else {
            return all.runtime.sleep(COMMIT_AGAIN).await;
        };
        if page.missed > 0 {
            let (missed, key) = (page.missed, &self.key);
            log::error!(
                "{missed} events left the log before {key} read them; raise event_log_size"
            );
            self.dropped.update(|count| count + missed);
        }
        backlog.waiting.extend(page.events.into_iter().filter(|it| self.wants(&all.config, it)));
    }

    fn wants(&self, config: &Config, event: &Event) -> bool {
        let matches = |pattern| glob(pattern, &event.tag);
        match Takes::of(&self.key) {
            (Takes::Events, _) => {
                let mut allowed = config.event_return_whitelist().peekable();
                (allowed.peek().is_none() || allowed.any(matches))
                    && !config.event_return_blacklist().any(matches)
            }
            (Takes::Returns, own) => {
                names(event.data.str("ret").unwrap_or_default()).any(|it| it == own)
            }
        }
    }

    fn advance(&self, backlog: &Backlog) -> Write {
        let cursor = backlog.waiting.front().map_or(backlog.reader.position, |it| it.position - 1);
        self.cursor.set(cursor);
        Write::PutReturner(ReturnerRow {
            feed: self.key.clone(),
            cursor,
            dropped: self.dropped.get(),
        })
    }

    /// Gives how many of the first it has taken.
    async fn hand_over(&self, events: impl Iterator<Item = &Event>) -> Result<usize, String> {
        let (takes, name) = Takes::of(&self.key);
        let (key, items): (_, Value) = match takes {
            Takes::Events => (
                "events",
                events.map(|it| map! { "tag" => &it.tag, "data" => it.data.clone() }).collect(),
            ),
            Takes::Returns => ("returns", events.map(|event| event.data.clone()).collect()),
        };
        let taken = self.worker.run(TASK, map! { "name" => name, key => items }).await?;
        Ok(taken.as_int().unwrap_or_default() as usize)
    }
}
