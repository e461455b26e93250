//! String and number literals, which are Python's.

use crate::error::{Result, fault, refuse};
use crate::object::Object;

/// Reads the quoted string that `source` starts with, and says how long it was there.
pub fn string(source: &str) -> Result<(Object, usize)> {
    let mut chars = source.chars();
    let quote = chars.next();
    let mut text = String::new();
    while let Some(c) = chars.next() {
        match c {
            '\\' => escape(&mut chars, &mut text)?,
            c if Some(c) == quote => {
                return Ok((text.into(), source.len() - chars.as_str().len()));
            }
            c => text.push(c),
        }
    }
    refuse!("a string is never closed")
}

fn escape(chars: &mut std::str::Chars<'_>, text: &mut String) -> Result<()> {
    let rest = chars.as_str();
    let Some(letter) = chars.next() else { return Ok(()) };
    let (digits, radix) = match letter {
        'x' => (1..3, 16),
        'u' => (1..5, 16),
        'U' => (1..9, 16),
        '0'..='7' => (0..rest.bytes().take(3).take_while(|b| matches!(b, b'0'..=b'7')).count(), 8),
        '\n' => return Ok(()),
        _ => {
            match "abfnrtv\\'\"".find(letter) {
                Some(index) => text.push(char::from(b"\x07\x08\x0c\n\r\t\x0b\\'\""[index])),
                None => text.extend(['\\', letter]),
            }
            return Ok(());
        }
    };
    let code = rest.get(digits.clone()).and_then(|digits| u32::from_str_radix(digits, radix).ok());
    let c = code.and_then(char::from_u32);
    text.push(c.ok_or_else(|| fault!("a string has a malformed \\{letter} escape"))?);
    *chars = rest[digits.end..].chars();
    Ok(())
}

/// Reads the number that `source` starts with. After a dot, as in `row.0.1`, it is an index.
pub fn number(source: &str, after_dot: bool) -> Result<(Object, usize)> {
    let run = |from: usize, radix| {
        from + source[from..].chars().take_while(|&c| c.is_digit(radix) || c == '_').count()
    };
    let digit_at = |at| source.as_bytes().get(at).is_some_and(u8::is_ascii_digit);
    let (start, radix) = match source.get(..2) {
        Some("0x" | "0X") => (2, 16),
        Some("0o" | "0O") => (2, 8),
        Some("0b" | "0B") => (2, 2),
        _ => (0, 10),
    };
    let whole = run(start, radix);
    let mut end = whole;
    if radix == 10 && !after_dot {
        if source[end..].starts_with('.') && digit_at(end + 1) {
            end = run(end + 1, 10);
        }
        if source[end..].starts_with(['e', 'E']) {
            let exponent = end + 1 + usize::from(source[end + 1..].starts_with(['+', '-']));
            if digit_at(exponent) {
                end = run(exponent, 10);
            }
        }
    }
    let digits = source[start..end].replace('_', "");
    let number = if end > whole {
        digits.parse().ok().map(Object::Float)
    } else if radix == 10 && digits.starts_with('0') && digits.contains(|c| c != '0') {
        refuse!("a number cannot start with 0: write '{digits}' in quotes");
    } else {
        i64::from_str_radix(&digits, radix).ok().map(Object::Int)
    };
    Ok((number.ok_or_else(|| fault!("{} is not a 64-bit number", &source[..end]))?, end))
}
