//! A value as pieces of an older one, and the bytes between them.
//!
//! Both are cut into parts where their tokens' own bytes say, so an edit moves no other cut. The
//! holder of the old value sends its *outline*: one byte for the size of the parts, and a CRC-32 of
//! each. The *patch* is a list in which two numbers are the first of some old parts and how many,
//! and bytes are new. The caller checks the outcome by its hash.

use std::io;

use pinch_value::limits::WHOLE_BYTES;
use pinch_value::{Builder, Sink, Token, Value};

use crate::limits::{PATCHED_BYTES, PATCHED_PARTS};
use crate::{Marks, push, take};

/// A cut depends on this many bytes before it, and no part is shorter.
const WINDOW_BYTES: usize = 32;
const SIZES: std::ops::RangeInclusive<u8> = 6..=16;

struct Tokens(Vec<u8>);

impl Sink for Tokens {
    fn token(&mut self, token: Token<'_>) -> io::Result<()> {
        push(token, &mut self.0);
        if self.0.len() > PATCHED_BYTES { Err(io::ErrorKind::FileTooLarge.into()) } else { Ok(()) }
    }
}

fn tokens(value: &Value) -> Option<Vec<u8>> {
    let mut tokens = Tokens(Vec::new());
    value.emit(&mut tokens).ok().map(|()| tokens.0)
}

/// Parts of about twice the square root balance the outline against the part that is sent again.
fn size_for(tokens: &[u8]) -> u8 {
    (tokens.len().max(1).ilog2() as u8 / 2 + 1).clamp(*SIZES.start(), *SIZES.end())
}

/// Parts of about `2 ^ size` bytes.
fn parts(mut bytes: &[u8], size: u8) -> Vec<&[u8]> {
    let mut parts = Vec::new();
    while !bytes.is_empty() {
        let (mut length, mut rolling) = (0, 0_u32);
        for byte in bytes.iter().take(8 << size) {
            let mixed = (u32::from(*byte) + 1).wrapping_mul(0x9e37_79b1);
            rolling = (rolling << 1).wrapping_add(mixed ^ mixed >> 15);
            length += 1;
            if length >= WINDOW_BYTES && rolling >> (32 - size) == 0 {
                break;
            }
        }
        parts.extend(bytes.split_off(..length));
    }
    parts
}

/// `None` if the value is too large.
pub fn outline(old: &Value) -> Option<Vec<u8>> {
    let tokens = tokens(old)?;
    let mut outline = vec![size_for(&tokens)];
    for part in parts(&tokens, outline[0]) {
        outline.extend(crc32fast::hash(part).to_le_bytes());
    }
    Some(outline).filter(|outline| outline.len() <= 4 * PATCHED_PARTS)
}

/// `None` if the outline is none, or either is too large.
pub fn make(new: &Value, outline: &[u8]) -> Option<Vec<Value>> {
    let (size, marks) = outline.split_first()?;
    if !SIZES.contains(size) || marks.len() > 4 * PATCHED_PARTS {
        return None;
    }
    let (marks, tokens) = (Marks::read(marks), tokens(new)?);
    let (mut patch, mut next) = (Vec::new(), 0);
    for part in parts(&tokens, *size) {
        let found = marks.find(crc32fast::hash(part), next);
        match (found, patch.last_mut()) {
            (Some(place), Some(Value::Int(count))) if place == next => *count += 1,
            (Some(place), _) => patch.extend([place.into(), 1.into()]),
            (None, Some(Value::Bytes(bytes))) => bytes.extend(part),
            (None, _) => patch.push(Value::Bytes(part.into())),
        }
        next = found.unwrap_or(next) + 1;
    }
    Some(patch)
}

/// `None` if the patch was not made for this value, as far as that shows.
pub fn apply(old: &Value, mut patch: &[Value]) -> Option<Value> {
    let old = tokens(old)?;
    let (parts, mut new) = (parts(&old, size_for(&old)), Vec::new());
    while !patch.is_empty() && new.len() <= PATCHED_BYTES {
        patch = match patch {
            [Value::Bytes(bytes), rest @ ..] => {
                new.extend(bytes);
                rest
            }
            [Value::Int(first), Value::Int(count), rest @ ..] => {
                let from = parts.get(usize::try_from(*first).ok()?..)?;
                from.get(..usize::try_from(*count).ok()?)?.iter().for_each(|it| new.extend(*it));
                rest
            }
            _ => return None,
        };
    }
    let (mut builder, mut bytes) = (Builder::new(WHOLE_BYTES), &new[..]);
    while !bytes.is_empty() {
        builder.token(take(&mut bytes).ok()?).ok()?;
    }
    builder.finish().ok()
}
