//! Sets `key=value` lines.

use pinch_runtime::{Error, Result};
use pinch_value::{Map, Sort, Value};

use crate::text::{Save, TextFile};

pub struct KeyValues {
    pub pairs: Vec<(String, String)>,
    pub separator: String,
    /// How many lines each key should have; `None` sets however many there are.
    pub count: Option<usize>,
    /// Characters that comment a line out. Such a line is used if the key needs one.
    pub uncomment: Option<String>,
    pub key_ignore_case: bool,
    pub value_ignore_case: bool,
    pub append_if_not_found: bool,
    pub prepend_if_not_found: bool,
    /// Remove the lines that do not start with one of the keys.
    pub prune: bool,
}

enum Fate {
    Keep,
    Remove,
    Replace(String),
}

/// Finds the key that a line starts with, in a time that does not grow with the number of keys.
struct Index {
    /// Each key's place among the pairs.
    places: Map,
    /// The keys' lengths in characters, the longest first.
    lengths: Vec<usize>,
    ignores_case: bool,
}

impl Index {
    fn new(pairs: &[(String, String)], ignores_case: bool) -> Result<Self> {
        let mut index = Self { places: Map::new(), lengths: Vec::new(), ignores_case };
        for (at, key) in pairs.iter().map(|(key, _)| key.trim()).enumerate() {
            if key.is_empty() || index.places.insert(index.fold(key), at as u64).is_some() {
                return Err(Error::invalid(format!("the key {key:?} is empty, or is given twice")));
            }
            index.lengths.push(key.chars().count());
        }
        index.lengths.order_by(|a, b| b.cmp(a));
        index.lengths.dedup();
        Ok(index)
    }

    fn fold(&self, key: &str) -> String {
        if self.ignores_case { key.to_lowercase() } else { key.into() }
    }

    /// The place of each key that the text starts with, and the text after it.
    fn starts<'t>(&self, text: &'t str) -> impl Iterator<Item = (usize, &'t str)> {
        self.lengths.iter().filter_map(move |length| {
            let end = text.char_indices().nth(*length).map_or(text.len(), |(at, _)| at);
            let place = self.places.get(&self.fold(&text[..end])).and_then(Value::as_int)?;
            Some((place as usize, &text[end..]))
        })
    }
}

impl KeyValues {
    pub fn apply(&self, file: &TextFile, how: &Save) -> Result<Option<String>> {
        if self.separator.is_empty() || self.separator.contains(['\n', '\r']) {
            return Err(Error::invalid("separator cannot be empty, or end the line"));
        }
        let index = Index::new(&self.pairs, self.key_ignore_case)?;
        let mut seen = vec![0; self.pairs.len()];
        for line in file.lines() {
            self.fate(&index, &line?.text, &mut seen);
        }
        let mut missing = Vec::new();
        for ((key, value), seen) in self.pairs.iter().zip(seen) {
            let line = || format!("{key}{}{value}", self.separator);
            missing.extend((seen..self.count.unwrap_or(1)).map(|_| line()));
        }
        file.edit(how, &|out| {
            if self.prepend_if_not_found && !self.append_if_not_found {
                missing.iter().rev().try_for_each(|line| out.add(line))?;
            }
            let mut seen = vec![0; self.pairs.len()];
            for line in file.lines() {
                let line = line?;
                match self.fate(&index, &line.text, &mut seen) {
                    Fate::Keep => out.keep(&line)?,
                    Fate::Replace(text) => out.add(&text)?,
                    Fate::Remove => {}
                }
            }
            if self.append_if_not_found {
                missing.iter().try_for_each(|line| out.add(line))?;
            }
            Ok(())
        })
    }

    /// The key that a text sets, and its value. Blanks around the separator do not count.
    fn setting<'t>(&self, index: &Index, text: &'t str) -> Option<(usize, &'t str)> {
        index.starts(text).find_map(|(at, rest)| {
            let value = match self.separator.trim() {
                "" => rest.strip_prefix([' ', '\t'])?,
                bare => rest.trim_start().strip_prefix(bare)?,
            };
            // With `: ` between them, `a:b: c` sets `a:b`.
            let is_part_of_key = !self.separator.trim().is_empty()
                && !text[..text.len() - value.trim_start().len()].contains(&self.separator)
                && !rest.starts_with(char::is_whitespace)
                && !value.starts_with(char::is_whitespace)
                && value.contains(&self.separator);
            (!is_part_of_key).then_some((at, value.trim_start()))
        })
    }

    /// `seen` counts the lines that each key has so far.
    fn fate(&self, index: &Index, line: &str, seen: &mut [usize]) -> Fate {
        let marks = self.uncomment.as_deref().unwrap_or_default();
        let (active, uncommented) =
            (line.trim_start(), line.trim_start_matches(|c| marks.contains(c)));
        let found = self.setting(index, active).map(|it| (it, line));
        let found = found.or_else(|| Some((self.setting(index, uncommented)?, uncommented)));
        let Some(((at, value), text)) = found else {
            let has_key = |text| index.starts(text).next().is_some();
            let goes = self.prune && !has_key(active) && !has_key(uncommented);
            return if goes { Fate::Remove } else { Fate::Keep };
        };
        let (wanted, is_commented) = (&self.pairs[at].1, text.len() < line.len());
        match self.count {
            Some(count) if seen[at] < count => {}
            _ if is_commented => return Fate::Keep,
            // It may belong to a block of its own, as after `Match` in sshd's settings.
            Some(_) if active.len() < line.len() => return Fate::Keep,
            Some(_) => return Fate::Remove,
            None => {}
        }
        seen[at] += 1;
        let (old, new) = (value.trim(), wanted.trim());
        let is_set =
            old == new || self.value_ignore_case && old.to_lowercase() == new.to_lowercase();
        if is_set && !is_commented {
            return Fate::Keep;
        }
        let start = &text[..text.len() - value.len()];
        // A value that brings its own blank does not get a second.
        let start = if wanted.starts_with(' ') && !self.separator.ends_with(' ') {
            start.trim_end_matches(' ')
        } else {
            start
        };
        Fate::Replace([start, wanted].concat())
    }
}
