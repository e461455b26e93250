//! The `salt.*` states: the stages of an orchestration.

pub(crate) mod events;
pub(crate) mod fleet;
pub(crate) mod reboot;
pub(crate) mod runner;
mod verdict;

use pinch_runtime::FromArg;
use pinch_value::Value;

/// A parameter that takes [`names`], and refuses what cannot be one.
#[derive(Default)]
struct Names(Vec<String>);

impl FromArg for Names {
    const EXPECTED: &'static str = "a list of names, or a string with commas between them";

    fn from_arg(value: Value) -> Option<Self> {
        let items = value.as_list().unwrap_or(std::slice::from_ref(&value));
        let is_name = |item| !matches!(item, &(Value::Null | Value::List(_) | Value::Map(_)));
        items.iter().all(is_name).then(|| Self(names(&value)))
    }
}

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
