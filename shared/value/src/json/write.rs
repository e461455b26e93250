//! Writes tokens as JSON, laid out as Python's `json.dumps` lays it out.

use std::io::{self, Write};

use super::escape::escape;
use crate::{Rejoin, Sink, Token, Value, float_repr};

/// The default is one line, keys in their own order, and non-ASCII text as it is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Style {
    /// Puts each item on its own line, this many spaces further in.
    pub indent: Option<usize>,
    /// Only [`to_string`] sorts: a [`Writer`] cannot see the keys still to come.
    pub sort_keys: bool,
    pub ensure_ascii: bool,
}

/// A whole value as JSON.
pub fn to_string(value: &Value, style: &Style) -> String {
    let mut writer = Writer::new(Vec::new(), style);
    let written =
        if style.sort_keys { emit_sorted(value, &mut writer) } else { value.emit(&mut writer) };
    debug_assert!(written.is_ok(), "a vector takes every write");
    String::from_utf8(writer.into_inner()).unwrap_or_default()
}

fn emit_sorted(value: &Value, sink: &mut dyn Sink) -> io::Result<()> {
    let mut sorted = value.clone();
    sorted.sort_keys();
    sorted.emit(sink)
}

impl Value {
    /// Orders the keys of every map inside this value.
    pub fn sort_keys(&mut self) {
        match self {
            Self::List(items) => items.iter_mut().for_each(Self::sort_keys),
            Self::Map(map) => {
                map.sort();
                map.iter_mut().for_each(|(_, value)| value.sort_keys());
            }
            _ => {}
        }
    }
}

/// Writes one value as its tokens arrive, holding none of it. `W` should be buffered.
pub struct Writer<W> {
    out: W,
    layout: Layout,
}

impl<W: Write> Writer<W> {
    pub fn new(out: W, style: &Style) -> Self {
        Self { out, layout: Layout { style: *style, ..Layout::default() } }
    }

    pub fn writer(&mut self) -> &mut W {
        &mut self.out
    }

    pub fn into_inner(self) -> W {
        self.out
    }
}

impl<W: Write> Sink for Writer<W> {
    fn token(&mut self, token: Token<'_>) -> io::Result<()> {
        self.layout.token(&mut self.out, token)
    }
}

struct Container {
    is_map: bool,
    /// Items begun so far; in a map, keys and values both count.
    items: u64,
}

#[derive(Default)]
struct Layout {
    style: Style,
    open: Vec<Container>,
    in_string: bool,
    rejoin: Rejoin,
    /// A JSON key is a string, so a key of another type is spelt out inside quotes. While that
    /// goes on, this is the depth of its map.
    quoted_key: Option<usize>,
}

impl Layout {
    fn token(&mut self, out: &mut dyn Write, token: Token<'_>) -> io::Result<()> {
        if !self.in_string && token != Token::End {
            self.begin_item(out, &token)?;
        }
        match token {
            Token::Null => out.write_all(b"null")?,
            Token::Bool(flag) => write!(out, "{flag}")?,
            Token::Int(number) => write!(out, "{number}")?,
            Token::Float(number) => self.float(out, number)?,
            Token::Piece(bytes) => self.string(out, bytes, false)?,
            Token::Text(bytes) | Token::Bytes(bytes) => self.string(out, bytes, true)?,
            Token::List | Token::Map => {
                let is_map = token == Token::Map;
                self.open.push(Container { is_map, items: 0 });
                out.write_all(if is_map { b"{" } else { b"[" })?;
            }
            Token::End => self.end_container(out)?,
        }
        if self.quoted_key == Some(self.open.len()) {
            self.quoted_key = None;
            out.write_all(b"\"")?;
        }
        Ok(())
    }

    fn begin_item(&mut self, out: &mut dyn Write, token: &Token<'_>) -> io::Result<()> {
        let Some(container) = self.open.last_mut() else { return Ok(()) };
        let (is_map, index) = (container.is_map, container.items);
        container.items += 1;
        if is_map && index % 2 == 1 {
            return out.write_all(b": ");
        }
        if index > 0 {
            out.write_all(if self.indent().is_some() { b"," } else { b", " })?;
        }
        self.new_line(out)?;
        let is_string = matches!(token, Token::Piece(_) | Token::Text(_) | Token::Bytes(_));
        if is_map && !is_string && self.quoted_key.is_none() {
            self.quoted_key = Some(self.open.len());
            out.write_all(b"\"")?;
        }
        Ok(())
    }

    fn end_container(&mut self, out: &mut dyn Write) -> io::Result<()> {
        let Some(container) = self.open.pop() else { return Ok(()) };
        if container.items > 0 {
            self.new_line(out)?;
        }
        out.write_all(if container.is_map { b"}" } else { b"]" })
    }

    fn indent(&self) -> Option<usize> {
        self.style.indent.filter(|_| self.quoted_key.is_none())
    }

    fn new_line(&self, out: &mut dyn Write) -> io::Result<()> {
        const SPACES: &[u8] = &[b' '; 64];
        let Some(indent) = self.indent() else { return Ok(()) };
        out.write_all(b"\n")?;
        let mut left = indent.saturating_mul(self.open.len());
        while left > 0 {
            let now = left.min(SPACES.len());
            out.write_all(&SPACES[..now])?;
            left -= now;
        }
        Ok(())
    }

    fn float(&self, out: &mut dyn Write, number: f64) -> io::Result<()> {
        let name = match number {
            f64::INFINITY => "Infinity",
            f64::NEG_INFINITY => "-Infinity",
            _ if number.is_nan() => "NaN",
            _ => return out.write_all(float_repr(number).as_bytes()),
        };
        let quote = if self.quoted_key.is_some() { "" } else { "\"" };
        write!(out, "{quote}{name}{quote}")
    }

    fn string(&mut self, out: &mut dyn Write, bytes: &[u8], last: bool) -> io::Result<()> {
        let quote = if self.quoted_key.is_some() { b"'" } else { b"\"" };
        if !self.in_string {
            out.write_all(quote)?;
        }
        self.in_string = !last;
        let ensure_ascii = self.style.ensure_ascii;
        self.rejoin.feed(bytes, last, &mut |part| escape(out, part, ensure_ascii))?;
        if last { out.write_all(quote) } else { Ok(()) }
    }
}
