//! Where a function's return goes.

use std::collections::VecDeque;
use std::io::{self, Write};

use pinch_value::limits::PIECE_BYTES;
use pinch_value::{Builder, Sink, Token, Value};

use crate::limits::{NESTED_RETURN_BYTES, TAIL_BYTES};
use crate::{Result, Returned};

/// Takes one return, whole or as tokens.
pub trait Output: Sink {
    /// A whole value: the return itself, or the next part of one begun with tokens.
    fn value(&mut self, value: Value) -> io::Result<()>;

    /// Anything but zero makes the job count as failed.
    fn set_retcode(&mut self, retcode: i32);

    /// Names the outputter that suits this return, such as `highstate`.
    fn set_outputter(&mut self, _name: &'static str) {}

    /// Sends what has been written so far, if an operator is following the job.
    fn show_progress(&mut self) -> io::Result<()> {
        Ok(())
    }

    /// Whether `bytes` more of text that could be dropped will fit. It may wait for room.
    fn has_room(&mut self, bytes: usize) -> bool;
}

/// Collects a return in memory, for a function that another has called.
pub struct Collector {
    builder: Builder,
    /// A return that came whole skips the builder.
    whole: Option<Value>,
    streaming: bool,
    retcode: i32,
}

impl Default for Collector {
    fn default() -> Self {
        let builder = Builder::new(NESTED_RETURN_BYTES);
        Self { builder, whole: None, streaming: false, retcode: 0 }
    }
}

impl Collector {
    pub fn finish(self) -> Result<Returned> {
        let value = self.whole.map_or_else(|| self.builder.finish(), Ok)?;
        Ok(Returned { value, retcode: self.retcode })
    }
}

impl Sink for Collector {
    fn token(&mut self, token: Token<'_>) -> io::Result<()> {
        self.streaming = true;
        self.builder.token(token)
    }
}

impl Output for Collector {
    fn value(&mut self, value: Value) -> io::Result<()> {
        if self.streaming {
            return value.emit(&mut self.builder);
        }
        self.whole = Some(value);
        Ok(())
    }

    fn set_retcode(&mut self, retcode: i32) {
        self.retcode = retcode;
    }

    fn has_room(&mut self, bytes: usize) -> bool {
        // The tails of stdout and stderr, and what stands around them, must still fit.
        self.builder.room() > bytes + 4 * TAIL_BYTES
    }
}

/// Writes one string of any length, such as a command's output. When the output has no more room,
/// the head and the tail are kept and a line between them counts what was dropped.
pub struct TextStream<'a> {
    out: &'a mut dyn Output,
    /// Once there was no room: the last bytes seen, and how many have been seen since.
    overflow: Option<(VecDeque<u8>, u64)>,
}

impl<'a> TextStream<'a> {
    pub fn new(out: &'a mut dyn Output) -> Self {
        Self { out, overflow: None }
    }

    /// Counts bytes that were dropped before they came here. What follows is the tail.
    pub fn skip(&mut self, bytes: u64) {
        let (tail, seen) = self.overflow.get_or_insert_default();
        tail.clear();
        *seen += bytes;
    }

    pub fn finish(self) -> io::Result<()> {
        let Some((mut tail, seen)) = self.overflow else {
            return self.out.token(Token::Text(b""));
        };
        let dropped = seen - tail.len() as u64;
        if dropped > 0 {
            let gap = format!("\n[pinch: {dropped} bytes of output dropped]\n");
            self.out.token(Token::Piece(gap.as_bytes()))?;
        }
        self.out.token(Token::Text(tail.make_contiguous()))
    }
}

impl Write for TextStream<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        // A little under the limit, so that two pieces and their headers fill a block.
        let piece = &bytes[..bytes.len().min(PIECE_BYTES - 16)];
        if self.overflow.is_none() && self.out.has_room(piece.len()) {
            self.out.token(Token::Piece(piece))?;
            return Ok(piece.len());
        }
        let (tail, seen) = self.overflow.get_or_insert_default();
        *seen += bytes.len() as u64;
        let kept = &bytes[bytes.len().saturating_sub(TAIL_BYTES)..];
        tail.drain(..(tail.len() + kept.len()).saturating_sub(TAIL_BYTES));
        tail.extend(kept);
        Ok(bytes.len())
    }

    /// Shows the text so far to an operator who follows the job.
    fn flush(&mut self) -> io::Result<()> {
        self.out.show_progress()
    }
}
