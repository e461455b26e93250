//! Finds a rule's files, and renders one for an event.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use pinch_pattern::{glob, has_wildcards};
use pinch_runtime::Cx;
use pinch_runtime::files::{read_whole, text_of};
use pinch_sls::render::{Distrust, Host, Session, Template, render_source, render_template};
use pinch_states::render::CxHost;
use pinch_value::{Map, Value};

use super::holes::Holes;
use super::{Reaction, reaction};

/// A template with none of these words parses no text and loads no other template. For it, the
/// costly tracking of text that came from a device is left off.
const LOADING_WORDS: [&str; 5] = ["load", "import", "include", "extends", "slsutil"];

pub(super) struct Source {
    /// Beneath the roots, or absolute.
    path: String,
    saltenv: String,
    text: Result<String, String>,
}

impl Source {
    /// `file` is a `salt://` URL, or an absolute path whose last part may be a glob.
    pub fn find(cx: &Cx, file: &str) -> Result<Vec<Self>, String> {
        let source = |path: &str, saltenv: &str, read: pinch_runtime::Result<Vec<u8>>| {
            let text =
                read.and_then(|bytes| text_of(bytes, path)).map_err(|error| error.into_message());
            Self { path: path.into(), saltenv: saltenv.into(), text }
        };
        if let Some(url) = file.strip_prefix("salt://") {
            let (path, saltenv) = url.split_once("?saltenv=").unwrap_or((url, "base"));
            return Ok(vec![source(path, saltenv, cx.files().read(file, saltenv))]);
        }
        let read = |path: &String| source(path, "base", read_whole(Path::new(path), path));
        Ok(expand(file)?.iter().map(read).collect())
    }

    pub fn react(&self, host: &Tracing, context: &Map) -> Vec<Reaction> {
        // Holes guard the file itself. This guards the YAML that its template loads.
        let loads = |text: &String| LOADING_WORDS.iter().any(|word| text.contains(word));
        let _distrust = self.text.as_ref().is_ok_and(loads).then(|| Distrust::of(context));
        let reactions = self.render(host, context);
        let reactions =
            reactions.and_then(|(tree, holes)| reaction::read(&self.path, tree, &holes));
        reactions.unwrap_or_else(|reason| vec![Reaction::fault(&self.path, reason)])
    }

    fn render(&self, host: &Tracing, context: &Map) -> Result<(Value, Holes), String> {
        let (path, saltenv) = (self.path.as_str(), self.saltenv.as_str());
        let source = self.text.as_ref()?;
        let template = Template { source, path, saltenv, sls: "reactor", context };
        let pipeline = source.lines().next().and_then(|line| line.strip_prefix("#!"));
        match pipeline.unwrap_or("jinja|yaml").replace(char::is_whitespace, "").as_str() {
            "jinja|yaml" | "jinja|json" | "yaml_jinja" | "json_jinja" => {
                let output = render_template(host, template).map_err(|error| error.to_string())?;
                Holes::parse(path, &output)
            }
            // These put no event data into text that is then parsed.
            "yaml" | "json" | "py" => {
                let rendered = render_source(host, template).map_err(|error| error.to_string())?;
                Ok((rendered.value, Holes::default()))
            }
            other => Err(format!(
                "{path}:1: a reactor file is rendered by jinja|yaml, jinja|json, yaml, json or py, \
                 not by {other}"
            )),
        }
    }
}

fn expand(file: &str) -> Result<Vec<String>, String> {
    let Some((folder, pattern)) = file.rsplit_once('/').filter(|(_, last)| has_wildcards(last))
    else {
        return Ok(vec![file.into()]);
    };
    let entries = fs::read_dir(format!("{folder}/"));
    let entries = entries.map_err(|error| format!("cannot read {folder}: {error}"))?;
    let names = entries.flatten().flat_map(|entry| entry.file_name().into_string());
    let names = names.filter(|name| !name.starts_with('.') && glob(pattern, name));
    let mut paths: Vec<_> = names.map(|name| format!("{folder}/{name}")).collect();
    paths.sort_unstable();
    if paths.is_empty() { Err(format!("no file matches {file}")) } else { Ok(paths) }
}

/// The usual host, with output that says what each printed value was.
pub(super) struct Tracing(CxHost);

impl Tracing {
    pub fn new(cx: &Cx) -> Self {
        Self(CxHost::new(cx))
    }
}

impl Host for Tracing {
    fn traces_output(&self) -> bool {
        true
    }

    fn load(&self, saltenv: &str, path: &str) -> Result<Option<String>, String> {
        self.0.load(saltenv, path)
    }

    fn call(&self, function: &str, positional: Vec<Value>, named: Map) -> Result<Value, String> {
        self.0.call(function, positional, named)
    }

    fn has_function(&self, function: &str) -> bool {
        self.0.has_function(function)
    }

    fn unavailable(&self, function: &str) -> String {
        self.0.unavailable(function)
    }

    fn grains(&self) -> Arc<Map> {
        self.0.grains()
    }

    fn pillar(&self) -> Result<Arc<Map>, String> {
        self.0.pillar()
    }

    fn opts(&self) -> &Map {
        self.0.opts()
    }

    fn session(&self) -> Option<&Session> {
        self.0.session()
    }

    fn python(&self, source: &str, path: &str, context: &Map) -> Result<Value, String> {
        self.0.python(source, path, context)
    }
}
