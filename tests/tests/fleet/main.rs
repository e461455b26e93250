//! What the master keeps of its fleet, and shows of it.

mod holds;
mod labels;
mod output;
mod reload;
mod status;
mod targeting;

use std::path::PathBuf;

use pinch_tests::{Fleet, Json, Plan, can};

/// The highstate manages the file `ID.app`, and fails while `ID.broken` is there.
fn with_app() -> Plan {
    let app = "@ROOT@/{{ grains.id }}.app:\n  file.managed:\n    - contents: wanted";
    let check =
        "check:\n  cmd.run:\n    - name: exit 1\n    - onlyif: test -e @ROOT@/$AGENT.broken";
    (Fleet::plan().file("srv/top.sls", "base: {'*': [app, check]}"))
        .file("srv/app.sls", app)
        .file("srv/check.sls", check)
}

/// One field of each device's status.
fn column(fleet: &Fleet, field: &str) -> Json {
    let rows = fleet.runner(&["fleet.status"]);
    rows.as_object().unwrap().iter().map(|(id, row)| (id.clone(), row[field].clone())).collect()
}

/// Runs a highstate as the device's own schedule does, and gives its line in the history.
fn run_scheduled(fleet: &Fleet, id: &str) -> Json {
    let newest = || fleet.runner(&["fleet.history", id, "fun=state.*"])[0].clone();
    let before = newest();
    fleet.job(&[id, "schedule.run_job", "nightly"]).expect(0, &[]);
    pinch_tests::wait_for("the scheduled run", || Some(newest()).filter(|line| *line != before))
}

fn nightly() -> Json {
    let job = pinch_tests::json!({"function": "state.apply", "hours": 24, "run_on_start": false});
    pinch_tests::json!({"schedule": {"nightly": job}})
}

/// The released programs, if they have been built.
fn released() -> Option<PathBuf> {
    let folder = std::env::var_os("PINCH_RELEASED_BIN").map(PathBuf::from);
    can(folder.is_some(), "the released programs, in PINCH_RELEASED_BIN");
    folder
}
