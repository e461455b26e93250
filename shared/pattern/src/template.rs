//! Replacement texts, with their `\1` and `\g<name>`.

use crate::escapes::{control, is_octal, take_char, take_digits, take_octal};
use crate::{Error, Match, Regex};

/// Texts, each followed by a group but the last.
pub(crate) struct Template(Vec<(String, Option<usize>)>);

impl Template {
    pub(crate) fn new(template: &str, regex: &Regex) -> Result<Self, Error> {
        Self::parse(template, regex).map_err(|reason| Error(format!("bad replacement: {reason}")))
    }

    fn parse(mut rest: &str, regex: &Regex) -> Result<Self, String> {
        let (mut parts, mut text) = (Vec::new(), String::new());
        while let Some((plain, escape)) = rest.split_once('\\') {
            text.push_str(plain);
            rest = escape;
            if let Some(name) = take_group(&mut rest)? {
                let number = name.parse().ok().filter(|number| *number <= regex.group_count());
                let number = number.or_else(|| regex.group_number(name));
                let number = number.ok_or_else(|| format!("invalid group reference {name}"))?;
                parts.push((std::mem::take(&mut text), Some(number)));
            } else if is_octal(rest) {
                text.extend(char::from_u32(take_octal(&mut rest)?));
            } else {
                let name = take_char(&mut rest).ok_or("bad escape (end of pattern)")?;
                match control(name) {
                    Some(letter) => text.push(letter),
                    None if name.is_ascii_alphabetic() => {
                        return Err(format!("bad escape \\{name}"));
                    }
                    None => text.extend(['\\', name]),
                }
            }
        }
        parts.push((text + rest, None));
        Ok(Self(parts))
    }

    /// Appends the replacement for a match, as long as `out` stays within `most_bytes`.
    pub(crate) fn expand(
        &self,
        found: &Match<'_>,
        out: &mut Vec<u8>,
        most_bytes: usize,
    ) -> Result<(), Error> {
        for (text, group) in &self.0 {
            out.extend_from_slice(text.as_bytes());
            out.extend_from_slice(group.and_then(|group| found.bytes(group)).unwrap_or_default());
            if out.len() > most_bytes {
                return Err(Error(format!("a replacement makes more than {most_bytes} bytes")));
            }
        }
        Ok(())
    }
}

/// The number or name of the group that an escape refers to, if it refers to one.
fn take_group<'a>(rest: &mut &'a str) -> Result<Option<&'a str>, String> {
    if let Some(named) = rest.strip_prefix("g<") {
        let name;
        (name, *rest) = named.split_once('>').ok_or("missing >, unterminated name")?;
        return Ok(Some(name));
    }
    let digits = if is_octal(rest) { "" } else { take_digits(rest, 10, 2) };
    Ok(Some(digits).filter(|digits| !digits.is_empty()))
}
