//! Services under systemd, through `systemctl`.

use std::path::{Path, PathBuf};

use pinch_runtime::process::answers;
use pinch_runtime::{Cx, Result, fail};
use pinch_value::Map;

use super::{Action, Boot, Init, Status, check_name};
use crate::limits::{SURVEYED_UNITS, SURVEYS};
use crate::machine;
use crate::tool::{self, Tool};

const UNIT_FOLDERS: [&str; 5] = [
    "/etc/systemd/system",
    "/run/systemd/system",
    "/usr/local/lib/systemd/system",
    "/usr/lib/systemd/system",
    "/lib/systemd/system",
];

const UNIT_KINDS: [&str; 11] = [
    "service",
    "socket",
    "device",
    "mount",
    "automount",
    "swap",
    "target",
    "path",
    "timer",
    "slice",
    "scope",
];

const PROPERTIES: &str =
    "Id,LoadState,ActiveState,SubState,NeedDaemonReload,DropInPaths,UnitFileState";

/// How often this job has asked about all of its services at once.
#[derive(Default)]
struct Surveys(usize);

pub struct Systemd<'a> {
    pub cx: &'a Cx,
    pub booted: bool,
}

fn unit_name(name: &str) -> String {
    match name.rsplit_once('.') {
        Some((_, kind)) if UNIT_KINDS.contains(&kind) => name.into(),
        _ => format!("{name}.service"),
    }
}

impl<'a> Systemd<'a> {
    /// For what only systemd can do to a unit.
    pub fn required(cx: &'a Cx, name: &str) -> Result<Self> {
        check_name(name)?;
        Self::installed(cx)
    }

    pub fn installed(cx: &'a Cx) -> Result<Self> {
        if !tool::exists(cx, "systemctl") {
            fail!("this needs systemd, and systemctl was not found");
        }
        Ok(Self { cx, booted: machine::runs_systemd(cx) })
    }

    fn systemctl(&self, command: &str) -> Tool {
        let mut tool = Tool::new(self.cx, "systemctl");
        tool.args(&["--no-pager", "--no-ask-password", command]);
        tool
    }

    /// The named properties of a unit, or all of them.
    pub fn show(&self, name: &str, properties: Option<&str>) -> Result<Map> {
        let mut tool = self.systemctl("show");
        let text = tool.option("--property", properties).args(&["--", &unit_name(name)]).run()?;
        Ok(text.lines().filter_map(|line| line.split_once('=')).collect())
    }

    pub fn running(&self) -> Result<Vec<String>> {
        let options = ["--type=service", "--state=running", "--no-legend", "--plain", "--full"];
        let text = self.systemctl("list-units").args(&options).run()?;
        Ok(text.lines().filter_map(|line| Some(line.split_once(".service ")?.0.into())).collect())
    }

    pub fn is_masked(&self, name: &str, runtime: bool) -> bool {
        let link = machine::path(self.cx, UNIT_FOLDERS[usize::from(runtime)]).join(unit_name(name));
        link.read_link().is_ok_and(|target| target == Path::new("/dev/null"))
    }

    pub fn set_masked(&self, name: &str, mask: bool, runtime: bool) -> Result<()> {
        super::undo::before_set_masked(name, self.is_masked(name, runtime), runtime)?;
        let mut tool = self.systemctl(if mask { "mask" } else { "unmask" });
        tool.flag(runtime, "--runtime").args(&["--", &unit_name(name)]).run().map(drop)
    }

    /// The file that defines a unit or its template, whether or not systemd has read it.
    fn file(&self, name: &str) -> Option<PathBuf> {
        let unit = unit_name(name);
        let template = match (unit.split_once('@'), unit.rsplit_once('.')) {
            (Some((prefix, _)), Some((_, kind))) => format!("{prefix}@.{kind}"),
            _ => unit.clone(),
        };
        let places = |unit: &str| UNIT_FOLDERS.map(|it| machine::path(self.cx, it).join(unit));
        places(&unit).into_iter().chain(places(&template)).find(|it| it.exists())
    }

    fn is_on_disk(&self, name: &str) -> bool {
        let script = machine::path(self.cx, "/etc/init.d").join(name.trim_end_matches(".service"));
        script.is_file() || self.file(name).is_some()
    }

    /// The unit that a name stands for. An alias is a link to a unit file of another name.
    fn own_name(&self, name: &str) -> String {
        let target = self.file(name).and_then(|file| file.canonicalize().ok());
        let found = target.as_ref().and_then(|it| it.file_name()?.to_str());
        let instance = unit_name(name).split_once('@').map(|it| format!("@{}", it.1));
        match (found.filter(|it| unit_name(it) == *it && self.file(it).is_some()), instance) {
            (Some(found), Some(instance)) => {
                found.split_once("@.").map_or(found.into(), |it| format!("{}{instance}", it.0))
            }
            (found, _) => found.unwrap_or(name).into(),
        }
    }

    /// systemd calls a unit "indirect" that is not enabled itself but has an alias, or an enabled
    /// instance, and one that only names others with `Also=`.
    fn indirectly(&self, name: &str) -> Result<Boot> {
        let text =
            self.file(name).map(|file| machine::read(&file)).transpose()?.unwrap_or_default();
        let listed = |key: &str| -> Vec<String> {
            let lines = text.lines().filter_map(|line| line.split_once('='));
            lines.filter(|it| it.0.trim() == key).flat_map(|it| machine::words(it.1)).collect()
        };
        if ["WantedBy", "RequiredBy", "UpheldBy", "Alias"].iter().any(|key| !listed(key).is_empty())
        {
            return Ok(if name.contains("@.") { Boot::Partly } else { Boot::Disabled });
        }
        let mut all = Boot::Static;
        for other in listed("Also") {
            all = match (all, self.directly(&other)?.unwrap_or(Boot::Static)) {
                (Boot::Static, one) | (one, Boot::Static) => one,
                (before, one) if before == one => one,
                _ => Boot::Partly,
            };
        }
        Ok(all)
    }

    /// Nothing for a unit that is "indirect".
    fn directly(&self, name: &str) -> Result<Option<Boot>> {
        let done = self.systemctl("is-enabled").args(&["--", &unit_name(name)]).output()?;
        Ok(Some(match done.stdout.trim() {
            "indirect" => return Ok(None),
            "static" | "generated" | "transient" | "alias" => Boot::Static,
            // It succeeds, but will not start the unit at the next boot.
            "enabled-runtime" => Boot::Disabled,
            _ => (done.code == 0).into(),
        }))
    }

    /// systemd can overlook a unit's first drop-in, since it caches which folders exist.
    fn has_unread_drop_in(&self, unit: &str, read: &str) -> bool {
        let folder = machine::path(self.cx, UNIT_FOLDERS[0]).join(format!("{unit}.d"));
        machine::names_in(&folder).iter().any(|it| it.ends_with(".conf") && !read.contains(it))
    }

    /// A unit's properties, from one question about all of the run's services.
    fn survey(&self, name: &str) -> Option<Map> {
        let mut names = answers::services(self.cx);
        names.retain(|it| self.booted && check_name(it).is_ok() && !unit_name(it).contains("@."));
        let names = names.chunks(SURVEYED_UNITS).find(|part| part.iter().any(|it| it == name))?;
        let mut tool = self.systemctl("show");
        tool.option("--property", Some(PROPERTIES)).arg("--");
        names.iter().for_each(|it| _ = tool.arg(&unit_name(it)));
        // A run that keeps changing things is quicker with a question for each.
        if answers::known(self.cx, tool.command().ok()?).is_none() {
            self.cx.with(|made: &mut Surveys| (made.0 < SURVEYS).then(|| made.0 += 1))?;
        }
        let text = tool.recall(self.cx).ok()?;
        let units: Vec<_> = text.trim().split("\n\n").collect();
        let unit = units.get(names.iter().position(|it| it == name)?)?;
        (units.len() == names.len())
            .then(|| unit.lines().filter_map(|line| line.split_once('=')).collect())
    }

    /// systemd remembers whether a unit is enabled until it reads its units again, so this checks
    /// its word against the links.
    fn confirmed(&self, unit: &str, said: &str) -> Option<Boot> {
        let folder = machine::path(self.cx, UNIT_FOLDERS[0]);
        let wants = |it: &String| it.ends_with(".wants") || it.ends_with(".requires");
        let links = |it: &String| wants(it) && folder.join(it).join(unit).is_symlink();
        match (said, machine::names_in(&folder).iter().any(links)) {
            ("enabled", true) => Some(Boot::Enabled),
            ("disabled", false) => Some(Boot::Disabled),
            ("static", false) => Some(Boot::Static),
            _ => None,
        }
    }

    fn status_from(&self, name: &str, unit: &Map) -> Status {
        let property = |key| unit.str(key).unwrap_or_default();
        let known = property("LoadState") != "not-found";
        let unread = match property("LoadState") {
            "not-found" => self.is_on_disk(name),
            "loaded" => self.has_unread_drop_in(property("Id"), property("DropInPaths")),
            _ => false,
        };
        let stale = unread || property("NeedDaemonReload") == "yes";
        Status {
            // systemd does not know of a link that was made since it read its units.
            name: self.own_name(property("Id")),
            available: known || unread,
            running: matches!(property("ActiveState"), "active" | "reloading" | "refreshing"),
            in_between: matches!(property("ActiveState"), "activating" | "deactivating"),
            crashed: property("ActiveState") == "failed"
                || property("SubState").starts_with("auto-restart"),
            unknown: false,
            stale,
            boot: self.confirmed(property("Id"), property("UnitFileState")).filter(|_| !stale),
        }
    }

    /// The end of the unit's log, which is where the reason for a failure is.
    fn journal(&self, name: &str) -> String {
        let mut tool = Tool::new(self.cx, "journalctl");
        tool.args(&["--quiet", "--boot", "--lines=10", "--output=cat", "--unit", &unit_name(name)]);
        tool.run().unwrap_or_default()
    }
}

impl Init for Systemd<'_> {
    fn status(&self, name: &str, _sig: Option<&str>) -> Result<Status> {
        // A bare template has no state to show.
        if !self.booted || unit_name(name).contains("@.") {
            return Ok(Status {
                name: self.own_name(name),
                available: self.is_on_disk(name),
                ..Status::default()
            });
        }
        Ok(self.status_from(name, &self.show(name, Some(PROPERTIES))?))
    }

    fn first_status(&self, name: &str, sig: Option<&str>) -> Result<Status> {
        let surveyed = self.survey(name).map(|unit| self.status_from(name, &unit));
        surveyed.map_or_else(|| self.status(name, sig), Ok)
    }

    fn reread(&self) -> Result<()> {
        self.systemctl("daemon-reload").run().map(drop)
    }

    fn control(&self, name: &str, action: Action, no_block: bool) -> Result<()> {
        if !self.booted {
            fail!("cannot {} {name}: systemd is not running", action.verb());
        }
        let mut tool = self.systemctl(action.verb());
        match tool.flag(no_block, "--no-block").args(&["--", &unit_name(name)]).run() {
            Ok(_) => Ok(()),
            Err(error) => fail!("{}", format!("{error}\n{}", self.journal(name)).trim_end()),
        }
    }

    fn at_boot(&self, name: &str) -> Result<Boot> {
        self.directly(name)?.map_or_else(|| self.indirectly(name), Ok)
    }

    fn set_enabled(&self, name: &str, enable: bool) -> Result<()> {
        let mut tool = self.systemctl(if enable { "enable" } else { "disable" });
        tool.args(&["--", &unit_name(name)]).run().map(drop)
    }

    fn all(&self) -> Result<Vec<(String, Boot)>> {
        let text = self.systemctl("list-unit-files").args(&["--no-legend", "--full"]).run()?;
        let entry = |line: &str| {
            let mut words = line.split_whitespace();
            let name = words.next()?.trim_end_matches(".service");
            let enabled = match words.next()? {
                "enabled" => Boot::Enabled,
                "disabled" => Boot::Disabled,
                "generated" if self.is_on_disk(name) => self.at_boot(name).ok()?,
                _ => Boot::Static,
            };
            Some((name.to_owned(), enabled))
        };
        Ok(text.lines().filter_map(entry).collect())
    }

    fn is_offline(&self) -> bool {
        !self.booted
    }
}
