//! Takes in a large return: writes it to its file, and acknowledges what is durable.

use std::cell::Cell;
use std::fs::{self, File};
use std::io;
use std::rc::Rc;
use std::sync::Arc;

use pinch_link::{Signal, within};
use pinch_proto::Ticket;
use pinch_proto::fleet::{Setback, ToAgent};
use pinch_proto::limits::RETURN_BYTES;
use smol::{future, unblock};

use super::streams::{Arrival, End, Share, Stream};
use crate::daemon::Master;
use crate::jobs::{Body, JobResult, Report};
use crate::limits::{CACHED_RETURN_BYTES, SYNC_INTERVAL};
use crate::store::returns::{self, Extent};

pub(super) struct Offer {
    pub ticket: Ticket,
    pub attempt: u32,
    pub durable: bool,
    pub about: Vec<u8>,
}

pub(super) async fn receive(master: Rc<Master>, stream: Stream, offer: Offer) {
    let (session, ticket) = (&stream.session, offer.ticket);
    let name = returns::name(&session.id, ticket, offer.attempt);
    let reset = |why| session.send(&ToAgent::Reset { stream: stream.id, why });
    let Some(_claim) = master.traffic.claim(&name).await else { return reset(Setback::Later) };
    if master.jobs.borrow().awaits(&session.id, ticket).is_none() {
        let agent = session.id.clone();
        match master.store.call(move |database| database.has_return(&agent, ticket)).await {
            Ok(true) => return session.send(&ToAgent::Stored { ticket }),
            Ok(false) => {}
            Err(_) => return reset(Setback::Later),
        }
    }
    match transfer(&master, &stream, &offer, &name).await {
        Ok((_, None)) => {}
        Ok((Extent { length, checksum }, Some(end)))
            if (end.length, end.checksum) == (length, checksum) =>
        {
            let report = Report { status: end.status, body: Body::File { name, length } };
            session.report(
                &master,
                JobResult { ticket, durable: offer.durable, about: offer.about, report },
            );
        }
        Err(error) if error.kind() != io::ErrorKind::FileTooLarge => {
            let trouble = format!("cannot store the return of {} yet: {error}", session.id);
            log::error!("job {ticket}: {trouble}; the agent keeps it");
            master.watchers.notice(ticket, trouble);
            reset(Setback::Later);
        }
        _ => {
            log::warn!("job {ticket}: the return of {} is damaged or too large", session.id);
            let path = master.returns_folder().join(name);
            let _ = unblock(move || fs::remove_file(path)).await;
            reset(Setback::Damaged);
        }
    }
}

struct Transfer<'a> {
    stream: &'a Stream,
    file: Arc<File>,
    durable: bool,
    written: Cell<Extent>,
    wrote: Signal,
    is_over: Cell<bool>,
    over: Signal,
}

/// Gives what the file has, all of it durable, and the stream's end if it was reached.
async fn transfer(
    master: &Master,
    stream: &Stream,
    offer: &Offer,
    name: &str,
) -> io::Result<(Extent, Option<End>)> {
    let (folder, file_name, durable) = (master.returns_folder(), name.to_owned(), offer.durable);
    let (file, start) = unblock(move || returns::open(&folder, &file_name, durable)).await?;
    let transfer = Transfer {
        stream,
        file: Arc::new(file),
        durable,
        written: Cell::new(start),
        wrote: Signal::default(),
        is_over: Cell::new(false),
        over: Signal::default(),
    };
    stream.resume(start.length);
    let show = |length| {
        if let Some(jid) = master.jobs.borrow().awaits(&stream.session.id, offer.ticket) {
            master.watchers.output(jid, &stream.session.id, name, length);
        }
    };
    let writing = async {
        let end = transfer.write(&Share::of(&master.traffic), &show).await;
        transfer.is_over.set(true);
        transfer.wrote.raise();
        transfer.over.raise();
        end
    };
    let is_watched = || master.watchers.is_watched(offer.ticket);
    // Both run to their ends, so that no write to the file outlasts the claim on it.
    let (end, synced) = future::zip(writing, transfer.acknowledge(start, &is_watched)).await;
    synced.and(end).map(|end| (transfer.written.get(), end))
}

impl Transfer<'_> {
    async fn write(&self, share: &Share, show: &dyn Fn(u64)) -> io::Result<Option<End>> {
        loop {
            let (file, before) = (self.file.clone(), self.written.get());
            let bytes = match self.stream.next(before.length, share).await {
                Arrival::Bytes(bytes) => bytes,
                Arrival::End(end) => return Ok(Some(end)),
                Arrival::Closed => return Ok(None),
            };
            if before.length + bytes.len() as u64 > RETURN_BYTES {
                return Err(io::ErrorKind::FileTooLarge.into());
            }
            let (after, bytes) =
                unblock(move || (returns::append(&file, before, &bytes), bytes)).await;
            self.written.set(after?);
            self.stream.recycle(bytes, share);
            self.wrote.raise();
            show(self.written.get().length);
        }
    }

    async fn acknowledge(
        &self,
        mut acked: Extent,
        is_watched: &dyn Fn() -> bool,
    ) -> io::Result<()> {
        loop {
            let (file, extent, durable) = (self.file.clone(), self.written.get(), self.durable);
            if extent == acked && self.is_over.get() {
                return Ok(());
            } else if extent == acked {
                self.wrote.wait().await;
                continue;
            }
            let uncaches = durable && extent.length > CACHED_RETURN_BYTES && !is_watched();
            let checkpoint = move || {
                returns::checkpoint(&file, extent, durable)?;
                if uncaches {
                    returns::uncache(&file, extent);
                }
                Ok(())
            };
            if let Err(error) = unblock(checkpoint).await {
                self.stream.session.streams.borrow_mut().close(self.stream.id);
                return Err(error);
            }
            acked = extent;
            self.stream
                .session
                .send(&ToAgent::Ack { stream: self.stream.id, offset: acked.length });
            if durable && !self.is_over.get() {
                within(SYNC_INTERVAL, self.over.wait()).await;
            }
        }
    }
}
