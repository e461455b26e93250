//! Checked records for logs on disk, so that a torn or corrupt one costs itself alone.
//!
//! A record is its body's length, the CRC-32 of those four bytes, the CRC-32 of the body, and the
//! body; all numbers are little-endian. The first checksum lets a reader find the next record after
//! damage in one pass.

pub const HEADER_BYTES: usize = 12;

/// Fills in the header of a record whose body follows it.
pub fn seal(record: &mut [u8]) {
    let (header, body) = record.split_at_mut(HEADER_BYTES);
    let length = (body.len() as u32).to_le_bytes();
    header[..4].copy_from_slice(&length);
    header[4..8].copy_from_slice(&crc32fast::hash(&length).to_le_bytes());
    header[8..].copy_from_slice(&crc32fast::hash(body).to_le_bytes());
}

/// The body of the record that `bytes` start with, if it is sound, and what follows it.
pub fn split(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let (length, rest) = bytes.split_first_chunk::<4>()?;
    let (length_checksum, rest) = rest.split_first_chunk::<4>()?;
    let (checksum, rest) = rest.split_first_chunk::<4>()?;
    if crc32fast::hash(length).to_le_bytes() != *length_checksum {
        return None;
    }
    let (body, rest) = rest.split_at_checked(u32::from_le_bytes(*length).try_into().ok()?)?;
    (crc32fast::hash(body).to_le_bytes() == *checksum).then_some((body, rest))
}
