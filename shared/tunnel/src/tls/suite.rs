//! What embedded-tls is given to compute with: the one suite that every TLS 1.3 server must have.

use std::cell::Cell;

use aes_gcm::Aes128Gcm;
use aes_gcm::aead::{self, AeadCore, AeadInPlace, Key, KeyInit, KeySizeUser, Nonce, Tag};
use digest::consts::{U0, U12, U16, U32, U64};
use digest::core_api::BlockSizeUser;
use digest::{FixedOutput, HashMarker, Output, OutputSizeUser, Reset, Update};
use embedded_tls::{Aes128GcmSha256, CryptoProvider, TlsCipherSuite};
use rand_core::{CryptoRng, CryptoRngCore, RngCore};

const HANDSHAKE: u8 = 22;
pub(super) const APPLICATION_DATA: u8 = 23;

thread_local! {
    /// Whether the record that was read last came after its connection's handshake. The library
    /// makes a [`Cipher`] from a key alone, so there is no other way to tell that.
    pub(super) static IS_OPEN: Cell<bool> = const { Cell::new(false) };
}

pub(super) struct Suite;

impl TlsCipherSuite for Suite {
    const CODE_POINT: u16 = Aes128GcmSha256::CODE_POINT;
    type Cipher = Cipher;
    type KeyLen = U16;
    type IvLen = U12;
    type Hash = Hash;
    type LabelBufferSize = <Aes128GcmSha256 as TlsCipherSuite>::LabelBufferSize;
}

/// It has no verifier and no certificate of its own.
impl CryptoProvider for Suite {
    type CipherSuite = Self;
    type Signature = [u8; 0];

    fn rng(&mut self) -> impl CryptoRngCore {
        Kernel
    }
}

/// AES-128-GCM, which shows each decrypted record to [`screen`].
pub(super) struct Cipher(Aes128Gcm);

impl KeySizeUser for Cipher {
    type KeySize = U16;
}

impl KeyInit for Cipher {
    fn new(key: &Key<Self>) -> Self {
        Self(Aes128Gcm::new(key))
    }
}

impl AeadCore for Cipher {
    type NonceSize = U12;
    type TagSize = U16;
    type CiphertextOverhead = U0;
}

impl AeadInPlace for Cipher {
    fn encrypt_in_place_detached(
        &self,
        nonce: &Nonce<Self>,
        header: &[u8],
        record: &mut [u8],
    ) -> aead::Result<Tag<Self>> {
        self.0.encrypt_in_place_detached(nonce, header, record)
    }

    fn decrypt_in_place_detached(
        &self,
        nonce: &Nonce<Self>,
        header: &[u8],
        record: &mut [u8],
        tag: &Tag<Self>,
    ) -> aead::Result<()> {
        self.0.decrypt_in_place_detached(nonce, header, record, tag)?;
        screen(record)
    }
}

/// embedded-tls panics on an empty record, and on most handshake messages once the handshake is
/// over. Anyone on the path can send those. The first is refused, and the others become empty data:
/// session tickets are of no use here, and after a key update the next record fails.
fn screen(record: &mut [u8]) -> aead::Result<()> {
    let kind = *record.iter().rfind(|byte| **byte != 0).ok_or(aead::Error)?;
    if kind == HANDSHAKE && IS_OPEN.get() {
        record.fill(0);
        record[0] = APPLICATION_DATA;
    }
    Ok(())
}

/// The SHA-256 that the agent links already, under the older traits that embedded-tls asks for.
#[derive(Clone, Default)]
pub(super) struct Hash(sha2::Sha256);

impl HashMarker for Hash {}

impl OutputSizeUser for Hash {
    type OutputSize = U32;
}

impl BlockSizeUser for Hash {
    type BlockSize = U64;
}

impl Update for Hash {
    fn update(&mut self, bytes: &[u8]) {
        sha2::Digest::update(&mut self.0, bytes);
    }
}

impl FixedOutput for Hash {
    fn finalize_into(self, out: &mut Output<Self>) {
        out.copy_from_slice(&sha2::Digest::finalize(self.0));
    }
}

impl Reset for Hash {
    fn reset(&mut self) {
        *self = Self::default();
    }
}

struct Kernel;

impl CryptoRng for Kernel {}

impl RngCore for Kernel {
    fn next_u32(&mut self) -> u32 {
        u32::from_le_bytes(pinch_link::random())
    }

    fn next_u64(&mut self) -> u64 {
        u64::from_le_bytes(pinch_link::random())
    }

    fn fill_bytes(&mut self, bytes: &mut [u8]) {
        for chunk in bytes.chunks_mut(32) {
            chunk.copy_from_slice(&pinch_link::random::<32>()[..chunk.len()]);
        }
    }

    fn try_fill_bytes(&mut self, bytes: &mut [u8]) -> Result<(), rand_core::Error> {
        self.fill_bytes(bytes);
        Ok(())
    }
}
