//! The one way to read a return back, in parts or whole.

use std::io::{self, ErrorKind};
use std::ops::Range;
use std::sync::Arc;

use pinch_value::Value;
use pinch_value::pack::unpack;

use super::{Area, Blob, Blobs, Extent};
use crate::limits::READ_BYTES;
use crate::store::Body;

/// A blob that is read from front to back.
pub struct Reading {
    blob: Arc<dyn Blob>,
    left: Range<u64>,
}

fn damaged() -> io::Error {
    io::Error::new(ErrorKind::InvalidData, "it is damaged on the master's disk")
}

impl Reading {
    /// A stored return, to its end. All of it is checked first, so that no wrong byte is given out.
    pub fn checked(blobs: &dyn Blobs, name: &str, part: Range<u64>) -> io::Result<Self> {
        let (blob, extent) = blobs.open(Area::Returns, name)?;
        let (mut all, mut found) =
            (Self { blob: blob.clone(), left: 0..part.end }, Extent::default());
        let mut bytes = Vec::new();
        while all.read_into(&mut bytes)? {
            found = found.followed_by(&bytes);
        }
        if found == extent { Ok(Self { blob, left: part }) } else { Err(damaged()) }
    }

    /// A part of a blob that is checked in another way, as one is when it arrives.
    pub fn unchecked(
        blobs: &dyn Blobs,
        area: Area,
        name: &str,
        part: Range<u64>,
    ) -> io::Result<Self> {
        Ok(Self { blob: blobs.open(area, name)?.0, left: part })
    }

    /// Puts the next part in the place of what `part` holds. False at the end.
    pub fn read_into(&mut self, part: &mut Vec<u8>) -> io::Result<bool> {
        let length = self.left.end.saturating_sub(self.left.start).min(READ_BYTES as u64);
        part.resize(length as usize, 0);
        if self.blob.read_at(part, self.left.start)? < part.len() {
            return Err(damaged());
        }
        self.left.start += length;
        Ok(length > 0)
    }
}

/// A return as a value that takes at most `limit` bytes. No bytes at all is null. It may block.
pub fn read_value(blobs: &dyn Blobs, body: &Body, limit: usize) -> io::Result<Value> {
    match body {
        _ if body.length() == 0 => Ok(Value::Null),
        _ if body.length() > limit as u64 => {
            Err(io::Error::new(ErrorKind::FileTooLarge, format!("it is over {limit} bytes")))
        }
        Body::Inline(packed) => unpack(packed, limit),
        Body::File { name, length } => {
            let mut reading = Reading::checked(blobs, name, 0..*length)?;
            let (mut packed, mut part) = (Vec::with_capacity(*length as usize), Vec::new());
            while reading.read_into(&mut part)? {
                packed.extend_from_slice(&part);
            }
            unpack(&packed, limit)
        }
    }
}
