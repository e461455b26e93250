//! Command-line arguments, typed as Salt types them.

use pinch_value::{Map, Value};

use crate::{load, scalar};

/// Sorts words into positional arguments and `key=value` ones. Of a repeated key the last wins.
pub fn parse_args(words: &[String]) -> (Vec<Value>, Map) {
    let (mut positional, mut keywords) = (Vec::new(), Map::new());
    for word in words {
        match split_keyword(word) {
            Some((key, value)) => drop(keywords.insert(key, parse_arg(value))),
            None => positional.push(parse_arg(word)),
        }
    }
    (positional, keywords)
}

/// The two sides of `key=value`. A comparison (`a==b`) and a text of several lines are not that.
pub fn split_keyword(word: &str) -> Option<(&str, &str)> {
    let (key, value) = word.split_once('=')?;
    let value = value.strip_suffix('\n').unwrap_or(value);
    let is_name = key.starts_with(|c: char| c.is_alphabetic() || c == '_')
        && key.chars().all(|c| c.is_alphanumeric() || matches!(c, '_' | '.' | '-'));
    (is_name && !value.starts_with('=') && !value.contains('\n')).then_some((key, value))
}

/// Reads a word as YAML where that loses nothing that the user meant; otherwise it stays text.
pub fn parse_arg(word: &str) -> Value {
    typed(word).unwrap_or_else(|| word.into())
}

fn typed(word: &str) -> Option<Value> {
    let trimmed = word.trim();
    let grouped_digits =
        word.contains('_') && trimmed.chars().all(|c| c.is_ascii_digit() || c == '_');
    if grouped_digits
        || matches!(trimmed, "" | "---" | "...")
        || matches!(word, "|" | "!")
        || word.contains(['\t', '\r', '\n'])
    {
        return None;
    }
    if word == "None" {
        return Some(Value::Null);
    }
    // Most words can only be a plain scalar, and need no parser.
    if word.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '_' | '.' | '/')) {
        return scalar::resolve(word);
    }
    let value = load(word).ok()?;
    let meant = match value {
        Value::Map(_) => word.starts_with('{'),
        Value::List(_) => word.starts_with('['),
        Value::Null | Value::Str(_) => !word.contains('#'),
        Value::Bytes(_) => false,
        Value::Bool(_) | Value::Int(_) | Value::Float(_) => true,
    };
    meant.then_some(value)
}
