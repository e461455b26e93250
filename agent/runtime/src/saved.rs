//! Values that are kept on disk, such as answers of the master. Losing one costs only a fetch.

use std::fs;
use std::path::Path;

use pinch_os::durable;
use pinch_value::Value;
use pinch_value::pack::{pack, unpack};

use crate::limits::CACHED_VALUE_BYTES;

const FORMAT: u8 = 1;

/// `None` if the file is missing, damaged or of another format.
pub fn load(path: &Path) -> Option<Value> {
    let bytes = fs::read(path).ok()?;
    unpack(bytes.strip_prefix(&[FORMAT])?, CACHED_VALUE_BYTES).ok()
}

/// Only the owner can read the file. A disk that refuses it does not fail the job.
pub fn save(path: &Path, value: &Value) {
    let saved = pack(value).and_then(|packed| {
        path.parent().map_or(Ok(()), durable::private_folder)?;
        durable::write(path, &[&[FORMAT], packed.as_slice()].concat(), 0o600)
    });
    if let Err(error) = saved {
        log::warn!("cannot write {}: {error}", path.display());
    }
}
