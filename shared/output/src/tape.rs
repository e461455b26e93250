//! Tokens kept in order, to be played again or built into a value.

use std::io;

use pinch_value::{Builder, Sink, Token, Value};

enum Kept {
    Plain(Token<'static>),
    /// The kind of token, with no bytes, and where its bytes end.
    Part(Token<'static>, usize),
}

/// Its owner watches [`Tape::size`] and bounds it.
#[derive(Default)]
pub(crate) struct Tape {
    tokens: Vec<Kept>,
    bytes: Vec<u8>,
}

impl Tape {
    /// Roughly the memory that the tokens take.
    pub(crate) fn size(&self) -> usize {
        self.bytes.len() + self.tokens.len() * size_of::<Kept>()
    }

    pub(crate) fn push(&mut self, token: Token<'_>) {
        let mut part = |kind, bytes| {
            self.bytes.extend_from_slice(bytes);
            Kept::Part(kind, self.bytes.len())
        };
        self.tokens.push(match token {
            Token::Piece(bytes) => part(Token::Piece(b""), bytes),
            Token::Text(bytes) => part(Token::Text(b""), bytes),
            Token::Bytes(bytes) => part(Token::Bytes(b""), bytes),
            Token::Null => Kept::Plain(Token::Null),
            Token::Bool(flag) => Kept::Plain(Token::Bool(flag)),
            Token::Int(number) => Kept::Plain(Token::Int(number)),
            Token::Float(number) => Kept::Plain(Token::Float(number)),
            Token::List => Kept::Plain(Token::List),
            Token::Map => Kept::Plain(Token::Map),
            Token::End => Kept::Plain(Token::End),
        });
    }

    pub(crate) fn play(self, take: &mut dyn FnMut(Token<'_>) -> io::Result<()>) -> io::Result<()> {
        let mut start = 0;
        self.tokens.iter().try_for_each(|kept| match *kept {
            Kept::Plain(token) => take(token),
            Kept::Part(kind, end) => {
                let bytes = &self.bytes[std::mem::replace(&mut start, end)..end];
                take(match kind {
                    Token::Piece(_) => Token::Piece(bytes),
                    Token::Text(_) => Token::Text(bytes),
                    _ => Token::Bytes(bytes),
                })
            }
        })
    }

    pub(crate) fn into_value(self) -> io::Result<Value> {
        let mut builder = Builder::new(usize::MAX);
        self.play(&mut |token| builder.token(token))?;
        builder.finish()
    }
}
