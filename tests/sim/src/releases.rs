//! An operator who edits the tree, makes releases and rolls them out, and the app that is then checked.

use std::time::Duration;

use pinch_agent::worker::health::{Examination, Finding, Health};
use pinch_client::request::{Count, JobRequest, ReleaseName};
use pinch_master::operations::Trace;
use pinch_proto::Window;
use pinch_runtime::args;

use crate::Sabotage;
use crate::scene::Scene;
use crate::world::World;

const NAMES: [&str; 3] = ["v1", "v2", "v3"];

/// Devices' days pass this many times as fast, so that windows open and close within a run.
const DAY_SPEED: u32 = 600;

/// The seconds until a window opens, or `None` while it is open.
pub fn opens_in(window: Window, now: Duration) -> Option<u32> {
    let second = now.as_secs() as u32 * DAY_SPEED % Window::DAY;
    window.opens_in(second).map(|wait| wait.div_ceil(DAY_SPEED))
}

/// Gives some jobs a release, a soak, a window, a pause after the canaries or a limit for each site.
pub fn add_options(request: &mut JobRequest, scene: &mut Scene) {
    let options = &mut request.options;
    if scene.one_in(3) {
        options.release = Some(ReleaseName(NAMES[scene.rng.usize(..NAMES.len())].into()));
        if !scene.one_in(4) {
            (request.function, request.args) = ("state.highstate".into(), Vec::new());
        }
    }
    if scene.one_in(5) && request.function != crate::master::VOLATILE_FUNCTION {
        options.health_check = Some("app".into());
        (options.health_timeout, options.soak) = (Some(scene.seconds(5)), Some(scene.seconds(10)));
    }
    let from = scene.rng.u32(..24) * 3600;
    options.window =
        scene.one_in(10).then_some(Window { from, to: (from + 16 * 3600) % Window::DAY });
    options.canary_pause = (options.canary.is_some() && scene.one_in(3)).then_some(true);
    options.per_site = scene.one_in(10).then_some(Count::Number(1));
}

impl World {
    pub fn tend_releases(&mut self) {
        let Self { scene, masters, devices } = self;
        masters.trees.lock().live += u64::from(scene.rng.bool());
        let Some(operator) = masters.operator() else { return };
        let name = NAMES[scene.rng.usize(..NAMES.len())];
        let id = devices[scene.rng.usize(..devices.len())].id.as_str();
        let (runner, args) = match scene.rng.u8(..12) {
            0..6 => ("release.create", args![name]),
            6 | 7 => ("release.delete", args![name]),
            8 => ("release.set_default", args![name]),
            9 => ("release.clear_default", args![]),
            10 => ("release.let_go", args![id]),
            _ => ("label.set", args!["*"; site = "one"]),
        };
        scene.trace(format_args!("the operator calls {runner} for {name} or {id}"));
        operator.call(runner, args, Trace::Nothing);
    }
}

/// The app that a job has started, under the agent's own examination. A sound one is slow to come
/// up, and any other comes up at once and crashes during the soak.
pub struct App {
    examination: Examination,
    up: std::ops::Range<Duration>,
    next_check: Duration,
}

impl App {
    pub fn start(health: &Health, is_sound: bool, scene: &mut Scene) -> Self {
        let (now, share) = (scene.now, scene.rng.f64());
        let up = match is_sound {
            true => now + health.timeout.mul_f64(share)..Duration::MAX,
            false => now..now + health.soak.mul_f64(share),
        };
        let is_hasty = scene.options.sabotage == Some(Sabotage::Soak);
        let health =
            Health { soak: if is_hasty { Duration::ZERO } else { health.soak }, ..health.clone() };
        Self { examination: Examination::begin(&health, now), up, next_check: now }
    }

    /// Whether it is healthy, once that is decided.
    pub fn check(&mut self, scene: &mut Scene) -> Option<bool> {
        if scene.now < self.next_check {
            return None;
        }
        let finding = self.examination.note(self.up.contains(&scene.now), scene.now);
        match finding {
            Finding::Undecided(wait) => self.next_check = scene.now + wait,
            Finding::Healthy => scene.count("soaks that pass", &"an app"),
            Finding::Relapsed(_) => scene.count("crashes in a soak", &"an app"),
            Finding::Unhealthy => {}
        }
        (!matches!(finding, Finding::Undecided(_))).then_some(finding == Finding::Healthy)
    }
}
