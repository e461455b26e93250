//! Reads zip and zip64 archives by their central directory, one entry at a time.
//!
//! Offsets into records are those of PKWARE's APPNOTE.TXT, section 4.3.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::fs::FileExt;

use flate2::bufread::DeflateDecoder;
use pinch_runtime::{Result, fail};
use rustix::fs::FileType;

use super::member::{Exactly, Kind, Member, Visit, damaged, fill, little_endian, path_from};
use crate::text::Cursor;

const END_BYTES: usize = 22;
const LOCATOR_BYTES: usize = 20;
/// A 32-bit field with this value has its real one in a zip64 record.
const SEE_ZIP64: u64 = u32::MAX as u64;
const STORED: u64 = 0;
const DEFLATED: u64 = 8;
const MADE_ON_UNIX: u8 = 3;
/// Linux's `PATH_MAX`.
const LINK_BYTES: u64 = 4096;

struct Entry {
    name: Vec<u8>,
    method: u64,
    crc: u64,
    size: u64,
    packed_size: u64,
    offset: u64,
    /// With the file's type; zero if the archive was not made on Unix.
    mode: u32,
}

pub fn each_member(file: &File, visit: Visit<'_>) -> Result<()> {
    let (start, count) = find_directory(file)?;
    let mut directory = BufReader::new(Cursor::new(file, start));
    for _ in 0..count {
        visit_entry(file, &read_entry(&mut directory)?, visit)?;
    }
    Ok(())
}

/// Where the central directory starts, and how many entries it has.
fn find_directory(file: &File) -> io::Result<(u64, u64)> {
    let length = file.metadata()?.len();
    // The end record is followed by a comment of up to 64 KiB.
    let mut tail = vec![0; length.min((LOCATOR_BYTES + END_BYTES + 0xFFFF) as u64) as usize];
    let tail_start = length - tail.len() as u64;
    file.read_exact_at(&mut tail, tail_start)?;
    let at = tail.windows(END_BYTES).rposition(|record| record.starts_with(b"PK\x05\x06"));
    let at = at.ok_or_else(|| damaged("it is cut short, or is no zip archive"))?;
    match at.checked_sub(LOCATOR_BYTES).map(|start| &tail[start..at]) {
        Some(locator) if locator.starts_with(b"PK\x06\x07") => {
            let mut end = Cursor::new(file, little_endian(&locator[8..16]));
            let end: [u8; 56] = record(&mut end, b"PK\x06\x06")?;
            Ok((little_endian(&end[48..56]), little_endian(&end[32..40])))
        }
        _ => Ok((little_endian(&tail[at + 16..at + 20]), little_endian(&tail[at + 10..at + 12]))),
    }
}

fn record<const N: usize>(input: &mut dyn Read, signature: &[u8]) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    fill(input, &mut bytes)?;
    if bytes.starts_with(signature) { Ok(bytes) } else { Err(damaged("a zip record is wrong")) }
}

fn read_entry(directory: &mut dyn Read) -> Result<Entry> {
    let fixed: [u8; 46] = record(directory, b"PK\x01\x02")?;
    let field = |at: usize, length: usize| little_endian(&fixed[at..at + length]);
    let mut part = |length_at| -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; field(length_at, 2) as usize];
        fill(directory, &mut bytes)?;
        Ok(bytes)
    };
    let (name, extra, _comment) = (part(28)?, part(30)?, part(32)?);
    if field(8, 2) & 1 != 0 {
        fail!("{:?} is encrypted, and zip passwords are not supported", path_from(&name));
    }
    let mut wide = zip64_field(&extra).chunks_exact(8).map(little_endian);
    let mut widened = |at| match field(at, 4) {
        SEE_ZIP64 => wide.next().unwrap_or(SEE_ZIP64),
        number => number,
    };
    let (size, packed_size, offset) = (widened(24), widened(20), widened(42));
    let mode = if fixed[5] == MADE_ON_UNIX { field(40, 2) as u32 } else { 0 };
    Ok(Entry { name, method: field(10, 2), crc: field(16, 4), size, packed_size, offset, mode })
}

fn zip64_field(mut extra: &[u8]) -> &[u8] {
    while let Some((head, rest)) = extra.split_at_checked(4)
        && let Some((body, rest)) = rest.split_at_checked(little_endian(&head[2..]) as usize)
    {
        if little_endian(&head[..2]) == 1 {
            return body;
        }
        extra = rest;
    }
    &[]
}

fn visit_entry(file: &File, entry: &Entry, visit: Visit<'_>) -> Result<()> {
    let path = path_from(&entry.name);
    let local: [u8; 30] = record(&mut Cursor::new(file, entry.offset), b"PK\x03\x04")?;
    let start = entry.offset + 30 + little_endian(&local[26..28]) + little_endian(&local[28..30]);
    let mut packed = BufReader::new(Cursor::new(file, start).take(entry.packed_size));
    let input: &mut dyn Read = match entry.method {
        STORED => &mut packed,
        DEFLATED => &mut DeflateDecoder::new(&mut packed as &mut dyn BufRead),
        other => fail!("{path:?} is compressed by zip method {other}; only deflate is supported"),
    };
    let input = Exactly { input, left: entry.size };
    let mut contents = Checked { input, crc: crc32fast::Hasher::new(), wanted: entry.crc };
    let kind = if entry.name.ends_with(b"/") {
        Kind::Folder
    } else if FileType::from_raw_mode(entry.mode) == FileType::Symlink {
        let mut target = Vec::new();
        contents.by_ref().take(LINK_BYTES).read_to_end(&mut target)?;
        Kind::Symlink(path_from(&target))
    } else {
        Kind::File
    };
    let mode = Some(entry.mode & 0o1777).filter(|mode| *mode != 0);
    visit(Member { path, kind, mode, mtime: None, sparse_size: None }, &mut contents)
}

/// Fails at its end unless the contents have the checksum that the directory gives.
struct Checked<'a> {
    input: Exactly<'a>,
    crc: crc32fast::Hasher,
    wanted: u64,
}

impl Read for Checked<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.input.read(buffer)?;
        self.crc.update(&buffer[..count]);
        if self.input.left == 0 && u64::from(self.crc.clone().finalize()) != self.wanted {
            return Err(damaged("a member's checksum is wrong"));
        }
        Ok(count)
    }
}
