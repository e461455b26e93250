//! Services that are scripts in `/etc/init.d`, under OpenRC or a SysV init.

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use pinch_runtime::{Cx, Error, Result, fail};

use super::{Action, Boot, Init, Status};
use crate::machine;
use crate::tool::{self, Tool};

/// Where a link enables a SysV script. OpenWrt has the last.
const SYSV_LEVELS: [&str; 6] =
    ["/etc/rcS.d", "/etc/rc2.d", "/etc/rc3.d", "/etc/rc4.d", "/etc/rc5.d", "/etc/rc.d"];

/// What OpenRC's `status` exits with for a service that is stopping, starting or inactive, and for
/// one whose process or supervisor has died.
const OPENRC_PASSING: [i32; 3] = [4, 8, 16];
const OPENRC_CRASHED: [i32; 2] = [32, 64];

/// A script prints its help for a command that it lacks. OpenWrt's then exit with 0.
fn is_help(output: &str) -> bool {
    ["Syntax:", "Usage:", "usage:"].iter().any(|start| output.trim_start().starts_with(start))
}

pub struct Scripts<'a> {
    pub cx: &'a Cx,
    pub openrc: bool,
}

impl Scripts<'_> {
    fn script(&self, name: &str) -> PathBuf {
        machine::path(self.cx, "/etc/init.d").join(name)
    }

    fn exists(&self, name: &str) -> bool {
        let metadata = self.script(name).metadata();
        metadata.is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0)
    }

    fn command(&self, name: &str, verb: &str) -> Tool {
        let mut tool = match self.openrc {
            true => Tool::new(self.cx, "rc-service"),
            false => Tool::new(self.cx, &format!("/etc/init.d/{name}")),
        };
        tool.flag(self.openrc, name).arg(verb).starts_daemons();
        tool
    }

    fn openrc_levels(&self, name: &str) -> Vec<String> {
        let folder = machine::path(self.cx, "/etc/runlevels");
        let mut levels = machine::names_in(&folder);
        levels.retain(|level| folder.join(level).join(name).symlink_metadata().is_ok());
        levels
    }

    /// Whether a program of this name runs.
    fn has_program(&self, name: &str) -> bool {
        let processes = machine::path(self.cx, "/proc");
        let program = |pid: &String| std::fs::read_to_string(processes.join(pid).join("comm")).ok();
        machine::names_in(&processes).iter().filter_map(program).any(|it| it.trim_end() == name)
    }

    /// Whether another process has a command line that matches.
    fn has_process(&self, pattern: &str) -> Result<bool> {
        let pattern = pinch_pattern::Regex::new(pattern).map_err(Error::invalid)?;
        let (processes, own) = (machine::path(self.cx, "/proc"), std::process::id());
        for pid in machine::names_in(&processes) {
            if pid.parse().is_ok_and(|pid: u32| pid != own) {
                let command =
                    std::fs::read(processes.join(pid).join("cmdline")).unwrap_or_default();
                let command = String::from_utf8_lossy(&command).replace('\0', " ");
                if pattern.is_found(command.trim_end()).map_err(Error::failed)? {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }
}

impl Init for Scripts<'_> {
    fn status(&self, name: &str, sig: Option<&str>) -> Result<Status> {
        let mut status =
            Status { name: name.into(), available: self.exists(name), ..Status::default() };
        if let Some(pattern) = sig {
            status.running = self.has_process(pattern)?;
        } else if status.available {
            let said = self.command(name, "status").output()?;
            if is_help(&said.stdout) || is_help(&said.stderr) {
                status.running = self.has_program(name);
                status.unknown = !status.running;
                return Ok(status);
            }
            // procd says this of a script that only sets things up, and of a daemon that it lacks.
            let lacks_daemon = said.stdout.contains("active with no instances")
                && machine::read(&self.script(name))?.contains("procd_open_instance");
            status.running = said.code == 0 && !lacks_daemon;
            status.crashed = self.openrc && OPENRC_CRASHED.contains(&said.code);
            status.in_between = lacks_daemon
                || status.crashed
                || self.openrc && OPENRC_PASSING.contains(&said.code);
        }
        Ok(status)
    }

    fn control(&self, name: &str, action: Action, _no_block: bool) -> Result<()> {
        if self.openrc && self.status(name, None)?.crashed {
            // OpenRC holds it to be started, and `start` would do nothing. If it cannot be stopped
            // either, `zap` forgets it.
            let verb = if action == Action::Stop { "stop" } else { "restart" };
            if self.command(name, verb).run().is_ok() {
                return Ok(());
            }
            self.command(name, "zap").run()?;
            return if verb == "stop" {
                Ok(())
            } else {
                self.command(name, "start").run().map(drop)
            };
        }
        let is_forced = action == Action::ForceReload;
        // OpenRC and OpenWrt have no force-reload.
        let lacks_it =
            is_forced && self.openrc || is_help(&self.command(name, action.verb()).run()?);
        match lacks_it {
            true if is_forced => self.control(name, Action::Restart, false),
            true => fail!("/etc/init.d/{name} has no command {}", action.verb()),
            false => Ok(()),
        }
    }

    fn at_boot(&self, name: &str) -> Result<Boot> {
        if self.openrc {
            return Ok((!self.openrc_levels(name).is_empty()).into());
        }
        let starts = |link: &String| link.starts_with('S') && link.get(3..) == Some(name);
        let links = |level: &&str| machine::names_in(&machine::path(self.cx, level));
        Ok(SYSV_LEVELS.iter().flat_map(links).any(|link| starts(&link)).into())
    }

    fn set_enabled(&self, name: &str, enable: bool) -> Result<()> {
        let run = |program, args: &[&str]| Tool::new(self.cx, program).args(args).run().map(drop);
        let verb = if enable { "enable" } else { "disable" };
        if self.openrc && enable {
            run("rc-update", &["add", name, "default"])
        } else if self.openrc {
            let levels = self.openrc_levels(name);
            levels.iter().try_for_each(|level| run("rc-update", &["del", name, level]))
        } else if tool::exists(self.cx, "update-rc.d") {
            // It can only switch links that are there.
            run("update-rc.d", &[name, "defaults"])?;
            run("update-rc.d", &[name, verb])
        } else if tool::exists(self.cx, "chkconfig") {
            run("chkconfig", &[name, if enable { "on" } else { "off" }])
        } else {
            self.command(name, verb).run().map(drop)
        }
    }

    fn all(&self) -> Result<Vec<(String, Boot)>> {
        let names = machine::names_in(&self.script("")).into_iter().filter(|it| self.exists(it));
        names.map(|name| self.at_boot(&name).map(|enabled| (name, enabled))).collect()
    }
}
