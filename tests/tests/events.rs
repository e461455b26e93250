//! The event log, from agents and runners to `pinch-run state.event`.

use pinch_tests::{Fleet, Json, json, wait_for, wait_until};
use rustix::process::Signal;

fn parse(lines: &str) -> Vec<(String, Json)> {
    let event = |line: &str| {
        let (tag, data) = line.split_once('\t').expect("a tag and a tab");
        (tag.to_owned(), serde_json::from_str(data).expect("JSON"))
    };
    lines.lines().map(event).collect()
}

/// Waits for the first `count` events with such a tag.
fn first(fleet: &Fleet, tagmatch: &str, count: usize) -> Vec<(String, Json)> {
    let count = format!("count={count}");
    parse(&fleet.run("pinch-run", &["state.event", tagmatch, &count, "since=0"]).expect(0, &[]).out)
}

/// The data of all the events with such a tag that the log has now.
fn logged(fleet: &Fleet, tagmatch: &str) -> Vec<Json> {
    let (mut all, mut since) = (Vec::new(), json!(0));
    loop {
        let page = fleet.runner(&["event.read", tagmatch, &format!("since={since}")]);
        match &page["events"].as_array().unwrap()[..] {
            [] => return all,
            events => all.extend(events.iter().map(|event| event["data"].clone())),
        }
        since = page["position"].clone();
    }
}

fn burst(count: usize) -> String {
    format!(
        "{{% for n in range({count}) %}}\ne{{{{ n }}}}:\n  event.send:\n    - name: test/n\n    \
         - data: {{n: {{{{ n }}}}}}\n{{% endfor %}}\n"
    )
}

fn numbers(events: &[Json]) -> Vec<u64> {
    events.iter().map(|event| event["data"]["n"].as_u64().unwrap()).collect()
}

#[test]
fn jobs_runners_keys_and_agents_have_salts_events() {
    let fleet = Fleet::of(&["pi"]);
    fleet.job(&["pi", "test.echo", "hi"]).expect(0, &[]);
    let [(new_tag, new), (tag, ret)] = &first(&fleet, "salt/job/*", 2)[..] else { panic!() };
    let jid = new["jid"].as_str().unwrap();
    assert_eq!([new_tag, tag], [&format!("salt/job/{jid}/new"), &format!("salt/job/{jid}/ret/pi")]);
    assert_eq!(
        json!([new["fun"], new["arg"], new["minions"]]),
        json!(["test.echo", ["hi"], ["pi"]])
    );
    assert_eq!(
        json!([ret["id"], ret["return"], ret["success"], ret["fun_args"]]),
        json!(["pi", "hi", true, ["hi"]])
    );
    assert!(ret["_stamp"].as_str().unwrap().starts_with("20"));

    assert_eq!(first(&fleet, "salt/auth", 1)[0].1["act"], "accept");
    assert_eq!(first(&fleet, "salt/minion/pi/start", 1)[0].1["id"], "pi");
    assert_eq!(first(&fleet, r"salt/run/\d+/ret", 1)[0].1["fun"], "runner.manage.up");
    fleet.runner(&["key.delete", "pi"]);
    let (_, key) = &first(&fleet, "salt/key", 1)[0];
    assert_eq!(json!([key["act"], key["id"]]), json!(["delete", "pi"]));
}

#[test]
fn a_large_return_is_filled_in_up_to_its_limit() {
    let fleet = Fleet::of(&["pi"]);
    for bytes in [300_000, 5_000_000] {
        let command = format!("head -c {bytes} /dev/urandom | base64 -w0");
        fleet.job(&["pi", "cmd.run", &command]).expect(0, &[]);
    }
    let returns = first(&fleet, "salt/job/*/ret/pi", 2);
    assert_eq!(returns[0].1["return"].as_str().unwrap().len(), 400_000);
    assert_eq!(returns[1].1["return"], "VALUE_TRIMMED");
}

#[test]
fn each_disconnect_is_one_event_and_only_a_restart_is_a_start() {
    let mut fleet = Fleet::plan().agents(&["a", "b", "c"]).relayed().start();
    let lost = |fleet: &Fleet| -> Vec<Json> {
        let changes = logged(fleet, "salt/presence/change");
        changes.iter().flat_map(|change| change["lost"].as_array().unwrap().clone()).collect()
    };
    first(&fleet, "salt/minion/*/start", 3);
    fleet.kill_agent("b");
    assert_eq!(lost(&fleet), ["b"]);
    assert_eq!(fleet.runner(&["manage.up"]), json!(["a", "c"]));

    fleet.relay().cut();
    // Three arrivals, b's loss, and then a loss and an arrival each for a and c.
    first(&fleet, "salt/presence/change", 8);
    fleet.start_agent("b");
    assert_eq!(first(&fleet, "salt/minion/*/start", 4)[3].0, "salt/minion/b/start");
    assert_eq!(lost(&fleet).len(), 3);
}

#[test]
fn the_master_says_whom_an_event_is_from() {
    let fleet = Fleet::of(&["pi"]);
    let send = |tag, data| fleet.job(&["pi", "event.send", tag, data]);
    for tag in ["salt/auth", "salt/job/1/ret/pi", "salt/beacon/other/load/"] {
        send(tag, "{}").expect(1, &["reserved"]);
    }
    send("salt/beacon/pi/load/", "{id: other, avg: 1}").expect(0, &[]);
    let (_, beacon) = &first(&fleet, "salt/beacon/*", 1)[0];
    assert_eq!(json!([beacon["id"], beacon["avg"]]), json!(["pi", 1]));

    fleet
        .call("pi", &["event.send", "my/a", "{id: other}", "x=1", "with_grains=[id]"])
        .expect(0, &[]);
    fleet.call("pi", &["event.fire_master", "words", "my/b"]).expect(0, &[]);
    let events = first(&fleet, "my/*", 2);
    assert_eq!(events[0].1["id"], "pi");
    assert_eq!(events[0].1["data"], json!({"grains": {"id": "pi"}, "x": 1, "id": "other"}));
    assert_eq!(events[1].1["data"], "words");
}

#[test]
fn an_event_past_the_size_limit_is_refused() {
    let big =
        "big:\n  event.send:\n    - show_changed: false\n    - data: {x: {{ 'x' * 1048576 }}}\n";
    let fleet = Fleet::plan().agents(&["pi"]).file("srv/big.sls", big).start();
    fleet.job(&["pi", "state.apply", "big"]).expect(1, &["may take 1048576 bytes"]);
}

#[test]
fn a_device_with_no_daemon_sends_its_event_itself() {
    let mut fleet = Fleet::of(&["pi"]);
    fleet.agent("pi").end_with(Signal::TERM);
    fleet.call("pi", &["event.send", "my/alone"]).expect(0, &["true"]);
    assert_eq!(logged(&fleet, "my/alone").len(), 1);
}

#[test]
fn events_made_offline_outlive_both_daemons_and_arrive_once_in_order() {
    let mut fleet = Fleet::of(&["pi"]);
    fleet.master().kill_tree();
    for n in 0..6 {
        let sent = || fleet.call("pi", &["event.send", "test/n", &format!("n={n}")]).code == 0;
        wait_until("the daemon to take an event", sent);
        if n % 2 == 1 {
            fleet.agent("pi").kill_tree();
            fleet.start_agent("pi");
        }
    }
    fleet.start_master();
    first(&fleet, "test/n", 6);
    let folder = fleet.path("pi/state/events");
    wait_until("the agent's log to empty", || folder.read_dir().unwrap().next().is_none());
    assert_eq!(numbers(&logged(&fleet, "test/n")), [0, 1, 2, 3, 4, 5]);
}

#[test]
fn a_batch_whose_answer_is_lost_is_stored_once() {
    let mut fleet = Fleet::plan().agents(&["pi"]).relayed().start();
    first(&fleet, "salt/minion/pi/start", 1);
    fleet.relay().cut_after_down(1);
    fleet.call("pi", &["event.send", "test/n", "n=0"]).expect(0, &[]);
    wait_until("the cut", || fleet.relay().cuts() > 0);
    fleet.call("pi", &["event.send", "test/n", "n=1"]).expect(0, &[]);
    first(&fleet, "test/n", 2);

    // A restored master knows an older sequence number, and takes what follows.
    fleet.back_up();
    fleet.call("pi", &["event.send", "test/n", "n=2"]).expect(0, &[]);
    let folder = fleet.path("pi/state/events");
    wait_until("the agent's log to empty", || folder.read_dir().unwrap().next().is_none());
    assert_eq!(numbers(&logged(&fleet, "test/n")), [0, 1, 2]);
    fleet.restore();
    fleet.start_master();
    fleet.call("pi", &["event.send", "test/n", "n=3"]).expect(0, &[]);
    first(&fleet, "test/n", 3);
    assert_eq!(numbers(&logged(&fleet, "test/n")), [0, 1, 3]);
}

#[test]
fn a_listener_gets_what_follows_and_can_go_on_from_a_position() {
    let fleet = Fleet::of(&[]);
    fleet.runner(&["event.send", "my/old"]);
    let mut listener =
        fleet.spawn("pinch-run", "master", &["state.event", "my/*", "1", "pretty=True"]);
    wait_until("the listener to hear an event", || {
        fleet.runner(&["event.send", "my/new", "{text: \"\\e[2J\"}"]);
        !listener.is_running()
    });
    let out = listener.wait().expect(0, &["my/new\t{\n    \"_stamp\""]).out;
    assert!(out.ends_with("\"text\": \"\\u001b[2J\"\n}\n"), "{out}");

    let since = format!("since={}", first(&fleet, "my/old", 1)[0].1["_position"]);
    fleet.run("pinch-run", &["state.event", "my/*", "1", &since]).expect(0, &["my/new\t"]);
    assert_eq!(fleet.run("pinch-run", &["state.event", "*", "1", "True", "since=0"]).out, "");
    fleet.run("pinch-run", &["state.event", "since=999999"]).expect(1, &["a position from 0 to"]);
}

#[test]
fn the_log_keeps_to_its_size_and_a_listener_is_told_what_it_missed() {
    let plan = Fleet::plan().agents(&["pi"]).master(json!({"event_log_size": "8KiB"}));
    let fleet = plan.file("srv/burst.sls", &burst(300)).start();
    fleet.job(&["pi", "state.apply", "burst"]).expect(0, &[]);
    let missed = wait_for("pruning", || {
        fleet.runner(&["event.read", "since=0"])["missed"].as_u64().filter(|missed| *missed > 200)
    });
    let ran = fleet.run("pinch-run", &["state.event", "count=1", "since=0"]);
    let told = parse(&ran.out)[0].1["_position"].as_u64().unwrap() - 1;
    assert!(told >= missed && ran.err.contains(&format!("Missed {told} events")), "{}", ran.err);
}
