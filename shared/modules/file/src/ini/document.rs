//! An INI file as sections of lines, written back in the layout that Salt gives it.

use std::fmt::Write;

use pinch_value::{Map, Value};

enum Entry {
    Option {
        key: String,
        value: String,
    },
    /// A comment, a blank line, or anything else that is no option.
    Other(String),
}

impl Entry {
    fn is(&self, wanted: &str) -> bool {
        matches!(self, Self::Option { key, .. } if key == wanted)
    }
}

struct Section {
    /// Empty for what comes before the first header.
    name: String,
    entries: Vec<Entry>,
}

impl Section {
    /// The blank lines around a header belong to the layout, not to the section.
    fn trim(&mut self) {
        while matches!(self.entries.last(), Some(Entry::Other(line)) if line.trim().is_empty()) {
            self.entries.pop();
        }
    }

    /// An option put before such a line would take it as more of its value.
    fn is_indented(&self, at: usize) -> bool {
        matches!(self.entries.get(at), Some(Entry::Other(line)) if line.starts_with([' ', '\t']))
    }

    fn options(&self) -> impl Iterator<Item = (&String, &String)> {
        self.entries.iter().filter_map(|entry| match entry {
            Entry::Option { key, value } => Some((key, value)),
            Entry::Other(_) => None,
        })
    }
}

/// Keys and sections may repeat, and stay as they are until one is set or removed.
pub struct Document {
    sections: Vec<Section>,
    separator: String,
    edited: bool,
}

fn split_option<'a>(line: &'a str, separator: &str) -> Option<(&'a str, &'a str)> {
    let (key, value) = match separator.trim() {
        "" => line.trim().split_once(char::is_whitespace)?,
        separator => line.split_once(separator)?,
    };
    Some((key.trim(), value.trim())).filter(|(key, _)| !key.is_empty())
}

fn header(line: &str) -> Option<&str> {
    line.trim().strip_prefix('[')?.strip_suffix(']').filter(|name| !name.is_empty())
}

impl Document {
    pub fn parse(text: &str, separator: &str) -> Self {
        let mut sections = Vec::new();
        let mut section = Section { name: String::new(), entries: Vec::new() };
        let mut option_indent = 0;
        for line in text.lines() {
            let content = line.trim_start();
            let indent = line.len() - content.len();
            if let Some(name) = header(line) {
                let next = Section { name: name.into(), entries: Vec::new() };
                sections.push(std::mem::replace(&mut section, next));
                continue;
            }
            let is_content = !content.is_empty() && !content.starts_with(['#', ';']);
            match (section.entries.last_mut(), split_option(line, separator)) {
                (None, _) if content.is_empty() => {}
                (Some(Entry::Option { value, .. }), _) if is_content && indent > option_indent => {
                    value.extend(["\n", line]);
                }
                (_, Some((key, value))) if is_content => {
                    option_indent = indent;
                    section.entries.push(Entry::Option { key: key.into(), value: value.into() });
                }
                _ => section.entries.push(Entry::Other(line.into())),
            }
        }
        sections.push(section);
        sections.iter_mut().for_each(Section::trim);
        Self { sections, separator: separator.into(), edited: false }
    }

    /// The new text, if anything was set or removed.
    pub fn render(&self, no_spaces: bool) -> Option<String> {
        let separator = match self.separator.trim() {
            "" => " ".into(),
            bare if no_spaces => bare.into(),
            bare => format!(" {bare} "),
        };
        let mut text = String::new();
        for section in &self.sections {
            if !section.name.is_empty() {
                let gap = if text.is_empty() { "" } else { "\n" };
                let _ = writeln!(text, "{gap}[{}]", section.name);
            }
            for entry in &section.entries {
                let _ = match entry {
                    Entry::Option { key, value } => writeln!(text, "{key}{separator}{value}"),
                    Entry::Other(line) => writeln!(text, "{line}"),
                };
            }
        }
        self.edited.then_some(text)
    }

    /// A section's options. The empty name stands for those outside any section.
    pub fn section(&self, name: &str) -> Option<Map> {
        let mut parts = self.sections.iter().filter(|section| section.name == name).peekable();
        parts.peek()?;
        Some(parts.flat_map(Section::options).collect())
    }

    pub fn get(&self, section: &str, key: &str) -> Option<String> {
        let parts = self.sections.iter().filter(|it| it.name == section);
        let values = parts.flat_map(Section::options).filter(|(name, _)| *name == key);
        values.last().map(|(_, value)| value.clone())
    }

    pub fn to_map(&self) -> Map {
        let mut all = Map::new();
        for section in &self.sections {
            if section.name.is_empty() {
                all.extend(section.options());
            } else if let Value::Map(known) = all.slot(&section.name) {
                known.extend(section.options());
            } else {
                all.insert(&section.name, section.options().collect::<Map>());
            }
        }
        all
    }

    /// Adds a section unless it is there, and returns its place.
    pub fn add_section(&mut self, name: &str) -> usize {
        self.sections.iter().position(|section| section.name == name).unwrap_or_else(|| {
            self.edited = true;
            self.sections.push(Section { name: name.into(), entries: Vec::new() });
            self.sections.len() - 1
        })
    }

    /// A new option takes the place of a commented-out one of its name, or else goes last.
    pub fn set(&mut self, section: &str, key: &str, value: &str) {
        let first = self.add_section(section);
        let find = |wanted: &dyn Fn(&Entry) -> bool| {
            let mut parts = self.sections.iter().enumerate().filter(|(_, it)| it.name == section);
            parts.find_map(|(part, it)| Some((part, it.entries.iter().position(wanted)?)))
        };
        let is_commented_out = |entry: &Entry| match entry {
            Entry::Other(line) if line.starts_with('#') => {
                split_option(line.trim_start_matches('#'), &self.separator)
                    .is_some_and(|(name, _)| name == key)
            }
            _ => false,
        };
        let (part, at) = match (find(&|entry| entry.is(key)), find(&is_commented_out)) {
            (Some(place), _) => place,
            (None, Some((part, at))) if !self.sections[part].is_indented(at + 1) => {
                self.sections[part].entries.remove(at);
                (part, at)
            }
            (None, _) => (first, self.sections[first].entries.len()),
        };
        self.remove(section, key);
        let option = Entry::Option { key: key.into(), value: value.into() };
        self.sections[part].entries.insert(at, option);
        self.edited = true;
    }

    pub fn remove(&mut self, section: &str, key: &str) -> Option<String> {
        let old = self.get(section, key)?;
        for part in self.sections.iter_mut().filter(|it| it.name == section) {
            part.entries.retain(|entry| !entry.is(key));
        }
        self.edited = true;
        Some(old)
    }

    pub fn remove_section(&mut self, name: &str) -> Option<Map> {
        let old = self.section(name).filter(|_| !name.is_empty())?;
        self.sections.retain(|section| section.name != name);
        self.edited = true;
        Some(old)
    }

    /// Whether an option would be read back as it was set, and not as other options or sections.
    pub fn can_hold(&self, key: &str, value: &str) -> bool {
        let text = format!("{key}{}{value}", self.separator);
        let alone = Self::parse(&text, &self.separator);
        match alone.sections.as_slice() {
            [Section { entries, .. }] => matches!(entries.as_slice(), [only] if only.is(key)),
            _ => false,
        }
    }
}

#[test]
fn what_is_set_is_read_back_and_the_rest_is_kept() {
    let mut random = fastrand::Rng::with_seed(3);
    let lines = ["[a]", "[b]", "x=1", "y = 2", "#x=3", "; note", "", "  more", "bare"];
    for _ in 0..3000 {
        let text: Vec<&str> = (0..random.usize(..9)).map(|_| lines[random.usize(..9)]).collect();
        let mut document = Document::parse(&text.join("\n"), "=");
        let (section, other) = (["", "a", "c"][random.usize(..3)], document.section("b"));
        document.set(section, "x", "new");
        let again = Document::parse(&document.render(random.bool()).unwrap(), "=");
        assert_eq!(again.get(section, "x").as_deref(), Some("new"), "{text:?}");
        assert_eq!(again.section("b"), other, "{text:?}");
    }
}
