//! Signed descriptions of agent binaries.
//!
//! Beside a binary lies a short text: its triple, version, length and hash, and an Ed25519
//! signature over those lines. Whoever serves the two files can withhold them, but cannot change
//! them or pass them off as another architecture's or version's.

use std::fmt::{self, Display};
use std::str::FromStr;

use ed25519_dalek::{Signature, Signer, SigningKey, VerifyingKey};
use pinch_roots::Digest;
use zeroize::Zeroizing;

/// Added to a binary's name to give its description's.
pub const SUFFIX: &str = ".sig";

/// Each format starts with its name and version.
const FIRST_LINE: &str = "pinch-update 1";
const SECRET_LABEL: &str = "pinch-update-key-1";
const PUBLIC_LABEL: &str = "ed25519:";

/// `MAJOR.MINOR.PATCH`, perhaps with a suffix such as `-rc1`, which comes before the release.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version {
    numbers: [u32; 3],
    is_final: bool,
    text: String,
}

impl FromStr for Version {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (numbers, suffix) = text.split_once('-').unwrap_or((text, ""));
        let numbers: Option<Vec<u32>> = numbers.split('.').map(|it| it.parse().ok()).collect();
        match numbers.and_then(|numbers| numbers.try_into().ok()) {
            Some(numbers) if suffix.bytes().all(|byte| byte.is_ascii_graphic()) => {
                Ok(Self { numbers, is_final: suffix.is_empty(), text: text.into() })
            }
            _ => Err(format!("{text:?} is not a version such as 1.2.0")),
        }
    }
}

impl Display for Version {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.text)
    }
}

/// What a signature vouches for. It prints as the text that is signed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Release {
    pub triple: String,
    pub version: Version,
    pub length: u64,
    pub sha256: Digest,
}

impl Display for Release {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { triple, version, length, sha256 } = self;
        write!(out, "{FIRST_LINE}\ntriple {triple}\nversion {version}\n")?;
        write!(out, "length {length}\nsha256 {sha256}\n")
    }
}

impl Release {
    /// Reads a description that one of `keys` has signed. The error is to follow the file's name.
    pub fn verified(text: &str, keys: &[PublicKey]) -> Result<Self, &'static str> {
        let (release, signature) = Self::parse(text).ok_or("is damaged, or of a newer format")?;
        let signed = release.to_string();
        match keys.iter().any(|key| key.0.verify_strict(signed.as_bytes(), &signature).is_ok()) {
            true => Ok(release),
            false => Err("is not signed by any of this device's update_keys"),
        }
    }

    fn parse(text: &str) -> Option<(Self, Signature)> {
        let mut lines = text.trim().lines();
        lines.next().filter(|line| *line == FIRST_LINE)?;
        let mut field = |name: &str| lines.next()?.strip_prefix(name)?.strip_prefix(' ');
        let release = Self {
            triple: field("triple")?.into(),
            version: field("version")?.parse().ok()?,
            length: field("length")?.parse().ok()?,
            sha256: Digest::from_hex(field("sha256")?)?,
        };
        let (r, s) = field("signature")?.split_at_checked(64)?;
        let signature = Signature::from_components(Digest::from_hex(r)?.0, Digest::from_hex(s)?.0);
        lines.next().is_none().then_some((release, signature))
    }
}

/// An entry of `update_keys`.
pub struct PublicKey(VerifyingKey);

impl Display for PublicKey {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{PUBLIC_LABEL}{}", Digest(self.0.to_bytes()))
    }
}

impl FromStr for PublicKey {
    type Err = &'static str;

    /// The error does not quote the text, which may be a secret key pasted by mistake.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let bytes = text.trim().strip_prefix(PUBLIC_LABEL).and_then(Digest::from_hex);
        let key = bytes.and_then(|bytes| VerifyingKey::from_bytes(&bytes.0).ok());
        key.map(Self).ok_or("update_keys must hold what `pinch-key --gen-update-key` prints")
    }
}

/// It cannot be printed, and is wiped when dropped.
pub struct SecretKey(SigningKey);

impl SecretKey {
    pub fn from_random(bytes: [u8; 32]) -> Self {
        Self(SigningKey::from_bytes(&bytes))
    }

    pub fn from_file_text(text: &str) -> Option<Self> {
        let digits = text.strip_prefix(SECRET_LABEL)?.trim();
        Digest::from_hex(digits).map(|bytes| Self::from_random(bytes.0))
    }

    pub fn file_text(&self) -> Zeroizing<String> {
        Zeroizing::new(format!("{SECRET_LABEL} {}\n", Digest(self.0.to_bytes())))
    }

    pub fn public(&self) -> PublicKey {
        PublicKey(self.0.verifying_key())
    }

    /// The text of the description's file.
    pub fn sign(&self, release: &Release) -> String {
        let signature = self.0.sign(release.to_string().as_bytes());
        let (r, s) = (Digest(*signature.r_bytes()), Digest(*signature.s_bytes()));
        format!("{release}signature {r}{s}\n")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn signed() -> (Release, String, [PublicKey; 1]) {
        let key = SecretKey::from_file_text(&SecretKey::from_random([7; 32]).file_text()).unwrap();
        let (triple, version) = ("arm-unknown-linux-musleabihf".into(), "1.2.3".parse().unwrap());
        let release = Release { triple, version, length: 5, sha256: Digest::of(b"agent") };
        (release.clone(), key.sign(&release), [key.public().to_string().parse().unwrap()])
    }

    #[test]
    fn a_description_reads_back_however_it_was_saved_and_only_under_its_key() {
        let (release, text, keys) = signed();
        let from_windows = text.replace('\n', "\r\n");
        assert_eq!(Release::verified(&from_windows, &keys), Ok(release));
        assert!(Release::verified(&text, &[SecretKey::from_random([8; 32]).public()]).is_err());
        assert!(Release::verified(&text, &[]).is_err());
    }

    #[test]
    fn a_description_that_is_cut_or_changed_anywhere_is_refused() {
        let (_, text, keys) = signed();
        for at in 0..text.len() - 1 {
            let mut changed = text.clone();
            changed.replace_range(at..=at, if text[at..].starts_with('1') { "2" } else { "1" });
            assert!(Release::verified(&changed, &keys).is_err(), "{changed}");
            assert!(Release::verified(&text[..at], &keys).is_err(), "cut at {at}");
        }
    }

    #[test]
    fn versions_are_ordered_by_number() {
        let texts = ["0.9.9", "0.10.0-rc1", "0.10.0-rc2", "0.10.0", "1.0.0"];
        assert!(texts.map(|text| text.parse::<Version>().unwrap()).is_sorted_by(|a, b| a < b));
        assert!(["", "1.2", "1.2.x", "1.2.3-a\nb"].iter().all(|it| it.parse::<Version>().is_err()));
    }
}
