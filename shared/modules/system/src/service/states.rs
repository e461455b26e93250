//! The `service` states.

use std::thread;
use std::time::Duration;

use pinch_runtime::{Report, Result, Step, fail, states};
use pinch_value::{Map, map};

use super::systemd::Systemd;
use super::{Action, Boot, Init, Status, init_for, undo};

const OFFLINE: &str = "Running in OFFLINE mode. Nothing to do";

states! {
    /// Keeps a service running, and with `enable` decides whether it starts at boot. systemd reads
    /// its units again first if this one has changed.
    ///
    /// When a watched state changes, the service is restarted; with `reload` it is reloaded, by
    /// force if `force` is set; with `full_restart` it is stopped and then started. `init_delay`
    /// is the time that it gets to come up. As in Salt, `sig` means nothing to systemd, and
    /// `no_block` nothing to the others. `enabled` is an old spelling of `enable`.
    #[lacks = "root beacon"]
    #[ignores = "*"]
    "service.running" fn running(
        step, name: String, enable: Option<bool> = None, sig: Option<String> = None,
        init_delay: Duration = Duration::default(), no_block: bool = false, unmask: bool = false,
        unmask_runtime: bool = false, reload: bool = false, full_restart: bool = false,
        force: bool = false, enabled: Option<bool> = None,
    ) {
        // These are for the watch handler.
        let _ = (reload, full_restart, force);
        let unmasked = remove_masks(step, &name, unmask, unmask_runtime)?;
        let service = Service::find(step, &name, sig.as_deref())?;
        let report = service.converge(true, enable.or(enabled), no_block, init_delay)?;
        let mut report = with_changes(step, report, unmasked);
        // Enabling or unmasking a service that runs does not make it read its changed files.
        if service.status.running && !report.changes.is_empty() && report.result != Some(false) {
            report.extra.insert("force_mod_watch", true);
        }
        Ok(report)
    }

    /// Keeps a service stopped, and with `enable` decides whether it starts at boot.
    #[lacks = "enabled root beacon"]
    #[ignores = "*"]
    "service.dead" fn dead(
        step, name: String, enable: Option<bool> = None, sig: Option<String> = None,
        init_delay: Duration = Duration::default(), no_block: bool = false,
    ) {
        Service::find(step, &name, sig.as_deref())?.converge(false, enable, no_block, init_delay)
    }

    /// Makes a service start at boot, unmasking it first if asked.
    #[lacks = "root no_block skip_verify"]
    #[ignores = "*"]
    "service.enabled" fn enabled(step, name: String, unmask: bool = false, unmask_runtime: bool = false) {
        let unmasked = remove_masks(step, &name, unmask, unmask_runtime)?;
        let service = Service::find(step, &name, None)?;
        if !service.status.available {
            return Ok(service.missing("enabled", false));
        }
        Ok(with_changes(step, service.set_enabled(true, "is in the desired state")?, unmasked))
    }

    /// Keeps a service from starting at boot.
    #[lacks = "root no_block skip_verify"]
    #[ignores = "*"]
    "service.disabled" fn disabled(step, name: String) {
        let service = Service::find(step, &name, None)?;
        if !service.status.available {
            return Ok(Report::unchanged(not_available(&name)));
        }
        service.set_enabled(false, "is in the desired state")
    }

    /// Masks a systemd unit; with `runtime`, until the next boot.
    "service.masked" fn masked(step, name: String, runtime: bool = false) {
        set_masked(step, &name, true, runtime)
    }

    /// Unmasks a systemd unit.
    "service.unmasked" fn unmasked(step, name: String, runtime: bool = false) {
        set_masked(step, &name, false, runtime)
    }

    /// Restarts, reloads or stops a service because a state that it watches has changed.
    "service.mod_watch" fn mod_watch(
        step, name: String, sfun: String = "running".into(), sig: Option<String> = None,
        reload: bool = false, full_restart: bool = false,
        init_delay: Duration = Duration::default(), force: bool = false, no_block: bool = false,
    ) {
        let service = Service::find(step, &name, sig.as_deref())?;
        if service.init.is_offline() {
            return Ok(Report::unchanged(OFFLINE));
        }
        let (actions, done): (&[Action], _) = match (sfun.as_str(), service.status.running) {
            ("dead", _) if service.is_stopped() => {
                return Ok(Report::unchanged("Service is already stopped"));
            }
            ("dead", _) => (&[Action::Stop], "stopped"),
            ("running", _) if service.is_stopped() => (&[Action::Start], "started"),
            // One on its way up may have read its files already.
            ("running", false) => (&[Action::Restart], "restarted"),
            ("running", _) if reload && force => (&[Action::ForceReload], "forcefully reloaded"),
            ("running", _) if reload => (&[Action::Reload], "reloaded"),
            ("running", _) if full_restart => (&[Action::Stop, Action::Start], "fully restarted"),
            ("running", _) => (&[Action::Restart], "restarted"),
            _ => fail!("Unable to trigger watch for service.{sfun}"),
        };
        if step.test {
            return Ok(Report::pending(format!("Service is set to be {done}"), Map::new()));
        }
        undo::before_control(&name, sig.as_deref(), &service.status, actions[0])?;
        for action in actions {
            service.init.control(&name, *action, no_block)?;
        }
        thread::sleep(init_delay);
        if sfun == "running" && !no_block && service.init.status(&name, sig.as_deref())?.crashed {
            fail!("Service {name} was {done}, and has crashed");
        }
        Ok(Report::changed(format!("Service {done}"), map! { name.as_str() => true }))
    }
}

struct Service<'a> {
    step: &'a Step<'a>,
    init: Box<dyn Init + 'a>,
    name: &'a str,
    sig: Option<&'a str>,
    status: Status,
}

impl<'a> Service<'a> {
    fn find(step: &'a Step<'a>, name: &'a str, sig: Option<&'a str>) -> Result<Self> {
        let init = init_for(step.cx, name)?;
        let mut status = init.first_status(name, sig)?;
        if status.stale && !step.test {
            init.reread()?;
            status = init.status(name, sig)?;
        }
        Ok(Self { step, init, name, sig, status })
    }

    /// One that keeps crashing is not running, but has yet to be stopped.
    fn is_stopped(&self) -> bool {
        !(self.status.running || self.status.in_between || self.status.unknown)
    }

    /// The report for a service that does not exist, which in a test run an earlier state may
    /// bring.
    fn missing(&self, done: &str, result: bool) -> Report {
        let name = self.name;
        if !self.step.test {
            return Report::new(Some(result), not_available(name), Map::new());
        }
        let comment = format!(
            "Service {name} not present; if created in this state run, it would have been {done}"
        );
        Report::pending(comment, Map::new())
    }

    fn converge(
        &self,
        run: bool,
        enable: Option<bool>,
        no_block: bool,
        delay: Duration,
    ) -> Result<Report> {
        let offline = self.init.is_offline();
        // A unit can go on running after its file has been removed.
        let exists = self.status.available || self.status.running;
        let mut report = match exists {
            _ if offline => Report::unchanged(OFFLINE),
            false if run => return Ok(self.missing("started", false)),
            false => return Ok(Report::unchanged(not_available(self.name))),
            true => self.set_running(run, no_block, delay)?,
        };
        let Some(enable) = enable.filter(|_| self.status.available) else {
            return Ok(report);
        };
        let failed = report.result == Some(false);
        let state = match (report.changes.is_empty() && !failed, run != failed) {
            (true, _) => "is in the desired state",
            (false, true) => "is running",
            (false, false) => "is dead",
        };
        let at_boot =
            self.set_enabled(enable, state).unwrap_or_else(|it| Report::failed(it.into_message()));
        if failed || at_boot.result != Some(true) {
            report.comment = format!("{}\n{}", report.comment, at_boot.comment);
            report.result = if failed { Some(false) } else { at_boot.result };
        } else if !at_boot.changes.is_empty() || !report.changes.is_empty() {
            report.comment = at_boot.comment;
        }
        report.changes.extend(at_boot.changes);
        Ok(report)
    }

    fn set_running(&self, run: bool, no_block: bool, delay: Duration) -> Result<Report> {
        let name = self.name;
        if if run { self.status.running } else { self.is_stopped() } {
            let state = if run { "running" } else { "dead" };
            return Ok(Report::unchanged(format!("The service {name} is already {state}")));
        }
        if self.step.test {
            let what = if run { "start" } else { "be killed" };
            return Ok(Report::pending(format!("Service {name} is set to {what}"), Map::new()));
        }
        let failure = format!("Service {name} failed to {}", if run { "start" } else { "die" });
        let action = if run { Action::Start } else { Action::Stop };
        undo::before_control(name, self.sig, &self.status, action)?;
        if let Err(error) = self.init.control(name, action, no_block) {
            return Ok(Report::failed(format!("{failure}: {error}")));
        }
        thread::sleep(delay);
        let now = self.init.status(name, self.sig)?;
        if !no_block && !now.unknown && now.running != run {
            return Ok(Report::failed(failure));
        }
        let mut comment = if run {
            format!("Started service {name}")
        } else {
            format!("Service {name} was killed")
        };
        if now.unknown {
            comment += ". Its script has no status, so every run will do this until 'sig' is given";
        }
        Ok(Report::changed(comment, map! { name => run }))
    }

    /// `state` ends the comment: "is running".
    fn set_enabled(&self, enable: bool, state: &str) -> Result<Report> {
        let (name, unit) = (self.name, &self.status.name);
        let done = if enable { "enabled" } else { "disabled" };
        let is_right = |boot: &Boot| [enable.into(), Boot::Static].contains(boot);
        match self.status.boot.filter(is_right).map_or_else(|| self.init.at_boot(unit), Ok)? {
            found if found == enable.into() => {
                return Ok(Report::unchanged(format!(
                    "Service {name} is already {done}, and {state}"
                )));
            }
            Boot::Static => {
                let comment =
                    format!("Service {name} is static, so it cannot be {done}, and {state}");
                return Ok(Report::unchanged(comment));
            }
            _ => {}
        }
        if self.step.test {
            return Ok(Report::pending(format!("Service {name} set to be {done}"), Map::new()));
        }
        undo::before_set_enabled(&*self.init, unit)?;
        self.init.set_enabled(unit, enable)?;
        if !is_right(&self.init.at_boot(unit)?) {
            fail!("Service {name} could not be {done}, though the init system gave no error");
        }
        Ok(Report::changed(
            format!("Service {name} has been {done}, and {state}"),
            map! { name => true },
        ))
    }
}

fn not_available(name: &str) -> String {
    format!("The named service {name} is not available")
}

fn remove_masks(step: &Step, name: &str, lasting: bool, runtime: bool) -> Result<Map> {
    let mut changes = Map::new();
    for (_, runtime) in [(lasting, false), (runtime, true)].into_iter().filter(|it| it.0) {
        changes.extend(set_masked(step, name, false, runtime)?.changes);
    }
    Ok(changes)
}

fn with_changes(step: &Step, mut report: Report, changes: Map) -> Report {
    if !changes.is_empty() && step.test {
        report.result = None;
    }
    report.changes.extend(changes);
    report
}

fn set_masked(step: &Step, name: &str, mask: bool, runtime: bool) -> Result<Report> {
    let systemd = Systemd::required(step, name)?;
    let kind = if runtime { "runtime masked" } else { "masked" };
    let done = if mask { kind.into() } else { kind.replace("masked", "unmasked") };
    if systemd.is_masked(name, runtime) == mask {
        let tense = if mask { "is" } else { "was" };
        return Ok(Report::unchanged(format!("Service {name} {tense} already {done}")));
    }
    let changes = map! { kind => map! { "old" => !mask, "new" => mask } };
    if step.test {
        return Ok(Report::pending(format!("Service {name} would be {done}"), changes));
    }
    systemd.set_masked(name, mask, runtime)?;
    Ok(Report::changed(format!("Service {name} was {done}"), changes))
}
