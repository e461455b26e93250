//! Reads JSON as Python's `json.loads` does, `NaN` and `Infinity` included.

use std::fmt::{self, Display};

use crate::limits::DEPTH;
use crate::{Map, Value};

/// Where the text stops being JSON. Lines and columns count from 1.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    pub line: usize,
    pub column: usize,
    pub message: String,
}

impl Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "line {}, column {}: {}", self.line, self.column, self.message)
    }
}

impl std::error::Error for Error {}

/// Keys keep their order, and a repeated key takes its last value. An integer too large for 64
/// bits becomes a float.
pub fn parse(text: &str) -> Result<Value, Error> {
    let mut parser = Parser { text: text.strip_prefix('\u{feff}').unwrap_or(text), at: 0 };
    let value = parser.value(0)?;
    parser.skip_space();
    match parser.rest() {
        [] => Ok(value),
        _ => Err(parser.error("expected the end of the text")),
    }
}

struct Parser<'a> {
    text: &'a str,
    at: usize,
}

impl<'a> Parser<'a> {
    fn rest(&self) -> &'a [u8] {
        &self.text.as_bytes()[self.at..]
    }

    fn error(&self, message: &str) -> Error {
        let before = &self.text[..self.text.floor_char_boundary(self.at)];
        let line = before.rsplit('\n').next().unwrap_or_default();
        Error {
            line: before.matches('\n').count() + 1,
            column: line.chars().count() + 1,
            message: message.into(),
        }
    }

    fn take_while(&mut self, wanted: impl Fn(u8) -> bool) -> &'a [u8] {
        let rest = self.rest();
        let length = rest.iter().position(|byte| !wanted(*byte)).unwrap_or(rest.len());
        self.at += length;
        &rest[..length]
    }

    fn skip_space(&mut self) {
        self.take_while(|byte| matches!(byte, b' ' | b'\t' | b'\n' | b'\r'));
    }

    fn eat(&mut self, word: &str) -> bool {
        let found = self.rest().starts_with(word.as_bytes());
        self.at += if found { word.len() } else { 0 };
        found
    }

    fn eat_mark(&mut self, mark: &str) -> bool {
        self.skip_space();
        self.eat(mark)
    }

    fn value(&mut self, depth: usize) -> Result<Value, Error> {
        self.skip_space();
        match self.rest() {
            [b'[' | b'{', ..] if depth == DEPTH => {
                Err(self.error(&format!("nested more than {DEPTH} deep")))
            }
            _ if self.eat("\"") => self.string(),
            _ if self.eat("[") => self.list(depth + 1),
            _ if self.eat("{") => self.map(depth + 1),
            [b'0'..=b'9', ..] | [b'-', b'0'..=b'9', ..] => self.number(),
            _ if self.eat("null") => Ok(Value::Null),
            _ if self.eat("true") => Ok(true.into()),
            _ if self.eat("false") => Ok(false.into()),
            _ if self.eat("NaN") => Ok(f64::NAN.into()),
            _ if self.eat("Infinity") => Ok(f64::INFINITY.into()),
            _ if self.eat("-Infinity") => Ok(f64::NEG_INFINITY.into()),
            _ => Err(self.error("expected a value")),
        }
    }

    fn list(&mut self, depth: usize) -> Result<Value, Error> {
        let mut items = Vec::new();
        while !self.eat_mark("]") {
            if !items.is_empty() && !self.eat(",") {
                return Err(self.error("expected ',' or ']'"));
            }
            items.push(self.value(depth)?);
        }
        Ok(Value::List(items))
    }

    fn map(&mut self, depth: usize) -> Result<Value, Error> {
        let mut map = Map::new();
        while !self.eat_mark("}") {
            if !map.is_empty() && !self.eat(",") {
                return Err(self.error("expected ',' or '}'"));
            }
            if !self.eat_mark("\"") {
                return Err(self.error("expected a key in double quotes"));
            }
            let key = self.string()?;
            if !self.eat_mark(":") {
                return Err(self.error("expected ':'"));
            }
            map.insert(key, self.value(depth)?);
        }
        Ok(map.into())
    }

    fn digits(&mut self) -> Result<(), Error> {
        match self.take_while(|byte| byte.is_ascii_digit()) {
            [] => Err(self.error("expected a digit")),
            _ => Ok(()),
        }
    }

    fn number(&mut self) -> Result<Value, Error> {
        let start = self.at;
        self.eat("-");
        if !self.eat("0") {
            self.digits()?;
        }
        if self.eat(".") {
            self.digits()?;
        }
        if self.eat("e") || self.eat("E") {
            let _signed = self.eat("+") || self.eat("-");
            self.digits()?;
        }
        let text = &self.text[start..self.at];
        let number = text.parse().map(Value::Int).or_else(|_| text.parse().map(Value::Float));
        number.map_err(|_| self.error("expected a number"))
    }

    fn string(&mut self) -> Result<Value, Error> {
        let mut bytes = Vec::new();
        loop {
            bytes.extend_from_slice(self.take_while(|it| it >= b' ' && it != b'"' && it != b'\\'));
            match self.rest() {
                _ if self.eat("\"") => return Ok(Value::text(bytes)),
                _ if self.eat("\\u") => self.unicode_escape(&mut bytes)?,
                [b'\\', letter, ..] => {
                    bytes.push(match letter {
                        b'"' | b'\\' | b'/' => *letter,
                        b'b' => 0x08,
                        b'f' => 0x0c,
                        b'n' => b'\n',
                        b'r' => b'\r',
                        b't' => b'\t',
                        _ => return Err(self.error("unknown escape; write a backslash as \\\\")),
                    });
                    self.at += 2;
                }
                [] | [b'\\'] => return Err(self.error("a string has no closing quote")),
                _ => return Err(self.error("a control character in a string must be escaped")),
            }
        }
    }

    fn unicode_escape(&mut self, bytes: &mut Vec<u8>) -> Result<(), Error> {
        let mut code = hex(self.rest()).ok_or_else(|| self.error("expected four hex digits"))?;
        self.at += 4;
        if let 0xd800..=0xdbff = code
            && let Some(low @ 0xdc00..=0xdfff) = self.rest().strip_prefix(b"\\u").and_then(hex)
        {
            code = 0x10000 + ((code - 0xd800) << 10) + (low - 0xdc00);
            self.at += 6;
        }
        if let 0xdc80..=0xdcff = code {
            bytes.push(code as u8);
        } else {
            let character = char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER);
            bytes.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
        }
        Ok(())
    }
}

fn hex(bytes: &[u8]) -> Option<u32> {
    let digits = bytes.get(..4)?;
    digits.iter().try_fold(0, |code, byte| Some(code << 4 | char::from(*byte).to_digit(16)?))
}
