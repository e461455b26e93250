//! What the conformance cases cannot show: limits, damaged input, and what is left untouched.

mod archive;
mod editors;
mod links;
mod managed;
mod properties;
mod raspi;
mod serialize;
mod settings;
mod web;

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use pinch_runtime::process::{Command, which};
use pinch_runtime::{Args, Cx, Detached, Registry, Report, Step};
use pinch_value::{Map, map};
use tempfile::TempDir;

fn can(has: bool, what: &str) -> bool {
    assert!(has || std::env::var_os("CI").is_none(), "CI lacks {what}");
    if !has {
        eprintln!("skipped: this test needs {what}");
    }
    has
}

/// A masterless device in a temporary folder.
struct Device {
    root: TempDir,
    cx: Cx,
}

impl Device {
    fn new() -> Self {
        let root = TempDir::new().unwrap();
        let config = map! {
            "file_client" => "local",
            "cachedir" => root.path().join("cache").as_path(),
            "aliases.file" => root.path().join("aliases").as_path(),
            "file_roots" => map! { "base" => vec![root.path().join("salt").as_path()] },
        };
        let registry = Registry(&[pinch_files::MODULES]);
        Self {
            root,
            cx: Cx::new(config.into(), Arc::default(), registry, Arc::new(Detached), None),
        }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, bytes).unwrap();
        path
    }

    fn text(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    fn names_in(&self, folder: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(folder)).unwrap();
        let mut names: Vec<_> =
            entries.map(|it| it.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    /// What a shell command prints, in the device's folder. It must succeed.
    #[track_caller]
    fn sh(&self, script: &str) -> String {
        Command::shell(&self.cx, script).cwd(self.root.path()).checked().unwrap()
    }

    /// Whether these programs are installed. CI has them all, so there a lack is a failure.
    fn has(&self, programs: &str) -> bool {
        can(programs.split(' ').all(|it| which(&self.cx, it).is_some()), programs)
    }

    fn run(&self, state: &str, args: Args) -> Result<Report, String> {
        self.step(state, args, false)
    }

    fn dry_run(&self, state: &str, args: Args) -> Result<Report, String> {
        self.step(state, args, true)
    }

    fn step(&self, state: &str, args: Args, test: bool) -> Result<Report, String> {
        let low = Map::new();
        let step = Step { cx: &self.cx, id: "id", sls: "main", saltenv: "base", test, low: &low };
        step.run_state(state, args).map_err(|error| error.into_message())
    }

    /// Runs a state twice: it must change something, and then nothing.
    #[track_caller]
    fn converge(&self, state: &str, args: Args) -> Map {
        let first = self.run(state, args.clone()).unwrap();
        assert!(first.result == Some(true) && !first.changes.is_empty(), "{first:?}");
        assert_eq!(self.run(state, args).unwrap().changes, Map::new());
        first.changes
    }

    #[track_caller]
    fn refuses(&self, state: &str, args: Args, words: &str) {
        let message = self.run(state, args).unwrap_err();
        assert!(message.contains(words), "{message}");
    }
}
