//! Saves an edit. It is first tried against the file, so one that changes nothing writes nothing.

use std::io::{self, BufRead, BufReader, BufWriter, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use pinch_runtime::{Doing, Result, fail};

use super::file::{BOM, Cursor, is_crlf};
use super::{TextFile, Writer};
use crate::diff;
use crate::disk::path::follow;
use crate::disk::replace::{Access, Draft};
use crate::limits::{BUFFER_BYTES, DIFF_INPUT_BYTES};

/// How an edit is saved.
#[derive(Clone, Debug, Default)]
pub struct Save {
    /// Only report the change.
    pub dry_run: bool,
    /// Keep the old file under its name with this added.
    pub backup: Option<String>,
    /// The mode if the file is new; otherwise the umask decides.
    pub new_mode: Option<u32>,
}

impl Save {
    pub fn unless(dry_run: bool) -> Self {
        Self { dry_run, ..Self::default() }
    }
}

/// Compares what is written with the old file, and keeps enough of it for a diff.
struct Trial<'a> {
    old: BufReader<Cursor<'a>>,
    differs: bool,
    head: Vec<u8>,
}

impl Write for Trial<'_> {
    fn write(&mut self, mut new: &[u8]) -> io::Result<usize> {
        if !self.differs && !new.is_empty() {
            let old = self.old.fill_buf()?;
            let shared = old.len().min(new.len());
            self.differs = shared == 0 || old[..shared] != new[..shared];
            if !self.differs {
                new = &new[..shared];
                self.old.consume(shared);
            }
        }
        let room = DIFF_INPUT_BYTES + 1 - self.head.len();
        self.head.extend(&new[..new.len().min(room)]);
        Ok(new.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Writes the whole of the new text. It is called once to try the edit and again to save it.
type Edit<'a> = &'a dyn Fn(&mut Writer<'_>) -> Result<()>;

impl TextFile {
    /// Replaces the file with an edit of [`text`](Self::text), as [`edit`](Self::edit) does.
    pub fn save(&self, text: &str, how: &Save) -> Result<Option<String>> {
        if self.line_end == "\r\n" && is_crlf(&self.raw_text()?) {
            return self.save_raw(&text.replace("\r\n", "\n").replace('\n', "\r\n"), how);
        }
        self.save_raw(text, how)
    }

    /// Replaces the file with an edit of [`raw_text`](Self::raw_text).
    pub fn save_raw(&self, text: &str, how: &Save) -> Result<Option<String>> {
        self.edit(how, &|out| Ok(out.put(text, "")?))
    }

    /// Replaces the file atomically, keeping its owner, mode and attributes. Returns the diff, or
    /// `None` if the text is the same and nothing was written.
    pub fn edit(&self, how: &Save, edit: Edit<'_>) -> Result<Option<String>> {
        let old = BufReader::with_capacity(BUFFER_BYTES, self.cursor(0));
        let mut trial = Trial { old, differs: false, head: Vec::new() };
        self.write(&mut trial, edit)?;
        if !trial.differs && trial.old.fill_buf()?.is_empty() {
            return Ok(None);
        }
        let diff = diff::describe(&self.head(DIFF_INPUT_BYTES + 1)?, &trial.head);
        let path = self.target()?;
        if !how.dry_run {
            let mut draft = Draft::new(&path)?;
            let mut buffered = BufWriter::with_capacity(BUFFER_BYTES, draft.file());
            self.write(&mut buffered, edit).doing("write", self.path.display())?;
            drop(buffered);
            self.back_up(&path, how)?;
            let mode = how.new_mode.filter(|_| !self.exists());
            draft.commit(Access { mode, ..Access::default() })?;
        }
        Ok(Some(diff))
    }

    /// Where any links lead. The text of one file must not be saved as another's.
    fn target(&self) -> Result<PathBuf> {
        let (path, there) = follow(&self.path)?;
        let read = self.file.as_ref().map(|file| file.metadata()).transpose()?;
        if read.is_some_and(|read| there.is_none_or(|there| there.uid() != read.uid())) {
            fail!("{} was removed or got another owner while it was edited", self.path.display());
        }
        Ok(path)
    }

    fn write(&self, sink: &mut dyn Write, edit: Edit<'_>) -> Result<()> {
        if self.has_bom {
            sink.write_all(BOM.as_bytes())?;
        }
        edit(&mut Writer::new(sink, self.line_end))?;
        Ok(sink.flush()?)
    }

    fn back_up(&self, path: &Path, how: &Save) -> Result<()> {
        let (Some(suffix), Some(file)) = (&how.backup, &self.file) else { return Ok(()) };
        let mut path = path.as_os_str().to_owned();
        path.push(suffix);
        let path = PathBuf::from(path);
        let mut draft = Draft::new(&path)?;
        io::copy(&mut &*file, draft.file()).doing("write", path.display())?;
        draft.commit(Access::of(&file.metadata()?))
    }
}
