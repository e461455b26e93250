//! A public key as OpenSSH writes it: options, type, key and comment.

use std::fmt::{self, Display};

use base64ct::{Base64, Base64Unpadded, Encoding};
use pinch_runtime::{Error, Result};
use sha2::Digest;

use crate::check;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Key {
    pub options: Vec<String>,
    pub kind: String,
    pub blob: String,
    pub comment: String,
}

/// The name of a key type, from any of Salt's short forms.
pub fn kind_named(enc: &str) -> Result<&str> {
    Ok(match enc {
        "r" | "rsa" => "ssh-rsa",
        "d" | "dss" | "dsa" => "ssh-dss",
        "e" | "ecdsa" => "ecdsa-sha2-nistp256",
        "ed25519" => "ssh-ed25519",
        _ if is_kind(check::word("enc", enc)?) => enc,
        _ => return Err(Error::invalid(format!("{enc:?} is not a type of SSH key"))),
    })
}

fn is_kind(word: &str) -> bool {
    ["ssh-", "ecdsa-", "sk-", "rsa-sha2-"].iter().any(|start| word.starts_with(start))
}

/// Splits at the first `separator` outside double quotes.
fn split_unquoted(text: &str, separator: fn(char) -> bool) -> (&str, &str) {
    let (mut quoted, mut escaped) = (false, false);
    for (at, c) in text.char_indices() {
        if !quoted && separator(c) {
            return (&text[..at], text[at + c.len_utf8()..].trim_start());
        }
        quoted ^= c == '"' && !escaped;
        escaped = c == '\\';
    }
    (text, "")
}

pub fn split_options(mut text: &str) -> Vec<String> {
    let mut options = Vec::new();
    while !text.is_empty() {
        let option;
        (option, text) = split_unquoted(text, |c| c == ',');
        options.push(option.into());
    }
    options
}

impl Key {
    /// A line of `authorized_keys`, unless it holds no key.
    pub fn parse(line: &str) -> Option<Self> {
        let line = Some(line.trim()).filter(|it| !it.starts_with('#'))?;
        let (first, after) = split_unquoted(line, char::is_whitespace);
        let (options, rest) = if is_kind(first) { ("", line) } else { (first, after) };
        let (kind, rest) = split_unquoted(rest, char::is_whitespace);
        let (blob, comment) = split_unquoted(rest, char::is_whitespace);
        (is_kind(kind) && !blob.is_empty()).then(|| Self {
            options: split_options(options),
            kind: kind.into(),
            blob: blob.into(),
            comment: comment.into(),
        })
    }

    fn bytes(&self) -> Result<Vec<u8>> {
        let decoded = Base64::decode_vec(&self.blob).ok().filter(|it| !it.is_empty());
        decoded.ok_or_else(|| {
            Error::invalid("Invalid public ssh key, most likely has spaces or invalid syntax")
        })
    }

    /// The type that the key itself says it has.
    pub fn own_kind(&self) -> Option<String> {
        let bytes = self.bytes().ok()?;
        let (length, rest) = bytes.split_first_chunk()?;
        let kind =
            std::str::from_utf8(rest.get(..u32::from_be_bytes(*length).try_into().ok()?)?).ok()?;
        is_kind(kind).then(|| kind.into())
    }

    /// Makes sure that the key is one line, which reads back as it was given.
    pub fn check(&self) -> Result<()> {
        self.bytes()?;
        if Self::parse(check::line("an ssh key", &self.to_string())?).as_ref() != Some(self) {
            return Err(Error::invalid(
                "an ssh key's options may have white space only inside double quotes",
            ));
        }
        Ok(())
    }

    /// Salt's form: hex pairs with colons between.
    pub fn fingerprint(&self, hash_type: &str) -> Result<String> {
        let digest = match hash_type {
            "sha256" => sha2::Sha256::digest(self.bytes()?).to_vec(),
            "md5" => md5::Md5::digest(self.bytes()?).to_vec(),
            _ => return Err(Error::invalid("fingerprint_hash_type must be sha256 or md5")),
        };
        Ok(digest.iter().map(|byte| format!("{byte:02x}")).collect::<Vec<_>>().join(":"))
    }

    /// Takes Salt's form, and OpenSSH's `SHA256:` and `MD5:` forms.
    pub fn has_fingerprint(&self, wanted: &str, hash_type: &str) -> Result<bool> {
        if let Some(wanted) = wanted.strip_prefix("SHA256:") {
            let digest = sha2::Sha256::digest(self.bytes()?);
            return Ok(Base64Unpadded::encode_string(&digest) == wanted.trim_end_matches('='));
        }
        let (wanted, hash_type) =
            wanted.strip_prefix("MD5:").map_or((wanted, hash_type), |it| (it, "md5"));
        Ok(self.fingerprint(hash_type)?.eq_ignore_ascii_case(wanted))
    }
}

impl Display for Key {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let line =
            format!("{} {} {} {}", self.options.join(","), self.kind, self.blob, self.comment);
        out.write_str(line.trim())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quoted_options_may_hold_commas_spaces_quotes_and_key_types() {
        let line = r#"command="echo \"a, b\" ssh-rsa x",no-pty ssh-ed25519 AAAA me at home"#;
        let key = Key::parse(line).unwrap();
        assert_eq!(key.options, [r#"command="echo \"a, b\" ssh-rsa x""#, "no-pty"]);
        assert_eq!((key.blob.as_str(), key.comment.as_str()), ("AAAA", "me at home"));
        assert_eq!(key.to_string(), line);
    }

    #[test]
    fn a_key_that_passes_its_check_is_one_line_with_that_key() {
        let pieces = ["a", " ", "\"", "\\", ",", "\n", "ssh-rsa BBBB ", "#", "é"];
        let mut random = fastrand::Rng::with_seed(3);
        let mut text =
            || (0..random.usize(..4)).map(|_| pieces[random.usize(..9)]).collect::<String>();
        let mut passed = 0;
        for _ in 0..5000 {
            let key = Key {
                options: split_options(&text()),
                kind: "ssh-rsa".into(),
                blob: "AAAA".into(),
                comment: text(),
            };
            if key.check().is_ok() {
                passed += 1;
                assert_eq!(key.to_string().lines().count(), 1);
                assert_eq!(Key::parse(&key.to_string()).unwrap().blob, "AAAA");
            }
        }
        assert!(passed > 100);
    }
}
