//! Shells on terminals.

use super::*;

#[test]
fn a_login_shell_has_a_terminal_with_its_size_and_its_signals() {
    let mut fleet = usual().start();
    let mut screen = Terminal::start(shell(&fleet, &["pi"]));
    screen
        .press("unset HISTFILE; echo \"is${0%%[a-z]*}login on $TERM\"\n")
        .expect("is-login on xterm");
    assert!(screen.is_raw());
    screen.resize(101, 33);
    screen
        .press("until [ \"$(stty size)\" = '33 101' ]; do :; done; echo sized$((1+1))\n")
        .expect("sized2");
    screen.press("sh -c 'echo asleep$((1+1)); exec sleep 600'\n").expect("asleep2");
    screen.press("\x03").press("echo code$?\n").expect("code130");
    // A job in the background does not keep the session open.
    screen.press("sleep 600 & echo pid$((1+1))=$!.; exit 3\n").expect("pid2=");
    let pid = rustix::process::Pid::from_raw(screen.expect(".").parse().unwrap());
    let code = screen.wait();
    let _ = rustix::process::kill_process(pid.unwrap(), rustix::process::Signal::KILL);
    assert_eq!((code, screen.is_raw()), (Some(3), false));
    wait_until_nothing_is_left(&mut fleet);
}

#[test]
fn the_escape_key_leaves_even_while_the_link_is_away() {
    let mut fleet = usual().relayed().start();
    let mut screen = terminal(&fleet);
    screen.press("~?").expect("~. leaves");
    screen.press("read a; echo \"[$a]\"\n~~.\n").expect("[~.]");
    fleet.relay().block(true);
    screen.expect("the link to pi is away");
    assert_eq!((screen.press("~.").wait(), screen.is_raw()), (Some(255), false));
    fleet.relay().block(false);
    wait_until_nothing_is_left(&mut fleet);
}

#[test]
fn a_session_that_is_left_on_a_silent_link_is_hung_up_on_the_next() {
    let mut fleet = plan(json!({"shell_linger": "10m"}), json!({})).relayed().start();
    let mut screen = terminal(&fleet);
    fleet.relay().swallow(true);
    screen.press("~.").wait();
    fleet.wait_log("master", "its client has left");
    fleet.relay().block(true);
    fleet.relay().swallow(false);
    fleet.relay().block(false);
    wait_until_nothing_is_left(&mut fleet);
}

#[test]
fn the_escape_key_suspends_and_the_terminal_is_raw_again_afterwards() {
    let fleet = usual().start();
    let client = shell(&fleet, &["-t", "pi", "sh"]);
    let mut outer = Command::new("sh");
    outer
        .args(["-mc", "\"$@\"; echo stopped; read go; fg", "sh"])
        .arg(client.get_program())
        .args(client.get_args());
    let mut screen = Terminal::start(outer);
    screen.press("n=1; echo up$((n))\n").expect("up1");
    screen.press("~\x1a").expect("stopped");
    assert!(!screen.is_raw());
    screen.press("\n");
    wait_until("a raw terminal", || screen.is_raw());
    assert_eq!(screen.press("exit $((n+1))\n").wait(), Some(2));
}

#[test]
fn sessions_are_listed_and_ended() {
    let mut fleet = usual().start();
    let mut screen = terminal(&fleet);
    let listed = sessions(&fleet);
    let name = listed[0]["session"].as_str().unwrap();
    fleet.run("pinch-shell", &["--list"]).expect(0, &[name, " pi ", "attached", "terminal: sh"]);
    assert!(!fleet.run("pinch-shell", &["--list", "other"]).out.contains(name));
    fleet.run("pinch-shell", &["--end", name]).expect(0, &[]);
    screen.expect("has ended it");
    assert_eq!(screen.wait(), Some(255));
    wait_until_nothing_is_left(&mut fleet);
    fleet.run("pinch-shell", &["--end", "s0000000000000000"]).expect(1, &["no open session"]);
}

/// Ends its server when it is dropped.
struct Tmux(std::path::PathBuf);

impl Tmux {
    fn run(&self, args: &[&str]) -> String {
        let mut tmux = Command::new("tmux");
        tmux.args(["-u", "-f", "/dev/null", "-S"]).arg(&self.0).args(args).env("SHELL", "/bin/sh");
        String::from_utf8_lossy(&tmux.env_remove("TMUX").output().unwrap().stdout).into()
    }

    #[track_caller]
    fn wait_for(&self, text: &str) {
        wait_until(text, || self.run(&["capture-pane", "-p"]).contains(text));
    }
}

impl Drop for Tmux {
    fn drop(&mut self) {
        self.run(&["kill-server"]);
    }
}

#[test]
fn tmux_on_the_device_draws_resizes_and_outlives_a_cut_within_tmux_here() {
    if !has("tmux", "-V") {
        return;
    }
    let mut fleet = usual().relayed().start();
    let (here, there) = (Tmux(fleet.path("here")), Tmux(fleet.path("there")));
    let client = shell(
        &fleet,
        &["-qt", "pi", "tmux", "-u", "-f", "/dev/null", "-S", "@ROOT@/there", "new", "sh"],
    );
    let words = std::iter::once(client.get_program()).chain(client.get_args());
    let words: Vec<_> = words.map(|word| word.to_str().unwrap()).collect();
    here.run(&[&["new", "-d", "-x", "100", "-y", "30"], &words[..]].concat());
    here.wait_for("[0] 0:");
    here.run(&["send-keys", "echo é$((6*7)) $(stty size)", "Enter"]);
    here.wait_for("é42 29 100");
    fleet.relay().cut();
    here.run(&["resize-window", "-x", "70", "-y", "20"]);
    wait_until("the new size", || there.run(&["display", "-p", "#{window_width}"]) == "70\n");
    here.run(&["send-keys", "stty size", "Enter"]);
    here.wait_for("19 70");
    here.run(&["send-keys", "C-b", "d"]);
    wait_until_nothing_is_left(&mut fleet);
    there.wait_for("é42");
}
