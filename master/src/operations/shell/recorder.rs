//! Writes what a session shows as an asciicast, version 2. All of it blocks.
//!
//! After a cut the device sends again what the client lacks, which may be recorded already. So a
//! note beside the cast says how far the cast has got, also to the next master.

use std::io::{self, ErrorKind};
use std::time::Duration;

use pinch_session::record::{Channel, Size};
use pinch_value::json::{self, Style};
use pinch_value::{Map, Value};

use super::casts::{Cast, Place};

pub(super) enum Shown {
    Bytes { channel: Channel, offset: u64, bytes: Vec<u8> },
    Size(Size),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Progress {
    /// Of the cast, up to its last whole line.
    pub length: u64,
    offsets: [u64; 2],
    /// The start of a character whose end has not come.
    unfinished: [Vec<u8>; 2],
    is_broken: bool,
}

impl Progress {
    /// Of a cast that has this length and no note.
    pub fn unknown(length: u64) -> Self {
        Self { length, is_broken: length > 0, ..Self::default() }
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        // No byte of an unfinished character is zero.
        let number =
            |it: &Vec<u8>| it.iter().fold(0, |number, byte| number << 8 | u64::from(*byte));
        let ([main, errors], [first, second]) =
            (self.offsets, self.unfinished.each_ref().map(number));
        [self.length, main, errors, first, second, self.is_broken.into()]
            .map(u64::to_be_bytes)
            .concat()
    }

    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let [length, main, errors, first, second, is_broken] = bytes.as_chunks::<8>().0 else {
            return None;
        };
        Some(Self {
            length: u64::from_be_bytes(*length),
            offsets: [*main, *errors].map(u64::from_be_bytes),
            unfinished: [first, second].map(|it| it.iter().copied().filter(|it| *it > 0).collect()),
            is_broken: *is_broken != [0; 8],
        })
    }

    /// The text of the bytes that are new.
    fn advance(&mut self, channel: Channel, offset: u64, bytes: &[u8]) -> String {
        let (reached, unfinished) =
            (&mut self.offsets[channel as usize], &mut self.unfinished[channel as usize]);
        let known = usize::try_from(reached.saturating_sub(offset)).unwrap_or(usize::MAX);
        self.is_broken |= offset > *reached;
        *reached = (*reached).max(offset + bytes.len() as u64);
        unfinished.extend(bytes.get(known..).unwrap_or_default());
        let last = unfinished.utf8_chunks().last().map_or(&[][..], |chunk| chunk.invalid());
        let is_cut = str::from_utf8(last).is_err_and(|error| error.error_len().is_none());
        let whole = unfinished.len() - if is_cut { last.len() } else { 0 };
        String::from_utf8_lossy(unfinished.drain(..whole).as_slice()).into_owned()
    }
}

pub(super) struct Recorder {
    place: Place,
    header: Map,
    /// Without a terminal, nothing turns a line feed into a new line.
    is_piped: bool,
    most_bytes: u64,
    cast: Option<Cast>,
    progress: Progress,
    is_finished: bool,
}

/// ASCII alone, so that printing the file cannot act on a terminal.
fn line(value: Value) -> String {
    json::to_string(&value, &Style { ensure_ascii: true, ..Style::default() }) + "\n"
}

impl Recorder {
    pub fn new(place: Place, header: Map, is_piped: bool, most_bytes: u64) -> Self {
        let progress = Progress::default();
        Self { place, header, is_piped, most_bytes, cast: None, progress, is_finished: false }
    }

    fn open(&mut self) -> io::Result<()> {
        if self.cast.is_none() {
            let (cast, saved) = self.place.resume()?;
            self.progress =
                Progress { is_broken: saved.is_broken || self.progress.is_broken, ..saved };
            self.cast = Some(cast);
        }
        Ok(())
    }

    pub fn has_output(&mut self) -> bool {
        !self.is_finished && self.open().is_ok() && self.progress.offsets != [0; 2]
    }

    /// `time` is since the session's start, and `room` what the disk has to spare. After an error
    /// the cast is sound, but no longer whole.
    pub fn add(&mut self, time: Duration, shown: &[Shown], room: u64) -> io::Result<()> {
        if self.is_finished {
            return Ok(());
        }
        let added = self.open().and_then(|()| self.append(time, shown, room));
        self.progress.is_broken |= added.is_err();
        added
    }

    fn append(&mut self, time: Duration, shown: &[Shown], room: u64) -> io::Result<()> {
        let (mut next, seconds) = (self.progress.clone(), time.as_millis() as f64 / 1000.0);
        let mut lines =
            if next.length == 0 { line(self.header.clone().into()) } else { String::new() };
        for shown in shown {
            let (code, text) = match shown {
                Shown::Size(Size { columns, rows }) => ("r", format!("{columns}x{rows}")),
                Shown::Bytes { channel, offset, bytes } => {
                    ("o", next.advance(*channel, *offset, bytes))
                }
            };
            if !text.is_empty() {
                let text = if self.is_piped { text.replace('\n', "\r\n") } else { text };
                lines += &line(vec![Value::from(seconds), code.into(), text.into()].into());
            }
        }
        next.length += lines.len() as u64;
        if next.length > self.most_bytes {
            return Err(io::Error::other("it has reached a quarter of shell_record_size"));
        } else if lines.len() as u64 > room {
            return Err(ErrorKind::StorageFull.into());
        }
        let Some(cast) = &mut self.cast else { return Ok(()) };
        cast.write(self.progress.length, lines.as_bytes(), &next)?;
        self.progress = next;
        Ok(())
    }

    /// Gives the size of the cast, and whether it is whole.
    pub fn finish(&mut self) -> (u64, bool) {
        let is_open = self.open().is_ok();
        let length = self.progress.length;
        let synced = self.cast.take().map(|cast| self.place.close(cast, length));
        self.is_finished = true;
        (length, is_open && synced.is_some_and(|it| it.is_ok()) && !self.progress.is_broken)
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::path::Path;

    use pinch_value::map;

    use super::*;

    fn recorder(folder: &Path, most_bytes: u64) -> Recorder {
        Recorder::new(
            Place::File(folder.join("a.cast")),
            map! { "version" => 2 },
            false,
            most_bytes,
        )
    }

    fn add(recorder: &mut Recorder, offset: usize, bytes: &[u8]) -> io::Result<()> {
        let shown =
            Shown::Bytes { channel: Channel::Main, offset: offset as u64, bytes: bytes.into() };
        recorder.add(Duration::from_millis(1500), &[shown], u64::MAX)
    }

    fn output(folder: &Path) -> String {
        let cast = fs::read_to_string(folder.join("a.cast")).unwrap();
        assert!(cast.starts_with("{\"version\": 2}\n") && cast.is_ascii());
        let text = |line| json::parse(line).unwrap().as_list().unwrap()[2].to_string();
        cast.lines().skip(1).map(text).collect()
    }

    #[test]
    fn repeats_restarts_and_cut_characters_leave_the_output_as_it_was() {
        let shown = ["\x1b[1mcafé \"🙂\"\\\r\n".repeat(12).as_bytes(), b"\xff\xe2\x82."].concat();
        for seed in 0..20 {
            let (folder, random) =
                (tempfile::tempdir().unwrap(), &mut fastrand::Rng::with_seed(seed));
            let (mut writing, mut reached) = (recorder(folder.path(), u64::MAX), 0_usize);
            while reached < shown.len() {
                let start = reached.saturating_sub(random.usize(..4));
                let end = shown.len().min(start + random.usize(1..9));
                add(&mut writing, start, &shown[start..end]).unwrap();
                reached = reached.max(end);
                if random.u8(..5) == 0 {
                    writing = recorder(folder.path(), u64::MAX);
                }
            }
            assert_eq!(output(folder.path()), String::from_utf8_lossy(&shown), "seed {seed}");
            assert!(writing.finish().1, "seed {seed}");
        }
    }

    #[test]
    fn a_recording_stops_at_its_limit_and_says_that_it_is_not_whole() {
        let folder = tempfile::tempdir().unwrap();
        let mut writing = recorder(folder.path(), 100);
        add(&mut writing, 0, b"kept").unwrap();
        assert!(add(&mut writing, 4, &[b'x'; 100]).is_err());
        assert!(!writing.finish().1);
        assert_eq!(output(folder.path()), "kept");
    }
}
