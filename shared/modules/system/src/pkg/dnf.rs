//! Runs dnf and rpm, and orders versions as they do.

use std::cmp::Ordering;

use pinch_runtime::{Cx, Result};
use pinch_value::Sort;

use super::Offer;
use crate::tool::{self, Tool};

/// `fromrepo` names the only repositories to use, with commas between.
pub fn tool(cx: &Cx, fromrepo: Option<&str>) -> Tool {
    let mut tool = Tool::new(cx, if tool::exists(cx, "dnf") { "dnf" } else { "yum" });
    tool.args(&["--quiet", "--assumeyes"]);
    if let Some(names) = fromrepo {
        tool.args(&["--disablerepo=*", &format!("--enablerepo={names}")]);
    }
    tool
}

/// What the fetched indexes have that matches the operands of `repoquery`; nothing without them.
pub fn offers(cx: &Cx, operands: &[String], fromrepo: Option<&str>) -> Result<Vec<Offer>> {
    let format = "%{name} %{epoch}:%{version}-%{release}\n";
    let mut query = tool(cx, fromrepo);
    query.args(&["--cacheonly", "repoquery", "--queryformat", format]).strings(operands);
    let mut offers: Vec<Offer> = Vec::new();
    let listing = query.answer()?.unwrap_or_default();
    let mut found: Vec<_> = listing.lines().filter_map(|line| line.split_once(' ')).collect();
    found.order_by(|a, b| a.0.cmp(b.0).then_with(|| compare(b.1, a.1)));
    for (name, version) in found {
        let version = version.strip_prefix("0:").unwrap_or(version).to_owned();
        match offers.last_mut().filter(|offer| offer.name == name) {
            Some(offer) => offer.versions.push(version),
            None => offers.push(Offer {
                name: name.into(),
                candidate: version.clone(),
                versions: vec![version],
            }),
        }
    }
    Ok(offers)
}

/// Orders `EPOCH:VERSION-RELEASE` as rpm does. A version without a release stands for them all.
pub fn compare(a: &str, b: &str) -> Ordering {
    let [a, b] = [a, b].map(super::version::parts);
    let count = if a[2].is_empty() || b[2].is_empty() { 2 } else { 3 };
    let [a, b] = [a, b].map(|[epoch, version, release]| {
        [if epoch.is_empty() { "0" } else { epoch }, version, release].map(segments)
    });
    a[..count].cmp(&b[..count])
}

/// In rpm's order: a tilde sorts before the end, a caret after it, and letters before numbers.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Segment<'a> {
    Tilde,
    End,
    Caret,
    Letters(&'a str),
    /// With its length, so that it may have any.
    Number(usize, &'a str),
}

fn segments(mut text: &str) -> Vec<Segment<'_>> {
    let mut segments = Vec::new();
    while let Some(first) = text.chars().next() {
        let run = |is_kin: fn(&u8) -> bool| text.bytes().take_while(is_kin).count();
        let length =
            run(u8::is_ascii_digit).max(run(u8::is_ascii_alphabetic)).max(first.len_utf8());
        let word;
        (word, text) = text.split_at(length);
        let digits = word.trim_start_matches('0');
        segments.push(match first {
            '~' => Segment::Tilde,
            '^' => Segment::Caret,
            '0'..='9' => Segment::Number(digits.len(), digits),
            'a'..='z' | 'A'..='Z' => Segment::Letters(word),
            _ => continue,
        });
    }
    segments.push(Segment::End);
    segments
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_sort_as_in_rpm() {
        let ascending = [
            "1.0~rc1",
            "1.0",
            "1.0^git1",
            "1.0a",
            "1.0.1-1",
            "1.0.1-2.el9",
            "1.9",
            "1.10",
            "1:0.1",
        ];
        for (at, a) in ascending.iter().enumerate() {
            for (other, b) in ascending.iter().enumerate() {
                assert_eq!(compare(a, b), at.cmp(&other), "{a} {b}");
            }
        }
        assert!(compare("0:1_01-7", "1.1").is_eq());
    }
}
