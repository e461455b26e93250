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
use pinch_proto::{Bulk, Fault, Lane, Message, Status, StreamId};

use super::uplink::Uplink;
use crate::limits::UPLOAD_BUFFER_BYTES;
use crate::worker::protocol::ToWorker;

struct Request {
    stream: StreamId,
    caller: Rc<Connection>,
    /// Until it has its turn.
    unsent: Option<Message>,
    /// The download's next byte, how far its caller has room, and how far the master knows that.
    received: u64,
    granted: u64,
    announced: u64,
    upload: Option<Upload>,
}

#[derive(Default)]
struct Upload {
    buffer: VecDeque<u8>,
    sent: u64,
    credit: u64,
    is_read: bool,
    is_ended: bool,
}

pub struct Relay {
    uplink: Rc<Uplink>,
    /// Oldest first; no longer than the list of local connections.
    requests: Vec<Request>,
    last_stream: StreamId,
}

/// Even streams are returns'.
pub fn is_request(stream: StreamId) -> bool {
    stream % 2 == 1
}

fn tell(caller: &Connection, message: &ToWorker, payload: &[u8]) {
    caller.send(Lane::Ordered, Message::new(message).with(payload));
}

impl Relay {
    pub fn new(uplink: Rc<Uplink>) -> Self {
        Self { uplink, requests: Vec::new(), last_stream: 0 }
    }

    fn of_caller(&self, caller: &Rc<Connection>) -> Option<usize> {
        self.requests.iter().position(|request| Rc::ptr_eq(&request.caller, caller))
    }

    fn on_stream(&self, stream: StreamId) -> Option<usize> {
        self.requests.iter().position(|request| request.stream == stream)
    }

    pub fn is_busy(&self) -> bool {
        !self.requests.is_empty()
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
        self.last_stream = self.last_stream.wrapping_add(2) | 1;
        let stream = self.last_stream;
        self.requests.push(Request {
            stream,
            caller: caller.clone(),
            unsent: Some(Message::new(&ToMaster::Request { stream, name, offset }).with(payload)),
            received: offset,
            granted: offset,
            announced: offset,
            upload: None,
        });
        Ok(())
    }

    pub fn grant(&mut self, caller: &Rc<Connection>, offset: u64) {
        if let Some(request) = self.of_caller(caller).map(|at| &mut self.requests[at]) {
            request.granted = offset.min(request.received.saturating_add(CREDIT_BYTES));
        }
    }

    /// Takes an upload's next bytes, or its end. Those of a request that is over are dropped.
    pub fn upload(&mut self, caller: &Rc<Connection>, bytes: Option<&[u8]>) {
        if let Some(upload) =
            self.of_caller(caller).and_then(|at| self.requests[at].upload.as_mut())
        {
            upload.buffer.extend(bytes.unwrap_or_default());
            upload.is_read = bytes.is_none();
        }
    }

    pub fn has_room(&self, caller: &Rc<Connection>) -> bool {
        let upload = self.of_caller(caller).and_then(|at| self.requests[at].upload.as_ref());
        upload.is_none_or(|upload| upload.buffer.len() < UPLOAD_BUFFER_BYTES)
    }

    pub fn abandon(&mut self, caller: &Rc<Connection>) {
        let Some(request) = self.of_caller(caller).map(|at| self.requests.remove(at)) else {
            return;
        };
        if request.unsent.is_none() {
            self.uplink
                .send(Lane::Ordered, Message::new(&ToMaster::Reset { stream: request.stream }));
        }
        tell(caller, &ToWorker::Away { since: Duration::ZERO }, &[]);
    }

    pub fn link_down(&mut self) {
        for request in self.requests.drain(..) {
            tell(&request.caller, &ToWorker::Away { since: Duration::ZERO }, &[]);
        }
    }

    /// Sends the master all that it can be sent now, but for uploads' data.
    pub fn send_waiting(&mut self, uplink: &Connection) {
        let send = |message: &ToMaster| uplink.send(Lane::Ordered, Message::new(message));
        for request in self.requests.iter_mut().take(REQUEST_STREAMS) {
            let stream = request.stream;
            if let Some(message) = request.unsent.take() {
                uplink.send(Lane::Ordered, message);
            }
            if request.granted > request.announced {
                request.announced = request.granted;
                send(&ToMaster::Credit { stream, offset: request.granted });
            }
            if let Some(upload) = &mut request.upload
                && upload.wants_end()
            {
                upload.is_ended = true;
                // The request's own hash checks an upload.
                send(&ToMaster::End {
                    stream,
                    length: upload.sent,
                    checksum: 0,
                    status: Status::returned(0),
                });
            }
        }
    }

    /// Whether sending data has left an upload to be ended.
    pub fn wants_sending(&self) -> bool {
        self.requests.iter().filter_map(|request| request.upload.as_ref()).any(Upload::wants_end)
    }

    pub fn data(&mut self, stream: StreamId, bytes: &[u8]) -> Result<(), Fault> {
        let Some(request) = self.on_stream(stream).map(|at| &mut self.requests[at]) else {
            return Ok(());
        };
        request.received += bytes.len() as u64;
        if request.received > request.announced {
            return Err(Fault::Unexpected("data past its credit"));
        }
        tell(&request.caller, &ToWorker::Bytes, bytes);
        Ok(())
    }

    /// Takes what the master says of a request. If that has ended here, the two crossed.
    pub fn handle(&mut self, stream: StreamId, message: ToAgent, payload: &[u8]) {
        let Some(at) = self.on_stream(stream) else { return };
        let request = &mut self.requests[at];
        match (message, &mut request.upload) {
            (ToAgent::Resume { offset, .. }, upload @ None) => {
                *upload = Some(Upload { sent: offset, ..Upload::default() });
                tell(&request.caller, &ToWorker::Resume { offset }, &[]);
            }
            (ToAgent::Credit { offset, .. }, Some(upload)) => upload.credit = offset,
            (ToAgent::Reply { error, .. }, _) => {
                tell(&self.requests.remove(at).caller, &ToWorker::Reply { error }, payload);
            }
            _ => {}
        }
    }
}

impl Upload {
    fn wants_end(&self) -> bool {
        self.is_read && self.buffer.is_empty() && !self.is_ended
    }
}

impl Bulk for Relay {
    fn fill(&mut self, room: &mut [u8]) -> Option<(StreamId, usize)> {
        self.requests.iter_mut().find_map(|request| {
            let upload = request.upload.as_mut()?;
            let allowed = upload.credit.saturating_sub(upload.sent).min(room.len() as u64) as usize;
            let length = upload.buffer.read(&mut room[..allowed]).ok().filter(|it| *it > 0)?;
            upload.sent += length as u64;
            request.caller.wake();
            Some((request.stream, length))
        })
    }
}
