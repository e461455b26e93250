//! What whole sites configure on their master: secrets, git and outside pillar.

mod bridge;
mod git;
mod outside;
mod returners;
mod secrets;

use std::path::Path;
use std::process::Command;

use pinch_tests::{Fleet, Json, can};

/// Runs a script that must succeed, and gives its output.
#[track_caller]
fn sh(folder: &Path, script: &str) -> String {
    let mut command = Command::new("sh");
    for name in ["AUTHOR_NAME", "AUTHOR_EMAIL", "COMMITTER_NAME", "COMMITTER_EMAIL"] {
        command.env(format!("GIT_{name}"), "dev");
    }
    let output = command.args(["-ec", script]).current_dir(folder).output().unwrap();
    assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn has(program: &str) -> bool {
    let found = Command::new("sh").args(["-c", "command -v \"$0\"", program]).output();
    can(found.is_ok_and(|found| found.status.success()), program)
}

fn pillar(fleet: &Fleet, id: &str) -> Json {
    fleet.job(&[id, "pillar.items", "unmask=True"]).json()[id].take()
}
