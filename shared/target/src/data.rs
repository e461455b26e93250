//! Tests of grains and pillar, such as `net:wifi:ssid:Lobby*`.
//!
//! A value may itself hold the delimiter, so the keys may end after any part. Keys are exact, or
//! `*` for any; values are compared as text without regard to case.

use pinch_pattern::{Flags, Regex, glob};
use pinch_value::{Map, Value};

use crate::limits::KEY_PARTS;

#[derive(Clone, Debug)]
enum Pattern {
    Glob(String),
    Regex(Regex),
    /// The delimiter fell inside a regular expression's own syntax.
    Broken,
}

/// Each key that may be followed, with the pattern for the value if the keys end there.
#[derive(Clone, Debug)]
pub(crate) struct DataTest(Vec<(String, Pattern)>);

type Steps<'a> = &'a [(String, Pattern)];
type Verdict = Result<bool, String>;

impl DataTest {
    pub(crate) fn new(text: &str, delimiter: &str, is_regex: bool) -> Result<Self, String> {
        let (mut steps, mut rest) = (Vec::new(), text);
        let mut complaint =
            format!("the target {text:?} needs a key and a value, as in os{delimiter}Debian");
        while let Some((key, value)) = rest.split_once(delimiter) {
            if steps.len() + 1 == KEY_PARTS {
                return Err(format!("a grain or pillar target has more than {KEY_PARTS} parts"));
            }
            let flags = Flags { ignore_case: true, ..Flags::default() };
            let pattern = match is_regex.then(|| Regex::with_flags(value, flags)) {
                None => Pattern::Glob(value.to_lowercase()),
                Some(Ok(regex)) => Pattern::Regex(regex),
                Some(Err(error)) => {
                    complaint = error.into();
                    Pattern::Broken
                }
            };
            steps.push((key.into(), pattern));
            rest = value;
        }
        let is_usable = steps.iter().any(|(_, pattern)| !matches!(pattern, Pattern::Broken));
        if is_usable { Ok(Self(steps)) } else { Err(complaint) }
    }

    pub(crate) fn begins_at(&self, name: &str) -> bool {
        self.0.first().is_some_and(|(key, _)| key == "*" || key == name)
    }

    pub(crate) fn first_key(&self) -> Option<&str> {
        self.0.first().map(|(key, _)| &**key)
    }

    pub(crate) fn holds(&self, data: &Map) -> Verdict {
        below(data, &self.0)
    }
}

impl Pattern {
    fn matches(&self, value: &Value) -> Verdict {
        Ok(match self {
            Self::Glob(pattern) => glob(pattern, &value.to_string().to_lowercase()),
            Self::Regex(regex) => regex.match_start(&value.to_string())?.is_some(),
            Self::Broken => false,
        })
    }
}

fn any(values: &mut dyn Iterator<Item = &Value>, test: &dyn Fn(&Value) -> Verdict) -> Verdict {
    values.map(test).find(|verdict| *verdict != Ok(false)).unwrap_or(Ok(false))
}

/// Follows the first of `steps` into a map.
fn below(map: &Map, steps: Steps<'_>) -> Verdict {
    let Some(((key, pattern), rest)) = steps.split_first() else { return Ok(false) };
    let test = |value: &Value| at(value, pattern, rest);
    if key == "*" {
        return any(&mut map.values(), &test);
    }
    let by_number = || map.get_key(&Value::Int(key.parse().ok()?));
    map.get(key).or_else(by_number).map_or(Ok(false), test)
}

/// Tests a value against `pattern`, or goes on into it by `steps`. A list stands for any of its
/// items and a map for any of its keys.
fn at(value: &Value, pattern: &Pattern, steps: Steps<'_>) -> Verdict {
    match value {
        Value::Map(map) => {
            Ok(any(&mut map.keys(), &|key| pattern.matches(key))? || below(map, steps)?)
        }
        Value::List(items) => {
            if let Some(((index, pattern), rest)) = steps.split_first()
                && let Some(item) = index.parse().ok().and_then(|index: usize| items.get(index))
                && at(item, pattern, rest)?
            {
                return Ok(true);
            }
            any(&mut items.iter(), &|item| match item {
                Value::List(_) => pattern.matches(item),
                _ => at(item, pattern, steps),
            })
        }
        scalar => pattern.matches(scalar),
    }
}
