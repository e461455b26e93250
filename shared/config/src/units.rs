//! Times and sizes as people write them.

use std::time::Duration;

/// Reads `90`, `1.5s`, `250ms`, `10m`, `1h30m`, `7d` or `2w`. A bare number is seconds.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    duration(text.trim())
        .ok_or_else(|| format!("{text:?} is not a time such as 30s, 10m, 2h or 7d"))
}

fn duration(text: &str) -> Option<Duration> {
    let (mut rest, mut total) = (text, Duration::ZERO);
    loop {
        let (number, unit, after) = quantity(rest)?;
        let seconds = match unit {
            "" if rest == text && after.is_empty() => 1.0,
            "ms" => 0.001,
            "s" | "sec" | "second" | "seconds" => 1.0,
            "m" | "min" | "minute" | "minutes" => 60.0,
            "h" | "hour" | "hours" => 3600.0,
            "d" | "day" | "days" => 86_400.0,
            "w" | "week" | "weeks" => 604_800.0,
            _ => return None,
        };
        total = total.checked_add(Duration::try_from_secs_f64(number * seconds).ok()?)?;
        if after.is_empty() {
            return Some(total);
        }
        rest = after;
    }
}

/// Reads `4096`, `64KiB`, `1.5GiB` or `100MB` as bytes. `kB`, `MB`, `GB` and `TB` are powers of
/// 1000; `KiB` and a bare `K`, and their kin, are powers of 1024.
pub fn parse_size(text: &str) -> Result<u64, String> {
    size(text.trim()).ok_or_else(|| format!("{text:?} is not a size such as 4096, 64MiB or 2GiB"))
}

fn size(text: &str) -> Option<u64> {
    let (number, unit, "") = quantity(text)? else { return None };
    let unit = unit.to_ascii_lowercase();
    let factor = match unit.as_bytes() {
        [] | [b'b'] => 1,
        [prefix, suffix @ ..] => {
            let power = b"kmgt".iter().position(|known| known == prefix)? as u32 + 1;
            match suffix {
                b"" | b"i" | b"ib" => 1024_u64.pow(power),
                b"b" => 1000_u64.pow(power),
                _ => return None,
            }
        }
    };
    let bytes = number * factor as f64;
    (bytes < i64::MAX as f64).then_some(bytes as u64)
}

/// A leading number, its unit and what follows.
fn quantity(text: &str) -> Option<(f64, &str, &str)> {
    let span = |text: &str, wanted: fn(&u8) -> bool| text.bytes().take_while(wanted).count();
    let (number, rest) = text.split_at(span(text, |c| c.is_ascii_digit() || *c == b'.'));
    let rest = rest.trim_start();
    let (unit, rest) = rest.split_at(span(rest, u8::is_ascii_alphabetic));
    Some((number.parse().ok()?, unit, rest.trim_start()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_times() {
        let cases = [("90", 90_000), ("1.5s", 1500), ("250ms", 250), ("1h 30m", 5_400_000)];
        for (text, millis) in cases {
            assert_eq!(parse_duration(text), Ok(Duration::from_millis(millis)), "{text}");
        }
        for text in ["", "m", "-1", "1h30", "1 2", "1M", "nan", "1e9", &"9".repeat(400)] {
            assert!(parse_duration(text).is_err(), "{text}");
        }
    }

    #[test]
    fn reads_sizes() {
        let cases = [("7", 7), ("64MiB", 64 << 20), ("1.5 g", 3 << 29), ("2kB", 2000)];
        for (text, bytes) in cases {
            assert_eq!(parse_size(text), Ok(bytes), "{text}");
        }
        for text in ["", "MiB", "-1", "1,5G", "1G1", "1x", "99999999TiB"] {
            assert!(parse_size(text).is_err(), "{text}");
        }
    }
}
