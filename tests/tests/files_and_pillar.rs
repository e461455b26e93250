//! Files, pillar and the mine, through a real master.

mod sites;

use std::fs;

use pinch_tests::{Fleet, Work, json, wait_until};

const LARGE_BYTES: u64 = 20_000_000;

/// Writes a file that does not compress.
fn write_large(fleet: &Fleet, name: &str) -> Vec<u8> {
    let mut bytes = vec![0; LARGE_BYTES as usize];
    fastrand::Rng::with_seed(1).fill(&mut bytes);
    fs::write(fleet.path(name), &bytes).unwrap();
    bytes
}

#[test]
fn an_agent_gets_its_own_pillar_whatever_its_grains_claim() {
    let fleet = Fleet::plan()
        .agent("honest", json!({}))
        .agent("liar", json!({"grains": {"id": "honest"}}))
        .file("pillar/top.sls", "base: {'*': ['hosts.{{ grains.id }}'], honest: [extra]}")
        .file("pillar/hosts/honest.sls", "secret: one")
        .file("pillar/hosts/liar.sls", "secret: two")
        .file("pillar/extra.sls", "extra: true")
        .start();
    let pillars = fleet.job(&["*", "pillar.items", "unmask=True"]).expect(0, &[]).json();
    assert_eq!(
        pillars,
        json!({"honest": {"secret": "one", "extra": true}, "liar": {"secret": "two"}})
    );
    assert_eq!(fleet.job(&["-I", "secret:two", "test.ping"]).json(), json!({"liar": true}));
    fleet.job(&["liar", "mine.get", "secret:o*", "x", "tgt_type=pillar"]).expect(1, &["by pillar"]);
}

#[test]
fn a_grain_adds_nothing_to_a_pillar_file_or_its_top_file() {
    let motd = "Room 4: east\nAsk at the desk";
    let fleet = Fleet::plan()
        .agent("honest", json!({"grains": {"site": "lobby", "role": "common", "motd": motd}}))
        .agent(
            "file",
            json!({"grains": {"site": "x\ninclude: [vault]", "role": "common", "motd": ""}}),
        )
        .agent("top", json!({"grains": {"site": "x", "role": "common, vault", "motd": ""}}))
        .file("pillar/top.sls", "base: {'*': [{{ grains.role }}], vault: [vault]}")
        .file(
            "pillar/common.sls",
            "site: {{ grains.site }}\nmotd: |-\n  {{ grains.motd | indent(2) }}",
        )
        .file("pillar/vault.sls", "password: telltale")
        .start();
    let pillars = fleet.job(&["*", "pillar.items", "unmask=True"]).json();
    assert_eq!(pillars["honest"], json!({"site": "lobby", "motd": motd}));
    assert!(pillars["file"]["_errors"].is_array() && pillars["top"]["_errors"].is_array());
    assert!(!pillars.to_string().contains("telltale"), "{pillars}");
}

#[test]
fn a_broken_pillar_stops_states_and_the_masters_log_says_where() {
    let fleet = Fleet::plan()
        .agents(&["a"])
        .file("pillar/top.sls", "base: {'*': [wifi]}")
        .file("pillar/wifi.sls", "psk: {{ telltale }}")
        .file("srv/main.sls", "@ROOT@/made: file.touch")
        .start();
    let ran = fleet.job(&["a", "state.apply", "main"]).expect(1, &["Rendering SLS 'wifi' failed"]);
    assert!(!ran.out.contains("telltale") && !fleet.path("made").exists());
    fleet.wait_log("master", "wifi.sls:1");
}

#[test]
fn a_highstate_follows_the_masters_tree_and_goes_on_without_it() {
    let state = "@ROOT@/motd: {file.managed: [source: 'salt://motd', template: jinja]}";
    let fleet = Fleet::plan()
        .master(json!({"nodegroups": {"kiosks": "L@a"}}))
        .agent("a", json!({"minion_pillar_cache": true}))
        .file("pillar/top.sls", "base: {'*': [site]}")
        .file("pillar/site.sls", "site: lobby")
        .file("srv/top.sls", "base: {N@kiosks: [main]}")
        .file("srv/main.sls", state)
        .file("srv/motd", "old {{ pillar.site }}")
        .relayed()
        .start();
    fleet.job(&["a", "state.apply"]).expect(0, &[]);
    assert_eq!(fleet.lines("motd"), ["old lobby"]);

    fleet.write("srv/motd", "new {{ pillar.site }}");
    fleet.job(&["a", "state.apply"]).expect(0, &[]);
    assert_eq!(fleet.lines("motd"), ["new lobby"]);

    let before = fleet.relay().down();
    fleet.job(&["a", "state.apply"]).expect(0, &[]);
    assert!(fleet.relay().down() - before < 1000, "an unchanged tree was sent again");

    fleet.relay().block(true);
    fleet.wait_down("a");
    fs::remove_file(fleet.path("motd")).unwrap();
    fleet.call("a", &["state.apply"]).expect(0, &[]);
    assert_eq!(fleet.lines("motd"), ["new lobby"]);
}

#[test]
fn a_state_run_waits_out_an_outage_for_what_it_lacks_and_then_gives_up_once() {
    let plan = Fleet::plan().agents(&["patient"]).agent("hasty", json!({"state_outage_wait": 1}));
    let fleet = plan.relayed().start();
    let (contents, work) = (write_large(&fleet, "srv/large"), Work::gated(&fleet));
    let step =
        |n| format!("@ROOT@/{{{{ grains.id }}}}-{n}: {{file.managed: [source: 'salt://large']}}\n");
    let steps: String = (0..3).map(step).collect();
    fleet.write("srv/main.sls", &format!("{}: cmd.run\n{steps}", work.command));
    let [mut patient, mut hasty] =
        ["patient", "hasty"].map(|id| fleet.spawn("pinch-call", id, &["state.apply", "main"]));
    work.wait_started(2);
    fleet.relay().block(true);
    work.release();

    let ran = hasty.wait().expect(1, &["out of reach"]);
    assert_eq!(ran.err.matches("waiting up to").count(), 1, "{}", ran.err);
    // A request that is no state run's gives up sooner than a modem dials.
    fleet.call("patient", &["cp.list_master"]).expect(1, &["out of reach"]);
    fleet.relay().block(false);
    patient.wait().expect(0, &["waiting up to 300 s"]);
    assert!(fs::read(fleet.path("patient-2")).unwrap() == contents);
}

#[test]
fn at_boot_a_run_starts_at_once_from_its_cache_or_else_waits_for_the_link() {
    let config = |is_cached| json!({"minion_pillar_cache": is_cached, "startup_states": "sls", "sls_list": ["main"]});
    let plan = Fleet::plan().agent("cached", config(true)).agent("bare", config(false));
    let mut fleet =
        plan.file("srv/main.sls", "echo >> @ROOT@/$AGENT.runs: cmd.run").relayed().start();
    for id in ["cached", "bare"] {
        wait_until("the first run", || !fleet.lines(&format!("{id}.runs")).is_empty());
        fleet.job(&[id, "state.single", "test.nop", "wait", "queue=True"]).expect(0, &[]);
        fleet.kill_agent(id);
    }
    fleet.relay().block(true);
    let mut alone = fleet.spawn("pinch-call", "bare", &["state.apply", "main"]);
    fleet.start_agent("cached");
    wait_until("the run from the cache", || fleet.lines("cached.runs").len() == 2);
    wait_until("the run with no daemon to wait", || alone.stderr().contains("waiting up to"));
    fleet.relay().block(false);
    alone.wait().expect(0, &[]);
}

#[test]
fn a_cached_file_that_has_gone_bad_is_fetched_again_and_not_installed() {
    let sls = "@ROOT@/image: {file.managed: [source: 'salt://image']}";
    let fleet = Fleet::plan().agents(&["a"]).file("srv/main.sls", sls).start();
    let mut contents = write_large(&fleet, "srv/image");
    let cached = fleet.job(&["a", "cp.cache_file", "salt://image"]).json();
    contents[8192] ^= 1;
    fs::write(cached["a"].as_str().unwrap(), &contents).unwrap();
    contents[8192] ^= 1;
    fleet.job(&["a", "state.apply", "main"]).expect(0, &[]);
    assert!(fs::read(fleet.path("image")).unwrap() == contents);
    fleet.wait_log("a", "is damaged");
}

#[test]
fn a_transfer_cut_near_its_end_goes_on_from_there() {
    let fleet = Fleet::plan().master(json!({"file_recv": true})).agents(&["a"]).relayed().start();
    let (contents, relay) = (write_large(&fleet, "srv/image"), fleet.relay());
    let check = |copy: &str, sent: u64, cuts: u64| {
        assert!(fs::read(fleet.path(copy)).unwrap() == contents, "{copy} differs");
        assert!(sent < LARGE_BYTES / 100 * 105, "{sent} bytes were sent for {copy}");
        assert_eq!(relay.cuts(), cuts);
    };

    relay.cut_after_down(LARGE_BYTES / 10 * 9);
    fleet.job(&["a", "cp.get_file", "salt://image", "@ROOT@/fetched"]).expect(0, &[]);
    check("fetched", relay.down(), 1);

    let before = relay.down();
    relay.cut_after_down(LARGE_BYTES / 10 * 9);
    fleet.run("pinch-cp", &["a", "@ROOT@/srv/image", "@ROOT@/copied"]).expect(0, &[]);
    check("copied", relay.down() - before, 2);

    let before = relay.up();
    relay.cut_after_up(LARGE_BYTES / 10 * 9);
    fleet.job(&["a", "cp.push", "@ROOT@/copied", "upload_path=/image"]).expect(0, &[]);
    check("master/state/cache/minions/a/files/image", relay.up() - before, 3);
}

#[test]
fn the_files_of_a_folder_that_match_are_pushed() {
    let plan = Fleet::plan().master(json!({"file_recv": true})).agents(&["a"]);
    let fleet = plan.file("logs/old/a.log", "one").file("logs/b.txt", "two").start();
    let push =
        |glob| fleet.job(&["a", "cp.push_dir", "@ROOT@/logs", glob, "upload_path=/up"]).json();
    assert_eq!([push("glob=*.log"), push("glob=*.gz")], [json!({"a": true}), json!({"a": false})]);
    let pushed = fleet.path("master/state/cache/minions/a/files/up");
    assert_eq!(std::fs::read_to_string(pushed.join("old/a.log")).unwrap(), "one");
    assert!(!pushed.join("b.txt").exists());
}

#[test]
fn the_master_serves_nothing_outside_its_roots_and_takes_no_file_unasked() {
    let fleet = Fleet::plan().agents(&["a"]).file("pillar/secret", "hunter2").start();
    std::os::unix::fs::symlink("../pillar/secret", fleet.path("srv/link")).unwrap();
    fleet.job(&["a", "cp.get_file_str", "salt://../pillar/secret"]).expect(1, &["outside"]);
    assert_eq!(fleet.job(&["a", "cp.get_file_str", "salt://link"]).json(), json!({"a": false}));
    fleet.job(&["a", "cp.push", "@ROOT@/pillar/secret"]).expect(1, &["file_recv"]);
}

#[test]
fn roots_on_the_command_line_warn_unless_they_are_used() {
    let fleet =
        Fleet::plan().agents(&["pi"]).file("srv/a", "master's").file("own/a", "own").start();
    let words =
        ["--file-root", "@ROOT@/own", "--pillar-root", "@ROOT@/own", "cp.get_file_str", "salt://a"];
    let call = |words: &[&str]| fleet.spawn("pinch-call", "pi", words).wait();
    call(&words)
        .expect(0, &["--file-root needs --local", "--pillar-root needs --local", "  master's"]);
    let local = call(&[&["--local"], &words[..]].concat()).expect(0, &["  own"]);
    assert!(!local.err.contains("--local"), "{local}");
}

#[test]
fn one_agent_reads_what_another_left_in_the_mine() {
    let fleet = Fleet::of(&["a", "b"]);
    fleet.job(&["a", "mine.send", "word", "hello", "mine_function=test.echo"]).expect(0, &[]);
    let read = || fleet.job(&["b", "mine.get", "*", "word"]).expect(0, &[]).json();
    assert_eq!(read(), json!({"b": {"a": "hello"}}));
    fleet.job(&["a", "mine.flush"]).expect(0, &[]);
    assert_eq!(read(), json!({"b": {}}));
}

#[test]
fn a_pillar_of_three_megabytes_is_served_and_cached() {
    let host = |n| (format!("h{n}"), json!({"ip": "10.0.0.1", "on": [1, 2, 3], "site": n}));
    let hosts = json!({"hosts": (0..60_000).map(host).collect::<serde_json::Map<_, _>>()});
    assert!(hosts.to_string().len() > 3_000_000);
    let fleet = Fleet::plan()
        .agent("a", json!({"minion_pillar_cache": true}))
        .file("pillar/top.sls", "base: {'*': [hosts]}")
        .file("pillar/hosts.sls", &format!("#!json\n{hosts}"))
        .relayed()
        .start();
    let read = || fleet.job(&["a", "pillar.get", "hosts:h59999:site", "unmask=True"]).json();
    assert_eq!(read(), json!({"a": 59_999}));
    let before = fleet.relay().down();
    assert_eq!(read(), json!({"a": 59_999}));
    assert!(fleet.relay().down() - before < 1000, "the cached pillar was not used");
}

#[test]
fn an_environment_costs_only_the_devices_that_use_it() {
    let roots = json!({
        "base": ["@ROOT@/srv"], "large": ["@ROOT@/large"], "broken": ["@ROOT@/broken"],
        "__env__": ["@ROOT@/envs/__env__"],
    });
    let mut plan = Fleet::plan()
        .master(
            json!({"file_roots": roots, "pillar_roots": {"__env__": ["@ROOT@/pillar/__env__"]}}),
        )
        .agents(&["a"])
        .file("srv/top.sls", "base: {'*': [main]}")
        .file("srv/main.sls", "fine: test.nop")
        .file(&format!("broken/{}file", "a/".repeat(70)), "")
        .file("envs/qa/motd", "for qa")
        .file("pillar/qa/top.sls", "{{ saltenv }}: {'*': [site]}")
        .file("pillar/qa/site.sls", "site: qa")
        .file("pillar/base/top.sls", "{{ saltenv }}: {'*': [site]}")
        .file("pillar/base/site.sls", "site: base")
        .relayed();
    for n in 0..500 {
        plan = plan.file(&format!("large/{n}"), &n.to_string());
    }
    let fleet = plan.start();
    let before = fleet.relay().down();
    fleet.job(&["a", "state.apply"]).expect(0, &["fine"]);
    assert!(fleet.relay().down() - before < 5000, "the large environment was listed");

    let read = |url| fleet.job(&["a", "cp.get_file_str", url]);
    assert_eq!(read("salt://499?saltenv=large").json(), json!({"a": "499"}));
    assert_eq!(read("salt://motd?saltenv=qa").json(), json!({"a": "for qa"}));
    assert_eq!(read("salt://main.sls?saltenv=../srv").json(), json!({"a": false}));
    read("salt://x?saltenv=broken").expect(1, &["folders deep"]);
    fleet.job(&["a", "state.apply"]).expect(0, &["fine"]);

    let pillar = |env| fleet.job(&["a", "pillar.items", "unmask=True", env]).json();
    assert_eq!(pillar("pillarenv=qa"), json!({"a": {"site": "qa"}}));
    assert_eq!(pillar("pillarenv=None"), json!({"a": {"site": "base"}}));
}

#[test]
fn every_kind_of_file_reads_alike_however_windows_saved_it() {
    let files = [
        ("srv/top.sls", "base:\n  '*': [app]\n"),
        (
            "srv/app.sls",
            "#!jinja|yaml\n{% import_yaml 'map.yaml' as map %}\nsay:\n  event.send:\n    - name: said\n    - data: {words: {{ map.word }} {{ pillar.word }} {{ grains.word }}}\n",
        ),
        ("srv/map.yaml", "word: één\n"),
        (
            "srv/react.sls",
            "#!jinja|yaml\nnote:\n  local.cmd.run:\n    - tgt: a\n    - arg: ['echo $W >> $FLEET/said']\n    - kwarg: {env: {W: '{{ data.data.words }}'}}\n",
        ),
        ("pillar/top.sls", "base:\n  '*': [words]\n"),
        ("pillar/words.sls", "word: twee\n"),
        ("a/conf/grains", "word: drie\n"),
    ];
    let encodings: [fn(&str) -> Vec<u8>; 2] =
        [|text| text.into(), |text| text.encode_utf16().flat_map(u16::to_le_bytes).collect()];
    for encode in encodings {
        let reactor = json!({"reactor": [{"said": ["salt://react.sls"]}]});
        let mut fleet = Fleet::plan().master(reactor).start();
        for (name, text) in files {
            let saved = encode(&format!("\u{feff}{}", text.replace('\n', "\r\n")));
            std::fs::write(fleet.write(name, ""), saved).unwrap();
        }
        fleet.add_agent("a", json!({}));
        fleet.wait_up("a");
        fleet.job(&["a", "state.apply"]).expect(0, &[]);
        pinch_tests::wait_until("the reaction", || fleet.lines("said") == ["één twee drie"]);

        std::fs::write(fleet.path("srv/map.yaml"), b"#\nword: \xe9\xe9n\n").unwrap();
        fleet.job(&["a", "state.apply"]).expect(1, &["map.yaml is not UTF-8 text at line 2"]);
    }
}
