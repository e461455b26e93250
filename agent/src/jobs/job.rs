//! One job's state on the device.

use std::time::Duration;

use pinch_proto::{Payload, Status, StreamId, Ticket};

use super::briefs::Told;
use super::undoing::Undoing;
use crate::outbox::spool::Progress;

/// What to run.
pub struct Order {
    pub function: String,
    /// A packed map of arguments and options, or nothing.
    pub payload: Payload,
    pub durable: bool,
    /// A packed map for a master that does not know the job.
    pub about: Vec<u8>,
}

pub struct Job<F> {
    pub ticket: Ticket,
    pub about: Vec<u8>,
    pub(super) attempt: u32,
    pub(super) durable: bool,
    pub(super) stage: Stage,
    /// Open while the job runs or streams, and always if it is `in_memory`.
    pub(super) spool: Option<F>,
    pub(super) in_memory: bool,
    pub(super) progress: Progress,
    pub(super) acked: u64,
    /// Part of the return is neither here nor on the master.
    pub(super) damaged: bool,
    /// Its result is for nobody.
    pub(super) muted: bool,
    /// It was sent with `--queue`.
    pub(super) queued: bool,
    pub(super) delivery: Delivery,
    /// The deadline of its last pause, which tells that one from the next.
    pub(super) paused_until: Option<Duration>,
    pub(super) undoing: Undoing,
    pub(super) told: Option<Box<Told>>,
}

pub(super) enum Stage {
    Waiting { function: String, payload: Payload, sent: u64 },
    Running(Worker),
    Finished(Status),
}

#[derive(Default)]
pub(super) struct Worker {
    pub pid: Option<u32>,
    /// Whether it is connected to this daemon. If not, only its hold on the spool shows it alive.
    pub attached: bool,
    /// Known once the worker has tried to sync the journal.
    pub journalled: Option<bool>,
    /// It waits for more than this to be acknowledged.
    pub waits_beyond: Option<u64>,
    /// Since when it has wanted room and got none.
    pub starved_since: Option<Duration>,
    pub stopping: bool,
    pub kill_at: Option<Duration>,
    pub arguments: Option<Payload>,
    /// Set while the job waits for a reboot, and has no process.
    pub resume_at: Option<Duration>,
}

pub(super) enum Delivery {
    /// Not begun on this connection, and not to be before this time.
    Idle(Duration),
    Stream(StreamId),
    /// Sent whole, in one message.
    Whole,
}

impl Default for Delivery {
    fn default() -> Self {
        Self::Idle(Duration::ZERO)
    }
}

impl Delivery {
    pub fn stream(&self) -> Option<StreamId> {
        if let Self::Stream(stream) = *self { Some(stream) } else { None }
    }
}

impl<F> Job<F> {
    pub(super) fn new(ticket: Ticket, attempt: u32, sent: u64, order: Order) -> Self {
        let Order { function, payload, durable, about } = order;
        let stage = Stage::Waiting { function, payload, sent };
        Self { attempt, durable, ..Self::at_stage(ticket, about, stage) }
    }

    pub(super) fn at_stage(ticket: Ticket, about: Vec<u8>, stage: Stage) -> Self {
        Self {
            ticket,
            about,
            attempt: 0,
            durable: true,
            stage,
            spool: None,
            in_memory: false,
            progress: Progress::default(),
            acked: 0,
            damaged: false,
            muted: false,
            queued: false,
            delivery: Delivery::default(),
            paused_until: None,
            undoing: Undoing::default(),
            told: None,
        }
    }

    pub(super) fn waiting_bytes(&self) -> usize {
        if let Stage::Waiting { payload, .. } = &self.stage { payload.len() } else { 0 }
    }

    pub(super) fn worker(&mut self) -> Option<&mut Worker> {
        if let Stage::Running(worker) = &mut self.stage { Some(worker) } else { None }
    }

    pub fn is_running(&self) -> bool {
        matches!(self.stage, Stage::Running(_))
    }

    pub fn is_in_memory(&self) -> bool {
        self.in_memory
    }

    pub fn is_finished(&self) -> bool {
        matches!(self.stage, Stage::Finished(_))
    }

    /// Whether the master owes this job an answer.
    pub fn awaits_master(&self) -> bool {
        !matches!(self.delivery, Delivery::Idle(_))
    }

    pub fn pid(&self) -> Option<u32> {
        if let Stage::Running(worker) = &self.stage { worker.pid } else { None }
    }

    /// The packed arguments of a running job, if they are short enough to have been kept.
    pub fn arguments(&self) -> Option<&[u8]> {
        if let Stage::Running(worker) = &self.stage { worker.arguments.as_deref() } else { None }
    }
}
