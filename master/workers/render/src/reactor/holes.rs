//! Parses a rendered file without letting what it printed take part.
//!
//! Each printed piece is replaced by a mark before the text is read as YAML, so the tree has the
//! shape that the author wrote. The pieces go back in afterwards, into finished scalars. A piece
//! that is a whole, unquoted scalar keeps its type.

use pinch_sls::render::{Output, Printed};
use pinch_value::{Map, Value, json};

/// A mark is a hole's number between these, which are for private use and plain to YAML.
const OPEN: char = '\u{e000}';
const CLOSE: char = '\u{e001}';

struct Hole {
    text: String,
    printed: Printed,
    column: usize,
    /// Its line in the marked text, from 1.
    line: usize,
}

#[derive(Default)]
pub(super) struct Holes(Vec<Hole>);

impl Holes {
    /// The tree with marks in it, and what they stand for.
    pub fn parse(path: &str, output: &Output) -> Result<(Value, Self), String> {
        let text = output.text.as_str();
        let (mut marked, mut holes) = (String::new(), Vec::new());
        let (mut end, mut line, mut line_start) = (0, 1, 0);
        for (range, printed) in output.computed() {
            let own = &text[end..range.start];
            line += own.matches('\n').count();
            line_start = own.rfind('\n').map_or(line_start, |at| end + at + 1);
            marked += own;
            marked += &format!("{OPEN}{}{CLOSE}", holes.len());
            let is_quoted = own.ends_with(['"', '\'']);
            let printed = if is_quoted { Printed::Text } else { printed.clone() };
            end = range.end;
            let column = range.start - line_start;
            holes.push(Hole { text: text[range].into(), printed, column, line });
        }
        marked += &text[end..];
        match pinch_yaml::load(&marked) {
            Ok(tree) => Ok((tree, Self(holes))),
            Err(error) => {
                let above = holes.iter().filter(|hole| hole.line < error.line);
                let hidden: usize = above.map(|hole| hole.text.matches('\n').count()).sum();
                Err(output.error(path, error.line + hidden, error.message).to_string())
            }
        }
    }

    /// The hole that a text starts with, and the text after it.
    fn first<'a>(&self, text: &'a str) -> Option<(&Hole, &'a str)> {
        let (number, rest) = text.strip_prefix(OPEN)?.split_once(CLOSE)?;
        Some((self.0.get(number.parse::<usize>().ok()?)?, rest))
    }

    fn whole(&self, value: &Value) -> Option<&Hole> {
        self.first(value.as_str()?).filter(|(_, rest)| rest.is_empty()).map(|(hole, _)| hole)
    }

    /// Whether a part of the tree is nothing but something printed.
    pub fn is_hole(&self, value: &Value) -> bool {
        self.whole(value).is_some()
    }

    /// Whether it is something that the author has passed through `json` or its like.
    pub fn is_serialised(&self, value: &Value) -> bool {
        self.whole(value).is_some_and(|hole| hole.printed == Printed::Serialised)
    }

    pub fn fill_text(&self, mut text: &str) -> String {
        let mut filled = String::new();
        while let Some(at) = text.find(OPEN) {
            let (piece, rest) = match self.first(&text[at..]) {
                Some((hole, rest)) => (hole.text.as_str(), rest),
                None => text[at..].split_at(OPEN.len_utf8()),
            };
            filled.extend([&text[..at], piece]);
            text = rest;
        }
        filled + text
    }

    /// A part of the tree with its holes filled. Nothing that is put in is looked at again.
    pub fn fill(&self, value: Value) -> Result<Value, String> {
        if let Some(hole) = self.whole(&value) {
            return hole.value();
        }
        Ok(match value {
            Value::Str(text) => self.fill_text(&text).into(),
            Value::List(items) => {
                Value::List(items.into_iter().map(|it| self.fill(it)).collect::<Result<_, _>>()?)
            }
            Value::Map(entries) => {
                let mut filled = Map::new();
                for (key, value) in entries {
                    insert_new(&mut filled, self.fill(key)?, self.fill(value)?)?;
                }
                filled.into()
            }
            scalar => scalar,
        })
    }
}

/// So that a key made of event data cannot take the place of one that the author wrote.
pub(super) fn insert_new(map: &mut Map, key: Value, value: Value) -> Result<(), String> {
    if map.get_key(&key).is_some() {
        return Err(format!("the key {} is given twice", key.repr()));
    }
    map.insert(key, value);
    Ok(())
}

impl Hole {
    fn value(&self) -> Result<Value, String> {
        match &self.printed {
            Printed::Text => Ok(self.text.as_str().into()),
            Printed::Value(value) => Ok((**value).clone()),
            Printed::Serialised => json::parse(&self.text)
                .or_else(|_| pinch_yaml::load(&(" ".repeat(self.column) + &self.text)))
                .map_err(|error| format!("a printed value is not YAML: {}", error.message)),
        }
    }
}
