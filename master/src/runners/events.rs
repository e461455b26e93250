//! Sending events, and listening to them.

use std::time::Duration;

use pinch_link::{now, within};
use pinch_value::{Map, Value, map};

use super::{Answer, Tree, runners};
use crate::events::{Event, Reader, Tags};

/// Events for the caller to read as they come.
pub struct Listening {
    pub reader: Reader,
    /// How many; `None` for no end.
    pub count: Option<u64>,
    pub quiet: bool,
    pub pretty: bool,
    /// Whether each event is given its `_position`.
    pub positions: bool,
}

runners! {
    /// Logs an event. It is on disk when this returns.
    "event.send" fn send(master, tag: String, data: Option<Map> = None) -> Value {
        master.try_fire(&tag, data.unwrap_or_default())?.next().await.map(|()| true.into())
    }

    /// Returns the first `events` after the position `since` whose tags match a glob, waiting up to
    /// `timeout` seconds for one. `position` is the next call's `since`, and `missed` counts events
    /// that had left the log. Without `since` it begins at the end of the log.
    "event.read" fn read(
        master,
        tagmatch: String = "*".into(),
        since: Option<u64> = None,
        timeout: Duration = Duration::from_secs(0),
    ) -> Map {
        let (deadline, mut reader) = (now() + timeout, Reader::from_now(master, Tags::glob(&tagmatch)).await?);
        let (newest, mut missed, mut events) = (reader.position, 0, Vec::new());
        reader.position = since.unwrap_or(newest).min(newest);
        while events.is_empty() && (reader.position < newest || now() < deadline) {
            let page = if reader.position < newest {
                Some(reader.next().await)
            } else {
                within(deadline.saturating_sub(now()), reader.next()).await
            };
            let Some(page) = page.transpose()? else { break };
            (missed, events) = (missed + page.missed, page.events);
        }
        let shape = |event: Event| map! { "position" => event.position, "tag" => event.tag, "data" => event.data };
        let events: Value = events.into_iter().map(shape).collect();
        Ok(map! { "position" => reader.position, "missed" => missed, "events" => events })
    }

    /// Prints each event whose tag matches a glob or a regular expression, and ends after `count`
    /// of them. With `since`, it begins after that position in the log (0 for the oldest, or
    /// `now`), and gives each event its `_position`.
    "state.event" fn listen(
        master,
        tagmatch: String = "*".into(),
        count: i64 = -1,
        quiet: bool = false,
        pretty: bool = false,
        since: Option<String> = None,
    ) -> Answer {
        let mut reader = Reader::from_now(master, Tags::glob_or_regex(&tagmatch)).await?;
        if let Some(since) = since.as_deref().filter(|since| *since != "now") {
            let newest = reader.position;
            reader.position = since.parse().ok().filter(|since| *since <= newest).ok_or_else(|| {
                format!("since must be `now` or a position from 0 to {newest}, not {since}")
            })?;
        }
        let (count, positions) = (u64::try_from(count).ok(), since.is_some());
        Ok(Tree::Events(Listening { reader, count, quiet, pretty, positions }).into())
    }
}
