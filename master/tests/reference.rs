//! The manual's list of runners is their declarations. `PINCH_BLESS=1` rewrites it.

use std::fs;

use pinch_runtime::{Declaration, Registry};

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/runners.md");

const OPENING: &str = "# Runners

Generated from their declarations by `PINCH_BLESS=1 cargo test -p pinch-master --test reference`.
`pinch-run -d NAME` shows a runner's help, and that of your own. An argument that is not listed is an
error. [Orchestration](orchestration.md) says how runners run.
";

fn runners() -> Vec<&'static Declaration> {
    let in_daemon = pinch_master::coordinator::runners();
    let hosted = pinch_orchestrate::RUNNERS.functions().map(|it| &it.declaration);
    let mut all: Vec<_> = in_daemon.chain(hosted).collect();
    all.sort_by_key(|it| it.name);
    all
}

fn section<'a>(title: &str, declarations: impl Iterator<Item = &'a Declaration>) -> String {
    let entry = |declaration: &Declaration| {
        let help = declaration.help().split_whitespace().collect::<Vec<_>>().join(" ");
        format!("- `{}`: {help}\n", declaration.signature())
    };
    format!("\n## {title}\n\n{}", declarations.map(entry).collect::<String>())
}

#[test]
fn the_manual_lists_every_runner_and_stage() {
    let module = |declaration: &Declaration| declaration.name.split('.').next().unwrap();
    let mut page = OPENING.to_owned();
    for group in runners().chunk_by(|a, b| module(a) == module(b)) {
        page += &section(module(group[0]), group.iter().copied());
    }
    let own = Registry(&[pinch_orchestrate::MODULES]);
    page += &section("Stages of an orchestration", own.states().map(|it| &it.declaration));
    page +=
        &section("Functions that only the master has", own.functions().map(|it| &it.declaration));
    if std::env::var_os("PINCH_BLESS").is_some() {
        fs::write(PAGE, &page).unwrap();
    }
    let is_current = fs::read_to_string(PAGE).unwrap() == page;
    assert!(is_current, "run PINCH_BLESS=1 cargo test -p pinch-master --test reference");
}

#[test]
fn no_runner_is_declared_twice() {
    for pair in runners().windows(2) {
        assert_ne!(pair[0].name, pair[1].name);
    }
}
