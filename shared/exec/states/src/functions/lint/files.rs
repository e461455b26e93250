//! Renders a tree's state files, and tells them from the other `.sls` files that repositories hold.

use std::rc::Rc;

use pinch_jinja::ErrorKind;
use pinch_roots::sls_names;
use pinch_runtime::Cx;
use pinch_sls::compile::{Document, Fault, Faults, Gatherer, High, RenderError, Tree, sls_paths};
use pinch_sls::render::Host;
use pinch_value::{Map, Value};

use super::{File, Files, Linter, Severity};

/// Folders whose files are not applied to devices, unless something that is applied names them.
const OTHER_FOLDERS: [&str; 5] = ["pillar", "pillars", "pillar.d", "test", "tests"];

/// How a reaction or a stage of an orchestration opens.
const ON_MASTER: &str = "local. runner. wheel. caller. salt.state: salt.function: salt.runner: \
    salt.wheel: salt.wait_for_event: salt.parallel_runners:";

impl Linter<'_> {
    pub(super) fn whole_tree(&mut self, environments: &[String]) {
        let wanted = self.files.top(None).unwrap_or_else(|error| {
            self.report(Severity::Error, error);
            Vec::new()
        });
        self.together(&wanted);
        let mut loose = Vec::new();
        for saltenv in environments {
            let mut paths = self.files.paths(saltenv).unwrap_or_else(|error| {
                self.report(Severity::Error, error);
                Vec::new()
            });
            let top = self.cx.config().state_top().trim_start_matches("salt://");
            paths.retain(|path| path != top && may_be_applied(path));
            let is_jinja = |path: &&String| path.ends_with(".jinja") || path.ends_with(".j2");
            loose.extend(paths.iter().filter(is_jinja).map(|path| (saltenv.clone(), path.clone())));
            // A dot in a path makes it no SLS name.
            paths.retain(|path| path.matches('.').count() == 1);
            sls_names(&paths).iter().for_each(|sls| self.alone(saltenv, sls, !wanted.is_empty()));
        }
        self.managed_templates();
        loose.into_iter().for_each(|file| self.template(file, Severity::Note));
    }

    /// Checks the SLS names of each environment as one run.
    pub(super) fn together(&mut self, wanted: &[(String, Vec<String>)]) {
        let (mut faults, mut doubts, mut unresolved) = Default::default();
        let mut high = self.gather(wanted, None, &mut faults);
        let is_whole = faults.is_empty();
        high.settle(&mut faults, &mut doubts);
        let plan = self.session.link(high, &mut unresolved);
        self.keep(faults, false);
        // Where a file did not render, its states are missing and their absence is no news.
        if is_whole {
            doubts.into_messages().iter().for_each(|doubt| self.report(Severity::Note, doubt));
            self.keep(unresolved, false);
        }
        plan.chunks().iter().for_each(|chunk| self.chunk(chunk, true));
    }

    /// Checks a file that this device's highstate, if it has one, does not reach.
    fn alone(&mut self, saltenv: &str, sls: &str, has_highstate: bool) {
        let load = |path: String| Some((self.files.host.load(saltenv, &path).ok()??, path));
        if let Some((source, path)) = sls_paths(sls).into_iter().find_map(load) {
            let file = (saltenv.to_owned(), path);
            if self.seen.contains(&file) {
                return;
            } else if runs_on_master(&source) {
                return self.template_on_master(file, &source);
            }
        }
        let mut faults = Faults::default();
        let high = self.gather(&[(saltenv.into(), vec![sls.into()])], Some(sls), &mut faults);
        let (chunks, _) = high.chunks(&mut faults);
        self.keep(faults, has_highstate);
        chunks.iter().for_each(|chunk| self.chunk(chunk, false));
    }

    fn gather(
        &mut self,
        wanted: &[(String, Vec<String>)],
        only: Option<&str>,
        faults: &mut Faults,
    ) -> High {
        let mut tree = Watched { cx: self.cx, files: &mut self.files, only, rendered: Vec::new() };
        let mut gatherer = Gatherer::new(&mut tree, self.cx.config().state_auto_order(), faults);
        for (saltenv, names) in wanted {
            names.iter().for_each(|name| gatherer.add(saltenv, name));
        }
        let mut high = gatherer.finish();
        high.exclude(self.session.options.exclude.iter().cloned());
        for (file, severity) in tree.rendered {
            self.template(file, severity);
        }
        high
    }

    /// A file for other devices may well want grains or pillar that this one lacks.
    fn keep(&mut self, faults: Faults, is_for_others: bool) {
        for Fault { kind, cause, .. } in faults.into_vec() {
            // A missing function is undefined too, but reading the template has found it already.
            if is_for_others && kind == ErrorKind::Undefined && !self.found.contains_key(&cause) {
                self.report(
                    Severity::Note,
                    format_args!("{cause}; check it on a device that it is for"),
                );
            } else {
                self.report(Severity::Error, cause);
            }
        }
    }
}

fn may_be_applied(path: &str) -> bool {
    let (folders, name) = path.rsplit_once('/').unwrap_or(("", path));
    // Folders such as `_modules` hold no states.
    !path.starts_with('_')
        && name != "top.sls"
        && !folders.split('/').any(|it| OTHER_FOLDERS.contains(&it))
}

fn runs_on_master(source: &str) -> bool {
    let keys = source.lines().filter(|line| line.starts_with(' ')).map(str::trim);
    keys.filter(|line| line.contains(':'))
        .any(|key| ON_MASTER.split(' ').any(|it| key.starts_with(it)))
}

/// Whether any ID holds what looks like a state. Pillar and defaults hold none.
fn has_states(cx: &Cx, data: &Map) -> bool {
    let is_dotted = |key: &str| {
        let is_name =
            |it: &str| it.starts_with(char::is_lowercase) && !it.contains(['.', ' ', '/', '-']);
        key.split_once('.').is_some_and(|(module, function)| is_name(module) && is_name(function))
    };
    let is_state = |(key, items): (&Value, &Value)| {
        let function = items.as_list().and_then(|it| it.iter().find_map(Value::as_str));
        match function {
            Some(function) => cx.registry().state(&format!("{key}.{function}")).is_some(),
            None => {
                key.as_str().is_some_and(is_dotted)
                    && (items.is_null() || items.as_list().is_some())
            }
        }
    };
    data.iter().any(|(id, body)| match body {
        _ if matches!(id.as_str(), Some("include" | "extend")) => true,
        Value::Str(short) => is_dotted(short),
        Value::Map(body) => body.iter().any(is_state),
        _ => false,
    })
}

/// A tree that notes what it renders. With `only`, all other files are empty.
struct Watched<'a, 'b> {
    cx: &'a Cx,
    files: &'a mut Files<'b>,
    only: Option<&'a str>,
    /// What is amiss in a file that rendered lies in branches that this device does not take.
    rendered: Vec<(File, Severity)>,
}

impl Tree for Watched<'_, '_> {
    fn list(&mut self, saltenv: &str) -> Result<Vec<String>, String> {
        self.files.list(saltenv)
    }

    fn render(
        &mut self,
        saltenv: &str,
        sls: &str,
        path: &str,
        context: &Map,
    ) -> Result<Option<Document>, RenderError> {
        let empty = || Document { value: Value::Null, locate: Rc::new(|_| String::new()) };
        if self.only.is_some_and(|only| only != sls) {
            let source = self.files.host.load(saltenv, path).map_err(RenderError::Unreadable)?;
            return Ok(source.map(|_| empty()));
        }
        let rendered = self.files.render(saltenv, sls, path, context);
        let severity = if rendered.is_ok() { Severity::Note } else { Severity::Error };
        self.rendered.push(((saltenv.into(), path.into()), severity));
        let is_data = |it: &Document| it.value.as_map().is_some_and(|it| !has_states(self.cx, it));
        Ok(rendered?.map(|it| if self.only.is_some() && is_data(&it) { empty() } else { it }))
    }
}
