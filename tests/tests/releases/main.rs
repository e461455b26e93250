//! Releases, and the rules by which a change reaches the fleet.

mod canaries;
mod devices;
mod storage;

use pinch_tests::{Fleet, Plan, Ran, can};

/// Each device writes its version from a file, and from pillar.
const APP: &str = "@ROOT@/{{ grains.id }}.app:\n  file.managed:\n    - source: salt://app.j2\n    - template: jinja\n";

fn has(program: &str) -> bool {
    can(std::process::Command::new(program).arg("--version").output().is_ok(), program)
}

fn with_app(agents: &[&str]) -> Plan {
    let plan = Fleet::plan().agents(agents).file("srv/app.sls", APP);
    plan.file("srv/top.sls", "base: {'*': [app]}").file("pillar/top.sls", "base: {'*': [app]}")
}

fn edit(fleet: &Fleet, version: &str) {
    fleet.write("srv/app.j2", &format!("{version} {{{{ pillar.version }}}}\n"));
    fleet.write("pillar/app.sls", &format!("version: '{version}'"));
}

fn release(fleet: &Fleet, version: &str) {
    edit(fleet, version);
    assert_eq!(fleet.runner(&["release.create", version])["name"], version);
}

#[track_caller]
fn roll_out(fleet: &Fleet, version: &str, target: &str, options: &[&str]) -> Ran {
    fleet.pinch(&[&["--release", version, target, "state.apply"], options].concat())
}

#[track_caller]
fn installed(fleet: &Fleet, id: &str) -> String {
    let line = fleet.lines(&format!("{id}.app")).concat();
    let (file, pillar) = line.split_once(' ').unwrap_or_default();
    assert_eq!(file, pillar, "{id} has a file of one version and the pillar of another");
    file.into()
}

/// What a plain highstate gives these devices.
#[track_caller]
fn nightly(fleet: &Fleet, ids: &[&str]) -> Vec<String> {
    fleet.pinch(&["-L", &ids.join(","), "state.apply"]).expect(0, &[]);
    ids.iter().map(|id| installed(fleet, id)).collect()
}
