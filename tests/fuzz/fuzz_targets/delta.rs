//! Any bytes are refused as a delta or give the same file however they are cut, and any file comes
//! back from its own delta.

#![no_main]

use std::io::Write;

use libfuzzer_sys::fuzz_target;
use pinch_delta::{Decoder, Effort, encode, resume_point};

const ROOM_BYTES: usize = 1 << 20;

/// The file from `had` on, unless the delta is refused.
fn apply(base: &[u8], delta: &[u8], had: u64, piece_bytes: usize) -> Option<Vec<u8>> {
    let mut room = vec![0; ROOM_BYTES];
    let mut disk = &mut room[..];
    let mut decoder = Decoder::new(&base, &mut disk, had);
    delta.chunks(piece_bytes).try_for_each(|piece| decoder.write_all(piece)).ok()?;
    let length = (decoder.written() - had) as usize;
    Some(room[..length].to_vec())
}

/// A frame around a stored deflate block, so that the fuzzer reaches the steps.
fn framed(batches: &[u8]) -> Vec<u8> {
    let length = batches.len() as u16;
    let block = [&[1][..], &length.to_le_bytes(), &(!length).to_le_bytes(), batches].concat();
    [&(block.len() as u32).to_le_bytes()[..], &[0; 8], &block].concat()
}

fuzz_target!(|input: &[u8]| {
    let [cut, had, split, bytes @ ..] = input else { return };
    let (base, rest) = bytes.split_at(bytes.len() * usize::from(*split) / 256);
    let (piece_bytes, had) = (1 + usize::from(*cut), usize::from(*had).min(rest.len()));
    for delta in [rest, &framed(rest)] {
        let _ = resume_point(&delta, delta.len() as u64, had as u64);
        let [whole, pieces] =
            [usize::MAX, piece_bytes].map(|it| apply(base, delta, had as u64, it));
        assert!(whole.is_none() || pieces.is_none() || whole == pieces);
    }
    let mut delta = Vec::new();
    encode(&base, base.len() as u64, &mut &*rest, Effort::Quick, &mut delta).expect("it encodes");
    assert_eq!(apply(base, &delta, had as u64, piece_bytes).as_deref(), Some(&rest[had..]));
});
