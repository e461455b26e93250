//! The returns of the functions that edit a section. Scripts read `result` and `comment`.

use pinch_runtime::Result;
use pinch_value::{Map, map};

/// A comment, and what has changed.
pub(crate) type Done = (String, Map);

pub(crate) fn outcome(done: Result<Done>) -> Result<Map> {
    let result = done.is_ok();
    let (comment, changes) = done.unwrap_or_else(|error| (error.into_message(), Map::new()));
    Ok(map! { "comment" => comment, "changes" => changes, "result" => result })
}

pub(crate) fn unchanged(comment: impl Into<String>) -> Result<Done> {
    Ok((comment.into(), Map::new()))
}
