//! Takes in a large return: writes it to its blob, and acknowledges what is durable.

use std::cell::Cell;
use std::io::{self, ErrorKind};
use std::rc::Rc;
use std::sync::Arc;

use pinch_link::Signal;
use pinch_proto::Ticket;
use pinch_proto::fleet::{Setback, ToAgent};
use pinch_proto::limits::RETURN_BYTES;
use smol::future;

use super::Gateway;
use super::streams::{Arrival, End, Share, Stream};
use crate::limits::{CACHED_RETURN_BYTES, SYNC_INTERVAL};
use crate::messages::{Answer, FromAgent, JobResult, Question};
use crate::store::blobs::{Area, Blob, Extent, return_name};
use crate::store::{Body, Report};

pub(super) struct Offer {
    pub ticket: Ticket,
    pub attempt: u32,
    pub durable: bool,
    pub about: Vec<u8>,
}

pub(super) async fn receive(gateway: Rc<Gateway>, stream: Stream, offer: Offer) {
    let (session, ticket) = (&stream.session, offer.ticket);
    stream.turns.ticket.set(Some(ticket));
    let name = return_name(&session.id, ticket, offer.attempt);
    let reset = |why| session.send(&ToAgent::Reset { stream: stream.id, why });
    let Some(_claim) = gateway.traffic.claim(&name, &gateway.runtime).await else {
        return reset(Setback::Later);
    };
    let is_watched = match gateway.ask(session, Question::Offer(ticket)).await {
        Answer::Wanted { is_watched } => is_watched,
        Answer::AlreadyStored => return session.send(&ToAgent::Stored { ticket }),
        _ => return reset(Setback::Later),
    };
    let warn = |text: String| {
        log::error!("job {ticket}: {text}");
        gateway.tell(session, FromAgent::Notice { ticket, text });
    };
    match transfer(&gateway, &stream, &offer, &name, is_watched).await {
        Ok((_, None)) => return,
        Ok((Extent { length, checksum }, Some(end)))
            if (end.length, end.checksum) == (length, checksum) =>
        {
            let report = Report { status: end.status, body: Body::File { name, length } };
            let Offer { durable, about, .. } = offer;
            return session.report(&gateway, JobResult { ticket, durable, about, report });
        }
        Ok(_) => log::warn!("job {ticket}: the return of {} is damaged", session.id),
        Err(error) if error.kind() == ErrorKind::FileTooLarge => {
            warn(format!("the return of {} is dropped: the master has no room for it", session.id));
            session.has_no_room_for(ticket);
        }
        Err(error) => {
            warn(format!("cannot store the return of {} yet: {error}; it keeps it", session.id));
            return reset(Setback::Later);
        }
    }
    let blobs = gateway.blobs.clone();
    gateway.runtime.unblock(move || blobs.remove(Area::Returns, &name)).await;
    reset(Setback::Damaged);
}

struct Transfer<'a> {
    gateway: &'a Gateway,
    stream: &'a Stream,
    offer: &'a Offer,
    blob: Arc<dyn Blob>,
    written: Cell<Extent>,
    wrote: Signal,
    is_over: Cell<bool>,
    over: Signal,
}

/// Gives what the blob has, all of it durable, and the stream's end if it was reached.
async fn transfer(
    gateway: &Gateway,
    stream: &Stream,
    offer: &Offer,
    name: &str,
    is_watched: bool,
) -> io::Result<(Extent, Option<End>)> {
    let (blobs, blob_name, durable) = (gateway.blobs.clone(), name.to_owned(), offer.durable);
    let resume = move || blobs.resume(Area::Returns, &blob_name, durable);
    let (blob, start) = gateway.runtime.unblock(resume).await?;
    let transfer = Transfer {
        gateway,
        stream,
        offer,
        blob,
        written: Cell::new(start),
        wrote: Signal::default(),
        is_over: Cell::new(false),
        over: Signal::default(),
    };
    stream.resume(start.length);
    let writing = async {
        let end = transfer.write(name, &Share::of(&gateway.traffic)).await;
        transfer.is_over.set(true);
        transfer.wrote.raise();
        transfer.over.raise();
        end
    };
    // Both run to their ends, so that no write to the blob outlasts the claim on it.
    let (end, synced) = future::zip(writing, transfer.acknowledge(start, is_watched)).await;
    synced.and(end).map(|end| (transfer.written.get(), end))
}

impl Transfer<'_> {
    async fn write(&self, name: &str, share: &Share) -> io::Result<Option<End>> {
        loop {
            let (blob, before) = (self.blob.clone(), self.written.get());
            let bytes = match self.stream.next(before.length, share).await {
                Arrival::Bytes(bytes) => bytes,
                Arrival::End(end) => return Ok(Some(end)),
                Arrival::Closed => return Ok(None),
            };
            if before.length + bytes.len() as u64 > RETURN_BYTES {
                return Err(ErrorKind::FileTooLarge.into());
            }
            let append = move || (blob.append(before, &bytes), bytes);
            let (after, bytes) = self.gateway.runtime.unblock(append).await;
            self.written.set(after?);
            self.stream.recycle(bytes, share);
            self.wrote.raise();
            let (ticket, length) = (self.offer.ticket, self.written.get().length);
            let progress = FromAgent::Progress { ticket, blob: name.into(), length };
            self.gateway.tell(&self.stream.session, progress);
        }
    }

    async fn acknowledge(&self, mut acked: Extent, is_watched: bool) -> io::Result<()> {
        let (runtime, durable) = (&self.gateway.runtime, self.offer.durable);
        loop {
            let (blob, extent) = (self.blob.clone(), self.written.get());
            if extent == acked && self.is_over.get() {
                return Ok(());
            } else if extent == acked {
                self.wrote.wait().await;
                continue;
            }
            let uncaches = durable && extent.length > CACHED_RETURN_BYTES && !is_watched;
            let checkpoint = move || {
                blob.checkpoint(extent)?;
                if uncaches {
                    blob.uncache(extent);
                }
                Ok(())
            };
            if let Err(error) = runtime.unblock(checkpoint).await {
                self.stream.session.streams.borrow_mut().close(self.stream.id);
                return Err(error);
            }
            acked = extent;
            let ack = ToAgent::Ack { stream: self.stream.id, offset: acked.length };
            self.stream.session.send(&ack);
            if durable && !self.is_over.get() {
                runtime.within(SYNC_INTERVAL, self.over.wait()).await;
            }
        }
    }
}
