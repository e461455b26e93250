//! JSON's way to escape a character past U+FFFF, such as `\ud83d\udcf6`.
//!
//! The `tojson` filter writes these and libyaml refuses them. So the parser is given `\uf83d\ufcf6`,
//! which it takes and which moves no position, and each scalar is put right afterwards.

use std::borrow::Cow;

const PAIR_BYTES: usize = r"\ud83d\udcf6".len();

/// The place and the two halves of each pair.
fn pairs(text: &str) -> impl Iterator<Item = (usize, [u16; 2])> {
    let half = move |at: usize| {
        let digits = text.get(at..at + PAIR_BYTES / 2)?.strip_prefix("\\u")?;
        u16::from_str_radix(digits, 16).ok()
    };
    text.match_indices('\\').filter_map(move |(at, _)| {
        let (high @ 0xd800..0xdc00, low @ 0xdc00..0xe000) = (half(at)?, half(at + PAIR_BYTES / 2)?)
        else {
            return None;
        };
        let is_escaped = text[..at].bytes().rev().take_while(|it| *it == b'\\').count() % 2 == 1;
        (!is_escaped).then_some((at, [high, low]))
    })
}

pub(crate) fn mask(text: &str) -> Cow<'_, [u8]> {
    let mut masked = Cow::Borrowed(text.as_bytes());
    for (at, _) in pairs(text) {
        for digit in [at + 2, at + 2 + PAIR_BYTES / 2] {
            masked.to_mut()[digit] += b'f' - b'd';
        }
    }
    masked
}

/// The value of a scalar that was parsed from the masked form of `source`.
pub(crate) fn unmask(mut value: &str, source: &str, has_escapes: bool) -> String {
    let mut mended = String::new();
    for (at, halves) in pairs(source) {
        let written = &source[at..at + PAIR_BYTES];
        let (masked, real): (String, String) = match has_escapes {
            true => (
                halves.iter().filter_map(|it| char::from_u32(u32::from(*it) + 0x2000)).collect(),
                char::decode_utf16(halves).flatten().collect(),
            ),
            false => (String::from_utf8_lossy(&mask(written)).into(), written.into()),
        };
        if let Some((before, after)) = value.split_once(&masked) {
            mended.extend([before, &real]);
            value = after;
        }
    }
    mended + value
}
