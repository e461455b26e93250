//! Any file comes back whole from its delta, and what has not changed costs next to nothing.

use std::io::{self, Read, Write};

use fastrand::Rng;
use pinch_delta::limits::{CACHED_BASE_BYTES, FRAME_BYTES, WINDOW_BYTES};
use pinch_delta::{Contents, Decoder, Effort, encode, resume_point};

fn noise(rng: &mut Rng, size: usize) -> Vec<u8> {
    let mut bytes = vec![0; size];
    rng.fill(&mut bytes);
    bytes
}

fn delta(old: &[u8], mut new: &[u8]) -> Vec<u8> {
    let mut delta = Vec::new();
    encode(&old, old.len() as u64, &mut new, Effort::Thorough, &mut delta).unwrap();
    delta
}

/// The rest of the file, after its first `had` bytes.
fn apply(old: &[u8], delta: &[u8], had: usize, piece_bytes: usize) -> io::Result<Vec<u8>> {
    let mut new = Vec::new();
    let mut decoder = Decoder::new(&old, &mut new, had as u64);
    delta.chunks(piece_bytes).try_for_each(|piece| decoder.write_all(piece))?;
    Ok(new)
}

fn checked_length(old: &[u8], new: &[u8]) -> usize {
    let delta = delta(old, new);
    assert!(apply(old, &delta, 0, 16_000).unwrap() == new);
    delta.len()
}

/// Noise, runs and repeats.
fn mixture(rng: &mut Rng, most: usize) -> Vec<u8> {
    let (mut bytes, size) = (Vec::new(), rng.usize(..=most));
    while bytes.len() < size {
        let length = rng.usize(1..=size - bytes.len());
        match rng.u8(..3) {
            0 => bytes.extend(noise(rng, length)),
            1 => bytes.resize(bytes.len() + length, rng.u8(..2)),
            _ => {
                let period = rng.usize(1..40);
                bytes.extend(noise(rng, period).iter().cycle().take(length));
            }
        }
    }
    bytes
}

fn edited(rng: &mut Rng, old: &[u8]) -> Vec<u8> {
    let mut new = old.to_vec();
    for _ in 0..rng.usize(..12) {
        let start = rng.usize(..=new.len());
        let end = rng.usize(start..=new.len().min(start + 1 + old.len() / 4));
        match rng.u8(..4) {
            0 => drop(new.splice(start..end, mixture(rng, 1 + old.len() / 4))),
            1 => new[start..].rotate_left(end - start),
            2 => new.extend_from_within(start..end),
            _ => new[start..end].iter_mut().step_by(rng.usize(1..30)).for_each(|it| *it ^= 4),
        }
    }
    new
}

#[test]
fn any_file_comes_back_from_any_offset_however_its_delta_is_cut() {
    for seed in 0..400 {
        let rng = &mut Rng::with_seed(seed);
        let old = mixture(rng, [0, 20, 3000, 3000, 600_000][seed as usize % 5]);
        let new = if seed % 7 == 0 { mixture(rng, 400_000) } else { edited(rng, &old) };
        let delta = delta(&old, &new);
        for had in [0, rng.usize(..=new.len())] {
            let from = resume_point(&&delta[..], delta.len() as u64, had as u64).unwrap();
            let piece_bytes = rng.usize(1..20 + delta.len());
            let rest = apply(&old, &delta[from as usize..], had, piece_bytes).unwrap();
            assert!(rest == new[had..], "seed {seed}");
        }
    }
}

#[test]
fn a_damaged_delta_or_base_is_an_error_or_another_file_and_never_a_panic() {
    let mut refusals = 0;
    for seed in 0..3000 {
        let rng = &mut Rng::with_seed(seed);
        let old = mixture(rng, 2000);
        let delta = delta(&old, &edited(rng, &old));
        let Some((header, body)) = delta.split_at_checked(12) else { continue };
        // Most damage to deflated bytes would never reach the steps.
        let mut batch = miniz_oxide::inflate::decompress_to_vec(body).unwrap();
        let at = rng.usize(..batch.len().min(60));
        batch[at] = rng.u8(..);
        let body = miniz_oxide::deflate::compress_to_vec(&batch, 1);
        let mut damaged = [&(body.len() as u32).to_le_bytes(), &header[4..], &body].concat();
        if seed % 4 == 0 {
            let at = rng.usize(..damaged.len());
            damaged[at] = rng.u8(..);
        }
        let (base, mut new) = (&old[..old.len() - old.len().min(seed as usize % 3)], Vec::new());
        let mut decoder = Decoder::new(&base, &mut new, 0);
        let is_refused = decoder.write_all(&damaged).is_err();
        assert_eq!((decoder.is_damaged(), decoder.is_refused()), (is_refused, false));
        refusals += usize::from(is_refused);
    }
    assert!(refusals > 500, "{refusals}");
}

#[test]
fn a_full_disk_is_not_taken_for_damage() {
    let (base, mut room) = (pinch_delta::NO_BASE, [0; 5]);
    let mut disk = &mut room[..];
    let mut decoder = Decoder::new(&base, &mut disk, 0);
    assert!(decoder.write_all(&delta(&[], b"more than five")).is_err());
    assert!(decoder.is_refused() && !decoder.is_damaged());
}

#[test]
fn an_edit_costs_what_it_adds() {
    let rng = &mut Rng::with_seed(1);
    let old = noise(rng, 2 * WINDOW_BYTES + 1000);
    let (head, tail) = old.split_at(WINDOW_BYTES - 3);
    assert!(checked_length(&old, &old) < 50);
    assert!(checked_length(&old, &[head, &noise(rng, 99), tail].concat()) < 200);
    assert!(checked_length(&old, &[tail, head].concat()) < 100);
    assert!(checked_length(&old, &[&noise(rng, 300_000), &tail[777..]].concat()) < 301_000);
}

#[test]
fn moved_code_costs_little_for_each_address() {
    let rng = &mut Rng::with_seed(2);
    let old = noise(rng, 400_000);
    let mut new = [&noise(rng, 40), &old[..]].concat();
    new.iter_mut().step_by(20).for_each(|address| *address = address.wrapping_add(40));
    assert!(checked_length(&old, &new) < 1000);
}

#[test]
fn without_a_base_a_file_is_as_small_as_gzip_makes_it() {
    let rng = &mut Rng::with_seed(3);
    for new in [noise(rng, 4000).repeat(1000), vec![0; 4_000_000], noise(rng, 1_000_000)] {
        let deflated = miniz_oxide::deflate::compress_to_vec(&new, 6).len();
        assert!(checked_length(&[], &new) < deflated + deflated / 20 + 3000);
    }
}

#[test]
fn a_transfer_that_goes_on_repeats_one_frame_at_most() {
    let new = noise(&mut Rng::with_seed(4), 1_000_000);
    let delta = delta(&[], &new);
    let from = resume_point(&&delta[..], delta.len() as u64, 900_000).unwrap();
    assert!(delta.len() - (from as usize) < 100_000 + FRAME_BYTES);
}

/// Noise that takes no memory.
struct Endless;

impl Contents for Endless {
    fn fill(&self, into: &mut [u8], offset: u64) -> io::Result<()> {
        const BLOCK: u64 = 1 << 14;
        let mut filled = 0;
        while filled < into.len() {
            let at = offset + filled as u64;
            let block = noise(&mut Rng::with_seed(at / BLOCK), BLOCK as usize);
            filled += (&block[(at % BLOCK) as usize..]).read(&mut into[filled..])?;
        }
        Ok(())
    }
}

#[test]
fn stretches_are_found_all_over_a_base_that_is_larger_than_memory_holds() {
    let (rng, length) = (&mut Rng::with_seed(5), 2 * CACHED_BASE_BYTES as u64 + 12_345);
    let mut new = Vec::new();
    for _ in 0..20 {
        let mut stretch = vec![0; 50_000];
        Endless.fill(&mut stretch, rng.u64(..length - 50_000)).unwrap();
        new.extend([stretch, noise(rng, 10)].concat());
    }
    let (mut delta, mut again) = (Vec::new(), Vec::new());
    encode(&Endless, length, &mut &new[..], Effort::Quick, &mut delta).unwrap();
    Decoder::new(&Endless, &mut again, 0).write_all(&delta).unwrap();
    assert!(again == new && delta.len() < 1000, "{}", delta.len());
}
