//! An INI file as sections of lines, written back in the layout that Salt gives it.

use std::collections::HashMap;
use std::fmt::Write;

use pinch_value::{Map, Value};

enum Entry {
    Option {
        key: String,
        value: String,
        /// Its first line as it was read, until it is set.
        spelt: Option<String>,
    },
    /// A comment, a blank line, or anything else that is no option.
    Other(String),
    /// It keeps its place, so that the index holds.
    Removed,
}

#[derive(Default)]
struct Section {
    /// Empty for what comes before the first header.
    name: String,
    /// A comment after the header.
    remark: String,
    entries: Vec<Entry>,
    is_removed: bool,
}

impl Section {
    /// The blank lines around a header belong to the layout, not to the section.
    fn trim(&mut self) {
        while matches!(self.entries.last(), Some(Entry::Other(line)) if line.trim().is_empty()) {
            self.entries.pop();
        }
    }

    fn options(&self) -> impl Iterator<Item = (&String, &String)> {
        self.entries.iter().filter_map(|entry| match entry {
            Entry::Option { key, value, .. } => Some((key, value)),
            _ => None,
        })
    }
}

/// A section's place in the document, and an entry's in that section.
type Position = (usize, usize);

/// Keys and sections may repeat, and stay as they are until one is set or removed.
pub struct Document {
    sections: Vec<Section>,
    /// Where things are, by `SECTION`, `SECTION\nKEY` and, if commented out, `SECTION\n#KEY`.
    index: HashMap<String, Vec<Position>>,
    separator: String,
    /// It had no header, and so may be for a shell, to which spacing matters.
    keeps_spelling: bool,
    edited: bool,
}

fn split_option<'a>(line: &'a str, separator: &str) -> Option<(&'a str, &'a str)> {
    let (key, value) = match separator.trim() {
        "" => line.trim().split_once(char::is_whitespace)?,
        separator => line.split_once(separator)?,
    };
    Some((key.trim(), value.trim())).filter(|(key, _)| !key.is_empty())
}

fn is_content(line: &str) -> bool {
    line.trim_start().starts_with(|c| c != '#' && c != ';')
}

/// A section's name, and the comment after it.
fn header(line: &str) -> Option<(&str, &str)> {
    let rest = line.trim().strip_prefix('[')?;
    let mut ends = rest.match_indices(']').map(|(at, _)| (&rest[..at], &rest[at + 1..]));
    ends.find(|(_, after)| !is_content(after)).filter(|(name, _)| !name.is_empty())
}

impl Document {
    pub fn parse(text: &str, separator: &str) -> Self {
        let (mut sections, mut section) = (Vec::new(), Section::default());
        let mut option_indent = 0;
        for line in text.lines() {
            let indent = line.len() - line.trim_start().len();
            if let Some((name, remark)) = header(line) {
                let next =
                    Section { name: name.into(), remark: remark.into(), ..Section::default() };
                sections.push(std::mem::replace(&mut section, next));
                continue;
            }
            match (section.entries.last_mut(), split_option(line, separator)) {
                (None, _) if line.trim().is_empty() => {}
                (Some(Entry::Option { value, .. }), _)
                    if is_content(line) && indent > option_indent =>
                {
                    value.extend(["\n", line]);
                }
                (_, Some((key, value))) if is_content(line) => {
                    option_indent = indent;
                    let spelt = Some(line.trim_start().into());
                    section.entries.push(Entry::Option {
                        key: key.into(),
                        value: value.into(),
                        spelt,
                    });
                }
                _ => section.entries.push(Entry::Other(line.into())),
            }
        }
        sections.push(section);
        sections.iter_mut().for_each(Section::trim);
        let (index, keeps_spelling) = (index_of(&sections, separator), sections.len() == 1);
        Self { sections, index, separator: separator.into(), keeps_spelling, edited: false }
    }

    /// The new text, if anything was set or removed.
    pub fn render(&self, no_spaces: bool) -> Option<String> {
        let separator = match self.separator.trim() {
            "" => " ".into(),
            bare if no_spaces => bare.into(),
            bare => format!(" {bare} "),
        };
        let mut text = String::new();
        for section in self.sections.iter().filter(|section| !section.is_removed) {
            if !section.name.is_empty() {
                let gap = if text.is_empty() { "" } else { "\n" };
                let _ = writeln!(text, "{gap}[{}]{}", section.name, section.remark);
            }
            let mut follows_option = false;
            for entry in &section.entries {
                let _ = match entry {
                    Entry::Removed => continue,
                    Entry::Option { value, spelt: Some(first), .. } if self.keeps_spelling => {
                        writeln!(
                            text,
                            "{first}{}",
                            &value[value.find('\n').unwrap_or(value.len())..]
                        )
                    }
                    Entry::Option { key, value, .. } => writeln!(text, "{key}{separator}{value}"),
                    // Indented, it would be read as more of the option's value.
                    Entry::Other(line) if follows_option && is_content(line) => {
                        writeln!(text, "{}", line.trim_start())
                    }
                    Entry::Other(line) => writeln!(text, "{line}"),
                };
                follows_option = matches!(entry, Entry::Option { .. });
            }
        }
        self.edited.then_some(text)
    }

    pub fn has_section(&self, name: &str) -> bool {
        self.index.contains_key(name)
    }

    /// A section's options. The empty name stands for those outside any section.
    pub fn section(&self, name: &str) -> Option<Map> {
        let parts = self.index.get(name).filter(|_| !name.contains('\n'))?;
        Some(parts.iter().flat_map(|(part, _)| self.sections[*part].options()).collect())
    }

    pub fn get(&self, section: &str, key: &str) -> Option<String> {
        let (part, at) = self.index.get(&[section, key].join("\n"))?.last()?;
        match &self.sections[*part].entries[*at] {
            Entry::Option { value, .. } => Some(value.clone()),
            _ => None,
        }
    }

    pub fn to_map(&self) -> Map {
        let mut all = Map::new();
        for section in self.sections.iter().filter(|section| !section.is_removed) {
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
        let parts = self.index.entry(name.into()).or_default();
        if parts.is_empty() {
            parts.push((self.sections.len(), 0));
            self.sections.push(Section { name: name.into(), ..Section::default() });
            self.edited = true;
        }
        parts[0].0
    }

    /// A new option takes the place of a commented-out one of its name, or else goes last.
    pub fn set(&mut self, section: &str, key: &str, value: &str) {
        let (first, name) = (self.add_section(section), [section, key].join("\n"));
        let known = [name.clone(), [section, key].join("\n#")].into_iter().find_map(|name| {
            let place = *self.index.get(&name)?.first()?;
            Some(place).filter(|(part, _)| !self.sections[*part].is_removed)
        });
        self.remove(section, key);
        let (part, at) = known.unwrap_or_else(|| {
            self.sections[first].entries.push(Entry::Removed);
            (first, self.sections[first].entries.len() - 1)
        });
        self.sections[part].entries[at] =
            Entry::Option { key: key.into(), value: value.into(), spelt: None };
        self.index.insert(name, vec![(part, at)]);
        self.edited = true;
    }

    pub fn remove(&mut self, section: &str, key: &str) -> Option<String> {
        let old = self.get(section, key)?;
        for (part, at) in self.index.remove(&[section, key].join("\n"))? {
            self.sections[part].entries[at] = Entry::Removed;
        }
        self.edited = true;
        Some(old)
    }

    pub fn remove_section(&mut self, name: &str) -> Option<Map> {
        let old = self.section(name).filter(|_| !name.is_empty())?;
        for key in old.keys() {
            self.remove(name, &key.to_string());
        }
        for (part, _) in self.index.remove(name)? {
            self.sections[part].is_removed = true;
        }
        self.edited = true;
        Some(old)
    }

    /// Whether an option would be read back as it was set, and not as other options or sections.
    pub fn can_hold(&self, key: &str, value: &str) -> bool {
        let text = format!("{key}{}{value}", self.separator);
        let alone = Self::parse(&text, &self.separator);
        match alone.sections.as_slice() {
            [only] => only.entries.len() == 1 && alone.get("", key).is_some(),
            _ => false,
        }
    }
}

fn index_of(sections: &[Section], separator: &str) -> HashMap<String, Vec<Position>> {
    let mut index: HashMap<String, Vec<Position>> = HashMap::new();
    for (part, Section { name, entries, .. }) in sections.iter().enumerate() {
        index.entry(name.clone()).or_default().push((part, 0));
        for (at, entry) in entries.iter().enumerate() {
            let key = match entry {
                Entry::Option { key, .. } => Some(format!("{name}\n{key}")),
                Entry::Other(line) if line.starts_with('#') => {
                    let option = split_option(line.trim_start_matches('#'), separator);
                    option.map(|(key, _)| format!("{name}\n#{key}"))
                }
                _ => None,
            };
            if let Some(key) = key {
                index.entry(key).or_default().push((part, at));
            }
        }
    }
    index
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
