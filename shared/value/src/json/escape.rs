//! The inside of a JSON string. Large returns spend their time here.

use std::io::{self, Write};

use crate::rejoin::width;

/// Writes `bytes`, which must not end inside a character. Every control character is escaped, even
/// those that JSON allows, because the text may be on its way to a terminal.
pub(super) fn escape(out: &mut dyn Write, bytes: &[u8], ensure_ascii: bool) -> io::Result<()> {
    let (mut written, mut at) = (0, 0);
    loop {
        at += plain_length(&bytes[at..]);
        let Some(&first) = bytes.get(at) else {
            return out.write_all(&bytes[written..]);
        };
        if !ensure_ascii && let length @ 1.. = wide_length(&bytes[at..]) {
            at += length;
            continue;
        }
        let character = first_character(&bytes[at..]);
        let end = at + character.map_or(1, char::len_utf8);
        if ensure_ascii || character.is_none_or(|it| it.is_ascii() || it.is_control()) {
            out.write_all(&bytes[written..at])?;
            match character {
                Some(character) => escape_character(out, character)?,
                None => escape_unit(out, 0xdc00 | u16::from(first))?,
            }
            written = end;
        }
        at = end;
    }
}

/// How many leading bytes are characters above the controls, which start with `0xc2`. It looks only
/// a short way, since it is asked again after each byte that is not UTF-8.
fn wide_length(bytes: &[u8]) -> usize {
    let run = bytes.iter().take(48).take_while(|byte| !byte.is_ascii() && **byte != 0xc2).count();
    str::from_utf8(&bytes[..run]).map_or_else(|error| error.valid_up_to(), str::len)
}

fn first_character(bytes: &[u8]) -> Option<char> {
    str::from_utf8(bytes.get(..width(*bytes.first()?))?).ok()?.chars().next()
}

fn escape_character(out: &mut dyn Write, character: char) -> io::Result<()> {
    out.write_all(match character {
        '"' => b"\\\"",
        '\\' => b"\\\\",
        '\n' => b"\\n",
        '\r' => b"\\r",
        '\t' => b"\\t",
        '\u{8}' => b"\\b",
        '\u{c}' => b"\\f",
        other => {
            let mut units = [0; 2];
            return other.encode_utf16(&mut units).iter().try_for_each(|it| escape_unit(out, *it));
        }
    })
}

fn escape_unit(out: &mut dyn Write, unit: u16) -> io::Result<()> {
    let digit = |shift: u16| b"0123456789abcdef"[usize::from(unit >> shift & 0xf)];
    out.write_all(&[b'\\', b'u', digit(12), digit(8), digit(4), digit(0)])
}

/// How many leading bytes are printable ASCII other than `"` and `\`, found a word at a time.
fn plain_length(bytes: &[u8]) -> usize {
    const ONES: u64 = u64::MAX / 0xff;
    let (words, tail) = bytes.as_chunks::<8>();
    for (index, word) in words.iter().enumerate() {
        let word = u64::from_le_bytes(*word);
        // Each term sets the top bit of a byte that it objects to. A borrow or a carry can only
        // mark bytes after the first such one, and only the first is used.
        let marks = word.wrapping_sub(ONES * 0x20)
            | word.wrapping_add(ONES)
            | (word ^ (ONES * b'"' as u64)).wrapping_sub(ONES)
            | (word ^ (ONES * b'\\' as u64)).wrapping_sub(ONES);
        let marks = marks & (ONES * 0x80);
        if marks != 0 {
            return index * 8 + marks.trailing_zeros() as usize / 8;
        }
    }
    words.len() * 8 + tail.iter().take_while(|byte| is_plain(**byte)).count()
}

fn is_plain(byte: u8) -> bool {
    matches!(byte, b' '..=b'~') && byte != b'"' && byte != b'\\'
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_word_scan_stops_where_a_byte_scan_would() {
        for (first, second) in (0..=255).flat_map(|a| (0..=255).map(move |b| (a, b))) {
            let mut bytes = [b'a'; 19];
            let at = usize::from(first ^ second) % 18;
            bytes[at..at + 2].copy_from_slice(&[first, second]);
            assert_eq!(plain_length(&bytes), bytes.iter().take_while(|it| is_plain(**it)).count());
        }
    }
}
