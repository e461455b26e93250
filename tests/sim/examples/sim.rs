//! Runs many seeds, or replays one.

use std::process::ExitCode;
use std::time::Instant;

use pinch_sim::{Failure, Options, Tally, run, run_all};

const USAGE: &str = "usage: sim COUNT [FIRST_SEED]   run this many seeds
       sim --seed SEED          replay one, and print its events";

/// Seeds between two lines of progress.
const STRIDE: u64 = 5000;

fn run_many(first: u64, count: u64) -> Result<Tally, Failure> {
    let (began, end, mut total) = (Instant::now(), first.saturating_add(count), Tally::default());
    for from in (first..end).step_by(STRIDE as usize) {
        let to = end.min(from.saturating_add(STRIDE));
        total.merge(&run_all(from..to, Options::default())?);
        eprintln!("{} seeds passed in {:.0?}", to - first, began.elapsed());
    }
    Ok(total)
}

fn follow(args: &[&str]) -> Option<Result<Tally, Failure>> {
    Some(match args {
        ["--seed", seed] => run(seed.parse().ok()?, Options { trace: true, sabotage: None }),
        [count] => run_many(0, count.parse().ok()?),
        [count, first] => run_many(first.parse().ok()?, count.parse().ok()?),
        _ => return None,
    })
}

fn main() -> ExitCode {
    let args: Vec<String> = std::env::args().skip(1).collect();
    match follow(&args.iter().map(String::as_str).collect::<Vec<_>>()) {
        Some(Ok(tally)) => {
            tally.0.iter().for_each(|(event, count)| println!("{count:>10}  {event}"));
            ExitCode::SUCCESS
        }
        Some(Err(failure)) => {
            eprintln!("{failure}");
            ExitCode::FAILURE
        }
        None => {
            eprintln!("{USAGE}");
            ExitCode::from(2)
        }
    }
}
