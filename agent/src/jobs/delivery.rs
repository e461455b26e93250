//! Gets each return to the master: whole if it is small, else as a stream that resumes.

use std::io;
use std::time::Duration;

use pinch_proto::fleet::{Setback, ToMaster};
use pinch_proto::limits::{UNSTORED_RESULTS, WHOLE_RETURN_BYTES};
use pinch_proto::{Bulk, Ending, Fault, Status, StreamId, Ticket};

use super::job::{Delivery, Stage};
use super::{Effect, Job, JobTable, Uplink, undo_name};
use crate::limits::{BACKLOG_STREAMS, OFFER_AGAIN, OFFER_AT_CAP};
use crate::outbox::{Disk, aside, spool};
use crate::worker::protocol::ToWorker;

impl<D: Disk> JobTable<D> {
    /// Returns when a delivery that was put off is due.
    pub(super) fn deliver(&mut self, now: Duration) -> Option<Duration> {
        if matches!(self.uplink, Uplink::Down { .. }) {
            return None;
        }
        let sent_whole = |job: &&Job<_>| matches!(job.delivery, Delivery::Whole);
        let backlogged = |job: &&Job<_>| job.is_finished() && job.delivery.stream().is_some();
        let mut wholes = self.iter().filter(sent_whole).count();
        let mut streams = self.iter().filter(backlogged).count();
        let mut next = None::<Duration>;
        for at in 0..self.jobs.len() {
            let job = &self.jobs[at];
            let small = job.damaged || job.progress.written <= WHOLE_RETURN_BYTES as u64;
            let small = small || self.brief(at).is_some();
            match (&job.delivery, &job.stage) {
                (&Delivery::Idle(due), _) if due > now => next = Some(next.unwrap_or(due).min(due)),
                (Delivery::Idle(_), Stage::Finished(_)) if small && wholes >= UNSTORED_RESULTS => {}
                (Delivery::Idle(_), Stage::Finished(_)) if small => {
                    wholes += 1;
                    self.send_brief(at).unwrap_or_else(|| self.send_whole(at));
                }
                (Delivery::Idle(_), Stage::Finished(_)) if streams < BACKLOG_STREAMS => {
                    streams += 1;
                    self.offer(at);
                }
                (Delivery::Idle(_), Stage::Running(_))
                    if job.progress.written > 0 && !job.damaged =>
                {
                    self.offer(at);
                }
                (&Delivery::Stream(stream), _) => self.supply(at, stream),
                _ => {}
            }
        }
        next
    }

    fn open_spool(&mut self, at: usize) -> io::Result<&D::File> {
        let job = &mut self.jobs[at];
        let file = job.spool.take().map_or_else(|| self.disk.open(&job.ticket.to_string()), Ok)?;
        Ok(job.spool.insert(file))
    }

    /// The whole of a small return, unless it is damaged.
    fn read_whole(&mut self, at: usize) -> Option<Vec<u8>> {
        let progress = Some(self.jobs[at].progress).filter(|_| !self.jobs[at].damaged)?;
        let mut bytes = vec![0; progress.written as usize];
        if !bytes.is_empty() {
            spool::read(self.open_spool(at).ok()?, progress, 0, &mut bytes).ok()?;
        }
        (crc32fast::hash(&bytes) == progress.checksum).then_some(bytes)
    }

    fn send_whole(&mut self, at: usize) {
        let body = self.read_whole(at);
        let job = &mut self.jobs[at];
        job.damaged |= body.is_none();
        let Stage::Finished(status) = &job.stage else { return };
        let status = if body.is_some() || status.ending != Ending::Returned {
            status.clone()
        } else {
            let why = format!("it ended with code {}, but its return is damaged", status.retcode);
            log::warn!("job {}: {why}", job.ticket);
            Status::cut(Ending::Interrupted, &why)
        };
        job.delivery = Delivery::Whole;
        let (ticket, durable, about) = (job.ticket, job.durable, job.about.clone());
        self.send(ToMaster::Result { ticket, durable, about, status }, body.map(Into::into));
    }

    /// A job that finishes keeps its stream while the next one takes its worker's place, so there
    /// may be none to be had. Then the job waits.
    fn offer(&mut self, at: usize) {
        let job = &mut self.jobs[at];
        let Some(stream) = self.streams.open(job.ticket).map(|it| it.id()) else { return };
        job.delivery = Delivery::Stream(stream);
        let (ticket, attempt, durable) = (job.ticket, job.attempt, job.durable);
        let about = job.about.clone();
        self.send(ToMaster::Offer { stream, ticket, attempt, durable, about }, None);
    }

    /// Lets a stream send what its job has written, and ends it after the last byte.
    fn supply(&mut self, at: usize, stream: StreamId) {
        let Some(outflow) = self.streams.get(stream).map(|it| &mut it.outflow) else { return };
        let job = &self.jobs[at];
        outflow.supply(job.progress.written);
        let Stage::Finished(status) = &job.stage else { return };
        outflow.close();
        if let Some(length) = outflow.take_end() {
            let (checksum, status) = (job.progress.checksum, status.clone());
            self.send(ToMaster::End { stream, length, checksum, status }, None);
        }
    }

    /// The job that has this stream. `None` if it has ended here, which the master may not have
    /// heard yet.
    fn on_stream(&self, stream: StreamId) -> Option<usize> {
        self.iter().position(|job| job.delivery.stream() == Some(stream))
    }

    pub(super) fn resume(&mut self, stream: StreamId, offset: u64) {
        let Some(at) = self.on_stream(stream) else { return };
        let progress = self.jobs[at].progress;
        if (progress.oldest()..=progress.written).contains(&offset) && self.open_spool(at).is_ok() {
            self.jobs[at].acked = offset;
            if let Some(stream) = self.streams.get(stream) {
                stream.outflow.start(offset);
                stream.outflow.supply(progress.written);
            }
        } else {
            self.give_up_stream(at);
        }
    }

    /// Forgets how far a job's delivery has got, and gives the stream that it had.
    fn end_delivery(&mut self, at: usize) -> Option<StreamId> {
        let stream = std::mem::take(&mut self.jobs[at].delivery).stream()?;
        self.streams.remove(stream).map(|_| stream)
    }

    /// Resets a job's stream, if it has one.
    pub(super) fn withdraw(&mut self, at: usize) {
        if let Some(stream) = self.end_delivery(at) {
            self.send(ToMaster::Reset { stream }, None);
        }
    }

    fn give_up_stream(&mut self, at: usize) {
        self.jobs[at].damaged = true;
        self.withdraw(at);
    }

    pub(super) fn acknowledge(&mut self, stream: StreamId, offset: u64) -> Result<(), Fault> {
        let Some(at) = self.on_stream(stream) else { return Ok(()) };
        let job = &mut self.jobs[at];
        if offset > job.progress.written {
            return Err(Fault::Unexpected("an acknowledgement of bytes that were not sent"));
        }
        job.acked = offset.max(job.acked);
        Ok(())
    }

    pub(super) fn reset(&mut self, stream: StreamId, why: Setback, now: Duration) {
        let Some(at) = self.on_stream(stream) else { return };
        self.end_delivery(at);
        let job = &mut self.jobs[at];
        job.damaged |= why == Setback::Damaged;
        job.delivery = Delivery::Idle(if job.damaged { now } else { now + OFFER_AGAIN });
    }

    /// A return that waits at the data cap gives its place to others, and hurries no heartbeat.
    pub(super) fn hold_back(&mut self, stream: StreamId, now: Duration) {
        let Some(at) = self.on_stream(stream) else { return };
        self.end_delivery(at);
        self.jobs[at].delivery = Delivery::Idle(now + OFFER_AT_CAP);
    }

    pub(super) fn offer_again(&mut self) {
        for job in self.jobs.iter_mut().filter(|job| !job.awaits_master()) {
            job.delivery = Delivery::default();
        }
    }

    /// Lets go of a job whose result is safe, or not wanted.
    pub fn stored(&mut self, ticket: Ticket) {
        let Some(at) = self.find(ticket) else { return };
        self.end_delivery(at);
        if !self.jobs[at].is_finished() {
            // The master has an answer from elsewhere, and wants no more of this one.
            self.jobs[at].damaged = true;
            return;
        }
        let job = self.jobs.remove(at);
        self.keep_base(&job);
        if job.durable {
            self.journal.settle(ticket);
            if self.has_undo_marker(ticket) {
                let _ = self.disk.remove(&undo_name(ticket));
            }
            let name = ticket.to_string();
            let is_lost = job.damaged && !job.muted && !job.in_memory;
            let what = || format!("the result of job {ticket} could not be delivered whole");
            if !(is_lost && aside::set_aside(&self.disk, &name, &what())) {
                let _ = self.disk.remove(&name);
            }
        }
        self.effects.push_back(Effect::Tell(ticket, ToWorker::Released));
    }
}

/// Streams take turns, a frame each. Call [`JobTable::advance`] afterwards if
/// [`wants_advance`](JobTable::wants_advance).
impl<D: Disk> Bulk for JobTable<D> {
    fn fill(&mut self, room: &mut [u8]) -> Option<(StreamId, usize)> {
        let mut unreadable = Vec::new();
        let filled = self.streams.fill(room, &mut |ticket, offset, into| {
            let Some(at) = self.jobs.iter().position(|job| job.ticket == *ticket) else { return 0 };
            let Job { spool: file, progress, .. } = &*self.jobs[at];
            let read = file.as_ref().and_then(|it| spool::read(it, *progress, offset, into).ok());
            unreadable.extend(read.is_none().then_some(at));
            read.unwrap_or_default()
        });
        unreadable.into_iter().for_each(|at| self.give_up_stream(at));
        filled
    }
}

impl<D: Disk> JobTable<D> {
    /// Whether sending data has left something to do: a stream to end, or one that broke.
    pub fn wants_advance(&self) -> bool {
        !self.effects.is_empty() || self.streams.is_end_due()
    }
}
