//! The streams that join shell sessions to their devices, as far as a gateway carries them.
//!
//! It does not look into them. The coordinator names each by a number, and is told what has come,
//! what has gone and when one has ended.

use std::collections::VecDeque;

use pinch_proto::fleet::{Attach, SessionKind, ToAgent};
use pinch_proto::limits::{ATTACHMENT_BYTES, DEVICE_SESSIONS};
use pinch_proto::streams::{Priority, Series, Streams};
use pinch_proto::{Fault, StreamId};

use super::ration::Turn;
use super::{Gateway, Session, WATCH_INTERVAL};
use crate::messages::{FromAgent, FromAttachment, ToAttachment};

struct Attachment {
    number: u64,
    unsent: VecDeque<Vec<u8>>,
    /// How much of the first piece has gone.
    first_sent: usize,
    /// For a pull, which is bulk data: the offset up to which its bytes have been dealt with.
    pulled: Option<u64>,
}

pub(super) struct Attachments {
    table: Streams<Attachment>,
    /// The last frame was a full one of a session's, so the next is for the other streams.
    has_had_turn: bool,
}

impl Default for Attachments {
    fn default() -> Self {
        Self { table: Streams::new(Series::Master, 3 * DEVICE_SESSIONS), has_had_turn: false }
    }
}

impl Attachments {
    pub fn is_empty(&self) -> bool {
        self.table.iter().len() == 0
    }

    pub fn has_terminal(&self) -> bool {
        self.table.iter().any(|stream| stream.priority == Priority::Interactive)
    }

    pub fn credit(&mut self, stream: StreamId, offset: u64) {
        self.table.credit(stream, offset);
    }
}

impl Session {
    fn tell_of(&self, gateway: &Gateway, number: u64, news: FromAttachment) {
        gateway.tell(self, FromAgent::Attachment(number, news));
    }

    pub(super) fn obey_for_attachment(&self, gateway: &Gateway, number: u64, order: ToAttachment) {
        let table = &mut self.attachments.borrow_mut().table;
        if let ToAttachment::Open { session, kind, may_start } = order {
            let pulled = (kind == SessionKind::Pull).then_some(0);
            if pulled.is_some() && self.ration.left(self.wire.carried()) == Some(0) {
                return self.refuse_pull(gateway, number);
            }
            let attachment = Attachment { number, unsent: VecDeque::new(), first_sent: 0, pulled };
            let Some(open) = table.open(attachment) else {
                return self.tell_of(gateway, number, FromAttachment::Closed { refusal: None });
            };
            open.inflow.grant(ATTACHMENT_BYTES);
            open.outflow.start(0);
            open.outflow.credit(ATTACHMENT_BYTES);
            if kind == SessionKind::Terminal {
                open.priority = Priority::Interactive;
            }
            return self.send(&ToAgent::Attach(Attach {
                stream: open.id(),
                session,
                kind,
                may_start,
            }));
        }
        let Some(open) = table.iter_mut().find(|it| it.owner.number == number) else { return };
        let stream = open.id();
        match order {
            ToAttachment::Bytes(bytes) if !bytes.is_empty() => {
                open.outflow
                    .supply(open.outflow.sent() + open.outflow.unsent() + bytes.len() as u64);
                open.owner.unsent.push_back(bytes);
                self.wire.wake();
            }
            ToAttachment::Taken(taken) if open.owner.pulled.is_some() => {
                open.owner.pulled = Some(taken);
                self.credit_pull(gateway, table, stream);
            }
            ToAttachment::Taken(taken) => {
                if let Some(offset) = open.inflow.top_up(taken, ATTACHMENT_BYTES) {
                    self.send(&ToAgent::Credit { stream, offset });
                }
            }
            ToAttachment::Close => open.outflow.close(),
            ToAttachment::Open { .. } | ToAttachment::Bytes(_) => {}
        }
        self.detach_if_due(table, stream);
    }

    fn refuse_pull(&self, gateway: &Gateway, number: u64) {
        let why = "the device has used its monthly data cap; see `pinch-run budget.lift`";
        self.tell_of(gateway, number, FromAttachment::Closed { refusal: Some(why.into()) });
    }

    /// Gives a pull the credit that the device's budget allows until the next look at its link, or
    /// ends it at the cap.
    fn credit_pull(&self, gateway: &Gateway, table: &mut Streams<Attachment>, stream: StreamId) {
        let (now, carried) = (gateway.runtime.now(), self.wire.carried());
        while let Some(open) = table.get(stream)
            && let (Some(taken), granted) = (open.owner.pulled, open.inflow.granted())
            && let window = self.ration.window(ATTACHMENT_BYTES, carried)
            && let wanted = (taken + window).saturating_sub(granted)
            && wanted > window / 4
            && !self.ration.is_booked_beyond(now + WATCH_INTERVAL)
        {
            let offset = match self.ration.book(granted, wanted, carried, now) {
                Turn::Now(bytes) | Turn::At(_, bytes) => granted + bytes,
                Turn::Capped if taken < granted => return,
                Turn::Capped => {
                    self.refuse_pull(gateway, open.owner.number);
                    table.remove(stream);
                    return self.send(&ToAgent::Detach { stream });
                }
            };
            open.inflow.grant(offset);
            self.send(&ToAgent::Credit { stream, offset });
        }
    }

    pub(super) fn credit_pulls(&self, gateway: &Gateway) {
        let table = &mut self.attachments.borrow_mut().table;
        for stream in Vec::from_iter(table.iter().map(|open| open.id())) {
            self.credit_pull(gateway, table, stream);
        }
    }

    fn detach_if_due(&self, table: &mut Streams<Attachment>, stream: StreamId) {
        if table.get(stream).is_some_and(|open| open.outflow.is_end_due()) {
            table.remove(stream);
            self.send(&ToAgent::Detach { stream });
        }
    }

    /// Says whether the data was an attachment's.
    pub(super) fn attachment_data(
        &self,
        gateway: &Gateway,
        stream: StreamId,
        bytes: &[u8],
    ) -> Result<bool, Fault> {
        let table = &mut self.attachments.borrow_mut().table;
        let Some(attachment) = table.receive(stream, bytes.len())? else { return Ok(false) };
        self.tell_of(gateway, attachment.number, FromAttachment::Bytes(bytes.into()));
        Ok(true)
    }

    pub(super) fn detached(&self, gateway: &Gateway, stream: StreamId, refusal: Option<String>) {
        if let Some(attachment) = self.attachments.borrow_mut().table.remove(stream) {
            self.tell_of(gateway, attachment.number, FromAttachment::Closed { refusal });
        }
    }

    /// Sessions go before the other streams, but take turns with them while they have whole frames.
    pub(super) fn fill(&self, gateway: &Gateway, room: &mut [u8]) -> Option<(StreamId, usize)> {
        let Attachments { table, has_had_turn } = &mut *self.attachments.borrow_mut();
        if std::mem::take(has_had_turn)
            && let Some(filled) = self.streams.borrow_mut().fill(room)
        {
            return Some(filled);
        }
        let filled = table.fill(room, &mut |attachment, _, into| {
            let Attachment { number, unsent, first_sent, .. } = attachment;
            let mut filled = 0;
            while let Some(first) = unsent.front().filter(|_| filled < into.len()) {
                let length = (first.len() - *first_sent).min(into.len() - filled);
                into[filled..][..length].copy_from_slice(&first[*first_sent..][..length]);
                (filled, *first_sent) = (filled + length, *first_sent + length);
                if *first_sent == first.len() {
                    self.tell_of(
                        gateway,
                        *number,
                        FromAttachment::Sent(std::mem::take(first_sent)),
                    );
                    unsent.pop_front();
                }
            }
            filled
        });
        let Some((stream, length)) = filled else { return self.streams.borrow_mut().fill(room) };
        *has_had_turn = length == room.len();
        self.detach_if_due(table, stream);
        filled
    }
}
