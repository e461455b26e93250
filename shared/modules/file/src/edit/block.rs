//! Keeps the lines between two markers.

use std::io;

use pinch_runtime::{Error, Result, fail};

use super::pattern::{Flags, Pattern};
use crate::text::{Save, TextFile, Writer};

pub struct Block {
    pub marker_start: String,
    pub marker_end: String,
    pub content: String,
    /// Whether a line end goes between the content and the end marker; by default, if it has none.
    pub append_newline: Option<bool>,
    pub append_if_not_found: bool,
    pub prepend_if_not_found: bool,
    pub insert_before_match: Option<String>,
    pub insert_after_match: Option<String>,
}

/// The lines of a block's markers, by their indexes.
struct Span {
    first: usize,
    last: Option<usize>,
    /// The first is the marker and nothing else.
    is_exact: bool,
}

/// Whether a word goes on into this text: `0`, `-b` and `.2` each make another name of `cam1`.
fn continues(mut text: impl Iterator<Item = char>) -> bool {
    text.find(|c| !matches!(c, '-' | '_' | '.')).is_some_and(char::is_alphanumeric)
}

/// Where a marker stands in a line, other than as the start of a longer name.
fn find(line: &str, marker: &str) -> Option<usize> {
    let ends_in_word = marker.ends_with(char::is_alphanumeric);
    let mut places = line.match_indices(marker).map(|(at, _)| at);
    places.find(|at| !ends_in_word || !continues(line[at + marker.len()..].chars()))
}

impl Block {
    pub fn apply(&self, file: &TextFile, how: &Save) -> Result<Option<String>> {
        self.check()?;
        let spans = self.spans(file)?;
        if !spans.is_empty() {
            return file.edit(how, &|out| self.refill(file, &spans, out));
        }
        let place = self.place(file)?;
        file.edit(how, &|out| {
            let mut lines = file.lines();
            for line in lines.by_ref().take(place) {
                out.keep(&line?)?;
            }
            out.add(self.start())?;
            self.write_content(out, self.end())?;
            out.keep_all(lines)
        })
    }

    /// A marker that is written as a YAML block ends in a line end, which is no part of it.
    fn start(&self) -> &str {
        self.marker_start.trim_end_matches(['\r', '\n'])
    }

    fn end(&self) -> &str {
        self.marker_end.trim_end_matches(['\r', '\n'])
    }

    fn places_given(&self) -> usize {
        let anchors = [&self.insert_before_match, &self.insert_after_match].map(Option::is_some);
        let places =
            anchors.into_iter().chain([self.append_if_not_found, self.prepend_if_not_found]);
        places.filter(|given| *given).count()
    }

    fn check(&self) -> Result<()> {
        let (start, end) = (self.start(), self.end());
        let is_marker = |line: &str| line.trim() == start.trim() || find(line, end).is_some();
        let body = self.body(end);
        let last = body.rsplit('\n').next().unwrap_or_default();
        Err(Error::invalid(match () {
            _ if self.places_given() > 1 => {
                "give only one of append_if_not_found, prepend_if_not_found, insert_before_match \
                 and insert_after_match"
            }
            _ if [start, end].iter().any(|it| it.trim().is_empty() || it.contains('\n')) => {
                "a marker must be one line, and not an empty one"
            }
            _ if body.lines().rev().skip(1).any(is_marker)
                || find(last, end) != Some(last.len() - end.len()) =>
            {
                "the content has a marker in it, so the block would grow on every run"
            }
            _ => return Ok(()),
        }))
    }

    /// A marker may share its line with other text, but that can also be the name of another block.
    fn spans(&self, file: &TextFile) -> Result<Vec<Span>> {
        let (start, end) = (self.start(), self.end());
        let (mut spans, mut open, mut tail) = (Vec::new(), None::<Span>, String::new());
        for (at, line) in file.lines().enumerate() {
            let line = line?.text;
            let is_exact = line.trim() == start.trim();
            if let Some(column) =
                find(&line, end).filter(|_| open.is_some() && (!is_exact || start == end))
            {
                let is_another = self.places_given() > 0
                    && tail.contains(char::is_alphanumeric)
                    && line[column + end.len()..].trim() == tail;
                let span = open.take().filter(|_| !is_another);
                spans.extend(span.map(|span| Span { last: Some(at), ..span }));
            } else if let Some(column) = find(&line, start)
                && open.as_ref().is_none_or(|span| is_exact && !span.is_exact)
                && !(start.starts_with(char::is_alphanumeric)
                    && continues(line[..column].chars().rev()))
            {
                tail = line[column + start.len()..].trim().into();
                open = Some(Span { first: at, last: None, is_exact });
            }
        }
        spans.extend(open);
        if spans.iter().any(|span| span.is_exact) {
            spans.retain(|span| span.is_exact);
        }
        if spans.iter().any(|span| span.last.is_none()) {
            fail!("Unterminated marked block: {} ends before marker_end", file.path().display());
        }
        Ok(spans)
    }

    /// How many lines go before a new block.
    fn place(&self, file: &TextFile) -> Result<usize> {
        if self.prepend_if_not_found || self.append_if_not_found {
            return Ok(if self.prepend_if_not_found { 0 } else { usize::MAX });
        }
        if let Some(anchor) = self.insert_before_match.as_ref().or(self.insert_after_match.as_ref())
        {
            let pattern = Pattern::new(anchor, Flags::NONE)?;
            for (at, line) in file.lines().enumerate() {
                if pattern.is_found(&(line?.text + "\n"))? {
                    return Ok(at + usize::from(self.insert_after_match.is_some()));
                }
            }
        }
        fail!("Markers were not found in {}, nor a place to add them", file.path().display())
    }

    fn refill(&self, file: &TextFile, mut spans: &[Span], out: &mut Writer<'_>) -> Result<()> {
        for (at, line) in file.lines().enumerate() {
            let line = line?;
            match spans {
                [span, rest @ ..] if span.last == Some(at) => {
                    let column = find(&line.text, self.end()).unwrap_or_default();
                    self.write_content(out, &line.text[column..])?;
                    spans = rest;
                }
                [span, ..] if span.first < at => {}
                _ => out.keep(&line)?,
            }
        }
        Ok(())
    }

    fn body(&self, end: &str) -> String {
        let adds_newline = self.append_newline.unwrap_or(!self.content.ends_with('\n'));
        [self.content.as_str(), if adds_newline { "\n" } else { "" }, end].concat()
    }

    fn write_content(&self, out: &mut Writer<'_>, end: &str) -> io::Result<()> {
        out.add(&self.body(end))
    }
}
