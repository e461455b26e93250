//! Mail aliases: the `aliases` functions and the `alias` states.

use std::ops::Range;

use pinch_runtime::process::{Command, which};
use pinch_runtime::{Cx, Error, OneOrMany, Report, Result, functions, states};
use pinch_undo::{When, recording};
use pinch_value::{Map, Value, map};

use crate::text::{Save, TextFile};

functions! {
    /// Returns each alias with its target. The file is /etc/aliases, or the setting `aliases.file`.
    Volatile "aliases.list_aliases" fn list_aliases(cx) -> Map {
        Ok(Aliases::open(cx)?.entries.into_iter().map(|it| (it.name, it.target)).collect())
    }

    /// Returns an alias's target, or an empty string.
    Volatile "aliases.get_target" fn get_target(cx, alias: String) -> String {
        Ok(Aliases::open(cx)?.named(&alias).next().map(|it| it.target.clone()).unwrap_or_default())
    }

    /// Returns whether an alias has this target, or this list of them.
    Volatile "aliases.has_target" fn has_target(cx, alias: String, target: OneOrMany<String>) -> bool {
        Ok(Aliases::open(cx)?.has(&alias, Some(&joined(&alias, target)?)))
    }

    /// Sets an alias, as the state `alias.present` does.
    Durable "aliases.set_target" fn set_target(cx, alias: String, target: OneOrMany<String>) -> bool {
        Aliases::open(cx)?.set(cx, &alias, Some(&joined(&alias, target)?), false).map(|_| true)
    }

    /// Removes an alias.
    Durable "aliases.rm_alias" fn rm_alias(cx, alias: String) -> bool {
        Aliases::open(cx)?.set(cx, &alias, None, false).map(|_| true)
    }
}

states! {
    /// Makes sure that a mail alias has this target, or this list of them. After a change
    /// `newaliases` is run, if it is installed; if that fails, the change is taken back.
    "alias.present" fn present(step, name: String, target: OneOrMany<String>) {
        let target = joined(&name, target)?;
        Ok(match (Aliases::open(step)?.set(step, &name, Some(&target), step.test)?, step.test) {
            (false, _) => Report::unchanged(format!("Alias {name} already present")),
            (_, true) => Report::pending(format!("Alias {name} -> {target} is set to be added"), Map::new()),
            _ => Report::changed(format!("Set email alias {name} -> {target}"), map! { "alias" => name }),
        })
    }

    /// Makes sure that there is no such mail alias.
    "alias.absent" fn absent(step, name: String) {
        Ok(match (Aliases::open(step)?.set(step, &name, None, step.test)?, step.test) {
            (false, _) => Report::unchanged(format!("Alias {name} already absent")),
            (_, true) => Report::pending(format!("Alias {name} is set to be removed"), Map::new()),
            _ => Report::changed(format!("Removed alias {name}"), map! { "alias" => name }),
        })
    }
}

/// The text after the colon, if it and the name would be read back as they are.
fn joined(name: &str, targets: OneOrMany<String>) -> Result<String> {
    let target = targets.0.join(", ").trim().to_owned();
    let line = format!("{name}: {target}");
    match parse(&line).as_slice() {
        [only]
            if only.name == name
                && only.target == target
                && !target.is_empty()
                && !line.contains(['\n', '\r']) =>
        {
            Ok(target)
        }
        _ => Err(Error::invalid(format!("{line:?} is not one alias with a target"))),
    }
}

struct Entry {
    name: String,
    target: String,
    /// What follows the target on the first line, from the blank before its `#`.
    comment: String,
    /// Its lines' indexes: indented lines go on with the target.
    lines: Range<usize>,
}

/// Where a character first stands outside double quotes, and passes a test of what precedes it.
fn find_unquoted(text: &str, sought: char, fits: &dyn Fn(&str) -> bool) -> Option<usize> {
    let mut is_quoted = false;
    let mut places = text.char_indices().filter(|(_, c)| {
        is_quoted ^= *c == '"';
        *c == sought && !is_quoted
    });
    places.find(|(at, _)| fits(&text[..*at])).map(|(at, _)| at)
}

fn parse(text: &str) -> Vec<Entry> {
    let mut entries: Vec<Entry> = Vec::new();
    for (at, whole) in text.lines().enumerate() {
        let starts_word = |before: &str| before.is_empty() || before.ends_with([' ', '\t']);
        let line =
            whole[..find_unquoted(whole, '#', &starts_word).unwrap_or(whole.len())].trim_end();
        match (entries.last_mut(), find_unquoted(line, ':', &|_| true)) {
            (Some(last), _) if line.starts_with([' ', '\t']) => {
                last.target.extend([if last.target.is_empty() { "" } else { " " }, line.trim()]);
                last.lines.end = at + 1;
            }
            (_, Some(colon)) if colon > 0 => entries.push(Entry {
                name: line[..colon].trim().into(),
                target: line[colon + 1..].trim().into(),
                comment: whole[line.len()..].trim_end().into(),
                lines: at..at + 1,
            }),
            _ => {}
        }
    }
    entries
}

struct Aliases {
    file: TextFile,
    text: String,
    entries: Vec<Entry>,
}

impl Aliases {
    fn open(cx: &Cx) -> Result<Self> {
        let path = cx.config().map().get("aliases.file").and_then(Value::as_str);
        let file = TextFile::open(path.unwrap_or("/etc/aliases").as_ref())?;
        let text = file.text()?;
        Ok(Self { entries: parse(&text), file, text })
    }

    /// Mail servers take no notice of an alias's case.
    fn named(&self, name: &str) -> impl Iterator<Item = &Entry> {
        self.entries.iter().filter(move |entry| entry.name.eq_ignore_ascii_case(name))
    }

    fn has(&self, name: &str, target: Option<&str>) -> bool {
        self.named(name).map(|entry| entry.target.as_str()).eq(target)
    }

    /// Says whether there was anything to change.
    fn set(&self, cx: &Cx, name: &str, target: Option<&str>, test: bool) -> Result<bool> {
        if self.has(name, target) {
            return Ok(false);
        }
        let mut lines: Vec<String> = self.text.lines().map(|line| format!("{line}\n")).collect();
        for entry in self.named(name) {
            let is_own = |line: &&mut String| line.trim_start().starts_with(|c| c != '#');
            lines[entry.lines.clone()].iter_mut().filter(is_own).for_each(String::clear);
        }
        match (target, self.named(name).next()) {
            (Some(target), Some(old)) => {
                lines[old.lines.start] = format!("{}: {target}{}\n", old.name, old.comment);
            }
            (Some(target), None) => lines.push(format!("{name}: {target}\n")),
            (None, _) => {}
        }
        let how = Save { new_mode: Some(0o644), ..Save::unless(test) };
        self.file.save(&lines.concat(), &how)?;
        if let Some(program) = which(cx, "newaliases").filter(|_| !test) {
            let again = map! { "program" => vec![program.as_path()] };
            recording::inverse("newaliases", When::Afterwards, again)?;
        }
        // Otherwise the next run would report success, while mail still went to the old target.
        if let Some(program) = which(cx, "newaliases").filter(|_| !test)
            && let Err(error) = Command::new(cx, program).as_agent().checked()
        {
            TextFile::open(self.file.path())?.save(&self.text, &how)?;
            return Err(error);
        }
        Ok(true)
    }
}
