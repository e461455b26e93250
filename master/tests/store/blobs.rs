//! What blobs do on either backend, and the bytes of a return's file, which a later master must go on
//! reading.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;
use std::sync::Arc;

use pinch_master::store::Body;
use pinch_master::store::blobs::{Area, Blobs, Extent, Folders, Reading, read_value, return_name};
use pinch_proto::{Epoch, Jid, Ticket};
use pinch_tests::PATIENCE;
use pinch_value::Value;
use pinch_value::pack::pack;

const NAME: &str = "19700101000000000002-0000000000000001-d99cff6fc8a2f1fbc39e1c8f4f9eb28d-1f";
const MAGIC: &[u8] = b"pinch-return\0\0\0\x01";
const EXTENT: &[u8] = b"\x06\x00\x00\x00\x00\x00\x00\x00\xef\x39\x8e\x4b\x72\xc5\xa0\x3f";

fn with_return(root: &Path, bytes: &[u8]) -> Folders {
    let blobs = Folders::new(root, root);
    let (blob, empty) = blobs.resume(Area::Returns, NAME, true).unwrap();
    blob.checkpoint(blob.append(empty, bytes).unwrap()).unwrap();
    blobs
}

#[test]
fn a_return_is_written_as_released() {
    let (root, ticket) = (tempfile::tempdir().unwrap(), Ticket::Issued(Epoch(1), Jid(2)));
    assert_eq!(return_name(&"kiosk".parse().unwrap(), ticket, 31), NAME);
    with_return(root.path(), b"abcdef");
    assert_eq!(
        fs::read(root.path().join("returns").join(NAME)).unwrap(),
        [MAGIC, EXTENT, b"abcdef"].concat()
    );
}

#[test]
fn a_return_resumes_at_its_checkpoint_or_afresh_if_that_is_damaged() {
    let (root, sound) = (tempfile::tempdir().unwrap(), [MAGIC, EXTENT, b"abcdef-torn"].concat());
    let blobs = with_return(root.path(), b"");
    let extent_of = |bytes: &[u8]| {
        fs::write(root.path().join("returns").join(NAME), bytes).unwrap();
        blobs.resume(Area::Returns, NAME, false).unwrap().1
    };
    assert_eq!(extent_of(&sound), Extent { length: 6, checksum: 0x4b8e39ef });
    for at in 0..MAGIC.len() + EXTENT.len() {
        let mut damaged = sound.clone();
        damaged[at] ^= 1;
        assert_eq!(extent_of(&damaged), Extent::default(), "byte {at}");
    }
}

#[test]
fn no_byte_of_a_damaged_return_is_given_out() {
    let (root, value) = (tempfile::tempdir().unwrap(), Value::from("what the job gave"));
    let (packed, path) = (pack(&value).unwrap(), root.path().join("returns").join(NAME));
    let (blobs, length) = (with_return(root.path(), &packed), packed.len() as u64);
    let (body, sound) = (Body::File { name: NAME.into(), length }, fs::read(&path).unwrap());
    assert_eq!(read_value(&blobs, &body, 999).unwrap(), value);
    for at in 0..sound.len() {
        let mut flipped = sound.clone();
        flipped[at] ^= 1;
        for damaged in [&flipped, &sound[..at]] {
            fs::write(&path, damaged).unwrap();
            assert!(Reading::checked(&blobs, NAME, length - 1..length).is_err(), "byte {at}");
        }
    }
    blobs.remove(Area::Returns, NAME);
    assert!(read_value(&blobs, &body, 999).is_err() && blobs.list(Area::Returns).is_empty());
}

pub fn noise(length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(length as u64).fill(&mut bytes);
    bytes
}

/// What every backend does. `open` gives the blobs as the next master finds them.
fn keeps_the_contract(open: &dyn Fn() -> Arc<dyn Blobs>) {
    for seed in 0..4 {
        let (mut random, bytes) =
            (fastrand::Rng::with_seed(seed), noise(1_500_000 + seed as usize));
        let (area, durable) = ([Area::Returns, Area::Transfers][seed as usize % 2], seed < 2);
        let (mut acked, mut blobs) = (Extent::default(), open());
        assert_eq!(blobs.open(area, NAME).err().map(|it| it.kind()), Some(ErrorKind::NotFound));
        while acked.length < bytes.len() as u64 {
            blobs = open();
            let (blob, mut extent) = blobs.resume(area, NAME, durable).unwrap();
            assert_eq!(extent, acked, "seed {seed}");
            for _ in 0..random.usize(1..8) {
                let (start, most) =
                    (extent.length as usize, [1, 900, 70_000, 600_000][random.usize(..4)]);
                let end = bytes.len().min(start + random.usize(..=most));
                extent = blob.append(extent, &bytes[start..end]).unwrap();
                if random.bool() {
                    blob.checkpoint(extent).unwrap();
                    acked = extent;
                }
                // What is written can be read at once, with no checkpoint.
                let from = random.usize(..=end);
                let mut part = vec![0; random.usize(..=end - from)];
                let count =
                    blobs.open(area, NAME).unwrap().0.read_at(&mut part, from as u64).unwrap();
                assert!(count == part.len() && part == bytes[from..from + count], "seed {seed}");
            }
        }
        let (blob, extent) = blobs.open(area, NAME).unwrap();
        assert_eq!(extent, Extent::default().followed_by(&bytes));
        let read = |offset| blob.read_at(&mut [0; 9], offset).unwrap_or_default();
        let end = extent.length;
        assert_eq!([end - 4, end, end + 1, 1 << 40, u64::MAX].map(read), [4, 0, 0, 0, 0]);
        let listed = blobs.list(area);
        assert!(
            matches!(&listed[..], [it] if it.name == NAME && it.bytes >= end && it.age < PATIENCE)
        );
        assert!(blobs.list([Area::Transfers, Area::Returns][seed as usize % 2]).is_empty());
        blobs.remove(area, NAME);
        blobs.remove(area, NAME);
        assert!(blobs.list(area).is_empty());
    }
}

#[test]
fn files_resume_at_any_checkpoint_and_are_read_at_any_offset() {
    let root = tempfile::tempdir().unwrap();
    keeps_the_contract(&|| Arc::new(Folders::new(root.path(), root.path())));
}

#[cfg(feature = "postgres")]
#[test]
fn chunks_resume_at_any_checkpoint_and_are_read_at_any_offset() {
    let Some(postgres) = pinch_tests::Postgres::start() else { return };
    keeps_the_contract(&|| crate::shared_blobs::master(&postgres));
    assert_eq!(postgres.sql("SELECT count(*) FROM blob_chunks"), "0");
}
