//! The benchmark: pinch beside Salt, beside the physical floor, at scale and on bad links.
//!
//!     cargo run --release --example bench -- [--salt DIR] [--formulas DIR] [--chart FILE] [PART...]
//!
//! Every timed result is checked too. docs/performance.md explains the rows.

mod api;
mod chart;
mod cluster;
mod console;
mod device;
mod files;
mod fleet;
mod floor;
mod links;
mod load;
mod masters;
mod releases;
mod report;
mod salt;
mod scale;
mod shell;
mod states;
mod stores;
mod storm;
mod thrift;
mod tunnels;

use std::path::PathBuf;
use std::process::ExitCode;

const PARTS: [(&str, fn()); 14] = [
    ("api", api::run),
    ("console", console::run),
    ("floor", floor::run),
    ("states", states::run),
    ("tunnels", tunnels::run),
    ("swarm", scale::run),
    ("storm", storm::run),
    ("cluster", cluster::run),
    ("stores", stores::run),
    ("fleet", fleet::run),
    ("links", links::run),
    ("thrift", thrift::run),
    ("shell", shell::run),
    ("releases", releases::run),
];

fn main() -> ExitCode {
    let words: Vec<String> = std::env::args().skip(1).collect();
    if words.first().is_some_and(|word| word == load::FLAG) {
        load::be_part(&words[1..]);
        return ExitCode::SUCCESS;
    }
    let (mut salt, mut formulas, mut chart, mut wanted) = (None, None, None, Vec::new());
    let parts: Vec<_> = ["salt", "device"].into_iter().chain(PARTS.map(|(name, _)| name)).collect();
    let mut words = words.into_iter();
    while let Some(word) = words.next() {
        match word.as_str() {
            "--salt" => salt = words.next().map(PathBuf::from),
            "--chart" => chart = words.next().map(PathBuf::from),
            "--formulas" => formulas = words.next().map(PathBuf::from),
            part if parts.contains(&part) => wanted.push(word),
            _ => {
                let parts = parts.join("|");
                eprintln!("usage: bench [--salt DIR] [--formulas DIR] [--chart FILE] [{parts}]...");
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
    if is_wanted("device") {
        device::run(formulas.as_deref(), salt.as_deref());
    }
    PARTS.iter().filter(|(name, _)| is_wanted(name)).for_each(|(_, run)| run());
    ExitCode::SUCCESS
}
