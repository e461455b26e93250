//! Carries workers' requests to the master, and the answers back.
//!
//! Each caller has one request at a time. The relay keeps nothing across a cut link: it tells the
//! caller, who asks again. A download is held only up to the credit that its caller gave, and an
//! upload's caller is slowed when the buffer is full.

use std::collections::VecDeque;
use std::io::Read;
use std::rc::Rc;
use std::time::Duration;

use pinch_link::Connection;
use pinch_proto::fleet::{ToAgent, ToMaster};
use pinch_proto::limits::{CREDIT_BYTES, REQUEST_STREAMS};
use pinch_proto::streams::{Inflow, Series, Stream, Streams};
use pinch_proto::{Bulk, Fault, Lane, Message, Status, StreamId};

use super::uplink::Uplink;
use crate::limits::{DURABLE_WORKERS, LOCAL_CONNECTIONS, UPLOAD_BUFFER_BYTES, VOLATILE_WORKERS};
use crate::worker::protocol::ToWorker;

struct Request {
    caller: Rc<Connection>,
    /// Until it has its turn.
    unsent: Option<Message>,
    /// How far the caller has room for a download.
    room: u64,
    /// An upload's bytes that have not gone.
    buffer: VecDeque<u8>,
}

pub struct Relay {
    uplink: Rc<Uplink>,
    /// The master is told of only the oldest few.
    requests: Streams<Request>,
}

pub fn is_request(stream: StreamId) -> bool {
    Series::of(stream) == Series::Requests
}

fn tell(caller: &Connection, message: &ToWorker, payload: &[u8]) {
    caller.send(Lane::Ordered, Message::new(message).with(payload));
}

impl Relay {
    pub fn new(uplink: Rc<Uplink>) -> Self {
        let callers = LOCAL_CONNECTIONS + DURABLE_WORKERS + VOLATILE_WORKERS;
        Self { uplink, requests: Streams::new(Series::Requests, callers) }
    }

    fn of_caller(&mut self, caller: &Rc<Connection>) -> Option<&mut Stream<Request>> {
        self.requests.iter_mut().find(|stream| Rc::ptr_eq(&stream.owner.caller, caller))
    }

    pub fn is_busy(&self) -> bool {
        self.requests.iter().len() > 0
    }

    pub fn begin(
        &mut self,
        caller: &Rc<Connection>,
        name: String,
        offset: u64,
        payload: &[u8],
    ) -> Result<(), Fault> {
        if self.of_caller(caller).is_some() {
            return Err(Fault::Unexpected("a second request"));
        }
        let request =
            Request { caller: caller.clone(), unsent: None, room: offset, buffer: VecDeque::new() };
        let open = self.requests.open(request).ok_or(Fault::Unexpected("a request too many"))?;
        let first = ToMaster::Request { stream: open.id(), name, offset };
        open.owner.unsent = Some(Message::new(&first).with(payload));
        open.inflow = Inflow::at(offset);
        Ok(())
    }

    pub fn grant(&mut self, caller: &Rc<Connection>, offset: u64) {
        if let Some(stream) = self.of_caller(caller) {
            stream.owner.room = offset.min(stream.inflow.received().saturating_add(CREDIT_BYTES));
        }
    }

    /// Takes an upload's next bytes, or its end. Those of a request that is over are dropped.
    pub fn upload(&mut self, caller: &Rc<Connection>, bytes: Option<&[u8]>) {
        let stream = self.of_caller(caller).filter(|stream| stream.outflow.has_started());
        let Some(Stream { outflow, owner, .. }) = stream else { return };
        let Some(bytes) = bytes else { return outflow.close() };
        owner.buffer.extend(bytes);
        outflow.supply(outflow.sent().saturating_add(owner.buffer.len() as u64));
    }

    pub fn has_room(&self, caller: &Rc<Connection>) -> bool {
        let mut full = self.requests.iter().map(|stream| &stream.owner);
        !full.any(|it| Rc::ptr_eq(&it.caller, caller) && it.buffer.len() >= UPLOAD_BUFFER_BYTES)
    }

    pub fn abandon(&mut self, caller: &Rc<Connection>) {
        let Some(stream) = self.of_caller(caller).map(|stream| stream.id()) else { return };
        if self.requests.remove(stream).is_some_and(|request| request.unsent.is_none()) {
            self.uplink.send(Lane::Ordered, Message::new(&ToMaster::Reset { stream }));
        }
        tell(caller, &ToWorker::Away { since: Duration::ZERO }, &[]);
    }

    pub fn link_down(&mut self) {
        for stream in self.requests.remove_all() {
            tell(&stream.owner.caller, &ToWorker::Away { since: Duration::ZERO }, &[]);
        }
    }

    /// Sends the master all that it can be sent now, but for uploads' data.
    pub fn send_waiting(&mut self, uplink: &Connection) {
        let send = |message: &ToMaster| uplink.send(Lane::Ordered, Message::new(message));
        for open in self.requests.iter_mut().take(REQUEST_STREAMS) {
            let stream = open.id();
            if let Some(message) = open.owner.unsent.take() {
                uplink.send(Lane::Ordered, message);
            }
            if let Some(offset) = open.inflow.grant(open.owner.room) {
                send(&ToMaster::Credit { stream, offset });
            }
            if let Some(length) = open.outflow.take_end() {
                // The request's own hash checks an upload.
                send(&ToMaster::End { stream, length, checksum: 0, status: Status::returned(0) });
            }
        }
    }

    /// Whether sending data has left an upload to be ended.
    pub fn wants_sending(&self) -> bool {
        self.requests.is_end_due()
    }

    pub fn data(&mut self, stream: StreamId, bytes: &[u8]) -> Result<(), Fault> {
        if let Some(request) = self.requests.receive(stream, bytes.len())? {
            tell(&request.caller, &ToWorker::Bytes, bytes);
        }
        Ok(())
    }

    /// Takes what the master says of a request. One that has ended here is ignored: the master
    /// spoke before it heard of the end.
    pub fn handle(&mut self, stream: StreamId, message: ToAgent, payload: &[u8]) {
        let Some(Stream { outflow, owner, .. }) = self.requests.get(stream) else { return };
        match message {
            ToAgent::Resume { offset, .. } if !outflow.has_started() => {
                outflow.start(offset);
                tell(&owner.caller, &ToWorker::Resume { offset }, &[]);
            }
            ToAgent::Credit { offset, .. } => outflow.credit(offset),
            ToAgent::Reply { error, .. } => {
                tell(&owner.caller, &ToWorker::Reply { error }, payload);
                self.requests.remove(stream);
            }
            _ => {}
        }
    }
}

impl Bulk for Relay {
    fn fill(&mut self, room: &mut [u8]) -> Option<(StreamId, usize)> {
        self.requests.fill(room, &mut |request, _, into| {
            request.caller.wake();
            request.buffer.read(into).unwrap_or_default()
        })
    }
}
