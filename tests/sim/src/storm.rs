//! What befalls a run: the operator's jobs, and the faults.

use std::time::Duration;

use pinch_master::jobs::{Phase, Spec};
use pinch_proto::limits::FRAME_BYTES;

use crate::disk::Condition;
use crate::master::VOLATILE_FUNCTION;
use crate::scene::{Scene, Verdict};
use crate::world::World;

const MOST_DEVICES: usize = 6;

/// Brings a fault on the device at this place, or on the master. False if it found nothing to hit.
type Strike = fn(&mut World, usize) -> Verdict<bool>;

/// A fault, under its name in the tally.
pub type Fault = (&'static str, Strike);

const ALWAYS: [Fault; 9] = [
    ("cuts", |world, at| Ok(world.devices[at].wire().map(|wire| wire.cut()).is_some())),
    ("half-open links", |world, at| Ok(world.devices[at].wire().map(|it| it.go_dead()).is_some())),
    ("stalls", |world, at| {
        let until = world.scene.now + world.scene.seconds(20);
        Ok(world.devices[at].wire().map(|wire| wire.stall(until)).is_some())
    }),
    ("daemon kills", |world, at| {
        world.devices[at].kill_daemon();
        world.devices[at].away_until = outage(&mut world.scene);
        Ok(true)
    }),
    ("fuses lit", |world, at| {
        world.devices[at].set_fuse(Some(world.scene.rng.u32(1..8)));
        Ok(true)
    }),
    ("worker kills", |world, at| Ok(world.devices[at].kill_worker(&mut world.scene))),
    ("power cuts", |world, at| {
        world.devices[at].lose_power(&mut world.scene);
        world.devices[at].away_until = outage(&mut world.scene);
        Ok(true)
    }),
    ("master crashes", |world, _| {
        world.master.crash(world.scene.rng.bool());
        world.master.down_until = outage(&mut world.scene);
        Ok(true)
    }),
    ("full disks on the master", |world, _| {
        world.master.store.is_full = world.scene.one_in(3);
        Ok(world.master.store.is_full)
    }),
];

/// Faults that take a device's journal out of the picture, and leave only the master's record to
/// refuse a second run.
const JOURNAL_FAULTS: [Fault; 3] = [
    ("full or read-only disks", |world, at| {
        let all = [Condition::Sound, Condition::Full, Condition::ReadOnly];
        let condition = all[world.scene.rng.usize(..all.len())];
        world.devices[at].platter.condition.set(condition);
        Ok(condition != Condition::Sound)
    }),
    ("corrupt bytes", |world, at| {
        let device = &world.devices[at];
        let is_hit = device.platter.corrupt(&mut world.scene.rng);
        world.scene.ledger.corrupted.extend(is_hit.then(|| device.id.clone()));
        Ok(is_hit)
    }),
    ("clones", |world, at| {
        let has_room = world.devices.len() < MOST_DEVICES;
        let clone = has_room.then(|| world.devices[at].clone_card(&mut world.scene));
        world.devices.extend(clone);
        Ok(has_room)
    }),
];

/// Takes the master's record out of the picture, and leaves only the journal. At most once is not
/// promised when both are gone, so a run has this or [`JOURNAL_FAULTS`].
const RESTORE: Fault = ("restores", |world, _| {
    let is_restored = world.scene.rng.bool() && world.master.restore()?;
    if is_restored {
        world.scene.ledger.rewind();
    } else {
        world.master.back_up();
    }
    Ok(is_restored)
});

/// Each run has only some kinds of fault, so that rare sequences of a few kinds get their turn.
pub fn choose_faults(scene: &mut Scene) -> Vec<Fault> {
    let more: &[Fault] = if scene.one_in(4) { &[RESTORE; 3] } else { &JOURNAL_FAULTS };
    ALWAYS.iter().chain(more).filter(|_| scene.rng.bool()).copied().collect()
}

/// When something that has gone down comes back.
fn outage(scene: &mut Scene) -> Duration {
    let length = match scene.rng.u8(..8) {
        0 => scene.seconds(120),
        1 | 2 => scene.seconds(3),
        _ => Duration::ZERO,
    };
    scene.now + length
}

fn invent_job(scene: &mut Scene) -> Spec {
    let volatile = scene.one_in(5);
    let mut maybe = |times, most| scene.one_in(times).then(|| scene.seconds(most));
    let (deadline, queue, batch_wait) = (maybe(6, 10), maybe(3, 90), maybe(8, 3));
    let mut maybe = |times| scene.one_in(times).then(|| scene.rng.u32(1..=2));
    let (window, canary, max_failures) = (maybe(4), maybe(8), maybe(8));
    Spec {
        function: if volatile { VOLATILE_FUNCTION } else { "change" }.into(),
        payload: vec![0; if scene.one_in(12) { 3 * FRAME_BYTES } else { 8 }].into(),
        volatile,
        timeout: Duration::from_secs(5),
        patience: scene.seconds(90),
        deadline,
        queue,
        window,
        batch_wait: batch_wait.unwrap_or_default(),
        canary: canary.unwrap_or_default(),
        max_failures,
    }
}

impl World {
    pub fn strike(&mut self, (name, strike): Fault) -> Verdict {
        let at = self.scene.rng.usize(..self.devices.len());
        if strike(self, at)? {
            self.scene.count(name, &self.devices[at].id);
        }
        Ok(())
    }

    pub fn submit(&mut self) -> Verdict {
        let Self { scene, master, devices } = self;
        let spec = invent_job(scene);
        let chosen = devices.iter().enumerate().filter(|(at, _)| *at == 0 || !scene.one_in(4));
        let agents = chosen.map(|(_, device)| device.id.clone()).collect();
        let Some(jid) = master.submit(spec.clone(), agents, scene) else { return Ok(()) };
        let shown = Spec { payload: Default::default(), ..spec.clone() };
        scene.count("jobs", &format_args!("{jid} {shown:?}"));
        scene.ledger.submitted(jid, spec, scene.now)
    }

    /// Pauses, resumes or cancels one of the open jobs.
    pub fn steer(&mut self) {
        let Self { scene, master, .. } = self;
        let Some(jobs) = master.jobs() else { return };
        let open: Vec<_> = jobs.open_jobs().map(|(jid, _)| jid).collect();
        let phase = [Phase::Paused, Phase::Running, Phase::Cancelled][scene.rng.usize(..3)];
        if let Some(jid) = scene.rng.choice(open)
            && jobs.steer(jid, phase, scene.now).is_ok()
        {
            scene.count("pauses, resumes and cancels", &format_args!("{jid} {}", phase.name()));
        }
    }
}
