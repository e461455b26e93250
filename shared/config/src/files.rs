//! Finds and reads a role's files, and combines them as Salt does.
//!
//! Files that one key includes are merged deeply with each other, in the order of their names. What
//! they set then replaces, key by key, what the including file set.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io::ErrorKind::{NotADirectory, NotFound};
use std::io::Read;
use std::path::{Path, PathBuf};

use pinch_pattern::has_wildcards;
use pinch_value::{Map, NotText, Sort, Value};
use pinch_yaml::Lines;

use crate::foreign::{self, Verdict};
use crate::limits::{FILE_BYTES, INCLUDE_DEPTH};
use crate::{Error, ErrorKind, Kind, Name, Role, key, keys};

/// Goes on past whatever is wrong, so that one run finds every error.
pub(crate) struct Reader {
    role: Role,
    pub(crate) errors: Vec<Error>,
    pub(crate) warnings: Vec<String>,
    /// The file and line that last set each key of the table.
    origins: HashMap<&'static str, (PathBuf, usize)>,
    /// No file is read twice, which also ends a cycle of includes.
    pub(crate) seen: HashSet<PathBuf>,
}

impl Reader {
    pub(crate) fn new(role: Role) -> Self {
        let (errors, warnings, origins, seen) = Default::default();
        Self { role, errors, warnings, origins, seen }
    }

    /// An error about `key`, at the place that set it.
    pub(crate) fn blame(&self, key: Name, problem: &str, otherwise: &Path) -> Error {
        let origin = self.origins.get(key.0);
        Error {
            kind: ErrorKind::Value(key),
            file: origin.map_or(otherwise, |(file, _)| file).into(),
            line: origin.map(|(_, line)| *line),
            message: format!("{} {problem}", key.0),
        }
    }

    /// Notes an error, and gives nothing in place of what could not be had.
    pub(crate) fn or_note<T: Default>(&mut self, result: Result<T, Error>) -> T {
        result.map_err(|error| self.errors.push(error)).unwrap_or_default()
    }

    /// The valid settings of the main file and of all that it includes.
    pub(crate) fn read_all(&mut self, main: &Path) -> Map {
        let mut settings = self.read_one(main);
        let usual = format!("{}.d/*.conf", main.file_name().unwrap_or_default().display());
        let drop_ins = match settings.str(key::default_include.0).unwrap_or(&usual) {
            "" => Vec::new(),
            pattern => self.or_note(glob(parent(main), pattern)),
        };
        let includes = self.includes(main, &settings);
        for group in [drop_ins, includes] {
            settings.extend(self.read_group(group, 1));
        }
        settings
    }

    fn read_group(&mut self, files: Vec<PathBuf>, depth: usize) -> Map {
        let mut group = Map::new();
        for file in files {
            if depth > INCLUDE_DEPTH {
                let message = format!("includes are nested more than {INCLUDE_DEPTH} deep");
                self.errors.push(Error::unreadable(&file, message));
                break;
            }
            let mut settings = self.read_one(&file);
            let includes = self.includes(&file, &settings);
            settings.extend(self.read_group(includes, depth + 1));
            pinch_value::merge(&mut group, settings, true);
        }
        group
    }

    fn includes(&mut self, file: &Path, settings: &Map) -> Vec<PathBuf> {
        let Some(include) = settings.get(key::include.0) else { return Vec::new() };
        let patterns = include.as_list().unwrap_or(std::slice::from_ref(include));
        let mut files = Vec::new();
        for pattern in patterns.iter().filter_map(Value::as_str) {
            let found = self.or_note(glob(parent(file), pattern));
            if found.is_empty() && !has_wildcards(pattern) {
                let problem = format!("names {pattern:?}, which does not exist");
                self.warnings.push(self.blame(key::include, &problem, file).to_string());
            }
            files.extend(found);
        }
        files
    }

    fn read_one(&mut self, file: &Path) -> Map {
        if !self.seen.insert(file.canonicalize().unwrap_or_else(|_| file.into())) {
            return Map::new();
        }
        let text = self.or_note(read_text(file));
        self.settings(file, &text)
    }

    /// The valid settings in the text of one file.
    pub(crate) fn settings(&mut self, file: &Path, text: &str) -> Map {
        match parse(file, text) {
            Ok(parsed) => self.checked(file, text, parsed, 0),
            Err(error) => self.salvage(file, text, error),
        }
    }

    /// Reads a file that is not YAML as a whole one top-level key at a time, so that a slip in one
    /// hides neither the others nor their errors.
    fn salvage(&mut self, file: &Path, text: &str, first: Error) -> Map {
        let (mut settings, mut lines_before, known_line) = (Map::new(), 0, first.line);
        self.errors.push(first);
        let mut rest = text;
        while !rest.is_empty() {
            let begins_key = |at: &usize| rest[*at..].starts_with(char::is_alphanumeric);
            let mut starts = rest.match_indices('\n').map(|(at, _)| at + 1);
            let entry;
            (entry, rest) = rest.split_at(starts.find(begins_key).unwrap_or(rest.len()));
            match parse(file, entry) {
                Ok(parsed) => settings.extend(self.checked(file, entry, parsed, lines_before)),
                // An alias fails here only because its anchor is in another entry.
                Err(error) if Some(lines_before) >= known_line && !entry.contains('*') => {
                    let line = error.line.map(|line| line + lines_before);
                    self.errors.push(Error { line, ..error });
                }
                Err(_) => {}
            }
            lines_before += entry.matches('\n').count();
        }
        settings
    }

    fn checked(
        &mut self,
        file: &Path,
        text: &str,
        (written, lines): (Map, Lines),
        lines_before: usize,
    ) -> Map {
        let mut settings = Map::new();
        for (name, value) in written {
            let place = lines.get_key(&name).unwrap_or(&lines);
            let name = name.to_string();
            let at_key = |kind, problem: String| Error {
                kind,
                file: file.into(),
                line: Some(lines_before + place.line()),
                message: format!("{} {problem}", name.escape_debug()),
            };
            let unsupported = |problem| at_key(ErrorKind::Unsupported(name.clone()), problem);
            match keys::find(&name, self.role) {
                Some(_) if value.is_null() => {}
                Some(key) => match key.kind.check(as_written(key.kind, value, place, text)) {
                    Ok(value) => {
                        settings.insert(key.name, value);
                        self.origins.insert(key.name, (file.into(), lines_before + place.line()));
                    }
                    Err(problem) => {
                        self.errors.push(at_key(ErrorKind::Value(Name(key.name)), problem));
                    }
                },
                None => {
                    match foreign::judge(&name, &value, self.role) {
                        Verdict::Silent => {}
                        Verdict::Warn(problem) => {
                            self.warnings.push(unsupported(problem).to_string())
                        }
                        Verdict::Stop(problem) => {
                            self.errors.push(unsupported(problem));
                            continue;
                        }
                    }
                    settings.insert(name, value);
                }
            }
        }
        settings
    }
}

/// An agent's main file and all that it includes.
pub fn agent_files(main: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let mut reader = Reader::new(Role::Agent);
    reader.read_all(main);
    reader.seen.into_iter()
}

/// Where text is wanted, undoes YAML's reading of `007`, `1.10` or `{serial}` as something else.
fn as_written(kind: Kind, value: Value, place: &Lines, text: &str) -> Value {
    let source = text.get(place.span()).unwrap_or_default();
    match (kind, value) {
        (Kind::Texts, Value::List(items)) => {
            let item = |(index, item)| {
                as_written(Kind::Text, item, place.index(index).unwrap_or(place), text)
            };
            items.into_iter().enumerate().map(item).collect()
        }
        (Kind::Text | Kind::Texts, number @ (Value::Int(_) | Value::Float(_))) => {
            if source.starts_with(['&', '*', '!']) {
                number.to_string().into()
            } else {
                source.into()
            }
        }
        (Kind::Text, Value::Map(_)) if source.starts_with('{') && !source.contains(':') => {
            source.into()
        }
        (_, value) => value,
    }
}

/// A file's text; empty if there is no such file.
pub fn read_text(file: &Path) -> Result<String, Error> {
    let mut bytes = Vec::new();
    match File::open(file).and_then(|open| open.take(FILE_BYTES + 1).read_to_end(&mut bytes)) {
        Err(error) if error.kind() != NotFound => {
            return Err(Error::unreadable(file, format!("cannot read it: {error}")));
        }
        Ok(length) if length as u64 > FILE_BYTES => {
            return Err(Error::unreadable(
                file,
                format!("is larger than {} MiB", FILE_BYTES >> 20),
            ));
        }
        _ => {}
    }
    pinch_value::file_text(bytes).map_err(|NotText { line }| Error {
        line: Some(line),
        ..Error::unreadable(file, "is not UTF-8; save the file as UTF-8")
    })
}

fn parse(file: &Path, text: &str) -> Result<(Map, Lines), Error> {
    let at = |line, message| Error {
        kind: ErrorKind::Syntax,
        file: file.into(),
        line: Some(line),
        message,
    };
    if text.is_empty() {
        return Ok(Default::default());
    }
    match pinch_yaml::load_with_lines(text).map_err(|error| at(error.line, error.message))? {
        (Value::Null, lines) => Ok((Map::new(), lines)),
        (Value::Map(map), lines) => Ok((map, lines)),
        (other, lines) => {
            let found = other.kind();
            let message =
                format!("expected lines of `key: value`, with the space, but found {found}");
            Err(at(lines.line(), message))
        }
    }
}

fn parent(file: &Path) -> &Path {
    file.parent().unwrap_or(file)
}

/// The paths that exist and match a pattern, in order. It is relative to `folder`, or after `~/` to
/// the home folder.
pub(crate) fn glob(folder: &Path, pattern: &str) -> Result<Vec<PathBuf>, Error> {
    let in_home = pattern.strip_prefix("~/").and_then(|rest| Some((std::env::home_dir()?, rest)));
    let (folder, pattern) = in_home.unwrap_or((folder.into(), pattern));
    let mut paths = vec![folder];
    for part in Path::new(pattern) {
        match part.to_str().filter(|part| has_wildcards(part)) {
            None => paths.iter_mut().for_each(|path| path.push(part)),
            Some(part) => {
                let found: Result<Vec<_>, _> =
                    paths.iter().map(|path| matching(path, part)).collect();
                paths = found?.concat();
            }
        }
    }
    // A path that cannot be examined stays, so that reading it reports why.
    paths.retain(|path| path.try_exists().unwrap_or(true));
    Ok(paths)
}

fn matching(folder: &Path, pattern: &str) -> Result<Vec<PathBuf>, Error> {
    let names = fs::read_dir(folder).and_then(|entries| {
        entries.map(|entry| Ok(entry?.file_name())).collect::<Result<Vec<_>, _>>()
    });
    let mut names = match names {
        Ok(names) => names,
        Err(error) if matches!(error.kind(), NotFound | NotADirectory) => Vec::new(),
        Err(error) => return Err(Error::unreadable(folder, format!("cannot list it: {error}"))),
    };
    names.retain(|name| {
        let name = name.to_string_lossy();
        (pattern.starts_with('.') || !name.starts_with('.')) && pinch_pattern::glob(pattern, &name)
    });
    names.order();
    Ok(names.into_iter().map(|name| folder.join(name)).collect())
}
