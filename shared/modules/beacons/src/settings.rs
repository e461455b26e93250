//! A beacon's settings. Each is taken as it is read, so that any left over can be refused.

use std::time::Duration;

use pinch_runtime::{Error, Result};
use pinch_value::{Map, Value, did_you_mean};

use crate::limits::LONGEST_WAIT;

#[derive(Default)]
pub(crate) struct Settings {
    left: Map,
    asked: Vec<&'static str>,
}

impl Settings {
    /// From Salt's list of one-key mappings, or from one mapping.
    pub(crate) fn new(value: &Value) -> Result<Self> {
        let mut left = Map::new();
        for item in items(value) {
            match item {
                Value::Null => {}
                Value::Map(map) => pinch_value::merge(&mut left, map.clone(), false),
                other => return Err(must_be("a list of `key: value` settings", other)),
            }
        }
        Ok(Self { left, asked: Vec::new() })
    }

    pub(crate) fn take<T>(
        &mut self,
        key: &'static str,
        reader: impl FnOnce(&Value) -> Result<T>,
    ) -> Result<Option<T>> {
        self.asked.push(key);
        let value = self.left.remove(key).filter(|value| !value.is_null());
        value.map(|value| reader(&value).map_err(|error| under(key, &error))).transpose()
    }

    pub(crate) fn require<T>(
        &mut self,
        key: &'static str,
        reader: impl FnOnce(&Value) -> Result<T>,
    ) -> Result<T> {
        self.take(key, reader)?.ok_or_else(|| Error::invalid(format_args!("{key} is missing")))
    }

    pub(crate) fn flag(&mut self, key: &'static str, default: bool) -> Result<bool> {
        Ok(self.take(key, flag)?.unwrap_or(default))
    }

    /// All that has not been taken, for a beacon whose keys are the user's to choose. An entry that
    /// `fits` refuses is taken for a misspelt setting.
    pub(crate) fn rest(&mut self, fits: fn(&str, &Value) -> bool) -> Result<Map> {
        let rest = self.left.clone();
        self.left.retain(|key, value| !fits(&key.to_string(), value));
        self.finish()?;
        Ok(rest)
    }

    pub(crate) fn finish(&self) -> Result<()> {
        let Some(key) = self.left.keys().next().map(Value::to_string) else { return Ok(()) };
        let near = did_you_mean(&key, self.asked.iter().copied());
        Err(Error::invalid(format_args!("{key:?} is not a known setting{near}")))
    }
}

/// Reads a mapping of names, each with settings of its own.
pub(crate) fn each<T>(
    value: &Value,
    reader: fn(&str, &mut Settings) -> Result<T>,
) -> Result<Vec<T>> {
    let entries = value.as_map().ok_or_else(|| must_be("a mapping", value))?;
    let one = |name: &str, value| {
        let mut settings = Settings::new(value)?;
        let item = reader(name, &mut settings)?;
        settings.finish().map(|()| item)
    };
    let named = entries.iter().map(|(name, value)| (name.to_string(), value));
    named.map(|(name, value)| one(&name, value).map_err(|error| under(&name, &error))).collect()
}

pub(crate) fn under(key: &str, error: &Error) -> Error {
    Error::invalid(format_args!("{key}: {error}"))
}

pub(crate) fn must_be(wanted: &str, found: &Value) -> Error {
    Error::invalid(format_args!("must be {wanted}, not {}", found.repr()))
}

pub(crate) fn flag(value: &Value) -> Result<bool> {
    value.as_bool().ok_or_else(|| must_be("true or false", value))
}

pub(crate) fn text(value: &Value) -> Result<String> {
    value.as_str().map(Into::into).ok_or_else(|| must_be("a string", value))
}

/// A number, also one that a function returned as text.
pub(crate) fn number(value: &Value) -> Result<f64> {
    let number = value.as_float().or_else(|| value.as_str()?.trim().parse().ok());
    number.filter(|number| number.is_finite()).ok_or_else(|| must_be("a number", value))
}

pub(crate) fn percent(value: &Value) -> Result<f64> {
    let number = number(&value.to_string().trim_end_matches('%').into()).ok();
    number.filter(|it| (0.0..=100.0).contains(it)).ok_or_else(|| must_be("from 0% to 100%", value))
}

pub(crate) fn time(value: &Value) -> Result<Duration> {
    let time = pinch_config::parse_duration(&value.to_string()).map_err(Error::invalid)?;
    if time > LONGEST_WAIT { Err(must_be("at most a year", value)) } else { Ok(time) }
}

/// The items of a list, or one item alone.
pub(crate) fn items(value: &Value) -> &[Value] {
    value.as_list().unwrap_or(std::slice::from_ref(value))
}
