//! Containers, their images and their networks, through Docker's command or else Podman's.

pub mod container;
pub mod image;
pub mod network;
mod options;

use pinch_runtime::{Cx, Doing, Result, Step, fail};
use pinch_system::check;
use pinch_system::tool::{self, Tool};
use pinch_value::Value;

fn program(cx: &Cx) -> &'static str {
    if !tool::exists(cx, "docker") && tool::exists(cx, "podman") { "podman" } else { "docker" }
}

fn engine(cx: &Cx, words: &[&str]) -> Tool {
    let mut tool = Tool::new(cx, program(cx));
    tool.args(words);
    tool
}

fn run(cx: &Cx, words: &[&str]) -> Result<()> {
    engine(cx, words).run().map(drop)
}

/// Describes a `container`, an `image` or a `network`, if it exists. In a test run, an earlier
/// state may bring the engine.
fn inspect(step: &Step, kind: &str, name: &str) -> Result<Option<Value>> {
    check::word(kind, name)?;
    if step.test && !tool::exists(step, program(step)) {
        return Ok(None);
    }
    let said = engine(step, &[kind, "inspect", name]).output()?;
    if said.code != 0 {
        // An engine that does not answer must not pass for one that lacks the thing.
        let signs = [&format!("no such {kind}"), "no such object", "not known", " not found"];
        if signs.iter().any(|sign| said.stderr.to_lowercase().contains(sign)) {
            return Ok(None);
        }
        fail!("cannot inspect {name}: {}", said.stderr.trim());
    }
    let all = pinch_value::json::parse(&said.stdout).doing("inspect", name)?;
    let found = all.as_list().and_then(<[_]>::first);
    // Both engines also take the start of an id, and a name such as `db` could be one.
    let is_named = |it: &&Value| {
        let own = it.get("Name").or(it.get("name")).and_then(Value::as_str);
        own.is_none_or(|own| own.trim_start_matches('/') == name) || name.len() >= 12
    };
    Ok(found.filter(is_named).cloned())
}

/// A field of a description, as text; empty if there is none.
fn field(about: &Value, path: &[&str]) -> String {
    let found = path.iter().try_fold(about, |value, key| value.get(key));
    found.map(|it| it.to_string().trim_start_matches("sha256:").into()).unwrap_or_default()
}
