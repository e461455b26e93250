//! Seeded templates give what they give in Python's Jinja.

use std::io::{Seek, Write};
use std::process::Command;

use fastrand::Rng;

use crate::fixture::Device;

const VARIABLES: &str = "{% set n, s, l, d = 5, 'Sea', ['x', 'y'], {'k': 1} %}";

/// A name, whether the way ends the recursion, and the way to write it.
type Rule = (char, bool, &'static str);

fn rules() -> Vec<Rule> {
    let lines = include_str!("grammar.txt").lines().filter(|line| !line.starts_with('#'));
    let rule = |line: &'static str| {
        let (head, way) = line.split_once("= ").unwrap();
        (head.chars().next().unwrap(), head.ends_with(':'), way)
    };
    lines.map(rule).collect()
}

fn write(rules: &[Rule], name: char, depth: usize, rng: &mut Rng) -> String {
    let ends = depth == 0 || name != 'T' && name != 'V' && rng.u8(..3) == 0;
    let ways: Vec<_> = rules.iter().filter(|rule| rule.0 == name && rule.1 == ends).collect();
    let mut parts = rng.choice(ways).unwrap().2.split('$');
    let mut text = parts.next().unwrap().to_owned();
    for part in parts {
        let inner = part.chars().next().unwrap();
        // A choice among kinds takes no depth.
        text += &write(rules, inner, depth - usize::from(!"VC".contains(name)), rng);
        text += &part[1..];
    }
    text
}

fn hex(text: &str) -> String {
    text.bytes().map(|byte| format!("{byte:02x}")).collect()
}

fn has_jinja() -> bool {
    let ran = Command::new("python3").args(["-c", "import jinja2"]).output();
    let has = ran.is_ok_and(|it| it.status.success());
    assert!(has || std::env::var_os("CI").is_none(), "CI lacks Python's jinja2");
    has
}

/// `SEED=n` tries other templates.
#[test]
fn what_jinja_renders_is_rendered_alike() {
    if !has_jinja() {
        return eprintln!("skipped: this test needs Python's jinja2");
    }
    let seed = std::env::var("SEED").map_or(1, |seed| seed.parse().unwrap());
    let (rules, rng) = (rules(), &mut Rng::with_seed(seed));
    let template = |count: usize| match count % 3 {
        0 => write(&rules, 'T', 3, rng).replace('⏎', "\n") + ".",
        depth => format!("{{{{ {} }}}}", write(&rules, 'V', depth, rng)),
    };
    let templates: Vec<_> = (0..1500).map(template).collect();
    let mut input = tempfile::tempfile().unwrap();
    templates.iter().for_each(|it| writeln!(input, "{}{}", hex(VARIABLES), hex(it)).unwrap());
    input.rewind().unwrap();
    let mut python = Command::new("python3");
    let output = python.args(["-c", include_str!("render.py")]).stdin(input).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let answers = String::from_utf8(output.stdout).unwrap();
    let (mut compared, mut differences) = (0, String::new());
    for (template, wanted) in templates.iter().zip(answers.lines()) {
        let ours = Device::default().text(&format!("{VARIABLES}{template}"));
        if wanted == "refused" || ours.contains("64 bits") {
            continue;
        }
        compared += 1;
        if hex(&ours) != wanted {
            let byte = |at| u8::from_str_radix(&wanted[at..at + 2], 16).unwrap();
            let wanted = String::from_utf8((0..wanted.len()).step_by(2).map(byte).collect());
            differences += &format!("{template:?}\n  {:?}\n  {ours:?}\n", wanted.unwrap());
        }
    }
    assert!(differences.is_empty(), "the template, Jinja's text and ours:\n{differences}");
    assert!(compared > templates.len() * 3 / 4, "only {compared} were rendered");
}
