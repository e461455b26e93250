//! Noise XX, in three messages, each a frame.
//!
//! 1. The agent sends [`PREAMBLE`] and hints at the master keys that it trusts.
//! 2. The master answers under the newest of its keys that the agent trusts.
//! 3. The agent checks that key, and only then sends its own key and its [`Hello`].

use snow::resolvers::{BoxedCryptoResolver, DefaultResolver};
use snow::{Builder, HandshakeState};

use crate::fleet::Hello;
use crate::keys::{Fingerprint, PublicKey, SecretKey};
use crate::limits::{ANSWER_BYTES, ARGUMENT_BYTES, HANDSHAKE_BYTES, MASTER_KEYS, TAG_BYTES};
use crate::{Fault, Link};

/// The protocol's name and version: the first bytes of a connection.
pub const PREAMBLE: &[u8; 6] = b"pinch\x01";

const PATTERN: &str = "Noise_XX_25519_ChaChaPoly_SHA256";
const EPHEMERAL_BYTES: usize = 32;
/// A hint is the start of a fingerprint. It picks a key and proves nothing.
const HINT_BYTES: usize = 4;

type Buffer = [u8; HANDSHAKE_BYTES];

fn builder(key: &SecretKey, crypto: BoxedCryptoResolver) -> Result<Builder<'_>, snow::Error> {
    let builder = Builder::with_resolver(PATTERN.parse()?, crypto);
    builder.prologue(PREAMBLE)?.local_private_key(key.bytes())
}

/// The primitives that the master's side uses.
pub fn master_crypto() -> BoxedCryptoResolver {
    let crypto = Box::new(DefaultResolver);
    #[cfg(feature = "ring")]
    let crypto = {
        use snow::resolvers::{FallbackResolver, RingResolver};
        Box::new(FallbackResolver::new(Box::new(RingResolver), crypto))
    };
    crypto
}

/// The bytes that an agent which trusts one key has sent in a handshake, and those that it was sent.
pub fn bytes(hello: &Hello) -> (u64, u64) {
    let hello = postcard::to_slice(hello, &mut [0; HANDSHAKE_BYTES]).map_or(0, |it| it.len());
    let sealed_key = EPHEMERAL_BYTES + 2 * TAG_BYTES;
    let first = PREAMBLE.len() + 2 + EPHEMERAL_BYTES + HINT_BYTES;
    ((first + 2 + sealed_key + hello) as u64, (2 + EPHEMERAL_BYTES + sealed_key) as u64)
}

impl From<snow::Error> for Fault {
    fn from(_: snow::Error) -> Self {
        Self::Forged
    }
}

/// The length of the message that follows these two bytes.
pub fn message_length(prefix: [u8; 2]) -> Result<usize, Fault> {
    let bytes = usize::from(u16::from_be_bytes(prefix));
    if bytes > HANDSHAKE_BYTES {
        return Err(Fault::Oversized { bytes, limit: HANDSHAKE_BYTES });
    }
    Ok(bytes)
}

fn write(noise: &mut HandshakeState, payload: &[u8], wire: &mut Vec<u8>) -> Result<(), Fault> {
    let mut message: Buffer = [0; _];
    let length = noise
        .write_message(payload, &mut message)
        .map_err(|_| Fault::Oversized { bytes: payload.len(), limit: HANDSHAKE_BYTES })?;
    wire.extend_from_slice(&(length as u16).to_be_bytes());
    wire.extend_from_slice(&message[..length]);
    Ok(())
}

fn remote_key(noise: &HandshakeState) -> Result<PublicKey, Fault> {
    let bytes = noise.get_remote_static().and_then(|key| key.try_into().ok());
    bytes.map(PublicKey).ok_or(Fault::Forged)
}

/// The agent's side.
pub struct Dialler {
    noise: HandshakeState,
    trusted: Vec<Fingerprint>,
}

impl Dialler {
    /// With nothing `trusted`, any master will do. The first bytes to send are added to `wire`.
    pub fn new(
        key: &SecretKey,
        trusted: &[Fingerprint],
        wire: &mut Vec<u8>,
    ) -> Result<Self, Fault> {
        let mut noise = builder(key, Box::new(DefaultResolver))?.build_initiator()?;
        let hinted = trusted.iter().rev().take(MASTER_KEYS);
        let hints: Vec<u8> = hinted.flat_map(|key| &key.0[..HINT_BYTES]).copied().collect();
        wire.extend_from_slice(PREAMBLE);
        write(&mut noise, &hints, wire)?;
        Ok(Self { noise, trusted: trusted.to_vec() })
    }

    /// Takes the master's message, and adds the last one to `wire`.
    pub fn finish(
        mut self,
        message: &[u8],
        hello: &Hello,
        wire: &mut Vec<u8>,
    ) -> Result<(Link, Fingerprint), Fault> {
        let mut payload: Buffer = [0; _];
        self.noise.read_message(message, &mut payload)?;
        let key = remote_key(&self.noise)?;
        let master = key.fingerprint();
        if !self.trusted.contains(&master) && (!self.trusted.is_empty() || key.is_weak()) {
            return Err(Fault::UntrustedKey(master));
        }
        let hello = postcard::to_slice(hello, &mut payload).map_err(|_| Fault::Malformed)?;
        write(&mut self.noise, hello, wire)?;
        Ok((Link::encrypted(self.noise.into_transport_mode()?, ANSWER_BYTES), master))
    }
}

/// The master's side.
pub struct Listener {
    noise: HandshakeState,
}

impl Listener {
    /// Takes the message after the preamble, and adds the answer to `wire`. `keys` are oldest first.
    pub fn new(keys: &[SecretKey], message: &[u8], wire: &mut Vec<u8>) -> Result<Self, Fault> {
        // The first message is not encrypted, so its payload can be read before a key is chosen.
        let hints = message.get(EPHEMERAL_BYTES..).ok_or(Fault::Malformed)?;
        let hinted = |key: &&SecretKey| {
            let fingerprint = key.public().fingerprint();
            hints.chunks(HINT_BYTES).any(|hint| hint == &fingerprint.0[..HINT_BYTES])
        };
        let key = keys.iter().rfind(hinted).or(keys.last()).ok_or(Fault::Forged)?;
        let mut noise = builder(key, master_crypto())?.build_responder()?;
        noise.read_message(message, &mut [0; HANDSHAKE_BYTES])?;
        write(&mut noise, &[], wire)?;
        Ok(Self { noise })
    }

    /// Takes the agent's last message. The caller refuses a new key that [`PublicKey::is_weak`].
    pub fn finish(mut self, message: &[u8]) -> Result<(Link, PublicKey, Hello), Fault> {
        let mut payload: Buffer = [0; _];
        let length = self.noise.read_message(message, &mut payload)?;
        let (hello, _) =
            postcard::take_from_bytes(&payload[..length]).map_err(|_| Fault::Malformed)?;
        let key = remote_key(&self.noise)?;
        let mut link = Link::encrypted(self.noise.into_transport_mode()?, ARGUMENT_BYTES);
        link.admit(false);
        Ok((link, key, hello))
    }
}
