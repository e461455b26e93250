//! The released build beside today's: what it stored, mixed fleets, and updates from it.
//!
//! The tests that run it need `PINCH_RELEASED_BIN`, the folder that `tests/released/build` prints.

mod fixture;
mod moving;
mod stored;
mod update;

use std::fs;
use std::path::PathBuf;

use pinch_release::{Release, SecretKey};
use pinch_tests::can;
use rustix::process::Signal;

fn released() -> Option<PathBuf> {
    let folder = std::env::var_os("PINCH_RELEASED_BIN").map(PathBuf::from);
    can(folder.is_some(), "the released build, in PINCH_RELEASED_BIN");
    folder
}

#[test]
fn todays_build_opens_the_files_that_the_released_one_wrote() {
    let mut fleet = stored::lay_out(None, None);
    fixture::restore(&fleet);
    fleet.start_agent("pi");
    stored::check_device(&fleet);

    // Only the stored key of its own master tells the device that this one is a stranger.
    let mut stranger = stored::master_config();
    stranger["state_dir"] = "@ROOT@/stranger".into();
    fleet.configure_master(stranger);
    fleet.start_master();
    fleet.wait_log("pi", &stored::master_finger(&fleet));
    assert_eq!(fleet.runner(&["key.list", "pre"])["minions_pre"], pinch_tests::json!([]));

    fleet.configure_master(stored::master_config());
    stored::check_fleet(&mut fleet);
    let runs = fleet.runner(&["fleet.history", "pi", "fun=state.apply"]);
    let first = runs.as_array().and_then(|runs| runs.last()).expect("the stored runs are history");
    assert_eq!([&first["args"], &first["outcome"]], ["", "succeeded"]);
}

#[test]
fn a_released_update_key_and_its_signature_still_serve() {
    let read = |name| fs::read_to_string(fixture::folder().join("update").join(name)).unwrap();
    let (public, signature) = (read("key.pub").parse().unwrap(), read("pinch-agent.sig"));
    let release = Release::verified(&signature, &[public]).unwrap();
    assert_eq!(release.version.to_string(), "0.1.0");
    assert_eq!(SecretKey::from_file_text(&read("key")).unwrap().sign(&release), signature);
}

/// With `PINCH_RECORD=FOLDER`, this is also how the files in `tests/released/fleet` were made.
#[test]
fn both_sides_are_replaced_with_work_undone() {
    let Some(released) = released() else { return };
    let mut fleet = stored::lay_out(Some(released.clone()), Some(released));
    stored::enrol(&mut fleet);
    stored::store(&mut fleet);
    fleet.agent("pi").end_with(Signal::TERM);
    if let Some(folder) = std::env::var_os("PINCH_RECORD") {
        fixture::record(&fleet, folder.as_ref());
    }
    (fleet.master_build, fleet.agent_build) = (None, None);
    fleet.start_agent("pi");
    stored::check_device(&fleet);
    stored::check_fleet(&mut fleet);
}

fn mixed(master_build: Option<PathBuf>, agent_build: Option<PathBuf>) {
    let mut fleet = stored::lay_out(master_build, agent_build);
    stored::enrol(&mut fleet);
    stored::store(&mut fleet);
    fleet.start_agent("pi");
    stored::check_device(&fleet);
    stored::check_fleet(&mut fleet);
}

#[test]
fn released_agents_work_with_todays_master() {
    let Some(released) = released() else { return };
    mixed(None, Some(released));
}

#[test]
fn todays_agents_work_with_the_released_master() {
    let Some(released) = released() else { return };
    mixed(Some(released), None);
}
