//! `--out=txt`, one `id: text` line for each line of a return, and `--out=raw`, Python's notation.

use std::io::{self, Write};

use pinch_value::Token;

use crate::limits::COLLECTED_BYTES;
use crate::repr::Inline;
use crate::{Frame, Lines, Render};

enum Part {
    Key(Inline),
    Text(Lines),
    Other(Inline),
}

pub(crate) struct Txt {
    /// Whether a map at the top is split into its entries. Raw output leaves it whole.
    by_key: bool,
    in_map: bool,
    /// `key: `, once the key of an entry has been read.
    label: Vec<u8>,
    part: Option<Part>,
}

impl Txt {
    pub(crate) fn new(by_key: bool) -> Self {
        Self { by_key, in_map: false, label: Vec::new(), part: None }
    }

    fn begin(&mut self, out: &mut dyn Write, token: Token<'_>) -> io::Result<Option<Part>> {
        Ok(match token {
            Token::End => None,
            Token::Map if self.by_key && !self.in_map => {
                self.in_map = true;
                None
            }
            _ if self.in_map && self.label.is_empty() => Some(Part::Key(Inline::default())),
            Token::Piece(_) | Token::Text(_) | Token::Bytes(_) => {
                let frame = Frame::new(&String::from_utf8_lossy(&self.label), "\n");
                self.label.clear();
                Some(Part::Text(Lines::new(frame)))
            }
            _ => {
                out.write_all(&std::mem::take(&mut self.label))?;
                Some(Part::Other(Inline::default()))
            }
        })
    }
}

impl Render for Txt {
    fn token(&mut self, out: &mut dyn Write, token: Token<'_>) -> io::Result<()> {
        if self.part.is_none() {
            self.part = self.begin(out, token)?;
        }
        match (&mut self.part, token) {
            (Some(Part::Key(key)), _) => {
                key.token(&mut self.label, token)?;
                self.label.truncate(COLLECTED_BYTES);
                if key.is_done() {
                    self.label.extend(b": ");
                    self.part = None;
                }
            }
            (Some(Part::Other(value)), _) => {
                value.token(out, token)?;
                if value.is_done() {
                    out.write_all(b"\n")?;
                    self.part = None;
                }
            }
            (Some(Part::Text(lines)), Token::Piece(piece)) => lines.feed(out, piece, false)?,
            (Some(Part::Text(lines)), Token::Text(last) | Token::Bytes(last)) => {
                lines.feed(out, last, true)?;
                self.part = None;
            }
            _ => {}
        }
        Ok(())
    }
}
