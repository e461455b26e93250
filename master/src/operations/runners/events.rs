//! Sending events, and listening to them.

use std::time::Duration;

use pinch_value::{Map, Value, map};

use super::runners;
use crate::events::Event;
use crate::operations::{Answer, Listening, Operations, Tree};
use crate::store::Tags;

runners! {
    on Operations;

    /// Logs an event. It is on disk when this returns.
    "event.send" fn send(cx, tag: String, data: Option<Map> = None) -> Value {
        cx.events.try_fire(&tag, data.unwrap_or_default(), cx.principal.cause())?.next().await?;
        Ok(true.into())
    }

    /// Returns the first `events` after the position `since` whose tags match a glob, waiting up to
    /// `timeout` seconds for one. `position` is the next call's `since`, and `missed` counts events
    /// that had left the log. Without `since` it begins at the end of the log.
    "event.read" fn read(
        cx,
        tagmatch: String = "*".into(),
        since: Option<u64> = None,
        timeout: Duration = Duration::from_secs(0),
    ) -> Map {
        let now = || cx.runtime.now();
        let (deadline, newest) = (now().saturating_add(timeout), cx.events.newest().await);
        let mut reader = cx.reader(&cx.principal, since.unwrap_or(newest).min(newest), Tags::glob(&tagmatch));
        let (mut missed, mut events) = (0, Vec::new());
        while events.is_empty() && (reader.position < newest || now() < deadline) {
            let page = if reader.position < newest {
                Some(reader.next().await)
            } else {
                cx.runtime.within(deadline.saturating_sub(now()), reader.next()).await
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
        cx,
        tagmatch: String = "*".into(),
        count: i64 = -1,
        quiet: bool = false,
        pretty: bool = false,
        since: Option<String> = None,
    ) -> Answer {
        let mut reader = cx.reader(&cx.principal, cx.events.newest().await, Tags::glob_or_regex(&tagmatch));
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
