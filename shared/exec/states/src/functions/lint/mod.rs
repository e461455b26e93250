//! `state.lint`, the migration report: what in a tree would not run here, before anything is applied.
//!
//! What the top file or the caller names is checked together, with its requisites. Any other file
//! is checked by itself, so that files which are never applied together do not conflict.

mod files;
mod settings;
mod states;
mod templates;

use std::collections::{BTreeMap, HashSet};
use std::fmt::Display;

use pinch_runtime::{Cx, Extra, Output, Result, functions};
use pinch_value::{Map, Sort, Value};

pub use self::settings::RETURNERS;
use super::options::{Options, split_names};
use super::session::Session;
use super::tree::Files;
use crate::run::COMPILE_FAILED;

functions! {
    /// Lists what would not run, each as `FILE:LINE: what`: renderers, template syntax, filters,
    /// functions, grains, states, arguments, sources, requisites, schedules, beacons and the master's
    /// settings. Advice
    /// starts with `note: `, and includes what would be bridged. It checks every state file and the
    /// templates they manage, or else `mods` and what they include. Files are rendered as for
    /// `state.show_sls`, and your own modules are synced, but no state is run. The return code is 0
    /// if there are only notes.
    Durable "state.lint" fn lint([cx, out], mods: Value = Value::Null, options: Extra) {
        lint_tree(cx, mods, options.0, out)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Severity {
    Error,
    Note,
}

/// An environment and a path in it.
type File = (String, String);

struct Linter<'a> {
    cx: &'a Cx,
    session: &'a Session<'a>,
    files: Files<'a>,
    found: BTreeMap<String, Severity>,
    /// The files that have been rendered or read as templates.
    seen: HashSet<File>,
    /// The templates that states name.
    templates: Vec<File>,
}

impl Linter<'_> {
    fn report(&mut self, severity: Severity, finding: impl Display) {
        let known = self.found.entry(finding.to_string()).or_insert(severity);
        *known = severity.min(*known);
    }
}

fn lint_tree(cx: &Cx, mods: Value, options: Map, out: &mut dyn Output) -> Result<()> {
    let options = Options::new(cx, options)?;
    let session = match Session::to_show(cx, &options) {
        Ok(session) => session,
        Err(refusal) => return refusal.write(out),
    };
    let (found, seen, templates) = Default::default();
    let mut linter =
        Linter { cx, session: &session, files: session.files(), found, seen, templates };
    let environments = match &options.saltenv {
        None if !mods.truthy() => cx.files().environments()?,
        _ => vec![options.environment().to_owned()],
    };
    cx.sync_custom(&environments)?;
    linter.settings();
    if mods.truthy() {
        let names = split_names(mods).iter().map(Value::to_string).collect();
        linter.together(&[(options.environment().into(), names)]);
        linter.managed_templates();
    } else {
        linter.whole_tree(&environments);
        linter.schedule_and_beacons();
    }
    for name in cx.take_bridged() {
        linter.report(Severity::Note, format_args!("'{name}' was bridged to render this tree"));
    }

    let mut found = Vec::from_iter(linter.found);
    found.order_by_key(|(finding, severity)| {
        let mut parts = finding.split(':');
        let file = parts.next().map(str::to_owned);
        (*severity, file, parts.next().and_then(|line| line.parse::<u32>().ok()))
    });
    let has_errors = found.iter().any(|(_, severity)| *severity == Severity::Error);
    out.set_retcode(if has_errors { COMPILE_FAILED } else { 0 });
    let lines = found.into_iter().map(|(finding, severity)| match severity {
        Severity::Error => finding,
        Severity::Note => format!("note: {finding}"),
    });
    Ok(out.value(lines.collect())?)
}
