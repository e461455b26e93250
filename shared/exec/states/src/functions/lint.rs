//! `state.lint`: everything in a tree that would not work here, before anything is applied.
//!
//! Each file is first checked by itself, so that files which are never applied together do not
//! conflict. Requisites are then checked where they mean something: in the highstate, or among the
//! files that were named.

use std::collections::{BTreeSet, HashSet};
use std::rc::Rc;

use pinch_roots::sls_names;
use pinch_runtime::{Cx, Extra, Output, Result, functions};
use pinch_sls::compile::{Chunk, Document, Faults, Gatherer, Tree, is_engine_argument, sls_paths};
use pinch_sls::render::Host;
use pinch_value::{Map, Sort, Value};

use super::options::Options;
use super::session::{Goal, Session};
use super::tree::Files;
use crate::builtin::module;
use crate::run::{self, COMPILE_FAILED};

functions! {
    /// Lists what is wrong or unsupported in the state tree, each as `FILE:LINE: what`: renderers,
    /// template syntax, filters, functions, states, arguments and requisites. It checks every SLS
    /// file and the templates they manage, or else `mods` and what they include. Files are rendered
    /// as for `state.show_sls`, and your own modules are synced, but no state is run. The return
    /// code is 1 if it finds anything.
    Durable "state.lint" fn lint([cx, out], mods: Value = Value::Null, options: Extra) {
        lint_tree(cx, mods, options.0, out)
    }
}

fn lint_tree(cx: &Cx, mods: Value, options: Map, out: &mut dyn Output) -> Result<()> {
    let options = Options::new(cx, options)?;
    let session = match Session::to_show(cx, &options) {
        Ok(session) => session,
        Err(refusal) => return refusal.write(out),
    };
    let (found, scanned) = Default::default();
    let mut linter = Linter { cx, session: &session, files: session.files(), found, scanned };
    let environments = match &options.saltenv {
        None if !mods.truthy() => cx.files().environments()?,
        _ => vec![options.environment().to_owned()],
    };
    cx.sync_custom(&environments)?;
    if mods.truthy() {
        linter.together(Goal::Files(mods));
    } else {
        environments.iter().for_each(|saltenv| linter.each_file(saltenv));
        linter.together(Goal::Top(None));
    }
    let mut found = Vec::from_iter(linter.found);
    found.order_by_key(|finding| {
        let mut parts = finding.split(':');
        (parts.next().map(str::to_owned), parts.next().and_then(|line| line.parse::<u32>().ok()))
    });
    out.set_retcode(if found.iter().all(|it| it.starts_with("note: ")) {
        0
    } else {
        COMPILE_FAILED
    });
    Ok(out.value(found.into())?)
}

struct Linter<'a> {
    cx: &'a Cx,
    session: &'a Session<'a>,
    files: Files<'a>,
    found: BTreeSet<String>,
    /// Environment and path.
    scanned: HashSet<(String, String)>,
}

impl Linter<'_> {
    fn keep(&mut self, faults: Faults) {
        for message in faults.into_messages() {
            // The cause is placed by itself, and so is found once however it is reached.
            let cause =
                message.strip_prefix("Rendering SLS '").and_then(|it| it.split_once("' failed: "));
            self.found.insert(cause.map_or(&*message, |(_, cause)| cause).to_owned());
        }
    }

    fn each_file(&mut self, saltenv: &str) {
        let mut paths = self.files.paths(saltenv).unwrap_or_else(|error| {
            self.found.insert(error);
            Vec::new()
        });
        for path in paths.iter().filter(|path| path.ends_with(".jinja") || path.ends_with(".j2")) {
            self.scan(saltenv, path);
        }
        let top = self.cx.config().state_top().trim_start_matches("salt://");
        // Folders such as `_modules` hold no states, and a dot in a path makes it no SLS name.
        paths
            .retain(|path| path != top && !path.starts_with('_') && path.matches('.').count() == 1);
        for sls in sls_names(&paths) {
            let mut faults = Faults::default();
            let mut tree = OneFile { files: &mut self.files, sls: &sls };
            let mut gatherer = Gatherer::new(&mut tree, false, &mut faults);
            gatherer.add(saltenv, &sls);
            let (chunks, _) = gatherer.finish().chunks(&mut faults);
            self.keep(faults);
            self.scan_sls(saltenv, &sls);
            chunks.iter().for_each(|chunk| self.chunk(chunk));
        }
    }

    fn together(&mut self, goal: Goal) {
        let (mut faults, mut doubts) = (Faults::default(), Faults::default());
        let mut high = match self.session.gather(goal, false, &mut faults) {
            Ok(high) => high,
            Err(error) => return self.found.extend([error.message]),
        };
        let is_whole = faults.is_empty();
        high.settle(&mut faults, &mut doubts);
        let mut unresolved = Faults::default();
        let plan = self.session.link(high, &mut unresolved);
        self.keep(faults);
        // Where a file did not render, its states are missing and their absence is no news.
        if is_whole {
            self.keep(doubts);
            self.keep(unresolved);
        }
        for chunk in plan.chunks() {
            self.scan_sls(environment(chunk), chunk.sls().unwrap_or_default());
            self.chunk(chunk);
        }
    }

    fn chunk(&mut self, chunk: &Chunk) {
        let findings = run::check_values(self.cx, chunk);
        self.found.extend(findings.errors);
        self.found.extend(findings.warnings.iter().map(|it| format!("note: {it}")));
        for (key, value) in &chunk.low {
            let key = key.to_string();
            let conditions =
                if matches!(&*key, "onlyif" | "unless") { chunk.items(&key) } else { &[] };
            let guards = conditions.iter().filter_map(|it| it.get("fun")?.as_str());
            for function in guards.chain(value.as_str().and_then(run::slot_function)) {
                self.function(function, chunk, Some(&key));
            }
        }
        if chunk.module == "module" {
            let is_own = |key: &Value| !key.as_str().is_some_and(is_engine_argument);
            let arguments: Map = chunk.low.iter().filter(|(key, _)| is_own(key)).collect();
            for function in module::functions(&chunk.name, &arguments) {
                self.function(function, chunk, Some(function));
            }
        }
        self.templates(chunk);
    }

    fn function(&mut self, name: &str, chunk: &Chunk, argument: Option<&str>) {
        if !self.cx.has_function(name) {
            let unavailable = self.cx.registry().unavailable(name);
            self.found.insert(format!("{}: {unavailable}", chunk.place(argument)));
        }
    }

    fn templates(&mut self, chunk: &Chunk) {
        match chunk.low.str("template") {
            Some("jinja") => {
                let sources = chunk.items("source").iter().filter_map(Value::as_str);
                for path in sources.filter_map(|source| source.strip_prefix("salt://")) {
                    self.scan(environment(chunk), path);
                }
            }
            Some(engine) if matches!(&*chunk.module, "file" | "cmd") && !engine.is_empty() => {
                let place = chunk.place(Some("template"));
                self.found
                    .insert(format!("{place}: the template engine '{engine}' is not supported"));
            }
            _ => {}
        }
    }

    fn scan_sls(&mut self, saltenv: &str, sls: &str) {
        sls_paths(sls).iter().for_each(|path| self.scan(saltenv, path));
    }

    /// Reads a template without rendering it, which also covers branches that this device skips.
    fn scan(&mut self, saltenv: &str, path: &str) {
        if !self.scanned.insert((saltenv.into(), path.into())) {
            return;
        }
        // A source that is missing, or is no text, is for the state itself to report.
        let Ok(Some(source)) = self.files.host.load(saltenv, path) else { return };
        if path.ends_with(".sls") && !uses_jinja(&source) {
            return;
        }
        let unsupported = pinch_jinja::unsupported(&self.files.host, &source, path);
        self.found.extend(unsupported.iter().map(ToString::to_string));
    }
}

fn uses_jinja(sls: &str) -> bool {
    let first_line = sls.lines().next().unwrap_or_default();
    !first_line.starts_with("#!") || first_line.contains("jinja")
}

fn environment(chunk: &Chunk) -> &str {
    chunk.low.str("__env__").unwrap_or("base")
}

/// A tree in which one SLS has its contents and all the others are empty.
struct OneFile<'a, 'b> {
    files: &'a mut Files<'b>,
    sls: &'a str,
}

impl Tree for OneFile<'_, '_> {
    fn list(&mut self, saltenv: &str) -> Result<Vec<String>, String> {
        self.files.list(saltenv)
    }

    fn render(
        &mut self,
        saltenv: &str,
        sls: &str,
        path: &str,
        context: &Map,
    ) -> Result<Option<Document>, String> {
        if sls == self.sls {
            return self.files.render(saltenv, sls, path, context);
        }
        let empty = |_| Document { value: Value::Null, locate: Rc::new(|_| String::new()) };
        Ok(self.files.host.load(saltenv, path)?.map(empty))
    }
}
