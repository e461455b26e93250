//! Every job on the device, from its arrival until the master has stored its result.
//!
//! The job table decides and does no waiting: it is told what the master and the workers say, and
//! leaves [`Effect`]s for the daemon to carry out. It keeps these promises:
//!
//! - A durable job that the journal knows, or may have forgotten, is never started again.
//! - A durable job is forgotten only when the master has stored its result.
//! - Every job that starts ends with a result, if only "interrupted".

mod briefs;
mod delivery;
mod job;
mod muted;
mod paused;
mod recovery;
mod room;
mod undoing;
mod workers;

use std::collections::VecDeque;
use std::time::Duration;

use pinch_proto::fleet::{Start, ToAgent, ToMaster};
use pinch_proto::limits::RETURN_STREAMS;
use pinch_proto::streams::{Series, Streams};
use pinch_proto::{Ending, Epoch, Fault, Jid, Payload, Status, Ticket};

use job::{Delivery, Stage};
pub use job::{Job, Order};
pub use paused::pause_name;
pub use undoing::{SETTLE, undo_name};
pub use workers::Launch;

use crate::limits::{JOBS, WAITING_ARGUMENT_BYTES};
use crate::outbox::{Disk, Journal};
use crate::worker::protocol::ToWorker;

pub enum Effect {
    Send(ToMaster, Option<Payload>),
    /// Start a worker with the job's [`spool`](JobTable::spool), and report `launched` or
    /// `worker_gone`.
    Launch(Launch),
    Tell(Ticket, ToWorker),
    /// Signal every process in the session that this worker leads.
    Signal {
        pid: u32,
        kill: bool,
    },
    /// Signal what is left of the session of a worker that has ended.
    Sweep {
        pid: u32,
        kill: bool,
    },
    /// The job has its result; nothing needs doing.
    Finished(Ticket),
}

#[derive(Clone, Copy)]
pub struct Settings {
    pub durable_workers: usize,
    pub outbox_bytes: u64,
    /// How long the link may be down before a job stops waiting for room.
    pub grace: Duration,
}

#[derive(Clone, Copy)]
enum Uplink {
    Up(Epoch),
    Down { since: Duration },
}

pub struct JobTable<D: Disk> {
    disk: D,
    journal: Journal<D>,
    settings: Settings,
    /// In the order of arrival, which is the order of starting and of delivery.
    jobs: heapless::Vec<Box<Job<D::File>>, JOBS>,
    /// Sessions of workers that ended early, and when what is left of each is killed: `None` until
    /// it has been asked to end.
    sweeps: Vec<(u32, Option<Duration>)>,
    uplink: Uplink,
    /// The id of this boot.
    boot: String,
    streams: Streams<Ticket>,
    attempts: fastrand::Rng,
    effects: VecDeque<Effect>,
    /// The newest first.
    bases: Vec<briefs::Base>,
    /// The last master took no briefs.
    is_master_old: bool,
}

impl<D: Disk + Clone> JobTable<D> {
    /// An empty job table, which has not looked at the disk; see [`recover`](Self::recover).
    pub fn new(disk: D, settings: Settings, seed: u64, now: Duration) -> Self {
        Self {
            journal: Journal::new(disk.clone()),
            disk,
            settings,
            jobs: heapless::Vec::new(),
            sweeps: Vec::new(),
            uplink: Uplink::Down { since: now },
            boot: String::new(),
            streams: Streams::new(Series::Returns, RETURN_STREAMS),
            attempts: fastrand::Rng::with_seed(seed),
            effects: VecDeque::new(),
            bases: Vec::new(),
            is_master_old: false,
        }
    }
}

impl<D: Disk> JobTable<D> {
    pub fn iter(&self) -> impl Iterator<Item = &Job<D::File>> {
        self.jobs.iter().map(|job| &**job)
    }

    pub fn salt(&self) -> u64 {
        self.journal.salt()
    }

    fn find(&self, ticket: Ticket) -> Option<usize> {
        self.jobs.iter().position(|job| job.ticket == ticket)
    }

    fn send(&mut self, message: ToMaster, payload: Option<Payload>) {
        if matches!(self.uplink, Uplink::Up(_)) {
            self.effects.push_back(Effect::Send(message, payload));
        }
    }

    pub fn link_up(&mut self, epoch: Epoch) {
        self.uplink = Uplink::Up(epoch);
    }

    pub fn link_down(&mut self, now: Duration) {
        self.uplink = Uplink::Down { since: now };
        self.effects.retain(|effect| !matches!(effect, Effect::Send(..)));
        self.streams.remove_all();
        for job in &mut self.jobs {
            job.forget_long_brief();
            job.delivery = Delivery::default();
        }
    }

    /// How long the master has been away, if it is.
    pub fn away_for(&self, now: Duration) -> Option<Duration> {
        match self.uplink {
            Uplink::Up(_) => None,
            Uplink::Down { since } => Some(now.saturating_sub(since)),
        }
    }

    fn ticket(&self, jid: Jid) -> Result<Ticket, Fault> {
        match self.uplink {
            Uplink::Up(epoch) => Ok(Ticket::Issued(epoch, jid)),
            Uplink::Down { .. } => Err(Fault::Unexpected("a job before its welcome")),
        }
    }

    /// Takes a job from the master.
    pub fn start(&mut self, start: &Start, order: Order) -> Result<(), Fault> {
        let ticket = self.ticket(start.jid)?;
        if self.answer_if_known(ticket) {
            return Ok(());
        }
        if let Ticket::Issued(epoch, jid) = ticket
            && order.durable
            && start.recovered
            && self.journal.may_have_forgotten(epoch, jid)
        {
            let why = "not run: the agent cannot tell whether it has run so old a job before";
            self.decline(ticket, Ending::Interrupted, why);
        } else if let Err(why) = self.admit(ticket, start.jid.0.saturating_add(start.age), order) {
            self.decline(ticket, Ending::Refused, why);
        }
        Ok(())
    }

    /// In place of [`start`](Self::start) while a job's window is closed. One that was taken while
    /// it was open goes on.
    pub fn put_off(&mut self, jid: Jid, seconds: u32) -> Result<(), Fault> {
        if !self.answer_if_known(self.ticket(jid)?) {
            self.send(ToMaster::Later { jid, seconds }, None);
        }
        Ok(())
    }

    /// Says that a job which has just been [`start`](Self::start)ed was sent with `--queue`.
    pub fn mark_queued(&mut self, jid: Jid) {
        if let Some(at) = self.ticket(jid).ok().and_then(|ticket| self.find(ticket)) {
            self.jobs[at].queued = true;
        }
    }

    /// Takes a job that begins on the device. The master stores its result as a job of its own.
    pub fn start_local(&mut self, order: Order) -> Result<Ticket, &'static str> {
        let ticket = Ticket::Local(self.attempts.u64(..));
        self.admit(ticket, 0, order).map(|()| ticket)
    }

    fn admit(&mut self, ticket: Ticket, sent: u64, order: Order) -> Result<(), &'static str> {
        let waiting: usize = self.iter().map(Job::waiting_bytes).sum();
        if waiting + order.payload.len() > WAITING_ARGUMENT_BYTES {
            return Err("not run: too many large jobs are waiting on the agent");
        }
        // A volatile job may run again, and then its return is another one.
        let attempt = if order.durable { 0 } else { self.attempts.u32(1..) };
        let job = Box::new(Job::new(ticket, attempt, sent, order));
        self.jobs.push(job).map_err(|_| "not run: the agent's outbox holds too many jobs")
    }

    /// Tells the master of a job that this device has or has had. False if it is new here.
    fn answer_if_known(&mut self, ticket: Ticket) -> bool {
        if let Some(at) = self.find(ticket) {
            self.announce(at);
        } else if self.journal.has_settled(ticket) {
            let why = "it ran before and its result was stored, but the master has lost that";
            self.decline(ticket, Ending::Interrupted, why);
        } else {
            return false;
        }
        true
    }

    /// Tells the master that a durable job is under way.
    fn announce(&mut self, at: usize) {
        let job = &self.jobs[at];
        if let (Ticket::Issued(epoch, jid), Stage::Running(worker)) = (job.ticket, &job.stage)
            && let Some(journalled) = worker.journalled.filter(|_| job.durable)
            && matches!(self.uplink, Uplink::Up(current) if current == epoch)
        {
            self.send(ToMaster::Accepted { jid, journalled }, None);
        }
    }

    /// A result that is not kept: if it is lost, the master asks again.
    fn decline(&mut self, ticket: Ticket, ending: Ending, why: &str) {
        let status = Status::cut(ending, why);
        self.send(ToMaster::Result { ticket, durable: false, about: Vec::new(), status }, None);
    }

    /// Takes what the master says of jobs and returns, other than `Start`.
    pub fn handle(&mut self, message: ToAgent, now: Duration) -> Result<(), Fault> {
        match message {
            ToAgent::Ask { jid } => {
                let ticket = self.ticket(jid)?;
                if !self.answer_if_known(ticket) {
                    let why =
                        "the agent has no record of it: it never arrived, or the disk lost it";
                    self.decline(ticket, Ending::Interrupted, why);
                }
            }
            ToAgent::Proceed { jid } => self.proceed(self.ticket(jid)?),
            ToAgent::Stop { jid } => self.stop(self.ticket(jid)?, now),
            ToAgent::Stored { ticket } => self.stored(ticket),
            ToAgent::SendWhole { ticket } => self.brief_refused(ticket),
            ToAgent::PutOff { stream } => self.hold_back(stream, now),
            ToAgent::OfferAgain => self.offer_again(),
            ToAgent::Resume { stream, offset } => self.resume(stream, offset),
            ToAgent::Credit { stream, offset } => self.streams.credit(stream, offset),
            ToAgent::Ack { stream, offset } => self.acknowledge(stream, offset)?,
            ToAgent::Reset { stream, why } => self.reset(stream, why, now),
            _ => return Err(Fault::Unexpected("a message that is not for a working link")),
        }
        Ok(())
    }

    /// Does all that can be done now. Call it after any input, and again at the time it returns.
    pub fn advance(&mut self, now: Duration) -> Option<Duration> {
        let tended = self.tend_workers(now);
        self.launch_waiting();
        self.drop_muted();
        let delivered = self.deliver(now);
        tended.into_iter().chain(delivered).min()
    }

    pub fn next_effect(&mut self) -> Option<Effect> {
        self.effects.pop_front()
    }
}

#[cfg(test)]
mod tests;
