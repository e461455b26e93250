//! What files cost a metered link and a flash card.

use std::fs;
use std::path::PathBuf;

use pinch_tests::Fleet;
use pinch_tests::trace::has_strace;

use crate::report::{Goal, heading, row, timed};

const MIB: usize = 1 << 20;

/// Two agents of consecutive commits, for any processor, as `OLD:NEW`.
const PAIR: &str = "PINCH_AGENT_PAIR";

const APP: &str = "@ROOT@/device/app: {file.managed: [source: 'salt://app', makedirs: true]}";
const TREE: &str = "@ROOT@/device/tree: {file.recurse: [source: 'salt://tree']}";

fn noise(size: usize) -> Vec<u8> {
    let mut bytes = vec![0; size];
    fastrand::Rng::with_seed(size as u64).fill(&mut bytes);
    bytes
}

/// Overwrites the master's file in place, and applies it.
fn install(fleet: &Fleet, contents: &[u8]) {
    fs::write(fleet.path("srv/app"), contents).unwrap();
    timed(fleet.command("pinch", "master", &["pi", "state.apply", "app"]));
    assert!(fs::read(fleet.path("device/app")).unwrap() == contents);
}

/// The TCP payload, both ways, of the run that replaces `old` by `new`.
fn replacing(old: &[u8], new: &[u8]) -> f64 {
    let fleet = Fleet::plan().file("srv/app.sls", APP).relayed().agents(&["pi"]).start();
    let carried = || fleet.relay().up() + fleet.relay().down();
    install(&fleet, old);
    let before = carried();
    install(&fleet, new);
    (carried() - before) as f64
}

fn link() {
    heading("Thrift: files, as TCP payload both ways");
    let old = noise(20 * MIB);
    let new = [&old[..5 * MIB], &noise(99), &old[5 * MIB..]].concat();
    row("99 bytes inserted in a 20 MiB file", replacing(&old, &new), "B", Goal::AtMost(200e3));
    let repeated = noise(8).repeat(500_000);
    row(
        "A 4 MB file that gzips to under 10 KB",
        replacing(b"", &repeated),
        "B",
        Goal::AtMost(50e3),
    );
    let pair = std::env::var_os(PAIR).unwrap_or_default();
    let [old, new] = &Vec::<PathBuf>::from_iter(std::env::split_paths(&pair))[..] else {
        return println!("  An agent's next build is not measured: set {PAIR}=OLD:NEW");
    };
    let [old, new] = [old, new].map(|path| fs::read(path).expect("the agent is there"));
    let (bytes, gzip) =
        (replacing(&old, &new), miniz_oxide::deflate::compress_to_vec(&new, 9).len());
    row("An agent's next build", bytes, "B", Goal::None);
    row("The same, as a share of its gzip", bytes / gzip as f64, "", Goal::AtMost(0.2));
}

fn flash() {
    heading("Thrift: flash, as strace counts it for the agent and its jobs");
    let mut fleet = Fleet::plan().file("srv/app.sls", APP).file("srv/tree.sls", TREE).start();
    fleet.add_traced_agent("pi");
    let syncs = |edition: &str, flags: &[&str]| {
        for n in 0..2000 {
            fleet
                .write(&format!("srv/tree/{}/{n}", n / 50), &format!("{edition} {n}\n").repeat(50));
        }
        let args = [&["pi", "state.apply", "tree"], flags].concat();
        let used = fleet.disk_use(|| _ = timed(fleet.command("pinch", "master", &args)));
        assert_eq!(
            (used.named_early, &fleet.lines("device/tree/39/1999")[0]),
            (0, &format!("{edition} 1999"))
        );
        used.syncs as f64
    };
    row("A first file.recurse of 2,000 files", syncs("first", &[]), "syncs", Goal::AtMost(100.0));
    let undoable = syncs("second", &["--auto-revert", "60"]);
    row("All of them replaced, with --auto-revert", undoable, "syncs", Goal::None);
    let large = noise(20 * MIB);
    let written = fleet.disk_use(|| install(&fleet, &large)).bytes_written as f64;
    row(
        "Written to install a 20 MiB file, over its size",
        written / large.len() as f64,
        "",
        Goal::AtMost(1.1),
    );
}

pub fn run() {
    link();
    if has_strace() {
        flash();
    }
}
