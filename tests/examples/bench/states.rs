//! No-change state runs: how their cost grows, and how it stands to CFEngine's for the same files.

use std::fmt::Write;
use std::process::Command;

use pinch_tests::{Fleet, Plan};

use crate::report::{Goal, cpu_seconds, heading, median, row, timed};

const RUNS: usize = 50;

/// A tree whose highstate manages this many files.
pub fn tree(files: usize) -> Plan {
    let (mut plan, mut states) = (Fleet::plan(), String::new());
    for n in 0..files {
        plan = plan.file(&format!("srv/files/{n}.conf"), &format!("setting_{n} = on\n").repeat(40));
        let _ = writeln!(
            states,
            "@ROOT@/managed/{n}.conf:\n  file.managed:\n    - source: salt://files/{n}.conf\n    - mode: '0644'\n    - makedirs: true"
        );
    }
    plan.file("srv/files.sls", &states).file("srv/top.sls", "base: {'*': [files]}")
}

/// CPU seconds of one no-change run of `cf-agent`, if it is installed.
fn cfengine(fleet: &Fleet, files: usize) -> Option<f64> {
    let mut policy = String::from(
        "body common control { bundlesequence => { \"main\" }; }\n\
         body copy_from by_hash(from) { source => \"$(from)\"; compare => \"digest\"; }\n\
         body perms readable { mode => \"0644\"; rxdirs => \"false\"; }\nbundle agent main { files:\n",
    );
    for n in 0..files {
        let _ = writeln!(
            policy,
            "\"@ROOT@/cf/{n}.conf\" copy_from => by_hash(\"@ROOT@/srv/files/{n}.conf\"), perms => readable;"
        );
    }
    let policy = fleet.write("policy.cf", &(policy + "}\n"));
    // Without its checker beside it, cf-agent gives the policy up and falls back to its own.
    let path = std::env::var_os("PATH")?;
    let checker =
        std::env::split_paths(&path).map(|it| it.join("cf-promises")).find(|it| it.exists())?;
    std::fs::create_dir_all(fleet.path("cf-work/bin")).unwrap();
    std::os::unix::fs::symlink(checker, fleet.path("cf-work/bin/cf-promises")).unwrap();
    let run = || {
        let mut agent = Command::new("cf-agent");
        agent
            .arg("-Kf")
            .arg(&policy)
            .env("CFENGINE_TEST_OVERRIDE_WORKDIR", fleet.path("cf-work"))
            .output()
    };
    run().ok()?;
    assert_eq!(
        std::fs::read_dir(fleet.path("cf")).map(Iterator::count).ok(),
        Some(files),
        "{:?}",
        run()
    );
    let before = cpu_seconds(std::process::id());
    (0..10).for_each(|_| assert!(run().unwrap().status.success()));
    Some((cpu_seconds(std::process::id()) - before) / 10.0)
}

pub fn run() {
    heading("No-change state runs");
    let mut each = Vec::new();
    for files in [200, 2000] {
        let mut fleet = tree(files).agents(&["pi"]).start();
        let agent = fleet.agent("pi").pid();
        let apply =
            || timed(fleet.command("pinch", "master", &["--out=json", "pi", "state.apply"]));
        apply();
        assert_eq!(std::fs::read_dir(fleet.path("managed")).unwrap().count(), files);
        let before = cpu_seconds(agent);
        row(&format!("{files} files: time"), median(RUNS, apply) * 1e3, "ms", Goal::None);
        let cpu = (cpu_seconds(agent) - before) / RUNS as f64;
        row(&format!("{files} files: the agent's CPU"), cpu * 1e3, "ms", Goal::None);
        each.push(cpu / files as f64);
        match (files == 200).then(|| cfengine(&fleet, files)) {
            Some(Some(theirs)) => {
                row("200 files: cf-agent's CPU", theirs * 1e3, "ms", Goal::None);
                row("share of cf-agent's CPU", cpu / theirs, "", Goal::AtMost(0.2));
            }
            Some(None) => println!("  cf-agent is not installed"),
            None => {}
        }
    }
    row(
        "CPU for each state at 2,000, over that at 200",
        each[1] / each[0],
        "times",
        Goal::AtMost(1.0),
    );
}
