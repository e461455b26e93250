//! Full and read-only disks. Each daemon under test has a small tmpfs in a mount namespace of its own.

use std::fs;
use std::path::PathBuf;

use pinch_tests::{Fleet, Work, has_namespaces, json, wait_until};

/// Moves the state folder's contents onto a tmpfs.
const SMALL_DISK: &str =
    "cp -a $0 $0.kept && mount -t tmpfs -o size=4m none $0 && cp -a $0.kept/. $0";

/// Fills the disk that this process has at `folder`, and gives the filler's path.
fn fill(pid: u32, folder: PathBuf) -> PathBuf {
    let filler = PathBuf::from(format!("/proc/{pid}/root{}/filler", folder.display()));
    assert!(fs::write(&filler, vec![1; 5 << 20]).is_err());
    filler
}

#[test]
fn with_a_full_disk_an_agent_answers_and_runs_the_command_that_frees_space() {
    if !has_namespaces() {
        return;
    }
    let mut fleet = Fleet::of(&["pi"]);
    fleet.kill_agent("pi");
    fleet.start_agent_as("pi", fleet.in_namespace("pinch-agent", "pi", SMALL_DISK));
    fleet.wait_up("pi");
    let filler = fill(fleet.agent("pi").pid(), fleet.path("pi/state"));

    assert_eq!(fleet.job(&["pi", "test.ping"]).json(), json!({"pi": true}));
    let large = fleet.job(&["pi", "cmd.run", "head -c 6000000 /dev/urandom | base64 -w0"]);
    assert_eq!(large.expect(0, &["not persisted"]).json()["pi"].as_str().unwrap().len(), 8_000_000);
    fleet.pinch(&["pi", "cmd.run", "rm @ROOT@/pi/state/filler"]).expect(0, &["not persisted"]);
    assert!(!filler.exists());

    // The disk is smaller than this return, and fills up while it is written.
    let large = fleet.job(&["pi", "cmd.run", "head -c 6000000 /dev/urandom | base64 -w0"]);
    assert_eq!((large.json()["pi"].as_str().unwrap().len(), large.err.as_str()), (8_000_000, ""));
}

#[test]
fn a_full_device_runs_the_highstate_that_frees_it_but_no_outdated_module() {
    if !has_namespaces() {
        return;
    }
    let module = |text| format!("def one():\n    return '{text}'\n");
    let sls = "own.one: module.run\n@ROOT@/pi/state/filler: file.absent";
    let plan = Fleet::plan().agents(&["pi"]).file("srv/top.sls", "base: {'*': [tidy]}");
    let mut fleet =
        plan.file("srv/tidy.sls", sls).file("srv/_modules/own.py", &module("old")).start();
    fleet.job(&["pi", "saltutil.sync_all"]).expect(0, &[]);
    fleet.kill_agent("pi");
    fleet.start_agent_as("pi", fleet.in_namespace("pinch-agent", "pi", SMALL_DISK));
    fleet.wait_up("pi");
    fleet.write("srv/_modules/own.py", &module("new"));
    let filler = fill(fleet.agent("pi").pid(), fleet.path("pi/state"));

    let ran = fleet.job(&["pi", "state.apply"]).expect(1, &["not synced", "No space left"]);
    assert!(!filler.exists() && !ran.out.contains("\"old\""), "{}", ran.out);
}

#[test]
fn a_file_that_does_not_fit_on_the_disk_keeps_its_old_contents() {
    if !has_namespaces() {
        return;
    }
    let sls = "managed: {file.managed: [name: @ROOT@/pi/state/etc/conf, source: 'salt://conf']}\n\
               edited: {file.replace: [name: @ROOT@/pi/state/etc/conf, pattern: old, repl: new]}\n\
               appended: {file.append: [name: @ROOT@/pi/state/etc/conf, text: more]}\n";
    let mut fleet =
        Fleet::plan().agents(&["pi"]).file("srv/main.sls", sls).file("srv/conf", "new").start();
    fleet.kill_agent("pi");
    fleet.write("pi/state/etc/conf", "old\n");
    fleet.start_agent_as("pi", fleet.in_namespace("pinch-agent", "pi", SMALL_DISK));
    fleet.wait_up("pi");
    let folder = fill(fleet.agent("pi").pid(), fleet.path("pi/state")).with_file_name("etc");

    let ran = fleet.job(&["pi", "state.apply", "main"]).expect(1, &[]);
    assert_eq!(ran.out.matches("No space left").count(), 3, "{}", ran.out);
    assert_eq!(fs::read_to_string(folder.join("conf")).unwrap(), "old\n");
    assert_eq!(fs::read_dir(folder).unwrap().count(), 1);
}

#[test]
fn an_enrolled_agent_starts_and_runs_commands_on_a_read_only_disk() {
    if !has_namespaces() {
        return;
    }
    let mut fleet = Fleet::of(&["pi"]);
    fleet.job(&["pi", "cmd.run", "echo"]).expect(0, &[]);
    fleet.kill_agent("pi");
    let read_only = "mount --bind $0 $0 && mount -o remount,bind,ro $0";
    fleet.start_agent_as("pi", fleet.in_namespace("pinch-agent", "pi", read_only));
    fleet.wait_up("pi");
    let ran = fleet.job(&["pi", "cmd.run", "echo repaired"]).expect(0, &["degraded", "Read-only"]);
    assert_eq!(ran.json(), json!({"pi": "repaired"}));
}

#[test]
fn a_master_with_a_full_disk_acks_nothing_says_so_and_catches_up() {
    if !has_namespaces() {
        return;
    }
    let mut fleet = with_small_master();
    let work = Work::gated(&fleet);
    let large = format!("{}; head -c 300000 /dev/urandom | base64 -w0", work.command);
    let jids = [&work.command, &large].map(|command| fleet.submit(&["pi", "cmd.run", command]));
    work.wait_started(2);
    let filler = fill(fleet.master().pid(), fleet.path("master/state"));
    work.release();
    fleet.wait_log("master", "cannot store the return of pi yet");
    fleet.wait_log("master", "agents keep their results");

    fleet.pinch(&["pi", "cmd.run", "touch @ROOT@/ran"]).expect(1, &["not started", "full"]);
    assert_eq!(fleet.job(&["pi", "test.ping"]).json(), json!({"pi": true}));
    let outbox = fleet.path("pi/state/outbox");
    assert_eq!(fs::read_dir(&outbox).unwrap().count(), 3, "the journal and two spools");

    fs::remove_file(filler).unwrap();
    assert_eq!(fleet.wait_return(&jids[0], "pi"), "done");
    assert_eq!(fleet.wait_return(&jids[1], "pi").as_str().unwrap().len(), 400_005);
    wait_until("the outbox to drain", || fs::read_dir(&outbox).unwrap().count() == 1);
    assert!(!fleet.path("ran").exists());
}

/// An agent, and a master whose state is on a small disk.
fn with_small_master() -> Fleet {
    let mut fleet = Fleet::plan().master(json!({"sock_dir": "@ROOT@/run"})).agents(&["pi"]).start();
    fleet.master().end_with(rustix::process::Signal::TERM);
    fleet.start_master_as(fleet.in_namespace("pinch-master", "master", SMALL_DISK));
    fleet.wait_up("pi");
    fleet
}

fn noise(bytes: usize) -> String {
    format!("head -c {bytes} /dev/urandom | base64 -w0")
}

#[test]
fn read_only_jobs_end_and_bring_large_returns_while_the_masters_disk_is_full() {
    if !has_namespaces() {
        return;
    }
    let mut fleet = with_small_master();
    fleet.job(&["pi", "cmd.run", &format!("{} > @ROOT@/large", noise(300_000))]).expect(0, &[]);
    fleet.agent("pi").signal(rustix::process::Signal::STOP);
    let slow = fleet.submit(&["pi", "test.echo", "at last"]);
    assert_eq!(fleet.runner(&["rollout.show", &slow])["done"], 0);
    let filler = fill(fleet.master().pid(), fleet.path("master/state"));
    wait_until("the store to fail", || {
        fleet.run("pinch-run", &["event.send", "x", &format!("{{a: {}}}", "a".repeat(99_000))]).code
            != 0
    });

    fleet.agent("pi").signal(rustix::process::Signal::CONT);
    let large = fleet.job(&["pi", "file.read", "@ROOT@/large"]).expect(0, &[]).json();
    assert_eq!(large["pi"], fs::read_to_string(fleet.path("large")).unwrap());
    fleet.run("pinch-run", &["rollout.attach", &slow]).expect(1, &["cannot be shown yet", "full"]);

    fs::remove_file(filler).unwrap();
    assert_eq!(fleet.wait_return(&slow, "pi"), "at last");
    fleet.run("pinch-run", &["rollout.attach", &slow]).expect(0, &["at last"]);
    assert_eq!(fleet.runner(&["jobs.active"]), json!({}));
}

#[test]
fn a_master_fails_the_return_that_cannot_fit_and_prunes_for_those_that_can() {
    if !has_namespaces() {
        return;
    }
    let fleet = with_small_master();
    fleet.job(&["pi", "cmd.run", &noise(6_000_000)]).expect(1, &["no room for it"]);
    let first = fleet.submit(&["pi", "cmd.run", &noise(300_000)]);
    fleet.wait_return(&first, "pi");
    for _ in 0..12 {
        let ran = fleet.job(&["pi", "cmd.run", &noise(300_000)]).expect(0, &[]);
        assert_eq!(ran.json()["pi"].as_str().unwrap().len(), 400_000);
    }
    fleet.wait_log("master", "pruned early");
    fleet.run("pinch-run", &["jobs.lookup_jid", &first]).expect(1, &["not in the job cache"]);
}
