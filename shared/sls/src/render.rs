//! From a file's text to its data, through the renderers that its `#!` line names.

use std::sync::Arc;

use pinch_config::key;
pub use pinch_jinja::untrusted::Distrust;
use pinch_jinja::untrusted::{self, Checked};
pub use pinch_jinja::{
    Error, Host, Output, Place, Printed, Session, Template, render as render_template,
};
use pinch_value::{Map, Value, did_you_mean, json};
use pinch_yaml::Lines;

/// The pipeline of a file that names none, unless the `renderer` option names another.
const DEFAULT_PIPELINE: &str = "jinja|yaml";

const RENDERERS: [&str; 5] = ["jinja", "yaml", "json", "py", "gpg"];

#[derive(Debug)]
pub struct Rendered {
    /// Null for an empty file, and text if no renderer made data of it.
    pub value: Value,
    pub places: Places,
}

/// Where the parts of a rendered value were written.
#[derive(Debug)]
pub struct Places {
    file: Arc<str>,
    nodes: Lines,
    /// The source of each line of the text that was parsed.
    lines: Vec<Place>,
}

impl Places {
    fn new(file: &str, output: &Output, nodes: Lines) -> Self {
        Self { file: file.into(), nodes, lines: output.places() }
    }

    /// The place of the entry at a path of keys, or of as much of the path as exists. A key is also
    /// found in a list of mappings, which is how a state holds its arguments.
    pub fn of(&self, path: &[&str]) -> Place {
        let mut node = &self.nodes;
        for key in path {
            let mut items = (0..).map_while(|index| node.index(index));
            let found = node.get(key).or_else(|| items.find_map(|item| item.get(key)));
            match found.or_else(|| node.get_key(&Value::Int(key.parse().ok()?))) {
                Some(inner) => node = inner,
                None => break,
            }
        }
        self.line(node.line())
    }

    /// The places of the nodes within the rendered text; [`Self::line`] maps their lines back.
    pub fn nodes(&self) -> &Lines {
        &self.nodes
    }

    /// The source of a line of the rendered text. Line 0 is the file as a whole.
    pub fn line(&self, line: usize) -> Place {
        let found = line.checked_sub(1).and_then(|at| self.lines.get(at).or(self.lines.last()));
        found.cloned().unwrap_or_else(|| Place { file: self.file.clone(), line: 0 })
    }
}

/// Renders the file at `path` beneath the roots. `sls` is its dotted name, or empty for a top file.
pub fn render_sls(
    host: &dyn Host,
    saltenv: &str,
    sls: &str,
    path: &str,
    context: &Map,
) -> Result<Rendered, Error> {
    let source = host
        .load(saltenv, path)
        .and_then(|found| found.ok_or_else(|| format!("no such file in environment '{saltenv}'")))
        .map_err(|message| Error::new(path, 0, message))?;
    render_source(host, Template { source: &source, path, saltenv, sls, context })
}

pub fn render_source(host: &dyn Host, template: Template<'_>) -> Result<Rendered, Error> {
    let pipeline = key::renderer.in_opts(host.opts()).as_str().filter(|names| !names.is_empty());
    render_with_default(host, template, pipeline.unwrap_or(DEFAULT_PIPELINE))
}

/// As [`render_source`], with the pipeline for a file that has no `#!` line.
pub fn render_with_default(
    host: &dyn Host,
    template: Template<'_>,
    default: &str,
) -> Result<Rendered, Error> {
    let path = template.path;
    let source = template.source.trim_start_matches('\u{feff}');
    let mut stages = pipeline(shebang(source).unwrap_or(default));
    let decrypts_data = stages.pop_if(|last| *last == "gpg").is_some();
    let plaintext;
    let source = if stages.first() == Some(&"gpg") {
        stages.remove(0);
        plaintext = decrypt(host, source.into(), path)?.to_string();
        &plaintext
    } else {
        source
    };
    if let Some(problem) = unsupported(&stages) {
        if untrusted::is_on() {
            let why = "a master does not bridge it, since a device's grains could then add keys";
            return Err(Error::new(path, 1, format!("{problem}; {why}")));
        }
        let advice = || format!("{problem} (with salt_python set, Salt's own code is tried)");
        let bridged = host.bridged(&stages.join("|"), Template { source, ..template });
        let value = bridged.ok_or_else(|| Error::new(path, 1, advice()))?;
        let value = value.map_err(|why| Error::new(path, 0, why))?;
        let value = if decrypts_data { decrypt(host, value, path)? } else { value };
        let places = Places::new(path, &Output::verbatim(path, String::new()), Lines::default());
        return Ok(Rendered { value, places });
    }
    let output = match stages.first() {
        Some(&"jinja") => render_template(host, Template { source, ..template })?,
        _ => Output::verbatim(path, source.to_owned()),
    };
    let readers = stages.strip_prefix(&["jinja"]).unwrap_or(&stages);
    let checked = check_device_text(&output, readers.last().copied(), path)?;
    let (value, nodes) = match readers {
        [] => ((*output.to_text()).into(), Lines::default()),
        ["yaml"] => pinch_yaml::load_with_lines(&output.text)
            .map_err(|error| output.error(path, error.line, error.message))?,
        ["json"] => (load_json(&output, path)?, Lines::default()),
        _ => (run_python(host, &output.text, template)?, Lines::default()),
    };
    refuse_devices_include(&checked, &nodes, &output, &value, path)?;
    let value = if decrypts_data { decrypt(host, value, path)? } else { value };
    Ok(Rendered { value, places: Places::new(path, &output, nodes) })
}

/// The `gpg` renderer.
fn decrypt(host: &dyn Host, value: Value, path: &str) -> Result<Value, Error> {
    host.call("pillar.decrypt", vec![value], Map::new()).map_err(|why| Error::new(path, 0, why))
}

/// On the master, refuses output that a device's text has given a shape of its own.
pub fn check_device_text(
    output: &Output,
    reader: Option<&str>,
    path: &str,
) -> Result<Checked, Error> {
    match (reader, output.shadow.as_deref()) {
        (Some("py"), Some(shadow)) if untrusted::is_more_than_words(&output.text, shadow) => {
            Err(Error::new(path, 0, "a device's text is printed into Python code; read __grains__"))
        }
        (None | Some("py"), _) => Ok(Checked::default()),
        (_, shadow) => untrusted::check(&output.text, shadow)
            .map_err(|(line, reason)| output.error(path, line, reason)),
    }
}

/// A key may be a device's text, but not the one that brings in other files.
fn refuse_devices_include(
    checked: &Checked,
    nodes: &Lines,
    output: &Output,
    value: &Value,
    path: &str,
) -> Result<(), Error> {
    let entry = nodes.get("include");
    // JSON has no places, and an alias may stand for any scalar.
    let offset = entry.and_then(Lines::key_span).map(|span| span.start);
    let offset = offset.filter(|at| output.text.as_bytes().get(*at) != Some(&b'*'));
    if value.get("include").is_some() && checked.has_device_text("include", offset) {
        let message = "a device's text has made the key 'include'";
        return Err(output.error(path, entry.map_or(1, Lines::line), message.into()));
    }
    Ok(())
}

/// Why pinch itself cannot run a pipeline, from which `gpg` has been taken.
fn unsupported(stages: &[&str]) -> Option<String> {
    if let Some(unknown) = stages.iter().find(|stage| !RENDERERS.contains(stage)) {
        let hint = did_you_mean(unknown, RENDERERS);
        return Some(format!("the renderer '{unknown}' is not supported{hint}"));
    }
    let shape = "a pipeline is jinja, one of yaml, json and py, or both in that order, with gpg \
                 first or last";
    let rest = stages.strip_prefix(&["jinja"]).unwrap_or(stages);
    (!matches!(rest, [] | ["yaml" | "json" | "py"])).then(|| shape.into())
}

/// The pipeline that the first line names. `#!/bin/sh` is a script's own line.
fn shebang(source: &str) -> Option<&str> {
    source.lines().next()?.strip_prefix("#!").filter(|names| !names.starts_with('/'))
}

fn pipeline(names: &str) -> Vec<&str> {
    match names.trim() {
        "yaml_jinja" => vec!["jinja", "yaml"],
        "json_jinja" => vec!["jinja", "json"],
        names => names.split('|').map(str::trim).collect(),
    }
}

fn load_json(output: &Output, path: &str) -> Result<Value, Error> {
    let text = output.text.as_str();
    // The newline stays, so that lines keep their numbers.
    let text =
        &text[if text.starts_with("#!") { text.find('\n').unwrap_or(text.len()) } else { 0 }..];
    if text.trim().is_empty() {
        return Ok(Value::Null);
    }
    json::parse(text).map_err(|error| output.error(path, error.line, error.message))
}

fn run_python(host: &dyn Host, source: &str, template: Template<'_>) -> Result<Value, Error> {
    let mut context = template.context.clone();
    context.extend([("saltenv", template.saltenv), ("sls", template.sls)]);
    host.python(source, template.path, &context)
        .map_err(|message| Error::new(template.path, 0, message))
}
