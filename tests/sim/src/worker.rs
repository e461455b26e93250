//! A worker's process, as steps between which anything may happen. Its spool and its syncs are
//! the real ones.

use std::collections::VecDeque;
use std::time::Duration;

use pinch_agent::jobs::JobTable;
use pinch_agent::limits::{PROCEED_WAIT, SYNC_DELAY};
use pinch_agent::outbox::Blob;
use pinch_agent::outbox::spool::{self, Progress, Writer};
use pinch_agent::worker::durability::{secure_result, secure_start};
use pinch_agent::worker::health::Health;
use pinch_agent::worker::protocol::{Assignment, Keeping, ToWorker};
use pinch_proto::{AgentId, Ending, Jid, Status, Ticket};

use crate::Sabotage;
use crate::disk::{File, Mount};
use crate::releases::App;
use crate::scene::{Scene, Verdict, ensure};
use crate::script::Script;

const LARGEST_BLOCK_BYTES: usize = 64 * 1024;

enum Stage {
    Launched,
    AwaitingLeave { until: Duration },
    Cleared,
    Running { until: Duration },
    Soaking(App),
    Writing,
    AwaitingRoom,
    Ended(Status),
    Sealed(Status),
    AwaitingRelease { until: Duration },
    Gone,
}

pub struct Worker {
    pub pid: u32,
    pub ticket: Ticket,
    /// Whether the daemon that started it is still there.
    pub is_child: bool,
    /// What the daemon has said, if the worker is connected to one.
    pub inbox: Option<VecDeque<ToWorker>>,
    pub health: Option<Health>,
    agent: AgentId,
    jid: Jid,
    keeping: Keeping,
    mount: Mount,
    writer: Writer<File>,
    /// The largest that its spool may be.
    ceiling: u64,
    script: Script,
    stage: Stage,
}

type Daemon<'a> = Option<&'a mut JobTable<Mount>>;

impl Worker {
    pub fn new(agent: &AgentId, pid: u32, job: Assignment, spool: &File, mount: Mount) -> Self {
        let Assignment { ticket, capacity, keeping, .. } = job;
        let Ticket::Issued(_, jid) = ticket else { unreachable!("every job is the master's") };
        Self {
            pid,
            ticket,
            is_child: true,
            inbox: Some(VecDeque::new()),
            health: None,
            agent: agent.clone(),
            jid,
            keeping,
            writer: Writer::new(spool.inherited(&mount), capacity),
            mount,
            ceiling: Progress { capacity, written: capacity, checksum: 0 }.file_size(),
            script: Script::of(jid, agent),
            stage: Stage::Launched,
        }
    }

    pub fn is_gone(&self) -> bool {
        matches!(self.stage, Stage::Gone)
    }

    pub fn kill(&mut self) {
        self.stage = Stage::Gone;
    }

    /// The job table, after connecting to it if need be.
    fn reach<'a>(&mut self, daemon: Daemon<'a>) -> Daemon<'a> {
        let jobs = daemon?;
        if self.inbox.is_none() && jobs.worker_attached(self.ticket, self.pid) {
            self.inbox = Some(VecDeque::new());
        }
        self.inbox.is_some().then_some(jobs)
    }

    fn hear(&mut self) -> Option<ToWorker> {
        self.inbox.as_mut()?.pop_front()
    }

    /// Takes one step. `is_kept` is whether the device will still be there when the run ends.
    pub fn step(&mut self, daemon: Daemon<'_>, is_kept: bool, scene: &mut Scene) -> Verdict {
        let (now, is_cut_off) = (scene.now, self.inbox.is_none());
        self.stage = match std::mem::replace(&mut self.stage, Stage::Gone) {
            Stage::Launched => self.start(daemon, scene),
            Stage::AwaitingLeave { until } => match self.hear() {
                Some(ToWorker::Proceed) => {
                    scene.count("runs without a journal", &self.agent);
                    Stage::Cleared
                }
                None if now < until && !is_cut_off => Stage::AwaitingLeave { until },
                _ => Stage::Ended(Status::cut(Ending::Refused, "no leave")),
            },
            Stage::Cleared => {
                scene.count("runs", &format_args!("{} on {}", self.jid, self.agent));
                scene.ledger.ran(self.jid, &self.agent, self.keeping != Keeping::Volatile)?;
                Stage::Running { until: now + self.script.takes }
            }
            Stage::Running { until } if now < until => Stage::Running { until },
            Stage::Running { .. } if let Some(health) = self.health.take() => {
                self.soak(App::start(&health, self.script.retcode == 0, scene), scene)
            }
            Stage::Soaking(app) => self.soak(app, scene),
            Stage::Running { .. } | Stage::Writing => self.write(daemon, scene)?,
            Stage::AwaitingRoom => match self.hear() {
                Some(ToWorker::Room { acked, .. }) => {
                    self.writer.acknowledge(acked);
                    Stage::Writing
                }
                Some(ToWorker::Capacity { capacity }) => {
                    if self.writer.grow(capacity) {
                        scene.count("spools that grow", &self.agent);
                        let full = Progress { capacity, written: capacity, checksum: 0 };
                        self.ceiling = self.ceiling.max(full.file_size());
                    }
                    Stage::Writing
                }
                _ if is_cut_off => Stage::Writing,
                _ => Stage::AwaitingRoom,
            },
            Stage::Ended(status) => self.seal(status, daemon),
            Stage::Sealed(status) => {
                self.tell_finished(status, daemon);
                Stage::AwaitingRelease { until: now + SYNC_DELAY }
            }
            Stage::AwaitingRelease { until } => match self.hear() {
                Some(ToWorker::Released) => Stage::Gone,
                None if now < until && !is_cut_off => Stage::AwaitingRelease { until },
                _ => self.sync_result(is_kept, scene),
            },
            Stage::Gone => Stage::Gone,
        };
        Ok(())
    }

    fn start(&mut self, daemon: Daemon<'_>, scene: &Scene) -> Stage {
        let mount = self.mount.ignoring_sync(scene.options.sabotage == Some(Sabotage::JournalSync));
        let Some(journalled) = secure_start(&self.keeping, &mount) else { return Stage::Cleared };
        if let Some(jobs) = self.reach(daemon) {
            jobs.worker_started(self.ticket, journalled);
        }
        let until = scene.now + PROCEED_WAIT;
        if journalled { Stage::Cleared } else { Stage::AwaitingLeave { until } }
    }

    /// The script says how the app behaves, and the job's code is what the check makes of that.
    fn soak(&mut self, mut app: App, scene: &mut Scene) -> Stage {
        let Some(is_healthy) = app.check(scene) else { return Stage::Soaking(app) };
        self.script.retcode = i32::from(!is_healthy);
        Stage::Writing
    }

    fn write(&mut self, daemon: Daemon<'_>, scene: &mut Scene) -> Verdict<Stage> {
        let rest = &self.script.output[self.writer.progress().written as usize..];
        let block = &rest[..rest.len().min(scene.rng.usize(1..=LARGEST_BLOCK_BYTES))];
        let lost = Stage::Ended(Status::cut(Ending::Interrupted, "its return was lost"));
        let mut daemon = daemon;
        let may_grow =
            self.keeping == Keeping::OnDisk && self.writer.would_wrap(block.len() as u64);
        if may_grow
            && scene.rng.bool()
            && let Some(jobs) = self.reach(daemon.as_deref_mut())
        {
            jobs.worker_wrote(self.ticket, self.writer.progress());
            jobs.worker_outgrows(self.ticket);
            return Ok(Stage::AwaitingRoom);
        }
        let Ok(fitted) = self.writer.write(block) else { return Ok(lost) };
        let (progress, acked) = (self.writer.progress(), self.writer.acked());
        let size = self.writer.file().size().unwrap_or_default();
        ensure!(size <= self.ceiling, "a bound is exceeded: a spool has {size} bytes");
        if fitted && block.len() == rest.len() {
            if progress.oldest() > 0 {
                scene.count("returns that wrap their ring", &self.agent);
            }
            return Ok(Stage::Ended(Status::returned(self.script.retcode)));
        }
        let Some(jobs) = self.reach(daemon) else {
            let can_wait = fitted || self.keeping == Keeping::OnDisk;
            return Ok(if can_wait { Stage::Writing } else { lost });
        };
        jobs.worker_wrote(self.ticket, progress);
        if !fitted {
            jobs.worker_waits(self.ticket, acked);
        }
        Ok(if fitted { Stage::Writing } else { Stage::AwaitingRoom })
    }

    fn seal(&mut self, status: Status, daemon: Daemon<'_>) -> Stage {
        let (file, progress) = (self.writer.file(), self.writer.progress());
        if self.keeping == Keeping::OnDisk && spool::seal(file, progress, &status).is_ok() {
            return Stage::Sealed(status);
        }
        self.tell_finished(status, daemon);
        Stage::Gone
    }

    fn tell_finished(&mut self, status: Status, daemon: Daemon<'_>) {
        if let Some(jobs) = self.reach(daemon) {
            jobs.worker_finished(self.ticket, self.writer.progress(), status);
        }
    }

    fn sync_result(&mut self, is_kept: bool, scene: &mut Scene) -> Stage {
        let mount = self.mount.ignoring_sync(scene.options.sabotage == Some(Sabotage::ResultSync));
        let file = self.writer.file().inherited(&mount);
        let seal = spool::read_head(&file).seal;
        let has_returned = seal.is_some_and(|(_, status)| status.ending == Ending::Returned);
        if secure_result(&file, &mount).is_ok() && has_returned && is_kept {
            scene.ledger.synced.insert((self.jid, self.agent.clone()));
        }
        Stage::Gone
    }
}
