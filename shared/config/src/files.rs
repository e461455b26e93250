//! Finds and reads a role's files, and combines them as Salt does.
//!
//! Files that one key includes are merged deeply with each other, in the order of their names. What
//! they set then replaces, key by key, what the including file set.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};

use pinch_pattern::has_wildcards;
use pinch_value::{Map, Sort, Value};
use pinch_yaml::Lines;

use crate::foreign::{self, Verdict};
use crate::limits::{FILE_BYTES, INCLUDE_DEPTH};
use crate::{Error, Kind, Role, keys};

pub(crate) struct Reader {
    role: Role,
    pub(crate) warnings: Vec<String>,
    /// The file and line that last set each key of the table.
    origins: HashMap<&'static str, (PathBuf, usize)>,
    /// No file is read twice, which also ends a cycle of includes.
    seen: HashSet<PathBuf>,
}

impl Reader {
    pub(crate) fn new(role: Role) -> Self {
        Self { role, warnings: Vec::new(), origins: HashMap::new(), seen: HashSet::new() }
    }

    /// An error about `key`, at the place that set it.
    pub(crate) fn blame(&self, key: &str, problem: &str, otherwise: &Path) -> Error {
        let origin = self.origins.get(key);
        let file = origin.map_or(otherwise, |(file, _)| file).into();
        Error { file, line: origin.map(|(_, line)| *line), message: format!("{key} {problem}") }
    }

    /// The checked settings of the main file and of all that it includes.
    pub(crate) fn read_all(&mut self, main: &Path) -> Result<Map, Error> {
        let mut settings = self.read_one(main)?;
        let usual = format!("{}.d/*.conf", main.file_name().unwrap_or_default().display());
        let drop_ins = settings.str("default_include").unwrap_or(&usual);
        let drop_ins = if drop_ins.is_empty() { Vec::new() } else { glob(parent(main), drop_ins)? };
        let includes = self.includes(main, &settings)?;
        for group in [drop_ins, includes] {
            settings.extend(self.read_group(group, 1)?);
        }
        Ok(settings)
    }

    fn read_group(&mut self, files: Vec<PathBuf>, depth: usize) -> Result<Map, Error> {
        let mut group = Map::new();
        for file in files {
            if depth > INCLUDE_DEPTH {
                let message = format!("includes are nested more than {INCLUDE_DEPTH} deep");
                return Err(Error::in_file(&file, message));
            }
            let mut settings = self.read_one(&file)?;
            let includes = self.includes(&file, &settings)?;
            settings.extend(self.read_group(includes, depth + 1)?);
            pinch_value::merge(&mut group, settings, true);
        }
        Ok(group)
    }

    fn includes(&mut self, file: &Path, settings: &Map) -> Result<Vec<PathBuf>, Error> {
        let Some(include) = settings.get("include") else { return Ok(Vec::new()) };
        let patterns = include.as_list().unwrap_or(std::slice::from_ref(include));
        let mut files = Vec::new();
        for pattern in patterns.iter().filter_map(Value::as_str) {
            let found = glob(parent(file), pattern)?;
            if found.is_empty() && !has_wildcards(pattern) {
                let problem = format!("names {pattern:?}, which does not exist");
                self.warnings.push(self.blame("include", &problem, file).to_string());
            }
            files.extend(found);
        }
        Ok(files)
    }

    fn read_one(&mut self, file: &Path) -> Result<Map, Error> {
        if !self.seen.insert(file.canonicalize().unwrap_or_else(|_| file.into())) {
            return Ok(Map::new());
        }
        self.settings(file, &read_text(file)?)
    }

    /// The checked settings in the text of one file.
    pub(crate) fn settings(&mut self, file: &Path, text: &str) -> Result<Map, Error> {
        let mut settings = Map::new();
        let (written, lines) = parse(file, text)?;
        for (name, value) in written {
            let place = lines.get_key(&name).unwrap_or(&lines);
            let name = name.to_string();
            let at_key = |problem| Error {
                file: file.into(),
                line: Some(place.line()),
                message: format!("{} {problem}", name.escape_debug()),
            };
            match keys::find(&name, self.role) {
                Some(_) if value.is_null() => {}
                Some(key) => {
                    let value = as_written(key.kind, value, place, text);
                    settings.insert(key.name, key.kind.check(value).map_err(at_key)?);
                    self.origins.insert(key.name, (file.into(), place.line()));
                }
                None => {
                    match foreign::judge(&name, &value, self.role) {
                        Verdict::Silent => {}
                        Verdict::Warn(problem) => self.warnings.push(at_key(problem).to_string()),
                        Verdict::Stop(problem) => return Err(at_key(problem)),
                    }
                    settings.insert(name, value);
                }
            }
        }
        Ok(settings)
    }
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
        Err(error) if error.kind() != ErrorKind::NotFound => {
            return Err(Error::in_file(file, format!("cannot read it: {error}")));
        }
        Ok(length) if length as u64 > FILE_BYTES => {
            return Err(Error::in_file(file, format!("is larger than {} MiB", FILE_BYTES >> 20)));
        }
        _ => {}
    }
    if let Some(text) = from_utf16(&bytes) {
        return Ok(text);
    }
    String::from_utf8(bytes).map_err(|error| {
        let good = &error.as_bytes()[..error.utf8_error().valid_up_to()];
        let line = Some(good.split(|byte| *byte == b'\n').count());
        Error { file: file.into(), line, message: "is not UTF-8; save the file as UTF-8".into() }
    })
}

/// What Windows' editors and PowerShell call "Unicode".
fn from_utf16(bytes: &[u8]) -> Option<String> {
    let ([mark, pairs @ ..], []) = bytes.as_chunks::<2>() else { return None };
    let unit = match mark {
        [0xff, 0xfe] => u16::from_le_bytes,
        [0xfe, 0xff] => u16::from_be_bytes,
        _ => return None,
    };
    char::decode_utf16(pairs.iter().copied().map(unit)).collect::<Result<_, _>>().ok()
}

pub(crate) fn parse(file: &Path, text: &str) -> Result<(Map, Lines), Error> {
    let at = |line, message| Error { file: file.into(), line: Some(line), message };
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
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Vec::new()
        }
        Err(error) => return Err(Error::in_file(folder, format!("cannot list it: {error}"))),
    };
    names.retain(|name| {
        let name = name.to_string_lossy();
        (pattern.starts_with('.') || !name.starts_with('.')) && pinch_pattern::glob(pattern, &name)
    });
    names.order();
    Ok(names.into_iter().map(|name| folder.join(name)).collect())
}
