//! Carries the values of a merged file through as they were written.
//!
//! The program that reads the file may take `0640`, `2024-05-06`, `on` or a very long number for
//! something else than pinch does. So such a value is swapped for a token, and back in the new text.

use pinch_value::{Map, Value};
use pinch_yaml::Lines;

/// Any number with no more digits fits in 64 bits.
const SAFE_DIGITS: usize = 18;

pub struct Spellings {
    /// It stands on both sides of a token's number, and is too random to be in any data.
    mark: String,
    texts: Vec<String>,
    /// The spelling of each of a YAML file's scalars that has an anchor.
    anchors: Map,
}

impl Spellings {
    pub fn new() -> Self {
        let mark = format!("K{:016x}K", fastrand::u64(..));
        Self { mark, texts: Vec::new(), anchors: Map::new() }
    }

    /// A string that no format needs to quote or to fold.
    pub fn token(&mut self, text: &str) -> String {
        self.texts.push(text.into());
        format!("{0}{1}{0}", self.mark, self.texts.len() - 1)
    }

    pub fn restore(&self, dumped: &str) -> String {
        let (mut parts, mut text) = (dumped.split(&self.mark), String::new());
        text.extend(parts.next());
        while let (Some(number), Some(mut after)) = (parts.next(), parts.next()) {
            if text.ends_with('"') && after.starts_with('"') {
                text.pop();
                after = &after[1..];
            }
            text.extend(number.parse().ok().and_then(|at: usize| self.texts.get(at)).cloned());
            text += after;
        }
        text
    }

    /// The JSON with tokens for the numbers that 64 bits would not hold.
    pub fn keep_in_json(&mut self, mut json: &str) -> String {
        let mut kept = String::new();
        while let Some(start) = json.find(|c: char| c == '"' || c == '-' || c.is_ascii_digit()) {
            let (before, rest) = json.split_at(start);
            let (is_string, mut is_escaped) = (rest.starts_with('"'), false);
            let end = rest[1..].find(|c: char| match is_string {
                true => {
                    !std::mem::replace(&mut is_escaped, false) && {
                        is_escaped = c == '\\';
                        c == '"'
                    }
                }
                false => !c.is_ascii_digit() && !"+-.eE".contains(c),
            });
            let word;
            (word, json) =
                rest.split_at(end.map_or(rest.len(), |at| at + 1 + usize::from(is_string)));
            let is_lossy = |number: f64| {
                let is_exact =
                    word.parse::<i64>().is_ok() || Value::from(number).to_string() == word;
                !is_exact
                    && (word.len() > SAFE_DIGITS
                        || !number.is_normal() && word.contains(['e', 'E']))
            };
            kept += before;
            match word.parse().is_ok_and(is_lossy) {
                true => kept += &format!("\"{}\"", self.token(word)),
                false => kept += word,
            }
        }
        kept + json
    }

    /// Puts tokens in `merged` for the keys and values that are still those of `old`.
    pub fn keep_in_yaml(&mut self, merged: &mut Value, old: &Value, lines: &Lines, text: &str) {
        self.find_anchors(old, lines, text);
        self.respell(merged, old, lines, text);
    }

    fn find_anchors(&mut self, old: &Value, lines: &Lines, text: &str) {
        let written = text.get(lines.span()).unwrap_or_default();
        match old {
            Value::Map(map) => {
                for (value, lines) in map.iter().filter_map(|(k, v)| Some((v, lines.get_key(k)?))) {
                    self.find_anchors(value, lines, text);
                }
            }
            Value::List(items) => {
                for (at, item) in items.iter().enumerate() {
                    lines.index(at).inspect(|lines| self.find_anchors(item, lines, text));
                }
            }
            _ => self.anchors.extend(split_anchor(written)),
        }
    }

    fn respell(&mut self, merged: &mut Value, old: &Value, lines: &Lines, text: &str) {
        match (merged, old) {
            (Value::Map(merged), Value::Map(old)) => {
                for (mut key, mut value) in std::mem::take(merged) {
                    if let Some((old, lines)) = old.get_key(&key).zip(lines.get_key(&key)) {
                        self.respell(&mut value, old, lines, text);
                        self.swap(&mut key, lines.key_span().and_then(|span| text.get(span)));
                    }
                    merged.insert(key, value);
                }
            }
            (Value::List(merged), Value::List(old)) if merged == old => {
                for (at, (item, old)) in merged.iter_mut().zip(old).enumerate() {
                    lines.index(at).inspect(|lines| self.respell(item, old, lines, text));
                }
            }
            (merged, old) if merged == old => self.swap(merged, text.get(lines.span())),
            _ => {}
        }
    }

    fn swap(&mut self, value: &mut Value, written: Option<&str>) {
        let Some(written) = written else { return };
        let written = match written.strip_prefix('*') {
            Some(name) => self.anchors.str(name).unwrap_or_default(),
            None => split_anchor(written).map_or(written, |(_, rest)| rest),
        };
        // Other text is a string to every reader, however it is quoted.
        let could_be_typed = |it: &str| {
            it.len() == 1 || it.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c))
        };
        let is_one_word =
            !written.is_empty() && !written.contains(['\n', '[', ']', '{', '}', ',', '&']);
        let dumped = pinch_yaml::dump_scalar(value, Default::default(), &Default::default());
        if is_one_word && value.as_str().is_none_or(could_be_typed) && dumped.trim() != written {
            let written = written.to_owned();
            *value = self.token(&written).into();
        }
    }
}

/// The name and the value in `&name value`.
fn split_anchor(written: &str) -> Option<(&str, &str)> {
    let (name, rest) = written.strip_prefix('&')?.split_once(char::is_whitespace)?;
    Some((name, rest.trim_start()))
}
