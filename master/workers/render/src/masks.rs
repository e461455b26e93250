//! Finds secrets in what devices are sent and send back, such as a file's diff: those that this
//! master has decrypted, and the logins in URLs.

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
    lines.add_message(str::from_utf8(plaintext).unwrap_or_default());
}

/// Masks every line of a decrypted secret in the texts of a value.
pub fn hide_plaintexts(value: &mut Value) {
    let lines = LINES.read().unwrap_or_else(PoisonError::into_inner);
    if lines.bytes > 0 {
        rewrite(value, &|text| lines.hidden(text));
    }
}

/// Masks the password of every URL in the texts of a value, or a token in a web URL's user's place.
pub fn hide_logins(value: &mut Value) {
    rewrite(value, &without_logins);
}

fn rewrite(value: &mut Value, hidden: &dyn Fn(&str) -> String) {
    match value {
        Value::List(items) => items.iter_mut().for_each(|item| rewrite(item, hidden)),
        Value::Map(map) => {
            // A state's key has its name, which may be a command.
            let entries = std::mem::take(map).into_iter().map(|(mut key, mut item)| {
                rewrite(&mut key, hidden);
                rewrite(&mut item, hidden);
                (key, item)
            });
            *map = entries.collect();
        }
        Value::Str(text) => *text = hidden(text),
        _ => {}
    }
}

fn without_logins(text: &str) -> String {
    let mut parts = text.split("://");
    let mut hidden = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let is_web = hidden.ends_with("http") || hidden.ends_with("https");
        let authority = part.split(|it: char| it.is_whitespace() || "/\"|".contains(it)).next();
        let login = authority.and_then(|it| it.rsplit_once('@')).map_or("", |it| it.0);
        let host = &part[login.len()..];
        match login.split_once(':') {
            Some((user, password)) if !password.is_empty() => {
                hidden.extend(["://", user, ":", MASK, host])
            }
            _ if is_web && !login.is_empty() => hidden.extend(["://", MASK, host]),
            _ => hidden.extend(["://", part]),
        }
    }
    hidden
}

impl Lines {
    /// A file that is encrypted whole gives devices its values, and not its lines.
    fn add_message(&mut self, plaintext: &str) {
        self.add(plaintext);
        match pinch_yaml::load(plaintext) {
            Ok(data) => self.add_values(&data),
            // It may be a template, whose plain lines still show their values.
            Err(_) => {
                let lines = plaintext.lines().filter_map(|line| pinch_yaml::load(line).ok());
                lines.for_each(|data| self.add_values(&data));
            }
        }
    }

    fn add_values(&mut self, data: &Value) {
        match data {
            Value::List(items) => items.iter().for_each(|item| self.add_values(item)),
            Value::Map(map) => map.values().for_each(|item| self.add_values(item)),
            plain => self.add(&plain.to_string()),
        }
    }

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

    #[test]
    fn the_values_of_an_encrypted_file_are_masked() {
        let mut lines = Lines::default();
        lines.add_message("wifi:\n  psk: 'it''s mine' # depot\n  pins: [12345678]\n");
        lines.add_message("{% if true %}\ntoken: \"hunter2\"\n{% endif %}");
        let hidden = lines.hidden("psk=it's mine 12345678 hunter2 token");
        assert_eq!(hidden.replace(MASK, "#"), "psk=# # # token");
    }

    #[test]
    fn the_login_of_each_url_is_masked() {
        for (text, wanted) in [
            ("deb http://me:p@ss@host/a@b main", "deb http://me:#@host/a@b main"),
            ("git+https://token@host mqtt://:word@host:1", "git+https://#@host mqtt://:#@host:1"),
            (
                "ssh://git@host:22/a http://host:80 a@b ://",
                "ssh://git@host:22/a http://host:80 a@b ://",
            ),
        ] {
            assert_eq!(without_logins(text).replace(MASK, "#"), wanted);
        }
    }
}
