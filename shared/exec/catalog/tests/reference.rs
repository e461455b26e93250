//! The manual's list of functions is the registry. `PINCH_BLESS=1` rewrites it.

#![cfg(feature = "states")]

use std::fs;
use std::sync::Arc;

use pinch_catalog::REGISTRY;
use pinch_config::Config;
use pinch_runtime::{Callable, Cx, Declaration, Detached, Fate};
use pinch_value::{Map, map};

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../../docs/functions.md");

const OPENING: &str = "# Functions and states

Generated from their declarations by `PINCH_BLESS=1 cargo test -p pinch-catalog --features states`.
`pinch-call sys.doc NAME` and `sys.state_doc NAME` show the same on a device. An argument that is
not listed is an error, unless [Salt ignores it](states.md#unknown-arguments).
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

/// A context whose bridge is the Python in `PINCH_SALT_PYTHON`.
fn with_salt() -> Option<Cx> {
    let Ok(python) = std::env::var("PINCH_SALT_PYTHON") else {
        assert!(std::env::var_os("CI").is_none(), "CI lacks Salt");
        eprintln!("skipped: this test needs Salt, with its Python in PINCH_SALT_PYTHON");
        return None;
    };
    let config =
        Config::from(map! { "id" => "pi", "salt_python" => python, "cachedir" => "/nowhere" });
    Some(Cx::new(config, Arc::default(), REGISTRY, Arc::new(Detached), None))
}

/// The older `module.run` passes over what a function neither declares nor lacks.
#[test]
fn every_argument_that_salts_function_declares_is_taken_lacked_or_known_to_do_nothing() {
    let Some(cx) = with_salt() else { return };
    let (mut faults, mut compared) = (Vec::new(), 0);
    for salts in cx.bridge().unwrap().declared(&cx, Callable::Function, "").unwrap() {
        let Some(function) = REGISTRY.function(&salts.name) else { continue };
        compared += 1;
        let names = salts.params.iter().filter_map(|it| it.split('=').next());
        for name in names.filter(|it| !it.starts_with('*')) {
            let fate = function.fate(name, &"x".into(), &Map::new());
            let is_named = function.differences.ignores.split_whitespace().any(|it| it == name);
            if matches!(fate, Fate::Unknown | Fate::Ignored) && !is_named {
                faults.push(format!("{} drops {name}", salts.name));
            }
        }
    }
    assert!(compared > 300 && faults.is_empty(), "{compared} compared: {faults:#?}");
}

/// Holds each state against the signature of Salt's.
#[test]
fn every_argument_that_salt_declares_is_taken_refused_or_known_to_do_nothing() {
    let Some(cx) = with_salt() else { return };
    let (mut faults, mut compared) = (Vec::new(), 0);
    for salts in cx.bridge().unwrap().declared(&cx, Callable::State, "").unwrap() {
        // A handler is given only what it takes of its state's arguments.
        let ours = REGISTRY.state(&salts.name).filter(|_| !salts.name.ends_with(".mod_watch"));
        let Some(state) = ours else { continue };
        compared += 1;
        let fate = |name: &str| state.fate(name, &"x".into(), &Map::new());
        let is_named = |name| state.differences.ignores.split_whitespace().any(|it| it == name);
        for name in salts.params.iter().filter_map(|it| it.split('=').next()) {
            let is_engines =
                ["name", "require", "runas", "saltenv", "onlyif", "unless"].contains(&name);
            if name.starts_with("**")
                && fate("no_such") == Fate::Unknown
                && !salts.name.starts_with("git.")
            {
                faults.push(format!("{} refuses what Salt swallows", salts.name));
            } else if !name.starts_with('*')
                && !is_engines
                && fate(name) == Fate::Ignored
                && !is_named(name)
            {
                faults.push(format!("{} drops {name}", salts.name));
            }
        }
    }
    assert!(compared > 100 && faults.is_empty(), "{compared} compared: {faults:#?}");
}
