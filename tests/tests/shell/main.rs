//! `pinch-shell` and `pinch-cp --pull`, on real processes.

mod commands;
mod forwards;
mod grants;
mod laptop;
mod pulls;
mod recordings;
mod resuming;
mod terminals;

use std::io::Write;
use std::process::{Child, Command, Output, Stdio};

use pinch_tests::{Fleet, Json, Plan, Terminal, json, wait_until};

/// One agent, `pi`. A session that a failing test leaves does not last long.
fn plan(master: Json, agent: Json) -> Plan {
    let mut config = json!({"shell_linger": "2m"});
    config.as_object_mut().unwrap().extend(master.as_object().unwrap().clone());
    Fleet::plan().master(config).agent("pi", agent)
}

fn usual() -> Plan {
    plan(json!({}), json!({}))
}

fn shell(fleet: &Fleet, args: &[&str]) -> Command {
    let mut command = fleet.command("pinch-shell", "master", args);
    command.env("TERM", "xterm");
    command
}

fn piped(mut command: Command) -> Child {
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

fn with_input(command: Command, input: &[u8]) -> Output {
    let mut child = piped(command);
    let mut stdin = child.stdin.take().unwrap();
    std::thread::scope(|scope| {
        scope.spawn(move || stdin.write_all(input));
        child.wait_with_output().unwrap()
    })
}

/// A plain `sh` on `pi`, once it takes commands.
fn terminal(fleet: &Fleet) -> Terminal {
    let mut terminal = Terminal::start(shell(fleet, &["-t", "pi", "--", "sh"]));
    terminal.press("echo up$((1+1))\n").expect("up2");
    terminal
}

fn noise(seed: u64, bytes: usize) -> Vec<u8> {
    let mut noise = vec![0; bytes];
    fastrand::Rng::with_seed(seed).fill(&mut noise);
    noise
}

fn sessions(fleet: &Fleet) -> Vec<Json> {
    fleet.runner(&["shell.list"]).as_array().unwrap().clone()
}

/// The master has no session, and the agent no process for one.
#[track_caller]
fn wait_until_nothing_is_left(fleet: &mut Fleet) {
    wait_until("the sessions to end", || sessions(fleet).is_empty());
    wait_until("their processes to end", || fleet.agent("pi").tree().len() == 1);
}

fn has(program: &str, version_flag: &str) -> bool {
    pinch_tests::can(Command::new(program).arg(version_flag).output().is_ok(), program)
}
