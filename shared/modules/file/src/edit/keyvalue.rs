//! Sets `key=value` lines.

use pinch_runtime::Result;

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

fn same(a: &str, b: &str, ignore_case: bool) -> bool {
    a == b || ignore_case && a.to_lowercase() == b.to_lowercase()
}

impl KeyValues {
    pub fn apply(&self, file: &TextFile, how: &Save) -> Result<Option<String>> {
        let mut seen = vec![0; self.pairs.len()];
        for line in file.lines() {
            self.fate(&line?.text, &mut seen);
        }
        let lacking =
            self.pairs.iter().zip(seen).filter(|(_, seen)| *seen < self.count.unwrap_or(1));
        let missing: Vec<String> =
            lacking.map(|((key, value), _)| format!("{key}{}{value}", self.separator)).collect();
        file.edit(how, &|out| {
            if self.prepend_if_not_found && !self.append_if_not_found {
                missing.iter().rev().try_for_each(|line| out.add(line))?;
            }
            let mut seen = vec![0; self.pairs.len()];
            for line in file.lines() {
                let line = line?;
                match self.fate(&line.text, &mut seen) {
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

    /// `seen` counts the lines that each key has so far.
    fn fate(&self, line: &str, seen: &mut [usize]) -> Fate {
        let bare = match &self.uncomment {
            Some(marks) => line.trim_start_matches(|c| marks.contains(c)),
            None => line.trim_start(),
        };
        let found = bare.split_once(&self.separator).and_then(|(key, value)| {
            let at = self.pairs.iter().position(|(it, _)| same(it, key, self.key_ignore_case))?;
            Some((at, key, value))
        });
        let Some((at, key, value)) = found else {
            let starts = |(key, _): &(String, String)| {
                bare.get(..key.len()).is_some_and(|start| same(start, key, self.key_ignore_case))
            };
            return if self.prune && !self.pairs.iter().any(starts) {
                Fate::Remove
            } else {
                Fate::Keep
            };
        };
        let (wanted, is_commented) = (&self.pairs[at].1, bare.len() < line.len());
        match self.count {
            Some(count) if seen[at] < count => {}
            _ if is_commented => return Fate::Keep,
            Some(_) => return Fate::Remove,
            None => {}
        }
        seen[at] += 1;
        if !is_commented && same(value.trim(), wanted.trim(), self.value_ignore_case) {
            return Fate::Keep;
        }
        Fate::Replace(format!("{key}{}{wanted}", self.separator))
    }
}
