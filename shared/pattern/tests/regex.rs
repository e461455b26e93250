//! What Python's own engine cannot vouch for: limits, stray bytes and flags by name.

use pinch_pattern::limits::{BACKTRACK_FRAMES, GROUP_DEPTH, GROWTH_BYTES, PATTERN_BYTES};
use pinch_pattern::{Flags, Regex, escape, glob};

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).unwrap()
}

#[test]
fn a_catastrophic_pattern_is_an_error() {
    let error = regex("(a+)+$").is_found(&("a".repeat(64) + "!")).unwrap_err();
    assert!(error.to_string().contains("backtracks too much"), "{error}");
}

#[test]
fn a_glob_of_many_stars_ends() {
    assert!(!glob(&("*a".repeat(100) + "b"), &"a".repeat(1000)));
}

#[test]
fn a_long_text_needs_no_deep_recursion_and_its_choices_are_bounded() {
    assert!(regex("(?:a|b)*c").fullmatch(&("ab".repeat(100_000) + "c")).unwrap().is_some());
    assert!(regex("(a|b)*").fullmatch(&"a".repeat(BACKTRACK_FRAMES)).is_err());
}

#[test]
fn patterns_are_bounded_in_depth_and_length() {
    let nested = |depth| Regex::new(&("(?=".repeat(depth) + "a" + &")".repeat(depth)));
    assert!(nested(GROUP_DEPTH).unwrap().is_found("a").unwrap());
    assert!(nested(GROUP_DEPTH + 1).is_err());
    assert!(Regex::new(&"a|".repeat(PATTERN_BYTES / 2)).is_ok());
    assert!(Regex::new(&"a".repeat(PATTERN_BYTES + 1)).is_err());
}

#[test]
fn a_replacement_cannot_grow_without_bound() {
    let (text, template) = ("a".repeat(1024), "x".repeat(GROWTH_BYTES / 1024 + 2));
    assert!(regex("a").replace(&text, &template, 1000).is_ok());
    assert!(regex("a").replace(&text, &template, 0).is_err());
}

#[test]
fn bytes_that_are_not_text_are_one_letter_each_and_survive() {
    let text = b"\xc3\xa9\xff=\xe2\x82 1";
    let (replaced, count) = regex(r"^(..)=(.*). ").replace(text, r"\2\1", 0).unwrap();
    assert_eq!((replaced.as_slice(), count), (&b"\xe2\xc3\xa9\xff1"[..], 1));
}

#[test]
fn a_replacement_names_groups_and_refuses_unknown_ones() {
    let pair = regex(r"(?P<key>\w+)=(\d)?");
    assert_eq!(pair.replace_text("a=1 b=", r"\g<key>\t\2\\\101", 0).unwrap(), "a\t1\\A b\t\\A");
    for bad in [r"\3", r"\g<value>", r"\d", "\\", r"\g<1"] {
        assert!(pair.replace_text("", bad, 0).is_err(), "{bad}");
    }
}

#[test]
fn flags_are_taken_by_number_name_or_letter() {
    let named = Flags::default().with_name("multiline").unwrap().with_name("I").unwrap();
    assert_eq!(Flags::from_bits(10), Ok(named));
    assert!(Regex::with_flags("^b$", named).unwrap().is_found("a\nB\nc").unwrap());
    assert!(Flags::from_bits(4).is_err() && named.with_name("fast").is_err());
}

#[test]
fn escaped_text_matches_itself() {
    let text: String = ('\0'..='é').collect();
    assert!(regex(&format!("(?x){}", escape(&text))).fullmatch(&text).unwrap().is_some());
}

/// Rereading the line from each of its letters would pass the limit a hundred times over.
#[test]
fn everyday_patterns_are_linear_beside_a_long_line() {
    let text = format!("key={}\nport=1\n", "Ab0+ ".repeat(40_000));
    for pattern in [
        ".*port=.*",
        ".*?port=1",
        r"(?m)^.*\w.*rt=.*$",
        r"[ #]*(.*)port[ ]*=(.+)",
        r"(?:#.*)?[^\n]+ort=\d+",
        ".*proxy.*|.*?o.*?t=1",
    ] {
        let replaced = regex(pattern).replace_text(&text, "port=2", 0).unwrap();
        assert!(replaced == text.replace("port=1", "port=2"), "{pattern}");
    }
}

#[test]
fn a_pattern_that_must_reread_a_long_line_may() {
    let text = format!("key={}\nport=1\n", "a".repeat(4400));
    assert_eq!(
        regex("(?=.*port).+").replace_text(&text, "", 0).unwrap(),
        text.replace("port=1", "")
    );
}
