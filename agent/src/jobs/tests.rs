//! The job table on a real folder, with its workers played by hand.

use std::fs;

use pinch_proto::fleet::Setback;
use tempfile::TempDir;

use super::*;
use crate::limits::{
    LEAST_SPOOL_BYTES, MEMORY_SPOOLS, MOST_SPOOL_BYTES, SET_ASIDE_FILES, STALLED_RETURN, STOP_GRACE,
};
use crate::outbox::spool::{self, Progress, Writer};
use crate::outbox::{Folder, JOURNAL_NAME};
use crate::worker::protocol::{Assignment, Keeping};

const MIB: u64 = 1 << 20;
const GRACE: Duration = Duration::from_secs(60);
const EPOCH: Epoch = Epoch(1);

struct Device {
    jobs: Box<JobTable<Folder>>,
    folder: TempDir,
    settings: Settings,
    now: Duration,
}

fn order() -> Order {
    let (function, payload, about) = Default::default();
    Order { function, payload, durable: true, about }
}

impl Device {
    fn new(durable_workers: usize, outbox_bytes: u64) -> Self {
        let (folder, now) = (tempfile::tempdir().unwrap(), Duration::ZERO);
        let settings = Settings { durable_workers, outbox_bytes, grace: GRACE };
        let jobs = Box::new(JobTable::new(Folder(folder.path().into()), settings, 1, now));
        let mut device = Self { jobs, folder, settings, now };
        device.restart("first boot");
        device
    }

    fn restart(&mut self, boot: &str) {
        *self.jobs = JobTable::new(Folder(self.folder.path().into()), self.settings, 2, self.now);
        self.jobs.set_boot(boot.into());
        self.jobs.recover();
        self.jobs.link_up(EPOCH);
    }

    fn advance(&mut self, by: Duration) -> Vec<Effect> {
        self.now += by;
        self.jobs.advance(self.now);
        std::iter::from_fn(|| self.jobs.next_effect()).collect()
    }

    fn effects(&mut self) -> Vec<Effect> {
        self.advance(Duration::ZERO)
    }

    fn launches(&mut self) -> Vec<Assignment> {
        let launch = |it| if let Effect::Launch(it) = it { Some(it.assignment) } else { None };
        self.effects().into_iter().filter_map(launch).collect()
    }

    fn send(&mut self, jid: u64) {
        let start = Start { jid: Jid(jid), age: 0, recovered: false, function: String::new() };
        self.jobs.start(&start, order()).unwrap();
    }

    fn launch(&mut self, jid: u64) -> Assignment {
        self.send(jid);
        let job = self.launches().pop().unwrap();
        self.jobs.launched(job.ticket, 100 + jid as u32);
        job
    }

    /// Runs a job to its end, and leaves its result in the outbox.
    fn run(&mut self, jid: u64, body: &[u8]) -> Ticket {
        let Assignment { ticket, capacity, .. } = self.launch(jid);
        let file = self.jobs.spool(ticket).unwrap().try_clone().unwrap();
        let mut writer = Writer::new(file, capacity);
        assert!(writer.write(body).unwrap());
        spool::seal(writer.file(), writer.progress(), &Status::returned(0)).unwrap();
        self.jobs.worker_finished(ticket, writer.progress(), Status::returned(0));
        ticket
    }

    /// The room that a job ends up with if it asks until it is refused.
    fn grow(&mut self, job: &Assignment) -> u64 {
        let mut had = job.capacity;
        loop {
            self.jobs.worker_outgrows(job.ticket);
            match self.effects()[..] {
                [Effect::Tell(_, ToWorker::Capacity { capacity })] if capacity == had => {
                    return had;
                }
                [Effect::Tell(_, ToWorker::Capacity { capacity })] => had = capacity,
                _ => panic!("the worker is not answered"),
            }
        }
    }

    fn set_aside(&self) -> Vec<Vec<u8>> {
        let paths = self.folder.path().read_dir().unwrap().map(|entry| entry.unwrap().path());
        let damaged = paths.filter(|path| path.extension().is_some_and(|it| it == "damaged"));
        damaged.map(|path| fs::read(path).unwrap()).collect()
    }
}

/// Whether a waiting worker is answered, and if so whether it is told to give up.
fn cut_off(effects: &[Effect]) -> Option<bool> {
    effects.iter().find_map(|effect| match effect {
        Effect::Tell(_, ToWorker::Room { cut_off, .. }) => Some(*cut_off),
        _ => None,
    })
}

fn sweeps(effects: &[Effect]) -> Vec<(u32, bool)> {
    let sweep =
        |it: &_| if let Effect::Sweep { pid, kill } = *it { Some((pid, kill)) } else { None };
    effects.iter().filter_map(sweep).collect()
}

#[test]
fn every_job_that_may_run_at_once_gets_a_spool_however_greedy_the_others_are() {
    for seed in 0..40 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let places = rng.usize(1..=64);
        let outbox_bytes = places as u64 * LEAST_SPOOL_BYTES + rng.u64(..1 << rng.clone().u8(..30));
        let (mut device, mut promised) = (Device::new(places, outbox_bytes), 0);
        for jid in 0..places as u64 {
            let job = device.launch(jid);
            assert_eq!(job.keeping, Keeping::OnDisk, "seed {seed}, job {jid}");
            promised += if rng.bool() { device.grow(&job) } else { job.capacity };
        }
        assert!(promised <= outbox_bytes, "seed {seed}");
    }
}

#[test]
fn a_large_return_gets_the_room_that_small_ones_beside_it_do_not_use() {
    let mut device = Device::new(16, 256 * MIB);
    let last = (0..16).map(|jid| device.launch(jid)).last().unwrap();
    assert_eq!(device.grow(&last), MOST_SPOOL_BYTES);
}

#[test]
fn a_worker_waits_for_room_only_while_some_may_come() {
    let second = Duration::from_secs(1);
    for is_link_up in [false, true] {
        let mut device = Device::new(1, MIB);
        let Assignment { ticket, capacity, .. } = device.launch(1);
        device.jobs.worker_wrote(ticket, Progress { capacity, written: capacity, checksum: 0 });
        device.jobs.worker_waits(ticket, 0);
        assert_eq!(cut_off(&device.effects()), None);
        match is_link_up {
            true => device.jobs.reset(2, Setback::Later, device.now),
            false => device.jobs.link_down(device.now),
        }
        let patience = if is_link_up { STALLED_RETURN } else { GRACE };
        assert_eq!(cut_off(&device.advance(patience - second)), None);
        assert_eq!(device.jobs.advance(device.now), Some(patience), "it must wake for that");
        assert_eq!(cut_off(&device.advance(second)), Some(true));
        device.jobs.worker_waits(ticket, 0);
        assert_eq!(cut_off(&device.effects()), Some(true), "it does not wait a second time");

        device.jobs.link_up(EPOCH);
        device.effects();
        let stream = device.jobs.iter().find_map(|job| job.delivery.stream()).unwrap();
        device.jobs.resume(stream, 1000);
        device.jobs.worker_waits(ticket, 0);
        assert_eq!(cut_off(&device.effects()), Some(false));
        device.jobs.worker_waits(ticket, 1000);
        assert_eq!(cut_off(&device.effects()), None, "a master that takes bytes is waited for");
    }
}

#[test]
fn the_devices_own_jobs_run_when_results_have_taken_all_the_memory() {
    let mut device = Device::new(4, 0);
    (0..MEMORY_SPOOLS as u64).for_each(|jid| _ = device.run(jid, b"result"));
    device.send(1000);
    device.jobs.link_down(device.now);
    for _ in 0..2 * MEMORY_SPOOLS {
        let own = device.jobs.start_local(order()).unwrap();
        assert!(device.launches().iter().map(|job| job.ticket).eq([own]));
        device.jobs.worker_finished(own, Progress::default(), Status::returned(0));
    }
    device.jobs.stored(Ticket::Issued(EPOCH, Jid(0)));
    assert!(device.launches().iter().map(|job| job.ticket).eq([Ticket::Issued(EPOCH, Jid(1000))]));
}

#[test]
fn what_a_killed_worker_leaves_is_ended_and_what_a_finished_one_leaves_is_not() {
    let mut device = Device::new(4, 256 * MIB);
    let (finished, killed) = (device.run(1, b""), device.launch(2).ticket);
    for ticket in [finished, killed] {
        device.jobs.worker_gone(ticket, Status::cut(Ending::Stopped, "it ended early"));
    }
    assert_eq!(sweeps(&device.effects()), [(102, false)]);
    assert_eq!(sweeps(&device.advance(STOP_GRACE)), [(102, true)]);
    assert_eq!(sweeps(&device.advance(STOP_GRACE)), []);

    // Killed while the daemon was away. After a reboot its pid means nothing.
    for (jid, boot, swept) in [(3, "first boot", &[(103, false)][..]), (4, "second boot", &[])] {
        device.launch(jid);
        device.restart(boot);
        assert_eq!(sweeps(&device.effects()), swept);
    }
}

#[test]
fn a_damaged_outbox_gives_no_wrong_result_and_keeps_what_it_cannot_deliver() {
    const BODY: &[u8] = b"the return of a job, long enough to be hit now and then";
    let (mut whole, mut lost) = (0, 0);
    for seed in 0..300 {
        let (mut rng, mut device) = (fastrand::Rng::with_seed(seed), Device::new(1, MIB));
        let ticket = device.run(1, BODY);
        let is_journal = seed % 3 == 0;
        let name = if is_journal { JOURNAL_NAME.into() } else { ticket.to_string() };
        let path = device.folder.path().join(name);
        let mut bytes = fs::read(&path).unwrap();
        let places = [0..bytes.len(), 0..40, 512..540, 2048..2048 + BODY.len()];
        let at = rng.clone().usize(places[if is_journal { 0 } else { rng.usize(..4) }].clone());
        let is_flipped = rng.u8(..4) > 0;
        if is_flipped {
            bytes[at] ^= rng.u8(1..)
        } else {
            bytes.truncate(at * rng.usize(..2))
        }
        fs::write(&path, &bytes).unwrap();

        device.restart("second boot");
        let result = device.effects().into_iter().find_map(|effect| match effect {
            Effect::Send(ToMaster::Result { status, .. }, body) => Some((status, body)),
            _ => None,
        });
        let (status, body) = result.expect("every job that starts ends with a result");
        device.jobs.stored(ticket);
        if status.ending == Ending::Returned {
            assert_eq!((status, body.as_deref()), (Status::returned(0), Some(BODY)), "seed {seed}");
            whole += 1;
        } else {
            assert!(!is_journal && body.unwrap_or_default().is_empty(), "seed {seed}");
            assert!(!is_flipped || status.note.contains("damaged"), "seed {seed}: {status:?}");
            lost += 1;
        }
        if is_flipped && (is_journal || !device.set_aside().is_empty()) {
            assert_eq!(device.set_aside(), [bytes], "seed {seed}");
        }
        assert_eq!(device.launch(2).keeping, Keeping::OnDisk, "seed {seed}");
    }
    assert!(whole > 50 && lost > 50, "{whole} were whole and {lost} lost");
}

#[test]
fn few_damaged_files_are_kept_and_a_newer_journal_is_left_alone() {
    let mut device = Device::new(1, MIB);
    let journal = device.folder.path().join(JOURNAL_NAME);
    for round in 1..=2 * SET_ASIDE_FILES {
        fs::write(&journal, format!("rubbish {round}")).unwrap();
        device.restart("");
        assert_eq!(device.set_aside().len(), round.min(SET_ASIDE_FILES));
        assert!(device.set_aside().contains(&format!("rubbish {round}").into_bytes()));
    }
    fs::write(&journal, b"pinch-journal\x02something new").unwrap();
    device.restart("");
    assert!(matches!(device.launch(1).keeping, Keeping::InMemory { recorded: false, .. }));
    assert_eq!(fs::read(journal).unwrap(), b"pinch-journal\x02something new");
}

#[test]
#[cfg(feature = "states")]
fn a_job_with_a_run_to_settle_outlasts_its_workers_but_not_for_ever() {
    let mut device = Device::new(1, 64 * MIB);
    let ticket = device.launch(1).ticket;
    let marker = device.folder.path().join(undo_name(ticket));
    fs::write(&marker, "").unwrap();
    device.restart("second boot");
    for _ in 0..crate::limits::UNDO_WORKERS {
        assert_eq!(device.launches().pop().unwrap().function, SETTLE);
        device.jobs.worker_gone(ticket, Status::cut(Ending::Stopped, "it ended early"));
    }
    assert!(device.launches().is_empty() && device.jobs.iter().all(Job::is_finished));
    device.jobs.stored(ticket);
    assert!(!marker.exists());
}

#[test]
#[cfg(feature = "states")]
fn the_undoing_of_a_stopped_job_is_not_stopped_in_its_turn() {
    let mut device = Device::new(1, 64 * MIB);
    let ticket = device.launch(1).ticket;
    fs::write(device.folder.path().join(undo_name(ticket)), "").unwrap();
    device.jobs.stop(ticket, device.now);
    device.jobs.worker_gone(ticket, Status::cut(Ending::Stopped, "it ended early"));
    assert_eq!(device.launches().pop().unwrap().function, SETTLE);
    device.jobs.launched(ticket, 7);
    device.jobs.stop(ticket, device.now);
    let effects = device.advance(STOP_GRACE);
    assert!(!effects.iter().any(|it| matches!(it, Effect::Signal { .. })));
    assert!(effects.iter().any(|it| matches!(it, Effect::Sweep { pid: 101, kill: true })));
}

#[test]
fn a_brief_is_sent_only_for_the_return_that_it_tells_of_and_only_until_it_is_refused() {
    let mut device = Device::new(1, 64 * MIB);
    let sent = |device: &mut Device| {
        let payload = |it| if let Effect::Send(_, payload) = it { payload } else { None };
        Vec::from_iter(device.effects().into_iter().filter_map(payload).map(|it| it.to_vec()))
    };
    let run = |device: &mut Device, jid, base, checksum_error: u32| {
        let ticket = device.run(jid, b"whole");
        let mut of = device.jobs.iter().last().unwrap().progress;
        of.checksum ^= checksum_error;
        let brief = crate::worker::protocol::Brief { of, command: 1, base, marks: vec![jid as u8] };
        device.jobs.worker_told(ticket, brief, b"brief");
        ticket
    };
    let base_of = |device: &mut Device| {
        device.jobs.worker_wants_base(Ticket::Local(0), 1);
        let base =
            |it| if let Effect::Tell(_, ToWorker::Base { base, .. }) = it { base } else { None };
        device.effects().into_iter().find_map(base)
    };
    let first = run(&mut device, 1, None, 0);
    assert_eq!(sent(&mut device), [b"brief"]);
    assert_eq!(base_of(&mut device), None, "the master may not have it yet");
    device.jobs.stored(first);

    let rewritten = run(&mut device, 2, Some(first), 1);
    assert_eq!(sent(&mut device), [b"whole"]);
    device.jobs.stored(rewritten);
    assert_eq!(base_of(&mut device), Some(first));

    let ticket = run(&mut device, 3, Some(first), 0);
    assert_eq!(sent(&mut device), [b"brief"]);
    device.jobs.handle(ToAgent::SendWhole { ticket }, device.now).unwrap();
    assert_eq!(sent(&mut device), [b"whole"]);
    assert_eq!(base_of(&mut device), None);
    device.jobs.stored(ticket);
    assert_eq!(base_of(&mut device), Some(ticket));

    // The device has come to an older master since the brief was made.
    run(&mut device, 4, Some(ticket), 0);
    device.jobs.master_takes_briefs(false);
    assert_eq!(sent(&mut device), [b"whole"]);
}
