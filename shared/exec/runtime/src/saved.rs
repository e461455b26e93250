//! Values kept in the cache folder from one job to the next.

use std::fs;
use std::path::Path;

use pinch_os::durable;
use pinch_value::Value;
use pinch_value::pack::{pack, unpack};

use crate::limits::CACHED_VALUE_BYTES;
use crate::{Doing, Result};

const FORMAT: u8 = 1;

/// `None` if the file is missing, damaged or of another format.
pub fn load(path: &Path) -> Option<Value> {
    let bytes = fs::read(path).ok()?;
    unpack(bytes.strip_prefix(&[FORMAT])?, CACHED_VALUE_BYTES).ok()
}

/// Only the owner can read the file.
pub fn save(path: &Path, value: &Value) -> Result<()> {
    let saved = pack(value).and_then(|packed| {
        path.parent().map_or(Ok(()), durable::private_folder)?;
        durable::write(path, &[&[FORMAT], packed.as_slice()].concat(), 0o600)
    });
    saved.doing("write", path.display())
}

/// For a value that can be had again, so that a disk which refuses it need not fail the job.
pub fn save_or_warn(path: &Path, value: &Value) {
    save(path, value).unwrap_or_else(|error| log::warn!("{error}"));
}
