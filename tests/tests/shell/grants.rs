//! Who may open what, and what the audit log says of it.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;

use pinch_tests::{Process, Ran, binary, can, wait_for};

use super::forwards::{reverse, server};
use super::*;

fn audited(fleet: &Fleet, action: &str, count: usize) -> Vec<Json> {
    wait_for("the audit log", || {
        let mut rows = fleet.runner(&["audit.search"]).as_array().unwrap().clone();
        rows.retain(|row| row["action"] == action && row["outcome"] != "started");
        (rows.len() == count).then_some(rows)
    })
}

#[test]
fn a_session_has_one_row_in_the_audit_log_even_if_the_master_restarts() {
    let mut fleet = usual().start();
    let mut screen =
        Terminal::start(shell(&fleet, &["-t", "pi", "sh", "-c", "echo up; read a; exit 3"]));
    screen.expect("up");
    fleet.start_master();
    assert_eq!(screen.press("\n").wait(), Some(3));
    let row = audited(&fleet, "shell", 1).remove(0).to_string();
    for text in ["\"pi\"", "terminal: sh", "read a; exit 3", "succeeded", "exit code 3"] {
        assert!(row.contains(text), "no {text} in {row}");
    }
}

/// One of the operator's commands, run by the user `nobody`.
fn as_nobody(fleet: &Fleet, program: &str, args: &[&str]) -> Command {
    let copy = fleet.path(program);
    if !copy.exists() {
        // By another process, so that no child of this one inherits the file open for writing.
        assert!(Command::new("cp").arg(binary(program)).arg(&copy).status().unwrap().success());
    }
    let mut command = Command::new(copy);
    command
        .args(fleet.command(program, "master", args).get_args())
        .current_dir("/")
        .uid(65534)
        .gid(65534);
    command
}

#[test]
fn a_shell_a_forward_a_pull_and_a_recording_each_need_their_own_grant() {
    if !can(rustix::process::geteuid().is_root(), "root") {
        return;
    }
    let fleet = usual().agent("other", json!({})).file("drop/file", "text").start();
    for (folder, mode) in [("", 0o755), ("drop", 0o777)] {
        fs::set_permissions(fleet.path(folder), Permissions::from_mode(mode)).unwrap();
    }
    let grant = |grants: Json| {
        fleet.configure_master(json!({"publisher_acl": {"nobody": grants}}));
        fleet.runner(&["master.reload"]);
    };
    let run = |program: &str, args: &[&str]| -> Ran {
        Process::start(as_nobody(&fleet, program, args), &fleet.scratch_path("nobody")).wait()
    };
    let destination = format!("localhost:{}", server(reverse));
    let uses = [
        ("shell", "pinch-shell", vec!["pi", "true"]),
        ("forward", "pinch-shell", vec!["-W", &destination, "pi"]),
        ("pull", "pinch-cp", vec!["--pull", "pi", "@ROOT@/drop/file", "@ROOT@/drop/pulled"]),
    ];
    for (granted, ..) in &uses {
        grant(json!([".*", "role:operator", {"pi": [format!("allow:{granted}")]}]));
        for (needed, program, args) in &uses {
            let ran = run(program, args);
            let is_refused = ran.code != 0 && ran.err.contains(&format!("allow:{needed}"));
            assert!(if needed == granted { ran.code == 0 } else { is_refused }, "{granted}: {ran}");
        }
    }
    for (action, ..) in &uses {
        let rows = audited(&fleet, action, 3);
        assert!(rows.iter().all(|row| row["user"] == "nobody"));
        assert_eq!(rows.iter().filter(|row| row["outcome"] == "refused").count(), 2);
    }

    grant(json!(["role:viewer", {"pi": ["allow:shell"]}]));
    run("pinch-shell", &["other", "true"]).expect(255, &["allow:shell"]);
    let mut owners = terminal(&fleet);
    let name = sessions(&fleet)[0]["session"].as_str().unwrap().to_owned();
    run("pinch-shell", &["--list"]).expect(0, &[&name]);
    run("pinch-shell", &["--end", &name]).expect(1, &["shell.end"]);
    let mut own = Terminal::start(as_nobody(
        &fleet,
        "pinch-shell",
        &["-t", "pi", "sh", "-c", "echo up; cat"],
    ));
    own.expect("up");
    grant(json!(["role:viewer"]));
    own.expect("has lost the grant");
    assert_eq!((own.wait(), owners.press("exit\n").wait()), (Some(255), Some(0)));

    let mut fleet = fleet;
    let mut restart = |grants: Json| {
        fleet.configure_master(json!({"shell_record": true, "publisher_acl": {"nobody": grants}}));
        fleet.start_master();
        fleet.run("pinch-shell", &["-t", "pi", "echo", "shown"]).expect(0, &[]);
        let name = fleet.runner(&["shell.recordings"])[0]["session"].as_str().unwrap().to_owned();
        let replay = as_nobody(&fleet, "pinch-shell", &["--recording", &name]);
        Process::start(replay, &fleet.scratch_path("nobody")).wait()
    };
    restart(json!([".*", "allow:shell", {"other": ["allow:recordings"]}]))
        .expect(1, &["allow:recordings"]);
    restart(json!([{"pi": ["allow:recordings"]}])).expect(0, &["shown"]);
}
