//! The bytes of a large return's file, which a later master must go on reading.

use std::fs;

use pinch_master::store::returns::{self, Extent};
use pinch_proto::{Epoch, Jid, Ticket};

const NAME: &str = "19700101000000000002-0000000000000001-d99cff6fc8a2f1fbc39e1c8f4f9eb28d-1f";
const MAGIC: &[u8] = b"pinch-return\0\0\0\x01";
const EXTENT: &[u8] = b"\x06\x00\x00\x00\x00\x00\x00\x00\xef\x39\x8e\x4b\x72\xc5\xa0\x3f";

#[test]
fn a_return_is_written_as_released() {
    let (root, ticket) = (tempfile::tempdir().unwrap(), Ticket::Issued(Epoch(1), Jid(2)));
    let name = returns::name(&"kiosk".parse().unwrap(), ticket, 31);
    assert_eq!(name, NAME);
    let (file, empty) = returns::open(root.path(), &name, true).unwrap();
    returns::checkpoint(&file, returns::append(&file, empty, b"abcdef").unwrap(), true).unwrap();
    assert_eq!(fs::read(root.path().join(NAME)).unwrap(), [MAGIC, EXTENT, b"abcdef"].concat());
}

#[test]
fn a_return_resumes_at_its_checkpoint_or_afresh_if_that_is_damaged() {
    let (root, sound) = (tempfile::tempdir().unwrap(), [MAGIC, EXTENT, b"abcdef-torn"].concat());
    let extent_of = |bytes: &[u8]| {
        fs::write(root.path().join(NAME), bytes).unwrap();
        returns::open(root.path(), NAME, false).unwrap().1
    };
    assert_eq!(extent_of(&sound), Extent { length: 6, checksum: 0x4b8e39ef });
    for at in 0..returns::HEAD_BYTES as usize {
        let mut damaged = sound.clone();
        damaged[at] ^= 1;
        assert_eq!(extent_of(&damaged), Extent::default(), "byte {at}");
    }
}
