//! Any pattern is refused or searches any bytes, and finds the same when its runs remember nothing.
//! The input is the pattern, a NUL and the text.

#![no_main]

use libfuzzer_sys::fuzz_target;
use pinch_pattern::{Regex, escape, glob};

fuzz_target!(|input: &[u8]| {
    let Some(cut) = input.iter().position(|byte| *byte == 0) else { return };
    let (Ok(pattern), text) = (str::from_utf8(&input[..cut]), &input[cut + 1..]) else { return };
    glob(pattern, &String::from_utf8_lossy(text));
    let literal = Regex::new(&escape(pattern)).expect("an escaped text is a pattern");
    assert!(literal.fullmatch(pattern).expect("it needs no backtracking").is_some());
    let Ok(regex) = Regex::new(pattern) else { return };
    let spans = |other: &Regex| {
        let groups = |found: pinch_pattern::Match<'_>| -> Vec<_> {
            (0..=regex.group_count()).map(|group| found.range(group)).collect()
        };
        other.find_iter(text).map(|found| found.map(groups)).collect::<Result<Vec<_>, _>>()
    };
    let Ok(found) = spans(&regex) else { return };
    // No run in an atomic group remembers, and around a whole pattern one changes only empty matches.
    if let Ok(atomic) = Regex::new(&format!("(?>{pattern})"))
        && let Ok(forgetful) = spans(&atomic)
    {
        assert_eq!(found.first(), forgetful.first());
    }
    let same = regex.replace(text, r"\g<0>", 0).expect("it has been searched");
    assert_eq!(same, (text.to_vec(), found.len()));
    let _ = regex.replace(text, pattern, 2);
});
