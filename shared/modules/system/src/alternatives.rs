//! Debian's alternatives, through `update-alternatives`. It knows no `--`, so every operand is
//! checked.

use pinch_runtime::{Cx, Report, Result, fail, functions, states};
use pinch_undo::recording;
use pinch_value::{Map, map};

use crate::tool::{self, Tool};
use crate::{check, stanza};

functions! {
    /// Describes a link group.
    Volatile "alternatives.display" fn display(cx, name: String) -> String {
        update(cx, "--display", &name, None)
    }

    /// Returns a group's link, or False.
    Volatile "alternatives.show_link" fn show_link(cx, name: String) -> pinch_value::Value {
        Ok(Group::query(cx, &name)?.field_or_false("Link"))
    }

    /// Returns the path that a group's link leads to, or False.
    Volatile "alternatives.show_current" fn show_current(cx, name: String) -> pinch_value::Value {
        Ok(Group::query(cx, &name)?.field_or_false("Value"))
    }

    /// Returns whether a path is one of a group's alternatives.
    Volatile "alternatives.check_exists" fn check_exists(cx, name: String, path: String) -> bool {
        Ok(Group::query(cx, &name)?.priority(&path).is_some())
    }

    /// Returns whether a group's link leads to a path.
    Volatile "alternatives.check_installed" fn check_installed(
        cx, name: String, path: String,
    ) -> bool {
        Ok(Group::query(cx, &name)?.field("Value") == path)
    }

    /// Adds an alternative.
    Durable "alternatives.install" fn install(
        cx, name: String, link: String, path: String, priority: i64,
    ) -> String {
        add(cx, &name, &link, &path, priority)
    }

    /// Removes an alternative.
    Durable "alternatives.remove" fn remove(cx, name: String, path: String) -> String {
        update(cx, "--remove", &name, Some(&path))
    }

    /// Lets priority choose.
    Durable "alternatives.auto" fn auto(cx, name: String) -> String {
        update(cx, "--auto", &name, None)
    }

    /// Chooses an alternative.
    Durable "alternatives.set" fn set(cx, name: String, path: String) -> String {
        update(cx, "--set", &name, Some(&path))
    }
}

states! {
    /// Makes `path` an alternative for `link`, in the group `name`.
    "alternatives.install" fn install(
        step, name: String, link: String, path: String, priority: i64,
    ) {
        let group = Group::query(step, &name)?;
        if group.priority(&path) == Some(priority) && group.field("Link") == link {
            return Ok(Report::unchanged(format!(
                "Alternative {path} for {name} is already registered"
            )));
        }
        let what = format!("to path {path} with priority {priority}");
        if step.test {
            return Ok(Report::pending(
                format!("Alternative will be set for {name} {what}"),
                Map::new(),
            ));
        }
        add(step, &name, &link, &path, priority)?;
        let changes =
            map! { "name" => &name, "link" => link, "path" => path, "priority" => priority };
        Ok(Report::changed(format!("Alternative for {name} set {what}"), changes))
    }

    /// Removes an alternative.
    "alternatives.remove" fn remove(step, name: String, path: String) {
        if Group::query(step, &name)?.priority(&path).is_none() {
            return Ok(Report::unchanged(format!(
                "Alternative {path} for {name} is already absent"
            )));
        }
        if step.test {
            return Ok(Report::pending(
                format!("Alternative for {name} will be removed"),
                Map::new(),
            ));
        }
        update(step, "--remove", &name, Some(&path))?;
        Ok(Report::changed(format!("Alternative for {name} removed"), map! { "path" => path }))
    }

    /// Lets priority choose among a group's alternatives.
    "alternatives.auto" fn auto(step, name: String) {
        if Group::query(step, &name)?.field("Status") == "auto" {
            return Ok(Report::unchanged(format!("{name} already in auto mode")));
        }
        if step.test {
            return Ok(Report::pending(format!("{name} will be put in auto mode"), Map::new()));
        }
        let changes = map! { "result" => update(step, "--auto", &name, None)? };
        Ok(Report::changed(format!("{name} put in auto mode"), changes))
    }

    /// Chooses one of a group's alternatives.
    "alternatives.set" fn set(step, name: String, path: String) {
        let group = Group::query(step, &name)?;
        if group.field("Value") == path {
            return Ok(Report::unchanged(format!("Alternative for {name} already set to {path}")));
        }
        if step.test {
            return Ok(Report::pending(
                format!("Alternative for {name} will be set to path {path}"),
                Map::new(),
            ));
        }
        if group.priority(&path).is_none() {
            fail!("Alternative {path} for {name} doesn't exist");
        }
        update(step, "--set", &name, Some(&path))?;
        Ok(Report::changed(
            format!("Alternative for {name} set to path {path}"),
            map! { "path" => path },
        ))
    }
}

/// What `--query` says of a link group; nothing, if there is no such group.
struct Group(String);

impl Group {
    fn query(cx: &Cx, name: &str) -> Result<Self> {
        let args = ["--query", check::word("name", name)?];
        Ok(Self(Tool::new(cx, "update-alternatives").args(&args).answer()?.unwrap_or_default()))
    }

    fn field(&self, name: &str) -> &str {
        stanza::field(&self.0, name)
    }

    fn field_or_false(&self, name: &str) -> pinch_value::Value {
        if self.0.is_empty() { false.into() } else { self.field(name).into() }
    }

    fn priority(&self, path: &str) -> Option<i64> {
        let found =
            stanza::paragraphs(&self.0).find(|it| stanza::field(it, "Alternative") == path)?;
        stanza::field(found, "Priority").parse().ok()
    }
}

fn update(cx: &Cx, command: &str, name: &str, path: Option<&str>) -> Result<String> {
    let mut tool = Tool::new(cx, "update-alternatives");
    tool.args(&[command, check::word("name", name)?]);
    if let Some(path) = path {
        tool.arg(check::absolute("path", path)?);
    }
    if command != "--display" {
        log_inverse(cx, name, path.filter(|_| command == "--remove"))?;
    }
    Ok(tool.run()?.trim_end().into())
}

/// For a run that may be undone: the group's choice, and the alternative `path` as it is now. They
/// go back in the reverse order.
fn log_inverse(cx: &Cx, name: &str, path: Option<&str>) -> Result<()> {
    let what = format!("alternative {name} {}", path.unwrap_or_default());
    if !recording::wants(what.trim_end()) {
        return Ok(());
    }
    let group = Group::query(cx, name)?;
    let log = |what: &str, words: &[&str]| {
        tool::undo_by(cx, what, &[&["update-alternatives"], words].concat(), None)
    };
    let choice = format!("alternative {name}");
    match group.field("Status") {
        "" => log(&choice, &["--remove-all", name])?,
        "auto" => log(&choice, &["--auto", name])?,
        _ => log(&choice, &["--set", name, group.field("Value")])?,
    }
    let Some(path) = path.filter(|_| !group.0.is_empty()) else { return Ok(()) };
    match group.priority(path).map(|it| it.to_string()) {
        Some(priority) => log(&what, &["--install", group.field("Link"), name, path, &priority]),
        None => log(&what, &["--remove", name, path]),
    }
}

fn add(cx: &Cx, name: &str, link: &str, path: &str, priority: i64) -> Result<String> {
    let (link, path) = (check::absolute("link", link)?, check::absolute("path", path)?);
    let args = ["--install", link, check::word("name", name)?, path, &priority.to_string()];
    log_inverse(cx, name, Some(path))?;
    Ok(Tool::new(cx, "update-alternatives").args(&args).run()?.trim_end().into())
}
