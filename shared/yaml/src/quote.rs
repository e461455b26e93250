//! Which quotes a string needs, so that it is read back as itself.

use crate::scalar;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Quotes {
    None,
    Single,
    Double,
}

pub(crate) fn is_break(c: char) -> bool {
    matches!(c, '\n' | '\r' | '\u{85}' | '\u{2028}' | '\u{2029}')
}

/// Whether a character can only be written as an escape.
pub(crate) fn needs_escape(c: char, allow_unicode: bool) -> bool {
    match c {
        '\n' | ' '..='~' => false,
        '\u{feff}' => true,
        '\u{a0}'..='\u{fffd}' => !allow_unicode,
        _ => true,
    }
}

/// The lightest quotes that will do, inside a flow collection or outside.
pub(crate) fn choose(text: &str, in_flow: bool, allow_unicode: bool) -> Quotes {
    let mut pairs = text.chars().zip(text.chars().skip(1));
    if text.chars().any(|c| needs_escape(c, allow_unicode))
        || pairs.any(|(a, b)| a == ' ' && is_break(b) || is_break(a) && b == ' ')
    {
        return Quotes::Double;
    }
    let first_word = text.split(' ').next().unwrap_or_default();
    let is_syntax = text.starts_with(|c| " #,[]{}&*!|>'\"%@`".contains(c))
        || matches!(first_word, "-" | "?")
        || text.starts_with("---")
        || text.starts_with("...")
        || text.ends_with([' ', ':'])
        || text.contains(": ")
        || text.contains(" #")
        || in_flow && text.contains([',', '?', '[', ']', '{', '}', ':']);
    if is_syntax || text.contains(is_break) || scalar::looks_typed(text) {
        Quotes::Single
    } else {
        Quotes::None
    }
}

/// A character as it is escaped inside double quotes.
pub(crate) fn escape(c: char) -> String {
    let letter = match c {
        '\0' => '0',
        '\x07' => 'a',
        '\x08' => 'b',
        '\t' => 't',
        '\n' => 'n',
        '\x0b' => 'v',
        '\x0c' => 'f',
        '\r' => 'r',
        '\x1b' => 'e',
        '"' | '\\' => c,
        '\u{85}' => 'N',
        '\u{a0}' => '_',
        '\u{2028}' => 'L',
        '\u{2029}' => 'P',
        ..='\u{ff}' => return format!("\\x{:02X}", u32::from(c)),
        ..='\u{ffff}' => return format!("\\u{:04X}", u32::from(c)),
        _ => return format!("\\U{:08X}", u32::from(c)),
    };
    format!("\\{letter}")
}

/// A string in double quotes, on one line however long.
pub fn double_quoted(text: &str, allow_unicode: bool) -> String {
    let mut quoted = String::from('"');
    for c in text.chars() {
        if matches!(c, '"' | '\\') || is_break(c) || needs_escape(c, allow_unicode) {
            quoted.push_str(&escape(c));
        } else {
            quoted.push(c);
        }
    }
    quoted + "\""
}
