//! What an action would be on the command line.

use std::collections::BTreeSet;

use maud::{Markup, Render};
use pinch_value::{Value, json};
use pinch_yaml::{parse_arg, split_keyword};

use super::ui;

pub(super) struct Command {
    program: &'static str,
    /// These and the flags are as a shell must be given them.
    words: Vec<String>,
    flags: Vec<String>,
    /// The flag that says how the first word is read.
    kind: &'static str,
}

/// For a shell. No argument can hold a zero byte.
pub(super) fn quoted(word: &str) -> String {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"_-.,:/=@%+".contains(&byte);
    match !word.is_empty() && word.bytes().all(is_plain) {
        true => word.into(),
        false => shlex::try_quote(&word.replace('\0', "")).map(Into::into).unwrap_or_default(),
    }
}

/// Whether a word may have a YAML anchor and an alias of it. A few hundred bytes of those take tens
/// of megabytes to read, so no page reads such a word.
pub(super) fn has_alias(word: &str) -> bool {
    let may_begin =
        |at: usize| !word[..at].ends_with(|c: char| c.is_ascii_alphanumeric() || c == '>');
    let initials = |mark: char| -> BTreeSet<char> {
        let places = word.match_indices(mark).map(|(at, _)| at).filter(|at| may_begin(*at));
        places.filter_map(|at| word[at + 1..].chars().next()).filter(|c| *c != ' ').collect()
    };
    !initials('&').is_disjoint(&initials('*'))
}

/// The word that the commands would read as this value.
pub(super) fn word_for(value: &Value) -> String {
    match value {
        Value::Str(text)
            if !has_alias(text)
                && parse_arg(text) == *value
                && split_keyword(text).is_none()
                && !text.starts_with('=')
                && !text.trim().is_empty()
                && !text.contains(|c: char| c < ' ') =>
        {
            text.clone()
        }
        Value::Bool(_) | Value::Null => value.to_string(),
        // A word with a bare # in it is not read as YAML.
        _ => json::to_string(value, &json::Style::default()).replace('#', "\\u0023"),
    }
}

impl Command {
    pub fn new(program: &'static str) -> Self {
        Self { program, words: Vec::new(), flags: Vec::new(), kind: "" }
    }

    pub fn runner(name: &str) -> Self {
        Self::new("pinch-run").word(name)
    }

    pub fn word(self, word: &str) -> Self {
        self.raw(quoted(word))
    }

    pub fn raw(mut self, for_the_shell: String) -> Self {
        self.words.push(for_the_shell);
        self
    }

    pub fn value(self, value: impl Into<Value>) -> Self {
        self.word(&word_for(&value.into()))
    }

    pub fn named(self, name: &str, value: impl Into<Value>) -> Self {
        self.raw(format!("{}={}", quoted(name), quoted(&word_for(&value.into()))))
    }

    pub fn flag(mut self, flag: &str, value: Option<&str>) -> Self {
        self.flags.push(match value {
            Some(value) if value.starts_with('-') => format!("{flag}={}", quoted(value)),
            Some(value) => format!("{flag} {}", quoted(value)),
            None => flag.into(),
        });
        self
    }

    pub fn kind(self, kind: &'static str) -> Self {
        Self { kind, ..self }
    }

    pub fn line(&self) -> String {
        let looks_like_a_flag =
            |word: &String| word.trim_start_matches(['\'', '"']).starts_with('-');
        let (words, flags) = (self.words.join(" "), self.flags.join(" "));
        let parts = match self.words.iter().any(looks_like_a_flag) {
            true => [self.program, self.kind, &flags, "--", &words],
            false => [self.program, self.kind, &words, &flags, ""],
        };
        Vec::from_iter(parts.into_iter().filter(|part| !part.is_empty())).join(" ")
    }
}

impl Render for Command {
    fn render(&self) -> Markup {
        ui::copyable("On the command line", &self.line())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_alias_is_told_from_a_shells_own_marks() {
        for word in ["[&a x,*a]", "k={x: &é [1], y: *é}", "- [&1 x, [*1]]"] {
            assert!(has_alias(word), "{word}");
        }
        for word in ["cd /a && ls * &", "ls *1 2>&1", "curl 'h?a&b' -o *b", "&", "*"] {
            assert!(!has_alias(word), "{word}");
        }
    }

    #[test]
    fn a_shell_and_the_command_read_back_the_very_values() {
        let mut random = fastrand::Rng::with_seed(2);
        let pieces = [
            "a", " ", "=", "'", "\"", "$(x)", "`", "#", "-", "007", "true", "\n", "[", ": ", "\\",
            "é", "!", "*",
        ];
        for _ in 0..3000 {
            let text: String =
                (0..random.usize(1..5)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            let line = Command::runner("test.arg").value(&text).named("key", &text).line();
            let mut words = shlex::split(&line).unwrap().split_off(1);
            if words[0] == "--" {
                words.remove(0);
            } else {
                assert!(words.iter().all(|word| !word.starts_with('-')), "{line}");
            }
            let (positional, named) = pinch_yaml::parse_args(&words[1..]);
            assert_eq!(
                (&positional[..], named.str("key")),
                (&[Value::from(&text)][..], Some(&*text)),
                "{line}"
            );
        }
    }
}
