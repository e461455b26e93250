//! The `salt.*` states: the stages of an orchestration.

pub(crate) mod events;
pub(crate) mod fleet;
pub(crate) mod reboot;
pub(crate) mod runner;
mod verdict;

use pinch_value::Value;

/// The names in a list, or in a string with commas between them.
fn names(given: &Value) -> Vec<String> {
    match given {
        Value::Null => Vec::new(),
        Value::List(items) => items.iter().map(Value::to_string).collect(),
        text => {
            let text = text.to_string();
            text.split(',').map(str::trim).filter(|it| !it.is_empty()).map(Into::into).collect()
        }
    }
}

fn listed<'a>(ids: impl IntoIterator<Item = &'a String>) -> String {
    ids.into_iter().map(String::as_str).collect::<Vec<_>>().join(", ")
}
