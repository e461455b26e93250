//! Numbers, sizes and dates.

use jiff::tz::TimeZone;
use jiff::{Timestamp, civil};

use crate::budget;
use crate::builtins::{Args, Table};
use crate::error::{Result, fault, refuse};
use crate::object::Object;

pub const ALL: Table = &[
    ("int", int),
    ("float", |it, args| {
        let default = args.take("default").unwrap_or(Object::Float(0.0));
        Ok(to_float(it)?.map_or(default, Object::Float))
    }),
    ("to_num", to_num),
    ("str_to_num", to_num),
    ("is_hex", |it, _| Ok(it.text().is_ok_and(|text| is_hex(text)).into())),
    ("abs", |it, _| it.signed(it.float()?.is_sign_negative())),
    ("round", round),
    ("filesizeformat", filesizeformat),
    ("human_to_bytes", human_to_bytes),
    ("strftime", strftime),
    ("date_format", strftime),
];

/// An underscore may stand between two digits.
fn without_separators(text: &str) -> Option<String> {
    let (text, is_digit) = (text.trim(), |c: char| c.is_ascii_alphanumeric());
    let is_inside = |(at, _): (usize, _)| {
        text[..at].ends_with(is_digit) && text[at + 1..].starts_with(is_digit)
    };
    text.match_indices('_').all(is_inside).then(|| text.replace('_', ""))
}

/// Python's `int(text, base)`, where base 0 goes by the prefix.
fn parse_int(text: &str, base: u32) -> Option<i64> {
    let text = without_separators(text)?.to_ascii_lowercase();
    let (sign, digits) = text.split_at(usize::from(text.starts_with(['+', '-'])));
    let prefixed = [("0x", 16), ("0o", 8), ("0b", 2)].into_iter().find_map(|(prefix, radix)| {
        Some((digits.strip_prefix(prefix).filter(|_| base == 0 || base == radix)?, radix))
    });
    let (digits, radix) = prefixed.unwrap_or((digits, if base == 0 { 10 } else { base }));
    (2..=36).contains(&radix).then(|| i64::from_str_radix(&[sign, digits].concat(), radix).ok())?
}

fn is_hex(text: &str) -> bool {
    let digits = text.strip_prefix("0x").or(text.strip_prefix("0X")).unwrap_or(text);
    !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_hexdigit())
}

fn to_float(subject: &Object) -> Result<Option<f64>> {
    match subject {
        Object::Str(_) | Object::Undefined(_) => {
            Ok(without_separators(subject.text()?).and_then(|text| text.parse().ok()))
        }
        _ => Ok(subject.as_float()),
    }
}

fn truncate(number: f64) -> Result<Object> {
    if number.abs() >= i64::MAX as f64 {
        refuse!("{number:e} does not fit in 64 bits");
    }
    Ok(Object::Int(number as i64))
}

fn int(subject: &Object, args: &mut Args) -> Result<Object> {
    let (default, base) =
        (args.take("default").unwrap_or(Object::Int(0)), args.int_or("base", 10)?);
    let exact = match subject {
        Object::Str(text) => u32::try_from(base).ok().and_then(|base| parse_int(text, base)),
        _ => subject.as_int(),
    };
    match (exact, to_float(subject)?) {
        (Some(number), _) => Ok(Object::Int(number)),
        (None, Some(number)) if number.is_finite() => truncate(number),
        _ => Ok(default),
    }
}

fn to_num(subject: &Object, _: &mut Args) -> Result<Object> {
    let Object::Str(text) = subject else { return truncate(subject.float()?) };
    let number = parse_int(text, 10).map(Object::Int).or(to_float(subject)?.map(Object::Float));
    Ok(number.unwrap_or_else(|| subject.clone()))
}

fn round(subject: &Object, args: &mut Args) -> Result<Object> {
    // A double has no digits beyond these.
    let (number, digits) = (subject.float()?, args.int_or("precision", 0)?.clamp(-300, 300));
    let scale = 10_f64.powi(digits as i32);
    Ok(match (&*args.text_or("method", "common")?, subject.as_int()) {
        // Python goes through a whole number, which has no negative zero.
        ("ceil", _) => Object::Float((number * scale).ceil() / scale + 0.0),
        ("floor", _) => Object::Float((number * scale).floor() / scale + 0.0),
        ("common", Some(whole)) if digits >= 0 => Object::Int(whole),
        ("common", Some(_)) => truncate(((number * scale).round_ties_even() / scale).round())?,
        // Printing rounds the exact value, where scaling it first would round twice.
        ("common", None) if digits >= 0 => {
            Object::Float(format!("{number:.*}", digits as usize).parse().unwrap_or(number))
        }
        ("common", None) => Object::Float((number * scale).round_ties_even() / scale),
        (other, _) => refuse!("the method is common, ceil or floor, not '{other}'"),
    })
}

fn filesizeformat(subject: &Object, args: &mut Args) -> Result<Object> {
    let bytes = to_float(subject)?.ok_or_else(|| subject.mismatch("a number"))?;
    let binary = args.flag("binary", false)?;
    let base: f64 = if binary { 1024.0 } else { 1000.0 };
    if bytes < base {
        return Ok(format!("{} Byte{}", bytes as i64, if bytes == 1.0 { "" } else { "s" }).into());
    }
    let power = (1..8).find(|power| bytes < base.powi(power + 1)).unwrap_or(8);
    let prefix =
        if binary || power > 1 { char::from(b"KMGTPEZY"[power as usize - 1]) } else { 'k' };
    Ok(format!("{:.1} {prefix}{}B", bytes / base.powi(power), if binary { "i" } else { "" }).into())
}

/// What cannot be read is 0, as in Salt.
fn human_to_bytes(subject: &Object, args: &mut Args) -> Result<Object> {
    let (text, default_unit) = (subject.to_text()?, args.text_or("default_unit", "B")?);
    let (text, metric) = (text.trim(), args.flag("handle_metric", false)?);
    let unit = text.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
    let number: f64 = text[..text.len() - unit.len()].parse().unwrap_or(0.0);
    let unit = if unit.is_empty() { &default_unit } else { unit.trim_start() }.to_lowercase();
    let (letter, suffix) = unit.split_at_checked(1).unwrap_or(("?", ""));
    match ("bkmgtpezy".find(letter), suffix) {
        (Some(0), "") => truncate(number),
        (Some(power @ 1..), "" | "b" | "ib") => {
            let base: f64 = if metric && suffix == "b" { 1000.0 } else { 1024.0 };
            truncate(number * base.powi(power as i32))
        }
        _ => Ok(Object::Int(0)),
    }
}

/// Formats `None` or "now", seconds since 1970, or an ISO date, in the device's time zone.
fn strftime(subject: &Object, args: &mut Args) -> Result<Object> {
    crate::outside::note();
    let (format, zone) = (args.text_or("format", "%Y-%m-%d")?, TimeZone::system());
    let time = match (subject, to_float(subject)?) {
        (Object::None, _) => Ok(pinch_os::clock::now().to_zoned_datetime(zone)),
        (Object::Str(word), _) if &**word == "now" => {
            Ok(pinch_os::clock::now().to_zoned_datetime(zone))
        }
        (_, Some(seconds)) => Timestamp::from_microsecond((seconds * 1e6).round() as i64)
            .map(|it| it.to_zoned_datetime(zone)),
        _ => {
            subject.text()?.parse::<civil::DateTime>().and_then(|time| time.to_zoned_datetime(zone))
        }
    };
    budget::spend(format.len())?;
    // Python's `%f` is always six digits.
    let format =
        format.split("%%").map(|part| part.replace("%f", "%6f")).collect::<Vec<_>>().join("%%");
    let text = time.and_then(|time| jiff::fmt::strtime::format(&format, &time));
    Ok(text.map_err(|error| fault!("{error}"))?.into())
}
