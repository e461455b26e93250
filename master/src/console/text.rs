//! Numbers, times and values as people read them.

use jiff::Timestamp;
use maud::{Markup, html};
use pinch_value::Value;

use crate::limits::SHOWN_TEXT_BYTES;

/// Such as `15,000`.
pub(super) fn number(count: usize) -> String {
    let digits = count.to_string();
    let groups =
        digits.as_bytes().rchunks(3).rev().map(|it| str::from_utf8(it).unwrap_or_default());
    Vec::from_iter(groups).join(",")
}

/// Such as `1 device` or `2 devices`.
pub(super) fn count(count: usize, noun: &str) -> String {
    format!("{} {noun}{}", number(count), if count == 1 { "" } else { "s" })
}

pub(super) fn devices(how_many: usize) -> String {
    count(how_many, "device")
}

/// In powers of ten, as those who sell data count them.
pub(super) fn bytes(count: u64) -> String {
    let units = [(1e12, "TB"), (1e9, "GB"), (1e6, "MB"), (1e3, "KB")];
    match units.into_iter().find(|(size, _)| count as f64 >= *size) {
        Some((size, unit)) if count as f64 >= 100.0 * size => {
            format!("{:.0} {unit}", count as f64 / size)
        }
        Some((size, unit)) => format!("{:.1} {unit}", count as f64 / size),
        None => format!("{count} B"),
    }
}

/// Rounded down to its largest unit.
pub(super) fn span(seconds: u64) -> String {
    match seconds {
        0..120 => format!("{seconds} s"),
        120..7200 => format!("{} min", seconds / 60),
        7200..172_800 => format!("{} h", seconds / 3600),
        _ => format!("{} days", seconds / 86_400),
    }
}

pub(super) fn utc(seconds: i64, format: &str) -> String {
    Timestamp::from_second(seconds).unwrap_or_default().strftime(format).to_string()
}

/// How long ago or how far ahead. It changes at most once a minute, so that a quiet page stays the same.
pub(super) fn ago(seconds: i64, now: i64) -> Markup {
    let words = match now.abs_diff(seconds) {
        0..60 if seconds <= now + 2 => "just now".into(),
        apart => {
            let apart = if apart < 120 { "1 min".into() } else { span(apart) };
            if seconds < now { format!("{apart} ago") } else { format!("in {apart}") }
        }
    };
    let (exact, title) =
        (utc(seconds, "%Y-%m-%dT%H:%M:%SZ"), utc(seconds, "%Y-%m-%d %H:%M:%S UTC"));
    html! { time datetime=(exact) title=(title) { (words) } }
}

/// A time as runners give it, in seconds since 1970.
pub(super) fn time_in(value: &Value, key: &str) -> Option<i64> {
    Some(value.get(key)?.as_str()?.parse::<Timestamp>().ok()?.as_second())
}

pub(super) fn ago_in(value: &Value, key: &str, now: i64) -> Markup {
    html! { @if let Some(time) = time_in(value, key) { (ago(time, now)) } @else { (NONE) } }
}

pub(super) const NONE: &str = "–";

/// A field of a runner's row. Empty if it is missing or null.
pub(super) fn field(value: &Value, key: &str) -> String {
    value.get(key).filter(|it| !it.is_null()).map(Value::to_string).unwrap_or_default()
}

pub(super) fn whole(value: &Value, key: &str) -> usize {
    value.get(key).and_then(Value::as_int).unwrap_or_default().max(0) as usize
}

pub(super) fn or_none(text: &str) -> &str {
    if text.is_empty() { NONE } else { text }
}

pub(super) fn cut(mut text: String, most: usize) -> String {
    if text.len() > most {
        text.truncate(text.floor_char_boundary(most));
        text.push('…');
    }
    text
}

/// `in_sync` as `In sync`.
pub(super) fn sentence(name: &str) -> String {
    let mut words = name.replace('_', " ");
    words.get_mut(..1).into_iter().for_each(str::make_ascii_uppercase);
    words
}

/// Text as it is, and a list or a mapping as YAML.
pub(super) fn plain(value: &Value) -> String {
    match value {
        Value::List(_) | Value::Map(_) => {
            let style = pinch_yaml::Style { width: 1 << 20, ..Default::default() };
            pinch_yaml::dump(value, &style).trim_end().into()
        }
        Value::Bytes(bytes) => String::from_utf8_lossy(bytes).into_owned(),
        other => other.to_string(),
    }
}

pub(super) fn shown(value: &Value) -> String {
    cut(plain(value), SHOWN_TEXT_BYTES)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_read_as_people_write_them() {
        assert_eq!([0, 999, 1000, 1_234_567].map(number), ["0", "999", "1,000", "1,234,567"]);
        assert_eq!([999, 1500, 250_000_000].map(bytes), ["999 B", "1.5 KB", "250 MB"]);
        let words =
            |seconds| ago(seconds, 1_000_000).0.split(['>', '<']).nth(2).unwrap().to_owned();
        assert_eq!(
            [1_000_001, 999_930, 992_000, 1_000_030, 1_300_000].map(words),
            ["just now", "1 min ago", "2 h ago", "in 1 min", "in 3 days"]
        );
        assert_eq!(cut("aéé".into(), 2), "a…");
    }
}
