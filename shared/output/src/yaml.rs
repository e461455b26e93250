//! `--out=yaml`: block style for a return that is held whole, flow style for one that is not.

use std::io::{self, Write};

use pinch_value::json::{self, Writer};
use pinch_value::{Sink, Token, Value};
use pinch_yaml::{Style, dump};

use crate::{Options, Render};

pub(crate) fn print(out: &mut dyn Write, options: &Options, document: Value) -> io::Result<()> {
    let mut style = Style::default();
    match options.indent.map(usize::try_from) {
        Some(Ok(indent)) => style.indent = indent,
        // Only block maps make one document when they are put end to end.
        Some(Err(_)) if !options.one_document => style.flow = pinch_yaml::Flow::Always,
        _ => {}
    }
    out.write_all(dump(&document, &style).as_bytes())
}

/// Writes each entry of the top map as `"key": JSON`, which is YAML that needs no looking ahead.
pub(crate) struct Flow {
    json: Writer<Vec<u8>>,
    in_map: bool,
    /// Open containers, without the top map.
    depth: usize,
    after_key: bool,
}

impl Default for Flow {
    fn default() -> Self {
        let json = Writer::new(Vec::new(), &json::Style::default());
        Self { json, in_map: false, depth: 0, after_key: false }
    }
}

impl Render for Flow {
    fn token(&mut self, out: &mut dyn Write, token: Token<'_>) -> io::Result<()> {
        match token {
            Token::Map if self.depth == 0 && !self.in_map => {
                self.in_map = true;
                return Ok(());
            }
            Token::End if self.depth == 0 => return Ok(()),
            Token::End => self.depth -= 1,
            Token::List | Token::Map => self.depth += 1,
            _ => {}
        }
        self.json.token(token)?;
        out.write_all(self.json.writer())?;
        self.json.writer().clear();
        if self.depth > 0 || matches!(token, Token::Piece(_)) {
            return Ok(());
        }
        self.after_key = self.in_map && !self.after_key;
        out.write_all(if self.after_key { b": " } else { b"\n" })
    }
}
