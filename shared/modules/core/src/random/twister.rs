//! Python's seeded numbers, which trees use to spread cron jobs: a device keeps its minute when it
//! leaves Salt. This is the Mersenne Twister MT19937, and no good for secrets.

use pinch_value::Value;
use sha2::{Digest, Sha512};

const WORDS: usize = 624;
const MIDDLE: usize = 397;

pub struct Twister {
    state: Vec<u32>,
    next: usize,
}

impl Twister {
    /// Python makes one long number of a text and its hash.
    pub fn new(seed: &Value) -> Self {
        let number = match seed {
            Value::Int(number) => number.unsigned_abs().to_be_bytes().to_vec(),
            other => {
                let text = other.to_string();
                [text.as_bytes(), &Sha512::digest(&text)].concat()
            }
        };
        let first = number.iter().position(|byte| *byte != 0).unwrap_or(number.len() - 1);
        let word = |bytes: &[u8]| bytes.iter().fold(0, |word, byte| word << 8 | u32::from(*byte));
        Self::from_key(&number[first..].rchunks(4).map(word).collect::<Vec<_>>())
    }

    fn from_key(key: &[u32]) -> Self {
        let spread = |word: u32, by: u32| (word ^ word >> 30).wrapping_mul(by);
        let mut state = vec![19_650_218];
        for at in 1..WORDS {
            state.push(spread(state[at - 1], 1_812_433_253).wrapping_add(at as u32));
        }
        // One pass mixes the key in, and a second mixes the result.
        let (keyed, mut at) = (WORDS.max(key.len()), 1);
        for round in 0..keyed + WORDS - 1 {
            let index = round % key.len();
            let (by, added) = match round < keyed {
                true => (1_664_525, key[index].wrapping_add(index as u32)),
                false => (1_566_083_941, (at as u32).wrapping_neg()),
            };
            state[at] = (state[at] ^ spread(state[at - 1], by)).wrapping_add(added);
            at += 1;
            if at == WORDS {
                (state[0], at) = (state[WORDS - 1], 1);
            }
        }
        state[0] = 1 << 31;
        Self { state, next: 0 }
    }

    fn word(&mut self) -> u32 {
        let (at, later) = (self.next, |by| self.state[(self.next + by) % WORDS]);
        let joined = later(0) & 1 << 31 | later(1) & !(1 << 31);
        let mut word = later(MIDDLE) ^ (joined >> 1) ^ ((joined & 1) * 0x9908_b0df);
        (self.state[at], self.next) = (word, (at + 1) % WORDS);
        word ^= word >> 11;
        word ^= word << 7 & 0x9d2c_5680;
        word ^= word << 15 & 0xefc6_0000;
        word ^ word >> 18
    }

    /// `None` if `count` is 0.
    pub fn below(&mut self, count: u64) -> Option<u64> {
        let bits = count.checked_ilog2()? + 1;
        loop {
            let low = u64::from(self.word());
            let number = match bits {
                ..=32 => low >> (32 - bits),
                _ => low | u64::from(self.word() >> (64 - bits)) << 32,
            };
            if number < count {
                return Some(number);
            }
        }
    }
}
