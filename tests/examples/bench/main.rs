//! The benchmark: pinch beside Salt, beside the physical floor, at scale and on bad links.
//!
//!     cargo run --release --example bench -- [--salt DIR] [--chart FILE] [PART...]
//!
//! Every timed result is checked too. docs/performance.md explains the rows.

mod api;
mod chart;
mod fleet;
mod floor;
mod links;
mod releases;
mod report;
mod salt;
mod scale;
mod shell;
mod states;
mod tunnels;

use std::path::PathBuf;
use std::process::ExitCode;

const PARTS: [(&str, fn()); 9] = [
    ("api", api::run),
    ("floor", floor::run),
    ("states", states::run),
    ("tunnels", tunnels::run),
    ("swarm", scale::run),
    ("fleet", fleet::run),
    ("links", links::run),
    ("shell", shell::run),
    ("releases", releases::run),
];

fn main() -> ExitCode {
    let words: Vec<String> = std::env::args().skip(1).collect();
    if words.first().is_some_and(|word| word == scale::FLAG) {
        scale::be_swarm(&words[1..]);
        return ExitCode::SUCCESS;
    }
    let (mut salt, mut chart, mut wanted) = (None, None, Vec::new());
    let mut words = words.into_iter();
    while let Some(word) = words.next() {
        match word.as_str() {
            "--salt" => salt = words.next().map(PathBuf::from),
            "--chart" => chart = words.next().map(PathBuf::from),
            part if part == "salt" || PARTS.iter().any(|(name, _)| *name == part) => {
                wanted.push(word)
            }
            _ => {
                eprintln!(
                    "usage: bench [--salt DIR] [--chart FILE] [salt|api|floor|states|swarm|fleet|links|tunnels|shell|releases]..."
                );
                return ExitCode::from(64);
            }
        }
    }
    let is_wanted = |part: &str| wanted.is_empty() || wanted.iter().any(|name| name == part);
    pinch_tests::kill_children_on_panic();
    pinch_tests::binary("pinch");
    if is_wanted("salt") {
        let ratios = salt::run(salt.as_deref());
        if let Some(path) = chart {
            std::fs::write(path, chart::draw(&ratios)).expect("the chart is written");
        }
    }
    PARTS.iter().filter(|(name, _)| is_wanted(name)).for_each(|(_, run)| run());
    ExitCode::SUCCESS
}
