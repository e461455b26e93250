//! Masters that die, freeze and are cut off, and a database that goes away.

use pinch_tests::{Terminal, Work};
use rustix::process::Signal;

use super::*;

/// Two masters, the coordinator's agent `a` and the follower's `b`, and a rollout that the follower
/// watches and that `a` is in the middle of. Gives the coordinator's place too.
fn rolling_out() -> Option<(Cluster, usize, Work, Process)> {
    let mut cluster = Cluster::start(2, SHORT_LEASE, json!({}))?;
    cluster.add_agent("a", &[0, 1]);
    cluster.add_agent("b", &[1, 0]);
    let (first, work) = (cluster.coordinator(), Work::gated(&cluster.fleet));
    let watch = cluster.watch(1 - first, &["-b", "1", "*", "cmd.run", &work.command]);
    work.wait_started(1);
    Some((cluster, first, work, watch))
}

#[track_caller]
fn ran_once_on_each(work: &Work, watch: &mut Process) {
    assert_eq!(watch.wait().expect(0, &[]).json(), json!({"a": "done", "b": "done"}));
    assert_eq!((work.started(), work.most_at_once()), (vec!["a".to_owned(), "b".into()], 1));
}

#[test]
fn a_watched_rollout_outlives_a_killed_coordinator_and_other_agents_notice_nothing() {
    let Some((mut cluster, first, work, mut watch)) = rolling_out() else { return };
    let (second, stays) = (1 - first, ["b", "a"][first]);
    let mentions = |cluster: &Cluster| {
        let events = ["salt/presence/change", "salt/auth"].map(|it| cluster.events(second, it));
        events
            .iter()
            .flatten()
            .filter(|it| it.to_string().contains(&format!("\"{stays}\"")))
            .count()
    };
    let before = mentions(&cluster);
    cluster.process(first).kill_tree();
    work.release();
    // It is asked for while there is no coordinator, and one of its targets has no master.
    assert_eq!(cluster.job(second, &["*", "test.ping"]), json!({"a": true, "b": true}));
    ran_once_on_each(&work, &mut watch);
    assert_eq!((cluster.links(stays), mentions(&cluster)), (1, before));
    assert_eq!(cluster.status(second, second)["agents"], 2);
    assert_eq!(cluster.status(second, first)["state"], "down");
}

#[test]
fn a_frozen_coordinator_is_replaced_and_follows_when_it_wakes() {
    let Some((mut cluster, first, work, mut watch)) = rolling_out() else { return };
    let (second, node) = (1 - first, format!("m{}", 1 - first));
    let terms = cluster.count(&node, "this master is the coordinator");
    cluster.process(first).signal(Signal::STOP);
    work.release();
    // This waits in the socket of a master that believes that it is the coordinator.
    let late = Work::new(&cluster.fleet, "true");
    let mut waiting = cluster.watch(first, &["*", "cmd.run", &late.command]);
    wait_until("a takeover", || cluster.count(&node, "this master is the coordinator") > terms);
    cluster.process(first).signal(Signal::CONT);
    ran_once_on_each(&work, &mut watch);
    waiting.wait().expect(0, &["done"]);
    assert_eq!(late.started(), ["a", "b"]);
    cluster.fleet.wait_log(&format!("m{first}"), &format!("following {}", cluster.name(second)));
}

#[test]
fn a_coordinator_that_is_cut_off_sends_its_agents_to_the_others() {
    let Some((cluster, first, work, mut watch)) = rolling_out() else { return };
    let Master { door, store, node, .. } = &cluster.masters[first];
    [door, store].iter().for_each(|relay| relay.swallow(true));
    cluster.fleet.wait_log(node, "sends its agents away");
    work.release();
    ran_once_on_each(&work, &mut watch);
    wait_until("both to have moved", || cluster.status(1 - first, 1 - first)["agents"] == 2);

    for relay in [door, store] {
        relay.swallow(false);
        relay.cut();
    }
    assert_eq!(cluster.job(first, &["*", "test.ping"]), json!({"a": true, "b": true}));
}

#[test]
fn nothing_is_lost_while_the_database_is_away_and_commands_wait_and_say_why() {
    let Some((mut cluster, first, work, mut watch)) = rolling_out() else { return };
    cluster.database.crash();
    work.release();
    let late = Work::new(&cluster.fleet, "true");
    let mut waiting = cluster.watch(first, &["*", "cmd.run", &late.command]);
    cluster.fleet.wait_log(&format!("m{first}"), "stops coordinating");
    wait_until("a reason", || waiting.stderr().contains("database"));
    assert_eq!((work.started().len(), late.started().len()), (1, 0));

    cluster.database.start_again();
    ran_once_on_each(&work, &mut watch);
    waiting.wait().expect(0, &["done"]);
    assert_eq!(late.started(), ["a", "b"]);
    assert_eq!(cluster.count(&format!("m{first}"), "cluster_address"), 0);
}

#[test]
fn a_job_whose_answer_is_lost_is_found_again_and_not_started_twice() {
    let Some(mut cluster) = Cluster::start(2, LONG_LEASE, json!({})) else { return };
    cluster.add_agent("a", &[0]);
    let (text, command) = noise(&cluster.fleet, 200_000);
    // The cuts fall in the handshake, before and after the job's id, and within its return.
    for bytes in [50, 120, 135, 180, 50_000] {
        let (work, door) = (Work::new(&cluster.fleet, &command), &cluster.masters[0].door);
        let cuts = door.cuts();
        wait_until("a link", || cluster.status(1, 1)["state"] == "up");
        door.cut_after_down(bytes);
        let returns = cluster.job(1, &["a", "cmd.run", &work.command]);
        assert!(returns == json!({"a": text.clone() + "done"}), "it is damaged at {bytes}");
        assert_eq!((work.started().len(), door.cuts()), (1, cuts + 1), "at {bytes}");
    }
    let jobs = cluster.runner(1, &["jobs.list_jobs", "search_function=cmd.run"]);
    assert_eq!(jobs.as_object().unwrap().len(), 5);
}

#[test]
fn results_and_events_that_a_broken_link_swallowed_are_said_again_without_the_agent() {
    let Some(mut cluster) = Cluster::start(2, LONG_LEASE, json!({})) else { return };
    cluster.add_agent("b", &[1]);
    let (work, door) = (Work::gated(&cluster.fleet), &cluster.masters[0].door);
    let mut watch = cluster.watch(0, &["b", "cmd.run", &work.command]);
    work.wait_started(1);
    door.swallow(true);
    work.release();
    cluster.fleet.call("b", &["event.send", "test/once"]).expect(0, &[]);
    work.wait_ended(1);
    door.block(true);
    door.swallow(false);
    door.block(false);
    assert_eq!(watch.wait().expect(0, &[]).json(), json!({"b": "done"}));
    wait_until("the event", || cluster.events(0, "test/once").len() == 1);
    assert_eq!(cluster.events(0, "salt/presence/change").len(), 1);
    assert_eq!(cluster.links("b"), 1);
}

#[test]
fn a_return_resumes_on_another_master() {
    let Some(mut cluster) = Cluster::start(2, LONG_LEASE, json!({})) else { return };
    let relays = [1, 0].map(|at| Relay::to(cluster.masters[at].port));
    let routes = relays.each_ref().map(|relay| format!("127.0.0.1:{}", relay.port));
    cluster.fleet.add_agent("pi", json!({"master": routes, "outbox_size": "4MiB"}));
    cluster.wait_up(0, "pi");
    // More than the outbox holds, so most of it has been acknowledged when the work begins.
    let ((text, command), work) = (noise(&cluster.fleet, 8 << 20), Work::gated(&cluster.fleet));
    let mut watch = cluster.watch(0, &["pi", "cmd.run", &format!("{command}; {}", work.command)]);
    work.wait_started(1);
    cluster.process(1).kill_tree();
    work.release();
    assert!(watch.wait().expect(0, &[]).json()["pi"] == text + "done", "the return is damaged");
    assert!(relays[1].up() < 5 << 20, "{} bytes were sent again", relays[1].up());
}

#[test]
fn a_clean_stop_hands_over_at_once_and_a_shell_goes_on() {
    let Some(mut cluster) = Cluster::start(2, LONG_LEASE, json!({})) else { return };
    cluster.add_agent("b", &[1]);
    let mut command = cluster.fleet.command("pinch-shell", "m1", &["-t", "b", "--", "sh"]);
    command.env("TERM", "xterm");
    let mut screen = Terminal::start(command);
    screen.press("n=4; echo up$((n))\n").expect("up4");
    assert_eq!(cluster.process(0).end_with(Signal::TERM).code, 0);
    screen.press("echo still$((n))\n").expect("still4");
    assert_eq!(screen.press("exit 3\n").wait(), Some(3));
    assert_eq!(cluster.status(1, 0)["state"], "stopped");
    assert_eq!(
        (cluster.status(1, 1)["role"].as_str(), cluster.links("b")),
        (Some("coordinator"), 1)
    );
}

#[test]
fn a_lone_master_that_is_killed_does_not_wait_for_its_own_lease() {
    let Some(mut cluster) = Cluster::start(1, LONG_LEASE, json!({})) else { return };
    cluster.add_agent("a", &[0]);
    let work = Work::gated(&cluster.fleet);
    let mut watch = cluster.watch(0, &["a", "cmd.run", &work.command]);
    work.wait_started(1);
    cluster.process(0).kill_tree();
    cluster.start_master(0);
    work.release();
    assert_eq!(watch.wait().expect(0, &[]).json(), json!({"a": "done"}));
}

#[test]
fn reactions_and_schedules_fire_once_through_a_change_of_coordinator() {
    let append = |line: &str| json!(["file.append", "@ROOT@/fired", line]);
    let hourly = json!({"function": "event.send", "args": ["hourly", {}], "hours": 1});
    let config = json!({"reactor": [{"test/*": ["salt://react.sls"]}], "schedule": {"it": hourly}});
    let Some(mut cluster) = Cluster::lay_out(LONG_LEASE, config) else { return };
    cluster.fleet.write("fired", "");
    let rule = json!({"note": {"runner.salt.cmd": [{"arg": append("{{ tag }}")}]}});
    cluster.fleet.write("srv/react.sls", &rule.to_string());
    (0..2).for_each(|_| cluster.add_master());
    cluster.add_agent("b", &[1]);
    let fire = |cluster: &Cluster, tag: &str| {
        cluster.fleet.call("b", &["event.send", tag]).expect(0, &[]);
        wait_until("a reaction", || cluster.fleet.lines("fired").contains(&tag.into()));
    };
    fire(&cluster, "test/before");
    wait_until("the schedule", || cluster.events(0, "hourly").len() == 1);
    cluster.process(0).end_with(Signal::TERM);
    cluster.start_master(0);
    fire(&cluster, "test/after");
    assert_eq!(cluster.fleet.lines("fired"), ["test/before", "test/after"]);
    assert_eq!(cluster.events(0, "hourly").len(), 1);
}

#[test]
fn a_coordinator_whose_commits_the_database_has_lost_starts_again_from_what_is_there() {
    let Some(mut cluster) = Cluster::start(1, SHORT_LEASE, json!({})) else { return };
    cluster.add_agent("a", &[0]);
    cluster.runner(0, &["label.set", "a", "site=north"]);
    // What a replica that was behind would have.
    let sql =
        "UPDATE master SET commits = 0; UPDATE agents SET labels = NULL, labels_checksum = NULL";
    cluster.database.sql(sql);
    cluster.fleet.wait_log("m0", "the database has lost commits");
    wait_until("the label to go", || {
        let listed = cluster.run(0, "pinch-run", &["label.list", "a"]);
        listed.code == 0 && !listed.out.contains("north")
    });
    assert_eq!(cluster.job(0, &["a", "cmd.run", "echo on"]), json!({"a": "on"}));
}

#[test]
fn a_budget_that_is_cleared_while_a_follower_is_frozen_ends_there_too() {
    let config = json!({"data_cap_wait": 1});
    let Some(mut cluster) = Cluster::start(2, SHORT_LEASE, config) else { return };
    let (first, (text, _)) = (cluster.coordinator(), noise(&cluster.fleet, 300_000));
    cluster.fleet.write("srv/large", &text);
    cluster.add_agent("b", &[1 - first]);
    let fetch = ["b", "cp.get_file", "salt://large", "@ROOT@/copy"];
    cluster.runner(first, &["budget.set", "b", "cap=1KB"]);
    cluster.run(first, "pinch", &fetch).expect(1, &["monthly data cap"]);

    // After an election that a busy machine adds, no loss is reported.
    let changes = |cluster: &Cluster| {
        cluster.events(first, "salt/presence/change").len()
            + cluster.count(&format!("m{first}"), "this master is the coordinator")
    };
    let before = changes(&cluster);
    cluster.process(1 - first).signal(Signal::STOP);
    wait_until("its agent to count as lost", || changes(&cluster) > before);
    cluster.runner(first, &["budget.clear", "b"]);
    cluster.process(1 - first).signal(Signal::CONT);
    cluster.wait_up(first, "b");
    cluster.job(first, &fetch);
    assert!(cluster.fleet.lines("copy") == [text]);
}
