//! A value as a stream of bounded tokens.

use std::io;

use serde::{Deserialize, Serialize, Serializer};

use crate::limits::{DEPTH, PIECE_BYTES};
use crate::{Map, Value};

/// One step of a value. The variants' order is a stored and wire format: only add at the end.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Token<'a> {
    Null,
    Bool(bool),
    Int(i64),
    Float(f64),
    /// A leading part of a string; `Text` or `Bytes` ends it. It may end inside a character.
    Piece(#[serde(serialize_with = "as_bytes")] &'a [u8]),
    /// The last part of a string. A command's output is text even where it is not UTF-8.
    Text(#[serde(serialize_with = "as_bytes")] &'a [u8]),
    /// The last part of a string of bytes.
    Bytes(#[serde(serialize_with = "as_bytes")] &'a [u8]),
    /// Items follow, up to `End`.
    List,
    /// Keys and values follow in turn, up to `End`.
    Map,
    End,
}

fn as_bytes<S: Serializer>(bytes: &&[u8], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_bytes(bytes)
}

/// Takes the tokens of one value.
pub trait Sink {
    fn token(&mut self, token: Token<'_>) -> io::Result<()>;

    /// A whole string, such as a map's key.
    fn text(&mut self, text: &str) -> io::Result<()> {
        pieces(text.as_bytes(), Token::Text, &mut |token| self.token(token))
    }
}

fn pieces<'a>(
    mut bytes: &'a [u8],
    last: fn(&'a [u8]) -> Token<'a>,
    send: &mut dyn FnMut(Token<'_>) -> io::Result<()>,
) -> io::Result<()> {
    while bytes.len() > PIECE_BYTES {
        let piece;
        (piece, bytes) = bytes.split_at(PIECE_BYTES);
        send(Token::Piece(piece))?;
    }
    send(last(bytes))
}

impl Value {
    pub fn emit(&self, sink: &mut dyn Sink) -> io::Result<()> {
        match self {
            Self::Null => sink.token(Token::Null),
            Self::Bool(flag) => sink.token(Token::Bool(*flag)),
            Self::Int(number) => sink.token(Token::Int(*number)),
            Self::Float(number) => sink.token(Token::Float(*number)),
            Self::Str(text) => sink.text(text),
            Self::Bytes(bytes) => pieces(bytes, Token::Bytes, &mut |token| sink.token(token)),
            Self::List(items) => {
                sink.token(Token::List)?;
                items.iter().try_for_each(|item| item.emit(sink))?;
                sink.token(Token::End)
            }
            Self::Map(map) => map.emit(sink),
        }
    }
}

impl Map {
    pub fn emit(&self, sink: &mut dyn Sink) -> io::Result<()> {
        sink.token(Token::Map)?;
        for (key, value) in self {
            key.emit(sink)?;
            value.emit(sink)?;
        }
        sink.token(Token::End)
    }
}

pub(crate) fn invalid(reason: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, reason.into())
}

#[derive(Clone, Copy, PartialEq)]
enum Wants {
    Item,
    Key,
    Entry,
}

/// Checks that tokens make exactly one value, no deeper than the limit.
#[derive(Default)]
pub struct Grammar {
    open: Vec<Wants>,
    in_string: bool,
    complete: bool,
}

impl Grammar {
    pub fn accept(&mut self, token: &Token<'_>) -> io::Result<()> {
        if self.complete {
            return Err(invalid("data after the end of a value"));
        }
        if self.in_string && !matches!(token, Token::Piece(_) | Token::Text(_) | Token::Bytes(_)) {
            return Err(invalid("a string has no end"));
        }
        self.in_string = matches!(token, Token::Piece(_));
        match token {
            Token::Piece(_) => {}
            Token::List | Token::Map if self.open.len() == DEPTH => {
                return Err(invalid(format!("a value is nested more than {DEPTH} deep")));
            }
            Token::List => self.open.push(Wants::Item),
            Token::Map => self.open.push(Wants::Key),
            Token::End if matches!(self.open.last(), None | Some(Wants::Entry)) => {
                return Err(invalid("an end where a value should be"));
            }
            _ => {
                if *token == Token::End {
                    self.open.pop();
                }
                match self.open.last_mut() {
                    None => self.complete = true,
                    Some(wants @ Wants::Key) => *wants = Wants::Entry,
                    Some(wants @ Wants::Entry) => *wants = Wants::Key,
                    Some(Wants::Item) => {}
                }
            }
        }
        Ok(())
    }

    pub fn is_complete(&self) -> bool {
        self.complete
    }

    /// Whether no token has been seen yet.
    pub fn is_empty(&self) -> bool {
        !self.complete && !self.in_string && self.open.is_empty()
    }

    /// The next token on the shortest way to end a value that was cut short.
    pub fn closer(&self) -> Option<Token<'static>> {
        match self.open.last() {
            _ if self.complete => None,
            _ if self.in_string => Some(Token::Text(b"")),
            None | Some(Wants::Entry) => Some(Token::Null),
            Some(Wants::Item | Wants::Key) => Some(Token::End),
        }
    }
}

/// Collects tokens into a [`Value`], within a bound on memory.
pub struct Builder {
    grammar: Grammar,
    /// Containers being filled, each with the key that waits for its value.
    open: Vec<(Value, Option<Value>)>,
    string: Vec<u8>,
    done: Option<Value>,
    limit: usize,
    used: usize,
}

impl Builder {
    pub fn new(limit_bytes: usize) -> Self {
        Self {
            grammar: Grammar::default(),
            open: Vec::new(),
            string: Vec::new(),
            done: None,
            limit: limit_bytes,
            used: 0,
        }
    }

    /// How many more bytes fit.
    pub fn room(&self) -> usize {
        self.limit.saturating_sub(self.used)
    }

    pub fn finish(self) -> io::Result<Value> {
        self.done.ok_or_else(|| invalid("a value is cut short"))
    }

    fn end_string(&mut self, last: &[u8]) -> Vec<u8> {
        self.string.extend_from_slice(last);
        std::mem::take(&mut self.string)
    }
}

impl Sink for Builder {
    fn token(&mut self, token: Token<'_>) -> io::Result<()> {
        self.grammar.accept(&token)?;
        self.used += match token {
            Token::Piece(bytes) => bytes.len(),
            Token::Text(bytes) | Token::Bytes(bytes) => bytes.len() + size_of::<Value>(),
            _ => size_of::<Value>(),
        };
        if self.used > self.limit {
            return Err(invalid(format!("a value needs more than {} bytes of memory", self.limit)));
        }
        let value = match token {
            Token::Null => Value::Null,
            Token::Bool(flag) => Value::Bool(flag),
            Token::Int(number) => Value::Int(number),
            Token::Float(number) => Value::Float(number),
            Token::Text(last) => Value::text(self.end_string(last)),
            Token::Bytes(last) => Value::Bytes(self.end_string(last)),
            Token::End => self.open.pop().map(|(container, _)| container).unwrap_or_default(),
            Token::Piece(piece) => {
                self.string.extend_from_slice(piece);
                return Ok(());
            }
            Token::List | Token::Map => {
                let empty =
                    if token == Token::List { Value::List(vec![]) } else { Map::new().into() };
                self.open.push((empty, None));
                return Ok(());
            }
        };
        match self.open.last_mut() {
            Some((Value::List(items), _)) => items.push(value),
            Some((Value::Map(map), waiting)) => match waiting.take() {
                Some(key) => drop(map.insert(key, value)),
                None => *waiting = Some(value),
            },
            _ => self.done = Some(value),
        }
        Ok(())
    }
}
