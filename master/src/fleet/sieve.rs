//! Unpacks only some entries of a map, so that matching one grain does not build a hundred.

use std::io;

use pinch_value::limits::WHOLE_BYTES;
use pinch_value::pack::Unpacker;
use pinch_value::{Builder, Map, Sink, Token};

/// The entries of a packed map whose keys are `wanted`, and any whose key is not one short string.
pub(super) fn unpack_entries(packed: &[u8], wanted: &dyn Fn(&[u8]) -> bool) -> Option<Map> {
    let kept = Builder::new(WHOLE_BYTES);
    let mut sieve = Sieve { kept, wanted, depth: 0, begins_entry: true, to_skip: 0, ended: 0 };
    Unpacker::new().feed(packed, &mut sieve).ok()?;
    sieve.kept.finish().ok()?.into_map()
}

struct Sieve<'a> {
    kept: Builder,
    wanted: &'a dyn Fn(&[u8]) -> bool,
    depth: usize,
    begins_entry: bool,
    /// How many of the key and the value of an unwanted entry have not ended yet.
    to_skip: u8,
    /// Keys and values of the outermost map so far.
    ended: usize,
}

impl Sink for Sieve<'_> {
    fn token(&mut self, token: Token<'_>) -> io::Result<()> {
        if self.depth == 1
            && std::mem::take(&mut self.begins_entry)
            && matches!(token, Token::Text(key) if !(self.wanted)(key))
        {
            self.to_skip = 2;
        }
        if self.to_skip == 0 {
            self.kept.token(token)?;
        }
        match token {
            Token::List | Token::Map => self.depth += 1,
            Token::End => self.depth -= 1,
            _ => {}
        }
        if self.depth == 1 && !matches!(token, Token::Piece(_) | Token::List | Token::Map) {
            self.ended += 1;
            self.begins_entry = self.ended.is_multiple_of(2);
            self.to_skip = self.to_skip.saturating_sub(1);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use pinch_value::Value;
    use pinch_value::limits::PIECE_BYTES;
    use pinch_value::pack::pack;

    use super::*;

    fn any_value(random: &mut fastrand::Rng, depth: u8) -> Value {
        match random.u8(..if depth == 0 { 20 } else { 30 }) {
            0 => "a".repeat(PIECE_BYTES + 1).into(),
            1..5 => random.i64(..3).into(),
            5..20 => ["a", "b", "c"][random.usize(..3)].into(),
            20..25 => (0..random.u8(..3)).map(|_| any_value(random, depth - 1)).collect(),
            _ => any_map(random, depth - 1).into(),
        }
    }

    fn any_map(random: &mut fastrand::Rng, depth: u8) -> Map {
        (0..random.u8(..5)).map(|_| (any_value(random, 0), any_value(random, depth))).collect()
    }

    #[test]
    fn it_gives_the_map_without_its_unwanted_entries() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..300 {
            let mut map = any_map(&mut random, 2);
            let packed = pack(&map.clone().into()).unwrap();
            map.remove("a");
            map.remove("c");
            assert_eq!(unpack_entries(&packed, &|key| key == b"b"), Some(map));
        }
    }
}
