//! Messages and bulk data in, frames out, and the other way round.
//!
//! A frame is two bytes of length and then, encrypted on a network link, a kind and a body. Kinds
//! below [`FIRST_MESSAGE_KIND`] belong to the link. Any other is a message: a postcard body and,
//! after it, a payload that the link does not look into.
//!
//! What is sent next is decided one frame at a time: the link's own frames, then the urgent lane,
//! then the ordered lane and bulk data in turn. An idle link holds no buffer.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use pinch_value::pack::Append;
use serde::Deserialize;
use snow::TransportState;

use crate::limits::{BACKLOG_BYTES, ENVELOPE_BYTES, FRAME_BYTES, TAG_BYTES};
use crate::pacer::Pacer;
use crate::{Body, Capabilities, Fault, StreamId};

const PING: u8 = 0;
const PONG: u8 = 1;
/// A part of a message too long for one frame, and its last part.
const PART: u8 = 2;
const LAST_PART: u8 = 3;
/// A stream's id, as four little-endian bytes, and its next bytes.
const DATA: u8 = 4;
/// How many bytes of parts and data have arrived, for the sender's pacing.
const SEEN: u8 = 5;
const FIRST_MESSAGE_KIND: u8 = 16;

const PLAIN_BYTES: usize = FRAME_BYTES - TAG_BYTES;
const DATA_HEADER_BYTES: usize = 1 + size_of::<StreamId>();
/// Paced bytes that may arrive before they are reported; well under the sender's least window.
const REPORT_BYTES: u64 = 1024;
/// What a queued message costs beside its bytes.
const QUEUE_ENTRY_BYTES: usize = 64;

/// Room for one frame in the clear.
pub type Frame = [u8; FRAME_BYTES];

/// A message's payload, shared by all the links it goes out on.
pub type Payload = Arc<[u8]>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lane {
    /// Ahead of everything in the ordered lane, if it fits in one frame.
    Urgent,
    Ordered,
}

/// An encoded message.
pub struct Message {
    body: Vec<u8>,
    payload: Option<Payload>,
    needs: Capabilities,
}

impl Message {
    pub fn new(body: &impl Body) -> Self {
        let mut bytes = Vec::with_capacity(48);
        postcard::serialize_with_flavor(body, Append(&mut bytes)).expect("messages serialise");
        bytes[0] += FIRST_MESSAGE_KIND;
        Self { body: bytes, payload: None, needs: body.needs() }
    }

    /// What a peer must have declared to be sent this.
    pub fn needs(&self) -> Capabilities {
        self.needs
    }

    pub fn with(self, payload: impl Into<Payload>) -> Self {
        Self { payload: Some(payload.into()), ..self }
    }

    fn payload(&self) -> &[u8] {
        self.payload.as_deref().unwrap_or_default()
    }

    fn len(&self) -> usize {
        self.body.len() + self.payload().len()
    }

    /// Fills `out` with the message's bytes from `offset` on.
    fn copy(&self, offset: usize, out: &mut [u8]) {
        let body = self.body.get(offset..).unwrap_or_default();
        let (head, tail) = out.split_at_mut(body.len().min(out.len()));
        head.copy_from_slice(&body[..head.len()]);
        let payload = &self.payload()[offset.saturating_sub(self.body.len())..];
        tail.copy_from_slice(&payload[..tail.len()]);
    }
}

/// Splits a received message into its body and its payload.
pub fn decode<'a, T: Deserialize<'a>>(message: &'a [u8]) -> Result<(T, &'a [u8]), Fault> {
    postcard::take_from_bytes(message).map_err(|_| Fault::Malformed)
}

#[derive(Debug, PartialEq, Eq)]
pub enum Incoming<'a> {
    /// For [`decode`].
    Message(&'a [u8]),
    Data(StreamId, &'a [u8]),
}

/// Where a link gets bulk data when it has room for some.
pub trait Bulk {
    /// Writes some stream's next bytes into `room`, and says whose and how many.
    fn fill(&mut self, room: &mut [u8]) -> Option<(StreamId, usize)>;

    /// Whether a person waits for each echo on this link, so that its queue must be kept short.
    fn is_interactive(&self) -> bool {
        false
    }
}

pub struct NoBulk;

impl Bulk for NoBulk {
    fn fill(&mut self, _: &mut [u8]) -> Option<(StreamId, usize)> {
        None
    }
}

/// What only a link over the network has.
struct Remote {
    cipher: TransportState,
    pacer: Pacer,
    arrived: u64,
    reported: u64,
}

pub struct Link {
    remote: Option<Remote>,
    urgent: VecDeque<Message>,
    ordered: VecDeque<Message>,
    /// How much of the first ordered message has gone.
    ordered_sent: usize,
    backlog: usize,
    owes_ping: bool,
    owes_pong: bool,
    bulk_goes_first: bool,
    /// The start of a frame whose end has not arrived.
    partial: Vec<u8>,
    /// The parts so far of a long message, or all of the one last handed out.
    parts: Vec<u8>,
    parts_handed_out: bool,
    payload_limit: usize,
    admitted: bool,
}

impl Link {
    /// For a Unix socket: neither encrypted nor paced.
    pub fn local(payload_limit: usize) -> Self {
        Self {
            remote: None,
            urgent: VecDeque::new(),
            ordered: VecDeque::new(),
            ordered_sent: 0,
            backlog: 0,
            owes_ping: false,
            owes_pong: false,
            bulk_goes_first: false,
            partial: Vec::new(),
            parts: Vec::new(),
            parts_handed_out: false,
            payload_limit,
            admitted: true,
        }
    }

    pub(crate) fn encrypted(cipher: TransportState, payload_limit: usize) -> Self {
        let remote = Remote { cipher, pacer: Pacer::default(), arrived: 0, reported: 0 };
        Self { remote: Some(remote), ..Self::local(payload_limit) }
    }

    /// Until it is admitted, a peer can only ping.
    pub fn admit(&mut self, admitted: bool) {
        self.admitted = admitted;
    }

    pub fn send(&mut self, lane: Lane, message: Message) -> Result<(), Fault> {
        let cost = message.len() + QUEUE_ENTRY_BYTES;
        if self.backlog + cost > BACKLOG_BYTES {
            return Err(Fault::Backlog);
        }
        self.backlog += cost;
        if lane == Lane::Urgent && message.len() <= PLAIN_BYTES {
            self.urgent.push_back(message);
        } else {
            self.ordered.push_back(message);
        }
        Ok(())
    }

    pub fn ping(&mut self) {
        self.owes_ping = true;
    }

    /// Bytes of messages that have not gone yet.
    pub fn backlog(&self) -> usize {
        self.backlog
    }

    /// Writes the next frame at the start of `wire`, which has room for a whole one and its length,
    /// and returns its size. Zero means that nothing can go now.
    pub fn transmit(
        &mut self,
        now: Duration,
        bulk: &mut dyn Bulk,
        plain: &mut Frame,
        wire: &mut [u8],
    ) -> Result<usize, Fault> {
        let Some(mut length) = self.next_frame(now, bulk, &mut plain[..PLAIN_BYTES]) else {
            return Ok(0);
        };
        let (prefix, body) = wire.split_at_mut(2);
        match &mut self.remote {
            Some(remote) => length = remote.cipher.write_message(&plain[..length], body)?,
            None => body[..length].copy_from_slice(&plain[..length]),
        }
        prefix.copy_from_slice(&(length as u16).to_be_bytes());
        Ok(2 + length)
    }

    fn next_frame(&mut self, now: Duration, bulk: &mut dyn Bulk, out: &mut [u8]) -> Option<usize> {
        for (owed, kind) in [(&mut self.owes_pong, PONG), (&mut self.owes_ping, PING)] {
            if std::mem::take(owed) {
                out[0] = kind;
                return Some(1);
            }
        }
        if let Some(remote) = &mut self.remote
            && remote.arrived - remote.reported >= REPORT_BYTES
        {
            remote.reported = remote.arrived;
            return postcard::to_slice(&(SEEN, remote.arrived), out).ok().map(|frame| frame.len());
        }
        // A short ordered message is control too, once it is first in its lane.
        let short = |message: &mut Message| message.len() <= PLAIN_BYTES;
        if let Some(message) = self.urgent.pop_front().or_else(|| self.ordered.pop_front_if(short))
        {
            message.copy(0, &mut out[..message.len()]);
            self.sent(&message);
            return Some(message.len());
        }
        let allowance = |remote: &mut Remote| remote.pacer.allowance(now, bulk.is_interactive());
        let room = self.remote.as_mut().map_or(out.len(), allowance);
        let out = out.get_mut(..room.min(PLAIN_BYTES)).filter(|out| !out.is_empty())?;
        self.bulk_goes_first = !self.bulk_goes_first;
        let length = match self.bulk_goes_first {
            true => Self::next_data(bulk, out).or_else(|| self.next_part(out)),
            false => self.next_part(out).or_else(|| Self::next_data(bulk, out)),
        }?;
        if let Some(remote) = &mut self.remote {
            remote.pacer.sent(length, now);
        }
        Some(length)
    }

    fn next_data(bulk: &mut dyn Bulk, out: &mut [u8]) -> Option<usize> {
        let (stream, length) = bulk.fill(&mut out[DATA_HEADER_BYTES..])?;
        out[0] = DATA;
        out[1..DATA_HEADER_BYTES].copy_from_slice(&stream.to_le_bytes());
        Some(DATA_HEADER_BYTES + length)
    }

    fn next_part(&mut self, out: &mut [u8]) -> Option<usize> {
        let message = self.ordered.front()?;
        let length = (message.len() - self.ordered_sent).min(out.len() - 1);
        message.copy(self.ordered_sent, &mut out[1..=length]);
        self.ordered_sent += length;
        out[0] = if self.ordered_sent < message.len() { PART } else { LAST_PART };
        if out[0] == LAST_PART {
            let message = self.ordered.pop_front()?;
            self.ordered_sent = 0;
            self.sent(&message);
        }
        Some(1 + length)
    }

    fn sent(&mut self, message: &Message) {
        self.backlog -= message.len() + QUEUE_ENTRY_BYTES;
        if self.backlog == 0 {
            self.urgent.shrink_to(4);
            self.ordered.shrink_to(4);
        }
    }

    /// Takes bytes from the front of `wire` until they yield something or run out. Call it until
    /// it gives `None`.
    pub fn receive<'a>(
        &'a mut self,
        now: Duration,
        wire: &mut &[u8],
        plain: &'a mut Frame,
    ) -> Result<Option<Incoming<'a>>, Fault> {
        if std::mem::take(&mut self.parts_handed_out) {
            self.parts = Vec::new();
        }
        while let Some(length) = self.open_frame(wire, plain)? {
            let kind = plain[0];
            if let (PART | LAST_PART | DATA, Some(remote)) = (kind, &mut self.remote) {
                remote.arrived += length as u64;
            }
            match kind {
                PING => self.owes_pong = true,
                PONG => {}
                _ if !self.admitted => return Err(Fault::Unexpected("a message before admission")),
                SEEN => {
                    let (total, _) = decode(&plain[1..length])?;
                    if !self.remote.as_mut().is_some_and(|remote| remote.pacer.seen(total, now)) {
                        return Err(Fault::Unexpected("a report of bytes that were not sent"));
                    }
                }
                PART => self.add_part(&plain[1..length])?,
                LAST_PART => {
                    self.add_part(&plain[1..length])?;
                    self.parts_handed_out = true;
                    return as_message(&mut self.parts);
                }
                DATA => {
                    let (stream, bytes) =
                        plain[1..length].split_first_chunk().ok_or(Fault::Malformed)?;
                    return Ok(Some(Incoming::Data(StreamId::from_le_bytes(*stream), bytes)));
                }
                _ => return as_message(&mut plain[..length]),
            }
        }
        Ok(None)
    }

    fn add_part(&mut self, part: &[u8]) -> Result<(), Fault> {
        let (bytes, limit) = (self.parts.len() + part.len(), self.payload_limit + ENVELOPE_BYTES);
        if bytes > limit {
            return Err(Fault::Oversized { bytes, limit });
        }
        self.parts.extend_from_slice(part);
        Ok(())
    }

    /// Decrypts the next whole frame into `plain` and gives its length, which is never zero.
    fn open_frame(&mut self, wire: &mut &[u8], plain: &mut Frame) -> Result<Option<usize>, Fault> {
        let gathered;
        // In the middle of a frame, the first bytes of `wire` are no length.
        let next_size = if self.partial.is_empty() { frame_size(wire)? } else { None };
        let frame = match next_size {
            Some(size) if size <= wire.len() => wire.split_off(..size).unwrap_or_default(),
            _ => loop {
                let size = frame_size(&self.partial)?;
                let missing = size.unwrap_or(2) - self.partial.len();
                if size.is_some() && missing == 0 {
                    gathered = std::mem::take(&mut self.partial);
                    break &gathered;
                }
                if wire.is_empty() {
                    return Ok(None);
                }
                self.partial.reserve_exact(missing);
                self.partial.extend(wire.split_off(..missing.min(wire.len())).unwrap_or_default());
            },
        };
        let body = &frame[2..];
        let length = match &mut self.remote {
            Some(remote) => remote.cipher.read_message(body, plain)?,
            None => {
                plain[..body.len()].copy_from_slice(body);
                body.len()
            }
        };
        if length == 0 { Err(Fault::Malformed) } else { Ok(Some(length)) }
    }
}

/// The size of the frame that `bytes` start with, its length included, once that can be told.
fn frame_size(bytes: &[u8]) -> Result<Option<usize>, Fault> {
    match bytes.first_chunk().map(|prefix| usize::from(u16::from_be_bytes(*prefix))) {
        Some(bytes) if bytes > FRAME_BYTES => Err(Fault::Oversized { bytes, limit: FRAME_BYTES }),
        length => Ok(length.map(|length| 2 + length)),
    }
}

fn as_message(bytes: &mut [u8]) -> Result<Option<Incoming<'_>>, Fault> {
    let kind = bytes.first_mut().ok_or(Fault::Malformed)?;
    *kind = kind.checked_sub(FIRST_MESSAGE_KIND).ok_or(Fault::UnknownKind(*kind))?;
    Ok(Some(Incoming::Message(bytes)))
}
