//! Debian's order of versions, and the constraints that states put on a version.

use std::cmp::Ordering;

use pinch_runtime::{Error, Result};

use crate::check;

/// Orders two versions as dpkg does (deb-version(7)).
pub fn compare(a: &str, b: &str) -> Ordering {
    parts(a).into_iter().zip(parts(b)).fold(Ordering::Equal, |order, (a, b)| {
        order.then_with(|| compare_part(a.as_bytes(), b.as_bytes()))
    })
}

pub fn without_epoch(version: &str) -> &str {
    version.split_once(':').map_or(version, |(_, rest)| rest)
}

/// Epoch, upstream version and revision.
pub fn parts(version: &str) -> [&str; 3] {
    let (epoch, rest) = version.split_once(':').unwrap_or(("", version));
    let (upstream, revision) = rest.rsplit_once('-').unwrap_or((rest, ""));
    [epoch, upstream, revision]
}

fn compare_part<'a>(mut a: &'a [u8], mut b: &'a [u8]) -> Ordering {
    while !a.is_empty() || !b.is_empty() {
        let [text_a, text_b] = [&mut a, &mut b].map(|it| take(it, |c| !c.is_ascii_digit()));
        let differing = (0..text_a.len().max(text_b.len()))
            .map(|at| weight(text_a.get(at)).cmp(&weight(text_b.get(at))))
            .find(|order| order.is_ne());
        // Numbers are compared as text, so that they can be of any length.
        let [number_a, number_b] = [&mut a, &mut b].map(|it| {
            take(it, |c| *c == b'0');
            let digits = take(it, u8::is_ascii_digit);
            (digits.len(), digits)
        });
        let order = differing.unwrap_or_else(|| number_a.cmp(&number_b));
        if order.is_ne() {
            return order;
        }
    }
    Ordering::Equal
}

fn take<'a>(text: &mut &'a [u8], wanted: fn(&u8) -> bool) -> &'a [u8] {
    let taken;
    (taken, *text) = text.split_at(text.iter().take_while(|c| wanted(c)).count());
    taken
}

/// A tilde sorts before the end of the text, and letters before other characters.
fn weight(c: Option<&u8>) -> i32 {
    match c {
        Some(b'~') => -1,
        None => 0,
        Some(c) if c.is_ascii_alphabetic() => i32::from(*c),
        Some(c) => i32::from(*c) + 256,
    }
}

/// One comparison, such as `>=1.2` or `1.2*`.
#[derive(Clone, Debug)]
pub struct Bound {
    pub operator: &'static str,
    pub version: String,
}

impl Bound {
    /// Parses comparisons joined by commas. One with no operator means `==`.
    pub fn parse_all(text: &str, operators: &[&'static str]) -> Result<Vec<Self>> {
        let parse = |clause: &str| {
            let operator = operators.iter().find(|it| clause.starts_with(**it)).copied();
            let version = clause[operator.map_or(0, str::len)..].trim();
            if !check::word("version", version)?.starts_with(char::is_alphanumeric)
                && version != "*"
            {
                return Err(Error::invalid(format!(
                    "{text:?} is not a version, or one after {}",
                    operators.join(" ")
                )));
            }
            let operator = operator.filter(|it| *it != "=").unwrap_or("==");
            Ok(Self { operator, version: version.into() })
        };
        text.split(',').map(str::trim).filter(|it| !it.is_empty()).map(parse).collect()
    }

    /// Whether a version that compares so with this one is within the bound.
    pub fn allows(&self, order: Ordering) -> bool {
        match order {
            Ordering::Less => matches!(self.operator, "<" | "<=" | "!="),
            Ordering::Equal => matches!(self.operator, "==" | "<=" | ">="),
            Ordering::Greater => matches!(self.operator, ">" | ">=" | "!="),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_sort_as_in_debian() {
        let ascending = [
            "1.0~~",
            "1.0~rc1",
            "1.0",
            "1.0-1",
            "1.0-1+b1",
            "1.0-2",
            "1.0a",
            "1.0+dfsg",
            "1.0.1",
            "1.9",
            "1.10",
            "99999999999999999999999",
            "1:0.1",
        ];
        for (at, a) in ascending.iter().enumerate() {
            for (other, b) in ascending.iter().enumerate() {
                assert_eq!(compare(a, b), at.cmp(&other), "{a} {b}");
            }
        }
        assert!(compare("0:1.01-0", "1.1").is_eq());
    }

    #[test]
    fn the_order_is_total_for_any_text() {
        let mut random = fastrand::Rng::with_seed(2);
        let mut version = || -> String {
            (0..random.usize(..6))
                .filter_map(|_| random.choice("019a~+.-:é".chars().collect::<Vec<_>>()))
                .collect()
        };
        for _ in 0..5000 {
            let (a, b, c) = (version(), version(), version());
            assert_eq!(compare(&a, &b), compare(&b, &a).reverse());
            if compare(&a, &b).is_le() && compare(&b, &c).is_le() {
                assert!(compare(&a, &c).is_le(), "{a} {b} {c}");
            }
        }
    }
}
