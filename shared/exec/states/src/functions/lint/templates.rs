//! Reads templates without rendering them, which also covers the branches that this device skips.

use pinch_jinja::{Reach, Use, Used};
use pinch_runtime::{Args, Error};
use pinch_sls::render::Host;
use pinch_value::Value;

use super::{File, Linter, Severity};

/// Grains that Salt has on Linux, and that pinch may lack on this device.
const SALTS_GRAINS: &str = "biosreleasedate biosvendor biosversion boardname cwd disks dns efi \
    efi-secure-boot fqdns gpus kernelparams locale_info lvm manufacturer mdadm num_gpus package \
    productname ps pythonexecutable pythonpath pythonversion saltpath selinux server_id \
    serialnumber ssds systemd systempath transactional uuid zfs_feature_flags zfs_support \
    zmqversion";

impl Linter<'_> {
    /// After the state files, so that what both import counts as having rendered.
    pub(super) fn managed_templates(&mut self) {
        for file in std::mem::take(&mut self.templates) {
            self.template(file, Severity::Error);
        }
    }

    /// Checks a template and those that it imports or includes.
    pub(super) fn template(&mut self, file: File, severity: Severity) {
        let mut waiting = vec![(file, severity)];
        while let Some(((saltenv, path), severity)) = waiting.pop() {
            if !self.seen.insert((saltenv.clone(), path.clone())) {
                continue;
            }
            // What is missing is reported where it is named, and what is no text where it is rendered.
            let Ok(Some(source)) = self.files.host.load(&saltenv, &path) else { continue };
            for Use { line, reach, what } in self.survey(&source, &path, severity) {
                let severity = if reach == Reach::NotHere { Severity::Note } else { severity };
                match what {
                    Used::File { path: other, is_required } => {
                        let is_sure =
                            is_required && reach == Reach::Always && severity == Severity::Error;
                        if is_sure && matches!(self.files.host.load(&saltenv, &other), Ok(None)) {
                            let missing = format_args!(
                                "{path}:{line}: the template '{other}' is not found in environment '{saltenv}'"
                            );
                            self.report(severity, missing);
                        }
                        waiting.push(((saltenv.clone(), other), severity))
                    }
                    what => self.used(&format!("{path}:{line}"), what, reach, severity),
                }
            }
        }
    }

    /// A reactor or orchestration file, whose functions and grains are the master's.
    pub(super) fn template_on_master(&mut self, (_, path): File, source: &str) {
        for Use { line, reach, what } in self.survey(source, &path, Severity::Error) {
            if matches!(what, Used::Foreign { .. }) && reach != Reach::NotHere {
                self.used(&format!("{path}:{line}"), what, reach, Severity::Error);
            }
        }
    }

    fn survey(&mut self, source: &str, path: &str, severity: Severity) -> Vec<Use> {
        let first_line = source.lines().next().unwrap_or_default();
        if path.ends_with(".sls") && first_line.starts_with("#!") && !first_line.contains("jinja") {
            return Vec::new();
        }
        pinch_jinja::survey(&self.files.host, source, path).unwrap_or_else(|error| {
            self.report(severity, error);
            Vec::new()
        })
    }

    fn used(&mut self, place: &str, what: Used, reach: Reach, severity: Severity) {
        match what {
            Used::Foreign { function, error } if !self.cx.has_function(&function) => {
                let error = self.cx.advise_bridge(Error::failed(error));
                self.report(severity, format_args!("{place}: {error}"));
            }
            Used::Function { name, arguments } => {
                let args = arguments.map(|(count, names)| Args {
                    positional: vec![Value::Null; count],
                    // The values are not known, and null would ask for nothing.
                    named: names.into_iter().map(|name| (name, "?")).collect(),
                });
                self.function(place, &name, args, severity);
            }
            Used::Grain { name, is_required } => {
                let name = name.split(':').next().unwrap_or_default();
                if self.cx.grains().contains(name) {
                } else if is_required && reach == Reach::Always && severity == Severity::Error {
                    self.report(
                        severity,
                        format_args!("{place}: this device has no grain '{name}'"),
                    );
                } else if SALTS_GRAINS.split_whitespace().any(|it| it == name) {
                    let finding = format_args!(
                        "{place}: Salt may have the grain '{name}', and pinch has none here"
                    );
                    self.report(Severity::Note, finding);
                }
            }
            _ => {}
        }
    }
}
