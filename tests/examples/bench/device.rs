//! A no-change highstate of public formulas, measured by tests/acceptance/bench_device.py.

use std::path::Path;
use std::process::{Command, Stdio};

use pinch_tests::{Json, binary};

use crate::report::{Goal, figure, heading, row};

/// `formulas` is the folder of their checkouts, and `salt` that of Salt's commands.
pub fn run(formulas: Option<&Path>, salt: Option<&Path>) {
    heading("A real device's highstate");
    let Some(formulas) = formulas else { return println!("  skipped: it needs --formulas") };
    let mut command = Command::new("python3");
    command.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/acceptance/bench_device.py"));
    command.arg(formulas).arg("--bin").arg(binary(""));
    command.args(salt.into_iter().flat_map(|folder| [Path::new("--vs"), folder]));
    let output = command.stderr(Stdio::inherit()).output().expect("python3 runs");
    let sides: Json = serde_json::from_slice(&output.stdout).expect("it prints its figures");
    let states = &sides["bin"]["states"];
    assert!(salt.is_none() || sides["vs"]["states"] == *states, "other states ran: {sides}");
    for (key, what, goal) in [("ms", "time", Goal::AtLeast(30.0)), ("cpu_ms", "CPU", Goal::None)] {
        let (name, ours) =
            (format!("{states} states: {what}"), sides["bin"][key].as_f64().unwrap());
        match sides["vs"][key].as_f64() {
            Some(theirs) => {
                let name = format!("{name}: {} ms, Salt {} ms", figure(ours), figure(theirs));
                row(&name, theirs / ours, "times", goal);
            }
            None => row(&name, ours, "ms", Goal::None),
        }
    }
}
