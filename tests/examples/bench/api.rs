//! What the HTTP API costs in memory. Its speed is a row beside Salt.

use std::path::{Path, PathBuf};

use crate::report::{Goal, heading, row};
use crate::salt::measure;

pub fn run() {
    heading("The HTTP API");
    let streams = &measure(&["api-streams"], None)["api-streams"]["bin"];
    let what = "the master's growth for 1,000 event streams over TLS";
    row(what, streams.as_f64().expect("it was measured"), "MiB", Goal::AtMost(32.0));
    match std::env::var_os("PINCH_BEFORE_BIN").map(PathBuf::from) {
        Some(before) => idle(&before),
        None => println!("  the idle master: set PINCH_BEFORE_BIN to a build without the API"),
    }
}

fn idle(before: &Path) {
    let rows = measure(&["idle-master"], Some(before));
    let [now, then] = ["bin", "vs"].map(|it| rows["idle-master"][it].as_f64().expect("a figure"));
    let what = format!("growth of the idle master with no API set, from {then:.2} MiB");
    row(&what, (now / then - 1.0) * 100.0, "%", Goal::AtMost(10.0));
}
