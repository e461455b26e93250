//! What a metered link carries when little or nothing has changed.

use std::fmt::Write;
use std::thread::sleep;
use std::time::Duration;

use pinch_tests::{Fleet, Json, Plan};

use crate::report::{Goal, heading, row, timed};
use crate::states;

/// Long enough for all that a job or a connection sets off.
const QUIET: Duration = Duration::from_secs(1);

/// The TCP payload, both ways, of what `work` does.
fn bytes(fleet: &Fleet, work: impl FnOnce()) -> f64 {
    let carried = || {
        sleep(QUIET);
        fleet.relay().up() + fleet.relay().down()
    };
    let before = carried();
    work();
    (carried() - before) as f64
}

fn apply(fleet: &Fleet) -> f64 {
    bytes(fleet, || _ = timed(fleet.command("pinch", "master", &["pi", "state.apply"])))
}

/// A hundred keys of 512 random hex digits. The first has those of its own `seed`.
fn pillar(seed: u64) -> String {
    let key = |number| {
        let mut random = fastrand::Rng::with_seed(if number == 0 { seed } else { number });
        (format!("k{number}"), String::from_iter((0..512).map(|_| random.digit(16))))
    };
    (0..100).map(key).collect::<Json>().to_string()
}

/// A highstate of 200 files whose contents are in the pillar.
fn site() -> Plan {
    let mut states = String::new();
    for n in 0..200 {
        let key = n % 100;
        let _ = writeln!(
            states,
            "@ROOT@/out/{n}: {{file.managed: [contents_pillar: k{key}, makedirs: true]}}"
        );
    }
    (Fleet::plan().file("srv/top.sls", "base: {'*': [app]}").file("srv/app.sls", &states))
        .file("pillar/top.sls", "base: {'*': [keys]}")
        .file("pillar/keys.sls", &pillar(0))
}

fn runs_and_pillar() {
    let fleet = site().relayed().agents(&["pi"]).start();
    row("200 states and a 50 KB pillar: the first run", apply(&fleet), "B", Goal::None);
    row("The second, which changes nothing", apply(&fleet), "B", Goal::AtMost(1500.0));
    row("The third", apply(&fleet), "B", Goal::AtMost(1500.0));
    let reconnection = bytes(&fleet, || {
        fleet.relay().cut();
        pinch_tests::wait_until("a new connection", || fleet.relay().connections() > 1);
        fleet.wait_up("pi");
    });
    row("A reconnection", reconnection, "B", Goal::AtMost(1000.0));
    fleet.write("pillar/keys.sls", &pillar(100));
    row("A run after one key has changed, with two diffs", apply(&fleet), "B", Goal::None);
    assert_eq!(
        fleet.lines("out/0"),
        [serde_json::from_str::<Json>(&pillar(100)).unwrap()["k0"].as_str().unwrap()]
    );

    let fleet = states::tree(2000).relayed().agents(&["pi"]).start();
    apply(&fleet);
    row("2,000 states: the second run", apply(&fleet), "B", Goal::None);
}

pub fn run() {
    heading("Thrift: TCP payload, both ways");
    runs_and_pillar();
    crate::files::run();
}
