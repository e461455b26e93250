//! The operator's commands against a real master and real agents.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use pinch_tests::{Fleet, Work, binary, json, wait_until};
use rustix::process::Signal;

#[test]
fn only_success_exits_zero_however_the_job_is_run() {
    let mut fleet = Fleet::of(&["up", "down"]);
    fleet.kill_agent("down");
    for (flags, failed) in [(&[][..], 1), (&["--static"], 1), (&["-b1"], 3), (&["-b1", "-s"], 3)] {
        let run = |words: &[&str]| fleet.pinch(&[flags, words].concat());
        run(&["up", "test.ping"]).expect(0, &["up:\n    True"]);
        run(&["up", "cmd.run", "exit 3"]).expect(failed, &["ERROR: Minions returned"]);
        run(&["up", "no.such"]).expect(1, &["'no.such' is not available."]);
        run(&["*", "test.ping"]).expect(1, &["down", "did not re"]);
        run(&["nobody", "test.ping"]).expect(2, &["No minions matched the target"]);
        run(&["-L", "up,typo", "test.ping"]).expect(1, &["True", "typo has no accepted key"]);
        run(&["-L", "up,d*", "test.ping"]).expect(64, &["\"d*\" cannot be an agent's id"]);
        run(&["-C", "( up", "test.ping"]).expect(64, &[]);
    }
}

#[test]
fn notices_never_spoil_the_json() {
    let mut fleet = Fleet::of(&["a", "b"]);
    fleet.kill_agent("b");
    let ran = fleet.job(&["-v", "--summary", "-b", "1", "*", "test.ping"]);
    assert_eq!(ran.json()["a"], true);
    ran.expect(1, &["Minion b did not respond. No job will be sent.", "# of minions targeted: 2"]);
    assert!(fleet.job(&["--async", "a", "test.ping"]).json()["jid"].is_string());
    assert_eq!(fleet.job(&["--preview-target", "*"]).json(), json!(["a", "b"]));
    assert_eq!(fleet.job(&["--preview-target", "nobody"]).expect(2, &[]).json(), json!([]));
}

#[test]
fn a_rollouts_document_names_every_target() {
    let mut fleet = Fleet::of(&["a", "b", "c"]);
    fleet.kill_agent("c");
    let absent = |ran: pinch_tests::Ran, id: &str| {
        ran.json()[id].as_str().map(|text| text.lines().next().unwrap().to_owned())
    };
    let ran = fleet.job(&["-b", "1", "*", "test.ping"]).expect(1, &[]);
    assert_eq!(absent(ran, "c").unwrap(), "Minion did not return. [Not connected]");
    let ran = fleet.pinch(&["--out=json", "-b", "1", "c", "test.ping"]).expect(1, &[]);
    assert_eq!(absent(ran, "c").unwrap(), "Minion did not return. [Not connected]");
    let ran = fleet.job(&["--canary", "1", "-L", "a,b", "cmd.run", "false"]).expect(1, &[]);
    assert_eq!(absent(ran, "b").unwrap(), "Minion did not return. [Skipped]");
    let ran = fleet.job(&["--hide-timeout", "-b", "1", "*", "test.ping"]).expect(1, &[]);
    assert_eq!(absent(ran, "c"), None);
}

#[test]
fn ctrl_c_starts_no_more_targets_until_the_rollout_is_resumed() {
    let fleet = Fleet::of(&["a", "b", "c"]);
    let work = Work::gated(&fleet);
    let mut watcher = fleet.spawn("pinch", "master", &["-b", "1", "*", "cmd.run", &work.command]);
    work.wait_started(1);
    let ran = watcher.end_with(Signal::INT).expect(130, &["0 done, 1 running, 2 not started"]);
    let jid = &ran.err.strip_prefix("jid: ").unwrap()[..20];
    work.release();
    work.wait_ended(1);
    assert_eq!(fleet.runner(&["rollout.pause", jid])["not_started"], 2);

    fleet.runner(&["rollout.resume", jid]);
    let attached = fleet.run("pinch-run", &["--out=json", "--static", "rollout.attach", jid]);
    assert_eq!(attached.json(), json!({"a": "done", "b": "done", "c": "done"}));
}

#[test]
fn follow_shows_output_while_the_command_runs() {
    let fleet = Fleet::of(&["pi"]);
    let work = Work::gated(&fleet);
    let command = format!("echo early; {}", work.command);
    let mut watcher = fleet.spawn("pinch", "master", &["--follow", "pi", "cmd.run", &command]);
    wait_until("the first line", || watcher.stdout().contains("early"));
    work.release();
    assert_eq!(watcher.wait().expect(0, &[]).out, "pi:\n    early\n    done\n");
}

#[test]
fn a_key_changes_only_once_the_question_is_answered() {
    let fleet = Fleet::of(&["pi"]);
    let key = |words: &[&str]| fleet.run("pinch-key", words);
    key(&["-d", "pi"]).expect(1, &["Proceed? [N/y]", "nothing was changed"]);
    key(&["-y", "-r", "pi"]).expect(0, &["does not match any unaccepted keys"]);
    key(&["-F"]).expect(0, &["Local Keys:\nmaster.pub:  ", "Accepted Keys:\npi:  "]);
    key(&["-y", "-r", "pi", "--include-accepted"]).expect(0, &["Key for minion pi rejected."]);
    assert_eq!(key(&["-l", "rej", "--out=json"]).json(), json!({"minions_rejected": ["pi"]}));
    key(&["-l", "lost"]).expect(64, &["accepted, unaccepted"]);
    assert_eq!(key(&["-yA", "--include-all", "--out=json"]).json(), json!({"minions": ["pi"]}));
}

#[test]
fn files_and_folders_are_copied_whole() {
    let fleet = Fleet::of(&["pi"]);
    let mut random = fastrand::Rng::with_seed(1);
    let bytes: Vec<u8> = (0..300_000).map(|_| random.u8(..)).collect();
    fs::create_dir_all(fleet.path("tree/hollow")).unwrap();
    fs::write(fleet.path("tree/nothing"), "").unwrap();
    fs::write(fleet.path("tool"), &bytes).unwrap();
    fs::set_permissions(fleet.path("tool"), fs::Permissions::from_mode(0o750)).unwrap();
    let [tree, tool, there, astray] =
        ["tree", "tool", "there", "no/where"].map(|name| fleet.path(name).display().to_string());

    fleet.run("pinch-cp", &["pi", &tree, &tool, &there]).expect(0, &["there/tool:"]);
    assert_eq!(fs::read(fleet.path("there/tool")).unwrap(), bytes);
    assert_eq!(fleet.path("there/tool").metadata().unwrap().permissions().mode() & 0o777, 0o750);
    assert!(fleet.path("there/tree/hollow").is_dir() && fleet.path("there/tree/nothing").is_file());
    fleet.run("pinch-cp", &["pi", &tool, &astray]).expect(1, &["its folder does not exist"]);
    fleet.run("pinch-cp", &["--subset=1", "*", &tool, &there]).expect(0, &["there/tool:"]);
    // A source without end shows that nothing is read for a target that matches nothing.
    let endless = fleet.path("pipe").display().to_string();
    assert!(std::process::Command::new("mkfifo").arg(&endless).status().unwrap().success());
    fleet.run("pinch-cp", &["nobody", &endless, &there]).expect(2, &["No minions matched"]);
}

#[test]
fn the_everyday_runners_find_jobs_and_agents() {
    let mut fleet = Fleet::of(&["a", "b"]);
    assert_eq!(fleet.runner(&["jobs.last_run"]), false);
    let jid = fleet.submit(&["--metadata", "{ticket: 7}", "a", "cmd.run", "echo first"]);
    fleet.wait_return(&jid, "a");
    fleet.pinch(&["b", "cmd.run", "true"]).expect(0, &[]);
    fleet.pinch(&["--metadata", "7", "b", "test.ping"]).expect(64, &["a mapping"]);
    for search in ["target=a", "metadata={ticket: 7}"] {
        let job = &fleet.runner(&["jobs.last_run", search])[&jid];
        assert_eq!(job["Result"]["a"]["return"], "first");
    }
    assert!(fleet.runner(&["jobs.last_run"]).get(&jid).is_none());
    assert_eq!(fleet.runner(&["jobs.list_jobs", "end_time=2015, Mar 16 19:00"]), json!({}));

    fleet.kill_agent("b");
    assert_eq!(fleet.runner(&["manage.alived", "show_ip=True"]), json!({"a": "127.0.0.1"}));
    assert_eq!(fleet.runner(&["manage.down", "removekeys=True"]), json!(["b"]));
    assert_eq!(fleet.runner(&["key.list", "acc"]), json!({"minions": ["a"]}));

    fleet.kill_agent("a");
    fleet.master().kill_tree();
    fleet.start_master();
    fleet.run("pinch-run", &["manage.down", "removekeys=True"]).expect(1, &["no key is deleted"]);
    assert_eq!(fleet.runner(&["key.list", "acc"]), json!({"minions": ["a"]}));
}

#[test]
fn each_command_gives_its_version_and_completions_with_no_master() {
    for program in ["pinch", "pinch-key", "pinch-run", "pinch-cp", "pinch-shell"] {
        let printed = |words: &[&str]| {
            let ran = std::process::Command::new(binary(program)).args(words).output().unwrap();
            assert!(ran.status.success(), "{program} {words:?}");
            String::from_utf8(ran.stdout).unwrap()
        };
        assert!(printed(&["--versions-report"]).starts_with(program));
        assert!(printed(&["--completions", "bash"]).contains("--config-dir"));
    }
}
