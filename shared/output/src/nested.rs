//! `--out=nested`, the default: an indented tree.

use std::io::{self, Write};

use pinch_value::{Token, Value};

use crate::repr::Inline;
use crate::{Color, Frame, Lines, Onto, Palette, Render};

#[derive(Clone, Copy, PartialEq)]
enum Wants {
    Item,
    Key,
    Entry,
}

/// A scalar or a key whose tokens are still arriving.
enum Part {
    Key(Inline),
    Text(Lines),
}

pub(crate) struct Nested {
    palette: Palette,
    /// Draws the tree in red.
    failed: bool,
    margin: usize,
    /// Each open container and its indent.
    open: Vec<(Wants, usize)>,
    part: Option<Part>,
}

impl Nested {
    pub(crate) fn new(palette: Palette, failed: bool, margin: usize) -> Self {
        Self { palette, failed, margin, open: Vec::new(), part: None }
    }

    /// Prints a whole value with its keys sorted.
    pub(crate) fn print(mut self, out: &mut dyn Write, mut value: Value) -> io::Result<()> {
        value.sort_keys();
        value.emit(&mut Onto(&mut self, out))
    }

    fn branch_color(&self, usual: Color) -> &'static str {
        self.palette.start(if self.failed { Color::Red } else { usual })
    }

    fn begin_key(&mut self, out: &mut dyn Write, indent: usize) -> io::Result<()> {
        self.part = Some(Part::Key(Inline::default()));
        write!(out, "{:indent$}{}", "", self.branch_color(Color::Cyan))
    }

    fn begin_value(&mut self, out: &mut dyn Write, token: Token<'_>) -> io::Result<()> {
        let (mut indent, in_list) = match self.open.last() {
            None => (self.margin, false),
            Some(&(Wants::Item, indent)) => (indent, true),
            Some(&(_, indent)) => (indent + 4, false),
        };
        let (dash, under_dash) = if in_list { ("- ", "  ") } else { ("", "") };
        let end = self.palette.end();
        match token {
            Token::List | Token::Map => {
                if in_list {
                    writeln!(out, "{:indent$}{}|_{end}", "", self.branch_color(Color::Green))?;
                    indent += 2;
                }
                if token == Token::Map && indent > 0 {
                    let color = self.branch_color(Color::Cyan);
                    writeln!(out, "{:indent$}{color}----------{end}", "")?;
                }
                self.open
                    .push((if token == Token::Map { Wants::Key } else { Wants::Item }, indent));
            }
            Token::Piece(_) | Token::Text(_) | Token::Bytes(_) => {
                let start = format!("{:indent$}{}", "", self.palette.start(Color::Green));
                self.part = Some(Part::Text(Lines::new(Frame {
                    before_first: format!("{start}{dash}"),
                    before_others: format!("{start}{under_dash}"),
                    after: format!("{end}\n"),
                })));
            }
            scalar => {
                write!(out, "{:indent$}{}{dash}", "", self.palette.start(Color::LightYellow))?;
                Inline::default().token(out, scalar)?;
                writeln!(out, "{end}")?;
                self.end_item();
            }
        }
        Ok(())
    }

    fn end_item(&mut self) {
        self.part = None;
        match self.open.last_mut() {
            Some((wants @ Wants::Key, _)) => *wants = Wants::Entry,
            Some((wants @ Wants::Entry, _)) => *wants = Wants::Key,
            _ => {}
        }
    }
}

impl Render for Nested {
    fn token(&mut self, out: &mut dyn Write, token: Token<'_>) -> io::Result<()> {
        match (&self.part, self.open.last()) {
            (Some(_), _) => {}
            _ if token == Token::End => {
                self.open.pop();
                self.end_item();
            }
            (_, Some(&(Wants::Key, indent))) => self.begin_key(out, indent)?,
            _ => self.begin_value(out, token)?,
        }
        match (&mut self.part, token) {
            (Some(Part::Key(key)), _) => {
                key.token(out, token)?;
                if key.is_done() {
                    writeln!(out, "{}:", self.palette.end())?;
                    self.end_item();
                }
            }
            (Some(Part::Text(lines)), Token::Piece(piece)) => lines.feed(out, piece, false)?,
            (Some(Part::Text(lines)), Token::Text(last) | Token::Bytes(last)) => {
                lines.feed(out, last, true)?;
                self.end_item();
            }
            _ => {}
        }
        Ok(())
    }
}
