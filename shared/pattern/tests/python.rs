//! Seeded patterns and texts give what they give in Python.

use std::io::{Seek, Write};
use std::process::Command;

use fastrand::Rng;
use pinch_pattern::{Match, Regex, glob};

fn hex(bytes: impl AsRef<[u8]>) -> String {
    bytes.as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
}

fn compare(kind: &str, cases: &[(String, String)], ours: fn(&str, &str) -> String) {
    let mut input = tempfile::tempfile().unwrap();
    for (pattern, text) in cases {
        writeln!(input, "{}:{}", hex(pattern), hex(text)).unwrap();
    }
    input.rewind().unwrap();
    let mut python = Command::new("python3");
    python.args(["-c", include_str!("python.py"), kind]).stdin(input);
    let Ok(output) = python.output() else {
        assert!(std::env::var_os("CI").is_none(), "CI lacks python3");
        return eprintln!("skipped: this test needs python3");
    };
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let answers = String::from_utf8(output.stdout).unwrap();
    assert_eq!(answers.lines().count(), cases.len());
    for ((pattern, text), answer) in cases.iter().zip(answers.lines()) {
        assert_eq!(ours(pattern, text), answer, "{pattern:?} on {text:?}");
    }
}

fn pick(rng: &mut Rng, choices: &[&'static str]) -> &'static str {
    choices[rng.usize(..choices.len())]
}

fn soup(rng: &mut Rng, choices: &[&'static str], most: usize) -> String {
    (0..rng.usize(..=most)).map(|_| pick(rng, choices)).collect()
}

fn regex_answer(pattern: &str, text: &str) -> String {
    let Ok(regex) = Regex::new(pattern) else { return "refused".into() };
    let spans = |found: Option<Match<'_>>| {
        let Some(found) = found else { return "none".into() };
        let span =
            |it| found.range(it).map_or("-1,-1".into(), |it| format!("{},{}", it.start, it.end));
        (0..=regex.group_count()).map(span).collect::<Vec<String>>().join(",")
    };
    let mut parts =
        vec![spans(regex.match_start(text).unwrap()), spans(regex.fullmatch(text).unwrap())];
    parts.extend(regex.find_iter(text).map(|found| spans(Some(found.unwrap()))));
    parts.push(hex(regex.replace_text(text, r"<\g<0>\n\->", 3).unwrap()));
    parts.extend(regex.split(text, 2).unwrap().into_iter().map(|it| hex(it.unwrap_or_default())));
    parts.join(" ")
}

fn pattern(rng: &mut Rng, depth: usize) -> String {
    const LETTERS: &[&str] = &[
        "a", "a", "b", "b", "A", "é", ".", r"\n", " ", r"\d", r"\w", r"\W", r"\s", "[ab]", "[^a]",
        r"[a-c\d]", "[É-]", r"\x61", r"\141",
    ];
    const OPENINGS: &[&str] = &["(", "(", "(", "(?:", "(?:", "(?i:", "(?=", "(?<=", "(?>"];
    const REPEATS: &[&str] = &["*", "+", "?", "*?", "+?", "??", "{2}", "{1,2}", "{,2}?", "{2,}"];
    let mut text = String::new();
    for _ in 0..rng.usize(1..4) {
        let (item, repeats) = match rng.u8(..12) {
            0..4 if depth > 0 => {
                (format!("{}{})", pick(rng, OPENINGS), pattern(rng, depth - 1)), true)
            }
            4 => (
                pick(rng, &["^", "$", r"\b", r"\A", r"\Z", "(?!a)", "(?<!b)", "a*+"]).into(),
                false,
            ),
            5 => ("|".into(), false),
            _ => (pick(rng, LETTERS).into(), true),
        };
        text += &item;
        if repeats && rng.bool() {
            text += pick(rng, REPEATS);
        }
    }
    text
}

const TEXT: &[&str] = &["a", "a", "a", "b", "b", "A", "é", "É", "1", " ", "\n", "-"];

#[test]
fn well_formed_patterns_match_as_in_python() {
    let rng = &mut Rng::with_seed(1);
    let case = |_| {
        let flags = pick(rng, &["", "", "", "(?i)", "(?m)", "(?s)", "(?x)", "(?ai)"]);
        let (head, tail) = match rng.u8(..6) {
            0 => ("(?P<n>a|b+)?", pick(rng, &[r"\1", "(?P=n)+", "(?(1)a|b)", "(?(n)b)"])),
            _ => ("", ""),
        };
        (format!("{flags}{head}{}{tail}", pattern(rng, 2)), soup(rng, TEXT, 8))
    };
    compare("regex", &(0..6000).map(case).collect::<Vec<_>>(), regex_answer);
}

#[test]
fn rows_of_endless_runs_match_as_in_python() {
    const RUNS: &[&str] = &[
        ".*",
        ".*?",
        "(.+)",
        "(a*?)",
        "[ab]*",
        r"\w{2,}",
        r"\s*",
        "(?:b.*)?",
        "(?:é+?)??",
        "a",
        "b",
        "A",
        "é",
        "|",
        "$",
        "(?=.*b)",
        "(?:ab)*",
    ];
    let rng = &mut Rng::with_seed(4);
    let case = |_| (soup(rng, RUNS, 6), soup(rng, TEXT, 14));
    compare("regex", &(0..6000).map(case).collect::<Vec<_>>(), regex_answer);
}

#[test]
fn arbitrary_syntax_is_read_or_refused_as_in_python() {
    const SYNTAX: &[&str] = &[
        "a", "b", "1", "0", "(", ")", "[", "]", "{", "}", ",", "-", "^", "$", "*", "?", "|", "\\",
        ".", "(?:", "(?#", "é", "#", " ",
    ];
    let rng = &mut Rng::with_seed(2);
    let case = |_| (soup(rng, SYNTAX, 7), soup(rng, SYNTAX, 5));
    compare("regex", &(0..6000).map(case).collect::<Vec<_>>(), regex_answer);
}

#[test]
fn globs_match_as_in_python() {
    const SYNTAX: &[&str] =
        &["a", "b", "é", "*", "*", "?", "[", "]", "!", "[a-c]", "[!a]", "[a-]", "\\"];
    let rng = &mut Rng::with_seed(3);
    let case = |_| (soup(rng, SYNTAX, 5), soup(rng, &["a", "b", "é", "-", "]", "[", "!", "\\"], 4));
    let cases: Vec<_> = (0..6000).map(case).collect();
    compare("glob", &cases, |pattern, text| glob(pattern, text).to_string());
}
