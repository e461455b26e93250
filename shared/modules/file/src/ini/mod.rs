//! The `ini` functions and states.

mod document;

use std::path::Path;

use pinch_runtime::{Error, OneOrMany, Report, Result, Step, functions, states};
use pinch_value::{Map, Value, map};

use self::document::Document;
use crate::disk::path::UserPath;
use crate::states::managed::Utf8;
use crate::states::{foreseen, source};
use crate::text::{Save, TextFile};

functions! {
    /// Sets options: `sections` maps each section's name to its options, and may also hold options
    /// that are outside any section. Returns what changed.
    #[lacks = "encoding"]
    Durable "ini.set_option" fn set_option(
        _cx, file_name: UserPath, sections: Map = Map::new(), separator: String = "=".into(),
        no_spaces: bool = false,
    ) -> Map {
        let mut ini = Ini::open(&file_name, &separator)?;
        let changes = set_all(&mut ini.document, &sections)?;
        ini.save(no_spaces, false)?;
        Ok(changes)
    }

    /// Returns an option's value, or None. A section of None means outside any section.
    #[lacks = "encoding"]
    Volatile "ini.get_option" fn get_option(
        _cx, file_name: UserPath, section: Option<String>, option: String,
        separator: String = "=".into(),
    ) -> Option<String> {
        Ok(Ini::open(&file_name, &separator)?.document.get(&section.unwrap_or_default(), &option))
    }

    /// Removes an option and returns the value that it had.
    #[lacks = "encoding"]
    Durable "ini.remove_option" fn remove_option(
        _cx, file_name: UserPath, section: Option<String>, option: String,
        separator: String = "=".into(),
    ) -> Option<String> {
        let mut ini = Ini::open(&file_name, &separator)?;
        let old = ini.document.remove(&section.unwrap_or_default(), &option);
        ini.save(false, false)?;
        Ok(old)
    }

    /// Returns the options of a section.
    #[lacks = "encoding"]
    Volatile "ini.get_section" fn get_section(
        _cx, file_name: UserPath, section: String, separator: String = "=".into(),
    ) -> Map {
        Ok(Ini::open(&file_name, &separator)?.document.section(&section).unwrap_or_default())
    }

    /// Removes a section and returns the options that it had.
    #[lacks = "encoding"]
    Durable "ini.remove_section" fn remove_section(
        _cx, file_name: UserPath, section: String, separator: String = "=".into(),
    ) -> Option<Map> {
        let mut ini = Ini::open(&file_name, &separator)?;
        let old = ini.document.remove_section(&section);
        ini.save(false, false)?;
        Ok(old)
    }

    /// Returns every section and option.
    #[lacks = "encoding"]
    Volatile "ini.get_ini" fn get_ini(
        _cx, file_name: UserPath, separator: String = "=".into(),
    ) -> Map {
        Ok(Ini::open(&file_name, &separator)?.document.to_map())
    }
}

states! {
    /// Makes sure that options have these values. With `strict`, all others are removed.
    #[refuses = source::unsupported]
    "ini.options_present" fn options_present(
        step, name: UserPath, sections: Map = Map::new(), separator: String = "=".into(),
        strict: bool = false, no_spaces: bool = false,
        encoding: Option<Utf8> = None,
    ) {
        let (None | Some(Utf8)) = encoding;
        let mut ini = Ini::open(&name, &separator)?;
        let mut changes = Map::new();
        if strict && !sections.is_empty() {
            changes = remove_others(&mut ini.document, "", &sections);
        }
        pinch_value::merge(&mut changes, set_all(&mut ini.document, &sections)?, false);
        ini.report(step, no_spaces, changes)
    }

    /// Makes sure that options are not set. `sections` maps a section's name to a list of them; a
    /// key without a list names an option outside any section.
    #[refuses = source::unsupported]
    "ini.options_absent" fn options_absent(
        step, name: UserPath, sections: Map = Map::new(), separator: String = "=".into(),
        encoding: Option<Utf8> = None,
    ) {
        let (None | Some(Utf8)) = encoding;
        let mut ini = Ini::open(&name, &separator)?;
        let mut changes = Map::new();
        for (section, keys) in &sections {
            let section = section.to_string();
            let keys: Vec<&Value> = match keys {
                Value::List(keys) => keys.iter().collect(),
                Value::Map(options) => options.keys().collect(),
                _ => {
                    changes.extend(ini.document.remove("", &section).map(|old| (&section, old)));
                    continue;
                }
            };
            let remove =
                |key: &Value| Some((key.clone(), ini.document.remove(&section, &key.to_string())?));
            let removed: Map = keys.into_iter().filter_map(remove).collect();
            if !removed.is_empty() {
                changes.insert(section, removed);
            }
        }
        ini.report(step, false, changes)
    }

    /// Makes sure that sections exist.
    #[refuses = source::unsupported]
    "ini.sections_present" fn sections_present(
        step, name: UserPath, sections: OneOrMany<String> = OneOrMany::default(),
        separator: String = "=".into(),
        encoding: Option<Utf8> = None,
    ) {
        let (None | Some(Utf8)) = encoding;
        let mut ini = Ini::open(&name, &separator)?;
        let empty = sections.0.into_iter().map(|section| (section, Map::new())).collect();
        let changes = set_all(&mut ini.document, &empty)?;
        ini.report(step, false, changes)
    }

    /// Makes sure that sections do not exist.
    #[refuses = source::unsupported]
    "ini.sections_absent" fn sections_absent(
        step, name: UserPath, sections: OneOrMany<String> = OneOrMany::default(),
        separator: String = "=".into(),
        encoding: Option<Utf8> = None,
    ) {
        let (None | Some(Utf8)) = encoding;
        let mut ini = Ini::open(&name, &separator)?;
        let remove = |section| Some((section, ini.document.remove_section(section)?));
        let changes = sections.0.iter().map(String::as_str).filter_map(remove).collect();
        ini.report(step, false, changes)
    }
}

struct Ini {
    file: TextFile,
    document: Document,
}

impl Ini {
    fn open(path: &Path, separator: &str) -> Result<Self> {
        let file = TextFile::open(path)?;
        Ok(Self { document: Document::parse(&file.text()?, separator), file })
    }

    fn save(&self, no_spaces: bool, dry_run: bool) -> Result<()> {
        let Some(text) = self.document.render(no_spaces) else { return Ok(()) };
        self.file.save(&text, &Save::unless(dry_run)).map(drop)
    }

    fn report(&self, step: &Step<'_>, no_spaces: bool, changes: Map) -> Result<Report> {
        self.save(no_spaces, step.test)?;
        if !self.file.exists() && changes.is_empty() && foreseen::may_differ(step, self.file.path())
        {
            return Ok(foreseen::waiting(self.file.path()));
        } else if !self.file.exists() && !changes.is_empty() {
            foreseen::note(step, self.file.path());
        }
        let names: Vec<String> = changes.keys().map(Value::to_string).collect();
        Ok(match names.as_slice() {
            [] => Report::unchanged("No anomaly detected"),
            _ if step.test => {
                Report::pending(format!("Would change: {}", names.join(", ")), Map::new())
            }
            _ => Report::changed("Changes take effect", changes),
        })
    }
}

fn change(before: impl Into<Value>, after: impl Into<Value>) -> Value {
    map! { "before" => before.into(), "after" => after.into() }.into()
}

fn set_all(document: &mut Document, sections: &Map) -> Result<Map> {
    let mut changes = Map::new();
    for (name, wanted) in sections {
        let name = name.to_string();
        let Value::Map(options) = wanted else {
            changes.extend(set_one(document, "", &name, wanted)?.map(|change| (&name, change)));
            continue;
        };
        if name.contains('\n') {
            return Err(Error::invalid(format!("the section name {name:?} is not one line")));
        }
        let is_new = !document.has_section(&name);
        document.add_section(&name);
        let mut changed = Map::new();
        for (key, value) in options {
            let key = key.to_string();
            changed.extend(set_one(document, &name, &key, value)?.map(|change| (key, change)));
        }
        if is_new {
            changes.insert(&name, change((), document.section(&name)));
        } else if !changed.is_empty() {
            changes.insert(name, changed);
        }
    }
    Ok(changes)
}

fn set_one(
    document: &mut Document,
    section: &str,
    key: &str,
    value: &Value,
) -> Result<Option<Value>> {
    let (old, new) = (document.get(section, key), value.to_string());
    // Blanks around the first line are not read back.
    let (first, rest) = new.split_at(new.find('\n').unwrap_or(new.len()));
    let new = &*[first.trim(), &rest.trim_end().replace("\r\n", "\n")].concat();
    if old.as_deref() == Some(new) {
        return Ok(None);
    }
    if !document.can_hold(key, new) {
        return Err(Error::invalid(format!(
            "{key:?} would not be read back as one option; indent any further lines of its value"
        )));
    }
    document.set(section, key, new);
    Ok(Some(change(old, new)))
}

/// Removes what `wanted` does not name from a section, or for the empty name from the whole file.
fn remove_others(document: &mut Document, section: &str, wanted: &Map) -> Map {
    let wanted: Map = wanted.iter().map(|(key, value)| (key.to_string(), value)).collect();
    let present =
        if section.is_empty() { Some(document.to_map()) } else { document.section(section) };
    let mut changes = Map::new();
    for (key, old) in present.unwrap_or_default() {
        let key = key.to_string();
        match (wanted.get(&key), &old) {
            (Some(Value::Map(options)), Value::Map(_)) => {
                let removed = remove_others(document, &key, options);
                if !removed.is_empty() {
                    changes.insert(key, removed);
                }
                continue;
            }
            (Some(_), _) => continue,
            (None, Value::Map(_)) => drop(document.remove_section(&key)),
            (None, _) => drop(document.remove(section, &key)),
        }
        changes.insert(key, change(old, ()));
    }
    changes
}
