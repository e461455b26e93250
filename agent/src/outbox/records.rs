//! The outbox's [checked records](pinch_os::records), whose bodies are in postcard.

use pinch_os::records::{HEADER_BYTES, seal, split};
use pinch_value::pack::Append;
use serde::{Deserialize, Serialize};

/// Adds one record to `out`.
pub fn encode(body: &impl Serialize, out: &mut Vec<u8>) {
    let start = out.len();
    out.extend([0; HEADER_BYTES]);
    postcard::serialize_with_flavor(body, Append(out)).expect("records serialise");
    seal(&mut out[start..]);
}

/// The record that `bytes` start with, if it is sound, and what follows it.
pub fn decode<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Option<(T, &'a [u8])> {
    let (body, rest) = split(bytes)?;
    Some((postcard::from_bytes(body).ok()?, rest))
}

/// Hands over every sound record in turn, and returns how many bytes were no part of one.
pub fn scan<'a, T: Deserialize<'a>>(mut bytes: &'a [u8], mut take: impl FnMut(T)) -> usize {
    let mut damaged = 0;
    while !bytes.is_empty() {
        if let Some((record, rest)) = decode(bytes) {
            take(record);
            bytes = rest;
        } else {
            damaged += 1;
            bytes = &bytes[1..];
        }
    }
    damaged
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_damaged_record_costs_itself_alone() {
        for seed in 0..500 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let mut bodies: Vec<Vec<u8>> =
                (0..8).map(|_| (0..rng.u8(..40)).map(|_| rng.u8(..3)).collect()).collect();
            let (mut log, mut ends) = (Vec::new(), Vec::new());
            for body in &bodies {
                encode(body, &mut log);
                ends.push(log.len());
            }
            let at = rng.usize(..log.len());
            log[at] ^= rng.u8(1..);
            bodies.remove(ends.partition_point(|&end| end <= at));

            let mut read: Vec<Vec<u8>> = Vec::new();
            assert!(scan(&log, |body| read.push(body)) > 0, "seed {seed}");
            assert_eq!(read, bodies, "seed {seed}");
        }
    }
}
