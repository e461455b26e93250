//! What happens to a command's output on its way: it is searched, and its end is stripped.

use std::io::{self, Write};

use crate::limits::TRAILING_BLANK_BYTES;

/// Passes a stream on in bounded memory.
pub struct Filter<'a> {
    to: &'a mut dyn Write,
    /// Blanks that may be the end of the stream; `None` if those are kept.
    held: Option<Vec<u8>>,
    /// Texts that make the command a success.
    wanted: Vec<String>,
    /// The last bytes seen, in which a wanted text may have begun.
    recent: Vec<u8>,
    pub found: bool,
    pub is_empty: bool,
}

impl<'a> Filter<'a> {
    pub fn new(to: &'a mut dyn Write, strip: bool, wanted: Vec<String>) -> Self {
        let found = wanted.iter().any(String::is_empty);
        Self { to, held: strip.then(Vec::new), wanted, recent: Vec::new(), found, is_empty: true }
    }

    fn search(&mut self, bytes: &[u8]) {
        let Some(longest) = self.wanted.iter().map(String::len).max() else { return };
        self.recent.extend_from_slice(bytes);
        let holds = |text: &String| self.recent.windows(text.len()).any(|it| it == text.as_bytes());
        self.found = self.wanted.iter().any(holds);
        self.recent.drain(..self.recent.len().saturating_sub(longest));
    }
}

impl Write for Filter<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if !self.found {
            self.search(bytes);
        }
        let Some(held) = &mut self.held else {
            self.is_empty &= bytes.is_empty();
            return self.to.write_all(bytes).map(|()| bytes.len());
        };
        let is_blank = |byte: &u8| matches!(byte, b'\t'..=b'\r' | b' ');
        let end = bytes.iter().rposition(|byte| !is_blank(byte)).map_or(0, |last| last + 1);
        if end > 0 || held.len() + bytes.len() > TRAILING_BLANK_BYTES {
            self.is_empty = false;
            self.to.write_all(held)?;
            self.to.write_all(&bytes[..end])?;
            held.clear();
        }
        held.extend_from_slice(&bytes[end..]);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.to.flush()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn where_the_reads_fall_changes_nothing() {
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..2000 {
            let letters = (0..random.u8(..24)).map(|_| ['o', 'k', ' ', '\n'][random.usize(..4)]);
            let text: String = letters.collect();
            let mut passed = Vec::new();
            let mut filter = Filter::new(&mut passed, true, vec!["ok o".into(), "kkk".into()]);
            for piece in text.as_bytes().chunks(random.usize(1..6)) {
                filter.write_all(piece).unwrap();
            }
            assert_eq!(filter.found, text.contains("ok o") || text.contains("kkk"));
            assert_eq!(passed, text.trim_end().as_bytes());
        }
    }

    #[test]
    fn blanks_past_the_limit_are_let_through() {
        for (blanks, kept) in
            [(TRAILING_BLANK_BYTES, 0), (TRAILING_BLANK_BYTES + 1, TRAILING_BLANK_BYTES)]
        {
            let mut passed = Vec::new();
            let mut filter = Filter::new(&mut passed, true, Vec::new());
            (0..blanks).for_each(|_| filter.write_all(b" ").unwrap());
            assert_eq!(passed.len(), kept);
        }
    }
}
