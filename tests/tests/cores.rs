//! A master whose agents are served by several threads, and one that a whole fleet returns to at once.

use std::io::Read;
use std::net::TcpStream;

use pinch_tests::swarm::{self, Kind};
use pinch_tests::{Fleet, Json, PATIENCE, Work, json, reserve_port, wait_until};

const IDS: [&str; 3] = ["a", "b", "c"];
/// `HANDSHAKES` and `CONNECTIONS_FOR_A_THREAD` of the master's limits.
const HANDSHAKES: usize = 1024;
const CONNECTIONS_FOR_A_THREAD: u32 = 512;

fn gateway_threads(fleet: &mut Fleet) -> usize {
    let tasks = std::fs::read_dir(format!("/proc/{}/task", fleet.master().pid())).unwrap();
    let names =
        tasks.filter_map(|task| std::fs::read_to_string(task.ok()?.path().join("comm")).ok());
    names.filter(|name| name.starts_with("pinch-gate")).count()
}

fn on_each(value: impl Fn(&str) -> Json) -> Json {
    Json::Object(IDS.iter().map(|id| (id.to_string(), value(id))).collect())
}

fn up(fleet: &Fleet) -> u32 {
    fleet.runner(&["manage.up", "bee-*"]).as_array().unwrap().len() as u32
}

#[test]
fn jobs_files_pillar_and_keys_work_on_every_thread() {
    let (port, _reserved) = reserve_port();
    let api = json!({"host": "127.0.0.1", "port": port, "disable_ssl": true});
    let text: String = std::iter::repeat_with(fastrand::alphanumeric).take(1 << 20).collect();
    let mut fleet = Fleet::plan()
        .master(json!({"gateway_threads": 3, "rest_cherrypy": api}))
        .file("srv/bulk", &text)
        .file("pillar/top.sls", "base: {'*': [me]}")
        .file(
            "pillar/me.sls",
            "me: {{ grains.id }}-{{ salt.saltutil.runner('fileserver.envs')[0] }}",
        )
        .agents(&["a", "b"])
        .agent("c", json!({"master": format!("ws://127.0.0.1:{port}")}))
        .start();
    assert_eq!(gateway_threads(&mut fleet), 3);

    let pillars = fleet.job(&["*", "pillar.item", "me", "unmask=True"]).json();
    assert_eq!(pillars, on_each(|id| json!({"me": format!("{id}-base")})));
    assert!(fleet.job(&["*", "cp.get_file_str", "salt://bulk"]).json() == on_each(|_| json!(text)));
    fleet.run("pinch-shell", &["b", "--", "echo", "it is here"]).expect(0, &["it is here"]);

    let work = Work::gated(&fleet);
    let jid = fleet.submit(&["*", "cmd.run", &work.command]);
    work.wait_started(IDS.len());
    fleet.master().kill_tree();
    work.release();
    fleet.start_master();
    assert_eq!(fleet.wait_outcomes(&jid), json!({"succeeded": IDS}));
    assert_eq!(work.started().len(), IDS.len());

    fleet.run("pinch-key", &["-y", "-r", "b", "--include-accepted"]).expect(0, &[]);
    fleet.wait_log("b", "its key has been rejected");
    fleet.kill_agent("c");
    assert_eq!(fleet.runner(&["manage.up"]), json!(["a"]));
}

#[test]
fn the_bound_on_handshakes_is_the_masters_and_silent_strangers_make_way() {
    swarm::raise_file_limit();
    let mut fleet = Fleet::plan().master(json!({"gateway_threads": 2})).start();
    let connect = |_| TcpStream::connect(("127.0.0.1", fleet.port)).unwrap();
    let mut strangers = Vec::from_iter((0..HANDSHAKES + 8).map(connect));
    strangers[0].set_read_timeout(Some(PATIENCE)).unwrap();
    assert_eq!(strangers[0].read(&mut [0]).unwrap(), 0);
    // Had the first only met its deadline, this one would have met it with it.
    strangers[100].set_nonblocking(true).unwrap();
    assert!(strangers[100].read(&mut [0]).is_err(), "no stranger was dropped to make room");
    fleet.add_agent("pi", json!({}));
    fleet.wait_up("pi");
}

#[test]
fn a_storm_starts_threads_and_no_command_fails_meanwhile() {
    const AGENTS: u32 = 4 * CONNECTIONS_FOR_A_THREAD;
    let mut fleet = Fleet::plan().master(json!({"log_level": "warning"})).agents(&["pi"]).start();
    assert_eq!(gateway_threads(&mut fleet), 0, "a small fleet needs none");
    let port = fleet.port;
    std::thread::spawn(move || swarm::run_among(&[port], 0..AGENTS, Kind::Storm));
    wait_until("the swarm", || {
        assert_eq!(fleet.job(&["pi", "test.echo", "here"]).json(), json!({"pi": "here"}));
        up(&fleet) == AGENTS
    });
    let has_cores = std::thread::available_parallelism().unwrap().get() > 1;
    assert_eq!(gateway_threads(&mut fleet) > 0, has_cores);
    let pings = fleet.job(&["bee-*", "test.ping"]).expect(0, &[]).json();
    assert_eq!(pings.as_object().unwrap().len(), AGENTS as usize);
}
