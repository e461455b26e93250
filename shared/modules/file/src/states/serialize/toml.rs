//! TOML, laid out as Salt's library lays it out, since another layout would be a change on every
//! device. The crates that read it take several times this size.

use std::collections::VecDeque;
use std::fmt::Write;

use pinch_runtime::{Error, Result};
use pinch_value::limits::DEPTH;
use pinch_value::{Map, Value};

use super::spelling::Spellings;

/// Tables that are yet to be written, with their full names.
type Tables<'a> = VecDeque<(String, &'a Map)>;

pub fn dump(root: &Map) -> Result<String> {
    let mut tables = Tables::new();
    let mut text = entries(root, "", &mut tables)?;
    append_tables(&mut text, tables, true)?;
    Ok(text)
}

/// One level after another. A table that holds only tables needs no header.
fn append_tables(text: &mut String, mut tables: Tables<'_>, is_spaced: bool) -> Result<()> {
    while let Some((name, table)) = tables.pop_front() {
        let waiting = tables.len();
        let body = entries(table, &format!("{name}."), &mut tables)?;
        if !body.is_empty() || tables.len() == waiting {
            let needs_gap = is_spaced && !text.is_empty() && !text.ends_with("\n\n");
            let _ = write!(text, "{}[{name}]\n{body}", if needs_gap { "\n" } else { "" });
        }
    }
    Ok(())
}

/// A table's values and then its arrays of tables. TOML has no null, so such a key is left out.
fn entries<'a>(table: &'a Map, prefix: &str, later: &mut Tables<'a>) -> Result<String> {
    let (mut values, mut arrays) = (String::new(), String::new());
    for (key, value) in table {
        let key = key_text(key);
        match value {
            Value::Null => {}
            Value::Map(inner) => later.push_back((format!("{prefix}{key}"), inner)),
            Value::List(items)
                if !items.is_empty() && items.iter().all(|it| it.as_map().is_some()) =>
            {
                for item in items.iter().filter_map(Value::as_map) {
                    let mut tables = Tables::new();
                    let body = entries(item, &format!("{prefix}{key}."), &mut tables)?;
                    let (before, after) =
                        if body.starts_with('[') { ("\n", "") } else { ("", "\n") };
                    let _ = write!(arrays, "[[{prefix}{key}]]\n{before}{body}{after}");
                    append_tables(&mut arrays, tables, false)?;
                }
            }
            _ => values += &format!("{key} = {}\n", inline(value)?),
        }
    }
    Ok(values + &arrays)
}

fn is_bare(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || c == '-'
}

fn key_text(key: &Value) -> String {
    let key = key.to_string();
    if !key.is_empty() && key.chars().all(is_bare) { key } else { quoted(&key) }
}

fn quoted(text: &str) -> String {
    let mut out = String::from('"');
    for c in text.chars() {
        let _ = match c {
            '"' | '\\' | '\n' | '\r' | '\t' => write!(out, "{}", c.escape_default()),
            _ if c.is_control() => write!(out, "\\u{:04x}", u32::from(c)),
            _ => out.write_char(c),
        };
    }
    out + "\""
}

fn inline(value: &Value) -> Result<String> {
    let mut text = String::new();
    Ok(match value {
        Value::Str(text) => quoted(text),
        Value::Bool(flag) => flag.to_string(),
        Value::Int(_) | Value::Float(_) => value.to_string().replace("e-0", "e-"),
        Value::List(items) => {
            for item in items {
                text += &format!(" {},", inline(item)?);
            }
            format!("[{text}]")
        }
        Value::Map(table) => {
            for (key, value) in table.iter().filter(|(_, value)| !value.is_null()) {
                text += &format!(" {} = {},", key_text(key), inline(value)?);
            }
            format!("{{{} }}", text.trim_end_matches(','))
        }
        _ => return Err(Error::invalid(format!("TOML cannot hold {} there", value.kind()))),
    })
}

/// Dates and times become tokens of `spellings`.
pub fn parse(text: &str, spellings: &mut Spellings) -> Result<Value> {
    let mut parser = Parser { rest: text, spellings };
    parser.document().map(Value::from).ok_or_else(|| {
        let line = text[..text.len() - parser.rest.len()].matches('\n').count() + 1;
        Error::failed(format!("line {line} is not TOML, sets a key again, or is nested too deep"))
    })
}

struct Parser<'a> {
    rest: &'a str,
    spellings: &'a mut Spellings,
}

/// The table at a path, which is made if need be. Of an array of tables the last is meant.
fn descend<'m>(table: &'m mut Map, path: &[String]) -> Option<&'m mut Map> {
    path.iter().try_fold(table, |table, key| {
        let slot = table.slot(key);
        if slot.is_null() {
            *slot = Map::new().into();
        }
        match slot {
            Value::List(items) => items.last_mut()?.as_map_mut(),
            other => other.as_map_mut(),
        }
    })
}

impl Parser<'_> {
    fn eat(&mut self, start: &str) -> bool {
        self.rest.strip_prefix(start).map(|rest| self.rest = rest).is_some()
    }

    fn next(&mut self) -> Option<char> {
        let c = self.rest.chars().next()?;
        self.rest = &self.rest[c.len_utf8()..];
        Some(c)
    }

    fn skip_blanks(&mut self) {
        self.rest = self.rest.trim_start_matches([' ', '\t']);
    }

    /// Skips line ends and comments too.
    fn skip_lines(&mut self) {
        self.rest = self.rest.trim_ascii_start();
        while self.rest.starts_with('#') {
            self.rest = self.rest.split_once('\n').unwrap_or_default().1.trim_ascii_start();
        }
    }

    fn document(&mut self) -> Option<Map> {
        let (mut root, mut path) = (Map::new(), Vec::new());
        self.skip_lines();
        while !self.rest.is_empty() {
            if self.eat("[[") {
                path = self.key("]]")?;
                let (last, parents) = path.split_last()?;
                match descend(&mut root, parents)?.slot(last) {
                    Value::List(items) => items.push(Map::new().into()),
                    none @ Value::Null => *none = vec![Map::new()].into(),
                    _ => return None,
                }
            } else if self.eat("[") {
                path = self.key("]")?;
                descend(&mut root, &path)?;
            } else {
                self.entry(descend(&mut root, &path)?, 2 * path.len())?;
            }
            self.skip_blanks();
            if self.rest.starts_with(|c| !matches!(c, '#' | '\r' | '\n')) {
                return None;
            }
            self.skip_lines();
        }
        Some(root)
    }

    /// The parts of a dotted key, and the text that must follow it.
    fn key(&mut self, end: &str) -> Option<Vec<String>> {
        let mut parts = Vec::new();
        while parts.len() < DEPTH / 2 {
            self.skip_blanks();
            let (bare, rest) = self.rest.split_at(self.rest.find(|c| !is_bare(c))?);
            self.rest = rest;
            parts.push(if bare.is_empty() { self.string()? } else { bare.into() });
            self.skip_blanks();
            if !self.eat(".") {
                return self.eat(end).then_some(parts);
            }
        }
        None
    }

    fn entry(&mut self, table: &mut Map, depth: usize) -> Option<()> {
        let path = self.key("=")?;
        self.skip_blanks();
        let (value, (last, parents)) = (self.value(depth + path.len())?, path.split_last()?);
        descend(table, parents)?.insert(last, value).is_none().then_some(())
    }

    fn value(&mut self, depth: usize) -> Option<Value> {
        let (mut items, mut table) = (Vec::new(), Map::new());
        let end = match () {
            _ if depth > DEPTH => return None,
            _ if self.rest.starts_with(['"', '\'']) => return self.string().map(Value::from),
            _ if self.eat("[") => "]",
            _ if self.eat("{") => "}",
            _ => return self.word(),
        };
        self.skip_lines();
        while !self.eat(end) {
            match end {
                "]" => items.push(self.value(depth + 1)?),
                _ => self.entry(&mut table, depth)?,
            }
            self.skip_lines();
            if !self.eat(",") && !self.rest.starts_with(end) {
                return None;
            }
            self.skip_lines();
        }
        Some(if end == "]" { items.into() } else { table.into() })
    }

    fn word(&mut self) -> Option<Value> {
        let end = self.rest.find([',', ']', '}', '#', '\r', '\n']).unwrap_or(self.rest.len());
        let word = self.rest[..end].trim_end();
        let digits = word.replace('_', "");
        let radix =
            [("0x", 16), ("0o", 8), ("0b", 2)].into_iter().find(|it| word.starts_with(it.0));
        let is_time = word.starts_with(|c: char| c.is_ascii_digit())
            && word.chars().all(|c| c.is_ascii_digit() || "-+:. TtZz".contains(c));
        let value = match (radix, digits.parse::<i64>(), digits.parse::<f64>()) {
            (Some((_, radix)), ..) => i64::from_str_radix(&digits[2..], radix).ok()?.into(),
            (_, Ok(number), _) => number.into(),
            (_, _, Ok(number)) if word.contains(['.', 'e', 'E', 'n']) => number.into(),
            _ if is_time => self.spellings.token(word).into(),
            _ => word.parse::<bool>().ok()?.into(),
        };
        self.rest = &self.rest[end..];
        Some(value)
    }

    fn string(&mut self) -> Option<String> {
        let quote = ["\"\"\"", "'''", "\"", "'"].into_iter().find(|quote| self.eat(quote))?;
        let (is_long, mut text) = (quote.len() == 3, String::new());
        let _ = is_long && (self.eat("\n") || self.eat("\r\n"));
        // Quotes just before the closing three belong to the text.
        let is_inside =
            |rest: &str| is_long && rest.get(1..).is_some_and(|it| it.starts_with(quote));
        while is_inside(self.rest) || !self.eat(quote) {
            match self.next()? {
                '\n' if !is_long => return None,
                '\\' if quote.starts_with('\'') => text.push('\\'),
                '\\' if is_long && self.rest.starts_with(char::is_whitespace) => {
                    self.rest = self.rest.trim_ascii_start();
                }
                '\\' => text.push(self.escape()?),
                c => text.push(c),
            }
        }
        Some(text)
    }

    fn escape(&mut self) -> Option<char> {
        let length = match self.next()? {
            'x' => 2,
            'u' => 4,
            'U' => 8,
            c => return "\x08\t\n\x0c\r\x1b\"\\".chars().nth("btnfre\"\\".find(c)?),
        };
        let digits;
        (digits, self.rest) = self.rest.split_at_checked(length)?;
        char::from_u32(u32::from_str_radix(digits, 16).ok()?)
    }
}
