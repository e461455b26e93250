//! Finds the secrets that this master has decrypted in what devices send back, such as a file's diff.

use std::collections::HashMap;
use std::sync::{LazyLock, PoisonError, RwLock};

use pinch_value::Value;

use crate::limits::{MASKED_BYTES, PLAINTEXTS_BYTES};

/// What stands for a secret, as in a masked pillar.
pub const MASK: &str = "**********";

#[derive(Default)]
struct Lines {
    /// Each line of each secret, the longest first, by how it begins. So a text is read once,
    /// however many secrets there are.
    by_start: HashMap<[u8; MASKED_BYTES], Vec<String>>,
    bytes: usize,
}

static LINES: LazyLock<RwLock<Lines>> = LazyLock::new(RwLock::default);

pub(crate) fn add(plaintext: &[u8]) {
    let mut lines = LINES.write().unwrap_or_else(PoisonError::into_inner);
    if lines.bytes > PLAINTEXTS_BYTES {
        *lines = Lines::default();
    }
    lines.add(str::from_utf8(plaintext).unwrap_or_default());
}

/// Masks every line of a decrypted secret in the texts of a value.
pub fn hide_plaintexts(value: &mut Value) {
    let lines = LINES.read().unwrap_or_else(PoisonError::into_inner);
    if lines.bytes > 0 {
        lines.hide(value);
    }
}

impl Lines {
    fn add(&mut self, plaintext: &str) {
        for line in plaintext.lines().map(str::trim) {
            let Some(start) = line.as_bytes().first_chunk() else { continue };
            let known = self.by_start.entry(*start).or_default();
            if let Err(at) = known.binary_search_by(|it| (line.len(), line).cmp(&(it.len(), it))) {
                known.insert(at, line.into());
                self.bytes += line.len() + size_of::<String>();
            }
        }
    }

    fn hide(&self, value: &mut Value) {
        match value {
            Value::List(items) => items.iter_mut().for_each(|item| self.hide(item)),
            Value::Map(map) => {
                // A state's key has its name, which may be a command.
                let entries = std::mem::take(map).into_iter().map(|(mut key, mut item)| {
                    self.hide(&mut key);
                    self.hide(&mut item);
                    (key, item)
                });
                *map = entries.collect();
            }
            Value::Str(text) => *text = self.hidden(text),
            _ => {}
        }
    }

    fn hidden(&self, text: &str) -> String {
        let (mut hidden, mut copied) = (String::new(), 0);
        for (at, _) in text.char_indices() {
            let rest = &text[at..];
            let known = rest.as_bytes().first_chunk().and_then(|start| self.by_start.get(start));
            if let Some(line) = known.into_iter().flatten().find(|line| rest.starts_with(*line)) {
                if at >= copied {
                    hidden.extend([&text[copied..at], MASK]);
                }
                copied = copied.max(at + line.len());
            }
        }
        hidden + &text[copied..]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_line_of_a_secret_is_masked_wherever_it_stands() {
        let mut lines = Lines::default();
        for secret in ["hunter2", "hunter2-long\n  zweite Zeile ä\n", "2-long-tail", "pin"] {
            lines.add(secret);
        }
        for (text, wanted) in [
            ("+psk=hunter2;hunter2", "+psk=#;#"),
            ("é hunter2-long-tail é", "é # é"),
            ("-zweite Zeile ä\n+hunter", "-#\n+hunter"),
            ("a pin", "a pin"),
        ] {
            assert_eq!(lines.hidden(text).replace(MASK, "#"), wanted);
        }
    }
}
