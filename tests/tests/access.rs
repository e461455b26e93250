//! Access on real processes: local users, PAM, agents that publish, a device's own limits, and purging.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::Command;

use pinch_tests::api::Site;
use pinch_tests::{
    Fleet, Json, Process, Work, binary, can, has_namespaces, json, wait_for, wait_until,
};

const REFUSED: &str = "Authorization error occurred";
const LEFT_OUT: &str = "is not available";

/// Starts one of the commands as `nobody`, who claims to be root under sudo.
fn as_nobody(fleet: &Fleet, program: &str, args: &[&str]) -> Process {
    // The build's folder may be closed to others.
    let copy = fleet.path(program);
    if !copy.exists() {
        fs::hard_link(binary(program), &copy)
            .or_else(|_| fs::copy(binary(program), &copy).map(drop))
            .unwrap();
    }
    let mut command = Command::new(copy);
    command.arg("-c").arg(fleet.path("master/conf")).args(args).uid(65534).gid(65534);
    command.env("SUDO_USER", "root").current_dir("/");
    Process::start(command, &fleet.scratch_path(program))
}

#[test]
fn a_local_user_has_the_grants_of_the_sockets_credentials() {
    if !rustix::process::geteuid().is_root() {
        return eprintln!("skipped: this test needs root, to act as another user");
    }
    let orchestration = "ok:\n  salt.function: [name: test.ping, tgt: web1]\nother:\n  salt.function: [name: test.ping, tgt: db1]\n\
                         nor:\n  salt.runner: [name: salt.cmd, arg: [cmd.run, id]]";
    let fleet = Fleet::plan().agents(&["web1", "db1"]).file("srv/both.sls", orchestration).start();
    fs::set_permissions(fleet.root(), fs::Permissions::from_mode(0o755)).unwrap();
    let run = |program, args: &[&str]| as_nobody(&fleet, program, args).wait();
    let grant = |grants: Json| {
        fleet.configure_master(json!({"publisher_acl": grants}));
        fleet.runner(&["master.reload"]);
    };
    run("pinch", &["web1", "test.ping"]).expect(1, &["permission denied"]);

    grant(json!({"nobod*": [{"web*": ["role:viewer", "cmd.run"]}, {"@state": ["orchestrate$"]}]}));
    run("pinch", &["web1", "cmd.run", "echo hi"]).expect(0, &["hi"]);
    run("pinch", &["*", "test.ping"]).expect(1, &[REFUSED]);
    run("pinch-key", &["-y", "-d", "web1"]).expect(1, &[REFUSED]);
    assert_eq!(run("pinch-run", &["--out=json", "manage.up"]).json(), json!(["web1"]));
    let ran = run("pinch-run", &["state.orchestrate", "both"]);
    assert_eq!(
        (ran.out.matches(REFUSED).count(), ran.out.matches("Result: True").count()),
        (2, 1),
        "{ran}"
    );
    for entry in fs::read_dir(fleet.path("master/state"))
        .unwrap()
        .flatten()
        .filter(|it| it.file_name() != "run")
    {
        assert_eq!(entry.metadata().unwrap().permissions().mode() & 0o077, 0, "{entry:?}");
    }

    let jid = fleet.submit(&["*", "cmd.run", "echo from-$AGENT"]);
    let watched = run("pinch-run", &["rollout.attach", &jid]).expect(0, &["from-web1"]);
    assert!(!watched.to_string().contains("db1"), "{watched}");

    let mut listener = as_nobody(&fleet, "pinch-run", &["state.event", "salt/job/*", "since=0"]);
    wait_until("events", || listener.stdout().contains("from-web1"));
    grant(json!({"nobody": ["test.ping"]}));
    assert!(!listener.wait().expect(1, &["has lost a grant"]).out.contains("db1"));
    run("pinch-key", &["-L"]).expect(1, &[REFUSED]);
    let rows = fleet.runner(&["audit.search", "outcome=refused", "action=job"]);
    assert_eq!((&rows[0]["user"], &rows[0]["via"]), (&json!("nobody"), &json!("local")));
}

#[test]
fn status_and_history_show_a_reader_only_their_devices_and_jobs() {
    if !rustix::process::geteuid().is_root() {
        return eprintln!("skipped: this test needs root, to act as another user");
    }
    let config = |mine| {
        let grants =
            json!({"nobody": [{"N@mine": ["test.echo"]}, {"@fleet": ["status", "history"]}]});
        json!({"nodegroups": {"mine": mine}, "publisher_acl": grants})
    };
    let fleet = Fleet::plan().agents(&["web1", "db1"]).master(config("web1")).start();
    fs::set_permissions(fleet.root(), fs::Permissions::from_mode(0o755)).unwrap();
    fleet.job(&["*", "state.single", "test.fail_without_changes", "secret"]).expect(1, &[]);
    fleet.job(&["*", "test.echo", "hi"]).expect(0, &[]);
    let run =
        |args: &[&str]| as_nobody(&fleet, "pinch-run", &[args, &["--out=json"]].concat()).wait();
    let ids = |rows: Json| Vec::from_iter(rows.as_object().unwrap().keys().cloned());

    let status = run(&["fleet.status"]).expect(0, &["failed"]);
    assert!(ids(status.json()) == ["web1"] && !status.out.contains("secret"), "{status}");
    let history = run(&["fleet.history", "web1"]).expect(0, &["test.echo"]);
    assert!(!history.out.contains("secret"), "{history}");
    run(&["fleet.history", "db1"]).expect(1, &["there is no device"]);
    fleet.configure_master(config("db1"));
    assert_eq!(ids(run(&["fleet.status"]).json()), ["db1"]);
}

#[test]
fn pam_checks_passwords_and_accounts_and_gives_groups() {
    let load = Command::new("python3")
        .args(["-c", "import ctypes; ctypes.CDLL('libpam.so.0')"])
        .env("PATH", "/usr/bin:/bin")
        .output();
    if !has_namespaces() || !can(load.is_ok_and(|it| it.status.success()), "python3 and libpam") {
        return;
    }
    // The password is `open`. The account `old` has expired, `shut` is locked, and `bare` has no password.
    let hash = "$6$pinchsalt$WU.M5PDS1Qk3zhb/vY1yIX5t8uV9r0/oMs/jKntI0KJeSJsx0a5mGiiYHugaHbB/QUkj4dl.zxBeh59tuFTVx0";
    let passwd = ["root", "ann", "old", "shut", "bare"]
        .iter()
        .enumerate()
        .map(|(uid, name)| format!("{name}:x:{uid}:{uid}::/:/bin/sh\n"));
    let plan = Fleet::plan()
        .file("etc/passwd", &passwd.collect::<String>())
        .file("etc/group", "root:x:0:\nann:x:1:\nops:x:9:ann\n")
        .file("etc/shadow", &format!("ann:{hash}:19000:0::7:::\nold:{hash}:19000:0::7::1:\nshut:!{hash}:19000:0::7:::\nbare::19000:0::7:::\n"))
        .file("etc/pam.d/pinch", "auth required pam_unix.so nodelay nullok\naccount required pam_unix.so\n");
    let config =
        json!({"auth.pam.service": "pinch", "external_auth": {"pam": {"ops%": ["test.ping"]}}});
    let mut site = Site::start(plan, json!({}), config);
    let mounts = "for it in passwd group shadow pam.d; do mount --bind @ROOT@/etc/$it /etc/$it || exit; done";
    site.fleet.start_master_as(site.fleet.in_namespace("pinch-master", "master", mounts));
    let log_in = |name: &str, password: &str| {
        site.ask(
            "",
            "POST",
            "/login",
            json!({"eauth": "pam", "username": name, "password": password}),
        )
    };
    assert_eq!(log_in("ann", "open").json(200)["return"][0]["perms"], json!(["test.ping"]));
    for (name, password) in
        [("ann", "opem"), ("old", "open"), ("shut", "open"), ("bare", "x"), ("no one", "open")]
    {
        assert_eq!(log_in(name, password).status, 401, "{name}");
    }
    let log = site.fleet.log("master");
    assert!(!log.contains("cannot ask PAM") && !log.contains("opem"), "{log}");
}

#[test]
fn agents_publish_what_peer_allows_and_nothing_twice() {
    let config = json!({
        "peer": {"web": ["test.arg", "publish.*", {"db*": ["cmd.run"]}]},
        "peer_run": {"web1$": ["test.arg$"]},
    });
    let fleet = Fleet::plan().agents(&["web1", "db1"]).master(config).relayed().start();
    let publish = |id, words: &[&str]| {
        fleet.job(&[&[id], words, &["timeout=100"]].concat()).json()[id].clone()
    };
    let full = publish("web1", &["publish.full_data", "db1", "test.arg", "[a, n=1]"]);
    assert_eq!(full["db1"]["ret"], json!({"args": ["a"], "kwargs": {"n": 1}}));
    assert_eq!(publish("web1", &["publish.runner", "test.arg", "hi"])["args"], json!(["hi"]));
    for (id, words) in [
        ("web1", &["publish.publish", "*", "cmd.run", "id"][..]),
        ("web1", &["publish.publish", "db1", "publish.publish"]),
        ("web1", &["publish.publish", "a:b*", "test.arg", "tgt_type=pillar"]),
        ("web1", &["publish.publish", "db1", "saltutil.find_job", "1"]),
        ("web1", &["publish.runner", "manage.up"]),
        ("db1", &["publish.publish", "web1", "test.arg"]),
    ] {
        assert_eq!(publish(id, words), json!({}), "{words:?}");
    }
    assert_eq!(fleet.runner(&["audit.search", "outcome=refused"]).as_array().unwrap().len(), 6);

    let work = Work::gated(&fleet);
    let jid =
        fleet.submit(&["web1", "publish.publish", "db1", "cmd.run", &work.command, "timeout=100"]);
    work.wait_started(1);
    fleet.relay().cut();
    work.release();
    assert_eq!(fleet.wait_return(&jid, "web1"), json!({"db1": "done"}));
    assert_eq!(work.started(), ["db1"]);
}

#[test]
fn a_disabled_module_runs_by_no_way_and_a_whitelist_binds_what_users_name() {
    let ways = [
        ("template", "{{ salt['cmd.run']('touch @ROOT@/ran') }}"),
        ("module", "x:\n  module.run:\n    - cmd.run: [touch @ROOT@/ran]"),
        ("slot", "x:\n  test.nop:\n    - name: __slot__:salt:cmd.run('touch @ROOT@/ran')"),
        ("state", "touch @ROOT@/ran: cmd.run"),
    ];
    let plan = ways
        .iter()
        .fold(Fleet::plan(), |plan, (name, text)| plan.file(&format!("srv/{name}.sls"), text));
    let fleet = plan
        .agent("off", json!({"disable_modules": ["cmdmod", "saltutil", "test.echo"]}))
        .agent("only", json!({"whitelist_modules": ["state", "mine", "sys"]}))
        .start();
    for id in ["off", "only"] {
        for words in [
            &["cmd.run", "touch @ROOT@/ran"][..],
            &["test.echo", "x"],
            &["mine.send", "cmd.run", "touch @ROOT@/ran"],
            &["state.apply", "template"],
            &["state.apply", "module"],
            &["state.apply", "slot"],
        ] {
            fleet.pinch(&[&[id], words].concat()).expect(1, &[LEFT_OUT]);
        }
        fleet
            .pinch(&["--health-check", "touch @ROOT@/ran", id, "sys.list_modules"])
            .expect(1, &[LEFT_OUT]);
        assert!(
            !fleet.job(&[id, "sys.list_modules"]).expect(0, &["state"]).out.contains("\"cmd\"")
        );
    }
    fleet.pinch(&["off", "state.apply", "state"]).expect(1, &[LEFT_OUT]);
    for id in ["off", "only"] {
        assert!(
            fleet
                .run("pinch-shell", &[id, "--", "touch", "@ROOT@/ran"])
                .err
                .contains("leaves this out")
        );
    }
    assert!(!fleet.path("ran").exists());
    fleet.pinch(&["only", "state.apply", "state"]).expect(0, &[]);
    assert!(fleet.path("ran").exists());
}

#[test]
fn a_blackout_begins_and_ends_with_the_pillar_and_outlasts_a_restart() {
    let dark = "minion_blackout: true\nminion_blackout_whitelist: [test.echo]";
    let mut fleet = Fleet::plan()
        .agents(&["pi"])
        .agent("shut", json!({"grains": {"minion_blackout": true}}))
        .file("pillar/top.sls", "base: {pi: [all]}")
        .file("pillar/all.sls", "a: 1")
        .start();
    let refresh = |fleet: &Fleet, pillar| {
        fleet.write("pillar/all.sls", pillar);
        fleet.pinch(&["pi", "saltutil.refresh_pillar"]).expect(0, &[]);
    };
    fleet.pinch(&["shut", "test.ping"]).expect(1, &["Minion in blackout mode"]);
    refresh(&fleet, dark);
    assert!(fleet.run("pinch-shell", &["pi", "--", "true"]).err.contains("blackout"));
    fleet.write("pillar/all.sls", "{{ broken");
    for _ in 0..2 {
        for words in [
            &["pi", "test.ping"][..],
            &["pi", "cmd.run", "id"],
            &["--health-check", "id", "pi", "test.echo", "x"],
        ] {
            fleet.pinch(words).expect(1, &["Minion in blackout mode"]);
        }
        fleet.pinch(&["pi", "test.echo", "x"]).expect(0, &[]);
        fleet.call("pi", &["test.ping"]).expect(0, &[]);
        fleet.kill_agent("pi");
        fleet.start_agent("pi");
        fleet.wait_up("pi");
    }
    refresh(&fleet, "minion_blackout: false");
    wait_until("the blackout's end", || fleet.pinch(&["pi", "test.ping"]).code == 0);
}

#[test]
fn a_purged_job_leaves_no_byte_in_the_masters_folder() {
    let fleet = Fleet::of(&["pi"]);
    let holders = || {
        let found =
            Command::new("grep").args(["-rl", "k3y-Zq9"]).arg(fleet.path("master")).output();
        String::from_utf8(found.unwrap().stdout).unwrap()
    };
    let jids = [
        &["cmd.run", "echo k3y-Zq9"][..],
        &["event.send", "note", "{word: k3y-Zq9}"],
        &["state.single", "cmd.run", "echo k3y-Zq9; false"],
    ]
    .map(|words| fleet.submit(&[&["pi"], words].concat()));
    for jid in &jids {
        fleet.wait_outcomes(jid);
    }
    wait_for("the event", || {
        fleet.runner(&["event.read", "note", "since=0"])["events"].get(0).cloned()
    });
    for words in [&["jobs.list_jobs"][..], &["fleet.status"], &["fleet.history", "pi"]] {
        assert!(fleet.runner(words).to_string().contains("k3y-Zq9"), "{words:?}");
    }
    assert_ne!(holders(), "");
    for jid in &jids {
        fleet.runner(&["jobs.purge", jid]);
        fleet.run("pinch-run", &["jobs.lookup_jid", jid]).expect(1, &["not in the job cache"]);
        assert_eq!(fleet.runner(&["audit.search", &format!("jid={jid}")])[0]["ids"], json!(["pi"]));
    }
    assert_eq!(holders(), "");
    let lines = fleet.run("pinch-run", &["audit.export", "function=jobs.purge"]).expect(0, &[]).out;
    assert_eq!(lines.lines().filter(|line| serde_json::from_str::<Json>(line).is_ok()).count(), 3);
}
