//! Services: one set of operations over systemd, OpenRC and SysV scripts.

pub mod functions;
mod scripts;
pub mod states;
mod systemd;
mod undo;

use pinch_runtime::{Cx, Result};

use self::scripts::Scripts;
use self::systemd::Systemd;
use crate::{check, machine, tool};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Action {
    Start,
    Stop,
    Restart,
    Reload,
    ForceReload,
}

impl Action {
    /// As every init system spells it.
    fn verb(self) -> &'static str {
        match self {
            Self::Start => "start",
            Self::Stop => "stop",
            Self::Restart => "restart",
            Self::Reload => "reload",
            Self::ForceReload => "force-reload",
        }
    }
}

/// What an init system knows of one service.
#[derive(Default)]
struct Status {
    /// Its own name, which differs from the one asked for if that is an alias.
    name: String,
    available: bool,
    running: bool,
    /// Neither running nor stopped: on its way up or down, or crashed and still recorded as started.
    in_between: bool,
    /// It has ended by itself, with an error.
    crashed: bool,
    /// Its script cannot say whether it runs.
    unknown: bool,
    /// Its definition has changed since the init system read it.
    stale: bool,
    /// Whether it starts at boot, if the same look has told that for certain.
    boot: Option<Boot>,
}

/// Whether a service starts at boot.
#[derive(Clone, Copy, PartialEq)]
enum Boot {
    Enabled,
    Disabled,
    /// Some of the units that it stands for do.
    Partly,
    /// It is started only by others or on demand.
    Static,
}

impl From<bool> for Boot {
    fn from(enabled: bool) -> Self {
        if enabled { Self::Enabled } else { Self::Disabled }
    }
}

trait Init {
    /// `sig` is a pattern that finds the process of a script with no `status` of its own.
    fn status(&self, name: &str, sig: Option<&str>) -> Result<Status>;

    /// For a state's first look, which may share its question with the run's other services.
    fn first_status(&self, name: &str, sig: Option<&str>) -> Result<Status> {
        self.status(name, sig)
    }

    /// Has the init system read the definitions of services again.
    fn reread(&self) -> Result<()> {
        Ok(())
    }

    fn control(&self, name: &str, action: Action, no_block: bool) -> Result<()>;

    fn at_boot(&self, name: &str) -> Result<Boot>;

    fn set_enabled(&self, name: &str, enable: bool) -> Result<()>;

    /// Every service, and whether it starts at boot.
    fn all(&self) -> Result<Vec<(String, Boot)>>;

    /// Whether services can be enabled but not run, as in an image that is being built.
    fn is_offline(&self) -> bool {
        false
    }
}

fn detect(cx: &Cx) -> Box<dyn Init + '_> {
    let booted = machine::runs_systemd(cx);
    let openrc = !booted && tool::exists(cx, "rc-service");
    let other_init = openrc || machine::has(cx, "/etc/inittab");
    if booted || !other_init && tool::exists(cx, "systemctl") {
        return Box::new(Systemd { cx, booted });
    }
    Box::new(Scripts { cx, openrc })
}

/// A name must be neither an option, a path nor a pattern.
fn check_name(name: &str) -> Result<&str> {
    check::word_without("service", name, "/*?[")
}

fn init_for<'a>(cx: &'a Cx, name: &str) -> Result<Box<dyn Init + 'a>> {
    check_name(name).map(|_| detect(cx))
}
