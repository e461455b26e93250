//! Reads ustar, GNU and pax archives as a stream.

use std::io::{self, Read};
use std::path::PathBuf;

use pinch_runtime::{Result, fail};

use super::member::{Exactly, Kind, Member, Visit, damaged, fill, path_from};
use crate::limits::TAR_HEADER_BYTES;

const BLOCK: usize = 512;

/// What extended headers say about the member after them.
#[derive(Default)]
struct Overrides {
    path: Option<PathBuf>,
    link: Option<PathBuf>,
    size: Option<u64>,
}

struct Header([u8; BLOCK]);

impl Header {
    /// `None` at the end of the archive.
    fn read(input: &mut dyn Read) -> io::Result<Option<Self>> {
        let mut block = [0; BLOCK];
        fill(input, &mut block)?;
        if block == [0; BLOCK] {
            return Ok(None);
        }
        let checksum = number(&block[148..156]);
        block[148..156].fill(b' ');
        if checksum != Some(block.iter().copied().map(u64::from).sum()) {
            return Err(damaged("a tar header is wrong, or this is no tar archive"));
        }
        Ok(Some(Self(block)))
    }

    fn path(&self) -> PathBuf {
        let name = until_nul(&self.0[..100]);
        // GNU's older format keeps other things where POSIX has the prefix.
        match (&self.0[257..263], until_nul(&self.0[345..500])) {
            (b"ustar\0", prefix @ [_, ..]) => path_from(&[prefix, b"/", name].concat()),
            _ => path_from(name),
        }
    }

    fn size(&self) -> io::Result<u64> {
        number(&self.0[124..136]).ok_or_else(|| damaged("a member's size is no number"))
    }

    fn flag(&self) -> u8 {
        self.0[156]
    }

    fn member(&self, overrides: Overrides) -> Result<Member> {
        let path = overrides.path.unwrap_or_else(|| self.path());
        let link = overrides.link.unwrap_or_else(|| path_from(until_nul(&self.0[157..257])));
        let kind = match self.flag() {
            0 | b'0' if path.as_os_str().as_encoded_bytes().ends_with(b"/") => Kind::Folder,
            0 | b'0' | b'7' => Kind::File,
            b'1' => Kind::HardLink(link),
            b'2' => Kind::Symlink(link),
            b'3' | b'4' | b'6' => Kind::Special,
            b'5' => Kind::Folder,
            other => {
                fail!(
                    "{path:?} is a tar member of type {:?}, which is not supported",
                    other as char
                )
            }
        };
        // Members belong to whoever extracts them, so only root's may be set-user-ID or
        // set-group-ID.
        let is_roots = number(&self.0[108..116]) == Some(0) && number(&self.0[116..124]) == Some(0);
        let allowed = if is_roots || kind == Kind::Folder { 0o7777 } else { 0o1777 };
        let mode = number(&self.0[100..108]).map(|mode| (mode & allowed) as u32);
        let mtime = number(&self.0[136..148]).and_then(|time| time.try_into().ok());
        Ok(Member { path, kind, mode, mtime })
    }
}

pub fn each_member(input: &mut dyn Read, visit: Visit<'_>) -> Result<()> {
    let mut overrides = Overrides::default();
    while let Some(header) = Header::read(input)? {
        let mut size = header.size()?;
        match header.flag() {
            b'L' => overrides.path = Some(path_from(until_nul(&extension(input, size)?))),
            b'K' => overrides.link = Some(path_from(until_nul(&extension(input, size)?))),
            b'x' => read_pax(&extension(input, size)?, &mut overrides)?,
            // Global headers, such as the commit that `git archive` notes, and volume labels.
            b'g' | b'V' => drop(extension(input, size)?),
            _ => {
                size = overrides.size.unwrap_or(size);
                let member = header.member(std::mem::take(&mut overrides))?;
                if member.kind != Kind::File {
                    size = 0;
                }
                let mut contents = Exactly { input, left: size };
                visit(member, &mut contents)?;
                io::copy(&mut contents, &mut io::sink())?;
            }
        }
        let padding = (size.wrapping_neg() % BLOCK as u64) as usize;
        fill(input, &mut [0; BLOCK][..padding])?;
    }
    // A compressed stream has its checksum at the very end.
    io::copy(input, &mut io::sink())?;
    Ok(())
}

fn extension(input: &mut dyn Read, size: u64) -> Result<Vec<u8>> {
    if size > TAR_HEADER_BYTES {
        fail!("the archive has an extended header of more than {TAR_HEADER_BYTES} bytes");
    }
    let mut bytes = vec![0; size as usize];
    fill(input, &mut bytes)?;
    Ok(bytes)
}

/// Each record is `LENGTH KEY=VALUE\n`, where the length counts all of it.
fn read_pax(mut records: &[u8], overrides: &mut Overrides) -> Result<()> {
    let wrong = || damaged("an extended header is wrong");
    let decimal = |digits: &[u8]| str::from_utf8(digits).ok()?.parse::<u64>().ok();
    while !records.is_empty() {
        let (length, _) = split_at_byte(records, b' ').ok_or_else(wrong)?;
        let length = decimal(length).and_then(|it| it.try_into().ok()).ok_or_else(wrong)?;
        let record;
        (record, records) = records.split_at_checked(length).ok_or_else(wrong)?;
        let (_, entry) = split_at_byte(record, b' ').ok_or_else(wrong)?;
        match entry.strip_suffix(b"\n").and_then(|it| split_at_byte(it, b'=')).ok_or_else(wrong)? {
            (b"path", path) => overrides.path = Some(path_from(path)),
            (b"linkpath", path) => overrides.link = Some(path_from(path)),
            (b"size", size) => overrides.size = Some(decimal(size).ok_or_else(wrong)?),
            (key, _) if key.starts_with(b"GNU.sparse.") => {
                fail!("the archive has a sparse file; create it again without --sparse")
            }
            _ => {}
        }
    }
    Ok(())
}

fn split_at_byte(bytes: &[u8], separator: u8) -> Option<(&[u8], &[u8])> {
    let at = bytes.iter().position(|byte| *byte == separator)?;
    Some((&bytes[..at], &bytes[at + 1..]))
}

fn until_nul(field: &[u8]) -> &[u8] {
    split_at_byte(field, 0).map_or(field, |(text, _)| text)
}

/// Octal text, or for a number too large for that, big-endian bytes after a marker.
fn number(field: &[u8]) -> Option<u64> {
    if let [0x80, bytes @ ..] = field {
        let push = |number: u64, byte: &u8| Some(number.checked_mul(256)? | u64::from(*byte));
        return bytes.iter().try_fold(0, push);
    }
    match str::from_utf8(until_nul(field)).ok()?.trim() {
        "" => Some(0),
        digits => u64::from_str_radix(digits, 8).ok(),
    }
}
