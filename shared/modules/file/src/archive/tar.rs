//! Reads ustar, GNU and pax archives as a stream, within bounds that the `tar` crate does not set.

use std::cell::Cell;
use std::io::{self, Read};

use pinch_runtime::{Result, fail};
use tar::{Entry, EntryType};

use super::member::{Kind, Member, Visit, damaged, fill, path_from};
use super::sparse::{Expanded, Layout};
use crate::limits::{SPARSE_FILE_BYTES, TAR_HEADER_BYTES};

pub const BLOCK: u64 = 512;

/// Where a header has its type.
const TYPE_AT: usize = 156;

/// The crate's input. The crate holds a member's headers in memory whatever their size, and takes
/// the end of its input for the end of the archive.
struct Guarded<'a> {
    input: &'a mut dyn Read,
    /// What is left of the present member, and what the headers of the next may take.
    allowed: &'a Cell<u64>,
}

impl Read for Guarded<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.input.read(buffer)?;
        if count == 0 && !buffer.is_empty() {
            return Err(damaged("it is cut short"));
        }
        self.allowed.set(self.allowed.get().checked_sub(count as u64).ok_or_else(too_long)?);
        Ok(count)
    }
}

fn too_long() -> io::Error {
    io::Error::other(format!("it has an extended header of more than {TAR_HEADER_BYTES} bytes"))
}

pub fn each_member(input: &mut dyn Read, visit: Visit<'_>) -> Result<()> {
    // Beside the extended header there are its own block, the member's, and the last one's padding.
    let for_headers = TAR_HEADER_BYTES + 3 * BLOCK;
    let (mut first, allowed) = ([0; BLOCK as usize], Cell::new(for_headers));
    fill(input, &mut first)?;
    // A volume's label has no size, which the crate takes for damage.
    let first = if first[TYPE_AT] == b'V' && first[124] == 0 { &[][..] } else { &first[..] };
    let mut whole = first.chain(&mut *input);
    let mut archive = tar::Archive::new(Guarded { input: &mut whole, allowed: &allowed });
    for entry in archive.entries()? {
        let mut entry = entry.map_err(explain)?;
        let stored = match entry.header().entry_type() {
            EntryType::GNUSparse => entry.header().entry_size()?,
            _ => entry.size(),
        };
        allowed.set(stored.saturating_add(for_headers));
        visit_entry(&mut entry, visit)?;
    }
    // A compressed stream has its checksum at the very end.
    io::copy(input, &mut io::sink())?;
    Ok(())
}

/// The crate's own complaints quote the archive's bytes, and do not say what they are about.
fn explain(error: io::Error) -> io::Error {
    let text = error.to_string();
    let is_ours = error.kind() != io::ErrorKind::Other || text == too_long().to_string();
    if is_ours { error } else { damaged(&format!("{text:.200?}; is it a tar archive?")) }
}

fn visit_entry(entry: &mut Entry<'_, Guarded<'_>>, visit: Visit<'_>) -> Result<()> {
    let (flag, size) = (entry.header().entry_type().as_byte(), entry.size());
    // Global headers, such as the commit that `git archive` notes, and volume labels.
    if matches!(flag, b'g' | b'V') {
        return if size > TAR_HEADER_BYTES { Err(too_long().into()) } else { Ok(()) };
    }
    let mut path = path_from(&entry.path_bytes());
    let mut link = path_from(&entry.link_name_bytes().unwrap_or_default());
    let mut layout = Layout::default();
    let records = if flag == b'x' { None } else { entry.pax_extensions()? };
    for record in records.into_iter().flatten() {
        let Ok(record) = record else { continue };
        match (record.key_bytes(), record.value_bytes()) {
            (b"path", _) if layout.is_named => {}
            (b"path", name) => path = path_from(name),
            (b"linkpath", name) => link = path_from(name),
            (b"GNU.sparse.name", name) => (path, layout.is_named) = (path_from(name), true),
            (key, value) => layout.note(key, value)?,
        }
    }
    let kind = match flag {
        b'0' if path.as_os_str().as_encoded_bytes().ends_with(b"/") => Kind::Folder,
        b'0' | b'7' | b'S' => Kind::File,
        b'1' => Kind::HardLink(link),
        b'2' => Kind::Symlink(link),
        b'3' | b'4' | b'6' => Kind::Special,
        b'5' => Kind::Folder,
        _ => fail!("{path:?} is a tar member of type {:?}, which is not supported", flag as char),
    };
    let header = entry.header();
    // Members belong to whoever extracts them, so only root's may be set-user-ID or set-group-ID.
    let is_roots = matches!((header.uid(), header.gid()), (Ok(0), Ok(0)));
    let allowed = if is_roots || kind == Kind::Folder { 0o7777 } else { 0o1777 };
    let mode = header.mode().ok().map(|mode| mode & allowed);
    let mtime = header.mtime().ok().and_then(|time| time.try_into().ok());
    let sparse_size = layout.size.or((flag == b'S').then_some(size));
    if sparse_size.is_some_and(|size| size > SPARSE_FILE_BYTES) {
        fail!("{path:?} is a sparse file of more than {} GiB", SPARSE_FILE_BYTES >> 30);
    }
    let member = Member { path, kind, mode, mtime, sparse_size };
    match layout.size {
        Some(_) => visit(member, &mut Expanded::new(layout, entry)?),
        None => visit(member, entry),
    }
}
