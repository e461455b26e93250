//! SHA-256, by which files are named and checked.

use std::fmt;
use std::io::{self, Read, Write};

use pinch_value::Value;
use sha2::{Digest as _, Sha256};

/// A SHA-256 hash. It prints as lower-case hex.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Digest(pub [u8; 32]);

impl Digest {
    pub fn of(bytes: &[u8]) -> Self {
        Self(Sha256::digest(bytes).into())
    }

    /// Hashes all that `reader` has left.
    pub fn of_reader(reader: &mut dyn Read) -> io::Result<Self> {
        let mut hasher = Hasher::default();
        hasher.read_all(reader)?;
        Ok(hasher.finish())
    }

    pub fn from_hex(hex: &str) -> Option<Self> {
        let (pairs, []) = hex.as_bytes().as_chunks::<2>() else { return None };
        let digit = |letter: u8| char::from(letter).to_digit(16).map(|digit| digit as u8);
        let bytes = pairs.iter().map(|&[high, low]| Some(digit(high)? << 4 | digit(low)?));
        Some(Self(bytes.collect::<Option<Vec<u8>>>()?.try_into().ok()?))
    }

    /// From its 32 bytes or its hex.
    pub fn from_value(value: &Value) -> Option<Self> {
        match value {
            Value::Bytes(bytes) => Some(Self(bytes.as_slice().try_into().ok()?)),
            other => Self::from_hex(other.as_str()?),
        }
    }

    /// Half of the hash: enough to tell one version of a thing from another, on a metered link.
    pub fn version(&self) -> Value {
        Value::Bytes(self.0[..16].to_vec())
    }
}

impl From<Digest> for Value {
    fn from(digest: Digest) -> Self {
        Self::Bytes(digest.0.to_vec())
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|byte| write!(out, "{byte:02x}"))
    }
}

/// Hashes what is written to it.
#[derive(Default)]
pub struct Hasher(Sha256);

impl Hasher {
    /// For a file's *proof*: a hash that no manifest shows, so that only one who has had the file
    /// can know it. A delta gives away parts of its base, so a device names a base by this.
    pub fn for_proof() -> Self {
        Self(Sha256::new_with_prefix(b"pinch: I have this file\n"))
    }

    pub fn update(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
    }

    /// Takes all that `reader` has left, and returns how many bytes that was.
    pub fn read_all(&mut self, reader: &mut dyn Read) -> io::Result<u64> {
        io::copy(&mut io::BufReader::with_capacity(64 * 1024, reader), self)
    }

    pub fn finish(self) -> Digest {
        Digest(self.0.finalize().into())
    }
}

impl Write for Hasher {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.update(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
