//! Reboots that lose no result, and jobs that go on after one.
//!
//! No function here reboots. It leaves a [`Departure`], which whoever runs the job carries out once
//! the job's result is safe or, if the job is to go on, once its [`Pause`] is.

mod pause;
#[cfg(feature = "states")]
pub(crate) mod state;

use std::path::PathBuf;
use std::time::Duration;

use pinch_modules::grains::boot_id;
use pinch_runtime::process::{Command, which};
use pinch_runtime::{Cx, Error, Output, Result, fail, functions};
use pinch_value::{Map, Value, map};

pub use self::pause::Pause;
use crate::announce_absence;

/// The function that a paused job goes on with.
pub const RESUME: &str = "system.resume";

#[derive(Default)]
struct Arrangements {
    /// Where this job may be saved; nowhere on a disk that does not keep it.
    pause_file: Option<PathBuf>,
    departure: Option<Departure>,
    options: Map,
}

/// Lets the job in `cx` pause into this file, and go on from it.
pub fn keep_in(cx: &Cx, pause_file: PathBuf) {
    cx.with(|it: &mut Arrangements| it.pause_file = Some(pause_file));
}

/// The options that a job had before it paused, such as its health check.
pub fn saved_options(cx: &Cx) -> Map {
    cx.with(|it: &mut Arrangements| std::mem::take(&mut it.options))
}

fn pause_file(cx: &Cx) -> Result<PathBuf> {
    let why =
        "this job is not kept on disk, which may be full or read-only, so cannot outlast a boot";
    cx.with(|it: &mut Arrangements| it.pause_file.clone()).ok_or(Error::failed(why))
}

#[derive(Clone, Copy)]
enum Way {
    Reboot,
    Poweroff,
}

/// A reboot or a power-off that is due when its job ends or pauses.
pub struct Departure {
    way: Way,
    minutes: u32,
    /// What the job needs after the boot, if it is to go on.
    sequel: Option<Map>,
}

impl Departure {
    /// The one that the job in `cx` has asked for.
    pub fn take(cx: &Cx) -> Option<Self> {
        #[cfg(feature = "states")]
        if let Some(run) = pinch_states::take_paused(cx) {
            return Some(Self {
                way: Way::Reboot,
                minutes: 0,
                sequel: Some(map! { "run" => run }),
            });
        }
        cx.with(|it: &mut Arrangements| it.departure.take())
    }

    pub fn pauses(&self) -> bool {
        self.sequel.is_some()
    }

    /// Saves a job that is to go on, and tells the master to wait for it. After an error, do not go.
    pub fn prepare(&mut self, cx: &Cx, options: Map) -> Result<()> {
        let patience = self.patience(cx);
        let Some(sequel) = &mut self.sequel else { return Ok(()) };
        // A master that cannot be told may call the job lost, and still stores its result.
        let _ = announce_absence(cx, patience);
        sequel.extend(options);
        let pause = Pause { boot: boot_id(cx.config())?, due: pinch_link::now() + patience };
        pause.save(&pause_file(cx)?, sequel)
    }

    /// Runs the command. If that fails, a saved job is made due at once, to report it.
    pub fn go(self, cx: &Cx) -> Result<()> {
        let ran =
            self.command(cx).and_then(|mut command| command.timeout(self.patience(cx)).checked());
        if let (Err(error), Some(mut sequel)) = (&ran, self.sequel) {
            sequel.insert("failure", &error.message);
            let pause = Pause { boot: boot_id(cx.config())?, due: pinch_link::now() };
            pause.save(&pause_file(cx)?, &sequel)?;
        }
        ran.map(drop)
    }

    fn patience(&self, cx: &Cx) -> Duration {
        cx.config().reboot_timeout() + Duration::from_secs(60) * self.minutes
    }

    fn command(&self, cx: &Cx) -> Result<Command> {
        let (flag, applet) = match self.way {
            Way::Reboot => ("-r", "reboot"),
            Way::Poweroff => ("-h", "poweroff"),
        };
        let mut words = cx.config().shutdown_command();
        let configured = words.next();
        let program = configured.unwrap_or("shutdown");
        let when = if self.minutes == 0 { "now".into() } else { format!("+{}", self.minutes) };
        let mut command = Command::new(cx, program);
        command.args(words).arg(flag).arg(when);
        match which(cx, program) {
            Some(_) => Ok(command),
            // BusyBox has no `shutdown`.
            None if configured.is_none() && self.minutes == 0 && which(cx, applet).is_some() => {
                Ok(Command::new(cx, applet))
            }
            None => fail!("there is no program {program}; name one in shutdown_command"),
        }
    }

    /// Refuses now what could not be reported later, and gives the boot id.
    fn check(&self, cx: &Cx) -> Result<String> {
        crate::refuse_proxy(cx)?;
        self.command(cx)?;
        if self.pauses() {
            pause_file(cx)?;
        }
        boot_id(cx.config())
    }

    fn arrange(self, cx: &Cx) -> Result<Map> {
        let boot = self.check(cx)?;
        cx.with(|it: &mut Arrangements| it.departure = Some(self));
        Ok(map! { "boot_id" => boot })
    }
}

fn go_on(cx: &Cx, out: &mut dyn Output) -> Result<()> {
    let path = pause_file(cx)?;
    let (pause, mut sequel) = Pause::load(&path)?;
    let boot = boot_id(cx.config())?;
    let rebooted = match sequel.str("failure") {
        _ if boot != pause.boot => Ok(map! { "boot_id" => boot, "old_boot_id" => &pause.boot }),
        Some(failure) => Err(format!("the reboot failed: {failure}")),
        None if pinch_link::now() < pause.due => fail!("the device has not rebooted yet"),
        None => Err("the device has not rebooted within reboot_timeout".into()),
    };
    let run = sequel.remove("run");
    #[cfg(feature = "states")]
    if run.is_some() && pinch_states::undo::may_go_on(cx) {
        // A state run needs files and pillar, and the network may be slower to start than the agent.
        let patience = cx.config().reboot_timeout();
        crate::wait_until(patience, &mut || announce_absence(cx, Duration::ZERO).is_ok());
    }
    // From here on a power cut interrupts the job, so that no step is run twice.
    Pause::remove(&path)?;
    cx.with(|it: &mut Arrangements| it.options = sequel);
    match run {
        None => Ok(out.value(Value::Map(rebooted.map_err(Error::failed)?))?),
        #[cfg(feature = "states")]
        Some(run) => state::resume(cx, run, rebooted, out),
        #[cfg(not(feature = "states"))]
        Some(_) => fail!("this agent is built without states, so the state run cannot go on"),
    }
}

functions! {
    /// Reboots once this job's result is safe, or `at_time` minutes later, and returns the old
    /// `boot_id`. With `wait`, the job stays open and returns when the device is back with a new one.
    Durable "system.reboot" fn reboot(cx, at_time: u32 = 0, wait: bool = false) -> Map {
        if wait && (cx.is_nested() || cx.jid().is_none()) {
            fail!("wait=True is for a job of its own from the master; in a state run, use the state system.reboot");
        }
        Departure { way: Way::Reboot, minutes: at_time, sequel: wait.then(Map::new) }.arrange(cx)
    }

    /// Powers off once this job's result is safe, or `at_time` minutes later.
    Durable "system.shutdown" fn shutdown(cx, at_time: u32 = 0) -> Map {
        Departure { way: Way::Poweroff, minutes: at_time, sequel: None }.arrange(cx)
    }

    /// Powers off once this job's result is safe.
    Durable "system.poweroff" fn poweroff(cx) -> Map {
        Departure { way: Way::Poweroff, minutes: 0, sequel: None }.arrange(cx)
    }

    /// Goes on with the state run that `pinch-call` paused for a reboot. A job does so by itself.
    Durable "system.resume" fn resume([cx, out]) {
        go_on(cx, out)
    }
}
