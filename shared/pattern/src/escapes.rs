//! Backslash escapes, in patterns and in replacements.

use crate::class::Letter;

/// Removes and returns up to `most` leading digits.
pub(crate) fn take_digits<'a>(text: &mut &'a str, radix: u32, most: usize) -> &'a str {
    let count = text.chars().take(most).take_while(|letter| letter.is_digit(radix)).count();
    let digits;
    (digits, *text) = text.split_at(count);
    digits
}

pub(crate) fn take_char(text: &mut &str) -> Option<char> {
    let mut letters = text.chars();
    let first = letters.next()?;
    *text = letters.as_str();
    Some(first)
}

/// What `\n` and its kin stand for.
pub(crate) fn control(name: char) -> Option<char> {
    Some(match name {
        'a' => '\x07',
        'b' => '\x08',
        'f' => '\x0c',
        'n' => '\n',
        'r' => '\r',
        't' => '\t',
        'v' => '\x0b',
        '\\' => '\\',
        _ => return None,
    })
}

/// Whether the digits after a backslash are a character's code and not a group's number.
pub(crate) fn is_octal(text: &str) -> bool {
    text.starts_with('0') || take_digits(&mut { text }, 8, 3).len() == 3
}

pub(crate) fn take_octal(text: &mut &str) -> Result<Letter, String> {
    let digits = take_digits(text, 8, 3);
    let code = Letter::from_str_radix(digits, 8).ok().filter(|code| *code <= 0o377);
    code.ok_or_else(|| format!("bad octal escape \\{digits}"))
}

/// The letter that an escape in a pattern stands for. `text` follows the backslash.
pub(crate) fn take_letter(text: &mut &str) -> Result<Letter, String> {
    if text.starts_with(|letter: char| letter.is_digit(8)) {
        return take_octal(text);
    }
    let name = take_char(text).ok_or("bad escape (end of pattern)")?;
    let length = match name {
        'x' => 2,
        'u' => 4,
        'U' => 8,
        _ if name.is_ascii_alphanumeric() => {
            return control(name).map(Letter::from).ok_or_else(|| format!("bad escape \\{name}"));
        }
        _ => return Ok(name.into()),
    };
    let digits = take_digits(text, 16, length);
    let code = Letter::from_str_radix(digits, 16).ok();
    code.filter(|code| digits.len() == length && *code <= char::MAX.into())
        .ok_or_else(|| format!("incomplete escape \\{name}{digits}"))
}
