//! The one place where the bytes of a file that a person wrote become text.

use std::fmt::{self, Display, Formatter};

/// Displays as the rest of a sentence that starts with the file's name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NotText {
    /// The first line with a byte that is no part of a character.
    pub line: usize,
}

impl Display for NotText {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        write!(out, "is not UTF-8 text at line {}; save the file as UTF-8", self.line)
    }
}

impl std::error::Error for NotText {}

/// Reads UTF-8, or UTF-16 where a byte order mark says so, and drops the mark. No encoding is
/// guessed, and line ends stay as they are.
///
/// UTF-16 is what Notepad and PowerShell call "Unicode", and boot files are saved so. `encoding_rs`
/// does all this in one call, but brings 150 KB of tables for other encodings into the agent.
pub fn file_text(bytes: Vec<u8>) -> Result<String, NotText> {
    let mut text = match bytes.as_chunks() {
        (pairs @ [[0xff, 0xfe], ..], []) => from_utf16(pairs, u16::from_le_bytes)?,
        (pairs @ [[0xfe, 0xff], ..], []) => from_utf16(pairs, u16::from_be_bytes)?,
        _ => String::from_utf8(bytes)
            .map_err(|error| after(&error.as_bytes()[..error.utf8_error().valid_up_to()]))?,
    };
    text.drain(..text.len() - text.trim_start_matches('\u{feff}').len());
    Ok(text)
}

fn from_utf16(pairs: &[[u8; 2]], unit: fn([u8; 2]) -> u16) -> Result<String, NotText> {
    let mut text = String::new();
    for c in char::decode_utf16(pairs.iter().copied().map(unit)) {
        text.push(c.map_err(|_| after(text.as_bytes()))?);
    }
    Ok(text)
}

fn after(good: &[u8]) -> NotText {
    NotText { line: good.split(|byte| *byte == b'\n').count() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_text_reads_the_same_however_it_was_saved() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let letters = ['a', '\r', '\n', '\0', 'ü', 'þ', '雪', '🦀'];
            let text: String = (0..random.u8(..9)).filter_map(|_| random.choice(letters)).collect();
            let marked = format!("\u{feff}{text}");
            for bytes in [
                text.clone().into_bytes(),
                marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
                marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
                marked.into_bytes(),
            ] {
                assert_eq!(file_text(bytes).as_ref(), Ok(&text));
            }
        }
    }

    #[test]
    fn other_bytes_are_refused_with_their_line() {
        assert_eq!(file_text(b"a\nZ\xfcrich\n".into()), Err(NotText { line: 2 }));
        assert_eq!(file_text(b"\xff\xfe\n\0\n\0\0\xd8".into()), Err(NotText { line: 3 }));
        assert_eq!(file_text(b"\xff\xfea".into()), Err(NotText { line: 1 }));
    }
}
