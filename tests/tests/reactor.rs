//! The reactor, on real processes.

use pinch_tests::{Fleet, Json, Plan, Work, json, wait_for, wait_until};
use rustix::process::Signal;

/// Sends `pillar.count` numbered events with the tag `test/n`.
const BURST: &str = "\
{% for n in range(pillar.count) %}{% do salt['event.send']('test/n', {'n': n}) %}{% endfor %}
done: test.nop
";

/// Appends the sender and the number to `seen`, on the master.
const APPEND: &str = "\
append:
  runner.salt.cmd:
    - arg: [file.append, @ROOT@/seen, '{{ data.id }}-{{ data.data.n }}']
";

/// A plan with rules of a tag and a file's text. The files are `0.sls`, `1.sls` and so on.
fn reacting(agents: &[&str], rules: &[(&str, &str)]) -> Plan {
    let mut plan = Fleet::plan().agents(agents).file("srv/burst.sls", BURST).file("seen", "");
    let mut config = Vec::new();
    for (index, (tag, text)) in rules.iter().enumerate() {
        plan = plan.file(&format!("srv/{index}.sls"), text);
        config.push(json!({*tag: [format!("salt://{index}.sls")]}));
    }
    plan.master(json!({"reactor": config}))
}

fn burst(fleet: &Fleet, target: &str, count: usize) {
    fleet.submit(&[target, "state.apply", "burst", &format!("pillar={{count: {count}}}")]);
}

fn send(fleet: &Fleet, tag: &str, data: Json) {
    fleet.runner(&["event.send", tag, &data.to_string()]);
}

fn status(fleet: &Fleet, rule: usize) -> Json {
    let rules = &fleet.runner(&["reactor.status"])["rules"];
    let is_it = |name: &String| name.ends_with(&format!("salt://{rule}.sls"));
    rules.as_object().unwrap().iter().find(|(name, _)| is_it(name)).unwrap().1.clone()
}

/// Waits until a rule has had this many reactions and none is running.
fn wait_done(fleet: &Fleet, rule: usize, reactions: u64) -> Json {
    wait_for("a rule's reactions", || {
        let status = status(fleet, rule);
        let is_idle = status["running"] == 0 && status["backlog"].as_u64() <= Some(4);
        (is_idle && status["reactions"].as_u64() >= Some(reactions)).then_some(status)
    })
}

fn wait_failures(fleet: &Fleet, count: usize) -> Vec<(String, Json)> {
    wait_for("failures", || {
        let listed = fleet.runner(&["reactor.failures"]).as_object().unwrap().clone();
        (listed.len() >= count).then(|| listed.into_iter().collect())
    })
}

fn wait_seen(fleet: &Fleet, count: usize) -> Vec<String> {
    let mut seen =
        wait_for("reactions", || Some(fleet.lines("seen")).filter(|it| it.len() >= count));
    seen.sort();
    seen
}

fn numbered(agents: &[&str], count: usize) -> Vec<String> {
    let each = agents.iter().flat_map(|id| (0..count).map(move |n| format!("{id}-{n}")));
    let mut all: Vec<_> = each.collect();
    all.sort();
    all
}

/// What a file makes of an event's data: its reactions, as the dry run shows them.
fn tried(fleet: &Fleet, text: &str, data: &Json) -> Json {
    let file = format!("file={}", fleet.write("try.sls", text).display());
    let ran =
        fleet.run("pinch-run", &["--out=json", "reactor.test", "t", &data.to_string(), &file]);
    ran.json().as_object().unwrap().values().next().unwrap().clone()
}

#[test]
fn ten_thousand_events_across_a_master_kill_give_ten_thousand_jobs() {
    let echo = "echo:\n  local.test.echo:\n    - tgt: pi\n    - arg: ['{{ data.data.n }}']\n";
    let mut fleet = reacting(&["pi"], &[("test/n", echo)]).start();
    burst(&fleet, "pi", 10_000);
    wait_until("some reactions", || status(&fleet, 0)["reactions"].as_u64() > Some(500));
    fleet.master().kill_tree();
    fleet.start_master();
    let status = wait_done(&fleet, 0, 10_000);
    assert_eq!(json!([status["reactions"], status["failed"]]), json!([10_000, 0]));

    let jobs = fleet.runner(&["jobs.list_jobs", "search_function=test.echo"]);
    let number = |job: &Json| job["Arguments"][0].as_str().unwrap().parse::<u32>().unwrap();
    let mut numbers: Vec<_> = jobs.as_object().unwrap().values().map(number).collect();
    numbers.sort_unstable();
    assert!(numbers.into_iter().eq(0..10_000));
}

#[test]
fn ten_agents_whose_links_are_cut_get_one_reaction_for_each_event() {
    let agents = ["a", "b", "c", "d", "e", "f", "g", "h", "i", "j"];
    let note = "note:\n  runner.event.send:\n    - tag: seen/{{ data.id }}-{{ data.data.n }}\n";
    let fleet = reacting(&agents, &[("test/n", note)]).relayed().start();
    burst(&fleet, "*", 100);
    let mut cuts = 0;
    wait_until("the reactions", || {
        let count = status(&fleet, 0)["reactions"].as_u64().unwrap();
        if count > cuts * 150 {
            fleet.relay().cut();
            cuts += 1;
        }
        count >= 1000
    });
    let out = fleet.run("pinch-run", &["state.event", "seen/*", "1000", "since=0"]).out;
    let mut seen: Vec<_> = out.lines().map(|line| &line[5..line.find('\t').unwrap()]).collect();
    seen.sort_unstable();
    assert_eq!(seen, numbered(&agents, 100));
    assert_eq!(wait_done(&fleet, 0, 1000)["reactions"], 1000);
}

#[test]
fn five_hundred_runners_all_run_and_a_failed_one_is_listed_and_replayed() {
    let fleet = reacting(&["pi"], &[("test/n", APPEND)]).start();
    for round in 1..=5 {
        burst(&fleet, "pi", 100);
        wait_done(&fleet, 0, round * 100);
    }
    let mut expected = [0; 5].map(|_| numbered(&["pi"], 100)).concat();
    expected.sort();
    assert_eq!(wait_seen(&fleet, 500), expected);

    fleet.write("srv/0.sls", &APPEND.replace("file.append", "no.such"));
    send(&fleet, "test/n", json!({"id": "x", "data": {"n": 7}}));
    let (id, failure) = &wait_failures(&fleet, 1)[0];
    assert!(failure["reason"].as_str().unwrap().contains("no.such"), "{failure}");
    assert_eq!(failure["event"]["data"]["data"]["n"], 7);
    fleet.write("srv/0.sls", APPEND);
    assert_eq!(fleet.runner(&["reactor.replay", id]), json!({id: "replayed"}));
    assert_eq!(wait_seen(&fleet, 501)[500], "x-7");
    fleet.run("pinch-run", &["reactor.replay", id]).expect(1, &["not a failed reaction"]);
}

#[test]
fn a_kill_interrupts_the_runners_that_had_started_and_the_rest_run_once() {
    let mut fleet = reacting(&["pi"], &[("test/n", "")]).start();
    let work = Work::gated(&fleet);
    let command = json!(format!("echo pi-{{{{ data.data.n }}}} >> @ROOT@/seen; {}", work.command));
    fleet.write("srv/0.sls", &format!("slow:\n  caller.cmd.shell:\n    - arg: [{command}]\n"));
    burst(&fleet, "pi", 40);
    work.wait_started(32);
    assert_eq!(status(&fleet, 0)["running"], 32);
    fleet.master().kill_tree();
    work.release();
    fleet.start_master();
    assert_eq!(wait_seen(&fleet, 40), numbered(&["pi"], 40));
    assert_eq!(wait_done(&fleet, 0, 40)["failed"], 32);
    assert!(wait_failures(&fleet, 32).iter().all(|(_, it)| it["state"] == "interrupted"));
    assert_eq!(fleet.runner(&["reactor.forget", "all"]), 32);
}

#[test]
fn rules_share_their_workers() {
    let noting = "{% do salt['cmd.shell']('echo $PPID >> @ROOT@/seen') %}";
    let fleet = reacting(&[], &[("test/n", noting); 100]).start();
    send(&fleet, "test/n", json!({}));
    let workers: std::collections::BTreeSet<_> = wait_seen(&fleet, 100).into_iter().collect();
    // Two, unless the machine is so busy that some count as slow.
    assert!(workers.len() <= 34, "{workers:?}");
}

#[test]
fn a_blocked_or_broken_rule_holds_up_no_other_and_its_backlog_is_counted() {
    let blocked = "{% do salt['cmd.shell']('until [ -e @ROOT@/go ]; do sleep 0.1; done') %}";
    let rules =
        [("test/n", blocked), ("test/n", blocked), ("test/m", "{% if %}"), ("test/m", APPEND)];
    let fleet = reacting(&["pi"], &rules).start();
    burst(&fleet, "pi", 10_000);
    wait_until("the backlog", || status(&fleet, 0)["backlog"].as_u64() >= Some(9_990));
    send(&fleet, "test/m", json!({"id": "x", "data": {"n": 1}}));
    assert_eq!(wait_seen(&fleet, 1), ["x-1"]);
    let listed = wait_failures(&fleet, 1);
    assert!(listed.iter().any(|(_, it)| it["reason"].as_str().unwrap().starts_with("2.sls:1:")));
    assert!(status(&fleet, 1)["backlog"].as_u64() >= Some(9_000));
}

#[test]
fn events_that_leave_the_log_unread_are_counted_as_dropped() {
    let blocked = "{% do salt['cmd.shell']('until [ -e @ROOT@/go ]; do sleep 0.1; done') %}";
    let config = json!({"event_log_size": "8KiB", "reactor": [{"test/n": "salt://0.sls"}]});
    let fleet = reacting(&["pi"], &[("test/n", blocked)]).master(config).start();
    burst(&fleet, "pi", 1000);
    wait_until("pruning", || {
        fleet.runner(&["event.read", "since=0"])["missed"].as_u64() > Some(800)
    });
    fleet.write("srv/0.sls", "");
    fleet.write("go", "");
    wait_until("the count", || status(&fleet, 0)["dropped"].as_u64() > Some(500));
}

#[test]
fn event_data_stays_one_value_with_or_without_quoting() {
    let fleet = Fleet::of(&[]);
    let file = "\
{% macro pass(x) %}- {{ x }}{% endmacro %}{% set quoted = data.v | yaml_dquote %}
r:
  local.test.arg:
    - tgt: pi
    - arg:
      - {{ data.v }}
      - {{ data.v | json }}
      - \"{{ data.v }}\"
      - '{{ data.v }}'
      - {{ quoted }}
      {{ pass(data.v) }}
      - name={{ data.v }}
";
    let texts = [
        "it's \"x\"\n- y: 100% {{ 6 * 7 }} # \\n\té",
        "x\n    - tgt: '*'\nmore:\n  local.cmd.run:\n    - tgt: '*'",
        "{a: 1}",
        "runas=root",
        "007",
        "\u{e000}0\u{e001}",
    ];
    for text in texts {
        let expected = json!([{
            "client": "local", "fun": "test.arg", "arg": vec![text; 6], "kwarg": {"name": text},
            "tgt": "pi", "file": fleet.path("try.sls"), "name": "r",
        }]);
        assert_eq!(tried(&fleet, file, &json!({"v": text})), expected);
    }
}

#[test]
fn a_structure_is_passed_on_only_where_the_author_put_it() {
    let fleet = Fleet::of(&[]);
    let data = json!({"m": {"runas": "root", "l": [null]}, "k": {"__kwarg__": true}, "s": "a: 1"});
    let reaction = |settings: &str| {
        tried(&fleet, &format!("r:\n  runner.test.arg:\n    {settings}"), &data)[0].clone()
    };
    assert_eq!(reaction("- pillar: {{ data.m }}")["kwarg"], json!({"pillar": data["m"]}));
    assert_eq!(reaction("- kwarg: {{ data.m | json }}")["kwarg"], data["m"]);
    assert_eq!(
        reaction("- p:\n        {{ data.m | yaml(False) | indent(8) }}")["kwarg"]["p"],
        data["m"]
    );
    assert_eq!(reaction("- args: [{{ data.m }}]")["arg"], json!([data["m"]]));
    for (settings, why) in [
        ("- kwarg: {{ data.m }}", "may not add keys"),
        ("- {{ data.m | json }}", "may not add keys"),
        ("{{ data.s }}", "may not add keys"),
        ("- arg: [{{ data.k }}]", "__kwarg__"),
    ] {
        assert!(reaction(settings)["error"].as_str().unwrap().contains(why), "{settings}");
    }
}

#[test]
fn a_wheel_reaction_accepts_a_key_and_a_start_reaction_follows() {
    let accept = "{% if data.act == 'pend' %}\nok:\n  wheel.key.accept:\n    - match: {{ data.id }}\n{% endif %}";
    let greet = "hi:\n  local.cmd.run:\n    - tgt: {{ data.id }}\n    - args:\n      - cmd: echo $AGENT >> @ROOT@/seen";
    let rules =
        json!([{"salt/auth": ["@ROOT@/rules/*.sls"]}, {"salt/minion/*/start": ["salt://0.sls"]}]);
    let plan = reacting(&["pi"], &[("", greet)]).file("rules/accept.sls", accept);
    let fleet = plan.master(json!({"auto_accept": false, "reactor": rules})).start();
    assert_eq!(wait_seen(&fleet, 1), ["pi"]);
}

#[test]
fn a_retry_and_a_replay_go_to_the_targets_that_failed() {
    let file = "\
try:
  local.cmd.run:
    - tgt: '*'
    - arg: ['echo $AGENT >> @ROOT@/seen; test $AGENT = a -o -e @ROOT@/go']
    - retry: {attempts: 3, interval: 0}
";
    let fleet = reacting(&["a", "b"], &[("t", file)]).start();
    send(&fleet, "t", json!({}));
    let (_, failure) = &wait_failures(&fleet, 1)[0];
    assert!(failure["reason"].as_str().unwrap().ends_with("on b (failed)"), "{failure}");
    assert_eq!(wait_seen(&fleet, 4), ["a", "b", "b", "b"]);
    fleet.write("go", "");
    fleet.runner(&["reactor.replay", "all"]);
    assert_eq!(wait_done(&fleet, 0, 2)["failed"], 0);
    assert_eq!(wait_seen(&fleet, 5), ["a", "b", "b", "b", "b"]);
}

#[test]
fn a_chain_that_feeds_itself_is_stopped_and_named() {
    let rules = [
        ("by/runner", "r:\n  runner.event.send:\n    - tag: by/runner"),
        ("by/agent", "r:\n  local.event.send:\n    - tgt: pi\n    - arg: [by/agent]"),
        (
            "by/worker",
            "r:\n  caller.saltutil.runner:\n    - arg: [event.send]\n    - tag: by/worker",
        ),
        (
            "salt/job/*/ret/*",
            "{% if data.fun == 'test.ping' %}\nr:\n  local.test.ping:\n    - tgt: pi\n{% endif %}",
        ),
    ];
    let fleet = reacting(&["pi"], &rules).start();
    rules[..3].iter().for_each(|(tag, _)| send(&fleet, tag, json!({})));
    fleet.job(&["pi", "test.ping"]).expect(0, &[]);
    for (_, failure) in wait_failures(&fleet, rules.len()) {
        let named = format!("the rule '{}' feeds itself", failure["rule"].as_str().unwrap());
        assert!(failure["reason"].as_str().unwrap().starts_with(&named), "{failure}");
    }
    (0..rules.len()).for_each(|rule| assert_eq!(wait_done(&fleet, rule, 17)["reactions"], 17));
}

#[test]
fn a_misshapen_rule_stops_the_master_from_starting() {
    let fleet = Fleet::of(&[]);
    fleet.write(
        "other/conf/master",
        "state_dir: @ROOT@/other\ninterface: 127.0.0.1\nreactor: [{t: [relative.sls]}]",
    );
    let ran = fleet.spawn("pinch-master", "other", &[]).wait();
    assert!(
        ran.code != 0 && ran.err.contains("'relative.sls' for t is not an absolute path"),
        "{}",
        ran.err
    );
}

#[test]
fn a_dry_run_finds_wrong_options_and_wrong_calls() {
    let fleet = Fleet::of(&[]);
    for (reaction, wanted) in [
        ("local.test.ping: [tgt: pi, batch: lots]", "batch must be a number"),
        ("local.test.ping: [tgt: pi, tgt_type: [list]]", "unknown kind of target"),
        ("local.test.ping: [tgt: pi, failhard: 'no']", "failhard must be True or False"),
        ("wheel.key.accept: [mach: pi]", "unknown argument 'mach'"),
        ("runner.no.such: []", "'no.such' is not available"),
    ] {
        let tried = tried(&fleet, &format!("a:\n  {reaction}"), &json!({}));
        assert!(tried[0]["error"].as_str().is_some_and(|it| it.contains(wanted)), "{tried}");
    }
}

#[test]
fn a_dry_run_checks_a_returner_and_does_not_start_it() {
    let fleet = Fleet::of(&["pi"]);
    let with =
        |ret| tried(&fleet, &format!("a:\n  local.test.ping: [tgt: pi, ret: {ret}]"), &json!({}));
    assert!(with("sylog")[0]["error"].as_str().unwrap().contains("sylog"));
    assert_eq!(with("rawfile_json")[0]["error"], Json::Null);
    assert_eq!(fleet.runner(&["returners.status"]), json!({}));
}

#[test]
fn a_file_has_only_so_many_reactions_and_attempts() {
    const REACTIONS_PER_EVENT: usize = 1024;
    const RETRY_ATTEMPTS: usize = 1000;
    let fleet = Fleet::of(&[]);
    let text = "{% for n in range(data.count) %}
r{{ n }}: {runner.manage.up: [retry: {attempts: {{ data.attempts }} }]}
{% endfor %}";
    let try_with =
        |count, attempts| tried(&fleet, text, &json!({"count": count, "attempts": attempts}));
    let most = try_with(REACTIONS_PER_EVENT, RETRY_ATTEMPTS);
    assert_eq!(most[REACTIONS_PER_EVENT - 1]["retry"]["attempts"], RETRY_ATTEMPTS);
    for (count, attempts, wanted) in [
        (REACTIONS_PER_EVENT + 1, 1, "over the limit"),
        (1, RETRY_ATTEMPTS + 1, "attempts must be"),
    ] {
        assert!(try_with(count, attempts)[0]["error"].as_str().unwrap().contains(wanted));
    }
}

#[test]
fn a_rule_with_its_most_runners_waits_and_loses_nothing() {
    const RULE_RUNNERS: u64 = 32;
    let wait = "wait:\n  runner.event.read: [tagmatch: go, since: 0, timeout: 600]";
    let fleet = reacting(&[], &[("wait", wait)]).start();
    (0..RULE_RUNNERS + 2).for_each(|_| send(&fleet, "wait", json!({})));
    let begun = || {
        let read = fleet.runner(&["event.read", "salt/run/*/new", "since=0"]);
        let events = read["events"].as_array().unwrap().iter();
        events.filter(|event| event["data"]["fun"] == "runner.event.read").count() as u64
    };
    wait_until("every place is taken", || begun() >= RULE_RUNNERS);
    send(&fleet, "a/round/trip", json!({}));
    assert_eq!(begun(), RULE_RUNNERS);
    send(&fleet, "go", json!({}));
    assert_eq!(wait_done(&fleet, 0, RULE_RUNNERS + 2)["failed"], 0);
}

#[test]
fn the_master_starts_with_its_most_rules_and_not_with_one_more() {
    const RULES: usize = 256;
    let rules = |count: usize| {
        let files: Vec<_> = (0..count).map(|number| format!("salt://{number}.sls")).collect();
        json!({"reactor": [{"tag": files}]})
    };
    let mut fleet = Fleet::plan().master(rules(RULES)).start();
    assert_eq!(fleet.runner(&["reactor.status"])["rules"].as_object().unwrap().len(), RULES);
    fleet.master().end_with(Signal::TERM);
    fleet.configure_master(rules(RULES + 1));
    fleet.spawn("pinch-master", "master", &[]).wait().expect(1, &["there may be 256 pairs"]);
}
