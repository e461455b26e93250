//! Self-update, on a copy of the agent inside the fleet's folder.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use pinch_release::{Release, SecretKey};
use pinch_roots::Digest;
use pinch_tests::{Fleet, Work, binary, json, wait_until};
use rustix::process::{Pid, Signal, kill_process};

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// A fleet whose agents run their own copies and trust one key.
struct Site {
    fleet: Fleet,
    ids: &'static [&'static str],
    triple: String,
    original: Digest,
}

/// In another process, since a file that a thread here has open for writing cannot be run.
fn copy_agent(to: &Path) {
    fs::create_dir_all(to.parent().unwrap()).unwrap();
    assert!(Command::new("cp").arg(binary("pinch-agent")).arg(to).status().unwrap().success());
}

fn hash(path: &Path) -> Digest {
    Digest::of(&fs::read(path).unwrap())
}

/// A program that passes every check until it is made the daemon.
fn impostor(version: &str, body: &str) -> String {
    format!(
        "#!/bin/sh\ncase $1 in\n--version) echo pinch-agent {version};;\n--check-config) ;;\n*) {body};;\nesac\n"
    )
}

impl Site {
    fn new(ids: &'static [&'static str], restart_wait: u32) -> Self {
        let fleet = Fleet::plan().start();
        let line = fleet.run("pinch-key", &["--gen-update-key", "@ROOT@/key"]).expect(0, &[]).out;
        let key = line.split('\'').find(|it| it.starts_with("ed25519:")).unwrap();
        let original = hash(&binary("pinch-agent"));
        let mut site = Self { fleet, ids, triple: String::new(), original };
        for id in ids {
            let pidfile = format!("@ROOT@/{id}/pid");
            let config = json!({"update_keys": [key], "update_restart_wait": restart_wait, "pidfile": pidfile});
            site.fleet.configure_agent(id, config);
            copy_agent(&site.installed(id));
            site.start(id);
        }
        let version = site.fleet.job(&["a", "agent.version"]).json();
        site.triple = version["a"]["triple"].as_str().unwrap().into();
        site
    }

    fn installed(&self, id: &str) -> PathBuf {
        self.fleet.path(&format!("{id}/bin/pinch-agent"))
    }

    /// As a service manager would.
    fn start(&mut self, id: &str) {
        let mut command = Command::new(self.installed(id));
        command.arg("-c").arg(self.fleet.path(&format!("{id}/conf"))).env("AGENT", id);
        self.fleet.start_agent_as(id, command);
        self.fleet.wait_up(id);
    }

    fn offered(&self) -> String {
        format!("srv/pinch/{}/pinch-agent", self.triple)
    }

    fn offer(&self, text: &str, triple: &str, version: &str) {
        let path = self.fleet.write(&self.offered(), text);
        let (length, version) = (path.metadata().unwrap().len(), version.parse().unwrap());
        let release = Release { triple: triple.into(), version, length, sha256: hash(&path) };
        let key = SecretKey::from_file_text(&self.fleet.lines("key")[0]).unwrap();
        self.fleet.write(&format!("{}.sig", self.offered()), &key.sign(&release));
    }

    /// The real agent, with another hash.
    fn offer_newer_build(&self) -> Digest {
        self.offer_build(b"newer")
    }

    fn offer_build(&self, added: &[u8]) -> Digest {
        let offered = self.fleet.write(&self.offered(), "");
        let build = [fs::read(binary("pinch-agent")).unwrap(), added.into()].concat();
        fs::write(&offered, &build).unwrap();
        let signing = ["--sign-update", offered.to_str().unwrap(), "--update-key", "@ROOT@/key"];
        self.fleet.run("pinch-key", &signing).expect(0, &[&self.triple]);
        Digest::of(&build)
    }

    #[track_caller]
    fn assert_runs(&self, id: &str, wanted: Digest) {
        self.fleet.wait_up(id);
        let version = &self.fleet.job(&[id, "agent.version"]).json()[id];
        assert_eq!(version["sha256"], wanted.to_string());
        assert_eq!(version["path"], json!(self.installed(id).canonicalize().unwrap()));
    }
}

impl Drop for Site {
    /// An agent that a job has restored is no child of the fleet's.
    fn drop(&mut self) {
        for id in self.ids {
            let pid = self.fleet.lines(&format!("{id}/pid")).concat();
            let is_ours =
                fs::read_link(format!("/proc/{pid}/exe")).is_ok_and(|it| it == self.installed(id));
            if let Some(pid) = pid.parse().ok().filter(|_| is_ours).and_then(Pid::from_raw) {
                let _ = kill_process(pid, Signal::KILL);
            }
        }
    }
}

#[test]
fn an_update_is_counted_and_fetched_ahead_as_a_delta_from_the_installed_agent() {
    let site = Site::new(&["a"], 0);
    let update = |more: &[&str]| {
        site.fleet.job(&[&["a", "agent.update"], more].concat()).expect(0, &[]).json()["a"].clone()
    };
    let files_in = |folder| fs::read_dir(site.fleet.path(folder)).into_iter().flatten().flatten();
    site.offer_build(b"");
    assert_eq!(update(&["test=True"])["bytes"], 0);
    wait_until("the master keeps the installed version", || {
        files_in("master/state/cache/served").any(|entry| entry.file_name().len() == 64)
    });
    let newer = site.offer_newer_build();
    assert!((1..200).contains(&update(&["test=True"])["bytes"].as_u64().unwrap()));
    let fetched = update(&["fetch=True"]);
    assert_eq!([&fetched["fetched"], &fetched["changed"]], [true, false]);
    assert_eq!(hash(&site.installed("a")), site.original);
    assert_eq!(update(&["test=True"])["bytes"], 0);
    assert_eq!(update(&[])["changed"], true);
    site.assert_runs("a", newer);
    assert_eq!(files_in("a/state/cache/files/reserved").count(), 0);
}

#[test]
fn a_good_update_replaces_the_agent_and_running_jobs_survive_it() {
    let mut site = Site::new(&["a"], 0);
    let newer = site.offer_newer_build();
    let changed = |site: &Site, more: &[&str]| {
        site.fleet.job(&[&["a", "agent.update"], more].concat()).expect(0, &[]).json()["a"]["changed"].clone()
    };
    assert_eq!(
        (changed(&site, &["test=True"]), hash(&site.installed("a"))),
        (json!(true), site.original)
    );

    let work = Work::gated(&site.fleet);
    let jid = site.fleet.submit(&["a", "cmd.run", &work.command]);
    work.wait_started(1);
    assert_eq!(changed(&site, &[]), true);
    site.assert_runs("a", newer);
    assert_eq!(hash(&site.fleet.path("a/bin/.pinch-update/previous")), site.original);
    work.release();
    assert_eq!(site.fleet.wait_return(&jid, "a"), "done");
    assert_eq!(changed(&site, &[]), false);
    wait_until("the same process, with no zombies", || site.fleet.agent("a").tree().len() == 1);
}

#[test]
fn a_canary_that_crashes_is_restored_and_halts_the_rollout() {
    let site = Site::new(&["a", "b"], 0);
    site.offer(&impostor(VERSION, "exit 1"), &site.triple, VERSION);
    let jid = site.fleet.submit(&["--canary", "1", "*", "agent.update"]);
    assert_eq!(site.fleet.wait_outcomes(&jid), json!({"failed": ["a"], "skipped": ["b"]}));
    let returned = site.fleet.wait_return(&jid, "a").to_string();
    assert!(returned.contains("stopped by itself; the old agent"), "{returned}");
    site.assert_runs("a", site.original);
}

#[test]
fn a_new_agent_that_hangs_is_ended_and_the_service_manager_starts_the_old_one() {
    let mut site = Site::new(&["a"], 600);
    site.offer(&impostor(VERSION, "exec sleep 600"), &site.triple, VERSION);
    let mut command = site.fleet.spawn("pinch", "master", &["a", "agent.update", "timeout=2"]);
    site.fleet.agent("a").wait().expect(137, &[]);
    site.start("a");
    command.wait().expect(1, &["has not reached the master in 2 s", "is restored"]);
    site.assert_runs("a", site.original);
}

#[test]
fn a_new_agent_that_runs_but_cannot_connect_is_replaced_by_the_old_one() {
    let mut site = Site::new(&["a"], 600);
    site.offer_newer_build();
    // Only an agent that starts while this file is there expects another master.
    let astray = json!({"master_finger": "ab".repeat(32)}).to_string();
    let astray = site.fleet.write("a/conf/minion.d/astray.conf", &astray);
    let mut command = site.fleet.spawn("pinch", "master", &["a", "agent.update", "timeout=5"]);
    site.fleet.agent("a").wait().expect(137, &["becoming"]);
    fs::remove_file(astray).unwrap();
    site.start("a");
    command.wait().expect(1, &["has not reached the master in 5 s", "is restored"]);
    site.assert_runs("a", site.original);
}

#[test]
fn a_power_cut_during_the_trial_leaves_the_old_agent() {
    let mut site = Site::new(&["a"], 0);
    site.offer(&impostor(VERSION, "touch @ROOT@/on-trial; exec sleep 600"), &site.triple, VERSION);
    let jid = site.fleet.submit(&["a", "agent.update"]);
    wait_until("the trial", || site.fleet.path("on-trial").exists());
    site.fleet.kill_agent("a");
    site.start("a");
    assert_eq!(site.fleet.wait_outcomes(&jid), json!({"interrupted": ["a"]}));
    site.assert_runs("a", site.original);
}

#[test]
fn a_binary_that_is_not_this_devices_signed_update_changes_nothing() {
    let mut site = Site::new(&["a"], 0);
    let refused = |site: &Site, more: &[&str], why| {
        site.fleet.job(&[&["a", "agent.update"], more].concat()).expect(1, &[why]);
    };
    let program = impostor(VERSION, "exit 1");
    refused(&site, &[], "there is no file");
    site.fleet.write(&site.offered(), &program);
    refused(&site, &[], "is not signed;");
    site.offer(&program, "mips-unknown-linux-musl", VERSION);
    refused(&site, &[], "is signed for mips");
    site.offer(&program, &site.triple, VERSION);
    site.fleet.write(&site.offered(), &program[..20]);
    refused(&site, &[], "is cut short");
    site.offer(&program, &site.triple, "0.0.1");
    refused(&site, &[], "give downgrade=True");
    refused(&site, &["downgrade=True"], "is not pinch-agent 0.0.1");
    site.offer("\x7fELF\0\0\0", &site.triple, VERSION);
    refused(&site, &[], "cannot use the new binary");
    site.fleet.write("key", &SecretKey::from_random([1; 32]).file_text());
    site.offer(&program, &site.triple, VERSION);
    refused(&site, &[], "is not signed by any");

    assert!(site.fleet.agent("a").is_running());
    site.assert_runs("a", site.original);
    assert_eq!(fs::read_dir(site.fleet.path("a/bin/.pinch-update")).unwrap().count(), 0);
}

#[test]
fn signing_needs_no_master_and_refuses_a_binary_in_another_triples_folder() {
    let mut fleet = Fleet::plan().start();
    fleet.master().kill_tree();
    fleet.run("pinch-key", &["--gen-update-key", "@ROOT@/key"]).expect(0, &["update_keys"]);
    fleet.run("pinch-key", &["--gen-update-key", "@ROOT@/key"]).expect(1, &["exists"]);
    let misplaced = "riscv64gc-unknown-linux-musl/pinch-agent";
    copy_agent(&fleet.path(misplaced));
    let signing = ["--sign-update", misplaced, "--update-key", "key"];
    fleet.run("pinch-key", &signing).expect(1, &["is not a program for riscv64gc"]);
}
