//! WebSocket frames (RFC 6455), read as one stream of bytes. Nothing is held for a frame's or a
//! message's end, so their lengths need no bound.

use std::io;

use crate::invalid;

const CONTINUATION: u8 = 0;
pub(super) const BINARY: u8 = 2;
pub(super) const CLOSE: u8 = 8;
const PING: u8 = 9;
pub(super) const PONG: u8 = 10;

const FINAL: u8 = 0x80;
const MASKED: u8 = 0x80;
/// The longest payload whose length fits in the second byte, and that a control frame may have.
const SHORT: u8 = 125;

/// Adds one whole frame, of at most 65,535 bytes, to `wire`.
pub(super) fn encode(opcode: u8, payload: &[u8], mask: Option<[u8; 4]>, wire: &mut Vec<u8>) {
    let masked = if mask.is_some() { MASKED } else { 0 };
    let [high, low] = (payload.len() as u16).to_be_bytes();
    match (high, low) {
        (0, ..=SHORT) => wire.extend_from_slice(&[FINAL | opcode, masked | low]),
        _ => wire.extend_from_slice(&[FINAL | opcode, masked | 126, high, low]),
    }
    if let Some(mask) = &mask {
        wire.extend_from_slice(mask);
    }
    let start = wire.len();
    wire.extend_from_slice(payload);
    if let Some(mask) = mask {
        apply(mask, &mut wire[start..]);
    }
}

/// Masks or unmasks, and gives the mask for the bytes that follow.
fn apply(mask: [u8; 4], bytes: &mut [u8]) -> [u8; 4] {
    let (words, rest) = bytes.as_chunks_mut::<4>();
    let key = u32::from_le_bytes(mask);
    for word in words {
        *word = (u32::from_le_bytes(*word) ^ key).to_le_bytes();
    }
    rest.iter_mut().zip(mask).for_each(|(byte, key)| *byte ^= key);
    key.rotate_right(8 * rest.len() as u32).to_le_bytes()
}

#[derive(Default)]
pub(super) struct Decoder {
    /// A client masks all of its frames, and a server none.
    expects_mask: bool,
    header: [u8; 14],
    header_length: usize,
    /// What has yet to come of the payload, once a header is whole.
    left: Option<u64>,
    mask: [u8; 4],
    control: Vec<u8>,
    /// The payload of the latest ping, until it is taken to be answered.
    pub ping: Option<Vec<u8>>,
    pub is_closed: bool,
}

impl Decoder {
    pub fn new(expects_mask: bool) -> Self {
        Self { expects_mask, ..Self::default() }
    }

    /// Moves the data among these next bytes of the wire to their start, and gives its length.
    pub fn decode(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        let (mut at, mut data) = (0, 0);
        while at < bytes.len() && !self.is_closed {
            if let Some(left) = self.left {
                let end = at + left.min((bytes.len() - at) as u64) as usize;
                if self.expects_mask {
                    self.mask = apply(self.mask, &mut bytes[at..end]);
                }
                if self.opcode() < CLOSE {
                    bytes.copy_within(at..end, data);
                    data += end - at;
                } else {
                    self.control.extend_from_slice(&bytes[at..end]);
                }
                (self.left, at) = (Some(left - (end - at) as u64), end);
            } else {
                self.header[self.header_length] = bytes[at];
                (self.header_length, at) = (self.header_length + 1, at + 1);
                self.left = self.payload_length()?;
            }
            if self.left == Some(0) {
                self.end_frame();
            }
        }
        Ok(data)
    }

    fn opcode(&self) -> u8 {
        self.header[0] & !FINAL
    }

    /// `None` until the header is whole.
    fn payload_length(&mut self) -> io::Result<Option<u64>> {
        let [first, second, ref rest @ ..] = self.header[..self.header_length] else {
            return Ok(None);
        };
        let short = second & !MASKED;
        let is_allowed = match self.opcode() {
            CONTINUATION | BINARY => true,
            CLOSE | PING | PONG => first & FINAL != 0 && short <= SHORT,
            _ => false,
        };
        if !is_allowed || (second & MASKED != 0) != self.expects_mask {
            return Err(invalid("a WebSocket frame is malformed, or not binary"));
        }
        let length_bytes = match short {
            126 => 2,
            127 => 8,
            _ => 0,
        };
        let Some((long, mask)) = rest.split_at_checked(length_bytes) else { return Ok(None) };
        match mask.try_into() {
            Ok(mask) => self.mask = mask,
            Err(_) if self.expects_mask => return Ok(None),
            Err(_) => {}
        }
        let long = long.iter().map(|byte| u64::from(*byte)).reduce(|high, low| high << 8 | low);
        Ok(Some(long.unwrap_or(short.into())))
    }

    fn end_frame(&mut self) {
        let payload = std::mem::take(&mut self.control);
        match self.opcode() {
            PING => self.ping = Some(payload),
            CLOSE => self.is_closed = true,
            _ => {}
        }
        (self.header_length, self.left) = (0, None);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Decodes in pieces of random lengths.
    fn decode(decoder: &mut Decoder, mut wire: &[u8], seed: u64) -> io::Result<Vec<u8>> {
        let (mut random, mut data) = (fastrand::Rng::with_seed(seed), Vec::new());
        while !wire.is_empty() {
            let most = if random.bool() { 3 } else { wire.len() };
            let mut piece =
                wire.split_off(..random.usize(1..=most).min(wire.len())).unwrap().to_vec();
            let length = decoder.decode(&mut piece)?;
            data.extend(&piece[..length]);
        }
        Ok(data)
    }

    #[test]
    fn frames_are_those_of_the_standard() {
        let mut wire = Vec::new();
        encode(PONG, b"Hello", Some([0x37, 0xfa, 0x21, 0x3d]), &mut wire);
        assert_eq!(wire, b"\x8a\x85\x37\xfa\x21\x3d\x7f\x9f\x4d\x51\x58");
        wire.clear();
        encode(BINARY, &[7; 256], None, &mut wire);
        assert_eq!(wire[..5], [0x82, 0x7e, 1, 0, 7]);
    }

    #[test]
    fn a_message_that_a_proxy_has_split_or_joined_reads_the_same() {
        let long = [&b"\x82\x7f\0\0\0\0\0\x01\0\0"[..], &[b'!'; 65_536]].concat();
        let wire = [b"\x02\x03Hel\x89\x02hi\x00\x00\x80\x02lo", &long[..], b"\x88\x00\x82\x01x"];
        for seed in 0..50 {
            let mut decoder = Decoder::new(false);
            let data = decode(&mut decoder, &wire.concat(), seed).unwrap();
            assert!(data == [&b"Hello"[..], &[b'!'; 65_536]].concat());
            assert_eq!((decoder.ping.as_deref(), decoder.is_closed), (Some(&b"hi"[..]), true));
        }
    }

    #[test]
    fn any_frames_give_their_data_however_they_are_cut() {
        for seed in 0..500 {
            let (mut random, is_masked) = (fastrand::Rng::with_seed(seed), seed % 2 == 0);
            let (mut wire, mut data) = (Vec::new(), Vec::<u8>::new());
            for _ in 0..8 {
                let opcode = [BINARY, BINARY, PING, PONG][random.usize(..4)];
                let lengths = if opcode == BINARY { [0, 125, 126, 999] } else { [0, 1, 7, 125] };
                let mut payload = vec![0; lengths[random.usize(..4)]];
                random.fill(&mut payload);
                encode(
                    opcode,
                    &payload,
                    is_masked.then(|| random.u32(..).to_le_bytes()),
                    &mut wire,
                );
                data.extend(payload.iter().filter(|_| opcode == BINARY));
            }
            assert_eq!(decode(&mut Decoder::new(is_masked), &wire, seed).unwrap(), data);

            // Damaged, it is read or refused alike at any cuts.
            let at = random.usize(..wire.len().min(200));
            wire[at] = random.u8(..);
            let read = |seed| decode(&mut Decoder::new(is_masked), &wire, seed).ok();
            assert_eq!(read(seed), read(seed + 1));
        }
    }

    #[test]
    fn frames_that_the_link_never_sends_are_refused() {
        for wire in [b"\x81\x00", b"\xc2\x00", b"\x83\x00", b"\x09\x00", b"\x89\x7e", b"\x82\x80"] {
            assert!(decode(&mut Decoder::new(false), wire, 0).is_err(), "{wire:?}");
        }
        assert!(decode(&mut Decoder::new(true), b"\x82\x00", 0).is_err());
    }
}
