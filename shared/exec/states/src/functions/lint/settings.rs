//! Checks the device's schedule and beacons, and the master's configuration where there is one beside
//! the device's.

use pinch_config::{Config, Role};
use pinch_runtime::Args;
use pinch_value::Value;

use super::{Linter, Severity};
use crate::pillar::OUTSIDE_SOURCES;

/// The returners that the master has built in.
pub const RETURNERS: [&str; 2] = ["rawfile_json", "syslog"];

impl Linter<'_> {
    pub(super) fn schedule_and_beacons(&mut self) {
        for check in ["schedule.check", "beacons.check"] {
            // A pillar that does not render has been reported, and not every build has these.
            let faults =
                self.cx.registry().function(check).map(|_| self.cx.call(check, Args::default()));
            let faults = faults.and_then(Result::ok).unwrap_or_default();
            for fault in faults.as_list().unwrap_or_default() {
                self.report(Severity::Error, format_args!("pillar or config: {fault}"));
            }
        }
    }

    pub(super) fn settings(&mut self) {
        let folder = self.cx.config().conf_dir();
        if !["master", "master.d"].iter().any(|name| folder.join(name).exists()) {
            return;
        }
        let loaded = Config::load(Role::Master, Some(&folder)).unwrap_or_else(|invalid| {
            invalid.errors.iter().for_each(|error| self.report(Severity::Error, error));
            invalid.rest
        });
        loaded.warnings.iter().for_each(|warning| self.report(Severity::Note, warning));
        let sources = loaded.config.ext_pillar().iter().filter_map(Value::as_map).flatten();
        let sources = sources.map(|(name, _)| ("ext_pillar", "_pillar", name.to_string()));
        let returners = loaded.config.event_return().flat_map(|it| it.split(','));
        let returners = returners.map(|name| ("event_return", "_returners", name.trim().into()));
        for (key, modules, name) in sources.chain(returners) {
            let built_in: &[&str] = if key == "ext_pillar" { &OUTSIDE_SOURCES } else { &RETURNERS };
            let own = self.cx.files().list("base", &format!("{modules}/{name}"));
            if name.is_empty()
                || built_in.contains(&&*name)
                || own.is_ok_and(|it| !it.files.is_empty())
            {
                continue;
            }
            let source = format!("{}: the {key} '{name}'", folder.join("master").display());
            match loaded.config.salt_python() {
                Some(_) => self.report(Severity::Note, format_args!("{source} would be bridged")),
                None => self.report(
                    Severity::Error,
                    format_args!("{source} is not built in ({})", pinch_runtime::BRIDGE_ADVICE),
                ),
            }
        }
    }
}
