//! Renders a reactor file for a batch of events.
//!
//! What a file does is decided by its author's text alone: [`holes`] keeps whatever the template
//! prints out of the YAML parser, and [`reaction`] puts it back as values.

mod holes;
mod reaction;
mod source;

use std::time::Instant;

use pinch_runtime::Cx;
use pinch_value::{Map, Value, map};

pub use self::reaction::{Action, Client, Retry};
use self::source::{Source, Tracing};
use crate::limits::{REACTIONS_PER_EVENT, REACTOR_SLICE};

/// Takes `file` and `events`, a list of `{tag, data}`. Gives a list of [`Reaction`]s for each of
/// the first events: for one at least, and for as many as it has time for.
pub const TASK: &str = "rendering a reactor file";

/// One thing that a file asks for, or why it cannot be done.
#[derive(Clone, Debug)]
pub struct Reaction {
    /// The file, which a rule may have named by a glob. Empty for a fault of the whole rule.
    pub source: String,
    /// Its id in the file. Empty for a fault of the whole file.
    pub name: String,
    pub action: Result<Action, String>,
}

impl Reaction {
    pub fn fault(source: &str, reason: String) -> Self {
        Self { source: source.into(), name: String::new(), action: Err(reason) }
    }

    pub fn into_value(self) -> Value {
        let mut map = match self.action {
            Ok(action) => action.into_map(),
            Err(reason) => map! { "error" => reason },
        };
        map.extend([("file", self.source), ("name", self.name)]);
        map.into()
    }

    pub fn from_value(value: Value) -> Self {
        let map = value.into_map().unwrap_or_default();
        let [source, name] = ["file", "name"].map(|key| map.str(key).unwrap_or_default().into());
        let action = match map.str("error") {
            Some(reason) => Err(reason.into()),
            None => Ok(Action::from_map(map)),
        };
        Self { source, name, action }
    }
}

/// Does [`TASK`]. The file is read anew for each task, so an edit applies at once.
pub fn render(cx: &Cx, mut task: Map) -> Result<Value, String> {
    let sources = Source::find(cx, task.str("file").unwrap_or_default());
    let Some(Value::List(events)) = task.remove("events") else { return Err("no events".into()) };
    let (host, began, mut rendered, mut count) = (Tracing::new(cx), Instant::now(), Vec::new(), 0);
    for event in events {
        let context = event.into_map().unwrap_or_default();
        let mut reactions: Vec<Reaction> = match &sources {
            Ok(sources) => sources.iter().flat_map(|it| it.react(&host, &context)).collect(),
            Err(reason) => vec![Reaction::fault("", reason.clone())],
        };
        if reactions.len() > REACTIONS_PER_EVENT {
            let reason = format!(
                "{} reactions are over the limit of {REACTIONS_PER_EVENT} for one event",
                reactions.len()
            );
            reactions = vec![Reaction::fault("", reason)];
        }
        count += reactions.len();
        rendered.push(reactions.into_iter().map(Reaction::into_value).collect());
        if began.elapsed() >= REACTOR_SLICE || count >= REACTIONS_PER_EVENT {
            break;
        }
    }
    Ok(Value::List(rendered))
}
