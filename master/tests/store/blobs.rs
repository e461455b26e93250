//! The bytes of a large return's file, which a later master must go on reading.

use std::fs;
use std::path::Path;

use pinch_master::store::Body;
use pinch_master::store::blobs::{Area, Blobs, Extent, Folders, Reading, read_value, return_name};
use pinch_proto::{Epoch, Jid, Ticket};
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
