//! `git.latest` with the real git, on repositories in a temporary folder.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use pinch_config::Config;
use pinch_runtime::{Cx, Detached, Registry, Step, args, process};
use pinch_value::Map;

/// git takes no submodule from a local path unless it is told that it may.
const ALLOW_PATHS: (&str, &str) = ("GIT_ALLOW_PROTOCOL", "file");

fn git(folder: &Path, words: &str) {
    let mut git = Command::new("git");
    git.current_dir(folder).envs([ALLOW_PATHS]);
    git.args(["-c", "user.name=pi", "-c", "user.email=pi@example.org"]).args(words.split(' '));
    let done = git.output().unwrap();
    assert!(done.status.success(), "{done:?}");
}

#[test]
fn a_submodule_that_could_not_be_fetched_is_caught_up_by_the_next_run() {
    let root = tempfile::tempdir().unwrap();
    let [app, library, away, clone] =
        ["app", "library", "away", "clone"].map(|name| root.path().join(name));
    let release = |version: &str| {
        fs::write(library.join("version"), version).unwrap();
        git(&library, "add version");
        git(&library, "commit -m release");
    };
    git(root.path(), "init app");
    git(root.path(), "init library");
    release("1");
    git(&app, "submodule add ../library");
    git(&app, "commit -m first");

    let registry = Registry(&[pinch_system::MODULES]);
    let cx = Cx::new(Config::default(), Arc::default(), registry, Arc::new(Detached), None);
    process::set_variable(&cx, ALLOW_PATHS.0, Some(ALLOW_PATHS.1));
    let step = Step { cx: &cx, id: "id", sls: "", saltenv: "base", test: false, low: &Map::new() };
    let latest = || step.run_state("git.latest", args![&*app, &*clone; submodules = true]);
    latest().unwrap();

    release("2");
    git(&app, "submodule update --remote");
    git(&app, "commit -a -m second");
    // The clone gets the new commit, and then cannot reach the submodule's.
    git(&clone, "fetch --no-recurse-submodules");
    fs::rename(&library, &away).unwrap();
    latest().unwrap_err();
    fs::rename(&away, &library).unwrap();
    assert!(!latest().unwrap().changes.is_empty());
    assert_eq!(fs::read_to_string(clone.join("library/version")).unwrap(), "2");
    assert!(latest().unwrap().changes.is_empty());
}
