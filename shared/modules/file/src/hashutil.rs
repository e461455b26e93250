//! `hashutil.*`: hashes and Base64 of strings and files.

use std::path::PathBuf;

use base64ct::{Base64, Encoding};
use pinch_runtime::{Error, Result, functions};
use pinch_value::Value;

use crate::hash::Algorithm;

/// The bytes on one line of MIME's Base64.
const LINE_BYTES: usize = 57;

functions! {
    /// The hash of a string, in hex.
    Instant "hashutil.digest" fn digest(_cx, instr: Value, checksum: String = "md5".into()) -> String {
        hash(&checksum, instr)
    }

    /// The hash of a file, in hex.
    Volatile "hashutil.digest_file" fn digest_file(_cx, infile: PathBuf, checksum: String = "md5".into()) -> String {
        Algorithm::named(&checksum)?.of_file(&infile)
    }

    /// The MD5 hash of a string, in hex.
    Instant "hashutil.md5_digest" fn md5_digest(_cx, instr: Value) -> String {
        hash("md5", instr)
    }

    /// The SHA-256 hash of a string, in hex.
    Instant "hashutil.sha256_digest" fn sha256_digest(_cx, instr: Value) -> String {
        hash("sha256", instr)
    }

    /// The SHA-512 hash of a string, in hex.
    Instant "hashutil.sha512_digest" fn sha512_digest(_cx, instr: Value) -> String {
        hash("sha512", instr)
    }

    /// The hash of a value, in hex.
    Instant "random.hash" fn random_hash(_cx, value: Value, algorithm: String = "sha512".into()) -> String {
        hash(&algorithm, value)
    }

    /// A string in Base64, on one line.
    Instant "hashutil.base64_b64encode" fn b64encode(_cx, instr: Value) -> String {
        Ok(Base64::encode_string(&bytes(instr)))
    }

    /// A string in Base64, in lines of 76 characters.
    Instant "hashutil.base64_encodestring" fn encodestring(_cx, instr: Value) -> String {
        Ok(bytes(instr).chunks(LINE_BYTES).map(|line| Base64::encode_string(line) + "\n").collect())
    }

    /// Decodes Base64.
    Instant "hashutil.base64_b64decode" fn b64decode(_cx, instr: String) -> Value {
        decode(instr)
    }

    /// Another name for `hashutil.base64_b64decode`.
    Instant "hashutil.base64_decodestring" fn decodestring(_cx, instr: String) -> Value {
        decode(instr)
    }
}

fn bytes(value: Value) -> Vec<u8> {
    match value {
        Value::Bytes(bytes) => bytes,
        text => text.to_string().into(),
    }
}

fn hash(algorithm: &str, value: Value) -> Result<String> {
    Ok(Algorithm::named(algorithm)?.of_reader(&mut bytes(value).as_slice())?)
}

fn decode(text: String) -> Result<Value> {
    from_base64(text).map(Value::text)
}

pub fn from_base64(mut text: String) -> Result<Vec<u8>> {
    text.retain(|it| !it.is_ascii_whitespace());
    Base64::decode_vec(&text).map_err(|_| Error::invalid("the text is not Base64"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_is_hashed_as_its_text() {
        assert_eq!(hash("md5", 123.into()).unwrap(), "202cb962ac59075b964b07152d234b70");
    }

    #[test]
    fn base64_may_have_line_breaks_and_hold_any_bytes() {
        assert_eq!(decode("cGlu\r\nY2g=\n".into()), Ok("pinch".into()));
        assert_eq!(decode("/w==".into()), Ok(Value::Bytes(vec![0xff])));
        assert!(decode("pinch!".into()).is_err());
    }
}
