//! Reads the files and folders that `pinch-cp` pulls.
//!
//! A path that is asked for is followed as `pinch_os::place` allows. Within a folder no link is
//! followed, and each name is opened from its open folder.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, PipeWriter, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use pinch_os::place::{Follow, Place};
use pinch_session::limits::{PIECE_BYTES, PULLED_DEPTH};
use pinch_session::pull::{Entry, Named};
use pinch_session::record::Exit;
use rustix::fs::{AtFlags, Dir, FileType, Mode, OFlags, openat, readlinkat, statat};

use super::broken;

pub fn send(paths: &[Vec<u8>], out: PipeWriter) -> Exit {
    let mut sender = Sender { out, piece: vec![0; PIECE_BYTES] };
    for path in paths {
        let path = Path::new(OsStr::from_bytes(path));
        let name = path.file_name().unwrap_or_default().as_bytes();
        let sent = Place::new(path, Follow::ToRead).and_then(|place| match &place.found {
            Some(found) if !found.is_file() && !found.is_dir() => Err(special()),
            _ => sender.send(place.open(OFlags::RDONLY, 0)?, name, path, 0),
        });
        if let Err(error) = sender.report(sent, path) {
            return broken(error);
        }
    }
    Exit::with(0)
}

fn special() -> io::Error {
    io::Error::other("it is not a regular file, a folder or a link")
}

struct Sender {
    out: PipeWriter,
    piece: Vec<u8>,
}

impl Sender {
    fn say(&mut self, entry: Entry) -> io::Result<()> {
        let mut bytes = Vec::new();
        entry.write(&mut bytes);
        self.out.write_all(&bytes)
    }

    /// Fails only if nothing more can be sent.
    fn report(&mut self, sent: io::Result<()>, path: &Path) -> io::Result<()> {
        sent.or_else(|error| self.say(Entry::Problem(format!("{}: {error}", path.display()))))
    }

    fn send(&mut self, mut file: File, name: &[u8], path: &Path, depth: usize) -> io::Result<()> {
        let found = file.metadata()?;
        let modified = pinch_os::file_time::modified(&found).tv_sec;
        let named = Named { name: name.into(), mode: found.mode(), modified };
        if found.is_file() {
            self.say(Entry::File(named))?;
            // A log may grow faster than the link. What is in /proc has no size to go by.
            let mut left = if found.len() == 0 { u64::MAX } else { found.len() };
            while let room @ 1.. = left.min(PIECE_BYTES as u64) as usize
                && let length @ 1.. = file.read(&mut self.piece[..room])?
            {
                self.say(Entry::Bytes(length as u32))?;
                self.out.write_all(&self.piece[..length])?;
                left -= length as u64;
            }
        } else if !found.is_dir() {
            return Err(special());
        } else if depth == PULLED_DEPTH {
            return Err(io::Error::other("it is nested too deep"));
        } else {
            let mut entries = Dir::read_from(&file)?;
            self.say(Entry::Folder(named))?;
            while let Some(entry) = entries.read() {
                let entry = entry.map(|entry| entry.file_name().to_bytes().to_vec());
                match entry.as_deref() {
                    Ok(b"." | b"..") => {}
                    Ok(name) => {
                        let path = path.join(OsStr::from_bytes(name));
                        let sent = self.send_from(&file, name, &path, depth + 1);
                        self.report(sent, &path)?;
                    }
                    Err(error) => self.report(Err((*error).into()), path)?,
                }
            }
        }
        self.say(Entry::Close)
    }

    fn send_from(
        &mut self,
        folder: &File,
        name: &[u8],
        path: &Path,
        depth: usize,
    ) -> io::Result<()> {
        match FileType::from_raw_mode(statat(folder, name, AtFlags::SYMLINK_NOFOLLOW)?.st_mode) {
            FileType::Symlink => {
                let target = readlinkat(folder, name, Vec::new())?.into_bytes();
                self.say(Entry::Link { name: name.into(), target })
            }
            FileType::RegularFile | FileType::Directory => {
                let flags = OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
                self.send(openat(folder, name, flags, Mode::empty())?.into(), name, path, depth)
            }
            _ => Err(special()),
        }
    }
}
