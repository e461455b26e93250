//! A state run's return, told against an earlier one, its *base*.
//!
//! Each step is two *pieces*: its tag, and the [form](form) of its result, which has holes for all
//! that the tag and the clock fill in. A *brief* says of each piece that it is the one that the base
//! suggests, or another piece of the base or of this run, or gives its bytes. The times follow, to
//! the microsecond. So a step that is as before costs only its times, with any base or none.
//!
//! A brief is 16 bytes of the SHA-256 of the return's tokens, four little-endian bytes of length,
//! that many of [coded numbers](coder), and the new pieces as packed bytes, if there are any.

mod coder;
mod form;

use std::io;

use pinch_value::pack::{Packer, Unpacker, pack, unpack};
use pinch_value::{Sink, Token, Value};
use sha2::{Digest, Sha256};

use self::coder::Coder;
use self::form::{Steps, Time};
use crate::limits::{RUN_BYTES, RUN_STEPS};
use crate::{Marks, invalid, push};

const HASH_BYTES: usize = 16;

// What is said of a piece. Any higher number is a place, counted from `PLACE`.
const AS_IN_BASE: u64 = 0;
const AS_IN_LAST_STEP: u64 = 1;
const NEW: u64 = 2;
const PLACE: u64 = 3;

// The kinds of numbers, each of which the coder learns apart. Tags and forms are 0 and 1.
const LENGTH: usize = 2;
const GAP: usize = 3;
const DURATION: usize = 4;
/// States of one module take similar times, and the first letter tells most modules apart.
const MODULES: usize = 7;
const KINDS: usize = DURATION + MODULES;

/// What both ends know of the steps so far.
#[derive(Default)]
struct Past {
    /// The places at which the base suggests the next tag, and its form.
    likely: [usize; 2],
    /// The places of the last step's pieces.
    last: [usize; 2],
    /// When the last step ended, in microseconds of the day.
    clock: u64,
}

impl Past {
    /// A tag, if `column` is 0, or else a form has been found at this place.
    fn note(&mut self, column: usize, place: usize, base_pieces: usize) {
        self.last[column] = place;
        if column == 0 && place < base_pieces {
            self.likely = [place + 2, place + 1];
        }
    }

    /// Writes or reads a time. A start is told as the gap since the last step's end, which is short.
    fn time(&mut self, coder: &mut Coder<'_>, tag: &[u8], time: Time, micros: u64) -> u64 {
        if time == Time::Duration {
            let module = tag.first().map_or(0, |letter| usize::from(*letter) % MODULES);
            let micros = coder.number(DURATION + module, micros);
            self.clock = self.clock.wrapping_add(micros);
            return micros;
        }
        // The lowest bit is the sign, since the wall clock may go back.
        let gap = micros.wrapping_sub(self.clock) as i64;
        let gap = coder.number(GAP, (gap << 1 ^ gap >> 63) as u64);
        self.clock = self.clock.wrapping_add(gap >> 1 ^ (gap & 1).wrapping_neg());
        self.clock
    }
}

/// Hashes the tokens that it passes on, and stops at the limit.
struct Hashing<'a> {
    sink: &'a mut dyn Sink,
    hash: Sha256,
    unhashed: Vec<u8>,
    hashed: usize,
}

impl<'a> Hashing<'a> {
    fn new(sink: &'a mut dyn Sink) -> Self {
        Self { sink, hash: Sha256::new(), unhashed: Vec::new(), hashed: 0 }
    }

    fn finish(self) -> Vec<u8> {
        self.hash.chain_update(self.unhashed).finalize()[..HASH_BYTES].into()
    }
}

impl Sink for Hashing<'_> {
    fn token(&mut self, token: Token<'_>) -> io::Result<()> {
        push(token, &mut self.unhashed);
        if self.hashed + self.unhashed.len() > RUN_BYTES {
            return Err(invalid("a run is too large"));
        } else if self.unhashed.len() >= 4096 {
            self.hashed += self.unhashed.len();
            self.hash.update(&self.unhashed);
            self.unhashed.clear();
        }
        self.sink.token(token)
    }
}

fn read(packed: &[u8], sink: &mut dyn Sink) -> io::Result<()> {
    let mut unpacker = Unpacker::new();
    unpacker.feed(packed, sink)?;
    if unpacker.is_complete() { Ok(()) } else { Err(invalid("a run is cut short")) }
}

/// Gives the brief of a packed return, and its *marks*: all that a later run needs to be told
/// against it. `base` is such marks, or nothing. It fails for what is no run, or is past a limit.
pub fn tell(packed: &[u8], base: &[u8]) -> io::Result<(Vec<u8>, Vec<u8>)> {
    let mut steps = Steps::default();
    let mut hashing = Hashing::new(&mut steps);
    read(packed, &mut hashing)?;
    let mut brief = hashing.finish();

    let (mut known, mut marks, mut new) = (Marks::read(base), Vec::new(), Vec::new());
    let (mut coder, mut past, base_pieces) =
        (Coder::writer(KINDS), Past::default(), known.all.len());
    let mut times = steps.times.iter().peekable();
    coder.number(LENGTH, steps.count() as u64);
    for step in 0..steps.count() {
        for column in 0..2 {
            let (piece, likely) = (steps.piece(2 * step + column), past.likely[column]);
            let (mark, last) = (crc32fast::hash(piece), past.last[column]);
            marks.extend(mark.to_le_bytes());
            let (said, place) = match known.find(mark, likely) {
                Some(place) if place == likely => (AS_IN_BASE, place),
                _ if known.all.get(last) == Some(&mark) => (AS_IN_LAST_STEP, last),
                Some(place) => (PLACE + place as u64, place),
                None => (NEW, known.all.len()),
            };
            if coder.number(column, said) == NEW {
                coder.number(LENGTH, piece.len() as u64);
                new.extend(piece);
                known.add(mark);
            }
            past.note(column, place, base_pieces);
        }
        while let Some((_, time, micros)) = times.next_if(|(of, ..)| *of == step) {
            past.time(&mut coder, steps.piece(2 * step), *time, *micros);
        }
    }
    let coded = coder.finish();
    brief.extend((coded.len() as u32).to_le_bytes());
    brief.extend(coded);
    if !new.is_empty() {
        brief.extend(pack(&Value::Bytes(new))?);
    }
    Ok((brief, marks))
}

/// The packed return that a brief tells of, given the packed return that it was told against. It
/// fails unless the outcome has the brief's hash.
pub fn restore(brief: &[u8], base: Option<&[u8]>) -> io::Result<Vec<u8>> {
    let damaged = || invalid("a brief is damaged");
    let (hash, rest) = brief.split_at_checked(HASH_BYTES).ok_or_else(damaged)?;
    let (length, rest) = rest.split_first_chunk().ok_or_else(damaged)?;
    let (coded, new) =
        rest.split_at_checked(u32::from_le_bytes(*length) as usize).ok_or_else(damaged)?;
    let new = if new.is_empty() { Value::Null } else { unpack(new, RUN_BYTES)? };
    let (mut new, mut old) = (new.as_bytes().unwrap_or_default(), Steps::default());
    base.map_or(Ok(()), |base| read(base, &mut old))?;
    let mut pieces = Vec::from_iter((0..2 * old.count()).map(|place| old.piece(place)));

    let (mut coder, mut past) = (Coder::reader(KINDS, coded), Past::default());
    let count = usize::try_from(coder.number(LENGTH, 0)).ok().filter(|it| *it <= RUN_STEPS);
    let mut packer = Packer::new(Vec::new());
    let mut out = Hashing::new(&mut packer);
    out.token(Token::Map)?;
    for step in 0..count.ok_or_else(damaged)? {
        let mut both = [&[][..]; 2];
        for (column, piece) in both.iter_mut().enumerate() {
            let place = match coder.number(column, 0) {
                AS_IN_BASE => past.likely[column],
                AS_IN_LAST_STEP => past.last[column],
                NEW => {
                    let length = usize::try_from(coder.number(LENGTH, 0)).unwrap_or(usize::MAX);
                    pieces.push(new.split_off(..length).ok_or_else(damaged)?);
                    pieces.len() - 1
                }
                said => usize::try_from(said - PLACE).unwrap_or(usize::MAX),
            };
            *piece = pieces.get(place).ok_or_else(damaged)?;
            past.note(column, place, 2 * old.count());
        }
        let [tag, form] = both;
        form::fill(tag, form, step, &mut |time| past.time(&mut coder, tag, time, 0), &mut out)?;
    }
    out.token(Token::End)?;
    if out.finish() != hash {
        return Err(invalid("a run does not have the hash that its brief gives"));
    }
    packer.finish()?;
    Ok(std::mem::take(packer.writer()))
}
