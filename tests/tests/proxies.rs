//! Proxied devices: many on one agent, each with its own identity and driver.

use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::process::Command;

use pinch_tests::{Fleet, Json, Plan, Process, can, has_ended, json, wait_for, wait_until};
use rustix::process::Signal;

const SSHD: &str = "/usr/sbin/sshd";

/// Answers with its own setting, and hangs while a file of that name exists.
const DRIVER: &str = r#"#!/bin/sh
reply() { echo "{\"pinch\": 1, \"return\": $1}"; }
calls=0
while read -r request; do
    case $request in
    *'"describe"'*) reply '{"functions": {"init": {}, "ping": {}, "grains": {}, "pkg_version": {}}}' ;;
    *'"function": "init"'*) serial=${request#*'"serial": "'}; serial=${serial%%'"'*}; reply true ;;
    *'"function": "grains"'*) reply "{\"serial\": \"$serial\"}" ;;
    *'"function": "pkg_version"'*) calls=$((calls + 1)); reply "\"$serial/$calls\"" ;;
    *) while [ -e "@ROOT@/$serial" ]; do sleep 1; done; reply true ;;
    esac
done
"#;

/// Returns the id that it is called under, and its argument.
const MODULE: &str = r#"#!/bin/sh
read -r request
id=${request##*'"id": "'}
case $PINCH_REQUEST in
describe) echo '{"pinch": 1, "return": {"functions": {"ami": {}}}}' ;;
call) echo "{\"pinch\": 1, \"return\": \"${id%%'"'*}/$PINCH_ARG_1\"}" ;;
esac
"#;

fn ids(count: usize) -> Vec<String> {
    (0..count).map(|number| format!("dev{number:03}")).collect()
}

fn control(ids: &[String]) -> String {
    json!({"proxy": {"proxytype": "deltaproxy", "ids": ids}}).to_string()
}

/// An agent `hub` that fronts `ids`, each with the pillar `device`.
fn hub(ids: &[String], device: &str) -> Plan {
    Fleet::plan()
        .file("pillar/top.sls", "base: {hub: [hub], 'dev*': [device]}")
        .file("pillar/hub.sls", &control(ids))
        .file("pillar/device.sls", device)
        .file("srv/_proxy/meter.sh", DRIVER)
        .file("srv/_modules/who.sh", MODULE)
        .agent("hub", json!({"metaproxy": "deltaproxy"}))
}

fn count_matching(fleet: &Fleet, grain: &str) -> usize {
    let ran = fleet.job(&["-G", grain, "grains.get", "id"]);
    serde_json::from_str::<Json>(&ran.out)
        .ok()
        .and_then(|it| Some(it.as_object()?.len()))
        .unwrap_or(0)
}

/// The jobs of `who.ami` that the master has, by jid.
fn runs(fleet: &Fleet) -> serde_json::Map<String, Json> {
    fleet.runner(&["jobs.list_jobs", "search_function=who.ami"]).as_object().unwrap().clone()
}

#[test]
fn of_fifty_devices_a_wrong_and_a_hanging_one_harm_no_other_and_recover() {
    let pillar = |wrong: &str, patience: u32| {
        format!(
            "{{% set id = grains.id %}}\nname: {{{{ id }}}}\n\
             schedule: {{who: {{function: who.ami, days: 1}}}}\n\
             proxy:\n  proxytype: {{{{ 'metre' if id == '{wrong}' else 'meter' }}}}\n  \
             serial: s-{{{{ id }}}}\n  call_timeout: {{{{ {patience} if id == 'dev001' else 120 }}}}\n"
        )
    };
    let ids = ids(50);
    let fleet = hub(&ids, &pillar("dev000", 1)).file("s-dev001", "").start();
    wait_until("the sound devices' grains", || count_matching(&fleet, "serial:s-*") == 48);
    wait_until("every schedule", || runs(&fleet).len() == 50);
    let pings = fleet.job(&["dev*", "test.ping"]).expect(1, &[]).json();
    assert!(pings["dev000"].as_str().unwrap().contains("\"metre\" is not"), "{pings}");
    assert!(pings["dev001"].as_str().unwrap().contains("call_timeout"), "{pings}");
    assert!(ids[2..].iter().all(|id| pings[id] == true), "{pings}");

    fleet.run("pinch-shell", &["dev002", "true"]).expect(255, &["a proxied device has no shell"]);

    let sound = ids[2..].join(",");
    let jobs = [["pkg.version", "x"], ["config.get", "name"], ["grains.get", "serial"]].map(
        |[function, arg]| {
            fleet.spawn("pinch", "master", &["--out=json", "--static", "-L", &sound, function, arg])
        },
    );
    let [versions, names, serials] = jobs.map(|mut job| job.wait().expect(0, &[]).json());
    for id in &ids[2..] {
        let own = (json!(format!("s-{id}/1")), json!(id), json!(format!("s-{id}")));
        assert_eq!((versions[id].clone(), names[id].clone(), serials[id].clone()), own);
    }

    std::fs::remove_file(fleet.path("s-dev001")).unwrap();
    fleet.write("pillar/device.sls", &pillar("none", 120));
    fleet.job(&["dev00[01]", "saltutil.refresh_pillar"]).expect(0, &[]);
    wait_until("both to recover", || count_matching(&fleet, "serial:s-dev00[01]") == 2);
    fleet.job(&["dev00[01]", "test.ping"]).expect(0, &[]);
}

#[test]
fn devices_come_and_go_with_the_pillar_and_never_act_on_their_host() {
    let mut fleet = hub(&ids(1), "proxy: {proxytype: meter, serial: one}").start();
    wait_until("its grains", || count_matching(&fleet, "serial:one") == 1);
    for call in [
        &["cmd.run", "touch @ROOT@/harm"][..],
        &["file.touch", "@ROOT@/harm"],
        &["state.single", "file.managed", "@ROOT@/harm"],
        &["state.single", "cmd.run", "touch @ROOT@/harm"],
        &["status.uptime"],
        &["system.reboot"],
        &["state.single", "system.reboot", "now"],
        &["agent.update"],
        &["--health-check", "touch @ROOT@/harm", "test.true"],
    ] {
        fleet.job(&[&["dev000"], call].concat()).expect(1, &["would act on the host"]);
    }
    assert!(!fleet.path("harm").exists());
    fleet.job(&["dev000", "grains.setval", "rack", "7"]).expect(0, &[]);
    assert_eq!(fleet.job(&["*", "grains.get", "rack"]).json(), json!({"hub": "", "dev000": 7}));
    assert_eq!(fleet.job(&["dev000", "grains.get", "os"]).json()["dev000"], "proxy");

    fleet.write("pillar/device.sls", "proxy: {proxytype: dummy}");
    fleet.write("pillar/hub.sls", &control(&["../out".into(), "dev001".into()]));
    fleet.job(&["hub", "saltutil.refresh_pillar"]).expect(0, &[]);
    fleet.wait_down("dev000");
    wait_until("the new device", || fleet.job(&["dev001", "test.ping"]).code == 0);
    wait_until("the old driver to end", || fleet.agent("hub").tree().len() == 1);
    fleet.wait_log("hub", "\"../out\" cannot be an agent's id");
}

#[test]
fn a_driver_that_hangs_ends_with_its_daemon() {
    let mut fleet = hub(&ids(1), "proxy: {proxytype: stuck, call_timeout: 290}")
        .file(
            "srv/_proxy/stuck.sh",
            "#!/bin/sh\nsleep 600 &\necho $PPID $$ $! >@ROOT@/pids\nwait\n",
        )
        .start();
    let pids = wait_for("the driver to hang", || fleet.lines("pids").pop());
    fleet.agent("hub").end_with(Signal::KILL);
    wait_until("its processes to end", || {
        pids.split(' ').all(|pid| has_ended(pid.parse().unwrap()))
    });
}

#[test]
fn a_driver_can_neither_reboot_nor_update_its_host() {
    if !has_python() {
        return;
    }
    let driver = "def init(opts):\n    pass\ndef ping():\n    return True\n\
        def system_reboot():\n    return __salt__['system.reboot']()\n\
        def agent_update():\n    return __salt__['agent.update']()\n";
    let fleet = hub(&ids(1), "proxy: {proxytype: lazy}").file("srv/_proxy/lazy.py", driver).start();
    wait_until("the driver", || fleet.job(&["dev000", "test.ping"]).code == 0);
    for function in ["system.reboot", "agent.update"] {
        fleet.job(&["dev000", function]).expect(1, &["would act on the agent that fronts"]);
    }
}

#[test]
fn a_token_is_sent_for_devices_only_if_their_host_knows_its_master() {
    let mut fleet = hub(&ids(1), "proxy: {proxytype: dummy}").start();
    fleet.wait_up("dev000");
    fleet.configure_master(json!({"auto_accept": false}));
    fleet.start_master();
    let token = fleet.runner(&["token.create"]);
    fleet.add_agent("hub", json!({"enrol_token": token["token"]}));
    fleet.write("pillar/hub.sls", &control(&ids(2)));
    fleet.wait_up("hub");
    fleet.job(&["hub", "saltutil.refresh_pillar"]).expect(0, &[]);
    fleet.wait_log("hub", "pinch-key -a dev001");

    let trusting = json!({"enrol_token": token["token"], "master_finger": token["master_finger"]});
    fleet.add_agent("hub", trusting);
    fleet.wait_up("dev001");
}

#[test]
fn a_hosts_token_serves_devices_that_are_added_after_it_has_left_the_config() {
    let mut fleet = hub(&ids(1), "proxy: {proxytype: dummy}").start();
    fleet.configure_master(json!({"auto_accept": false}));
    fleet.start_master();
    let token = fleet.runner(&["token.create", "uses=3"]);
    let trusting = json!({"enrol_token": token["token"], "master_finger": token["master_finger"]});
    fleet.add_agent("hub", trusting);
    wait_until("the kept token", || fleet.path("hub/state/pki/proxied_token").exists());
    assert!(!fleet.lines("hub/conf/minion")[0].contains(token["token"].as_str().unwrap()));

    fleet.agent("hub").kill_tree();
    fleet.write("pillar/hub.sls", &control(&ids(2)));
    fleet.start_agent("hub");
    fleet.wait_up("dev001");
}

fn has_python() -> bool {
    can(Command::new("python3").arg("-V").output().is_ok(), "python3")
}

#[test]
fn a_single_proxy_serves_a_python_driver_to_a_python_module() {
    if !has_python() {
        return;
    }
    let driver = "D = {}\ndef init(opts):\n    D.update(opts['proxy'])\ndef ping():\n    return True\n\
        def add(n):\n    D['total'] += n\n    return D['total']\n\
        def shutdown(opts):\n    open('@ROOT@/closed', 'w').write(opts['id'])\n";
    let mut fleet = Fleet::plan()
        .file("srv/_proxy/tally.py", driver)
        .file("srv/_modules/count.py", "def up(n):\n    return __proxy__['tally.add'](n)\n")
        .file("pillar/top.sls", "base: {solo: [solo]}")
        .file("pillar/solo.sls", "proxy: {proxytype: tally, total: 40}")
        .start();
    fleet.configure_agent("box", json!({}));
    std::fs::rename(fleet.path("box/conf/minion"), fleet.path("box/conf/proxy")).unwrap();
    fleet.start_agent_as("box", fleet.command("pinch-agent", "box", &["--proxyid", "solo"]));
    wait_until("the driver", || fleet.job(&["solo", "test.ping"]).code == 0);
    let up = || fleet.job(&["solo", "count.up", "1"]).expect(0, &[]).json()["solo"].take();
    assert_eq!([up(), up()], [41, 42]);
    fleet.agent("box").end_with(Signal::TERM);
    wait_until("the driver's shutdown", || fleet.lines("closed") == ["solo"]);
}

/// An sshd for this user on loopback, with keys of its own in `ssh/`.
fn start_sshd(fleet: &Fleet) -> (Process, u16) {
    let port = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap().local_addr().unwrap().port();
    let config = format!(
        "ListenAddress 127.0.0.1:{port}\nHostKey @ROOT@/ssh/host\nPidFile none\nStrictModes no\n\
         AuthorizedKeysFile @ROOT@/ssh/user.pub\nPasswordAuthentication no\nUsePAM no\n"
    );
    let config = fleet.write("ssh/config", &config);
    for key in ["ssh/host", "ssh/user"] {
        let mut keygen = Command::new("ssh-keygen");
        keygen.args(["-q", "-t", "ed25519", "-N", "", "-f"]).arg(fleet.path(key));
        assert!(keygen.status().unwrap().success());
    }
    // Root's sshd needs this folder, which the system's own service would have made.
    let _ = std::fs::create_dir("/run/sshd");
    let mut sshd = Command::new(SSHD);
    sshd.args(["-D", "-e", "-f"]).arg(config);
    let mut sshd = Process::start(sshd, &fleet.path("ssh/log"));
    wait_until("sshd", || {
        assert!(sshd.is_running(), "{}", sshd.stderr());
        TcpStream::connect((Ipv4Addr::LOCALHOST, port)).is_ok()
    });
    (sshd, port)
}

#[test]
fn the_ssh_driver_runs_commands_and_states_on_the_device() {
    if !can(std::fs::exists(SSHD).unwrap(), "sshd") {
        return;
    }
    let fleet = hub(&[], "").start();
    let (sshd, port) = start_sshd(&fleet);
    let settings = json!({"proxytype": "ssh", "host": "127.0.0.1", "port": port, "identity_file": "@ROOT@/ssh/user"});
    fleet.write("pillar/device.sls", &json!({"proxy": settings}).to_string());
    fleet.write("pillar/hub.sls", &control(&ids(1)));
    fleet.job(&["hub", "saltutil.refresh_pillar"]).expect(0, &[]);
    wait_until("its grains", || count_matching(&fleet, "cpuarch:*") == 2);
    let ask = |args: &[&str]| fleet.job(&[&["dev000"], args].concat()).json()["dev000"].take();

    assert_eq!(ask(&["test.ping"]), true);
    assert_eq!(ask(&["cmd.run", "echo ${SSH_CONNECTION##* }"]), port.to_string());
    let all = ask(&[
        "cmd.run_all",
        "pwd; echo $A >&2; cat; exit 3",
        "cwd=/usr",
        "env={A: \"it's $B\"}",
        "stdin=in",
    ]);
    assert_eq!(
        [&all["stdout"], &all["stderr"], &all["retcode"]],
        [&json!("/usr\nin"), &json!("it's $B"), &json!(3)]
    );
    fleet.job(&["dev000", "cmd.run", "id", "runas=nobody"]).expect(1, &["runas is not supported"]);
    let state =
        ["dev000", "state.single", "cmd.run", "touch @ROOT@/made", "unless=test -e @ROOT@/made"];
    fleet.job(&state).expect(0, &["\"retcode\": 0"]);
    fleet.job(&state).expect(0, &["unless condition is true"]);

    let checked = |check| fleet.job(&["--health-check", check, "dev000", "test.true"]);
    checked("test -n \"$SSH_CONNECTION\"").expect(0, &[]);
    checked("echo port ${SSH_CONNECTION##* } >&2; exit 3").expect(1, &[&format!("3: port {port}")]);

    drop(sshd);
    fleet.job(&["dev000", "test.ping"]).expect(1, &["ssh failed"]);
}

fn all_fire_together(devices: usize, rounds: usize) {
    let pillar = "proxy: {proxytype: meter, serial: one, call_timeout: 120}";
    let (ids, mut fleet) = (ids(devices), hub(&[], pillar).start());
    let alone = fleet.agent("hub").memory("RssAnon");
    fleet.write("pillar/hub.sls", &control(&ids));
    fleet.job(&["hub", "saltutil.refresh_pillar"]).expect(0, &[]);
    wait_until("every device", || count_matching(&fleet, "serial:one") == devices);

    // Each round is one time of day, the same for every device. A plan that some device gets too
    // late for is replaced by a later one; its runs tell which plan they belong to.
    let seconds = || std::time::UNIX_EPOCH.elapsed().unwrap().as_secs() as usize;
    let mut lead = 2 + devices / 7;
    let plan = wait_for("a plan that is in time", || {
        let first = seconds() + lead;
        let job = |round| {
            let at = first + round * (1 + devices / 100);
            let when = format!("{:02}:{:02}:{:02}", at / 3600 % 24, at / 60 % 60, at % 60);
            let job =
                json!({"function": "who.ami", "args": [first], "when": when, "timezone": "UTC0"});
            (format!("round{round}"), job)
        };
        let schedule = Json::Object((0..rounds).map(job).collect());
        fleet.write("pillar/device.sls", &format!("{pillar}\nschedule: {schedule}"));
        fleet.job(&["dev*", "saltutil.refresh_pillar"]).expect(0, &[]);
        lead *= 2;
        (seconds() < first).then(|| format!("/{first}"))
    });

    let (mut since, mut returned) = (json!(0), Vec::new());
    while returned.len() < devices * rounds {
        wait_for("more returns", || {
            let read = fleet.runner(&[
                "event.read",
                "salt/job/*/ret/*",
                &format!("since={since}"),
                "timeout=1",
            ]);
            since = read["position"].clone();
            let all = read["events"].as_array().unwrap().iter().map(|event| event["data"].clone());
            let new: Vec<_> = all
                .filter(|data| data["return"].as_str().is_some_and(|it| it.ends_with(&plan)))
                .collect();
            (!new.is_empty()).then(|| returned.extend(new))
        });
    }
    for id in &ids {
        let own = returned
            .iter()
            .filter(|data| data["id"] == *id && data["return"] == format!("{id}{plan}"));
        assert_eq!(own.count(), rounds, "{id}");
    }
    let grown = fleet.agent("hub").memory("RssAnon").saturating_sub(alone);
    println!("the daemon takes {} KiB for each device", grown / 1024 / devices as u64);
}

#[test]
fn twelve_devices_fire_a_scheduled_module_together_three_times() {
    all_fire_together(12, 3);
}

#[test]
#[ignore = "takes minutes"]
fn two_hundred_and_ten_devices_fire_a_scheduled_module_together_twenty_times() {
    all_fire_together(210, 20);
}
