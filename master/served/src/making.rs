//! Keeps a file, and finds the smallest form in which to send it. All of this takes long.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::FileExt;

use pinch_delta::{Contents, Effort, NO_BASE, deflated_length, encode, resume_point};
use pinch_roots::{Digest, Hasher};
use pinch_value::Value;

use crate::Subject;
use crate::folder::{Folder, Name};
use crate::limits::HUGE_BYTES;

/// A delta's file begins with the hash of the rest.
const HEAD_BYTES: u64 = 32;

const PIECE_BYTES: u64 = 64 * 1024;

/// How many pieces of a file are compressed, to tell whether all of it is worth that.
const SAMPLES: u64 = 16;

/// A delta's file, open.
pub(crate) struct Delta {
    pub file: File,
    base: Option<Digest>,
    hash: Digest,
    /// With its head.
    length: u64,
}

impl Contents for Delta {
    fn fill(&self, into: &mut [u8], offset: u64) -> io::Result<()> {
        self.file.fill(into, HEAD_BYTES + offset)
    }
}

impl Delta {
    pub fn open(folder: &Folder, name: Name) -> io::Result<Self> {
        let (file, mut hash) = (folder.open(name)?, Digest::default());
        file.fill(&mut hash.0, 0)?;
        let base = if let Name::Delta(_, base) = name { base } else { None };
        Ok(Self { length: file.metadata()?.len(), file, base, hash })
    }

    /// Another master, or this one later, may make other bytes for the same two files.
    pub fn tag(&self) -> Value {
        self.hash.version()
    }

    /// The answer to a device that has the first `had` bytes of the file.
    pub fn describe(&self, had: u64) -> io::Result<Value> {
        let from = HEAD_BYTES + resume_point(self, self.length - HEAD_BYTES, had)?;
        Ok(Value::List(vec![self.base.into(), self.tag(), from.into(), self.length.into()]))
    }

    fn is_sound(&mut self) -> bool {
        let rest = self.file.seek(SeekFrom::Start(HEAD_BYTES));
        rest.and_then(|_| Digest::of_reader(&mut self.file)).is_ok_and(|it| it == self.hash)
    }
}

/// Reads a subject from its start, and hashes it.
struct Reading<'a> {
    subject: &'a Subject,
    offset: u64,
    hasher: Hasher,
}

impl Read for Reading<'_> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let length = (self.subject.size - self.offset).min(into.len() as u64) as usize;
        self.subject.contents.fill(&mut into[..length], self.offset)?;
        self.hasher.update(&into[..length]);
        self.offset += length as u64;
        Ok(length)
    }
}

/// Writes a delta's file, and gives up with `QuotaExceeded` when it is too long to be of use.
struct Writing<'a> {
    file: &'a File,
    room: u64,
    hasher: Hasher,
}

impl Write for Writing<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.room = self.room.checked_sub(bytes.len() as u64).ok_or(ErrorKind::QuotaExceeded)?;
        self.hasher.update(bytes);
        self.file.write_all(bytes).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Copies the file, and gives its proof.
pub(crate) fn keep(folder: &Folder, subject: &Subject) -> io::Result<Digest> {
    let mut new = folder.begin(subject.size)?;
    let mut reading = Reading { subject, offset: 0, hasher: Hasher::for_proof() };
    io::copy(&mut io::BufReader::with_capacity(PIECE_BYTES as usize, &mut reading), new.file())?;
    let proof = reading.hasher.finish();
    folder.add(new, Name::Base(proof)).map(|()| proof)
}

/// The delta from `base` or the file compressed, whichever is smaller. `None` if neither is
/// smaller than the file.
pub(crate) fn smallest(
    folder: &Folder,
    subject: &Subject,
    base: Option<Digest>,
) -> io::Result<Option<Name>> {
    let (mut best, mut most) = (None, (subject.size - subject.size / 50).min(folder.largest()));
    if let Some(length) = base.map(|_| provide(folder, subject, base, most)).transpose()?.flatten()
    {
        (best, most) = (Some(Name::Delta(subject.id, base)), length);
    }
    // Deflate leaves a thousandth at least. Samples are too short to show all that it can do.
    let is_worth_trying = most > subject.size / 1000 && {
        let expected = expected_length(subject)?;
        expected < subject.size - subject.size / 50
            && (subject.size <= HUGE_BYTES || expected / 4 < most)
    };
    if is_worth_trying && provide(folder, subject, None, most)?.is_some() {
        best = Some(Name::Delta(subject.id, None));
    }
    Ok(best)
}

/// What the file will come to when it is compressed, to judge by samples.
fn expected_length(subject: &Subject) -> io::Result<u64> {
    let (mut piece, mut expected) = (Vec::new(), 0);
    let stride = subject.size.div_ceil(SAMPLES).max(PIECE_BYTES);
    for start in (0..subject.size).step_by(stride as usize) {
        let share = stride.min(subject.size - start);
        piece.resize(share.min(PIECE_BYTES) as usize, 0);
        // From the middle of its share, since files tend to begin with a header.
        subject.contents.fill(&mut piece, start + (share - share.min(PIECE_BYTES)) / 2)?;
        expected += deflated_length(&piece) as u64 * share / piece.len() as u64;
    }
    Ok(expected)
}

/// Finds or makes one delta, and gives its length if that is at most `most`.
fn provide(
    folder: &Folder,
    subject: &Subject,
    base: Option<Digest>,
    most: u64,
) -> io::Result<Option<u64>> {
    let name = Name::Delta(subject.id, base);
    if let Ok(mut made) = Delta::open(folder, name)
        && made.is_sound()
    {
        return Ok(Some(made.length - HEAD_BYTES).filter(|length| *length <= most));
    }
    folder.remove(name);
    let old = match base.map(|proof| sound_base(folder, proof)) {
        Some(None) => return Ok(None),
        old => old.flatten(),
    };
    let (contents, length): (&dyn Contents, _) = match &old {
        Some((file, length)) => (file, *length),
        None => (&NO_BASE, 0),
    };
    let mut new = folder.begin(most)?;
    new.file().seek(SeekFrom::Start(HEAD_BYTES))?;
    let mut reading = Reading { subject, offset: 0, hasher: Hasher::default() };
    let mut writing = Writing { file: new.file(), room: most, hasher: Hasher::default() };
    let effort = if subject.size > HUGE_BYTES { Effort::Quick } else { Effort::Thorough };
    match encode(contents, length, &mut reading, effort, &mut writing) {
        Err(error) if error.kind() == ErrorKind::QuotaExceeded => return Ok(None),
        encoded => encoded?,
    }
    if reading.hasher.finish() != subject.id {
        return Err(io::Error::other("it has changed meanwhile"));
    }
    let length = most - writing.room;
    writing.file.write_all_at(&writing.hasher.finish().0, 0)?;
    folder.add(new, name).map(|()| Some(length))
}

/// A kept file and its length. One that is damaged is removed.
fn sound_base(folder: &Folder, proof: Digest) -> Option<(File, u64)> {
    let (mut file, mut hasher) = (folder.open(Name::Base(proof)).ok()?, Hasher::for_proof());
    let length = hasher.read_all(&mut file).ok().filter(|_| hasher.finish() == proof);
    if length.is_none() {
        log::warn!("a kept copy of a served file is damaged, and is dropped");
        folder.remove(Name::Base(proof));
    }
    Some((file, length?))
}
