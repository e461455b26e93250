//! Sends a state run as a [brief](pinch_brief::run) of what differs from one that the master has.
//!
//! All of this is in memory, and only ever saves bytes: the spool has the whole return until it is
//! stored, and that is sent whenever a brief is missing or refused.

use std::time::Duration;

use pinch_proto::fleet::ToMaster;
use pinch_proto::limits::WHOLE_RETURN_BYTES;
use pinch_proto::{Payload, Ticket};

use super::job::{Delivery, Stage};
use super::{Effect, Job, JobTable};
use crate::limits::{BASE_MARK_BYTES, BASES, WAITING_BRIEF_BYTES};
use crate::outbox::Disk;
use crate::worker::protocol::{Brief, ToWorker};

/// A run that the master has stored.
pub(super) struct Base {
    command: u32,
    ticket: Ticket,
    marks: Vec<u8>,
}

/// What a job's worker has said, and the brief itself for as long as it is worth sending.
pub(super) struct Told(Brief, Option<Payload>);

impl Told {
    fn bytes(&self) -> usize {
        self.0.marks.len() + self.1.as_ref().map_or(0, |brief| brief.len())
    }
}

impl<F> Job<F> {
    /// `None` unless the brief is of the return that the job has now. A later worker, such as one
    /// that undoes the run, writes a different one.
    fn told(&self) -> Option<&Told> {
        self.told.as_deref().filter(|told| told.0.of == self.progress && !self.damaged)
    }

    /// A long brief cannot resume, so after a cut the return goes as a stream.
    pub(super) fn forget_long_brief(&mut self) {
        if let (Delivery::Whole, Some(told)) = (&self.delivery, &mut self.told) {
            told.1.take_if(|brief| brief.len() > WHOLE_RETURN_BYTES);
        }
    }
}

impl<D: Disk> JobTable<D> {
    /// Until this is first called, briefs are made in the hope that the master takes them.
    pub fn master_takes_briefs(&mut self, takes: bool) {
        self.is_master_old = !takes;
        self.bases.retain(|_| takes);
    }

    /// Gives a worker the last run of its `command`, or else the last of any: they share many steps.
    pub fn worker_wants_base(&mut self, ticket: Ticket, command: u32) {
        let base = self.bases.iter().find(|base| base.command == command).or(self.bases.first());
        let (base, marks) = base.map(|base| (base.ticket, base.marks.clone())).unzip();
        let is_streamed = |job: &Job<_>| job.ticket == ticket && job.awaits_master();
        let is_wanted = !self.is_master_old && !self.iter().any(is_streamed);
        let marks = is_wanted.then(|| marks.unwrap_or_default());
        self.effects.push_back(Effect::Tell(ticket, ToWorker::Base { base, marks }));
    }

    /// `payload` is the brief, or nothing if the whole is smaller.
    pub fn worker_told(&mut self, ticket: Ticket, brief: Brief, payload: &[u8]) {
        let mut bytes = 0;
        for told in self.jobs.iter_mut().filter_map(|job| job.told.as_mut()) {
            // Of a backlog of runs, only the last will be a base.
            if told.0.command == brief.command {
                told.0.marks = Vec::new();
            }
            bytes += told.bytes();
        }
        let told = Told(brief, (!payload.is_empty()).then(|| payload.into()));
        if let Some(at) = self.find(ticket).filter(|_| bytes + told.bytes() <= WAITING_BRIEF_BYTES)
        {
            self.jobs[at].told = Some(told.into());
        }
    }

    pub(super) fn brief(&self, at: usize) -> Option<(Option<Ticket>, Payload)> {
        let Told(told, brief) = self.jobs[at].told().filter(|_| !self.is_master_old)?;
        Some((told.base, brief.clone()?))
    }

    /// Sends a finished job's brief, if it has one.
    pub(super) fn send_brief(&mut self, at: usize) -> Option<()> {
        let ((base, brief), job) = (self.brief(at)?, &mut self.jobs[at]);
        let Stage::Finished(status) = &job.stage else { return None };
        let (ticket, durable, about, status) =
            (job.ticket, job.durable, job.about.clone(), status.clone());
        job.delivery = Delivery::Whole;
        self.send(ToMaster::Brief { ticket, durable, about, status, base }, Some(brief));
        Some(())
    }

    /// The master cannot use this job's brief, and so no other that has the same base.
    pub(super) fn brief_refused(&mut self, ticket: Ticket) {
        let Some(job) = self.find(ticket).map(|at| &mut self.jobs[at]) else { return };
        let (Delivery::Whole, Some(told)) = (&job.delivery, &mut job.told) else { return };
        let base = told.0.base;
        (told.1, job.delivery) = (None, Delivery::Idle(Duration::ZERO));
        self.bases.retain(|it| Some(it.ticket) != base);
        for told in self.jobs.iter_mut().filter_map(|job| job.told.as_mut()) {
            told.1.take_if(|_| base.is_some() && told.0.base == base);
        }
    }

    /// The master has stored this job's return, so later runs can be told against it.
    pub(super) fn keep_base(&mut self, job: &Job<D::File>) {
        let Some(Told(told, _)) = job.told().filter(|told| !told.0.marks.is_empty()) else {
            return;
        };
        let base = Base { command: told.command, ticket: job.ticket, marks: told.marks.clone() };
        self.bases.retain(|it| it.command != base.command);
        self.bases.truncate(BASES - 1);
        self.bases.insert(0, base);
        while self.bases.iter().map(|it| it.marks.len()).sum::<usize>() > BASE_MARK_BYTES {
            self.bases.pop();
        }
    }
}
