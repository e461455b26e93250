//! The type of a scalar: YAML 1.1's rules, with Salt's for leading zeros and timestamps.

use base64ct::{Base64Unpadded, Encoding};
use pinch_value::Value;

const STANDARD_PREFIX: &str = "tag:yaml.org,2002:";

/// The value of a scalar, given its tag and whether it was written without quotes.
pub(crate) fn construct(text: String, tag: Option<&str>, plain: bool) -> Result<Value, String> {
    let tag = match tag {
        None if !plain => return Ok(Value::Str(text)),
        Some("!") if text.is_empty() => return Ok(Value::Str(text)),
        None | Some("!") => return Ok(resolve(&text).unwrap_or(Value::Str(text))),
        Some(tag) => tag,
    };
    let value = match standard_tag(tag) {
        "str" | "python/unicode" | "timestamp" => Some(Value::Str(text)),
        "null" => Some(Value::Null),
        "bool" => resolve(&text.to_ascii_lowercase()).filter(|value| value.as_bool().is_some()),
        "int" => integer(&text).flatten().or_else(|| text.parse().ok()).map(Value::Int),
        "float" => float(&text).or_else(|| text.parse().ok()).map(Value::Float),
        "binary" => {
            let digits: String = text.split_ascii_whitespace().collect();
            Base64Unpadded::decode_vec(digits.trim_end_matches('=')).ok().map(Value::Bytes)
        }
        _ => None,
    };
    value.ok_or_else(|| wrong_tag(tag, "this value"))
}

/// The `str` of `!!str`; empty for a tag that is not YAML's own.
pub(crate) fn standard_tag(tag: &str) -> &str {
    tag.strip_prefix(STANDARD_PREFIX).unwrap_or_default()
}

pub(crate) fn wrong_tag(tag: &str, what: &str) -> String {
    let tag = tag.replace(STANDARD_PREFIX, "!!");
    format!("the tag {tag:?} cannot be applied to {what} (quote it if it is text)")
}

/// What unquoted text stands for, unless it is a string. An integer past 64 bits is one.
pub(crate) fn resolve(text: &str) -> Option<Value> {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Some(Value::Null),
        "yes" | "Yes" | "YES" | "true" | "True" | "TRUE" | "on" | "On" | "ON" => Some(true.into()),
        "no" | "No" | "NO" | "false" | "False" | "FALSE" | "off" | "Off" | "OFF" => {
            Some(false.into())
        }
        _ if !text.starts_with(|c| matches!(c, '0'..='9' | '-' | '+' | '.')) => None,
        _ => integer(text).flatten().map(Value::Int).or_else(|| float(text).map(Value::Float)),
    }
}

/// Whether some YAML 1.1 reader takes this text, unquoted, for anything but a string.
pub(crate) fn looks_typed(text: &str) -> bool {
    resolve(text).is_some()
        || integer(text).is_some()
        || matches!(text, "<<" | "=")
        || timestamp(text).is_some()
}

fn split_sign(text: &str) -> (&str, &str) {
    text.split_at(usize::from(text.starts_with(['-', '+'])))
}

/// Digits of the radix and underscores, perhaps none.
fn is_digits(text: &str, radix: u32) -> bool {
    text.chars().all(|c| c == '_' || c.is_digit(radix))
}

fn is_decimal(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_digit()) && is_digits(text, 10)
}

/// The leading decimal of `1:02:03`, and the base 60 digits after it.
fn base_60(text: &str) -> Option<(&str, Vec<u8>)> {
    let digit = |part: &str| match part.as_bytes() {
        [b'0'..=b'9'] | [b'0'..=b'5', b'0'..=b'9'] => part.parse().ok(),
        _ => None,
    };
    let mut parts = text.split(':');
    let first = parts.next().filter(|first| is_decimal(first))?;
    Some((first, parts.map(digit).collect::<Option<_>>()?))
}

/// Nothing if the text is not shaped like an integer, and `Some(None)` if it has no 64-bit value.
fn integer(text: &str) -> Option<Option<i64>> {
    let (sign, body) = split_sign(text);
    let (digits, radix, sixties) = match body.as_bytes() {
        [b'0', b'b', _, ..] => (&body[2..], 2, Vec::new()),
        [b'0', b'x', _, ..] => (&body[2..], 16, Vec::new()),
        // Salt drops leading zeros, so that a mode of 0644 keeps its digits. After a sign it does
        // not.
        [b'0', ..] if is_digits(body, 8) => {
            (body, if sign.is_empty() { 10 } else { 8 }, Vec::new())
        }
        [b'1'..=b'9', ..] => base_60(body).map(|(first, rest)| (first, 10, rest))?,
        _ => return None,
    };
    is_digits(digits, radix).then(|| {
        let first = u64::from_str_radix(&digits.replace('_', ""), radix).ok()?;
        let size = sixties
            .into_iter()
            .try_fold(first, |sum, digit| sum.checked_mul(60)?.checked_add(digit.into()))?;
        if sign == "-" { 0_i64.checked_sub_unsigned(size) } else { size.try_into().ok() }
    })
}

fn float(text: &str) -> Option<f64> {
    let (sign, body) = split_sign(text);
    let size = match body.split_once('.')? {
        ("", "inf" | "Inf" | "INF") => f64::INFINITY,
        ("", "nan" | "NaN" | "NAN") if sign.is_empty() => f64::NAN,
        (whole, fraction) if whole.contains(':') && is_digits(fraction, 10) => {
            let (first, mut sixties) = base_60(whole)?;
            let last = decimal(&format!("{}.{fraction}", sixties.pop()?))?;
            let high =
                sixties.into_iter().fold(decimal(first)?, |sum, d| sum * 60.0 + f64::from(d));
            high * 60.0 + last
        }
        (whole, rest) => {
            // YAML 1.1 wants a sign in the exponent, and none before a bare fraction.
            let (fraction, exponent) = rest.split_once(['e', 'E']).unwrap_or((rest, "+0"));
            let bare_fraction = sign.is_empty() && whole.is_empty() && is_decimal(fraction);
            let digits = bare_fraction || is_decimal(whole) && is_digits(fraction, 10);
            let exponent = exponent.starts_with(['-', '+']) && !exponent.contains('_');
            (digits && exponent).then(|| decimal(body))??
        }
    };
    Some(if sign == "-" { -size } else { size })
}

fn decimal(text: &str) -> Option<f64> {
    text.replace('_', "").parse().ok()
}

/// Matches `2024-03-01`, or `2024-3-1 10:20:30.5 +01:00` and its shorter forms.
fn timestamp(text: &str) -> Option<()> {
    fn digits(text: &str, fewest: usize, most: usize) -> Option<&str> {
        let rest = text.trim_start_matches(|c: char| c.is_ascii_digit());
        (fewest..=most).contains(&(text.len() - rest.len())).then_some(rest)
    }
    fn field(text: &str, before: char, fewest: usize) -> Option<&str> {
        digits(text.strip_prefix(before)?, fewest, 2)
    }
    let blanks = [' ', '\t'];
    let rest = field(field(digits(text, 4, 4)?, '-', 1)?, '-', 1)?;
    if rest.is_empty() {
        return (text.len() == "2024-03-01".len()).then_some(());
    }
    let time = rest.strip_prefix(['T', 't']).unwrap_or(rest.trim_start_matches(blanks));
    let rest = field(field(digits(time, 1, 2)?, ':', 2)?, ':', 2)?;
    let rest = rest.strip_prefix('.').and_then(|rest| digits(rest, 0, usize::MAX)).unwrap_or(rest);
    let zone = rest.trim_start_matches(blanks);
    if rest.is_empty() || zone == "Z" {
        return Some(());
    }
    let minutes = digits(zone.strip_prefix(['-', '+'])?, 1, 2)?;
    (minutes.is_empty() || field(minutes, ':', 2)?.is_empty()).then_some(())
}
