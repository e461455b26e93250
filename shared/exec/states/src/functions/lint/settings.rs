//! Checks the master's configuration, where there is one beside the device's.

use pinch_config::{Config, Role};
use pinch_value::Value;

use super::{Linter, Severity};
use crate::pillar::OUTSIDE_SOURCES;

impl Linter<'_> {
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
        for (name, _) in loaded.config.ext_pillar().iter().filter_map(Value::as_map).flatten() {
            let name = name.to_string();
            let own = self.cx.files().list("base", &format!("_pillar/{name}"));
            if OUTSIDE_SOURCES.contains(&&*name) || own.is_ok_and(|it| !it.files.is_empty()) {
                continue;
            }
            let source = format!("{}: the ext_pillar '{name}'", folder.join("master").display());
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
