//! The hash functions that users name.

use std::fmt::Write;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use pinch_runtime::{Doing, Error, Result};
use sha2::digest::{Digest, DynDigest};

use crate::limits::BUFFER_BYTES;
use crate::text::open_regular;

#[derive(Clone, Copy)]
pub struct Algorithm {
    pub name: &'static str,
    hex_digits: usize,
    start: fn() -> Box<dyn DynDigest>,
}

const ALGORITHMS: [Algorithm; 6] = [
    Algorithm { name: "md5", hex_digits: 32, start: || Box::new(md5::Md5::new()) },
    Algorithm { name: "sha1", hex_digits: 40, start: || Box::new(sha1::Sha1::new()) },
    Algorithm { name: "sha224", hex_digits: 56, start: || Box::new(sha2::Sha224::new()) },
    Algorithm { name: "sha256", hex_digits: 64, start: || Box::new(sha2::Sha256::new()) },
    Algorithm { name: "sha384", hex_digits: 96, start: || Box::new(sha2::Sha384::new()) },
    Algorithm { name: "sha512", hex_digits: 128, start: || Box::new(sha2::Sha512::new()) },
];

impl Algorithm {
    pub fn named(name: &str) -> Result<Self> {
        ALGORITHMS.into_iter().find(|it| it.name.eq_ignore_ascii_case(name)).ok_or_else(|| {
            let known = ALGORITHMS.map(|it| it.name).join(", ");
            Error::invalid(format!("'{name}' is not a hash type; there are {known}"))
        })
    }

    /// The hash of all that `reader` has left, in hex.
    pub fn of_reader(self, reader: &mut dyn Read) -> io::Result<String> {
        let (mut hasher, mut reader) =
            ((self.start)(), BufReader::with_capacity(BUFFER_BYTES, reader));
        while let bytes @ [_, ..] = reader.fill_buf()? {
            hasher.update(bytes);
            let count = bytes.len();
            reader.consume(count);
        }
        let (mut hex, mut sum) = (String::new(), vec![0; self.hex_digits / 2]);
        hasher.finalize_into_reset(&mut sum).map_err(io::Error::other)?;
        for byte in sum {
            let _ = write!(hex, "{byte:02x}");
        }
        Ok(hex)
    }

    pub fn of_file(self, path: &Path) -> Result<String> {
        open_regular(path)
            .and_then(|mut file| self.of_reader(&mut file))
            .doing("read", path.display())
    }
}

/// A hash that a file should have.
pub struct Checksum {
    pub algorithm: Algorithm,
    /// In lower case.
    pub hex: String,
}

impl Checksum {
    /// From hex alone, whose length tells the algorithm.
    pub fn from_hex(hex: &str) -> Option<Self> {
        let algorithm = ALGORITHMS.into_iter().find(|it| it.hex_digits == hex.len())?;
        let is_hex = hex.bytes().all(|digit| digit.is_ascii_hexdigit());
        is_hex.then(|| Self { algorithm, hex: hex.to_ascii_lowercase() })
    }

    /// From `HEX`, `sha256=HEX` or `sha256:HEX`.
    pub fn parse(text: &str) -> Result<Self> {
        let (name, hex) = text.split_once(['=', ':']).map_or((None, text), |(a, b)| (Some(a), b));
        let named = name.map(|name| Algorithm::named(name.trim())).transpose()?;
        match (Self::from_hex(hex.trim()), named) {
            (Some(sum), _) if named.is_none_or(|it| it.name == sum.algorithm.name) => Ok(sum),
            (_, Some(Algorithm { name, hex_digits, .. })) => Err(Error::invalid(format!(
                "a {name} hash has {hex_digits} hex digits, unlike '{hex}'"
            ))),
            (_, None) => Err(Error::invalid(format!("'{text}' is not a hash such as sha256=HEX"))),
        }
    }

    pub fn matches(&self, path: &Path) -> Result<bool> {
        Ok(self.algorithm.of_file(path)? == self.hex)
    }
}
