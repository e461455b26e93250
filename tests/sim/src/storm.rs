//! What befalls a run: the operator's jobs, devices' events, and the faults.

use std::time::Duration;

use pinch_client::request::{Count, JobRequest, Options, Target};
use pinch_master::operations::Trace;
use pinch_proto::limits::FRAME_BYTES;
use pinch_runtime::args;
use pinch_value::{Map, Value};

use crate::disk::Condition;
use crate::master::rules::{JOB_TAG, RUNNER_TAG};
use crate::master::{DURABLE_FUNCTION, VOLATILE_FUNCTION};
use crate::scene::{Scene, Verdict};
use crate::world::World;

const MOST_DEVICES: usize = 6;

/// Brings a fault on the device at this place, or on a master. False if it found nothing to hit.
type Strike = fn(&mut World, usize) -> Verdict<bool>;

/// A fault, under its name in the tally.
pub type Fault = (&'static str, Strike);

const ALWAYS: [Fault; 11] = [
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
        let at = world.pick_master();
        world.masters.crash(at, world.scene.rng.bool());
        world.masters.nodes[at].down_until = outage(&mut world.scene);
        Ok(true)
    }),
    ("full disks on the master", |world, _| {
        let is_full = world.scene.one_in(3);
        world.masters.disk.set_full(is_full);
        Ok(is_full)
    }),
    ("lost answers to commits", |world, _| {
        world.masters.disk.lost_answers.set(world.scene.rng.u32(1..=3));
        Ok(true)
    }),
    ("deleted keys", |world, at| {
        let (id, is_hit) = (&world.devices[at].id, world.scene.one_in(6));
        let Some(operator) = world.masters.operator().filter(|_| is_hit) else { return Ok(false) };
        operator.call("key.delete", args![id.as_str()], Trace::Nothing);
        world.scene.ledger.deleted.insert(id.clone());
        Ok(true)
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
    let is_restored = world.scene.rng.bool() && world.masters.restore(&mut world.scene)?;
    if is_restored {
        world.scene.ledger.rewind();
    } else {
        world.masters.back_up();
    }
    Ok(is_restored)
});

/// Each run has only some kinds of fault, so that rare sequences of a few kinds get their turn.
pub fn choose_faults(is_cluster: bool, scene: &mut Scene) -> Vec<Fault> {
    let more: &[Fault] = if scene.one_in(4) { &[RESTORE; 3] } else { &JOURNAL_FAULTS };
    let shared = crate::cluster::FAULTS.iter().filter(|_| is_cluster);
    ALWAYS.iter().chain(more).chain(shared).filter(|_| scene.rng.bool()).copied().collect()
}

/// When something that has gone down comes back.
pub fn outage(scene: &mut Scene) -> Duration {
    let length = match scene.rng.u8(..8) {
        0 => scene.seconds(120),
        1 | 2 => scene.seconds(3),
        _ => Duration::ZERO,
    };
    scene.now + length
}

fn invent_job(target: Target, scene: &mut Scene) -> JobRequest {
    let function = if scene.one_in(5) { VOLATILE_FUNCTION } else { DURABLE_FUNCTION };
    let mut argument = vec![0; if scene.one_in(16) { FRAME_BYTES + 100 } else { 8 }];
    scene.rng.fill(&mut argument);
    let mut maybe = |times, most| scene.one_in(times).then(|| scene.seconds(most));
    let (timeout, deadline, queue, batch_wait) =
        (maybe(1, 60), maybe(6, 10), maybe(3, 90), maybe(3, 3));
    let mut maybe = |times| scene.one_in(times).then(|| Count::Number(scene.rng.u32(1..=2)));
    let (batch, canary, max_failures) = (maybe(4), maybe(8), maybe(8));
    let batch_wait = batch.and(batch_wait);
    let options = Options {
        timeout,
        deadline,
        queue,
        batch,
        batch_wait,
        canary,
        max_failures,
        ..Options::default()
    };
    JobRequest { options, ..JobRequest::new(target, function, vec![Value::Bytes(argument)]) }
}

impl World {
    pub fn strike(&mut self, (name, strike): Fault) -> Verdict {
        let at = self.scene.rng.usize(..self.devices.len());
        if strike(self, at)? {
            self.scene.count(name, &self.devices[at].id);
        }
        Ok(())
    }

    pub fn submit(&mut self) {
        let Self { scene, masters, devices } = self;
        let chosen = devices.iter().enumerate().filter(|(at, _)| *at == 0 || !scene.one_in(4));
        let mut request =
            invent_job(Target::list(chosen.map(|(_, device)| device.id.as_str())), scene);
        crate::releases::add_options(&mut request, scene);
        masters.operator().inspect(|operator| operator.submit(request));
    }

    /// Pauses, resumes or cancels one of the open jobs, or calls a runner as a job.
    pub fn steer(&mut self) {
        let Self { scene, masters, .. } = self;
        let Some(operator) = masters.operator() else { return };
        let runner = ["rollout.pause", "rollout.resume", "rollout.cancel"][scene.rng.usize(..3)];
        if let Some((jid, _)) = scene.rng.choice(masters.open_jobs()) {
            scene.count("pauses, resumes and cancels", &format_args!("{runner} {jid}"));
            operator.call(runner, args![jid.to_string()], Trace::Nothing);
        }
        if scene.one_in(3) {
            scene.count("runners' calls", &"manage.up");
            operator.call("manage.up", args![], Trace::Job(Map::new()));
        }
    }

    pub fn accept_keys(&mut self) {
        if let Some(operator) = self.masters.operator().filter(|_| self.masters.has_pending_keys())
        {
            self.scene.count("keys accepted by hand", &"the operator");
            operator.call("key.accept", args!["*"], Trace::Nothing);
        }
    }

    pub fn fire(&mut self) {
        let tag = if self.scene.rng.bool() { JOB_TAG } else { RUNNER_TAG };
        let at = self.scene.rng.usize(..self.devices.len());
        self.devices[at].fire(tag, &mut self.scene);
    }
}
