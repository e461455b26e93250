//! logrotate's configuration, as lines of which only those that are set are touched.

use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};

use pinch_runtime::{Doing, Error, Result, fail};
use pinch_value::{Map, Sort, Value};

use crate::limits::{INCLUDE_DEPTH, INCLUDED_FILES};
use crate::text::{Save, TextFile};

/// Directives whose value is the lines up to `endscript`.
const SCRIPTS: [&str; 5] = ["prerotate", "postrotate", "firstaction", "lastaction", "preremove"];

/// In an included folder, logrotate passes over names that end so.
const TABOO: &str = ",v .bak .cfsaved .disabled .dpkg-bak .dpkg-del .dpkg-dist .dpkg-new \
    .dpkg-old .dpkg-tmp .rpmnew .rpmorig .rpmsave .swp .ucf-dist .ucf-new .ucf-old ~";

struct Directive {
    file: usize,
    lines: Range<usize>,
    name: String,
    value: Value,
}

struct Block {
    file: usize,
    /// Each log's name as it is written, and its line.
    logs: Vec<(String, usize)>,
    /// From the line after `{` to the one with `}`.
    body: Range<usize>,
    directives: Vec<Directive>,
}

#[derive(Default)]
pub struct Config {
    /// The main file first.
    files: Vec<(PathBuf, String)>,
    globals: Vec<Directive>,
    blocks: Vec<Block>,
}

/// A value as it is read back: True for a bare directive, and False for one that is not there.
pub fn normal(name: &str, value: &Value) -> Result<Value> {
    let text = match value {
        Value::Null | Value::Bool(false) => return Ok(false.into()),
        Value::Str(text) if text.is_empty() => return Ok(false.into()),
        Value::List(lines) => lines.iter().map(Value::to_string).collect::<Vec<_>>().join("\n"),
        Value::Bool(true) => String::new(),
        other => other.to_string(),
    };
    let lines: Vec<&str> = text.trim_end().lines().map(str::trim).collect();
    let is_word = name.starts_with(char::is_alphabetic) && name.chars().all(char::is_alphanumeric);
    match SCRIPTS.contains(&name) {
        true if !lines.iter().any(|line| line.starts_with("endscript")) => Ok(lines.into()),
        false if is_word && lines.len() < 2 && !text.contains(['{', '}']) => Ok(typed(&text)),
        _ => Err(Error::invalid(format!("{name:?} and its value are not one directive"))),
    }
}

fn typed(arguments: &str) -> Value {
    let text = arguments.split_whitespace().collect::<Vec<_>>().join(" ");
    match text.parse::<i64>() {
        // A mode keeps its leading zero.
        Ok(number) if number.to_string() == text => number.into(),
        _ if text.is_empty() => true.into(),
        _ => text.into(),
    }
}

fn written(name: &str, value: &Value, indent: &str) -> String {
    match value {
        Value::Bool(false) => String::new(),
        Value::Bool(true) => format!("{indent}{name}\n"),
        Value::List(lines) => {
            let body: String = lines.iter().map(|line| format!("{indent}    {line}\n")).collect();
            format!("{indent}{name}\n{body}{indent}endscript\n")
        }
        _ => format!("{indent}{name} {value}\n"),
    }
}

fn unquoted(log: &str) -> &str {
    log.trim_matches(['"', '\''])
}

/// The names in a line, with their quotes.
fn logs_in(line: &str) -> impl Iterator<Item = &str> {
    let mut quote = None;
    let ends_name = move |c: char| {
        match quote {
            None if matches!(c, '"' | '\'') => quote = Some(c),
            Some(open) if open == c => quote = None,
            _ => {}
        }
        quote.is_none() && (c.is_whitespace() || c == '{')
    };
    line.split(ends_name).filter(|name| !name.is_empty()).take_while(|name| !name.starts_with('#'))
}

impl Config {
    pub fn read(path: &Path) -> Result<Self> {
        let mut config = Self::default();
        config.add_file(path, 0).map(|()| config)
    }

    fn add_file(&mut self, path: &Path, depth: usize) -> Result<()> {
        if depth > INCLUDE_DEPTH || self.files.len() == INCLUDED_FILES {
            fail!("{} is included too deep, or after too many others", path.display());
        }
        let (text, file) = (TextFile::existing(path)?.text()?, self.files.len());
        self.files.push((path.into(), text.clone()));
        let (mut logs, mut open) = (Vec::new(), None::<Block>);
        let mut lines = text.lines().map(str::trim).enumerate();
        while let Some((at, line)) = lines.next() {
            if line.is_empty() || line.starts_with('#') {
                continue;
            } else if line.starts_with('}') {
                let closed = open.take().map(|it| Block { body: it.body.start..at, ..it });
                self.blocks.extend(closed);
                continue;
            } else if !line.starts_with(char::is_alphabetic) && open.is_none() {
                logs.extend(logs_in(line).map(|name| (name.into(), at)));
                if line.contains('{') {
                    let (logs, directives) = (std::mem::take(&mut logs), Vec::new());
                    open = Some(Block { file, logs, body: at + 1..0, directives });
                }
                continue;
            }
            let (name, rest) = line.split_at(line.find([' ', '\t', '=']).unwrap_or(line.len()));
            let rest = rest.trim_start_matches([' ', '\t', '=']);
            let (mut value, mut end) = (typed(rest), at + 1);
            if SCRIPTS.contains(&name) {
                let script = lines.by_ref().map(|(_, line)| line);
                let script: Vec<&str> =
                    script.take_while(|it| !it.starts_with("endscript")).collect();
                (end, value) = (end + script.len() + 1, script.into());
            }
            let directive = Directive { file, lines: at..end, name: name.into(), value };
            open.as_mut().map_or(&mut self.globals, |it| &mut it.directives).push(directive);
            if name == "include" && open.is_none() {
                self.include(Path::new(rest), depth + 1)?;
            }
        }
        let overruns = |it: &Directive| it.file == file && it.lines.end > text.lines().count();
        if open.is_some() || self.globals.last().is_some_and(overruns) {
            fail!("{} ends inside a block or a script", path.display());
        }
        Ok(())
    }

    fn include(&mut self, path: &Path, depth: usize) -> Result<()> {
        if !path.is_dir() {
            return self.add_file(path, depth);
        }
        let mut paths = Vec::new();
        for entry in fs::read_dir(path).doing("list", path.display())? {
            let path = entry?.path();
            let is_taboo = TABOO.split(' ').any(|end| path.to_string_lossy().ends_with(end));
            paths.extend((!is_taboo && path.is_file()).then_some(path));
        }
        paths.order();
        paths.iter().try_for_each(|path| self.add_file(path, depth))
    }

    /// The directives and the blocks, and under `include files` the keys that each of those has.
    pub fn to_map(&self) -> Map {
        let pair = |it: &Directive| (it.name.clone(), it.value.clone());
        let mut entries: Vec<_> = self.globals.iter().map(|it| (it.file, pair(it))).collect();
        for block in &self.blocks {
            let directives: Map = block.directives.iter().map(pair).collect();
            let logs = block.logs.iter().map(|(log, _)| unquoted(log).to_owned());
            entries.extend(logs.map(|log| (block.file, (log, directives.clone().into()))));
        }
        let mut keys = vec![Vec::new(); self.files.len()];
        entries.iter().for_each(|(file, (key, _))| keys[*file].push(key.clone()));
        let mut all: Map = entries.into_iter().map(|(_, entry)| entry).collect();
        if all.contains("include") {
            let names =
                self.files.iter().map(|(path, _)| Path::new(path.file_name().unwrap_or_default()));
            all.insert("include files", names.zip(keys).skip(1).collect::<Map>());
        }
        all
    }

    /// A log's block, or with `name` one of its directives; else a global one. False for none.
    pub fn get(&self, key: &str, name: Option<&str>) -> Value {
        let all = self.to_map();
        let found = all.get(unquoted(key));
        let found = name.map_or(found, |name| found?.get(name));
        found.cloned().unwrap_or(false.into())
    }

    fn lines(&self, file: usize) -> Vec<String> {
        self.files[file].1.lines().map(|line| format!("{line}\n")).collect()
    }

    fn save(&self, file: usize, lines: &[String], test: bool) -> Result<()> {
        TextFile::open(&self.files[file].0)?.save(&lines.concat(), &Save::unless(test)).map(drop)
    }

    pub fn set_global(&self, name: &str, value: &Value, test: bool) -> Result<()> {
        let old: Vec<&Directive> = self.globals.iter().filter(|it| it.name == name).collect();
        if old.is_empty() {
            // A directive holds for what comes after it, and overrides what came before.
            let includes = self.globals.iter().filter(|it| it.file == 0 && it.name == "include");
            let blocks = self.blocks.iter().filter(|it| it.file == 0);
            let starts = blocks.map(|it| it.logs.first().map_or(0, |(_, line)| *line));
            let mut lines = self.lines(0);
            let at = starts.chain(includes.map(|it| it.lines.start)).min().unwrap_or(lines.len());
            let comments =
                lines[..at].iter().rev().take_while(|line| line.starts_with('#')).count();
            lines.insert(at - comments, written(name, value, ""));
            return self.save(0, &lines, test);
        }
        for group in old.chunk_by(|a, b| a.file == b.file) {
            let file = group[0].file;
            let mut lines = self.lines(file);
            old.iter().filter(|it| it.file == file).for_each(|it| rewrite(&mut lines, it, value));
            self.save(file, &lines, test)?;
        }
        Ok(())
    }

    pub fn set_for_log(&self, log: &str, name: &str, value: &Value, test: bool) -> Result<()> {
        let is_own = |(other, _): &&(String, usize)| unquoted(other) == unquoted(log);
        let found =
            self.blocks.iter().rev().find_map(|it| Some((it, it.logs.iter().find(is_own)?)));
        let Some((block, (log, log_line))) = found else {
            let is_one = logs_in(log).eq([log]) && unquoted(log).starts_with(['/', '~']);
            if !is_one || log.contains(['\n', '}']) {
                return Err(Error::invalid(format!("{log:?} is not one log's absolute path")));
            }
            let mut lines = self.lines(0);
            lines.push(format!("{log} {{\n{}}}\n", written(name, value, "    ")));
            return self.save(0, &lines, test);
        };
        let mut lines = self.lines(block.file);
        let mut old = block.directives.iter().filter(|it| it.name == name).peekable();
        if old.peek().is_none() {
            let indent =
                block.directives.first().map_or("    ", |it| indent_of(&lines[it.lines.start]));
            let line = written(name, value, indent);
            lines[block.body.end].insert_str(0, &line);
        }
        old.for_each(|it| rewrite(&mut lines, it, value));
        if block.logs.len() > 1 {
            // The other logs of the block keep it as it is, and this one gets a copy.
            let body = lines[block.body.start..=block.body.end].concat();
            lines = self.lines(block.file);
            let line = &mut lines[*log_line];
            let mut words: Vec<&str> = logs_in(line).filter(|it| it != log).collect();
            words.extend(line.contains('{').then_some("{"));
            *line = if words.is_empty() { String::new() } else { words.join(" ") + "\n" };
            lines[block.body.end] += &format!("\n{log} {{\n{body}");
        }
        self.save(block.file, &lines, test)
    }
}

fn indent_of(line: &str) -> &str {
    &line[..line.len() - line.trim_start().len()]
}

fn rewrite(lines: &mut [String], old: &Directive, value: &Value) {
    let new = written(&old.name, value, indent_of(&lines[old.lines.start]));
    lines[old.lines.clone()].iter_mut().for_each(String::clear);
    lines[old.lines.start] = new;
}
