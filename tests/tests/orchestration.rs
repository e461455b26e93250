//! Orchestrations on real processes.

use pinch_tests::{Fleet, Json, Ran, Work, json, wait_for};

const FIVE: [&str; 5] = ["pi1", "pi2", "pi3", "pi4", "pi5"];

/// An SLS file from `{ID: {FUNCTION: {ARGUMENT: VALUE}}}`.
fn write_sls(fleet: &Fleet, name: &str, states: Json) {
    let mut states = states;
    for state in states.as_object_mut().unwrap().values_mut() {
        for arguments in state.as_object_mut().unwrap().values_mut() {
            let each = arguments.as_object().unwrap().iter();
            *arguments = each.map(|(key, value)| json!({ key: value })).collect();
        }
    }
    fleet.write(&format!("srv/{name}.sls"), &serde_json::to_string_pretty(&states).unwrap());
}

fn orchestrate(fleet: &Fleet, stages: Json, options: &[&str]) -> Ran {
    write_sls(fleet, "orch", stages);
    fleet.run("pinch-run", &[&["--out=json", "state.orchestrate", "orch"], options].concat())
}

fn begin(fleet: &Fleet, stages: Json) -> String {
    write_sls(fleet, "orch", stages);
    fleet.runner(&["--async", "state.orch", "orch"])["jid"].as_str().unwrap().into()
}

/// The one value of a mapping whose key is the master's id.
fn of_master(mapping: &Json) -> Option<Json> {
    let (id, value) = mapping.as_object().unwrap().iter().next()?;
    assert!(id.ends_with("_master"), "{id}");
    Some(value.clone())
}

fn finished(fleet: &Fleet, jid: &str) -> Json {
    wait_for("the orchestration to end", || of_master(&fleet.runner(&["jobs.lookup_jid", jid])))
}

#[track_caller]
fn stage(returned: &Json, id: &str) -> Json {
    let stages = of_master(&returned["data"]).unwrap();
    let found = stages.as_object().and_then(|all| all.values().find(|it| it["__id__"] == id));
    found.unwrap_or_else(|| panic!("no stage {id} in {stages}")).clone()
}

#[track_caller]
fn expect_stage(returned: &Json, id: &str, result: Json, texts: &[&str]) {
    let stage = stage(returned, id);
    assert_eq!(stage["result"], result, "{stage}");
    for text in texts {
        assert!(stage["comment"].as_str().unwrap().contains(text), "no {text:?} in {stage}");
    }
}

#[test]
fn stages_run_by_their_requisites_and_return_salts_shapes() {
    let fleet = Fleet::of(&["pi1", "pi2"]);
    let note = json!({ "name": "@ROOT@/note-{{ grains.id }}", "contents": "{{ pillar.word }}" });
    write_sls(&fleet, "note", json!({ "note": { "file.managed": note } }));
    let stages = json!({
        "read": { "salt.function": {
            "name": "cmd.run", "tgt": "pi1", "arg": ["cat note-pi1", "cwd=@ROOT@"],
            "onchanges": [{ "salt": "write" }],
        } },
        "write": { "salt.state": { "tgt": "*", "sls": ["note"], "pillar": { "word": "{{ pillar.word }}" } } },
        "up": { "salt.runner": { "name": "manage.up", "tgt": "pi2" } },
        "keys": { "salt.wheel": { "name": "key.name_match", "match": "pi1" } },
    });
    let dry = orchestrate(&fleet, stages.clone(), &["pillar={word: hello}", "test=True"]);
    let dry = dry.expect(0, &[]).json();
    for id in ["write", "read", "up", "keys"] {
        expect_stage(&dry, id, Json::Null, &[]);
    }
    assert!(!fleet.path("note-pi1").exists());

    let real = orchestrate(&fleet, stages.clone(), &["pillar={word: hello}"]).expect(0, &[]).json();
    assert_eq!((&real["outputter"], &real["retcode"]), (&json!("highstate"), &json!(0)));
    expect_stage(&real, "write", json!(true), &["States ran successfully. Updating pi1, pi2."]);
    assert_eq!(stage(&real, "write")["changes"]["out"], "highstate");
    assert_eq!(stage(&real, "read")["changes"], json!({ "ret": { "pi1": "hello" } }));
    assert_eq!(stage(&real, "up")["changes"], json!({ "return": ["pi2"] }));
    assert_eq!(stage(&real, "keys")["changes"], json!({ "return": { "minions": ["pi1"] } }));
    let job = fleet.runner(&["jobs.list_job", stage(&real, "write")["__jid__"].as_str().unwrap()]);
    let parent = job["Metadata"]["orchestration_jid"].as_str().unwrap();
    assert_eq!(fleet.runner(&["jobs.list_job", parent])["Function"], "runner.state.orchestrate");

    let again = orchestrate(&fleet, stages, &["pillar={word: hello}"]).json();
    expect_stage(&again, "write", json!(true), &["No changes made to pi1, pi2."]);
    assert_eq!(stage(&again, "read")["changes"], json!({}));
    let text = fleet.run("pinch-run", &["state.orch", "orch", "pillar={word: bye}"]);
    text.expect(0, &["Function: salt.state", "Summary for pi2", "+bye", "Succeeded: 4"]);
    let shown = fleet.runner(&["state.orchestrate_show_sls", "orch", "pillar={word: x}"]);
    assert_eq!(of_master(&shown).unwrap()["up"]["__sls__"], "orch");
}

#[test]
fn a_stage_with_an_offline_target_fails_and_names_it_unless_it_is_let_off() {
    let mut fleet = Fleet::of(&["pi1", "pi2"]);
    fleet.kill_agent("pi2");
    write_sls(&fleet, "fine", json!({ "fine": { "test.nop": {} } }));
    let after = Work::new(&fleet, "true");
    let ping = |more: Json| {
        let mut arguments = json!({ "name": "test.ping", "tgt": "*" });
        arguments.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        json!({ "salt.function": arguments })
    };
    let stages = json!({
        "state": { "salt.state": { "tgt": "*", "sls": "fine", "batch": 1 } },
        "after": ping(json!({ "name": "cmd.run", "arg": [after.command], "require": ["state"] })),
        "function": ping(json!({})),
        "stranger": ping(json!({ "tgt": ["pi1", "pi9"], "tgt_type": "list" })),
        "nobody": ping(json!({ "tgt": "nobody" })),
        "unexpected": ping(json!({ "expect_minions": false })),
        "named": ping(json!({ "fail_minions": "pi2, pi7" })),
        "allowed": ping(json!({ "allow_fail": 1 })),
        "subset": ping(json!({ "subset": 1 })),
        "false": ping(json!({ "name": "test.false", "tgt": "pi1" })),
    });
    let ran = orchestrate(&fleet, stages, &[]).expect(1, &[]).json();
    let named = ["failed on minions: pi2", "pi2 did not return (unreachable)"];
    expect_stage(&ran, "state", json!(false), &named);
    expect_stage(&ran, "function", json!(false), &named);
    expect_stage(&ran, "after", json!(false), &["requisite failed"]);
    assert!(after.started().is_empty());
    expect_stage(&ran, "stranger", json!(false), &["pi9 has no accepted key"]);
    expect_stage(&ran, "nobody", json!(false), &["No minions responded"]);
    expect_stage(&ran, "false", json!(false), &["failed on minions: pi1"]);
    expect_stage(&ran, "subset", json!(true), &["ran on pi1."]);
    for id in ["unexpected", "named", "allowed"] {
        expect_stage(&ran, id, json!(true), &["pi2"]);
    }
}

#[test]
fn failhard_canary_budget_and_health_check_each_halt_a_batched_stage() {
    let fleet = Fleet::of(&FIVE);
    let rules = [
        (json!({ "batch": 1, "failhard": true }), "exit 1", 1),
        (json!({ "canary": 1 }), "exit 1", 1),
        (json!({ "batch": 1, "max_failures": 2 }), "exit 1", 2),
        (json!({ "batch": 1, "max_failures": 1, "health_check": "false" }), "true", 1),
    ];
    for (mut arguments, middle, runs) in rules {
        let work = Work::new(&fleet, middle);
        write_sls(&fleet, "step", json!({ "step": { "cmd.run": { "name": work.command } } }));
        (arguments["tgt"], arguments["sls"]) = (json!("*"), json!("step"));
        let ran = orchestrate(&fleet, json!({ "roll": { "salt.state": arguments } }), &[]);
        let skipped = format!("Skipped: {}", FIVE[runs..].join(", "));
        expect_stage(&ran.expect(1, &[]).json(), "roll", json!(false), &[&skipped]);
        assert_eq!(work.started(), FIVE[..runs]);
    }

    let (work, next) = (Work::new(&fleet, "exit 1"), Work::new(&fleet, "true"));
    let run =
        |work: &Work| json!({ "name": "cmd.run", "tgt": "*", "arg": [work.command], "batch": 1 });
    let stages =
        json!({ "a": { "salt.function": run(&work) }, "b": { "salt.function": run(&next) } });
    orchestrate(&fleet, stages, &["failhard=True"]).expect(1, &[]);
    assert_eq!((work.started().len(), next.started().len()), (1, 0));
}

#[test]
fn faults_in_the_plan_or_on_a_target_are_named() {
    let fleet = Fleet::of(&["pi"]);
    fleet.run("pinch-run", &["state.orch", "missing"]).expect(1, &["No matching sls found"]);
    let misspelt = json!({ "a": { "salt.state": { "tgt": "*", "sls": "x", "bacth": 1 } } });
    orchestrate(&fleet, misspelt, &[]).expect(1, &["orch.sls:", "did you mean"]);
    for mistyped in [json!(null), json!({ "pi": 1 })] {
        let wait = json!({ "a": { "salt.wait_for_event": { "id_list": mistyped } } });
        orchestrate(&fleet, wait, &[]).expect(1, &["'id_list'"]);
    }
    let stages = json!({
        "sls": { "salt.state": { "tgt": "*", "sls": "missing" } },
        "both": { "salt.state": { "tgt": "*", "sls": "missing", "highstate": true } },
        "wait": { "salt.function": { "name": "test.ping", "tgt": "*", "batch_wait": 1 } },
        "listen": { "salt.runner": { "name": "state.event", "since": 0, "count": 1 } },
        "batch": { "salt.function": { "name": "test.ping", "tgt": "*", "batch": "many" } },
        "slow": { "salt.function": { "name": "cmd.run", "tgt": "*", "arg": ["sleep 600"], "deadline": 0.2 } },
        "runner": { "salt.runner": { "name": "no.such" } },
        "loop": { "salt.runner": { "name": "state.orch", "mods": "loop" } },
    });
    write_sls(&fleet, "loop", json!({ "loop": stages["loop"] }));
    let ran = orchestrate(&fleet, stages, &[]).expect(1, &["is not available", "deep"]).json();
    expect_stage(&ran, "sls", json!(false), &["pi returned errors: No matching sls"]);
    expect_stage(&ran, "batch", json!(false), &["batch must be a number"]);
    expect_stage(&ran, "both", json!(false), &["only one of sls, top and highstate"]);
    expect_stage(&ran, "wait", json!(false), &["batch_wait needs batch"]);
    expect_stage(&ran, "listen", json!(true), &[]);
    expect_stage(&ran, "slow", json!(false), &["timed_out"]);
    expect_stage(&ran, "runner", json!(false), &["Runner function 'no.such' failed."]);
    expect_stage(&ran, "loop", json!(false), &[]);
}

#[test]
fn a_stored_orchestration_is_printed_as_a_state_run() {
    let fleet = Fleet::of(&[]);
    let jid = begin(&fleet, json!({ "a": { "salt.runner": { "name": "manage.up" } } }));
    for runner in ["rollout.attach", "jobs.lookup_jid"] {
        fleet
            .run("pinch-run", &[runner, &jid])
            .expect(0, &["Function: salt.runner", "Summary for"]);
    }
}

#[test]
fn a_wait_counts_each_event_since_the_orchestration_began_once() {
    let fleet = Fleet::of(&["pi1", "pi2"]);
    fleet.runner(&["event.send", "site/old", "{id: pi1}"]);
    let wait = |tag, ids, timeout| json!({ "salt.wait_for_event": { "name": tag, "id_list": ids, "timeout": timeout } });
    let work = Work::new(&fleet, "true");
    let jid = begin(
        &fleet,
        json!({
            "early": { "salt.runner": { "name": "event.send", "tag": "site/ready", "data": { "id": "pi1" } } },
            "old": wait("site/old", json!(["pi1"]), 0.1),
            "mark": { "salt.function": { "name": "cmd.run", "tgt": "pi1", "arg": [work.command] } },
            "both": wait("site/re*", json!(["pi1", "pi2"]), 100.0),
            "twice": wait("site/ready", json!(["pi1"]), 0.0),
        }),
    );
    work.wait_ended(1);
    fleet.job(&["pi2", "event.send", "site/ready"]).expect(0, &[]);
    let ran = finished(&fleet, &jid);
    expect_stage(&ran, "old", json!(false), &["Timeout value reached.", "pi1"]);
    assert_eq!(stage(&ran, "both")["changes"], json!({ "minions_seen": ["pi1", "pi2"] }));
    expect_stage(&ran, "both", json!(true), &["All events seen"]);
    expect_stage(&ran, "twice", json!(false), &["Timeout value reached."]);
}

#[test]
fn a_reboot_counts_only_with_a_new_boot_id_even_if_the_device_is_back_before_the_wait() {
    let booted = |boot: &str| json!({ "grains": { "boot_id": boot } });
    let ids = ["quick", "late", "same", "gone"];
    let mut fleet = ids.iter().fold(Fleet::plan(), |plan, id| plan.agent(id, booted("1"))).start();
    let (gate, mark) = (Work::gated(&fleet), Work::new(&fleet, "true"));
    let wait = |tgt, timeout| json!({ "salt.wait_for_reboot": { "tgt": tgt, "tgt_type": "list", "timeout": timeout } });
    let jid = begin(
        &fleet,
        json!({
            "first": { "salt.function": { "name": "test.ping", "tgt": "*" } },
            "gate": { "cmd.run": { "name": gate.command, "env": { "AGENT": "master" } } },
            "quick": wait("quick", 0),
            "again": wait("quick", 0),
            "others": wait("same,gone", 0),
            "mark": { "cmd.run": { "name": mark.command, "env": { "AGENT": "master" } } },
            "late": wait("late", 100),
        }),
    );
    let restart = |fleet: &mut Fleet, id, boot| {
        fleet.kill_agent(id);
        fleet.configure_agent(id, booted(boot));
        fleet.start_agent(id);
        fleet.wait_up(id);
    };
    gate.wait_started(1);
    restart(&mut fleet, "quick", "2");
    restart(&mut fleet, "same", "1");
    fleet.kill_agent("gone");
    gate.release();
    mark.wait_ended(1);
    restart(&mut fleet, "late", "2");
    let ran = finished(&fleet, &jid);
    assert_eq!(stage(&ran, "quick")["changes"], json!({ "quick": { "old": "1", "new": "2" } }));
    expect_stage(&ran, "quick", json!(true), &[]);
    expect_stage(&ran, "late", json!(true), &[]);
    expect_stage(&ran, "again", json!(false), &["not rebooted: quick"]);
    expect_stage(&ran, "others", json!(false), &["Not back: gone", "not rebooted: same"]);
}

fn two_stages(first: &Work, second: &Work) -> Json {
    let run = |work: &Work| json!({ "name": "cmd.run", "tgt": "*", "arg": [work.command] });
    json!({ "first": { "salt.function": run(first) }, "second": { "salt.function": run(second) } })
}

#[test]
fn an_orchestration_cut_by_a_restart_is_reported_as_interrupted_and_goes_no_further() {
    let mut fleet = Fleet::of(&["pi"]);
    let (first, second) = (Work::gated(&fleet), Work::new(&fleet, "true"));
    let jid = begin(&fleet, two_stages(&first, &second));
    first.wait_started(1);
    assert_eq!(fleet.runner(&["jobs.active"])[&jid]["Function"], "runner.state.orch");
    fleet.master().end_with(rustix::process::Signal::KILL);
    fleet.start_master();
    let job = fleet.runner(&["jobs.list_job", &jid]);
    assert_eq!(of_master(&job["Result"]).unwrap()["outcome"], "interrupted");
    assert!(finished(&fleet, &jid).as_str().unwrap().contains("interrupted"));
    let ends = fleet.runner(&["event.read", &format!("salt/run/{jid}/ret"), "since=0"]);
    assert_eq!(ends["events"][0]["data"]["success"], false);

    first.release();
    wait_for("the stage's job to end", || {
        (fleet.runner(&["jobs.active"]) == json!({})).then_some(())
    });
    assert_eq!((first.ended().len(), second.started().len()), (1, 0));
}

#[test]
fn cancelling_an_orchestration_stops_the_stage_that_is_running() {
    let fleet = Fleet::of(&["pi"]);
    let (first, second) = (Work::gated(&fleet), Work::new(&fleet, "true"));
    let jid = begin(&fleet, two_stages(&first, &second));
    first.wait_started(1);
    assert_eq!(fleet.runner(&["rollout.cancel", &jid])["state"], "cancelled");
    wait_for("the stage's job to end", || {
        (fleet.runner(&["jobs.active"]) == json!({})).then_some(())
    });
    assert_eq!((first.ended().len(), second.started().len()), (0, 0));
}

#[test]
fn a_thousand_custom_runner_calls_survive_constant_syncing() {
    const ORCHESTRATIONS: usize = 8;
    let fleet = Fleet::of(&[]);
    let publish = |version: usize| {
        let code = format!("def double(n):\n    return {{'twice': 2 * n, 'version': {version}}}\n");
        std::fs::rename(fleet.write("next.py", &code), fleet.path("srv/_runners/sums.py")).unwrap();
        assert_eq!(fleet.runner(&["saltutil.sync_runners"]), json!(["runners.sums"]));
    };
    std::fs::create_dir_all(fleet.path("srv/_runners")).unwrap();
    publish(0);
    let calls = "{% for n in range(125) %}\ncall{{ n }}:\n  salt.runner:\n    - name: sums.double\n    - arg: [{{ n }}]\n{% endfor %}\n";
    fleet.write("srv/calls.sls", calls);
    let (mut running, mut version) = (Vec::new(), 0);
    while running.len() < ORCHESTRATIONS || running.iter_mut().any(pinch_tests::Process::is_running)
    {
        if running.len() < ORCHESTRATIONS {
            running.push(fleet.spawn(
                "pinch-run",
                "master",
                &["--out=json", "state.orch", "calls"],
            ));
        }
        version += 1;
        publish(version);
    }
    for mut orchestration in running {
        let ran = orchestration.wait().expect(0, &[]).json();
        let stages = of_master(&ran["data"]).unwrap();
        let returns: Vec<_> =
            stages.as_object().unwrap().values().map(|it| &it["changes"]["return"]).collect();
        assert_eq!(returns.len(), 1000 / ORCHESTRATIONS);
        for (n, returned) in returns.iter().enumerate() {
            assert_eq!(**returned, json!({ "twice": 2 * n, "version": returns[0]["version"] }));
        }
    }
}

#[test]
fn the_manuals_example_goes_from_a_beacon_to_a_batched_rollout() {
    let mut plan = Fleet::plan().agents(&["gateway", "kiosk-1", "kiosk-2"]);
    for (from, to) in [
        ("master.d/playlist.conf", "master/conf/master.d/playlist.conf"),
        ("minion.d/playlist.conf", "gateway/conf/minion.d/playlist.conf"),
        ("salt/reactor/playlist.sls", "srv/reactor/playlist.sls"),
        ("salt/orch/playlist.sls", "srv/orch/playlist.sls"),
        ("salt/_modules/playlist.py", "srv/_modules/playlist.py"),
        ("salt/_modules/screen.sh", "srv/_modules/screen.sh"),
    ] {
        let path = format!("{}/../docs/examples/signage/{from}", env!("CARGO_MANIFEST_DIR"));
        plan = plan.file(to, &std::fs::read_to_string(path).unwrap().replace("/srv/", "@ROOT@/"));
    }
    let fleet = plan.file("signage/playlist.json", "[]").start();
    let jobs = |function: &str| {
        let listed = fleet.runner(&["jobs.list_jobs", &format!("search_function={function}")]);
        listed.as_object().unwrap().keys().cloned().collect::<Vec<_>>()
    };
    // Nothing tells when the beacon begins to watch, so the file is saved until it is noticed.
    let first = wait_for("the first reaction", || {
        fleet.write("signage/playlist.json", "[]");
        jobs("runner.*").into_iter().next()
    });
    let refused = finished(&fleet, &first);
    expect_stage(&refused, "check", json!(false), &["failed on minions: gateway"]);
    assert!(jobs("screen.reload").is_empty());

    fleet.write("signage/playlist.json", r#"[{"url": "menu.html"}]"#);
    let rollout = wait_for("the rollout", || jobs("screen.reload").into_iter().next());
    assert!(fleet.runner(&["rollout.list"]).get(&rollout).is_some());
    let about = fleet.runner(&["jobs.list_job", &rollout]);
    let ran = finished(&fleet, about["Metadata"]["orchestration_jid"].as_str().unwrap());
    assert_eq!(stage(&ran, "check")["changes"]["ret"]["gateway"], json!({ "slides": 1 }));
    expect_stage(&ran, "reload", json!(true), &["ran on kiosk-1, kiosk-2."]);
    assert!(fleet.lines("signage/reload").len() >= 2);
}

#[test]
fn a_devices_text_adds_no_stage() {
    let stage =
        |value| format!("note:\n  file.append:\n    - name: @ROOT@/notes\n    - text: {value}\n");
    let fleet = Fleet::plan()
        .agents(&["pi"])
        .master(json!({ "reactor": [{ "note": ["salt://react.sls"] }] }))
        .file(
            "srv/react.sls",
            "o: {runner.state.orch: [mods: told, pillar: {text: {{ data.data.text | json }}}]}",
        )
        .file("srv/told.sls", &stage("{{ pillar.text }}"))
        .file("srv/mined.sls", &stage("{{ salt.saltutil.runner('mine.get', ['pi', 'text']).pi }}"))
        .start();
    let added = format!("x\n{}:\n  file.touch: []", fleet.path("added").display());
    for (text, code) in [(added.as_str(), 1), ("plain words", 0)] {
        let text = format!("text={}", json!(text));
        fleet.job(&["pi", "mine.send", "text", "mine_function=test.echo", &text]).expect(0, &[]);
        fleet.run("pinch-run", &["state.orch", "mined"]).expect(code, &[]);
        fleet.job(&["pi", "event.send", "note", &text.replace("plain", "other")]).expect(0, &[]);
    }
    fleet.wait_log("master", "state.orch ended with code 1");
    wait_for("the second reaction", || (fleet.lines("notes").len() > 1).then_some(()));
    assert_eq!(fleet.lines("notes"), ["plain words", "other words"]);
    assert!(!fleet.path("added").exists());
}

/// A stage in which each target returns `bytes` of its own id, over and over.
fn flood(bytes: usize) -> Json {
    let command = format!("yes $AGENT | tr -d '\\n' | head -c {bytes}");
    json!({ "salt.function": { "name": "cmd.run", "tgt": "*", "arg": [command] } })
}

#[test]
fn an_orchestration_gives_every_return_and_holds_few_of_them_in_memory() {
    const BYTES: usize = 3 << 20;
    const TOTAL: u64 = (4 * FIVE.len() * BYTES) as u64;
    let mut fleet = Fleet::of(&FIVE);
    let command = &flood(BYTES)["salt.function"]["arg"][0];
    write_sls(&fleet, "loud", json!({ "loud": { "cmd.run": { "name": command } } }));
    write_sls(&fleet, "inner", json!({ "function": flood(BYTES) }));
    let peak =
        |name| json!({ "cmd.run": { "name": format!("grep VmHWM /proc/$PPID/status # {name}") } });
    let execute = json!({ "name": "salt.execute", "arg": ["*", "cmd.run", [command]] });
    let stages = json!({
        "before": peak("before"),
        "function": flood(BYTES),
        "state": { "salt.state": { "tgt": "*", "sls": "loud" } },
        "nested": { "salt.runner": { "name": "state.orch", "mods": "inner" } },
        "execute": { "salt.runner": execute },
        "after": peak("after"),
    });
    let before = fleet.master().memory("VmHWM");
    let ran = orchestrate(&fleet, stages, &[]).expect(0, &[]).json();
    let growth = fleet.master().memory("VmHWM") - before;
    assert!(growth < TOTAL / 2, "the master grew by {growth}");
    let [before, after] = ["before", "after"].map(|id| {
        let line = stage(&ran, id)["changes"]["stdout"].take();
        line.as_str().unwrap().split_whitespace().nth(1).unwrap().parse::<u64>().unwrap() * 1024
    });
    assert!(after - before < TOTAL / 2, "the worker grew from {before} to {after}");

    let [function, state, nested, execute] =
        ["function", "state", "nested", "execute"].map(|id| stage(&ran, id)["changes"].take());
    let nested = stage(&nested["return"], "function");
    for id in FIVE {
        let step = state["ret"][id].as_object().unwrap().values().next().unwrap();
        let returns = [
            &function["ret"][id],
            &step["changes"]["stdout"],
            &nested["changes"]["ret"][id],
            &execute["return"][id],
        ];
        assert_eq!(returns.map(|it| *it == id.repeat(BYTES / id.len())), [true; 4], "{id}");
    }
}

#[test]
fn large_returns_are_judged_and_stored_and_a_template_reads_them_whole() {
    const BYTES: usize = 3 << 20;
    let fleet = Fleet::of(&["pi1", "pi2"]);
    let mut judged = flood(BYTES);
    judged["salt.function"]["fail_function"] = "judge.is_first".into();
    fleet.write("srv/_modules/judge.py", "def is_first(text):\n    return text.endswith('pi1')\n");
    fleet.runner(&["saltutil.sync_modules"]);
    let jid = begin(&fleet, json!({ "first": flood(BYTES), "judged": judged }));
    let ran = finished(&fleet, &jid);
    expect_stage(&ran, "judged", json!(false), &["failed on minions: pi2 "]);
    assert!(stage(&ran, "judged")["changes"]["ret"]["pi2"] == "pi2".repeat(BYTES / 3));
    assert_eq!((&ran["outputter"], &ran["retcode"]), (&json!("highstate"), &json!(1)));

    let command = &flood(BYTES)["salt.function"]["arg"][0];
    let call = format!("salt.saltutil.runner('salt.execute', ['*', 'cmd.run', [{command}]])");
    let lengths = format!("{{{{ {call}.values() | map('length') | sum }}}}");
    fleet.write("srv/read.sls", &format!("read: {{test.nop: [name: '{lengths}']}}"));
    let read = fleet.runner(&["state.orch", "read"]);
    assert_eq!(stage(&read, "read")["name"], (2 * BYTES).to_string());
}
