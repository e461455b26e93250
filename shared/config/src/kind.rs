//! The types of configuration values, and the one form each is stored in.

use pinch_value::{Map, Value, did_you_mean};

use crate::{parse_duration, parse_size};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Flag,
    /// An integer from the first bound to the second.
    Int(i64, i64),
    /// Stored in seconds.
    Time,
    /// A [`Kind::Time`] above zero.
    Period,
    /// Stored in bytes.
    Size,
    Text,
    /// One string, or a list of them.
    Texts,
    OneOf(&'static [&'static str]),
    /// Placed under `root_dir`.
    Path,
    /// Environments, each with a list of folders. The default is the folder of `base`.
    Roots,
    List,
    Mapping,
    /// Checked by the code that uses it.
    Any,
}

impl Kind {
    /// What a value must be, for messages and the manual.
    pub fn describe(self) -> String {
        match self {
            Self::Flag => "true or false".into(),
            Self::Int(least, i64::MAX) => format!("an integer from {least}"),
            Self::Int(least, most) => format!("an integer from {least} to {most}"),
            Self::Time => "a time".into(),
            Self::Period => "a time above zero".into(),
            Self::Size => "a size".into(),
            Self::Text => "a string".into(),
            Self::Texts => "a string or a list of strings".into(),
            Self::OneOf(choices) => format!("one of {}", choices.join(", ")),
            Self::Path => "a path".into(),
            Self::Roots => "a mapping of environments to lists of folders".into(),
            Self::List => "a list".into(),
            Self::Mapping => "a mapping".into(),
            Self::Any => "any value".into(),
        }
    }

    /// The value of a default as the key table spells it.
    pub(crate) fn default_value(self, text: &str) -> Result<Value, String> {
        match (self, text) {
            (Self::List, "") => Ok(Value::List(Vec::new())),
            (Self::Mapping, "") => Ok(Map::new().into()),
            (_, "") => Ok(Value::Null),
            (Self::Roots, _) => Ok(pinch_value::map! { "base" => vec![text] }.into()),
            (Self::List | Self::Mapping | Self::Any, _) => self.check(pinch_yaml::parse_arg(text)),
            _ => self.check(text.into()),
        }
    }

    /// The stored form of a value, or what is wrong with it.
    pub(crate) fn check(self, value: Value) -> Result<Value, String> {
        // Strings and collections are not echoed, since they may be secret.
        let found = match &value {
            Value::Bool(_) | Value::Int(_) | Value::Float(_) => value.to_string(),
            other => other.kind().into(),
        };
        let checked = match (self, value) {
            (Self::Flag | Self::Int(..), Value::Str(text)) => {
                self.accept(pinch_yaml::parse_arg(&text))
            }
            (Self::Time | Self::Period, Value::Str(text)) => {
                let time = parse_duration(&text)?;
                let whole = time.subsec_nanos() == 0;
                self.accept(if whole { time.as_secs().into() } else { time.as_secs_f64().into() })
            }
            (Self::Size, Value::Str(text)) => Some(parse_size(&text)?.into()),
            // Salt's own files spell "not set" as an empty string.
            (Self::OneOf(_) | Self::Path | Self::Texts, Value::Str(text)) if text.is_empty() => {
                Some(Value::Null)
            }
            (Self::Path, Value::Str(text)) if text.contains("://") => {
                return Err("must be a path, not a URL".into());
            }
            (Self::OneOf(choices), Value::Str(text)) => {
                let choice = choices.iter().find(|choice| choice.eq_ignore_ascii_case(&text));
                return choice.map(|choice| Value::from(*choice)).ok_or_else(|| {
                    let near = did_you_mean(&text, choices.iter().copied());
                    format!("must be {}, not {text:?}{near}", self.describe())
                });
            }
            (_, value) => self.accept(value),
        };
        checked.ok_or_else(|| format!("must be {}, not {found}", self.describe()))
    }

    fn accept(self, value: Value) -> Option<Value> {
        let seconds = value.as_float().filter(|seconds| (0.0..u64::MAX as f64).contains(seconds));
        let fits = match (self, &value) {
            (Self::Flag, Value::Int(0 | 1)) => return Some(value.truthy().into()),
            (Self::Roots, _) => return roots(value),
            (Self::Int(least, most), Value::Int(number)) => (least..=most).contains(number),
            (Self::Time, _) => seconds.is_some(),
            (Self::Period, _) => seconds.is_some_and(|seconds| seconds > 0.0),
            (Self::Size, Value::Int(bytes)) => *bytes >= 0,
            (Self::Texts, Value::List(items)) => items.iter().all(|item| item.as_str().is_some()),
            (Self::Flag, Value::Bool(_))
            | (Self::Text | Self::Texts | Self::Path, Value::Str(_))
            | (Self::List, Value::List(_))
            | (Self::Mapping, Value::Map(_))
            | (Self::Any, _) => true,
            _ => false,
        };
        fits.then_some(value)
    }
}

fn roots(value: Value) -> Option<Value> {
    let environment = |(name, folders): (Value, Value)| {
        let folders = match folders {
            Value::Null => Value::List(Vec::new()),
            Value::Str(folder) => vec![folder].into(),
            other => Kind::Texts.accept(other)?,
        };
        Some((name.to_string(), folders))
    };
    value.into_map()?.into_iter().map(environment).collect::<Option<Map>>().map(Value::Map)
}
