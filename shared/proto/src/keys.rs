//! Static keys and their fingerprints.

use std::fmt::{self, Debug, Display};
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use snow::params::DHChoice;
use snow::resolvers::{CryptoResolver, DefaultResolver};
use zeroize::Zeroizing;

/// The first word of a key file, and its format's version.
const SECRET_LABEL: &str = "pinch-secret-key-1";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PublicKey(pub [u8; 32]);

impl PublicKey {
    pub fn fingerprint(&self) -> Fingerprint {
        Fingerprint(Sha256::digest(self.0).into())
    }

    /// Whether this is one of the few points that give every peer the same shared secret, so that
    /// holding it proves nothing. Any scalar takes such a point to zero.
    pub fn is_weak(&self) -> bool {
        let mut shared = [0; 32];
        curve(&[1; 32]).dh(&self.0, &mut shared).is_err() || shared == [0; 32]
    }
}

impl Display for PublicKey {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|byte| write!(out, "{byte:02x}"))
    }
}

/// A private X25519 key. It cannot be printed, and is wiped when dropped.
#[derive(Clone)]
pub struct SecretKey {
    secret: Zeroizing<[u8; 32]>,
    public: PublicKey,
}

impl SecretKey {
    /// Any 32 random bytes are a key.
    pub fn from_random(bytes: [u8; 32]) -> Self {
        let mut public = PublicKey([0; 32]);
        public.0.copy_from_slice(curve(&bytes).pubkey());
        Self { secret: Zeroizing::new(bytes), public }
    }

    pub fn from_file_text(text: &str) -> Option<Self> {
        let digits = text.trim().strip_prefix(SECRET_LABEL)?.trim_start();
        from_hex(digits).map(Self::from_random)
    }

    pub fn file_text(&self) -> Zeroizing<String> {
        Zeroizing::new(format!("{SECRET_LABEL} {}\n", PublicKey(*self.secret)))
    }

    pub fn public(&self) -> PublicKey {
        self.public
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        &*self.secret
    }
}

fn curve(secret: &[u8; 32]) -> Box<dyn snow::types::Dh> {
    let mut curve =
        DefaultResolver.resolve_dh(&DHChoice::Curve25519).expect("snow is built with X25519");
    curve.set(secret);
    curve
}

/// The SHA-256 of a public key, shown as Salt shows one: `ab:cd:…`.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fingerprint(pub [u8; 32]);

impl Display for Fingerprint {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{:02x}", self.0[0])?;
        self.0[1..].iter().try_for_each(|byte| write!(out, ":{byte:02x}"))
    }
}

impl Debug for Fingerprint {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        Display::fmt(self, out)
    }
}

impl FromStr for Fingerprint {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        from_hex(&text.trim().replace(':', "")).map(Self).ok_or_else(|| {
            format!("{text:?} is not a fingerprint: `pinch-key -f master.pub` prints the master's")
        })
    }
}

fn from_hex(digits: &str) -> Option<[u8; 32]> {
    if digits.len() != 64 || !digits.bytes().all(|digit| digit.is_ascii_hexdigit()) {
        return None;
    }
    let mut bytes = [0; 32];
    for (at, byte) in bytes.iter_mut().enumerate() {
        *byte = u8::from_str_radix(&digits[2 * at..2 * at + 2], 16).ok()?;
    }
    Some(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_file_reads_back_and_a_cut_one_does_not() {
        let key = SecretKey::from_random([7; 32]);
        let text = key.file_text();
        assert_eq!(SecretKey::from_file_text(&text).unwrap().public(), key.public());
        assert!(SecretKey::from_file_text(&text[..text.len() - 3]).is_none());
        assert!(SecretKey::from_file_text("").is_none());
        let fingerprint = key.public().fingerprint();
        assert_eq!(fingerprint.to_string().parse(), Ok(fingerprint));
    }

    #[test]
    fn low_order_points_are_weak() {
        let one = std::array::from_fn(|at| u8::from(at == 0));
        assert!(PublicKey([0; 32]).is_weak() && PublicKey(one).is_weak());
        assert!(!SecretKey::from_random([7; 32]).public().is_weak());
    }
}
