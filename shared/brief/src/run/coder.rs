//! An arithmetic coder for whole numbers, which learns how each kind of them is spread.
//!
//! A number is its length in bits and then those bits. The length and the leading bits are
//! predicted, and the rest is noise. Deflate would do worse: it has no model of a number, and its
//! tables alone take about as many bytes as two hundred timings do here.

/// Bits of a length, which is 0 to 64.
const LENGTH_BITS: u32 = 7;
/// Bits after a number's highest that are predicted.
const LEADING_BITS: u32 = 3;
const ODDS_A_KIND: usize = (1 << LENGTH_BITS) + (65 << LEADING_BITS);
/// The odds of a bit move by at least this part of the way towards each outcome.
const SLOWEST: i32 = 48;

/// How likely a bit is to be set, in 65536ths from an even chance, and how often it has been seen.
#[derive(Clone, Copy, Default)]
struct Odds(i16, u8);

/// Writes or reads. Both do the same sums, so one piece of code serves.
pub(super) struct Coder<'a> {
    /// The fractions that the bits so far leave open, after the bytes that they share.
    low: u32,
    high: u32,
    written: Vec<u8>,
    /// For a reader: the four bytes at hand, and those to come. Past their end come zeros.
    reading: Option<(u32, &'a [u8])>,
    odds: Vec<Odds>,
}

impl<'a> Coder<'a> {
    pub fn writer(kinds: usize) -> Self {
        let odds = vec![Odds::default(); kinds * ODDS_A_KIND];
        Self { low: 0, high: u32::MAX, written: Vec::new(), reading: None, odds }
    }

    pub fn reader(kinds: usize, bytes: &'a [u8]) -> Self {
        let mut coder = Self { reading: Some((0, bytes)), ..Self::writer(kinds) };
        (0..4).for_each(|_| coder.shift());
        coder
    }

    fn shift(&mut self) {
        match &mut self.reading {
            Some((at_hand, rest)) => {
                *at_hand = *at_hand << 8 | rest.split_off_first().map_or(0, |it| u32::from(*it));
            }
            None => self.written.push((self.low >> 24) as u8),
        }
        (self.low, self.high) = (self.low << 8, self.high << 8 | 0xff);
    }

    /// With no place among the odds, the chance is even.
    fn bit(&mut self, place: Option<usize>, given: bool) -> bool {
        let Odds(lean, seen) = place.map(|place| self.odds[place]).unwrap_or_default();
        let chance = (i32::from(lean) + 0x8000) as u64;
        let middle = self.low + ((u64::from(self.high - self.low) * chance) >> 16) as u32;
        let bit = self.reading.map_or(given, |(at_hand, _)| at_hand <= middle);
        if bit {
            self.high = middle;
        } else {
            self.low = middle + 1;
        }
        while (self.low ^ self.high) >> 24 == 0 {
            self.shift();
        }
        if let Some(place) = place {
            let way = if bit { 0x7fff } else { -0x7fff } - i32::from(lean);
            let step = way / (i32::from(seen) + 2).min(SLOWEST);
            self.odds[place] = Odds(lean + step as i16, seen.saturating_add(1));
        }
        bit
    }

    /// Writes `given` and gives it back, or gives the number that is read.
    pub fn number(&mut self, kind: usize, given: u64) -> u64 {
        let (first, length) = (kind * ODDS_A_KIND, u64::BITS - given.leading_zeros());
        let mut node = 1;
        for at in (0..LENGTH_BITS).rev() {
            node = node << 1 | usize::from(self.bit(Some(first + node), length >> at & 1 == 1));
        }
        let length = (node - (1 << LENGTH_BITS)).min(64);
        let first = first + (1 << LENGTH_BITS) + (length << LEADING_BITS);
        let mut number = u64::from(length > 0);
        for at in (0..length.saturating_sub(1)).rev() {
            let place = (number < 1 << LEADING_BITS).then(|| first + number as usize);
            number = number << 1 | u64::from(self.bit(place, given >> at & 1 == 1));
        }
        number
    }

    pub fn finish(mut self) -> Vec<u8> {
        // The two ends differ in their first byte, so this one, with zeros after it, lies between.
        self.written.push((self.high >> 24) as u8);
        self.written
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_numbers_are_read_back() {
        for seed in 0..300 {
            let mut random = fastrand::Rng::with_seed(seed);
            let usual = random.u64(..) >> random.u32(..64);
            let mut draw = |_| match random.u64(..seed % 50 + 1) {
                0 => (random.usize(..3), random.u64(..) >> random.u32(..64)),
                _ => (0, usual),
            };
            let (numbers, mut writer) =
                (Vec::from_iter((0..seed).map(&mut draw)), Coder::writer(3));
            numbers.iter().for_each(|&(kind, it)| assert_eq!(writer.number(kind, it), it));
            let bytes = writer.finish();
            let mut reader = Coder::reader(3, &bytes);
            numbers.iter().for_each(|&(kind, it)| assert_eq!(reader.number(kind, 0), it, "{seed}"));
        }
    }
}
