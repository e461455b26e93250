//! Commands on pipes, and what is refused.

use std::ffi::OsStr;
use std::io::{BufRead, BufReader, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use pinch_tests::{can, has_ended, wait_for};
use rustix::process::Signal;

use super::*;

#[test]
fn a_command_gets_its_words_its_bytes_and_a_jobs_environment() {
    let mut fleet = usual().start();
    let input = noise(1, 3 << 20);
    let ran =
        with_input(shell(&fleet, &["pi", "--", "sh", "-c", "tee /dev/stderr; exit 7"]), &input);
    assert!(ran.stdout == input && ran.stderr == input && ran.status.code() == Some(7));

    let mut words = shell(&fleet, &["pi", "printf", "<%s>", "a b", "", "$HOME;", "-L"]);
    let printed = words.arg(OsStr::from_bytes(b"\xff")).output().unwrap().stdout;
    assert_eq!(printed, b"<a b><><$HOME;><-L><\xff>");

    fleet.pinch(&["pi", "environ.setval", "LATER", "set", "update_minion=True"]);
    let script = "echo $AGENT $LANG $PATH $HOME $LATER; pwd";
    let of_job = fleet.job(&["pi", "cmd.run", script]).json();
    let ran =
        fleet.run("pinch-shell", &["pi", "--", "sh", "-c", script]).expect(0, &["pi C.UTF-8"]);
    assert_eq!(ran.out.trim_end(), of_job["pi"]);

    // With no command and no terminal, the login shell reads its input, as under ssh.
    assert_eq!(with_input(shell(&fleet, &["pi"]), b"exit 5\n").status.code(), Some(5));
    fleet.run("pinch-shell", &["pi", "--", "sh", "-c", "kill -TERM $$"]).expect(143, &[]);
    fleet.run("pinch-shell", &["pi", "--", "no such"]).expect(127, &["no such", "sh -c"]);
    assert_eq!(with_input(shell(&fleet, &["pi", "true"]), &input).status.code(), Some(0));
    wait_until_nothing_is_left(&mut fleet);
}

#[test]
fn a_chosen_user_gets_a_fresh_login_and_none_of_the_agents_variables() {
    if !can(rustix::process::geteuid().is_root(), "root") {
        return;
    }
    let fleet = usual().start();
    let script = "echo $(id -un) $USER [$AGENT] > /dev/stdout";
    for who in [&["nobody@pi"][..], &["-l", "nobody", "pi"], &["-t", "nobody@pi"]] {
        let args = [who, &["--", "sh", "-c", script]].concat();
        fleet.run("pinch-shell", &args).expect(0, &["nobody nobody []"]);
    }
    fleet.run("pinch-shell", &["no-such-user@pi", "true"]).expect(255, &["no-such-user"]);
}

#[test]
fn a_client_that_leaves_hangs_its_command_up() {
    let mut fleet = usual().start();
    let mut client = fleet.spawn(
        "pinch-shell",
        "master",
        &["pi", "sh", "-c", "timeout 600 sleep 600 & echo $!"],
    );
    let pid = wait_for("its pid", || client.stdout().trim().parse().ok());
    client.end_with(Signal::INT).expect(130, &[]);
    wait_until("the command to end", || has_ended(pid));

    let mut client = piped(shell(&fleet, &["pi", "yes"]));
    client.stdout.take().unwrap().read_exact(&mut [0; 10]).unwrap();
    assert_eq!(client.wait().unwrap().code(), Some(141));
    wait_until_nothing_is_left(&mut fleet);
}

#[test]
fn a_flood_that_nobody_reads_holds_up_only_its_own_session() {
    let mut fleet = usual().relayed().start();
    let mut flood = piped(shell(&fleet, &["pi", "yes"]));
    wait_until("the window to fill", || fleet.relay().up() > 1 << 20);
    let mut other = terminal(&fleet);
    fleet.pinch(&["pi", "cmd.run", "echo served"]).expect(0, &["served"]);
    other.press("exit\n").wait();
    assert!(fleet.relay().up() < 2 << 20, "{} bytes were taken in", fleet.relay().up());

    let lines = BufReader::new(flood.stdout.take().unwrap()).lines().take(1 << 20);
    assert_eq!(lines.filter(|line| line.as_ref().unwrap() == "y").count(), 1 << 20);
    flood.wait().unwrap();
    wait_until_nothing_is_left(&mut fleet);
}

#[test]
fn a_session_that_cannot_be_had_is_refused_with_the_reason() {
    let mut fleet = plan(json!({}), json!({"shell_enabled": false})).start();
    let touch = |fleet: &Fleet, id| fleet.run("pinch-shell", &[id, "touch", "@ROOT@/ran"]);
    touch(&fleet, "pi").expect(255, &["shell_enabled"]);
    fleet.run("pinch-cp", &["--pull", "pi", "@ROOT@/pi/conf", "got"]).expect(1, &["shell_enabled"]);
    touch(&fleet, "nobody").expect(255, &["no accepted key has the id nobody"]);
    touch(&fleet, "p*").expect(64, &["cannot be an agent's id"]);
    assert!(fleet.is_up("pi"));
    fleet.kill_agent("pi");
    touch(&fleet, "pi").expect(255, &["pi is not connected"]);
    fleet.master().end_with(Signal::TERM);
    touch(&fleet, "pi").expect(255, &["the master is not running"]);
    assert!(!fleet.path("ran").exists());
}

#[test]
fn a_device_that_bars_commands_gives_no_shell_either() {
    let fleet = usual()
        .agent("no-cmd", json!({"disable_modules": ["cmdmod"]}))
        .agent("listed", json!({"whitelist_modules": ["test", "shell.pull"]}))
        .agent("dark", json!({"minion_blackout": true}))
        .start();
    for (id, why) in [("no-cmd", "disable_modules"), ("listed", "whitelist"), ("dark", "blackout")]
    {
        fleet.run("pinch-shell", &[id, "touch", "@ROOT@/ran"]).expect(255, &[why]);
    }
    fleet.run("pinch-cp", &["--pull", "listed", "@ROOT@/pi/conf", "got"]).expect(0, &[]);
    assert!(!fleet.path("ran").exists());
}

#[test]
fn a_released_agent_or_master_refuses_and_keeps_its_link() {
    let released = std::env::var_os("PINCH_RELEASED_BIN").map(PathBuf::from);
    if !can(released.is_some(), "the released build, in PINCH_RELEASED_BIN") {
        return;
    }
    for (is_master_old, words) in
        [(false, "the agent of pi is too old"), (true, "master is too old")]
    {
        let mut fleet = Fleet::plan().relayed().lay_out();
        *if is_master_old { &mut fleet.master_build } else { &mut fleet.agent_build } =
            released.clone();
        fleet.start_master();
        fleet.master_build = None;
        fleet.add_agent("pi", json!({}));
        fleet.wait_up("pi");
        fleet.run("pinch-shell", &["pi", "true"]).expect(255, &[words]);
        fleet.run("pinch-shell", &["-N", "-L", "0:localhost:1", "pi"]).expect(255, &[words]);
        fleet.pinch(&["pi", "test.ping"]).expect(0, &["True"]);
        assert_eq!(fleet.relay().connections(), 1);
    }
}
