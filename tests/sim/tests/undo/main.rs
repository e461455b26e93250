//! Undo under power loss: the real log, trial and restoring, on a simulated disk and device.
//!
//! Each seed makes a tree and a run of changes to it. The run is then made again and again, with
//! the power cut at each of its steps in turn, and at random steps of each recovery.

mod disk;
mod steps;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::path::Path;
use std::time::Duration;

use fastrand::Rng;
use pinch_undo::limits::TICKS;
use pinch_undo::{Account, Call, Device, Disk, Log, Shelf, Terms, When};

use self::disk::{PowerCut, SimDisk, Tree};
use self::steps::Changer;

const HOME: &str = "/var/undo";
const TIME: Duration = Duration::from_secs(60);
const TRY: Duration = Duration::from_secs(7);

/// The network's service reads this when it starts, and so at each boot.
const NETWORK: &str = "/etc/network";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Flaw {
    None,
    CutsTheLink,
    /// The run would cut the link, but the device has none.
    Offline,
    StepFails,
    Unhealthy,
}

struct Board {
    disk: SimDisk,
    flaw: Flaw,
    boots: Cell<u32>,
    uptime: Cell<Duration>,
    /// In all boots.
    waited: Cell<Duration>,
    network: RefCell<Vec<u8>>,
    has_run_command: Cell<bool>,
    /// What the run left, once it has got to its end.
    changed: RefCell<Option<Tree>>,
}

impl Device for Board {
    fn now(&self) -> Duration {
        self.uptime.get()
    }

    fn boot(&self) -> String {
        self.boots.get().to_string()
    }

    fn connect(&self, _: Duration) -> Result<(), String> {
        assert_ne!(self.flaw, Flaw::Offline, "a run that began offline needs no connection");
        self.disk.step();
        self.uptime.update(|it| it + TRY);
        self.waited.update(|it| it + TRY);
        if *self.network.borrow() == b"bad" { Err("no route".into()) } else { Ok(()) }
    }

    fn check_health(&self, _: &Terms) -> Result<(), String> {
        self.disk.step();
        if self.flaw == Flaw::Unhealthy { Err("down".into()) } else { Ok(()) }
    }

    fn perform(&self, _: &[u8]) -> Result<(), String> {
        self.disk.step();
        self.network.replace(self.disk.read(NETWORK.as_ref()).unwrap());
        Ok(())
    }
}

impl Board {
    fn new(flaw: Flaw, rng: &mut Rng) -> Self {
        let disk = SimDisk::new();
        for folder in ["/etc", "/var", "/var/app", HOME] {
            disk.make_folder(folder.as_ref()).unwrap();
        }
        let mut changer = Changer { disk: &disk, log: None };
        changer.replace(NETWORK.as_ref(), b"old").unwrap();
        (0..40).for_each(|_| drop(changer.make_any_change(rng)));
        disk.sync_all();
        let (boots, uptime, waited, has_run_command, changed) = Default::default();
        let network = RefCell::new(b"old".into());
        Self { disk, flaw, boots, uptime, waited, network, has_run_command, changed }
    }

    /// `None` if the power went, in which case the board has booted again.
    fn unless_cut<T>(&self, rng: &mut Rng, work: impl FnOnce() -> T) -> Option<T> {
        let ended = catch_unwind(AssertUnwindSafe(work));
        self.disk.cut_after(None);
        match ended {
            Ok(value) => return Some(value),
            Err(cut) if cut.is::<PowerCut>() => self.reboot(rng),
            Err(panic) => resume_unwind(panic),
        }
        None
    }

    fn reboot(&self, rng: &mut Rng) {
        self.disk.lose_power(rng);
        self.boots.update(|it| it + 1);
        self.uptime.set(Duration::ZERO);
        self.network.replace(self.disk.read(NETWORK.as_ref()).expect("a file is never missing"));
    }

    fn run(&self, mut rng: Rng) -> Option<Account> {
        let (job, boot, began_online) = ("run".into(), self.boot(), self.flaw != Flaw::Offline);
        let terms = Terms { job, time: TIME, began_online, boot, health: b"check".into() };
        let mut log = Log::begin(Box::new(self.disk.clone()), HOME.as_ref(), terms).unwrap();
        let is_bad = matches!(self.flaw, Flaw::CutsTheLink | Flaw::Offline);
        let (steps, network_step) = (rng.u32(6..14), rng.u32(..4));
        for rank in 0..steps {
            log.begin_step(rank, (rank == 5).then(|| "command".into())).unwrap();
            if rank == network_step {
                let (what, action) = ("network".into(), Vec::new());
                log.add_calls(vec![Call { what, when: When::IfAffected, rank: 4, action }])
                    .unwrap();
            }
            let mut changer = Changer { disk: &self.disk, log: Some(&mut log) };
            match rank {
                4 => self.perform(&[]).unwrap(),
                5 => self.has_run_command.set(true),
                _ if rank == network_step => {
                    changer.replace(NETWORK.as_ref(), if is_bad { b"bad" } else { b"new" }).unwrap()
                }
                _ => (0..3).for_each(|_| drop(changer.make_any_change(&mut rng))),
            }
            log.end_step(rank, true, false, vec![rank as u8]);
        }
        if self.flaw == Flaw::StepFails {
            log.condemn("a step failed");
        } else {
            // That a run's own changes last is for its states to see to.
            self.disk.sync_all();
            self.changed.replace(Some(self.disk.tree()));
            log.end(Duration::ZERO);
        }
        log.settle(self).unwrap()
    }

    fn load(&self, shelf: Shelf) -> Option<Log> {
        Log::load(Box::new(self.disk.clone()), Path::new(HOME), shelf).unwrap()
    }

    /// As a job does when it is started again. The outer `None` is for a job that has no log.
    fn settle(&self, job: &str) -> Option<Option<Account>> {
        if let Some(mut left) = self.load(Shelf::Open).filter(|log| log.terms.job != job) {
            left.settle(self).unwrap();
        }
        let mut logs = Shelf::ALL.into_iter().filter_map(|shelf| self.load(shelf));
        Some(logs.find(|log| log.terms.job == job)?.settle(self).unwrap())
    }

    /// Settles a job through a few more cuts.
    fn recover(&self, job: &str, rng: &mut Rng) -> Option<Option<Account>> {
        loop {
            self.disk.cut_after((rng.u8(..3) > 0).then(|| rng.u32(..40)));
            if let Some(settled) = self.unless_cut(rng, || self.settle(job)) {
                return settled;
            }
        }
    }

    #[track_caller]
    fn assert_is(&self, tree: &Tree, case: &str) {
        assert_eq!(&self.disk.tree(), tree, "{case}");
        assert_eq!(*self.network.borrow(), tree[Path::new(NETWORK)].2, "{case}: the service");
    }
}

/// Gives what became of the run, or `None` if it ended before the power was cut.
fn simulate(seed: u64, cut: u32, unsynced: Option<&'static str>) -> Option<&'static str> {
    let flaws = [Flaw::None, Flaw::CutsTheLink, Flaw::Offline, Flaw::StepFails, Flaw::Unhealthy];
    let (flaw, mut rng) = (flaws[seed as usize % flaws.len()], Rng::with_seed(seed));
    let board = Board::new(flaw, &mut rng);
    let (case, before) = (&format!("seed {seed}, {flaw:?}, cut {cut}"), board.disk.tree());
    let (for_run, rng) = (rng.fork(), &mut Rng::with_seed(seed << 32 | u64::from(cut)));
    board.disk.ignore_syncs_of(unsynced);
    board.disk.cut_after(Some(cut));
    let whole = board.unless_cut(rng, || board.run(for_run));
    let was_cut = whole.is_none();
    let settled = whole.map(Some).unwrap_or_else(|| board.recover("run", rng));
    assert!(
        board.waited.get() <= TIME + TRY * (board.boots.get() + 1),
        "{case}: it waits too long"
    );

    let became = match &settled {
        None => "never begun",
        Some(None) => "kept",
        Some(Some(account)) => {
            assert!(account.failed.is_empty(), "{case}: {account:?}");
            assert!(account.lasting == ["command"] || !board.has_run_command.get(), "{case}");
            let is_timed_out = account.why.contains("no fresh connection");
            let lost = (TIME / TICKS) * board.boots.get();
            assert!(!is_timed_out || board.waited.get() + lost >= TIME, "{case}: it gave up early");
            if is_timed_out { "timed out" } else { "undone" }
        }
    };
    let may_be_kept = matches!(flaw, Flaw::None | Flaw::Offline);
    assert!(may_be_kept || became != "kept", "{case}: a bad run is kept");
    assert!(!may_be_kept || was_cut || became == "kept", "{case}: a good run is undone");
    let after = if became == "kept" { board.changed.take().unwrap() } else { before.clone() };
    board.assert_is(&after, case);

    // What has been reported stays true, and is reported again if the job must.
    board.reboot(rng);
    board.assert_is(&after, case);
    assert_eq!(board.settle("run"), settled, "{case}");
    assert!(board.load(Shelf::Open).is_none(), "{case}");

    while let Some(mut last) = board.load(Shelf::Last) {
        board.disk.cut_after(Some(rng.u32(..60)));
        board.unless_cut(rng, || last.revoke("revert", "asked").map(|()| last.settle(&board)));
        board.recover("revert", rng);
    }
    board.assert_is(&before, &format!("{case}, on request"));
    was_cut.then_some(became)
}

#[test]
fn a_run_is_kept_whole_or_undone_whole_wherever_the_power_is_cut() {
    let seeds = std::env::var("PINCH_SEEDS").map_or(5, |it| it.parse().expect("a number"));
    let mut tally = BTreeMap::new();
    for seed in 0..seeds {
        for became in (0..).map_while(|cut| simulate(seed, cut, None)) {
            *tally.entry(became).or_insert(0) += 1;
        }
    }
    println!("{tally:?}");
    assert_eq!(Vec::from_iter(tally.into_keys()), ["kept", "never begun", "timed out", "undone"]);
}

#[test]
fn a_missing_sync_is_noticed() {
    for name in ["log-1", "open", "undo", "etc"] {
        let run = || (0..).map_while(|cut| simulate(0, cut, Some(name))).count();
        assert!(catch_unwind(run).is_err(), "no sync of {name} is needed");
    }
}

#[test]
fn a_device_that_keeps_crashing_on_trial_is_undone_in_the_end() {
    let rng = &mut Rng::with_seed(1);
    let board = Board::new(Flaw::None, rng);
    let before = board.disk.tree();
    let terms = Terms { job: "run".into(), time: TIME, began_online: true, ..Terms::default() };
    let mut log = Log::begin(Box::new(board.disk.clone()), HOME.as_ref(), terms).unwrap();
    Changer { disk: &board.disk, log: Some(&mut log) }.replace("/etc/x".as_ref(), b"x").unwrap();
    log.end(Duration::ZERO);
    for _ in 0..TICKS {
        // It lives to write and sync one record, and not to connect.
        board.disk.cut_after(Some(2));
        assert_eq!(board.unless_cut(rng, || board.settle("run")), None);
    }
    assert!(board.settle("run").unwrap().is_some());
    board.assert_is(&before, "after its last start");
}
