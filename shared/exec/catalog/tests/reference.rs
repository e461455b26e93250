//! The manual's list of functions is the registry. `PINCH_BLESS=1` rewrites it.

#![cfg(feature = "states")]

use std::fs;

use pinch_catalog::REGISTRY;
use pinch_runtime::Declaration;

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../../docs/functions.md");

const OPENING: &str = "# Functions and states

Generated from their declarations by `PINCH_BLESS=1 cargo test -p pinch-catalog --features states`.
`pinch-call sys.doc NAME` and `sys.state_doc NAME` show the same on a device. An argument that is
not listed is an error.
";

fn functions() -> Vec<&'static Declaration> {
    sorted(REGISTRY.functions().map(|it| &it.declaration).collect())
}

fn states() -> Vec<&'static Declaration> {
    sorted(REGISTRY.states().map(|it| &it.declaration).collect())
}

fn sorted(mut declarations: Vec<&Declaration>) -> Vec<&Declaration> {
    declarations.sort_by_key(|it| it.name);
    declarations
}

fn module(declaration: &Declaration) -> &'static str {
    declaration.name.split('.').next().unwrap()
}

fn section(title: &str, declarations: &[&Declaration]) -> String {
    let mut text = format!("\n## {title}\n");
    for group in declarations.chunk_by(|a, b| module(a) == module(b)) {
        text += &format!("\n### {}\n\n", module(group[0]));
        for declaration in group {
            let help = declaration.help().split_whitespace().collect::<Vec<_>>().join(" ");
            text += &format!("- `{}`: {help}\n", declaration.signature());
        }
    }
    text
}

#[test]
fn the_manual_lists_every_function_and_state() {
    let page =
        [OPENING, &section("Functions", &functions()), &section("States", &states())].concat();
    if std::env::var_os("PINCH_BLESS").is_some() {
        fs::write(PAGE, &page).unwrap();
    }
    let is_current = fs::read_to_string(PAGE).unwrap() == page;
    assert!(is_current, "run PINCH_BLESS=1 cargo test -p pinch-catalog --features states");
}

#[test]
fn no_name_is_declared_twice() {
    for declarations in [functions(), states()] {
        for pair in declarations.windows(2) {
            assert_ne!(pair[0].name, pair[1].name);
        }
    }
}
