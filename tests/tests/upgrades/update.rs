//! `agent.update` from the released agent to today's, with the old worker as its watcher.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use pinch_roots::Digest;
use pinch_tests::{Fleet, Relay, binary, json, wait_until};
use rustix::process::{Pid, Signal, kill_process};

use crate::{released, stored};

/// `pi` runs its own copy of the released agent, and today's is on offer.
struct Device {
    fleet: Fleet,
    installed: PathBuf,
}

fn hash(path: &Path) -> String {
    Digest::of(&fs::read(path).unwrap()).to_string()
}

fn program_of(pid: u32) -> Option<PathBuf> {
    fs::read_link(format!("/proc/{pid}/exe")).ok()
}

fn send(pid: u32, signal: Signal) {
    let _ = kill_process(Pid::from_raw(pid as i32).unwrap(), signal);
}

impl Device {
    fn new(released: &Path, master_build: Option<PathBuf>) -> Self {
        let mut fleet = stored::lay_out(master_build, None);
        let bin = fleet.root().canonicalize().unwrap().join("bin");
        fs::create_dir(&bin).unwrap();
        // In another process, since a file that a thread here has open for writing cannot be run.
        let programs = ["pinch-agent", "pinch-call"].map(|name| released.join(name));
        assert!(Command::new("cp").args(programs).arg(&bin).status().unwrap().success());
        let installed = bin.join("pinch-agent");
        fleet.agent_build = Some(bin);

        let line = fleet.run("pinch-key", &["--gen-update-key", "@ROOT@/key"]).expect(0, &[]).out;
        let key = line.split('\'').find(|it| it.starts_with("ed25519:")).unwrap();
        let config =
            json!({"update_keys": [key], "update_restart_wait": 0, "pidfile": "@ROOT@/pid"});
        fleet.write("pi/conf/minion.d/update.conf", &config.to_string());
        stored::enrol(&mut fleet);

        let triple = fleet.job(&["pi", "agent.version"]).json()["pi"]["triple"].take();
        let offered =
            fleet.write(&format!("srv/pinch/{}/pinch-agent", triple.as_str().unwrap()), "");
        fs::copy(binary("pinch-agent"), &offered).unwrap();
        let signing = ["--sign-update", offered.to_str().unwrap(), "--update-key", "@ROOT@/key"];
        fleet.run("pinch-key", &signing).expect(0, &[]);
        Self { fleet, installed }
    }

    #[track_caller]
    fn assert_runs(&self, program: &Path) {
        assert_eq!(self.fleet.job(&["pi", "agent.version"]).json()["pi"]["sha256"], hash(program));
        assert_eq!(hash(&self.installed), hash(program));
    }
}

impl Drop for Device {
    /// An agent that a job has restored is no child of the fleet's.
    fn drop(&mut self) {
        let pid = self.fleet.lines("pid").concat().parse().ok();
        if let Some(pid) = pid.filter(|pid| program_of(*pid).as_ref() == Some(&self.installed)) {
            send(pid, Signal::KILL);
        }
    }
}

#[test]
fn the_released_agent_becomes_todays() {
    let Some(released) = released() else { return };
    let mut device = Device::new(&released, Some(released.clone()));
    let updated = device.fleet.job(&["--canary=1", "pi", "agent.update"]).expect(0, &[]).json();
    assert_eq!(updated["pi"]["changed"], true);
    device.assert_runs(&binary("pinch-agent"));

    let fleet = &mut device.fleet;
    stored::store(fleet);
    fleet.start_agent("pi");
    stored::check_device(fleet);
    stored::check_fleet(fleet);
}

#[test]
fn after_a_failed_update_the_released_agent_opens_all_that_todays_wrote() {
    let Some(released) = released() else { return };
    let mut device = Device::new(&released, None);
    let (fleet, installed) = (&mut device.fleet, &device.installed);

    // The new daemon is kept from the master until its watcher is frozen. It then stays on trial
    // for as long as the test needs to have it write every kind of file.
    let gate = Relay::to(fleet.port);
    gate.block(true);
    fleet.write("pi/conf/minion.d/gate.conf", &format!("master_port: {}", gate.port));
    let update = fleet.submit(&["pi", "agent.update", "timeout=600"]);
    let daemon = fleet.agent("pi").pid();
    wait_until("the new daemon", || gate.connections() > 0);
    assert_ne!(program_of(daemon).as_ref(), Some(installed));
    let mut watchers = fleet.agent("pi").tree();
    watchers.retain(|pid| program_of(*pid).as_ref() == Some(installed));
    watchers.iter().for_each(|pid| send(*pid, Signal::STOP));
    gate.block(false);
    fleet.wait_up("pi");
    stored::store(fleet);

    fleet.agent("pi").end_with(Signal::KILL);
    watchers.iter().for_each(|pid| send(*pid, Signal::CONT));
    stored::check_device(fleet);
    stored::check_fleet(fleet);
    let returned = fleet.wait_return(&update, "pi").to_string();
    assert!(returned.contains("stopped by itself; the old agent"), "{returned}");
    assert_eq!(fleet.wait_outcomes(&update), json!({"failed": ["pi"]}));
    device.assert_runs(&released.join("pinch-agent"));
}
