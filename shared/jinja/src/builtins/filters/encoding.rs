//! Quoting, escaping, hashes and random strings.

use base64ct::{Base64, Encoding};
use hmac::{Hmac, KeyInit, Mac};
use md5::Md5;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use sha1::Sha1;
use sha2::{Digest, Sha256, Sha512};

use crate::budget;
use crate::builtins::methods::text::{encode, hex};
use crate::builtins::{Args, Table, random};
use crate::error::{Result, fault, refuse};
use crate::object::Object;

/// Salt's namespace for the `uuid` filter, so that a name gives the same UUID here.
const UUID_NAMESPACE: u128 = 0x9163_3ebf_1c86_5e33_935a_2806_1f4b_480e;

pub const ALL: Table = &[
    ("quote", |it, _| Ok(shell_quoted(it.text()?).into())),
    ("urlencode", urlencode),
    ("to_bytes", encode),
    ("base64_encode", |it, _| Ok(Base64::encode_string(it.bytes()?).into())),
    ("base64_decode", base64_decode),
    ("md5", |it, _| digest("md5", it.bytes()?)),
    ("sha1", |it, _| digest("sha1", it.bytes()?)),
    ("sha256", |it, _| digest("sha256", it.bytes()?)),
    ("sha512", |it, _| digest("sha512", it.bytes()?)),
    ("hmac_compute", |it, args| Ok(hex(&hmac(it, args)?).into())),
    ("hmac", |it, args| {
        let (made, given) = (Base64::encode_string(&hmac(it, args)?), args.need("challenge_hmac")?);
        // Their hashes are compared, so that the time taken tells nothing of the right answer.
        Ok((Sha256::digest(made) == Sha256::digest(given.bytes()?)).into())
    }),
    ("uuid", uuid),
    ("random_hash", random_hash),
    ("rand_str", random_hash),
    ("random_str", |it, _| {
        let length = usize::try_from(it.int()?).unwrap_or(usize::MAX);
        budget::allow_text(length)?;
        let mut bytes = vec![0; length];
        random::fill(&mut bytes).map(|()| Base64::encode_string(&bytes)[..length].into())
    }),
];

fn shell_quoted(text: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_@%+=:,./-".contains(c);
    match !text.is_empty() && text.chars().all(is_plain) {
        true => text.into(),
        false => format!("'{}'", text.replace('\'', r#"'"'"'"#)),
    }
}

/// A string as a path, and a dict or a list of pairs as a query.
fn urlencode(subject: &Object, _: &mut Args) -> Result<Object> {
    let pairs = match subject {
        Object::Dict(dict) => dict.tuples(),
        Object::List(_) | Object::Tuple(_) => subject.items()?,
        _ => return Ok(percent_encoded(subject, false)?.into()),
    };
    let mut query = String::new();
    for pair in pairs {
        let [key, value] = &pair.items()?[..] else { return Err(pair.mismatch("a pair")) };
        let separator = if query.is_empty() { "" } else { "&" };
        let (key, value) = (percent_encoded(key, true)?, percent_encoded(value, true)?);
        budget::append(&mut query, &format!("{separator}{key}={value}"))?;
    }
    Ok(query.into())
}

fn percent_encoded(subject: &Object, in_query: bool) -> Result<String> {
    const RESERVED: &AsciiSet =
        &NON_ALPHANUMERIC.remove(b'_').remove(b'.').remove(b'-').remove(b'~');
    let mut encoded = String::new();
    for part in utf8_percent_encode(&subject.to_text()?, RESERVED) {
        let part = match (part, in_query) {
            ("%20", true) => "+",
            ("%2F", false) => "/",
            _ => part,
        };
        budget::append(&mut encoded, part)?;
    }
    Ok(encoded)
}

/// Line breaks are skipped. What is not UTF-8 stays bytes.
fn base64_decode(subject: &Object, _: &mut Args) -> Result<Object> {
    let text: String = String::from_utf8_lossy(subject.bytes()?).split_whitespace().collect();
    let bytes = Base64::decode_vec(&text).map_err(|_| fault!("the text is not Base64"))?;
    Ok(str::from_utf8(&bytes).map_or_else(|_| bytes.as_slice().into(), Object::from))
}

fn digest(algorithm: &str, bytes: &[u8]) -> Result<Object> {
    Ok(match algorithm {
        "md5" => hex(&Md5::digest(bytes)),
        "sha1" => hex(&Sha1::digest(bytes)),
        "sha256" => hex(&Sha256::digest(bytes)),
        "sha512" => hex(&Sha512::digest(bytes)),
        other => refuse!("the hash is md5, sha1, sha256 or sha512, not '{other}'"),
    }
    .into())
}

fn hmac(subject: &Object, args: &mut Args) -> Result<Vec<u8>> {
    let mac = Hmac::<Sha256>::new_from_slice(args.need("shared_secret")?.bytes()?);
    let mac = mac.map_err(|error| fault!("{error}"))?.chain_update(subject.bytes()?);
    Ok(mac.finalize().into_bytes().to_vec())
}

/// Version 5, by RFC 9562.
fn uuid(subject: &Object, _: &mut Args) -> Result<Object> {
    let mut bytes = Sha1::digest([&UUID_NAMESPACE.to_be_bytes(), subject.bytes()?].concat());
    (bytes[6], bytes[8]) = (bytes[6] & 0x0f | 0x50, bytes[8] & 0x3f | 0x80);
    Ok([0..4, 4..6, 6..8, 8..10, 10..16].map(|part| hex(&bytes[part])).join("-").into())
}

fn random_hash(subject: &Object, args: &mut Args) -> Result<Object> {
    let number = random::below(subject.int()?.unsigned_abs() + 1)?;
    digest(&args.text_or("hash_type", "md5")?, number.to_string().as_bytes())
}
