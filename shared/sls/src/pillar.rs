//! Compiles one agent's pillar from the files that its top file gives it.

use std::collections::HashMap;

use pinch_config::key;
use pinch_value::{Map, Sort, Value, merge};

use crate::limits::{PILLAR_ERRORS, PILLAR_FILES, PILLAR_INCLUDE_DEPTH, PILLAR_KEY_PARTS};
use crate::render::{Error, Host, Template, render_source};
use crate::top::{Listed, Tree, load_sls, pillar_top};

/// The pillar of the agent with this id and the host's grains. The host's own pillar is what
/// templates see, and should be empty.
///
/// A file that fails is left out and named in a list under `_errors`. With
/// `pillar_safe_render_error` the reason is left out: see [`failure`].
pub fn compile(host: &dyn Host, tree: &Tree<'_>, id: &str, pillarenv: Option<&str>) -> Map {
    let mut compiler = Compiler {
        host,
        tree,
        id,
        open: Vec::new(),
        done: HashMap::new(),
        files: 0,
        errors: Vec::new(),
    };
    let isolated =
        key::pillar_source_merging_strategy.in_opts(host.opts()).as_str() == Some("none");
    let top = pillar_top(host, tree, pillarenv.or(isolated.then_some("base")));
    let listed = top.and_then(|top| top.listed(host, id)).unwrap_or_else(|reason| {
        compiler.failed("Rendering the pillar top file failed", "", &reason);
        Vec::new()
    });
    let mut pillar = Map::new();
    for Listed { saltenv, name, ignore_missing } in by_environment(listed, host.opts()) {
        for name in compiler.expand(&saltenv, &name) {
            let data = compiler.file(&saltenv, &name, &Map::new(), ignore_missing);
            compiler.merge(&mut pillar, data);
        }
    }
    if !compiler.errors.is_empty() {
        pillar.insert("_errors", compiler.errors);
    }
    pillar
}

/// The entry of `_errors` for something that failed.
///
/// The `reason` may quote a secret, this agent's or another's, so with `pillar_safe_render_error`
/// it goes neither to the agent nor to the log. The log gets `clue`, which must hold no pillar data.
pub fn failure(opts: &Map, id: &str, summary: &str, clue: &str, reason: &str) -> String {
    if !key::pillar_safe_render_error.in_opts(opts).truthy() {
        return format!("{summary}: {reason}");
    }
    let colon = if clue.is_empty() { "" } else { ": " };
    log::error!(
        "pillar of {id}: {summary}{colon}{clue}. `pinch-run pillar.show_pillar {id}` gives the reason"
    );
    format!("{summary}. Please see master log for details.")
}

/// Merges one source of pillar into those before it, by `pillar_source_merging_strategy`.
pub fn merge_source(opts: &Map, base: &mut Map, update: Map) {
    match key::pillar_source_merging_strategy.in_opts(opts).as_str() {
        Some("overwrite") => base.extend(update),
        Some("none") => merge(base, update, false),
        _ => merge(base, update, key::pillar_merge_lists.in_opts(opts).truthy()),
    }
}

/// Environments apply one after another: those of `env_order`, then the rest as they first appear.
fn by_environment(mut listed: Vec<Listed>, opts: &Map) -> Vec<Listed> {
    let configured = key::env_order.in_opts(opts).as_list().unwrap_or_default();
    let mut ranks = Map::new();
    for name in
        configured.iter().map(Value::to_string).chain(listed.iter().map(|it| it.saltenv.clone()))
    {
        if !ranks.contains(&name) {
            ranks.insert(name, ranks.len());
        }
    }
    listed.order_by_key(|it| ranks.get(&it.saltenv).and_then(Value::as_int).unwrap_or(0));
    listed
}

struct Compiler<'a> {
    host: &'a dyn Host,
    tree: &'a Tree<'a>,
    id: &'a str,
    /// The files whose includes are being followed, outermost first.
    open: Vec<String>,
    /// By environment, name and defaults. A template may make up a secret, so it runs once however
    /// often it is included.
    done: HashMap<Value, File>,
    files: usize,
    errors: Vec<String>,
}

/// A rendered file, before its includes are followed.
#[derive(Clone)]
struct File {
    data: Map,
    includes: Vec<Include>,
}

#[derive(Clone)]
struct Include {
    pattern: String,
    key: Option<String>,
    defaults: Map,
}

impl Include {
    /// Reads `name` or `{name: {key: .., defaults: ..}}` in the file at `path`.
    fn parse(item: &Value, path: &str) -> Result<Self, String> {
        let (name, options) = match item {
            Value::Map(map) if map.len() == 1 => map.iter().next().unwrap_or((item, item)),
            _ => (item, &Value::Null),
        };
        let (Value::Str(name), Value::Null | Value::Map(_)) = (name, options) else {
            return Err("an include is a name, with at most a mapping of key and defaults".into());
        };
        let mut include = Self { pattern: absolute(name, path)?, key: None, defaults: Map::new() };
        for (option, value) in options.as_map().into_iter().flatten() {
            match (option.as_str(), value) {
                (Some("key" | "defaults"), Value::Null) => {}
                (Some("key"), Value::Str(key)) if key.split(':').count() <= PILLAR_KEY_PARTS => {
                    include.key = Some(key.clone());
                }
                (Some("defaults"), Value::Map(defaults)) => include.defaults = defaults.clone(),
                _ => {
                    return Err(format!("the include of '{name}' has a bad or unknown '{option}'"));
                }
            }
        }
        Ok(include)
    }
}

/// Where an error is, without what it says.
pub fn place_of(error: &Error) -> String {
    match error.line {
        0 => format!("see {}", error.file),
        line => format!("see {}:{line}", error.file),
    }
}

/// One leading dot is the folder of the file at `path`, and each further one its parent.
pub(crate) fn absolute(name: &str, path: &str) -> Result<String, String> {
    let bare = name.trim_start_matches('.');
    let mut steps: Vec<&str> = if bare == name { Vec::new() } else { path.split('/').collect() };
    for _ in bare.len()..name.len() {
        steps.pop().ok_or_else(|| format!("the include of '{name}' leads above the root"))?;
    }
    steps.extend(bare.split('/').filter(|step| !step.is_empty()));
    Ok(steps.join("."))
}

impl Compiler<'_> {
    fn error(&mut self, message: String) {
        if self.errors.len() < PILLAR_ERRORS && !self.errors.contains(&message) {
            self.errors.push(message);
        }
    }

    fn failed(&mut self, summary: &str, clue: &str, reason: &str) {
        self.error(failure(self.host.opts(), self.id, summary, clue, reason));
    }

    fn merge(&self, base: &mut Map, update: Map) {
        merge_source(self.host.opts(), base, update);
    }

    /// A glob that matches nothing stays as it is, to be reported as missing.
    fn expand(&mut self, saltenv: &str, pattern: &str) -> Vec<String> {
        match self.tree.expand(saltenv, pattern) {
            Ok(names) if names.is_empty() => vec![pattern.into()],
            Ok(names) => names,
            Err(reason) => {
                self.failed(&format!("Listing the environment '{saltenv}' failed"), "", &reason);
                Vec::new()
            }
        }
    }

    /// A file's data with all that it includes.
    fn file(&mut self, saltenv: &str, name: &str, defaults: &Map, ignore_missing: bool) -> Map {
        self.files += 1;
        if self.files > PILLAR_FILES || self.open.len() > PILLAR_INCLUDE_DEPTH {
            self.error(format!(
                "The pillar merges more than {PILLAR_FILES} files, or includes them more than \
                 {PILLAR_INCLUDE_DEPTH} deep"
            ));
            return Map::new();
        }
        // A file that includes itself, however indirectly, already gives its data.
        if self.open.iter().any(|open| open == name) {
            return Map::new();
        }
        match self.rendered(saltenv, name, defaults) {
            Ok(Some(own)) => return self.with_includes(saltenv, name, own),
            Ok(None) if ignore_missing || !self.is_known(saltenv) => {}
            Ok(None) => self.error(format!(
                "Specified SLS '{name}' in environment '{saltenv}' is not available on the salt master"
            )),
            Err(error) => {
                let summary = format!("Rendering SLS '{name}' failed");
                self.failed(&summary, &place_of(&error), &error.to_string());
            }
        }
        Map::new()
    }

    /// A top file may be shared with masters that have more environments than this one.
    fn is_known(&self, saltenv: &str) -> bool {
        self.tree.environments.iter().any(|name| name == saltenv || name == "__env__")
    }

    fn rendered(&mut self, saltenv: &str, sls: &str, context: &Map) -> Result<Option<File>, Error> {
        let key = Value::List(vec![saltenv.into(), sls.into(), context.clone().into()]);
        if let Some(known) = self.done.get(&key) {
            return Ok(Some(known.clone()));
        }
        let loaded = load_sls(self.host, saltenv, sls).map_err(|why| Error::new(sls, 0, why))?;
        let Some((path, source)) = &loaded else { return Ok(None) };
        let template = Template { source, path, saltenv, sls, context };
        let rendered = render_source(self.host, template)?;
        let mut data = match rendered.value {
            Value::Map(data) => data,
            empty if !empty.truthy() => Map::new(),
            other => {
                let why = format!("it renders to {}, not a mapping", other.kind());
                return Err(Error::new(path, 0, why));
            }
        };
        let includes = match data.remove("include").unwrap_or_default() {
            Value::Null => Ok(Vec::new()),
            Value::List(items) => items.iter().map(|item| Include::parse(item, path)).collect(),
            other => Err(format!("include must be a list, not {}", other.kind())),
        };
        let place = rendered.places.of(&["include"]);
        let includes = includes.map_err(|why| Error::new(&place.file, place.line, why))?;
        let file = File { data, includes };
        self.done.insert(key, file.clone());
        Ok(Some(file))
    }

    fn with_includes(&mut self, saltenv: &str, name: &str, file: File) -> Map {
        let File { data: mut own, includes } = file;
        let includes_win = key::pillar_includes_override_sls.in_opts(self.host.opts()).truthy();
        let mut whole = if includes_win { std::mem::take(&mut own) } else { Map::new() };
        self.open.push(name.into());
        for Include { pattern, key, defaults } in includes {
            for name in self.expand(saltenv, &pattern) {
                let mut data = self.file(saltenv, &name, &defaults, false);
                if let Some(key) = key.as_ref().filter(|_| !data.is_empty()) {
                    data =
                        key.rsplit(':').fold(data, |inner, step| Map::from_iter([(step, inner)]));
                }
                self.merge(&mut whole, data);
            }
        }
        self.open.pop();
        self.merge(&mut whole, own);
        whole
    }
}
