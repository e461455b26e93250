//! Logs what a path is, before it changes.

use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use pinch_os::changes::Change;

use crate::disk::{Entry, Kind};
use crate::limits::FOLDER_DEPTH;
use crate::log::Log;
use crate::record::{Record, Was};

/// The rank of a lasting change that is part of a step.
const NO_STEP: u32 = u32::MAX;

/// Whether the path is one of pinch's temporary files, or is in a temporary folder.
fn is_temporary(path: &Path) -> bool {
    path.iter().filter_map(|name| name.as_bytes().strip_prefix(b".pinch-")).any(|rest| {
        matches!(rest, [b'0'..=b'9', ..] | b"unpack" | b"localtime") || rest.ends_with(b".part")
    })
}

impl Log {
    /// When this returns, the change can be undone whatever becomes of it.
    pub fn before(&mut self, path: &Path, change: Change<'_>) -> io::Result<()> {
        if self.add_inverse(path, change)? {
            self.disk.sync(&self.folder())?;
        }
        self.sync()
    }

    /// Says whether files have been kept, whose names must be durable before the records are.
    fn add_inverse(&mut self, path: &Path, change: Change<'_>) -> io::Result<bool> {
        let (path, entry) = self.disk.look(path)?;
        let is_own = change == Change::Note || is_temporary(&path);
        let is_kernels = path.starts_with("/proc") || path.starts_with("/sys");
        let mut has_kept_files = false;
        match (change, entry) {
            (Change::Unknown, _) => self.add_lasting(&path),
            (Change::Names(paths), _) => {
                for path in paths {
                    has_kept_files |= self.add_inverse(path, Change::Name)?;
                }
            }
            (Change::Move(_), None) => {}
            (Change::Move(to), Some(entry)) => {
                has_kept_files = self.add_inverse(to, Change::Name)?;
                // A temporary file need not go back, so the old one can take its place in one step.
                if is_own && entry.kind != Kind::Folder {
                    return Ok(has_kept_files);
                }
                let (to, _) = self.disk.look(to)?;
                self.add_path(&to, Was::At(path.as_os_str().as_bytes().into()), is_temporary(&to))?;
            }
            (_, None) => self.add_path(&path, Was::Absent, is_own)?,
            (Change::Access | Change::Times, Some(mut entry)) => {
                entry.access.modified.take_if(|_| change == Change::Access);
                self.add_path(&path, Was::Access(entry), is_own)?;
            }
            (Change::Contents | Change::Growth, Some(entry))
                if is_kernels || entry.kind != Kind::File =>
            {
                self.add_lasting(&path);
            }
            (Change::Growth, Some(entry)) => {
                self.add_path(&path, Was::Length(entry.size), is_own)?
            }
            (_, Some(entry)) => {
                has_kept_files = true;
                self.keep(&path, entry, change != Change::Contents, is_own, 0)?;
            }
        }
        Ok(has_kept_files)
    }

    fn add_path(&mut self, path: &Path, was: Was, is_own: bool) -> io::Result<()> {
        self.check_room()?;
        self.add(&Record::Path { path: path.as_os_str().as_bytes().into(), was, is_own });
        Ok(())
    }

    fn add_lasting(&mut self, path: &Path) {
        self.add(&Record::Lasting { rank: NO_STEP, what: path.display().to_string() });
    }

    /// Keeps a path with all that is beneath it. A file that only loses its name is kept by
    /// giving it another, which takes no room and no time.
    fn keep(
        &mut self,
        path: &Path,
        entry: Entry,
        stays_whole: bool,
        is_own: bool,
        depth: usize,
    ) -> io::Result<()> {
        let mut is_same = false;
        match entry.kind {
            Kind::Link(_) => {}
            Kind::Folder if depth == FOLDER_DEPTH => {
                return Err(io::Error::other("it is too deep"));
            }
            Kind::Folder => {
                // Read backwards: the folder is made, then filled, and only then gets its own mode.
                self.add_path(path, Was::Access(entry.clone()), true)?;
                for inner in self.disk.list(path)? {
                    if let (real, Some(entry)) = self.disk.look(&inner)?
                        && real == inner
                    {
                        self.keep(&inner, entry, stays_whole, is_own, depth + 1)?;
                    }
                }
            }
            Kind::File | Kind::Special => {
                let kept = self.kept_file(self.next_offset());
                self.disk.remove(&kept)?;
                is_same = stays_whole && self.disk.add_name(path, &kept).is_ok();
                if !is_same && entry.kind == Kind::Special {
                    self.add_lasting(path);
                    return Ok(());
                } else if !is_same {
                    let copied = self.disk.copy(path, &kept, None);
                    let synced = copied.and_then(|()| self.disk.sync(&kept));
                    synced.inspect_err(|_| drop(self.disk.remove(&kept)))?;
                }
            }
        }
        self.add_path(path, Was::There { entry, is_same }, is_own)
    }
}
