//! Any bytes as a string, and back again without loss.
//!
//! A byte that is not part of a UTF-8 character stands as one of the last 128 private-use code
//! points, much as Python's `surrogateescape` does with surrogates.

use std::borrow::Cow;

const ESCAPES: u32 = 0x10_FF00;

/// Every escape starts with this byte in UTF-8, and hardly any real text has it.
const ESCAPE_LEAD: u8 = 0xF4;

fn escaped_byte(c: char) -> Option<u8> {
    u8::try_from(u32::from(c).checked_sub(ESCAPES)?).ok().filter(|byte| !byte.is_ascii())
}

pub fn decode(bytes: Vec<u8>) -> String {
    let bytes = match String::from_utf8(bytes) {
        Ok(text) if !text.as_bytes().contains(&ESCAPE_LEAD) => return text,
        Ok(text) => text.into_bytes(),
        Err(error) => error.into_bytes(),
    };
    let escape = |byte: &u8| char::from_u32(ESCAPES + u32::from(*byte));
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        for c in chunk.valid().chars() {
            match escaped_byte(c) {
                Some(_) => text.extend(c.to_string().as_bytes().iter().filter_map(escape)),
                None => text.push(c),
            }
        }
        text.extend(chunk.invalid().iter().filter_map(escape));
    }
    text
}

pub fn encode(text: &str) -> Cow<'_, [u8]> {
    if !text.as_bytes().contains(&ESCAPE_LEAD) {
        return text.as_bytes().into();
    }
    let mut bytes = Vec::with_capacity(text.len());
    for c in text.chars() {
        match escaped_byte(c) {
            Some(byte) => bytes.push(byte),
            None => bytes.extend(c.encode_utf8(&mut [0; 4]).as_bytes()),
        }
    }
    bytes.into()
}

#[test]
fn any_bytes_come_back_the_same() {
    let mut random = fastrand::Rng::with_seed(2);
    let pieces: [&[u8]; 7] =
        [b"a", b"\xF4", b"\x8F", b"\xBE", b"\xFF", "é".as_bytes(), "\u{10FFA0}".as_bytes()];
    for _ in 0..3000 {
        let bytes: Vec<u8> = (0..8).flat_map(|_| pieces[random.usize(..7)]).copied().collect();
        assert_eq!(encode(&decode(bytes.clone())), bytes);
    }
}
