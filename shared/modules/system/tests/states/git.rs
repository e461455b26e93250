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

/// A repository `up` with the commits 1 to `count`, each tagged, and a place for its clone.
struct Remote(crate::System);

impl Remote {
    fn with(count: u32) -> Self {
        let remote = Self(crate::System::with(&[]));
        remote.0.script("bin/git", r#"exec git "$@""#);
        git(remote.0.root.path(), "init --initial-branch main up");
        (1..=count).for_each(|number| remote.commit(number));
        remote
    }

    fn commit(&self, number: u32) {
        self.0.write("up/n", &number.to_string());
        let kind = if number.is_multiple_of(2) { "-am release " } else { "" };
        for words in ["add n", "commit -m next", &format!("tag {kind}r{number}")] {
            git(&self.0.path("up"), words);
        }
    }

    fn args(&self, mut args: pinch_runtime::Args) -> pinch_runtime::Args {
        args.named.insert("name", format!("file://{}", self.0.path("up").display()));
        args.named.insert("target", self.0.root.path().join("app").as_path());
        args
    }

    /// Gives the commit that the clone is then at.
    #[track_caller]
    fn converge(&self, state: &str, args: pinch_runtime::Args) -> String {
        self.0.converge(state, self.args(args));
        fs::read_to_string(self.0.root.path().join("app/n")).unwrap_or_default()
    }
}

#[test]
fn a_shallow_clone_moves_on_to_later_tags_without_force() {
    let remote = Remote::with(7);
    for number in ["2", "3", "6"] {
        assert_eq!(
            remote.converge("git.latest", args![; rev = format!("r{number}"), depth = 1]),
            number
        );
    }
}

#[test]
fn an_empty_repository_is_cloned_and_followed() {
    let remote = Remote::with(0);
    assert_eq!(remote.converge("git.latest", args![]), "");
    remote.commit(1);
    assert_eq!(remote.converge("git.latest", args![]), "1");
    remote.commit(2);
    let fetched = remote.0.run("git.latest", remote.args(args![; update_head = false]), false);
    assert!(fetched.result == Some(true) && fetched.changes.is_empty(), "{fetched:?}");
    let call = |name, args| remote.0.cx.call(name, args).unwrap();
    let clone = remote.0.path("app");
    assert_eq!(call("git.describe", args![&*clone, "origin/main"]), "r2".into());
    assert_eq!(remote.0.read("app/n"), "1");
    assert_eq!(call("git.current_branch", args![&*clone]), "main".into());
    assert_eq!(call("git.list_tags", args![&*clone]), vec!["r1", "r2"].into());
    assert_eq!(call("git.config_get", args!["core.bare", &*clone]), "false".into());
    let heads = call("git.ls_remote", args![&*clone; opts = "--heads"]);
    assert_eq!(
        heads.get("refs/heads/main"),
        Some(&call("git.revision", args![&*remote.0.path("up")]))
    );
}

#[test]
fn a_detached_clone_moves_either_way_and_keeps_local_changes_unless_told() {
    let remote = Remote::with(2);
    assert_eq!(remote.converge("git.detached", args![; rev = "main"]), "2");
    assert_eq!(remote.converge("git.detached", args![; rev = "r1", fetch_remote = false]), "1");
    remote.commit(3);
    remote.0.write("app/n", "mine");
    let refused = remote.0.run("git.detached", remote.args(args![; rev = "r3"]), false);
    assert!(refused.result == Some(false) && remote.0.read("app/n") == "mine");
    assert_eq!(remote.converge("git.detached", args![; rev = "r3", hard_reset = true]), "3");
    assert_eq!(
        remote.0.cx.call("git.current_branch", args![&*remote.0.path("app")]),
        Ok("HEAD".into())
    );
}

#[test]
fn a_repository_is_cloned_once_and_kept_on_its_branch() {
    let remote = Remote::with(2);
    git(&remote.0.path("up"), "branch old r1");
    assert_eq!(remote.converge("git.cloned", args![]), "2");
    remote.commit(3);
    assert_eq!(remote.converge("git.cloned", args![; branch = "old"]), "1");
    assert_eq!(remote.converge("git.cloned", args![; branch = "main"]), "2");
    remote.0.converge("git.present", args![&*remote.0.path("bare")]);
}
