//! Files and folders as they pass through a session, on their way to `pinch-cp`.
//!
//! Each entry is framed as a record is. A name is one step of a path, and never a whole one.

use std::io::{self, Read};

use pinch_proto::Fault;
use serde::{Deserialize, Serialize};

use crate::limits::OPENING_BYTES;
use crate::record::write_framed;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Named {
    pub name: Vec<u8>,
    pub mode: u32,
    /// In seconds since 1970.
    pub modified: i64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Entry {
    /// What follows is in it, up to its `Close`.
    Folder(Named),
    /// `Bytes` follow, and then `Close`, or `Problem` if it could not be read to its end.
    File(Named),
    /// This many bytes of the file come next.
    Bytes(u32),
    Close,
    Link {
        name: Vec<u8>,
        target: Vec<u8>,
    },
    /// Something has been left out.
    Problem(String),
}

impl Entry {
    pub fn write(&self, out: &mut Vec<u8>) {
        write_framed(self, out);
    }

    /// `None` at the end.
    pub fn read(from: &mut dyn Read) -> io::Result<Option<Self>> {
        let mut length = [0; 4];
        if from.read(&mut length[..1])? == 0 {
            return Ok(None);
        }
        from.read_exact(&mut length[1..])?;
        let bytes = u32::from_le_bytes(length) as usize;
        if bytes > OPENING_BYTES {
            return Err(Fault::Oversized { bytes, limit: OPENING_BYTES }.into());
        }
        let mut body = vec![0; bytes];
        from.read_exact(&mut body)?;
        Ok(Some(postcard::from_bytes(&body).map_err(|_| Fault::Malformed)?))
    }
}
