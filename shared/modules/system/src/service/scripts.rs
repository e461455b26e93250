//! Services that are scripts in `/etc/init.d`, under OpenRC or a SysV init.

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use pinch_runtime::{Cx, Error, Result};

use super::{Action, Init, Status};
use crate::machine;
use crate::tool::{self, Tool};

/// Where a link enables a SysV script. OpenWrt has the last.
const SYSV_LEVELS: [&str; 6] =
    ["/etc/rcS.d", "/etc/rc2.d", "/etc/rc3.d", "/etc/rc4.d", "/etc/rc5.d", "/etc/rc.d"];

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
        let available = self.exists(name);
        let running = match sig {
            Some(pattern) => self.has_process(pattern)?,
            None => available && self.command(name, "status").output()?.code == 0,
        };
        Ok(Status { name: name.into(), available, running, ..Status::default() })
    }

    fn control(&self, name: &str, action: Action, _no_block: bool) -> Result<()> {
        // OpenRC has no force-reload.
        let action =
            if self.openrc && action == Action::ForceReload { Action::Restart } else { action };
        self.command(name, action.verb()).run().map(drop)
    }

    fn is_enabled(&self, name: &str) -> Result<Option<bool>> {
        if self.openrc {
            return Ok(Some(!self.openrc_levels(name).is_empty()));
        }
        let starts = |link: &String| link.starts_with('S') && link.get(3..) == Some(name);
        let links = |level: &&str| machine::names_in(&machine::path(self.cx, level));
        Ok(Some(SYSV_LEVELS.iter().flat_map(links).any(|link| starts(&link))))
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

    fn all(&self) -> Result<Vec<(String, Option<bool>)>> {
        let names = machine::names_in(&self.script("")).into_iter().filter(|it| self.exists(it));
        names.map(|name| self.is_enabled(&name).map(|enabled| (name, enabled))).collect()
    }
}
