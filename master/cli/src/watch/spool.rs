//! Keeps the returns that several agents are writing at once, in one nameless file.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

#[derive(Default)]
pub(super) struct Spool {
    file: Option<File>,
    length: u64,
}

/// Where one part of a return is.
pub(super) struct Extent {
    offset: u64,
    length: usize,
}

impl Spool {
    pub(super) fn keep(&mut self, bytes: &[u8]) -> io::Result<Extent> {
        let extent = Extent { offset: self.length, length: bytes.len() };
        self.file().and_then(|file| file.write_all_at(bytes, extent.offset)).map_err(blame)?;
        self.length += bytes.len() as u64;
        Ok(extent)
    }

    pub(super) fn read(&mut self, extent: &Extent) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; extent.length];
        self.file()
            .and_then(|file| file.read_exact_at(&mut bytes, extent.offset))
            .map_err(blame)?;
        Ok(bytes)
    }

    fn file(&mut self) -> io::Result<&File> {
        let file = self.file.take().map_or_else(tempfile::tempfile, Ok)?;
        Ok(self.file.insert(file))
    }
}

fn blame(error: io::Error) -> io::Error {
    let folder = std::env::temp_dir();
    io::Error::other(format!(
        "cannot keep followed output in {} (TMPDIR): {error}",
        folder.display()
    ))
}
