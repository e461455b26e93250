//! Values kept in files from one job to the next, each with a checksum.

use std::fs;
use std::path::Path;

use pinch_os::{damage, durable, spare};
use pinch_value::Value;
use pinch_value::pack::{pack, seal, unpack, unseal};

use crate::limits::CACHED_VALUE_BYTES;
use crate::{Doing, Result};

const FORMAT: u8 = 1;

fn decode(bytes: &[u8]) -> Option<Value> {
    unpack(unseal(bytes.strip_prefix(&[FORMAT])?)?, CACHED_VALUE_BYTES).ok()
}

/// Refuses a value that could not be read back.
fn encode(value: &Value) -> std::io::Result<Vec<u8>> {
    let packed = pack(value)?;
    unpack(&packed, CACHED_VALUE_BYTES)?;
    Ok([&[FORMAT], &seal(&packed)[..], &packed].concat())
}

/// `None` if there is no file. One that is damaged or of another format is set aside.
pub fn load(path: &Path) -> Option<Value> {
    let value = match fs::read(path) {
        Ok(bytes) => decode(&bytes),
        Err(error) if damage::is_damage(&error) => None,
        Err(_) => return None,
    };
    if value.is_none() {
        damage::set_aside(path);
    }
    value
}

/// Only the owner can read the file.
pub fn save(path: &Path, value: &Value) -> Result<()> {
    let saved = encode(value).and_then(|bytes| {
        path.parent().map_or(Ok(()), durable::private_folder)?;
        durable::write(path, &bytes, 0o600)
    });
    saved.doing("write", path.display())
}

/// For a value that can be had again, so that a disk which refuses it need not fail the job.
pub fn save_or_warn(path: &Path, value: &Value) {
    save(path, value).unwrap_or_else(|error| log::warn!("{error}"));
}

/// As [`save`], for a value that cannot be had again: it gets a [spare].
pub fn save_with_spare(path: &Path, value: &Value) -> Result<()> {
    encode(value).and_then(|bytes| spare::write(path, &bytes)).doing("write", path.display())
}

/// As [`load`], with the spare in the place of a damaged file. An error means that the file may be
/// sound, and must not be overwritten.
pub fn load_with_spare(path: &Path) -> Result<Option<Value>> {
    match spare::read(path, |bytes, _| decode(bytes).is_some()) {
        Ok(bytes) => Ok(bytes.and_then(|bytes| decode(&bytes))),
        Err(spare::Error::Damaged) => {
            damage::set_aside(path);
            Ok(None)
        }
        Err(spare::Error::Unreadable(error)) => Err(error).doing("read", path.display()),
    }
}

#[cfg(test)]
mod tests {
    use pinch_value::map;

    use super::*;

    #[test]
    fn a_damaged_value_is_never_given_out() {
        for length in [0, 40, 2000] {
            let value: Value = map! { "text" => "ab".repeat(length), "n" => 1000 }.into();
            let bytes = encode(&value).unwrap();
            assert!((0..bytes.len()).all(|end| decode(&bytes[..end]).is_none()));
            for (at, change) in (0..bytes.len()).flat_map(|at| (1..=255).map(move |it| (at, it))) {
                let mut flipped = bytes.clone();
                flipped[at] ^= change;
                assert!(decode(&flipped).is_none_or(|read| read == value), "byte {at}");
            }
        }
    }

    #[test]
    fn agents_from_before_the_checksum_share_these_files() {
        let value: Value = map! { "a" => 1 }.into();
        let unsealed = [vec![FORMAT], pack(&value).unwrap()].concat();
        assert_eq!(decode(&unsealed).as_ref(), Some(&value));
        assert_eq!(unpack(&encode(&value).unwrap()[1..], 1000).unwrap(), value);
    }
}
