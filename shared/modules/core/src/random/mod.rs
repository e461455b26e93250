//! `random.*`: random text and numbers, and numbers that are the same for a device every time.

mod twister;

use pinch_runtime::{Doing, Error, Result, functions};
use pinch_value::Value;
use sha2::{Digest, Sha256};

use crate::limits::RANDOM_CHARS;
use twister::Twister;

functions! {
    /// A random string, fit for a password, of `chars` or else of the classes that are chosen.
    Volatile "random.get_str" fn get_str(
        _cx,
        length: u32 = 20,
        chars: Option<String> = None,
        lowercase: bool = true,
        uppercase: bool = true,
        digits: bool = true,
        punctuation: bool = true,
        whitespace: bool = false,
        printable: bool = false,
    ) -> String {
        let allowed = |it: &char| match it {
            'a'..='z' => lowercase || printable,
            'A'..='Z' => uppercase || printable,
            '0'..='9' => digits || printable,
            '!'..='~' => punctuation || printable,
            _ => it.is_whitespace() && (whitespace || printable),
        };
        let choices: Vec<char> = match chars.filter(|chars| !chars.is_empty()) {
            Some(chars) => chars.chars().collect(),
            None => ('\t'..='~').filter(allowed).collect(),
        };
        if length > RANDOM_CHARS {
            return Err(Error::invalid(format!("length must be at most {RANDOM_CHARS}")));
        }
        let mut dice = Dice::unseeded();
        (0..length).map(|_| Ok(choices[dice.below(choices.len() as u64)? as usize])).collect()
    }

    /// A number from `start` to `end`, both included. The same `seed` gives the same number.
    Volatile "random.rand_int" fn rand_int(_cx, start: i64 = 1, end: i64 = 10, seed: Value = Value::Null) -> i64 {
        let count = if start <= end { end.abs_diff(start).saturating_add(1) } else { 0 };
        let offset = if seed.is_null() { Dice::unseeded().below(count) } else { as_python(&seed, count) };
        Ok(start.wrapping_add_unsigned(offset?))
    }

    /// A number below `range` that depends only on `hash`, or else on the device's id.
    Instant "random.seed" fn seed(cx, range: u64 = 10, hash: Option<Value> = None) -> u64 {
        as_python(&hash.unwrap_or(cx.id().into()), range)
    }

    /// A list in random order. The same `seed` gives the same order.
    Volatile "random.shuffle" fn shuffle(_cx, value: Vec<Value>, seed: Value = Value::Null) -> Vec<Value> {
        let size = value.len() as u64;
        Dice::new(&seed).draw(value, size)
    }

    /// So many items of a list, chosen at random. The same `seed` gives the same items.
    Volatile "random.sample" fn sample(_cx, value: Vec<Value>, size: u64, seed: Value = Value::Null) -> Vec<Value> {
        Dice::new(&seed).draw(value, size)
    }
}

fn as_python(seed: &Value, count: u64) -> Result<u64> {
    Twister::new(seed).below(count).ok_or_else(nothing_to_choose)
}

fn nothing_to_choose() -> Error {
    Error::invalid("there is nothing to choose from")
}

/// Numbers from the kernel or, with a seed, from hashes that are the same in every release.
pub struct Dice(Option<[u8; 32]>);

impl Dice {
    pub fn unseeded() -> Self {
        Self(None)
    }

    fn new(seed: &Value) -> Self {
        Self((!seed.is_null()).then(|| Sha256::digest(seed.to_string()).into()))
    }

    /// For any count that a person would give, the remainder's bias is too small to measure.
    pub fn below(&mut self, count: u64) -> Result<u64> {
        let number = match &mut self.0 {
            None => getrandom::u64().doing("get", "random bytes")?,
            Some(state) => {
                *state = Sha256::digest(*state).into();
                state.first_chunk().map_or(0, |bytes| u64::from_be_bytes(*bytes))
            }
        };
        number.checked_rem(count).ok_or_else(nothing_to_choose)
    }

    fn draw(&mut self, mut items: Vec<Value>, count: u64) -> Result<Vec<Value>> {
        if count > items.len() as u64 {
            return Err(Error::invalid("size is more than the list has"));
        }
        (0..count)
            .map(|_| Ok(items.swap_remove(self.below(items.len() as u64)? as usize)))
            .collect()
    }
}
