//! Keeps devices' returns out of memory between the job that gave them and the end of the call.
//!
//! A call holds its first returns as values. Each later one is packed into a nameless file, and a
//! short text stands in for it. When the call ends, its value is packed with the returns back in
//! their places, and goes to the master in parts.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};

use pinch_proto::Jid;
use pinch_value::pack::{Packer, Unpacker, pack};
use pinch_value::{Sink, Token, Value, weight};

use crate::limits::{HELD_RETURNS_BYTES, PART_BYTES, SMALL_RETURN_BYTES, SPOOL_BYTES};

/// That of the worker's one call, if its value can go to the master in parts.
static CURRENT: Mutex<Option<Spool>> = Mutex::new(None);

fn current() -> MutexGuard<'static, Option<Spool>> {
    CURRENT.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Does `work` with this spool, or with none, and gives the spool back beside the result.
pub(crate) fn using<T>(spool: Option<Spool>, work: impl FnOnce() -> T) -> (T, Option<Spool>) {
    let outer = std::mem::replace(&mut *current(), spool);
    let done = work();
    (done, std::mem::replace(&mut *current(), outer))
}

/// Gives what to put in the call's value for a return of the job `jid`.
pub(crate) fn keep(jid: Jid, returned: Value) -> Value {
    match &mut *current() {
        Some(spool) => spool.keep(jid, returned),
        None => returned,
    }
}

pub(crate) struct Spool {
    folder: PathBuf,
    file: Option<File>,
    length: u64,
    most_bytes: u64,
    /// What further returns may take in memory.
    room: usize,
    /// Where the return is that each text stands in for.
    places: HashMap<String, Range<u64>>,
}

impl Spool {
    /// Makes its file in `folder` when it first needs one.
    pub fn new(folder: PathBuf) -> Self {
        let (room, most_bytes) = (HELD_RETURNS_BYTES, SPOOL_BYTES);
        Self { folder, file: None, length: 0, most_bytes, room, places: HashMap::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.places.is_empty()
    }

    fn keep(&mut self, jid: Jid, returned: Value) -> Value {
        let bytes = weight(&returned);
        if bytes <= self.room.max(SMALL_RETURN_BYTES) {
            self.room = self.room.saturating_sub(bytes);
            return returned;
        }
        let left_out = |why| format!("This return is only in job {jid}, since {why}");
        self.append(jid, &returned).unwrap_or_else(left_out).into()
    }

    /// Gives the text that stands in for the return.
    fn append(&mut self, jid: Jid, returned: &Value) -> Result<String, String> {
        let folder = &self.folder;
        let unwritten = |error| format!("it cannot be written to {}: {error}", folder.display());
        let packed = pack(returned).map_err(unwritten)?;
        let place = self.length..self.length + packed.len() as u64;
        if place.end > self.most_bytes {
            return Err(format!("the call's returns are over {} bytes", self.most_bytes));
        }
        let file = self.file.take().map_or_else(|| tempfile::tempfile_in(folder), Ok);
        let file = self.file.insert(file.map_err(unwritten)?);
        file.write_all_at(&packed, place.start).map_err(unwritten)?;
        // The number is random, so that no device can return the text that stands for another's.
        let number = getrandom::u64().map_err(|error| error.to_string())?;
        let stand_in = format!("This return is in job {jid} ({number:016x})");
        self.length = place.end;
        self.places.insert(stand_in.clone(), place);
        Ok(stand_in)
    }

    /// Packs a value, with each return in the place of the text that stands in for it.
    pub fn write(&self, value: &Value, out: impl Write) -> io::Result<()> {
        let mut packer = Packer::new(BufWriter::with_capacity(PART_BYTES, out));
        value.emit(&mut Filling { spool: self, sink: &mut packer })?;
        packer.finish()?;
        packer.writer().flush()
    }
}

/// Passes tokens on, and for a stand-in those of its return.
struct Filling<'a> {
    spool: &'a Spool,
    sink: &'a mut dyn Sink,
}

impl Sink for Filling<'_> {
    fn token(&mut self, token: Token<'_>) -> io::Result<()> {
        self.sink.token(token)
    }

    fn text(&mut self, text: &str) -> io::Result<()> {
        let Some((place, file)) = self.spool.places.get(text).zip(self.spool.file.as_ref()) else {
            return self.sink.text(text);
        };
        let (mut unpacker, mut part) = (Unpacker::new(), Vec::new());
        for start in place.clone().step_by(PART_BYTES) {
            part.resize((place.end - start).min(PART_BYTES as u64) as usize, 0);
            file.read_exact_at(&mut part, start)?;
            unpacker.feed(&part, self.sink)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use pinch_value::map;
    use pinch_value::pack::unpack;

    use super::*;

    fn jid() -> Jid {
        "20261225130755000123".parse().unwrap()
    }

    /// A return that packs to no less than its size.
    fn noise(bytes: usize) -> Value {
        let mut noise = vec![0; bytes];
        getrandom::fill(&mut noise).unwrap();
        map! { "noise" => Value::Bytes(noise) }.into()
    }

    fn filled(spool: &Spool, value: &Value) -> Value {
        let mut packed = Vec::new();
        spool.write(value, &mut packed).unwrap();
        unpack(&packed, usize::MAX).unwrap()
    }

    #[test]
    fn returns_past_the_room_leave_memory_and_come_back_in_their_places() {
        let folder = tempfile::tempdir().unwrap();
        let mut spool = Spool { room: 2000, ..Spool::new(folder.path().into()) };
        let returns = vec![noise(1500), noise(2 * PART_BYTES + 1), false.into(), noise(1500)];
        let kept: Vec<_> = returns.iter().map(|it| spool.keep(jid(), it.clone())).collect();
        let is_held: Vec<_> = kept.iter().zip(&returns).map(|(kept, it)| kept == it).collect();
        assert_eq!(is_held, [true, false, true, false]);
        assert_eq!(filled(&spool, &kept.into()), returns.into());
    }

    #[test]
    fn a_return_that_cannot_be_spooled_is_replaced_by_where_to_find_it() {
        let folder = tempfile::tempdir().unwrap();
        let full = Spool { room: 0, most_bytes: 1000, ..Spool::new(folder.path().into()) };
        let homeless = Spool { room: 0, ..Spool::new(folder.path().join("missing")) };
        for (mut spool, why) in [(full, "over 1000 bytes"), (homeless, "missing")] {
            let kept = spool.keep(jid(), noise(1500));
            let text = filled(&spool, &kept).to_string();
            assert!(
                text.contains("only in job 20261225130755000123") && text.contains(why),
                "{text}"
            );
        }
    }
}
