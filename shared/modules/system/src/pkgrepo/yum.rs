//! dnf's repositories: sections of the files in `/etc/yum.repos.d`. Other lines stay as they are.

use std::ops::Range;
use std::path::PathBuf;

use pinch_runtime::{Cx, Doing, Report, Result, Step, fail};
use pinch_value::{Map, Value, map};

use super::shown;
use crate::pkg::Packages;
use crate::{check, machine};

const FOLDER: &str = "/etc/yum.repos.d";

/// A repository has one of these.
const LINKS: [&str; 3] = ["baseurl", "mirrorlist", "metalink"];

struct RepoFile {
    path: PathBuf,
    lines: Vec<String>,
}

fn heading(line: &str) -> Option<&str> {
    Some(line.strip_prefix('[')?.split_once(']')?.0)
}

fn is_remark(line: &str) -> bool {
    line.trim().is_empty() || line.trim_start().starts_with(['#', ';'])
}

impl RepoFile {
    fn all(cx: &Cx) -> Result<Vec<Self>> {
        let folder = machine::path(cx, FOLDER);
        let paths = machine::names_in(&folder).into_iter().filter(|it| it.ends_with(".repo"));
        paths.map(|name| Self::read(folder.join(name))).collect()
    }

    fn read(path: PathBuf) -> Result<Self> {
        Ok(Self { lines: machine::read_lines(&path)?, path })
    }

    fn holding(cx: &Cx, id: &str) -> Result<Option<Self>> {
        Ok(Self::all(cx)?.into_iter().find(|file| file.section(id).is_some()))
    }

    /// Without the comments at its end, which are about the next.
    fn section(&self, id: &str) -> Option<Range<usize>> {
        let start = self.lines.iter().position(|line| heading(line) == Some(id))?;
        let body =
            self.lines[start + 1..].iter().take_while(|line| heading(line).is_none()).count();
        let last = self.lines[start..=start + body].iter().rposition(|line| !is_remark(line))?;
        Some(start..start + last + 1)
    }

    /// Each option, with its value and its lines.
    fn options(&self, id: &str) -> Vec<(String, String, Range<usize>)> {
        let mut options: Vec<(String, String, Range<usize>)> = Vec::new();
        for at in self.section(id).unwrap_or_default().filter(|at| !is_remark(&self.lines[*at])) {
            let line = &self.lines[at];
            if let Some(last) = options.last_mut().filter(|_| line.starts_with([' ', '\t'])) {
                (last.1, last.2.end) = (format!("{} {}", last.1, line.trim()), at + 1);
            } else if let Some((key, value)) = line.split_once('=') {
                options.push((key.trim().into(), value.trim().into(), at..at + 1));
            }
        }
        options
    }

    fn describe(&self, id: &str) -> Map {
        let mut about: Map = self.options(id).into_iter().map(|it| (it.0, it.1)).collect();
        about.insert("file", self.path.as_path());
        about
    }

    /// Sets an option or, with no value, removes it.
    fn set(&mut self, id: &str, key: &str, value: &str) {
        let mut at = self.section(id).unwrap_or_default().end;
        for (_, _, lines) in self.options(id).into_iter().rev().filter(|it| it.0 == key) {
            at = lines.start;
            self.lines.drain(lines);
        }
        if !value.is_empty() {
            self.lines.insert(at, format!("{key}={value}"));
        }
    }
}

pub fn list(cx: &Cx) -> Result<Map> {
    let mut all = Map::new();
    for file in RepoFile::all(cx)? {
        all.extend(
            file.lines.iter().filter_map(|it| heading(it)).map(|id| (id, file.describe(id))),
        );
    }
    Ok(all)
}

fn spelled(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::Bool(flag) => u8::from(*flag).to_string(),
        Value::List(items) => items.iter().map(spelled).collect::<Vec<_>>().join(" "),
        other => machine::words(&other.to_string()).join(" "),
    }
}

/// Gives the repository `id` these options, and keeps its others.
pub fn converge(step: &Step, id: &str, mut wanted: Map, comments: &[String]) -> Result<Report> {
    check::word_without("a repository's name", id, "/[]#")?;
    let links: Vec<_> =
        LINKS.iter().filter(|it| wanted.get(it).is_some_and(Value::truthy)).collect();
    let (mut file, is_new) = match (RepoFile::holding(step, id)?, links.len()) {
        (Some(file), 0 | 1) => (file, false),
        (None, 1) => {
            (RepoFile::read(machine::path(step, FOLDER).join(format!("{id}.repo")))?, true)
        }
        _ => fail!("One and only one of {} can be used", LINKS.join(", ")),
    };
    wanted
        .extend(LINKS.iter().filter(|it| links.len() == 1 && *it != links[0]).map(|it| (*it, ())));
    if is_new {
        file.lines.push(format!("[{id}]"));
        file.set(id, "name", id);
    }
    let (before, mut changes) = (file.describe(id), Map::new());
    for (key, value) in &wanted {
        let (key, new) = (key.to_string(), spelled(value));
        let old = before.str(check::word_without("option", &key, "=[#;")?);
        // dnf takes a repository that does not say as enabled.
        let old = old.unwrap_or(if key == "enabled" && !is_new { "1" } else { "" });
        if machine::words(old).join(" ") != new {
            file.set(id, &key, check::line(&key, &new)?);
            let hidden = |it| if key.contains("password") { "(hidden)".into() } else { shown(it) };
            changes.insert(&key, map! { "old" => hidden(old), "new" => hidden(&new) });
        }
    }
    for comment in comments.iter().flat_map(|it| it.lines()) {
        let line = format!("# {}", comment.trim_start_matches('#').trim()).trim_end().to_owned();
        if !file.lines.contains(&line) {
            file.lines.insert(file.section(id).unwrap_or_default().end, line);
            changes.insert("comments", comments.to_vec());
        }
    }
    if changes.is_empty() {
        return Ok(Report::unchanged(format!("Package repo '{id}' already configured")));
    }
    let changes = if is_new {
        map! { "repo" => id }
    } else {
        changes
    };
    if step.test {
        return Ok(Report::pending(format!("Package repo '{id}' would be configured."), changes));
    }
    machine::write_lines(&file.path, &file.lines)?;
    Packages::new(step)?.repositories_changed(false)?;
    Ok(Report::changed(format!("Configured package repo '{id}'"), changes))
}

/// Returns whether it was there. A file goes with its last repository.
pub fn remove(cx: &Cx, id: &str, dry_run: bool) -> Result<bool> {
    let Some(mut file) = RepoFile::holding(cx, id)? else { return Ok(false) };
    while let Some(section) = file.section(id) {
        file.lines.drain(section);
    }
    match file.lines.iter().all(|line| is_remark(line)) {
        _ if dry_run => {}
        true => pinch_os::changes::remove_file(&file.path).doing("remove", file.path.display())?,
        false => machine::write_lines(&file.path, &file.lines)?,
    }
    Ok(true)
}
