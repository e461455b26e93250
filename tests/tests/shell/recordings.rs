//! Recordings, in asciinema's format.

use pinch_tests::wait_for;

use super::resuming::FAULTS;
use super::*;

fn ended_recordings(fleet: &Fleet, count: usize) -> Vec<Json> {
    wait_for("the recordings to end", || {
        let all = fleet.runner(&["shell.recordings"]).as_array().unwrap().clone();
        (all.len() == count && all.iter().all(|it| it["outcome"] != "open")).then_some(all)
    })
}

/// The header, and the text of the events of one kind.
fn replay(fleet: &Fleet, recording: &Json, kind: &str) -> (Json, String) {
    let name = recording["session"].as_str().unwrap();
    let cast = fleet.run("pinch-shell", &["--recording", name]).expect(0, &[]).out;
    let lines: Vec<Json> = cast.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(lines[1..].iter().all(|event| event[0].is_number()));
    let events = lines[1..].iter().filter(|event| event[1] == kind);
    (lines[0].clone(), events.map(|event| event[2].as_str().unwrap()).collect())
}

#[test]
fn a_recording_has_what_was_shown_once_and_no_password() {
    let mut fleet = plan(json!({"shell_record": true}), json!({})).relayed().start();
    let script = "stty -echo; echo ready; read secret; seq -f é%g 60000; read more";
    let mut screen = Terminal::start(shell(&fleet, &["-qt", "pi", "sh", "-c", script]));
    screen.expect("ready");
    screen.resize(90, 20);
    screen.press("hunter2\n");
    for (step, fault) in (1..).zip(FAULTS) {
        screen.expect(&format!("é{step}0000\r"));
        fault(&mut fleet);
    }
    screen.expect("é60000");
    assert_eq!(screen.press("\n").wait(), Some(0));
    fleet.run("pinch-shell", &["pi", "echo", "a command is not recorded"]).expect(0, &[]);

    let recording = &ended_recordings(&fleet, 1)[0];
    let (header, shown) = replay(&fleet, recording, "o");
    let lines: String = (1..=60_000).map(|number| format!("é{number}\r\n")).collect();
    assert!(shown == format!("ready\r\n{lines}"), "{} bytes differ", shown.len());
    assert_eq!(
        [&header["version"], &header["width"], &header["env"]["TERM"]],
        [&json!(2), &json!(80), &json!("xterm")]
    );
    assert!(replay(&fleet, recording, "r").1.starts_with("90x20"));
    fleet.run("pinch-shell", &["--recordings", "pi"]).expect(0, &["exit code 0; recorded"]);
}

#[test]
fn a_backup_has_the_recordings() {
    let mut fleet = plan(json!({"shell_record_required": true}), json!({})).start();
    fleet.run("pinch-shell", &["pi", "echo", "kept"]).expect(0, &["kept"]);
    let recording = ended_recordings(&fleet, 1).remove(0);
    fleet.back_up();
    fleet.restore();
    fleet.start_master();
    assert_eq!(replay(&fleet, &recording, "o").1, "kept\r\n");
}

#[test]
fn what_must_be_recorded_and_cannot_be_is_refused_or_ended() {
    let config = json!({"shell_record_required": true, "shell_record_size": 4000, "store": null});
    let mut fleet = plan(config, json!({})).file("master/state/recordings", "in the way").start();
    let run = |fleet: &Fleet, words: &[&str]| fleet.run("pinch-shell", &[&["pi"], words].concat());
    run(&fleet, &["-t", "touch", "@ROOT@/ran"]).expect(255, &["must record it, and cannot"]);
    ended_recordings(&fleet, 0);
    assert!(!fleet.path("ran").exists());

    std::fs::remove_file(fleet.path("master/state/recordings")).unwrap();
    run(&fleet, &["sh", "-c", "echo piped >&2"]).expect(0, &["piped"]);
    let first = ended_recordings(&fleet, 1).remove(0);
    assert_eq!(replay(&fleet, &first, "o").1, "piped\r\n");
    let flooded = run(&fleet, &["seq", "100000"]).expect(255, &["a quarter of shell_record_size"]);
    let second = ended_recordings(&fleet, 2).remove(1);
    assert_eq!(replay(&fleet, &second, "o").1.replace('\r', ""), flooded.out);

    (0..6).for_each(|_| drop(run(&fleet, &["printf", "%600s"]).expect(0, &[])));
    let cast =
        fleet.path(&format!("master/state/recordings/{}.cast", first["session"].as_str().unwrap()));
    wait_until("the oldest to be pruned", || !cast.exists());

    // Unless it is required, the session goes on without.
    fleet.configure_master(json!({"shell_record": true, "shell_record_size": 4000, "store": null}));
    fleet.start_master();
    run(&fleet, &["-t", "seq", "10000"]).expect(0, &["10000"]);
    wait_until("the remark", || {
        fleet.run("pinch-shell", &["--recordings"]).out.contains("0; its recording is not whole")
    });
}

#[test]
fn a_session_that_began_unrecorded_does_not_outlive_the_rule() {
    let mut fleet = usual().start();
    let mut screen = terminal(&fleet);
    fleet.configure_master(json!({"shell_record_required": true}));
    fleet.start_master();
    screen.expect("must now record it");
    wait_until_nothing_is_left(&mut fleet);
}
