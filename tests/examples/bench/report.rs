//! Timing, and the lines of the report.

use std::process::{Command, Stdio};
use std::time::Instant;

pub const MIB: f64 = (1 << 20) as f64;

pub enum Goal {
    AtLeast(f64),
    AtMost(f64),
    None,
}

pub fn heading(text: &str) {
    println!("\n{text}");
}

/// Three significant digits.
pub fn figure(value: f64) -> String {
    let decimals = [100.0, 10.0, 1.0, 0.1].iter().take_while(|floor| value.abs() < **floor).count();
    format!("{value:.decimals$}")
}

pub fn row(what: &str, value: f64, unit: &str, goal: Goal) {
    let verdict = |met| if met { "met" } else { "MISSED" };
    let goal = match goal {
        Goal::AtLeast(least) => format!("at least {least}: {}", verdict(value >= least)),
        Goal::AtMost(most) => format!("at most {most}: {}", verdict(value <= most)),
        Goal::None => String::new(),
    };
    println!("  {what:<66}{:>9} {unit:<6} {goal}", figure(value));
}

pub fn seconds(work: impl FnOnce()) -> f64 {
    let began = Instant::now();
    work();
    began.elapsed().as_secs_f64()
}

pub fn median(runs: usize, mut measure: impl FnMut() -> f64) -> f64 {
    let mut figures: Vec<f64> = (0..runs).map(|_| measure()).collect();
    figures.sort_by(f64::total_cmp);
    figures[runs / 2]
}

/// Times a command that must succeed, waiting for it without polling.
pub fn timed(mut command: Command) -> f64 {
    command.stdout(Stdio::null());
    seconds(|| assert!(command.status().expect("it starts").success(), "{command:?} failed"))
}

/// Runs `work`, and meanwhile `probe` over and over. Gives the time of `work` and the highest probe.
pub fn while_probing(work: impl FnOnce() + Send, mut probe: impl FnMut() -> f64) -> (f64, f64) {
    std::thread::scope(|scope| {
        let (working, mut highest) = (scope.spawn(|| seconds(work)), 0.0_f64);
        while !working.is_finished() {
            highest = highest.max(probe());
            std::thread::sleep(std::time::Duration::from_millis(200));
        }
        (working.join().expect("the work succeeds"), highest)
    })
}

/// User and system time of a process and of the children that it has reaped.
pub fn cpu_seconds(pid: u32) -> f64 {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).expect("the process is alive");
    let fields = stat.rsplit_once(')').expect("stat has a name").1.split_whitespace();
    fields.skip(11).take(4).map(|ticks| ticks.parse::<f64>().expect("a count")).sum::<f64>() / 100.0
}

/// Text that deflate cannot shorten by the third that pinch asks for.
pub fn write_noise(path: &std::path::Path, bytes: u64) {
    use std::io::Write;
    let (mut file, mut random) =
        (std::fs::File::create(path).expect("it is made"), fastrand::Rng::with_seed(1));
    let block: Vec<u8> = (0..1 << 20).map(|_| random.alphanumeric() as u8).collect();
    for offset in (0..bytes).step_by(block.len()) {
        file.write_all(&block[..block.len().min((bytes - offset) as usize)])
            .expect("it is written");
    }
    file.sync_all().expect("it is synced");
}
