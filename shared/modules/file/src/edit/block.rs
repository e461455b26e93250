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

impl Block {
    pub fn apply(&self, file: &TextFile, how: &Save) -> Result<Option<String>> {
        let anchors = [&self.insert_before_match, &self.insert_after_match].map(Option::is_some);
        let places =
            anchors.into_iter().chain([self.append_if_not_found, self.prepend_if_not_found]);
        if places.filter(|given| *given).count() > 1 {
            return Err(Error::invalid(
                "give only one of append_if_not_found, prepend_if_not_found, insert_before_match \
                 and insert_after_match",
            ));
        }
        if self.marker_start.is_empty() || self.marker_end.is_empty() {
            return Err(Error::invalid("a marker cannot be empty"));
        }
        if file.any_line(&mut |line| Ok(line.contains(&self.marker_start)))? {
            return file.edit(how, &|out| self.refill(file, out));
        }
        let place = self.place(file)?;
        file.edit(how, &|out| {
            let mut lines = file.lines();
            for line in lines.by_ref().take(place) {
                out.keep(&line?)?;
            }
            out.add(&self.marker_start)?;
            self.write_content(out, &self.marker_end)?;
            out.keep_all(lines)
        })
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

    fn refill(&self, file: &TextFile, out: &mut Writer<'_>) -> Result<()> {
        let mut inside = false;
        for line in file.lines() {
            let line = line?;
            if !inside {
                inside = line.text.contains(&self.marker_start);
                out.keep(&line)?;
            } else if let Some(at) = line.text.find(&self.marker_end) {
                inside = false;
                self.write_content(out, &line.text[at..])?;
            }
        }
        if inside {
            fail!("Unterminated marked block: {} ends before marker_end", file.path().display());
        }
        Ok(())
    }

    fn write_content(&self, out: &mut Writer<'_>, end: &str) -> io::Result<()> {
        let adds_newline = self.append_newline.unwrap_or(!self.content.ends_with('\n'));
        out.add(&[self.content.as_str(), if adds_newline { "\n" } else { "" }, end].concat())
    }
}
