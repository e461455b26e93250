//! Holds a command's stderr until its stdout, which streams, has ended.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::PathBuf;

use pinch_runtime::TextStream;
use pinch_runtime::limits::TAIL_BYTES;
use rustix::fs::{Mode, OFlags};

use crate::limits::{HELD_FILE_BYTES, HELD_MEMORY_BYTES};

/// The head in memory, the middle in a file, and the tail of whatever fits in neither.
pub struct Held {
    head: Vec<u8>,
    folder: PathBuf,
    file: Option<File>,
    in_file: u64,
    tail: VecDeque<u8>,
    dropped: u64,
}

impl Held {
    pub fn new(folder: PathBuf) -> Self {
        Self { head: Vec::new(), folder, file: None, in_file: 0, tail: VecDeque::new(), dropped: 0 }
    }

    pub fn release(mut self, to: &mut TextStream<'_>) -> io::Result<()> {
        to.write_all(&self.head)?;
        if let Some(mut file) = self.file {
            file.rewind()?;
            io::copy(&mut file.take(self.in_file), to)?;
        }
        if self.dropped > 0 {
            to.skip(self.dropped);
        }
        to.write_all(self.tail.make_contiguous())
    }

    fn spill(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let file = match &mut self.file {
            Some(file) => file,
            none => {
                pinch_os::durable::private_folder(&self.folder)?;
                let flags = OFlags::TMPFILE | OFlags::RDWR | OFlags::CLOEXEC;
                none.insert(rustix::fs::open(&self.folder, flags, Mode::RUSR | Mode::WUSR)?.into())
            }
        };
        let room = (HELD_FILE_BYTES - self.in_file).min(bytes.len() as u64);
        let written = file.write(&bytes[..room as usize])?;
        self.in_file += written as u64;
        Ok(written)
    }
}

impl Write for Held {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let room = HELD_MEMORY_BYTES - self.head.len();
        if room > 0 {
            return self.head.write(&bytes[..room.min(bytes.len())]);
        }
        if self.tail.is_empty()
            && let Ok(written @ 1..) = self.spill(bytes)
        {
            return Ok(written);
        }
        self.tail.extend(bytes);
        let excess = self.tail.len().saturating_sub(TAIL_BYTES);
        self.tail.drain(..excess);
        self.dropped += excess as u64;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use pinch_runtime::Collector;

    use super::*;

    #[test]
    fn without_a_disk_the_head_and_tail_are_kept() {
        let mut held = Held::new("/dev/null/cache".into());
        held.write_all(&vec![b'x'; HELD_MEMORY_BYTES + TAIL_BYTES]).unwrap();
        held.write_all(b"end").unwrap();
        let mut collector = Collector::default();
        let mut text = TextStream::new(&mut collector);
        held.release(&mut text).unwrap();
        text.finish().unwrap();
        let text = collector.finish().unwrap().value.to_string();
        let (head, tail) = text.split_once("\n[pinch: 3 bytes of output dropped]\n").unwrap();
        assert!(
            head.len() == HELD_MEMORY_BYTES && tail.len() == TAIL_BYTES && tail.ends_with("end")
        );
    }

    #[test]
    fn the_file_stops_at_its_limit() {
        let folder = tempfile::tempdir().unwrap();
        let mut held = Held::new(folder.path().into());
        held.in_file = HELD_FILE_BYTES - 2;
        held.write_all(&vec![0; HELD_MEMORY_BYTES + 5]).unwrap();
        assert_eq!((held.in_file, held.tail.len()), (HELD_FILE_BYTES, 3));
    }
}
