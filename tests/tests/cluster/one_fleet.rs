//! What is the same whichever master an agent or an operator has come to.

use rustix::process::Signal;

use super::*;

#[test]
fn any_master_serves_any_command_for_any_agent() {
    let Some(mut cluster) = Cluster::start(3, LONG_LEASE, json!({})) else { return };
    let fleet = &cluster.fleet;
    fleet.write("pillar/top.sls", "base: {'*': [who]}");
    fleet.write("pillar/who.sls", "up: {{ salt.saltutil.runner('manage.up') | length }}");
    fleet.write(
        "srv/mark.sls",
        "@ROOT@/mark-{{ grains.id }}:\n  file.managed: [contents: 'up {{ pillar.up }}']",
    );
    fleet.write("srv/all.sls", "all:\n  salt.state: [tgt: '*', sls: [mark]]");
    for (at, id) in ["a", "b", "c"].into_iter().enumerate() {
        cluster.add_agent(id, &[at]);
    }
    let (text, command) = noise(&cluster.fleet, 300_000);
    for at in [0, 1] {
        assert_eq!(
            cluster.job(at, &["*", "cmd.run", "echo $AGENT"]),
            json!({"a": "a", "b": "b", "c": "c"})
        );
        assert!(cluster.job(at, &["c", "cmd.run", &command])["c"] == text);
        assert_eq!(cluster.status(2, at)["agents"], 1);
    }
    cluster.run(1, "pinch-run", &["state.orchestrate", "all"]).expect(0, &[]);
    assert_eq!(cluster.fleet.lines("mark-c"), ["up 3"]);
    cluster.fleet.write("original", &text);
    cluster.run(1, "pinch-cp", &["c", "original", "@ROOT@/copy"]).expect(0, &[]);
    assert!(cluster.fleet.lines("copy") == [text]);
    cluster.run(1, "pinch-shell", &["c", "--", "sh", "-c", "echo in $AGENT"]).expect(0, &["in c"]);
    cluster.run(1, "pinch", &["nobody", "test.ping"]).expect(2, &["No minions matched"]);
}

#[test]
fn keys_wait_are_accepted_and_are_revoked_across_masters_and_clones_are_caught() {
    let Some(mut cluster) = Cluster::start(3, LONG_LEASE, json!({"auto_accept": false})) else {
        return;
    };
    cluster.start_agent("pi", &[1], json!({}));
    cluster.fleet.wait_log("pi", "waiting for");
    // It goes on waiting, on the same connection, under the next coordinator.
    cluster.process(0).end_with(Signal::TERM);
    cluster.run(2, "pinch-key", &["-y", "-a", "pi"]).expect(0, &[]);
    cluster.wait_up(2, "pi");

    cluster.copy("pi/state", "clone");
    cluster.start_agent("clone", &[2], json!({"id": "pi"}));
    cluster.fleet.wait_log("clone", "one is a clone");
    assert_eq!(cluster.count("pi", "no link"), 0);
    cluster.run(2, "pinch-key", &["-y", "--include-accepted", "-r", "pi"]).expect(0, &[]);
    cluster.fleet.wait_log("pi", "its key has been rejected");
}

#[test]
fn a_new_key_reaches_every_master_and_a_retired_one_leaves_them() {
    let Some(mut cluster) = Cluster::start(3, LONG_LEASE, json!({})) else { return };
    cluster.add_agent("b", &[1, 2]);
    let keys = |cluster: &Cluster, at: usize| {
        let files = std::fs::read_dir(cluster.fleet.path(&format!("m{at}/state/pki"))).unwrap();
        files.flatten().filter(|it| it.path().extension().is_some_and(|it| it == "key")).count()
    };
    cluster.process(2).end_with(Signal::TERM);
    cluster.runner(1, &["master.rotate_key"]);
    wait_until("the new key", || keys(&cluster, 1) == 2);
    cluster
        .run(1, "pinch-run", &["master.retire_keys"])
        .expect(1, &[&cluster.name(2), "force=True"]);
    cluster.start_master(2);
    wait_until("the new key", || keys(&cluster, 2) == 2);
    let newest = cluster.runner(1, &["master.retire_keys"])["keys"].clone();
    wait_until("the old key to go", || (0..3).all(|at| keys(&cluster, at) == 1));

    for at in [0, 1] {
        cluster.process(at).end_with(Signal::TERM);
    }
    assert_eq!(cluster.job(2, &["b", "test.ping"]), json!({"b": true}));
    assert_eq!(cluster.runner(2, &["key.finger", "master.pub"])["local"]["master.pub"], newest[0]);
}

#[test]
fn status_names_what_differs_and_a_follower_takes_up_its_config() {
    let Some(cluster) = Cluster::start(2, LONG_LEASE, json!({})) else { return };
    cluster.fleet.write("srv/app.sls", "one");
    cluster.fleet.write("copy/app.sls", "one");
    let own_roots = json!({"file_roots": {"base": ["@ROOT@/copy"]}});
    cluster.configure(1, own_roots.clone());
    assert_eq!(cluster.status(1, 1)["differs"], json!([]));
    cluster.fleet.write("copy/app.sls", "another");
    assert_eq!(cluster.status(0, 1)["differs"], json!(["file_roots"]));
    cluster.configure(
        1,
        json!({"publisher_acl_blacklist": {"users": ["eve"]}, "permissive_acl": true}),
    );
    assert_eq!(
        cluster.status(0, 1)["differs"],
        json!(["publisher_acl_blacklist", "permissive_acl"])
    );
    cluster.configure(1, json!({"reactor": [{"a/*": ["salt://app.sls"]}]}));
    cluster
        .run(0, "pinch-run", &["cluster.status"])
        .expect(0, &["differs from the coordinator in reactor"]);
}

#[test]
fn an_upgrade_rolls_through_drained_masters_and_no_job_misses_an_agent() {
    let Some(mut cluster) = Cluster::start(2, LONG_LEASE, json!({})) else { return };
    cluster.add_agent("a", &[0, 1]);
    cluster.add_agent("b", &[1, 0]);
    for (at, other) in [(0, 1), (1, 0)] {
        cluster.runner(other, &["cluster.drain", &cluster.name(at)]);
        wait_until("it to be drained", || {
            assert_eq!(cluster.job(at, &["*", "cmd.run", "echo x"]), json!({"a": "x", "b": "x"}));
            cluster.status(other, at)["state"] == "drained"
        });
        assert_eq!(cluster.status(at, other)["role"], "coordinator");
        cluster
            .run(at, "pinch-run", &["cluster.drain", &cluster.name(other)])
            .expect(1, &["nowhere to go"]);
        cluster.process(at).end_with(Signal::TERM);
        cluster.start_master(at);
        assert_eq!(cluster.status(other, at)["state"], "up");
    }
    cluster.runner(0, &["cluster.drain", &cluster.name(1)]);
    cluster.runner(0, &["cluster.undrain", &cluster.name(1)]);
    cluster.add_agent("c", &[1]);
    cluster
        .run(0, "pinch-run", &["cluster.drain", "m7"])
        .expect(1, &["no master is named", &cluster.name(1)]);
    cluster
        .run(0, "pinch-run", &["cluster.forget", &cluster.name(1)])
        .expect(1, &["stop it first"]);
    cluster.process(1).end_with(Signal::TERM);
    wait_until("it to be stopped", || cluster.status(0, 1)["state"] == "stopped");
    cluster.runner(0, &["cluster.forget", &cluster.name(1)]);
    assert!(cluster.status(0, 1).is_null());
}

#[test]
fn released_agents_stay_through_an_election() {
    let released = std::env::var_os("PINCH_RELEASED_BIN");
    if !pinch_tests::can(released.is_some(), "the released build, in PINCH_RELEASED_BIN") {
        return;
    }
    let Some(mut cluster) = Cluster::start(2, LONG_LEASE, json!({})) else { return };
    cluster.fleet.agent_build = released.map(Into::into);
    cluster.add_agent("a", &[0, 1]);
    cluster.add_agent("b", &[1, 0]);
    let work = pinch_tests::Work::gated(&cluster.fleet);
    let mut watch = cluster.watch(1, &["*", "cmd.run", &work.command]);
    work.wait_started(2);
    cluster.process(0).end_with(Signal::TERM);
    work.release();
    assert_eq!(watch.wait().expect(0, &[]).json(), json!({"a": "done", "b": "done"}));
    assert_eq!((work.started().len(), cluster.links("b")), (2, 1));
}
