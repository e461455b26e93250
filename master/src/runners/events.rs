//! Sending events, and listening to them.

use pinch_value::Map;

use super::{Answer, Tree, runners};
use crate::events::{Reader, Tags};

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
    "event.send" fn send(master, tag: String, data: Option<Map> = None) -> pinch_value::Value {
        master.try_fire(&tag, data.unwrap_or_default())?.next().await.map(|()| true.into())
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
