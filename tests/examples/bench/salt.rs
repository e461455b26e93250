//! The rows that Salt can run too, measured from the outside by tests/acceptance/bench.py.

use std::path::Path;
use std::process::{Command, Stdio};

use pinch_tests::{Json, binary};

use crate::report::{Goal, figure, heading, row};

/// How many times better than Salt each row is meant to be.
const GOALS: [(&str, f64); 17] = [
    ("idle-agent", 25.0),
    ("idle-master", 20.0),
    ("start", 30.0),
    ("ping-one", 150.0),
    ("ping-ten", 200.0),
    ("api-ping", 200.0),
    ("cmd-ten", 100.0),
    ("batch-ten", 100.0),
    ("state-time", 220.0),
    ("state-cpu", 150.0),
    ("large-memory", 60.0),
    ("large-async", 15.0),
    ("large-direct", 150.0),
    ("reactor", 150.0),
    ("wire-ping", 10.0),
    ("wire-state", 250.0),
    ("wire-idle", 2.0),
];

pub struct Ratio {
    pub name: &'static str,
    pub times: f64,
    pub figures: String,
}

/// Rows of bench.py by their names, beside the programs in the folder `other`.
pub fn measure(names: &[&str], other: Option<&Path>) -> Json {
    let mut command = Command::new("python3");
    command.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/acceptance/bench.py"));
    command.arg("--json").arg("--bin").arg(binary("")).args(names);
    command.args(other.into_iter().flat_map(|folder| [Path::new("--vs"), folder]));
    let output = command.stderr(Stdio::inherit()).output().expect("python3 runs");
    let mut report: Json =
        serde_json::from_slice(&output.stdout).expect("bench.py prints its rows");
    report["rows"].take()
}

/// `salt` is the folder of Salt's commands.
pub fn run(salt: Option<&Path>) -> Vec<Ratio> {
    heading("Beside Salt");
    let rows = measure(&GOALS.map(|(name, _)| name), salt);
    let mut ratios = Vec::new();
    for (name, goal) in GOALS {
        let measured = &rows[name];
        let unit = measured["unit"].as_str().unwrap_or_default();
        match ["bin", "vs", "ratio"].map(|side| measured[side].as_f64()) {
            [Some(ours), Some(theirs), Some(times)] => {
                let figures = format!("{} {unit}, Salt {} {unit}", figure(ours), figure(theirs));
                row(&format!("{name}: {figures}"), times, "times", Goal::AtLeast(goal));
                ratios.push(Ratio { name, times, figures });
            }
            [Some(ours), ..] => row(name, ours, unit, Goal::None),
            _ => println!("  {name}: FAILED"),
        }
    }
    ratios
}
