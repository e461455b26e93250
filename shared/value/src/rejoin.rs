//! Moves the cuts between a string's pieces to the boundaries between characters.

use std::io;

/// Holds back the start of a character until the next piece brings its end.
#[derive(Default)]
pub struct Rejoin {
    held: [u8; 4],
    length: usize,
}

/// How many bytes a character that starts with this one has, if it is well formed.
pub(crate) fn width(first: u8) -> usize {
    match first.leading_ones() {
        ones @ 2..=4 => ones as usize,
        _ => 1,
    }
}

fn continues(byte: u8) -> bool {
    byte.leading_ones() == 1
}

impl Rejoin {
    /// Passes the piece on in parts that never end inside a well-formed character. With `last`,
    /// nothing is held back.
    pub fn feed(
        &mut self,
        mut piece: &[u8],
        last: bool,
        part: &mut dyn FnMut(&[u8]) -> io::Result<()>,
    ) -> io::Result<()> {
        if self.length > 0 {
            let wanted = width(self.held[0]);
            while self.length < wanted
                && let [next, rest @ ..] = piece
                && continues(*next)
            {
                self.held[self.length] = *next;
                self.length += 1;
                piece = rest;
            }
            if self.length < wanted && piece.is_empty() && !last {
                return Ok(());
            }
            part(&self.held[..std::mem::take(&mut self.length)])?;
        }
        let whole;
        (whole, piece) = piece.split_at(piece.len() - if last { 0 } else { unfinished(piece) });
        self.length = piece.len();
        self.held[..piece.len()].copy_from_slice(piece);
        part(whole)
    }
}

/// How many bytes at the end are the start of a character.
fn unfinished(bytes: &[u8]) -> usize {
    match bytes.iter().rev().take(3).enumerate().find(|(_, byte)| !continues(**byte)) {
        Some((after, first)) if width(*first) > after + 1 => after + 1,
        _ => 0,
    }
}
