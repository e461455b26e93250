//! Sessions through cut links and restarted daemons.

use std::io::Read;

use pinch_tests::{has_ended, wait_for};
use rustix::process::Signal;

use super::*;

/// Each way in which what lies between a session's ends can break, and be mended.
pub const FAULTS: [fn(&mut Fleet); 5] = [
    |fleet| fleet.relay().cut(),
    |fleet| fleet.start_agent("pi"),
    |fleet| fleet.start_master(),
    |fleet| {
        fleet.agent("pi").end_with(Signal::KILL);
        fleet.start_agent("pi");
    },
    |fleet| {
        fleet.master().end_with(Signal::KILL);
        fleet.start_master();
    },
];

#[test]
fn the_same_shell_goes_on_and_gets_each_key_once() {
    let mut fleet = usual().relayed().start();
    let mut screen = terminal(&fleet);
    for (count, fault) in (1..).zip(FAULTS) {
        screen.press("n=$((n+1))");
        fault(&mut fleet);
        screen.press("; echo count$((n))\n").expect(&format!("count{count}"));
    }
    fleet.relay().block(true);
    screen.expect("the link to pi is away");
    screen.press("echo kept$((n))\n");
    fleet.relay().block(false);
    screen.expect("the link to pi is back");
    screen.expect("kept5");
    assert_eq!(screen.press("exit 4\n").wait(), Some(4));
}

#[test]
fn a_link_that_goes_silent_is_mentioned_and_what_it_swallowed_is_sent_again() {
    let fleet = usual().relayed().start();
    let mut screen = terminal(&fleet);
    fleet.relay().swallow(true);
    screen.press("echo once$((n+=1))\n").expect("the link to pi is away");
    fleet.relay().block(true);
    fleet.relay().swallow(false);
    fleet.relay().block(false);
    screen.expect("once1");
    screen.press("echo still$((n))\n").expect("still1");
}

#[test]
fn no_byte_is_lost_or_doubled_in_either_direction() {
    let (mut fleet, input) = (usual().relayed().start(), noise(3, 24 << 20));
    let mut client =
        piped(shell(&fleet, &["-q", "pi", "--", "sh", "-c", "echo >> $FLEET/runs; cat"]));
    let (mut stdin, mut stdout) = (client.stdin.take().unwrap(), client.stdout.take().unwrap());
    std::thread::scope(|scope| {
        let input = &input;
        scope.spawn(move || stdin.write_all(input));
        let mut output = Vec::new();
        for fault in FAULTS {
            (&mut stdout).take(3 << 20).read_to_end(&mut output).unwrap();
            fault(&mut fleet);
            fleet.relay().cut_after_up(700_001);
            fleet.relay().cut_after_down(1_500_003);
        }
        stdout.read_to_end(&mut output).unwrap();
        assert!(output == *input, "{} bytes differ", output.len());
    });
    assert_eq!((client.wait().unwrap().code(), fleet.lines("runs").len()), (Some(0), 1));
}

#[test]
fn a_command_that_ends_while_the_link_is_away_still_gives_its_output_and_its_code() {
    let fleet = usual().relayed().start();
    let script = "echo $$; until [ -e $FLEET/go ]; do sleep 0.05; done; echo late; exit 9";
    let mut client = fleet.spawn("pinch-shell", "master", &["pi", "sh", "-c", script]);
    let pid = wait_for("its pid", || client.stdout().trim().parse().ok());
    fleet.relay().block(true);
    fleet.write("go", "");
    wait_until("the command to end", || has_ended(pid));
    fleet.relay().block(false);
    client.wait().expect(9, &["late"]);
}

#[test]
fn a_session_is_not_started_again_after_the_device_has_lost_it() {
    let mut fleet = usual().start();
    let script = "echo >> $FLEET/runs; echo started; exec sleep 600";
    let mut client = fleet.spawn("pinch-shell", "master", &["pi", "sh", "-c", script]);
    wait_until("its start", || client.stdout() == "started\n");
    fleet.kill_agent("pi");
    fleet.start_agent("pi");
    client.wait().expect(255, &["the session is gone"]);
    assert_eq!((fleet.lines("runs").len(), sessions(&fleet).len()), (1, 0));
}

#[test]
fn an_abandoned_session_ends_on_each_side_by_itself() {
    let mut fleet = plan(json!({"shell_linger": "4s"}), json!({})).relayed().start();
    let (left, mut cut_off) = (terminal(&fleet), terminal(&fleet));
    drop(left);
    fleet.relay().block(true);
    wait_until_nothing_is_left(&mut fleet);
    cut_off.expect("away for too long");
    assert_eq!(cut_off.wait(), Some(255));
}
