//! An open text file, which can be read any number of times.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use pinch_os::place::open_regular;
use pinch_runtime::{Doing, Result, fail};

use super::{Lines, bytes};
use crate::diff;
use crate::disk::path::found;
use crate::limits::{BUFFER_BYTES, WHOLE_FILE_BYTES};

pub(crate) const BOM: &str = "\u{feff}";

/// A text file. One that does not exist reads as empty, and is created when it is saved.
pub struct TextFile {
    pub(super) path: PathBuf,
    pub(super) file: Option<File>,
    pub(super) has_bom: bool,
    /// How the first line ends, and so how new lines do.
    pub(super) line_end: &'static str,
    is_binary: bool,
}

/// Reads from a position of its own, so that readers of one file do not disturb each other.
pub(crate) struct Cursor<'a> {
    file: Option<&'a File>,
    offset: u64,
}

#[cfg(feature = "states")]
impl<'a> Cursor<'a> {
    pub(crate) fn new(file: &'a File, offset: u64) -> Self {
        Self { file: Some(file), offset }
    }
}

impl Read for Cursor<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.file.map_or(Ok(0), |file| file.read_at(buffer, self.offset))?;
        self.offset += count as u64;
        Ok(count)
    }
}

impl TextFile {
    pub fn open(path: &Path) -> Result<Self> {
        let file = found(open_regular(path)).doing("read", path.display())?;
        let mut text =
            Self { path: path.into(), file, has_bom: false, line_end: "\n", is_binary: false };
        let head = text.head(BUFFER_BYTES)?;
        text.has_bom = head.starts_with(BOM.as_bytes());
        text.is_binary = diff::is_binary(&head);
        if head
            .split_inclusive(|byte| *byte == b'\n')
            .next()
            .is_some_and(|it| it.ends_with(b"\r\n"))
        {
            text.line_end = "\r\n";
        }
        Ok(text)
    }

    /// Opens a file that must be there, and be text.
    pub fn existing(path: &Path) -> Result<Self> {
        let file = Self::open(path)?;
        if !file.exists() {
            fail!("File not found: {}", path.display());
        }
        if file.is_binary {
            fail!("{} is a binary file, and cannot be edited as text", path.display());
        }
        Ok(file)
    }

    pub fn exists(&self) -> bool {
        self.file.is_some()
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Whether any line passes a test.
    pub fn any_line(&self, test: &mut dyn FnMut(&str) -> Result<bool>) -> Result<bool> {
        for line in self.lines() {
            if test(&line?.text)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub fn line_end(&self) -> &'static str {
        self.line_end
    }

    pub fn lines(&self) -> Lines<'_> {
        let start = if self.has_bom { BOM.len() } else { 0 };
        Lines::new(BufReader::with_capacity(BUFFER_BYTES, self.cursor(start)), &self.path)
    }

    /// All of the text, with its line ends as they are.
    pub fn raw_text(&self) -> Result<String> {
        let mut all = self.head(WHOLE_FILE_BYTES + 1)?;
        if all.len() > WHOLE_FILE_BYTES {
            let (path, most) = (self.path.display(), WHOLE_FILE_BYTES >> 20);
            fail!("{path} is larger than {most} MiB, the most that is worked on as a whole");
        }
        if self.has_bom && all.starts_with(BOM.as_bytes()) {
            all.drain(..BOM.len());
        }
        Ok(bytes::decode(all))
    }

    /// All of the text. If every line ends in CRLF they end in LF here, until they are saved.
    pub fn text(&self) -> Result<String> {
        let text = self.raw_text()?;
        Ok(if is_crlf(&text) { text.replace("\r\n", "\n") } else { text })
    }

    pub(super) fn cursor(&self, offset: usize) -> Cursor<'_> {
        Cursor { file: self.file.as_ref(), offset: offset as u64 }
    }

    pub(super) fn head(&self, most: usize) -> Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(most.min(BUFFER_BYTES));
        let read = self.cursor(0).take(most as u64).read_to_end(&mut bytes);
        read.doing("read", self.path.display())?;
        Ok(bytes)
    }
}

pub(super) fn is_crlf(text: &str) -> bool {
    text.contains("\r\n") && text.match_indices('\n').all(|(at, _)| text[..at].ends_with('\r'))
}
