//! Python's `str()` of a value, on one line, written as its tokens arrive.

use std::io::{self, Write};

use pinch_value::{Rejoin, Token, Value};

use crate::Render;
use crate::text::harmless;

#[derive(Default)]
pub(crate) struct Inline {
    /// Each open container's closing mark, and the items begun in it.
    open: Vec<(u8, u64)>,
    in_string: bool,
    rejoin: Rejoin,
}

impl Inline {
    /// Whether the last token ended the value.
    pub(crate) fn is_done(&self) -> bool {
        self.open.is_empty() && !self.in_string
    }

    fn separate(&mut self, out: &mut dyn Write) -> io::Result<()> {
        let Some((closer, items)) = self.open.last_mut() else { return Ok(()) };
        *items += 1;
        match *items {
            1 => Ok(()),
            count if *closer == b'}' && count % 2 == 0 => out.write_all(b": "),
            _ => out.write_all(b", "),
        }
    }

    /// Quotes are chosen before the string has been seen, so they are always single.
    fn piece(&mut self, out: &mut dyn Write, bytes: &[u8], last: bool) -> io::Result<()> {
        let quoted = !self.open.is_empty();
        if quoted && !self.in_string {
            out.write_all(b"'")?;
        }
        self.in_string = !last;
        self.rejoin.feed(bytes, last, &mut |part| {
            part.utf8_chunks().try_for_each(|chunk| {
                let text = if quoted { escaped(chunk.valid()) } else { harmless(chunk.valid()) };
                out.write_all(text.as_bytes())?;
                chunk.invalid().iter().try_for_each(|byte| write!(out, "\\x{byte:02x}"))
            })
        })?;
        if quoted && last { out.write_all(b"'") } else { Ok(()) }
    }
}

/// The inside of a single-quoted literal.
fn escaped(text: &str) -> String {
    // With a double quote in it, Python takes single ones.
    let literal = Value::from(format!("\"{text}")).repr().to_string();
    literal[2..literal.len() - 1].to_owned()
}

impl Render for Inline {
    fn token(&mut self, out: &mut dyn Write, token: Token<'_>) -> io::Result<()> {
        if !self.in_string && token != Token::End {
            self.separate(out)?;
        }
        let whole = match token {
            Token::Piece(bytes) => return self.piece(out, bytes, false),
            Token::Text(bytes) | Token::Bytes(bytes) if self.in_string || self.open.is_empty() => {
                return self.piece(out, bytes, true);
            }
            Token::List | Token::Map => {
                let [opener, closer] = if token == Token::List { *b"[]" } else { *b"{}" };
                self.open.push((closer, 0));
                return out.write_all(&[opener]);
            }
            Token::End => {
                return self.open.pop().map_or(Ok(()), |(mark, _)| out.write_all(&[mark]));
            }
            Token::Text(bytes) => Value::text(bytes.to_vec()),
            Token::Bytes(bytes) => Value::Bytes(bytes.to_vec()),
            Token::Null => Value::Null,
            Token::Bool(flag) => flag.into(),
            Token::Int(number) => number.into(),
            Token::Float(number) => number.into(),
        };
        write!(out, "{}", whole.repr())
    }
}
