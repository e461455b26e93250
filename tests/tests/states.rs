//! State runs through a real master and agent.

use std::fs;

use pinch_tests::{Fleet, Json, Work, has_ended, json, wait_for, wait_until};
use rustix::process::{Pid, Signal, kill_process};

/// `gated.sls`: a step that ends at once, one that waits for `work`, and one more.
fn write_gated(fleet: &Fleet, work: &Work) {
    let sls = format!(
        "first_step: test.succeed_with_changes\n\
         gate: {{cmd.run: [name: '{}']}}\n\
         last_step: test.nop\n",
        work.command
    );
    fleet.write("srv/gated.sls", &sls);
}

fn results(run: &Json) -> Vec<&Json> {
    run.as_object().unwrap().values().map(|step| &step["result"]).collect()
}

#[test]
fn a_follower_sees_each_step_before_the_run_ends() {
    let fleet = Fleet::of(&["pi"]);
    let work = Work::gated(&fleet);
    write_gated(&fleet, &work);
    let mut watcher = fleet.spawn("pinch", "master", &["--follow", "pi", "state.apply", "gated"]);
    wait_until("the first step", || watcher.stdout().contains("ID: first_step"));
    assert!(!watcher.stdout().contains("last_step"));
    work.release();
    let ran = watcher.wait().expect(0, &["ID: last_step", "Succeeded: 3"]);
    assert_eq!(ran.out.matches("ID: first_step").count(), 1);
}

#[test]
fn no_step_is_sent_early_when_nobody_follows() {
    const NOISE_BYTES: u64 = 4000;
    let fleet = Fleet::plan().agents(&["pi"]).relayed().start();
    let sent_by_the_gate = |flags: &[&str], enough: u64| {
        let work = Work::gated(&fleet);
        let noise = format!("head -c {NOISE_BYTES} /dev/urandom | base64");
        let sls = format!("{noise}: cmd.run\n{}: cmd.run\n", work.command);
        fleet.write("srv/noisy.sls", &sls);
        let before = fleet.relay().up();
        let args = [flags, &["pi", "state.apply", "noisy"]].concat();
        let mut command = fleet.spawn("pinch", "master", &args);
        work.wait_started(1);
        // The answer to this comes after anything that the first step sent.
        fleet.job(&["pi", "test.ping"]).expect(0, &[]);
        wait_until("the step's bytes", || fleet.relay().up() - before >= enough);
        let sent = fleet.relay().up() - before;
        work.release();
        command.wait().expect(0, &["Succeeded: 2"]);
        sent
    };
    sent_by_the_gate(&["--follow"], NOISE_BYTES);
    let unfollowed = sent_by_the_gate(&[], 0);
    assert!(unfollowed < NOISE_BYTES / 2, "{unfollowed} bytes were sent");
}

#[test]
fn a_second_run_is_refused_unless_it_queues() {
    let fleet = Fleet::of(&["pi"]);
    let work = Work::gated(&fleet);
    write_gated(&fleet, &work);
    let second = format!("grep -q end {}.log: cmd.run", work.command.trim_start_matches("sh "));
    fleet.write("srv/second.sls", &second);
    let first = fleet.submit(&["pi", "state.apply", "gated"]);
    work.wait_started(1);
    fleet.job(&["pi", "state.apply", "second"]).expect(1, &["is running", &first]);

    let queued = fleet.submit(&["pi", "state.apply", "second", "queue=True"]);
    wait_until("the queued job", || fleet.job(&["pi", "saltutil.running"]).out.contains(&queued));
    work.release();
    assert_eq!(results(&fleet.wait_return(&queued, "pi")), [true]);
}

#[test]
fn a_queued_run_waits_for_the_devices_own() {
    let mut fleet = Fleet::of(&["pi"]);
    let work = Work::gated(&fleet);
    fleet.write("srv/own.sls", &format!("{}: cmd.run", work.command));
    fleet.write("srv/sent.sls", "@ROOT@/deployed: file.touch");
    let mut own = fleet.spawn("pinch-call", "pi", &["state.apply", "own"]);
    work.wait_started(1);
    let jid = fleet.submit(&["--queue=1h", "pi", "state.apply", "sent"]);
    fleet.wait_log("pi", "running state.apply");
    // This one is sent later, and has been refused by the time that the first would have been.
    fleet.job(&["pi", "state.apply", "sent"]).expect(1, &["use queue=True"]);
    assert!(!fleet.path("deployed").exists() && fleet.agent("pi").tree().len() > 1);
    work.release();
    own.wait().expect(0, &[]);
    assert_eq!(fleet.wait_outcomes(&jid), json!({"succeeded": ["pi"]}));
}

#[test]
fn a_killed_workers_command_has_ended_before_the_next_run_begins() {
    let mut fleet = Fleet::of(&["pi"]);
    // The first takes no notice of SIGTERM.
    let hold = "trap '' TERM; echo $$ $PPID > @ROOT@/pids; while [ -e @ROOT@ ]; do sleep 0.1; done";
    fleet.write("srv/hold.sls", &format!("hold: {{cmd.run: [name: {}]}}", json!(hold)));
    let look = "read pid _ < @ROOT@/pids; ! grep -sv ') Z' /proc/$pid/stat";
    fleet.write("srv/look.sls", &format!("look: {{cmd.run: [name: {}]}}", json!(look)));
    for is_daemon_away in [false, true] {
        fleet.write("pids", "");
        fleet.submit(&["pi", "state.apply", "hold"]);
        let pids = wait_for("the command", || fleet.lines("pids").pop());
        let worker = Pid::from_raw(pids.split_once(' ').unwrap().1.parse().unwrap()).unwrap();
        if is_daemon_away {
            fleet.agent("pi").end_with(Signal::TERM);
        }
        kill_process(worker, Signal::KILL).unwrap();
        wait_until("the worker to end", || has_ended(worker.as_raw_pid().unsigned_abs()));
        if is_daemon_away {
            fleet.call("pi", &["state.running"]).expect(0, &["killed state run"]);
            fleet.start_agent("pi");
            fleet.wait_up("pi");
        }
        fleet.job(&["pi", "state.apply", "look", "queue=True"]).expect(0, &[]);
    }
}

#[test]
fn a_test_run_changes_nothing_and_a_second_real_run_nothing_more() {
    let fleet = Fleet::plan()
        .agents(&["kiosk", "other"])
        .file("pillar/top.sls", "base: {kiosk: [role]}")
        .file("pillar/role.sls", "role: menu")
        .file("srv/top.sls", "base: {'I@role:menu': [menu]}")
        .file("srv/menu.sls", "@ROOT@/role: {file.managed: [contents_pillar: role]}")
        .start();
    let apply = |more: &[&str]| fleet.job(&[&["-I", "role:menu", "state.apply"], more].concat());
    let tested = apply(&["test=True"]).expect(0, &[]).json();
    assert_eq!((results(&tested["kiosk"]), tested.get("other")), (vec![&Json::Null], None));
    assert!(!fleet.path("role").exists());

    apply(&[]).expect(0, &["New file"]);
    assert_eq!(fleet.lines("role"), ["menu"]);
    let again = apply(&[]).expect(0, &[]).json();
    assert_eq!(again["kiosk"].as_object().unwrap().values().next().unwrap()["changes"], json!({}));
}

#[test]
fn an_error_names_the_line_that_was_written_and_nothing_runs() {
    let fleet = Fleet::of(&["pi"]);
    let preamble = "{% for n in range(9) %}\n@ROOT@/made{{ n }}: file.touch\n{% endfor %}\n";
    fleet.write("srv/web/map.jinja", "\n{% set port = 1 / nothing %}");
    for (mistake, words) in [
        ("a: {{ colour }}", ["web/init.sls:4", "colour"]),
        ("a: b: c", ["web/init.sls:4", "mapping"]),
        ("a: {test.nop: [require: [lost]]}", ["web/init.sls:4", "lost"]),
        ("{% from 'web/map.jinja' import port %}", ["web/map.jinja:2", "nothing"]),
    ] {
        fleet.write("srv/web/init.sls", &format!("{preamble}{mistake}\n"));
        fleet.pinch(&["pi", "state.apply", "web"]).expect(1, &words);
    }
    assert!(!fleet.path("made0").exists());
}

#[test]
fn lint_names_all_that_is_unsupported_and_applies_nothing() {
    let fleet = Fleet::plan()
        .agents(&["pi"])
        .file("srv/top.sls", "base: {'*': [main]}")
        .file("srv/main.sls", "@ROOT@/made: file.touch\nvg: lvm.vg_present\n")
        .file("srv/typo.sls", "/etc/motd:\n  file.managed:\n    - mdoe: 644\n")
        .file("srv/old.sls", "#!mako|yaml\n")
        .file("srv/query.sls", "{% if false %}\n{{ {} | json_query('a') }}\n{% endif %}\n")
        .start();
    let found = ["main.sls:2", "lvm.vg_present", "typo.sls:3", "old.sls:1", "query.sls:2"];
    fleet.pinch(&["pi", "state.lint"]).expect(1, &found);
    assert!(!fleet.path("made").exists());
}

#[test]
fn runaway_files_are_refused_and_both_daemons_go_on() {
    let mut aliases = String::from("a0: &a0 [x, x, x, x, x, x, x, x]\n");
    for level in 1..20 {
        aliases += &format!("a{level}: &a{level} [{}]\n", format!("*a{}, ", level - 1).repeat(8));
    }
    let runaways = [
        aliases,
        "[".repeat(100_000),
        format!("{{{{ {} }}}}", "(".repeat(100_000)),
        "{% macro again() %}{{ again() }}{% endmacro %}{{ again() }}".into(),
        "{% include 'runaway.sls' %}".into(),
        "{% set l = [1] %}{% for _ in range(99) %}{% do l.extend(l) %}{% endfor %}".into(),
        "{% set l = [] %}{% do l.append(l) %}{{ l }}".into(),
        "{{ 'x' * 2 ** 40 }}".into(),
    ];
    let mut fleet = Fleet::of(&["pi"]);
    for runaway in &runaways {
        fleet.write("pillar/top.sls", "");
        fleet.write("srv/runaway.sls", runaway);
        fleet.job(&["pi", "state.apply", "runaway"]).expect(1, &["runaway.sls:"]);
        fleet.write("pillar/top.sls", "base: {'*': [runaway]}");
        fleet.write("pillar/runaway.sls", runaway);
        fleet.job(&["pi", "state.apply", "runaway"]).expect(1, &["Pillar failed to render"]);
    }
    assert!(fleet.master().is_running() && fleet.agent("pi").is_running());
    assert_eq!(fleet.job(&["pi", "test.ping"]).json(), json!({"pi": true}));
}

#[test]
fn a_template_reads_what_mine_functions_left() {
    let mine = json!({"mine_functions": {"site": [{"mine_function": "test.echo"}, "roof"]}});
    let sls = "@ROOT@/peers: {file.managed: [contents: \"{{ salt['mine.get']('*', 'site') }}\"]}";
    let fleet = Fleet::plan().agent("a", mine).agents(&["b"]).file("srv/peers.sls", sls).start();
    fleet.job(&["a", "mine.update"]).expect(0, &[]);
    fleet.job(&["b", "state.apply", "peers"]).expect(0, &[]);
    assert_eq!(fs::read_to_string(fleet.path("peers")).unwrap(), "{'a': 'roof'}\n");
}

#[test]
fn lint_finds_missing_imports_and_what_a_container_or_a_loop_lacks() {
    let container = "docker_container.running: [image: a, require: [file: conf], order: 1";
    let sound = format!(
        "conf: {{file.managed: [name: '@ROOT@/conf', source: salt://conf, template: jinja]}}\n\
         app: {{{container}, env: [A=1], names: [a, b], listen: [file: conf], onlyif: a]}}\n"
    );
    let optional = "{% include 'a' ignore missing %}{% include ['b', 'empty'] %}\
                    {% if pillar.c %}{% include 'c' %}{% endif %}";
    let fleet = Fleet::plan()
        .agents(&["pi"])
        .file("srv/main.sls", &sound)
        .file("srv/conf", optional)
        .file("srv/empty", "")
        .start();
    assert_eq!(fleet.job(&["pi", "state.lint", "main"]).json(), json!({"pi": []}));

    fleet.write("srv/conf", "{% from 'map.jinja' import map %}");
    let more = format!(
        "gpu: {{{container}, device_requests: [all]]}}\n\
         again: {{{container}, restart_policy: {{Name: always}}]}}\n\
         no.such: {{loop.until_no_eval: [expected: 1]}}\n"
    );
    fleet.write("srv/main.sls", &(sound + &more));
    let found =
        ["conf:1: the template 'map.jinja'", "device_requests", "restart_policy", "no.such"];
    fleet.pinch(&["pi", "state.lint", "main"]).expect(1, &found);
}

#[test]
fn an_images_build_arguments_are_on_no_command_line() {
    let build = "app: {docker_image.present: [build: /src, buildargs: {TOKEN: hush, HOME: /app}]}";
    let fleet = Fleet::plan().agents(&["pi"]).file("srv/app.sls", build).start();
    let mock = "#!/bin/sh\n[ $1 = build ] && echo \"$* [$TOKEN]\" >@ROOT@/built\necho '[]'\n";
    let docker = fleet.write("bin/docker", mock);
    std::fs::set_permissions(docker, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    let mut call = fleet.command("pinch-call", "pi", &["state.apply", "app"]);
    call.env("PATH", format!("{}:/usr/bin:/bin", fleet.path("bin").display())).output().unwrap();
    let wanted = "build --quiet --tag app --build-arg TOKEN --build-arg HOME=/app /src [hush]";
    assert_eq!(fleet.lines("built"), [wanted]);
}
