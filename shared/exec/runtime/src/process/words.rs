//! Splits command lines into words, and expands nothing.

use crate::{Error, Result};

/// Python's `shlex.split`. The `shlex` crate follows the shell instead, and would silently drop
/// a user's arguments from a `#` on.
pub fn split_words(line: &str) -> Result<Vec<String>> {
    let mut words = Vec::new();
    let mut word: Option<String> = None;
    let mut quote = None;
    let mut rest = line.chars();
    while let Some(next) = rest.next() {
        if quote.is_none() && matches!(next, ' ' | '\t' | '\r' | '\n') {
            words.extend(word.take());
            continue;
        }
        let word = word.get_or_insert_default();
        match (quote, next) {
            (None, '\'' | '"') => quote = Some(next),
            (Some(open), _) if open == next => quote = None,
            (None | Some('"'), '\\') => {
                let escaped = rest.next().ok_or_else(|| Error::invalid("No escaped character"))?;
                if quote.is_some() && !matches!(escaped, '"' | '\\') {
                    word.push('\\');
                }
                word.push(escaped);
            }
            _ => word.push(next),
        }
    }
    if quote.is_some() {
        return Err(Error::invalid("No closing quotation"));
    }
    words.extend(word);
    Ok(words)
}

/// The program, and its one argument if any, that a script's `#!` line names. Unlike the kernel,
/// this puts up with a byte order mark and a carriage return.
pub fn interpreter(script: &[u8]) -> Option<Vec<String>> {
    let script = script.strip_prefix("\u{feff}".as_bytes()).unwrap_or(script);
    let line = script.strip_prefix(b"#!")?.split(|byte| *byte == b'\n').next()?;
    let line = str::from_utf8(line).ok()?.trim();
    (!line.is_empty()).then(|| line.splitn(2, [' ', '\t']).map(|it| it.trim().into()).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotes_and_backslashes_join_and_nothing_is_expanded() {
        let words = split_words(r#" a\ b 'c "d' "e\"\$f" '' $HOME|#x "#).unwrap();
        assert_eq!(words, ["a b", "c \"d", "e\"\\$f", "", "$HOME|#x"]);
        assert!(split_words("'open").is_err() && split_words("end\\").is_err());
    }

    #[test]
    fn any_words_survive_quoting() {
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..500 {
            let mut word = || {
                (0..random.u8(..6))
                    .filter_map(|_| random.choice("a '\"\\\né".chars().collect::<Vec<_>>()))
                    .collect()
            };
            let words: [String; 3] = [word(), word(), word()];
            let quoted = words.clone().map(|word| format!("'{}'", word.replace('\'', r"'\''")));
            assert_eq!(split_words(&quoted.join(" ")).unwrap(), words);
        }
    }
}
