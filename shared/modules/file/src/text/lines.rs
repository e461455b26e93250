//! Lines in and lines out, one at a time.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::Path;

use pinch_runtime::{Doing, Result, fail};

use super::bytes;
use super::file::Cursor;
use crate::limits::LINE_BYTES;

pub struct Line {
    pub text: String,
    /// Empty for a last line that has no end.
    pub end: &'static str,
}

pub struct Lines<'a> {
    reader: BufReader<Cursor<'a>>,
    path: &'a Path,
}

impl<'a> Lines<'a> {
    pub(super) fn new(reader: BufReader<Cursor<'a>>, path: &'a Path) -> Self {
        Self { reader, path }
    }

    fn read(&mut self) -> Result<Option<Line>> {
        let (mut line, path) = (Vec::new(), self.path.display());
        let mut bounded = self.reader.by_ref().take(LINE_BYTES as u64 + 2);
        if bounded.read_until(b'\n', &mut line).doing("read", &path)? == 0 {
            return Ok(None);
        }
        let end = ["\r\n", "\n"].into_iter().find(|end| line.ends_with(end.as_bytes()));
        let end = end.unwrap_or_default();
        line.truncate(line.len() - end.len());
        if line.len() > LINE_BYTES {
            fail!(
                "{path} has a line longer than {} MiB, and is not taken as text",
                LINE_BYTES >> 20
            );
        }
        Ok(Some(Line { text: bytes::decode(line), end }))
    }
}

impl Iterator for Lines<'_> {
    type Item = Result<Line>;

    fn next(&mut self) -> Option<Self::Item> {
        self.read().transpose()
    }
}

/// Takes the edited text.
pub struct Writer<'a> {
    sink: &'a mut dyn Write,
    line_end: &'static str,
    /// The last line written has no end yet.
    in_line: bool,
}

impl<'a> Writer<'a> {
    pub(super) fn new(sink: &'a mut dyn Write, line_end: &'static str) -> Self {
        Self { sink, line_end, in_line: false }
    }

    /// Writes a line of the old file as it was.
    pub fn keep(&mut self, line: &Line) -> io::Result<()> {
        self.put(&line.text, line.end)
    }

    /// Writes other text in the place of a line, with that line's end.
    pub fn replace(&mut self, line: &Line, text: &str) -> io::Result<()> {
        let mut parts = text.lines();
        let last = parts.next_back().unwrap_or_default();
        parts.try_for_each(|part| self.add(part))?;
        self.put(last, line.end)
    }

    /// Writes a new line, or several. A final line end in `text` is optional.
    pub fn add(&mut self, text: &str) -> io::Result<()> {
        let mut parts = text.lines();
        self.put(parts.next().unwrap_or_default(), self.line_end)?;
        parts.try_for_each(|part| self.put(part, self.line_end))
    }

    pub fn keep_all(&mut self, mut lines: Lines<'_>) -> Result<()> {
        lines.try_for_each(|line| Ok(self.keep(&line?)?))
    }

    pub(super) fn put(&mut self, text: &str, end: &str) -> io::Result<()> {
        if self.in_line {
            self.sink.write_all(self.line_end.as_bytes())?;
        }
        self.in_line = end.is_empty();
        self.sink.write_all(&bytes::encode(text))?;
        self.sink.write_all(end.as_bytes())
    }
}
