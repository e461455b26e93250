//! Where the managed system is, and how its text files are read and rewritten.

use std::fs;
use std::path::{Path, PathBuf};

use pinch_files::text::{Save, TextFile};
use pinch_runtime::{Cx, Doing, Result};
use pinch_value::{Map, Sort, Value};

#[derive(Default)]
struct Root(Option<PathBuf>);

/// Makes the rest of this job find system files and tools beneath `root` alone, which is how
/// mock systems are tested.
pub fn confine(cx: &Cx, root: &Path) {
    cx.with(|known: &mut Root| known.0 = Some(root.into()));
}

pub fn root(cx: &Cx) -> Option<PathBuf> {
    cx.with(|known: &mut Root| known.0.clone())
}

/// Where an absolute path of the managed system is.
pub fn path(cx: &Cx, absolute: &str) -> PathBuf {
    root(cx).map_or_else(|| absolute.into(), |root| root.join(absolute.trim_start_matches('/')))
}

pub fn has(cx: &Cx, absolute: &str) -> bool {
    path(cx, absolute).exists()
}

pub fn runs_systemd(cx: &Cx) -> bool {
    has(cx, "/run/systemd/system")
}

/// A file's text; empty if it is missing.
pub fn read(path: &Path) -> Result<String> {
    TextFile::open(path)?.text()
}

pub fn read_lines(path: &Path) -> Result<Vec<String>> {
    Ok(lines(&read(path)?))
}

/// Replaces a file atomically, keeping its owner and mode. A new one is readable by all.
pub fn write(path: &Path, text: &str) -> Result<()> {
    if let Some(folder) = path.parent() {
        pinch_os::changes::create_dir_all(folder).doing("create", folder.display())?;
    }
    let how = Save { new_mode: Some(0o644), ..Save::default() };
    TextFile::open(path)?.save(text, &how).map(drop)
}

pub fn write_lines(path: &Path, lines: &[String]) -> Result<()> {
    write(path, &join_lines(lines))
}

/// Puts `line` in the place of the first line that `is_old` picks, or else at the end, and drops
/// the others that it picks. Returns whether anything changed.
pub fn set_line(
    lines: &mut Vec<String>,
    is_old: &dyn Fn(&str) -> bool,
    line: Option<String>,
) -> bool {
    let old = std::mem::take(lines);
    let mut line = line;
    for it in &old {
        lines.extend(if is_old(it) { line.take() } else { Some(it.clone()) });
    }
    lines.extend(line);
    *lines != old
}

pub fn lines(text: &str) -> Vec<String> {
    text.lines().map(str::to_owned).collect()
}

pub fn join_lines(lines: &[String]) -> String {
    lines.iter().flat_map(|line| [line, "\n"]).collect()
}

pub fn words(text: &str) -> Vec<String> {
    text.split_whitespace().map(str::to_owned).collect()
}

/// The items of a list with commas between.
pub fn items(text: &str) -> Vec<String> {
    text.split(',').map(str::trim).filter(|it| !it.is_empty()).map(str::to_owned).collect()
}

/// The names in a folder, sorted; none if it cannot be read.
pub fn names_in(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    sorted(entries.filter_map(|entry| entry.file_name().into_string().ok()).collect())
}

/// Adds to the list under a key.
pub fn append(lists: &mut Map, key: &str, item: Value) {
    match lists.slot(key) {
        Value::List(list) => list.push(item),
        slot => *slot = Value::List(vec![item]),
    }
}

/// In order, and each once.
pub fn sorted(mut names: Vec<String>) -> Vec<String> {
    names.order();
    names.dedup();
    names
}
