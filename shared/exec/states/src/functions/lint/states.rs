//! Checks one state: its arguments, the functions that it calls and the files that it reads.

use pinch_runtime::{Args, Bound, Callable, ErrorKind, Step};
use pinch_sls::compile::{Chunk, is_engine_argument};
use pinch_value::{Map, Value};

use super::{Linter, Severity};
use crate::builtin::module;
use crate::run;

/// A state with one of these may never need its source.
const CONDITIONS: [&str; 6] = ["creates", "onchanges", "onfail", "onlyif", "prereq", "unless"];

fn own_arguments(chunk: &Chunk) -> Map {
    chunk.low.iter().filter(|(key, _)| !key.as_str().is_some_and(is_engine_argument)).collect()
}

impl Linter<'_> {
    /// `is_applied` if it is in this device's highstate, or was asked for.
    pub(super) fn chunk(&mut self, chunk: &Chunk, is_applied: bool) {
        // Warnings from rendering are dropped. Reading the template finds them again, with their
        // lines.
        self.cx.take_warnings();
        let findings = run::check_values(self.cx, chunk);
        findings.errors.iter().for_each(|error| self.report(Severity::Error, error));
        findings.warnings.iter().for_each(|warning| self.report(Severity::Note, warning));
        for (key, value) in &chunk.low {
            let key = key.to_string();
            let conditions =
                if matches!(&*key, "onlyif" | "unless") { chunk.items(&key) } else { &[] };
            let guards =
                conditions.iter().filter_map(|it| run::guard_call(it.as_map()?.clone()).ok());
            for (function, args) in guards {
                self.function(&chunk.place(Some(&key)), &function, Some(args), Severity::Error);
            }
            let is_command = matches!(&*key, "onlyif" | "unless" | "check_cmd")
                || key == "name" && chunk.module == "cmd";
            if is_command && value.to_string().contains("salt-call ") {
                let place = chunk.place(Some(&key));
                let advice = "once Salt is gone, salt-call needs the package pinch-salt-names";
                self.report(Severity::Note, format_args!("{place}: {advice}"));
            }
            if let Some(function) = value.as_str().and_then(run::slot_function) {
                self.function(&chunk.place(Some(&key)), function, None, Severity::Error);
            }
        }
        if matches!(&*chunk.module, "schedule" | "beacon")
            && chunk.function == "present"
            && findings.errors.is_empty()
        {
            self.automation(chunk);
        }
        if chunk.module == "loop" && chunk.function == "until_no_eval" {
            self.function(&chunk.place(None), &chunk.name, None, Severity::Error);
        }
        if chunk.module == "module" {
            match module::calls(self.cx, &chunk.low, &chunk.name, own_arguments(chunk)) {
                Ok(calls) => calls.into_iter().for_each(|(key, args)| {
                    let place = chunk.place(Some(&key));
                    self.function(&place, module::function_of(&key), Some(args), Severity::Error);
                }),
                Err(error) => {
                    self.report(Severity::Error, format_args!("{}: {error}", chunk.place(None)))
                }
            }
        }
        for warning in self.cx.take_warnings() {
            self.report(Severity::Note, format_args!("{}: {warning}", chunk.place(None)));
        }
        self.sources(chunk, is_applied);
    }

    /// These states take any argument, and only a test run of them checks it. That touches nothing.
    fn automation(&mut self, chunk: &Chunk) {
        let (cx, place) = (self.cx, chunk.place(None));
        let step =
            Step { cx, id: &chunk.id, sls: "", saltenv: "base", test: true, low: &chunk.low };
        let args = Args { positional: vec![(&*chunk.name).into()], named: own_arguments(chunk) };
        if let Err(error) = step.run_state(&format!("{}.present", chunk.module), args) {
            self.report(Severity::Error, format_args!("{place}: {error}"));
        } else if let Some(name) = chunk.low.str("function").filter(|_| chunk.module == "schedule")
        {
            self.function(&place, name, None, Severity::Error);
        }
    }

    /// Checks that a function exists and, if they are known, that it takes the arguments.
    pub(super) fn function(
        &mut self,
        place: &str,
        name: &str,
        args: Option<Args>,
        severity: Severity,
    ) {
        let (cx, registry) = (self.cx, self.cx.registry());
        if registry.custom().is_some_and(|it| it.defines(cx, Callable::Function, name) == Ok(true))
        {
            return;
        }
        let (problem, may_bridge) = match (registry.function(name), args) {
            (None, _) => (None, true),
            (Some(_), None) => return,
            (Some(function), Some(Args { positional, named: given })) => {
                let checked = function.admit(cx, &given, false).and_then(|(named, warnings)| {
                    for warning in warnings {
                        self.report(Severity::Note, format_args!("{place}: {warning}"));
                    }
                    Bound::new(function.declaration.params, Args { positional, named })
                });
                let Err(error) = checked else { return };
                (Some(format!("{name}: {error}")), function.falls_short(&given))
            }
        };
        let bridge = cx.bridge().filter(|_| may_bridge);
        let (severity, finding) = match bridge.map(|it| it.loads(cx, Callable::Function, name)) {
            Some(Ok(())) => (Severity::Note, format!("{name} would be bridged")),
            Some(Err(why)) if why.kind != ErrorKind::Unavailable && problem.is_none() => {
                let is_declared = bridge.is_some_and(|it| {
                    it.declared(cx, Callable::Function, name).is_ok_and(|it| !it.is_empty())
                });
                let severity = if is_declared { Severity::Note } else { severity };
                (severity, format!("{name} needs the bridge, but for now {why}"))
            }
            _ => (severity, problem.unwrap_or_else(|| cx.unavailable(name).into_message())),
        };
        self.report(severity, format_args!("{place}: {finding}"));
    }

    /// Finds what a built-in state reads from `salt://`, and keeps the templates for later.
    fn sources(&mut self, chunk: &Chunk, is_applied: bool) {
        let state = self.cx.registry().state(&format!("{}.{}", chunk.module, chunk.function));
        let Some(state) = state.filter(|it| it.declares("source") && chunk.function != "absent")
        else {
            return;
        };
        let by_default =
            |it: pinch_runtime::Param| it.name == "template" && it.default.contains("jinja");
        let is_template = match chunk.low.get("template") {
            Some(engine) => engine.as_str() == Some("jinja"),
            None => state.declaration.params.iter().any(by_default),
        };
        let saltenv = ["saltenv", "env", "__env__"].into_iter().find_map(|key| chunk.low.str(key));
        let saltenv = saltenv.unwrap_or("base");
        let named = [Value::from(chunk.name.split(' ').next())];
        let choices = match chunk.items("source") {
            [] if chunk.function.ends_with("script") => &named,
            choices => choices,
        };
        // Of `source` the first that exists is used, and of `sources` each.
        for choices in [choices].into_iter().chain(chunk.items("sources").chunks(1)) {
            let urls = choices.iter().map(|it| it.as_str()?.strip_prefix("salt://"));
            let mut found = urls.map(|url| url.map(|url| self.beneath(url, saltenv)));
            match found.find(|files| files.as_ref().is_none_or(|files| files.is_some())) {
                Some(Some(Some(files))) if is_template => self.templates.extend(files),
                None if !choices.is_empty() => {
                    let is_sure = is_applied
                        && !chunk.function.starts_with("wait")
                        && !CONDITIONS.iter().any(|key| chunk.low.contains(key));
                    let (place, source) = (chunk.place(Some("source")), &choices[0]);
                    let severity = if is_sure { Severity::Error } else { Severity::Note };
                    self.report(severity, format_args!("{place}: {source} is not in '{saltenv}'"));
                }
                _ => {}
            }
        }
    }

    /// The file at a path, or those in the folder there; `None` if there is neither.
    fn beneath(&self, url: &str, saltenv: &str) -> Option<Vec<super::File>> {
        let (path, saltenv) = url.split_once("?saltenv=").unwrap_or((url, saltenv));
        let (files, path) = (self.cx.files(), path.trim_matches('/'));
        let paths = match files.info(&format!("salt://{path}"), saltenv) {
            Ok(Some(_)) => vec![path.into()],
            _ => {
                let listing = files.list(saltenv, &format!("{path}/")).ok()?;
                let is_there = !listing.files.is_empty() || !listing.folders.is_empty();
                is_there.then_some(listing.files)?
            }
        };
        Some(paths.into_iter().map(|path| (saltenv.into(), path)).collect())
    }
}
