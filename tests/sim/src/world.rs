//! One run: a storm, a calm and an audit.

use std::time::Duration;

use pinch_master::operations::Trace;
use pinch_master::store::Phase;
use pinch_runtime::args;

use crate::device::Device;
use crate::disk::Condition;
use crate::master::Masters;
use crate::scene::{Scene, Verdict, ensure};
use crate::{Options, Tally, audit, storm};

const CALM_STEP: Duration = Duration::from_secs(2);
/// Far more than any backlog needs. A run that reaches it is stuck.
const CALM_STEPS: u32 = 3000;

pub struct World {
    pub scene: Scene,
    pub masters: Masters,
    pub devices: Vec<Device>,
}

impl World {
    pub fn new(seed: u64, options: Options) -> Self {
        let mut scene = Scene::new(seed, options);
        let ids = ["ant", "bee", "cod"][..scene.rng.usize(1..=3)].iter();
        let devices = ids.map(|id| Device::new(id.parse().expect("an id"), &mut scene)).collect();
        Self { masters: Masters::new(&mut scene).expect("a store in memory opens"), scene, devices }
    }

    pub fn run(mut self) -> Verdict<Tally> {
        self.storm()?;
        self.calm()?;
        if self.masters.nodes.len() > 1 && self.scene.one_in(3) {
            self.take_over()?;
        }
        // A new daemon removes the spools that a read-only disk made the last one leave.
        self.devices.iter_mut().for_each(Device::kill_daemon);
        self.calm()?;
        for device in &self.devices {
            let spools = device.spools();
            ensure!(spools.is_empty(), "an outbox does not drain: {} has {spools:?}", device.id);
        }
        audit::all(&self.masters.disk, &self.scene.ledger)?;
        match audit::releases::joins(&self.masters.disk, &self.scene.ledger)? {
            0 => {}
            count => self.scene.tally.add("devices that join a release", count),
        }
        Ok(self.scene.tally)
    }

    pub fn step(&mut self, time: Duration) -> Verdict {
        self.scene.now += time;
        self.masters.step(&mut self.scene)?;
        self.devices.iter_mut().try_for_each(|it| it.step(&mut self.masters, &mut self.scene))
    }

    /// Time that passes in one step is time in which every process is frozen. A cluster mostly
    /// keeps its lease meanwhile.
    fn wait(&mut self, mut time: Duration) -> Verdict {
        if self.masters.is_cluster && !self.scene.one_in(4) {
            while time > CALM_STEP {
                self.step(CALM_STEP)?;
                time -= CALM_STEP;
            }
        }
        self.step(time)
    }

    fn storm(&mut self) -> Verdict {
        let faults = storm::choose_faults(self.masters.is_cluster, &mut self.scene);
        let between_faults = self.scene.rng.u32(2..10);
        for _ in 0..self.scene.rng.u32(30..120) {
            let most_millis = if self.scene.one_in(16) { 20_000 } else { 300 };
            let time = Duration::from_millis(self.scene.rng.u64(1..most_millis));
            self.wait(time)?;
            if self.scene.one_in(9) {
                self.submit();
            }
            if self.scene.one_in(20) {
                self.fire();
            }
            if self.scene.one_in(3) {
                self.accept_keys();
            }
            if self.scene.one_in(6) {
                self.tend_releases();
            }
            if self.scene.one_in(25) {
                self.steer();
            }
            if self.scene.one_in(between_faults)
                && let Some(fault) = self.scene.rng.choice(&faults)
            {
                self.strike(*fault)?;
            }
        }
        Ok(())
    }

    /// Mends everything, and waits until every job has ended and every outbox is empty.
    pub fn calm(&mut self) -> Verdict {
        self.scene.is_calm = true;
        self.scene.trace(format_args!("calm"));
        self.masters.disk.set_full(false);
        self.masters.disk.lost_answers.set(0);
        self.devices.retain(|device| !device.is_clone);
        for device in &self.devices {
            device.platter.condition.set(Condition::Sound);
            device.set_fuse(None);
        }
        let mut quiet_steps = 0;
        for _ in 0..CALM_STEPS {
            self.step(CALM_STEP)?;
            let now = self.scene.now;
            let is_drained = self.devices.iter().all(|device| device.is_drained(now));
            quiet_steps = if is_drained && self.masters.is_idle() { quiet_steps + 1 } else { 0 };
            // The step after the first quiet one stores what that one left behind.
            if quiet_steps == 2 {
                let disk = &self.masters.disk;
                return self.masters.with_coordinator(|it| audit::keys(it, disk)).unwrap_or(Ok(()));
            }
            self.resume_paused();
            self.undrain();
            self.accept_keys();
        }
        let mut masters = 0..self.masters.nodes.len();
        ensure!(masters.all(|at| self.masters.is_linked(at)), "a master has no coordinator");
        ensure!(
            self.masters.is_idle(),
            "a target never ends, of the open jobs {:?}",
            self.masters.open_jobs()
        );
        Err("an outbox does not drain".into())
    }

    fn resume_paused(&self) {
        let paused =
            self.masters.open_jobs().into_iter().filter(|(_, phase)| *phase == Phase::Paused);
        for ((jid, _), operator) in paused.zip(self.masters.operator()) {
            operator.call("rollout.resume", args![jid.to_string()], Trace::Nothing);
        }
    }
}
