//! `-L` and `-W`.

use std::io::Read;
use std::net::{Shutdown, TcpListener, TcpStream};
use std::thread;

use pinch_tests::{Process, Sshd, binary, can, wait_for};
use rustix::process::Signal;

use super::resuming::FAULTS;
use super::*;

/// A server on loopback that serves each connection on a thread.
pub fn server(serve: fn(TcpStream)) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    thread::spawn(move || {
        listener.incoming().flatten().for_each(|it| drop(thread::spawn(move || serve(it))))
    });
    port
}

/// Answers only after the end of its input, with that input backwards.
pub fn reverse(mut socket: TcpStream) {
    let mut all = Vec::new();
    socket.read_to_end(&mut all).unwrap();
    all.reverse();
    socket.write_all(&all).unwrap();
}

fn forward(fleet: &Fleet, port: u16) -> (Process, String) {
    let client =
        fleet.spawn("pinch-shell", "master", &["pi", "-L", &format!("0:localhost:{port}")]);
    let here = wait_for("its port", || {
        Some(client.stderr().split_once(" leads")?.0.replace("pinch-shell: ", ""))
    });
    (client, here)
}

#[test]
fn each_direction_closes_by_itself() {
    let (mut fleet, port) = (usual().start(), server(reverse));
    let (input, (mut client, here)) = (noise(4, 3 << 20), forward(&fleet, port));
    let ran = with_input(shell(&fleet, &["-W", &format!("127.0.0.1:{port}"), "pi"]), &input);
    assert!(ran.status.success() && ran.stdout.iter().eq(input.iter().rev()));
    let sockets: Vec<_> = (0..20).map(|_| TcpStream::connect(&here).unwrap()).collect();
    for (number, mut socket) in sockets.into_iter().enumerate().rev() {
        let (sent, mut answer) = (&input[..number * 1000], Vec::new());
        socket.write_all(sent).and(socket.shutdown(Shutdown::Write)).unwrap();
        socket.read_to_end(&mut answer).unwrap();
        assert!(answer.iter().eq(sent.iter().rev()));
    }
    let _open = TcpStream::connect(&here).unwrap();
    wait_until("the ended ones to go", || sessions(&fleet).len() == 1);
    client.end_with(Signal::TERM).expect(143, &[]);

    // Here the destination closes first, and still hears what comes after.
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut client =
        piped(shell(&fleet, &["-W", &listener.local_addr().unwrap().to_string(), "pi"]));
    let (mut there, mut heard) = (listener.accept().unwrap().0, String::new());
    there.write_all(b"first").and(there.shutdown(Shutdown::Write)).unwrap();
    client.stdout.take().unwrap().read_to_string(&mut heard).unwrap();
    client.stdin.take().unwrap().write_all(b", second").unwrap();
    there.read_to_string(&mut heard).unwrap();
    assert_eq!((&*heard, client.wait().unwrap().code()), ("first, second", Some(0)));
    wait_until_nothing_is_left(&mut fleet);
}

#[test]
fn a_forwarded_connection_outlives_cuts_and_restarts() {
    let mut fleet = usual().relayed().start();
    let echo = server(|socket| drop(std::io::copy(&mut &socket, &mut &socket)));
    let (mut client, here) = forward(&fleet, echo);
    let mut socket = TcpStream::connect(&here).unwrap();
    let mut echoed = [0; 20_000];
    socket.write_all(b"x").and(socket.read_exact(&mut [0])).unwrap();
    for (seed, fault) in (0..).zip(FAULTS) {
        let sent = noise(seed, echoed.len());
        socket.write_all(&sent[..10_000]).unwrap();
        fault(&mut fleet);
        socket.write_all(&sent[10_000..]).and(socket.read_exact(&mut echoed)).unwrap();
        assert!(echoed[..] == sent);
    }
    // One that comes while the link or the master is away waits for it.
    fleet.relay().block(true);
    fleet.wait_down("pi");
    let without_link = TcpStream::connect(&here).unwrap();
    wait_until("its session", || sessions(&fleet).len() == 2);
    fleet.master().end_with(Signal::TERM);
    let without_master = TcpStream::connect(&here).unwrap();
    fleet.start_master();
    fleet.relay().block(false);
    for mut socket in [without_link, without_master] {
        socket.write_all(b"x").and(socket.read_exact(&mut [0])).unwrap();
    }
    client.end_with(Signal::TERM);
}

#[test]
fn the_agents_config_says_where_a_forward_may_lead() {
    let (allowed, other) = (server(reverse), TcpListener::bind("127.0.0.1:0").unwrap());
    let rules = json!({"shell_enabled": false, "shell_forwards": [format!("localhost:{allowed}")]});
    let mut fleet = plan(json!({}), rules).start();
    let join = |fleet: &Fleet, port: u16| {
        fleet.run("pinch-shell", &["-W", &format!("localhost:{port}"), "pi"])
    };
    join(&fleet, allowed).expect(0, &[]);
    join(&fleet, other.local_addr().unwrap().port())
        .expect(255, &["not allowed by shell_forwards"]);
    other.set_nonblocking(true).unwrap();
    assert!(other.accept().is_err());
    let taken = format!("{}:localhost:{allowed}", other.local_addr().unwrap().port());
    fleet.run("pinch-shell", &["-N", "-L", &taken, "pi"]).expect(255, &["cannot listen"]);

    fleet.kill_agent("pi");
    fleet.add_agent("pi", json!({"shell_forwards": []}));
    fleet.wait_up("pi");
    join(&fleet, allowed).expect(255, &["not allowed by shell_forwards"]);
    fleet.configure_agent("typo", json!({"shell_forwards": "localhost"}));
    let checked = fleet.spawn("pinch-agent", "typo", &["--check-config"]).wait();
    assert!(checked.code != 0 && checked.err.contains("shell_forwards"), "{checked}");
}

#[test]
fn ssh_scp_and_rsync_work_through_a_proxy_command_and_a_cut() {
    let mut fleet = usual().relayed().start();
    let sshd = Sshd::start(&fleet);
    if !can(sshd.is_some(), "OpenSSH's server") || !has("rsync", "--version") {
        return;
    }
    let sshd = sshd.unwrap();
    let proxy = format!(
        "ProxyCommand {} -c @ROOT@/master/conf -W %h:%p %n\n",
        binary("pinch-shell").display()
    );
    fleet.write("ssh/config", &(std::fs::read_to_string(&sshd.client_config).unwrap() + &proxy));
    let content = noise(5, 6 << 20);
    fleet.write("tree/deep/note", "text");
    std::fs::write(fleet.path("tree/large"), &content).unwrap();
    let run = |line: &str| {
        let mut command = Command::new("sh");
        command.args(["-c", line]).current_dir(fleet.root());
        Process::start(command, &fleet.scratch_path("ssh")).wait()
    };
    run("ssh -F ssh/config pi 'echo $SSH_CONNECTION; exit 6'")
        .expect(6, &[&format!(" {}", sshd.port)]);
    fleet.relay().cut_after_down(2 << 20);
    run("rsync -a -e 'ssh -F ssh/config' tree/ pi:$PWD/synced/ && diff -r tree synced")
        .expect(0, &[]);
    fleet.relay().cut_after_up(2 << 20);
    run("scp -F ssh/config pi:$PWD/synced/large copied && cmp tree/large copied").expect(0, &[]);
    assert_eq!(fleet.relay().cuts(), 2);
    // rsync needs no ssh at all.
    let direct = format!(
        "mv tree 'a tree' && rsync -as -e '{} -c master/conf' \"pi:$PWD/a tr*/\" direct/",
        binary("pinch-shell").display()
    );
    run(&(direct + " && diff -r 'a tree' direct")).expect(0, &[]);
    wait_until_nothing_is_left(&mut fleet);
}
