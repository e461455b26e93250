//! One end of a session: the bytes that it keeps for its peer and for its owner, and their offsets.

use std::collections::VecDeque;

use pinch_proto::Fault;
use pinch_proto::fleet::SessionKind;

use crate::limits::{TERMINAL_WINDOW_BYTES, WINDOW_BYTES};
use crate::record::{Channel, Decoder, Exit, Piece, Record, Size};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Side {
    Client,
    Holder,
}

#[derive(Default)]
struct Outgoing {
    /// The bytes from `taken` on, which the peer may need again.
    kept: VecDeque<u8>,
    taken: u64,
    /// How far this attachment has carried them.
    sent: u64,
    is_closed: bool,
}

impl Outgoing {
    fn written(&self) -> u64 {
        self.taken + self.kept.len() as u64
    }
}

#[derive(Default)]
struct Incoming {
    /// The bytes from `taken` on, which the owner has yet to pass on.
    waiting: VecDeque<u8>,
    taken: u64,
    has_ended: bool,
}

impl Incoming {
    fn received(&self) -> u64 {
        self.taken + self.waiting.len() as u64
    }
}

/// What has been said on one attachment. It all has to be said again on the next.
#[derive(Default)]
struct Attachment {
    decoder: Decoder,
    has_said_resume: bool,
    has_heard_resume: bool,
    has_said_begin: bool,
    has_said_end: [bool; 2],
    has_said_exit: bool,
    said_taken: [u64; 2],
    said_size: Option<Size>,
    /// A terminal's holder answers all input, so that its client can tell a silent link.
    owes_answer: bool,
}

/// Its owner [`write`](Self::write)s what is to reach the peer and [`take`](Self::take)s what has
/// come. While there is an attachment, it passes bytes through [`receive`](Self::receive) and
/// [`transmit`](Self::transmit). After a fault the attachment is useless, but the endpoint is sound.
pub struct Endpoint {
    side: Side,
    /// The holder learns it from `Open`.
    kind: Option<SessionKind>,
    outgoing: [Outgoing; 2],
    incoming: [Incoming; 2],
    attachment: Attachment,
    has_begun: bool,
    size: Option<Size>,
    exit: Option<Exit>,
}

impl Endpoint {
    pub fn client(kind: SessionKind) -> Self {
        Self { side: Side::Client, kind: Some(kind), ..Self::holder() }
    }

    pub fn holder() -> Self {
        let (outgoing, incoming, attachment) = Default::default();
        let side = Side::Holder;
        Self {
            side,
            kind: None,
            outgoing,
            incoming,
            attachment,
            has_begun: false,
            size: None,
            exit: None,
        }
    }

    fn window(&self, channel: Channel) -> usize {
        let is_small = channel == Channel::Errors || self.kind == Some(SessionKind::Terminal);
        if is_small { TERMINAL_WINDOW_BYTES } else { WINDOW_BYTES }
    }

    /// Forgets the attachment. The next bytes either way are the first of a new one.
    pub fn detach(&mut self) {
        self.attachment = Attachment::default();
    }

    /// Whether the peer has been heard on this attachment.
    pub fn is_joined(&self) -> bool {
        self.attachment.has_heard_resume
    }

    /// Whether the session's work may have started. Until then its holder may be started again.
    pub fn has_begun(&self) -> bool {
        self.has_begun
    }

    /// How many bytes may be written now.
    pub fn room(&self, channel: Channel) -> usize {
        let outgoing = &self.outgoing[channel as usize];
        if outgoing.is_closed { 0 } else { self.window(channel) - outgoing.kept.len() }
    }

    /// Takes as much as there is [`room`](Self::room) for, and says how much.
    pub fn write(&mut self, channel: Channel, bytes: &[u8]) -> usize {
        let length = bytes.len().min(self.room(channel));
        self.outgoing[channel as usize].kept.extend(&bytes[..length]);
        length
    }

    /// How many bytes have been written in all.
    pub fn written(&self, channel: Channel) -> u64 {
        self.outgoing[channel as usize].written()
    }

    /// Nothing more will be written.
    pub fn close(&mut self, channel: Channel) {
        self.outgoing[channel as usize].is_closed = true;
    }

    /// The first of the bytes that have come and are not taken.
    pub fn waiting(&self, channel: Channel) -> &[u8] {
        self.incoming[channel as usize].waiting.as_slices().0
    }

    /// The owner has passed on this many of the [`waiting`](Self::waiting) bytes.
    pub fn take(&mut self, channel: Channel, length: usize) {
        let incoming = &mut self.incoming[channel as usize];
        forget(&mut incoming.waiting, length);
        incoming.taken += length as u64;
    }

    /// Whether the peer has closed this channel, and all of it is taken.
    pub fn is_drained(&self, channel: Channel) -> bool {
        let incoming = &self.incoming[channel as usize];
        incoming.has_ended && incoming.waiting.is_empty()
    }

    /// For the client. Only the newest size is sent.
    pub fn resize(&mut self, size: Size) {
        self.size = Some(size);
    }

    /// For the holder. It closes both channels, and the client hears of it after their last bytes.
    pub fn finish(&mut self, exit: Exit) {
        self.outgoing.iter_mut().for_each(|outgoing| outgoing.is_closed = true);
        self.exit.get_or_insert(exit);
    }

    /// For the client: whether all that the holder will ever say has come.
    pub fn has_exited(&self) -> bool {
        self.exit.is_some()
    }

    /// For the client: how the work has ended, once all of its output is taken.
    pub fn exit(&self) -> Option<&Exit> {
        self.exit.as_ref().filter(|_| self.incoming.iter().all(|it| it.waiting.is_empty()))
    }

    /// Takes the attachment's next bytes. The holder must act on the records that are given to
    /// `heed`: `Open` and `Begin`, each once in a session, `Size` and `HangUp`.
    pub fn receive(&mut self, mut wire: &[u8], heed: &mut dyn FnMut(Record)) -> Result<(), Fault> {
        while let Some(piece) = self.attachment.decoder.next(&mut wire)? {
            match piece {
                Piece::Bytes { channel, offset, bytes } => self.add(channel, offset, bytes)?,
                Piece::Record(record) => self.note(record, heed)?,
            }
        }
        Ok(())
    }

    fn add(&mut self, channel: Channel, offset: u64, bytes: &[u8]) -> Result<(), Fault> {
        let window = self.window(channel);
        let incoming = &mut self.incoming[channel as usize];
        if offset != incoming.received() || incoming.has_ended {
            return Err(Fault::Unexpected("data out of its place"));
        } else if incoming.waiting.len() + bytes.len() > window {
            return Err(Fault::Unexpected("data past its window"));
        }
        incoming.waiting.extend(bytes);
        self.attachment.owes_answer =
            self.side == Side::Holder && self.kind == Some(SessionKind::Terminal);
        Ok(())
    }

    fn note(&mut self, record: Record, heed: &mut dyn FnMut(Record)) -> Result<(), Fault> {
        let misplaced = Fault::Unexpected("an offset that does not fit this session");
        match (record, self.side, self.is_joined()) {
            (Record::Open { purpose, linger_millis }, Side::Holder, _) => {
                if self.kind.is_none() {
                    self.kind = Some(purpose.kind());
                    heed(Record::Open { purpose, linger_millis });
                }
            }
            (Record::Resume { received }, side, false) if self.kind.is_some() => {
                for (outgoing, offset) in self.outgoing.iter_mut().zip(received) {
                    if !(outgoing.taken..=outgoing.written()).contains(&offset) {
                        return Err(misplaced);
                    }
                    outgoing.sent = offset;
                }
                self.attachment.has_heard_resume = true;
                self.has_begun |= side == Side::Client;
            }
            (Record::Begin, Side::Holder, true) => {
                if !std::mem::replace(&mut self.has_begun, true) {
                    heed(Record::Begin);
                }
            }
            (Record::End { channel }, _, true) => self.incoming[channel as usize].has_ended = true,
            (Record::Taken { channel, offset }, _, true) => {
                let outgoing = &mut self.outgoing[channel as usize];
                if !(outgoing.taken..=outgoing.sent).contains(&offset) {
                    return Err(misplaced);
                }
                forget(&mut outgoing.kept, (offset - outgoing.taken) as usize);
                outgoing.taken = offset;
            }
            (Record::Exit(exit), Side::Client, true) => self.exit = Some(exit),
            (record @ (Record::Size(_) | Record::HangUp), Side::Holder, _) => heed(record),
            _ => return Err(Fault::Unexpected("a record out of its turn")),
        }
        Ok(())
    }

    /// Adds to `wire` what is to be said now, with up to `most` bytes of each channel's data.
    pub fn transmit(&mut self, wire: &mut Vec<u8>, most: usize) {
        let windows = Channel::BOTH.map(|channel| self.window(channel));
        let said = &mut self.attachment;
        if !said.has_said_resume && (said.has_heard_resume || self.side == Side::Client) {
            said.has_said_resume = true;
            Record::Resume { received: self.incoming.each_ref().map(Incoming::received) }
                .write(wire);
        }
        if !said.has_heard_resume {
            return;
        }
        if let Some(size) = self.size.filter(|size| said.said_size != Some(*size)) {
            said.said_size = Some(size);
            Record::Size(size).write(wire);
        }
        if self.side == Side::Client && !std::mem::replace(&mut said.has_said_begin, true) {
            Record::Begin.write(wire);
        }
        for (at, channel) in Channel::BOTH.into_iter().enumerate() {
            let (offset, outgoing) = (self.incoming[at].taken, &mut self.outgoing[at]);
            // To keep the records few, room is reported only once it is a quarter of the window.
            if std::mem::take(&mut said.owes_answer)
                || offset - said.said_taken[at] >= windows[at] as u64 / 4
            {
                said.said_taken[at] = offset;
                Record::Taken { channel, offset }.write(wire);
            }
            let (front, back) = outgoing.kept.as_slices();
            let skipped = (outgoing.sent - outgoing.taken) as usize;
            let unsent = if skipped < front.len() {
                &front[skipped..]
            } else {
                &back[skipped - front.len()..]
            };
            if let length @ 1.. = unsent.len().min(most) {
                Record::Data { channel, offset: outgoing.sent, length: length as u32 }.write(wire);
                wire.extend_from_slice(&unsent[..length]);
                outgoing.sent += length as u64;
            }
            if outgoing.is_closed && outgoing.sent == outgoing.written() && !said.has_said_end[at] {
                said.has_said_end[at] = true;
                Record::End { channel }.write(wire);
            }
        }
        let is_due = self.side == Side::Holder && said.has_said_end == [true; 2];
        if let Some(exit) = self.exit.as_ref().filter(|_| is_due && !said.has_said_exit) {
            said.has_said_exit = true;
            Record::Exit(exit.clone()).write(wire);
        }
    }
}

fn forget(bytes: &mut VecDeque<u8>, length: usize) {
    // An emptied queue starts again at the front of its memory, which is still in the cache.
    if length == bytes.len() { bytes.clear() } else { drop(bytes.drain(..length)) }
}
