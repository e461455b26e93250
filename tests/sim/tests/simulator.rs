//! The promises about jobs and events hold through every kind of fault, and would be missed if they did not.

use pinch_proto::Outcome;
use pinch_sim::{Options, Sabotage, run, run_all};

const SEEDS: u64 = 600;

#[test]
fn hundreds_of_storms_break_no_promise() {
    let tally = run_all(0..SEEDS, Options::default()).unwrap_or_else(|failure| panic!("{failure}"));
    let events = [
        "clones",
        "clusters",
        "commits refused for their term",
        "commits that are said to fail",
        "commits that arrive late",
        "corrupt bytes",
        "crashes in a soak",
        "cut links among masters",
        "cuts",
        "daemon kills",
        "daemon kills amid writes",
        "damaged streams",
        "database restarts",
        "deleted keys",
        "devices that join a release",
        "drains",
        "events",
        "frozen masters",
        "full disks on the master",
        "full or read-only disks",
        "half-open links",
        "handshakes",
        "jobs that wait for their window",
        "keys accepted by hand",
        "leases that lapse early",
        "lost answers about the lease",
        "master crashes",
        "masters cut from the database",
        "masters that are alone",
        "masters that hand over and stop",
        "partitions",
        "power cuts",
        "reactions' jobs",
        "refusals",
        "restores",
        "resumed streams",
        "returns that wrap their ring",
        "runners' calls",
        "runs without a journal",
        "soaks that pass",
        "spools that grow",
        "stalls",
        "takeovers in time",
        "worker kills",
    ];
    // Undo has a simulation of its own.
    let outcomes = Outcome::ALL.into_iter().filter(|it| *it != Outcome::Reverted);
    for event in events.into_iter().chain(outcomes.map(Outcome::name)) {
        assert!(tally.0.contains_key(event), "no seed had any of: {event}");
    }
}

#[test]
fn a_seed_replays_exactly() {
    for seed in 0..20 {
        assert_eq!(run(seed, Options::default()), run(seed, Options::default()));
    }
}

#[track_caller]
fn is_caught(sabotage: Sabotage, broken: &str) {
    let options = Options { sabotage: Some(sabotage), trace: false };
    let mut failures = (0..SEEDS).filter_map(|seed| run(seed, options).err());
    let failure =
        failures.find(|failure| failure.broken.starts_with(broken)).expect("a seed fails");
    assert_eq!(run(failure.seed, options), Err(failure));
}

#[test]
fn without_the_journals_sync_a_job_runs_twice() {
    is_caught(Sabotage::JournalSync, "a job ran twice");
}

#[test]
fn without_the_duplicate_check_a_job_runs_twice() {
    is_caught(Sabotage::DuplicateCheck, "a job ran twice");
}

#[test]
fn without_the_spools_sync_a_result_is_lost() {
    is_caught(Sabotage::ResultSync, "a synced result is lost");
}

#[test]
fn with_an_ack_before_the_commit_a_result_is_lost() {
    is_caught(Sabotage::Commit, "an acked result is lost");
}

#[test]
fn without_the_rules_cursors_a_reaction_is_lost() {
    is_caught(Sabotage::Cursor, "a reaction is lost");
}

#[test]
fn without_the_stored_join_a_device_is_on_the_wrong_release() {
    is_caught(Sabotage::Joining, "a device is on the wrong release");
}

#[test]
fn without_the_soak_an_app_that_crashes_passes() {
    is_caught(Sabotage::Soak, "a result is altered");
}

#[test]
fn without_the_term_check_two_coordinators_end_one_target() {
    is_caught(Sabotage::TermCheck, "a target has 2 outcomes");
}
