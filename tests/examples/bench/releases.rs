//! What a release costs when it differs from the last in one file.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use pinch_tests::Fleet;

use crate::report::{Goal, heading, median, row, timed};

const FILES: usize = 10_000;
const RUNS: usize = 5;

/// Every file below a folder, with its size.
fn sizes(folder: &Path) -> BTreeMap<PathBuf, u64> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let below = |path: PathBuf| match path.metadata().unwrap() {
        folder if folder.is_dir() => sizes(&path),
        file => [(path, file.len())].into(),
    };
    paths.flat_map(below).collect()
}

pub fn run() {
    heading("A release of 10,000 files");
    let (fleet, archive) = (Fleet::of(&["pi"]), "master/state/releases");
    for n in 0..FILES {
        fleet.write(
            &format!("srv/{}/{n}.conf", n / 100),
            &format!("setting_{n} = on\n").repeat(100),
        );
    }
    let create =
        |name: &str| timed(fleet.command("pinch-run", "master", &["release.create", name]));
    row("the first: time", create("first"), "s", Goal::None);
    let (mut count, mut added) = (0, BTreeMap::new());
    let time = median(RUNS, || {
        count += 1;
        let (before, name) = (sizes(&fleet.path(archive)), format!("v{count}"));
        fleet.write("srv/7/777.conf", &name);
        let time = create(&name);
        added = sizes(&fleet.path(archive));
        added.retain(|path, _| !before.contains_key(path));
        let served = fleet.job(&["--release", &name, "pi", "cp.get_file_str", "salt://7/777.conf"]);
        assert_eq!(served.json()["pi"], name);
        time
    });
    row("one that differs in one file: time", time, "s", Goal::AtMost(1.0));
    row(
        "files stored for it: that one, its listing and the index",
        added.len() as f64,
        "",
        Goal::AtMost(3.0),
    );
    row("bytes stored for it", added.values().sum::<u64>() as f64 / 1024.0, "KiB", Goal::None);
}
