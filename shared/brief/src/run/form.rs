//! The form of a step's result: its tokens, with holes for what differs from step to step.
//!
//! A hole is one byte that begins no token. It is made only where filling it gives the very token
//! back, so any result has a form. "File /etc/motd is in the correct state" has the same as that of
//! any other file.

use std::io;

use pinch_value::limits::PIECE_BYTES;
use pinch_value::{Sink, Token};

use crate::limits::{RUN_BYTES, RUN_STEPS};
use crate::{invalid, push, take};

/// The step's number in its run.
const NUMBER: u8 = 0xf0;
/// A time of day, as `HH:MM:SS.ffffff`.
const START: u8 = 0xf1;
/// Milliseconds, with three decimals.
const DURATION: u8 = 0xf2;
/// The ID in its tag.
const ID: u8 = 0xf3;
/// A text follows, in which [`NAME`] stands for the name in its tag.
const NAMED: u8 = 0xf4;
/// No UTF-8 has it.
const NAME: u8 = 0xff;
/// A shorter name is in too many words by chance.
const SHORTEST_NAME: usize = 4;

/// For each character of a time of day: the digit that it stays below, or itself.
const CLOCK: &[u8; 15] = b"\x0a\x0a:\x06\x0a:\x06\x0a.\x0a\x0a\x0a\x0a\x0a\x0a";

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Time {
    Start,
    Duration,
}

fn micros_of_day(text: &[u8]) -> Option<u64> {
    let text: &[u8; 15] = text.try_into().ok()?;
    text.iter().zip(CLOCK).try_fold(0, |micros, (&character, &base)| match base {
        b':' | b'.' => (character == base).then_some(micros),
        _ => {
            let digit = character.checked_sub(b'0').filter(|digit| *digit < base)?;
            Some(micros * u64::from(base) + u64::from(digit))
        }
    })
}

fn time_of_day(mut micros: u64) -> [u8; 15] {
    let mut text = *CLOCK;
    for place in text.iter_mut().rev().filter(|base| **base <= 10) {
        let base = u64::from(*place);
        (*place, micros) = (b'0' + (micros % base) as u8, micros / base);
    }
    text
}

fn millis(micros: u64) -> f64 {
    micros as f64 / 1000.0
}

/// The ID and the name in a tag such as `file_|-motd_|-/etc/motd_|-managed`.
fn id_and_name(tag: &[u8]) -> (&str, &str) {
    let mut parts = str::from_utf8(tag).unwrap_or_default().split("_|-").skip(1);
    (parts.next().unwrap_or_default(), parts.next().unwrap_or_default())
}

/// Takes the tokens of a run, and keeps each step's tag and form.
#[derive(Default)]
pub(super) struct Steps {
    bytes: Vec<u8>,
    /// Where each piece ends.
    ends: Vec<usize>,
    /// For each hole that takes a time: its step, and the microseconds.
    pub times: Vec<(usize, Time, u64)>,
    depth: usize,
    /// The token before was a part of a string.
    is_in_string: bool,
    id: String,
    name: String,
}

impl Steps {
    pub fn count(&self) -> usize {
        self.ends.len() / 2
    }

    /// Tags have the even places, and each one's form follows it.
    pub fn piece(&self, place: usize) -> &[u8] {
        &self.bytes[place.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[place]]
    }

    fn add_time(&mut self, hole: u8, time: Time, micros: u64) {
        self.bytes.push(hole);
        self.times.push((self.count(), time, micros));
    }

    fn add_text(&mut self, text: &[u8]) {
        let name = self.name.as_str();
        let may_name = text == name.as_bytes() || (SHORTEST_NAME..text.len()).contains(&name.len());
        if let Some(micros) = micros_of_day(text).filter(|_| self.depth == 2) {
            self.add_time(START, Time::Start, micros);
        } else if text == self.id.as_bytes() {
            self.bytes.push(ID);
        } else if may_name
            && !text.is_empty()
            && let Ok(text) = str::from_utf8(text)
            && text.contains(name)
        {
            let mut named = Vec::new();
            for part in text.split(name) {
                named.extend(part.as_bytes());
                named.push(NAME);
            }
            self.bytes.push(NAMED);
            push(Token::Text(&named[..named.len() - 1]), &mut self.bytes);
        } else {
            push(Token::Text(text), &mut self.bytes);
        }
    }

    fn add(&mut self, token: Token<'_>) {
        match token {
            Token::Text(text) if !self.is_in_string => self.add_text(text),
            Token::Int(number) if self.depth == 2 && number == self.count() as i64 => {
                self.bytes.push(NUMBER)
            }
            Token::Float(number)
                if self.depth == 2
                    && let micros = (number * 1000.0 + 0.5) as u64
                    && millis(micros).to_bits() == number.to_bits() =>
            {
                self.add_time(DURATION, Time::Duration, micros)
            }
            _ => push(token, &mut self.bytes),
        }
        match token {
            Token::List | Token::Map => self.depth += 1,
            Token::End => self.depth -= 1,
            _ => {}
        }
        self.is_in_string = matches!(token, Token::Piece(_));
        if self.depth == 1 && !self.is_in_string {
            self.ends.push(self.bytes.len());
        }
    }
}

/// It relies on the tokens being those of one value, as an unpacker's are.
impl Sink for Steps {
    fn token(&mut self, token: Token<'_>) -> io::Result<()> {
        match token {
            _ if self.bytes.len() + self.times.len() > RUN_BYTES => {
                return Err(invalid("a run is too large"));
            }
            _ if self.ends.len() % 2 == 1 => self.add(token),
            Token::Map if self.depth == 0 => self.depth = 1,
            Token::End => {}
            Token::Text(tag) if self.depth == 1 && self.count() < RUN_STEPS => {
                let (id, name) = id_and_name(tag);
                (self.id, self.name) = (id.into(), name.into());
                self.bytes.extend(tag);
                self.ends.push(self.bytes.len());
            }
            _ => return Err(invalid("it is not a run")),
        }
        Ok(())
    }
}

/// Gives `out` the tag and the result of the step with this `number`.
pub(super) fn fill(
    tag: &[u8],
    mut form: &[u8],
    number: usize,
    next: &mut dyn FnMut(Time) -> u64,
    out: &mut dyn Sink,
) -> io::Result<()> {
    let (id, name) = id_and_name(tag);
    out.token(Token::Text(tag))?;
    while let Some((&first, rest)) = form.split_first() {
        if first >= NUMBER {
            form = rest;
        }
        match first {
            NUMBER => out.token(Token::Int(number as i64)),
            START => out.token(Token::Text(&time_of_day(next(Time::Start)))),
            DURATION => out.token(Token::Float(millis(next(Time::Duration)))),
            ID => out.token(Token::Text(id.as_bytes())),
            NAMED => {
                let Token::Text(named) = take(&mut form)? else {
                    return Err(invalid("a form is damaged"));
                };
                let parts = Vec::from_iter(named.split(|byte| *byte == NAME));
                if (parts.len() - 1).saturating_mul(name.len()) > PIECE_BYTES {
                    return Err(invalid("a form is damaged"));
                }
                out.token(Token::Text(&parts.join(name.as_bytes())))
            }
            _ => out.token(take(&mut form)?),
        }?;
    }
    Ok(())
}
