//! The processes that make a load: the swarm's, and both ends of a plain TCP echo.

use std::io::{self, BufRead, BufReader, Lines, Read, Write};
use std::net::TcpListener;
use std::ops::Range;
use std::process::{Child, ChildStdout, Command, Stdio};

use pinch_tests::swarm::{self, ECHO_BYTES, Kind};
use pinch_tests::{Fleet, PATIENCE, Process};
use rustix::net::sockopt::{Timeout, set_socket_timeout};

use crate::report::{median, seconds};

/// Starts the benchmark's own program as one of these.
pub const FLAG: &str = "--swarm";

const KINDS: [Kind; 3] = [Kind::Agents, Kind::Storm, Kind::Echoes];
const LEAST_PROCESSES: u32 = 3;
/// Below a limit of 20,000 open files.
const SOCKETS_OF_ONE: u32 = 18_000;

/// A size that `PINCH_BENCH_NAME` can change, as for a try on a debug build.
pub fn size(name: &str, usual: u32) -> u32 {
    std::env::var(format!("PINCH_BENCH_{name}")).map_or(usual, |it| it.parse().expect("a count"))
}

/// Takes `ping` and a count; or a kind, the start and the end of its agents' numbers, and ports.
pub fn be_part(words: &[String]) {
    let number = |word: &String| word.parse::<u32>().expect("a number");
    if words[0] == "ping" {
        return ping_on_demand(number(&words[1]));
    }
    let ports = Vec::from_iter(words[3..].iter().map(|word| number(word) as u16));
    let kind = KINDS[number(&words[0]) as usize];
    swarm::run_among(&ports, number(&words[1])..number(&words[2]), kind);
}

fn part() -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.arg(FLAG);
    command
}

pub fn release(fleet: &Fleet, kind: Kind, ports: &[u16], numbers: Range<u32>) -> Vec<Process> {
    let count = numbers.len() as u32;
    let processes = count.div_ceil(SOCKETS_OF_ONE).max(LEAST_PROCESSES);
    let edge = |part: u32| numbers.start + count * part / processes;
    let start = |at| {
        let mut command = part();
        command.args([kind as u32, edge(at), edge(at + 1)].map(|it| it.to_string()));
        command.args(ports.iter().map(u16::to_string));
        Process::start(command, &fleet.scratch_path("swarm"))
    };
    (0..processes).map(start).collect()
}

/// Prints its port, and a line when all have connected. For each line of its input it then writes to
/// every socket, reads every echo, and prints a line.
fn ping_on_demand(count: u32) {
    swarm::raise_file_limit();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    rustix::net::listen(&listener, count as i32).unwrap();
    // The sockets that it accepts inherit this.
    set_socket_timeout(&listener, Timeout::Recv, Some(PATIENCE)).unwrap();
    println!("{}", listener.local_addr().unwrap().port());
    let mut sockets = Vec::from_iter(listener.incoming().take(count as usize).map(Result::unwrap));
    sockets.iter().for_each(|socket| socket.set_nodelay(true).unwrap());
    println!();
    for _ in io::stdin().lines() {
        sockets.iter_mut().for_each(|socket| socket.write_all(&[1; ECHO_BYTES]).unwrap());
        sockets.iter_mut().for_each(|socket| socket.read_exact(&mut [0; ECHO_BYTES]).unwrap());
        println!();
    }
}

struct Pinger(Child, Lines<BufReader<ChildStdout>>);

impl Pinger {
    fn start(count: u32) -> Self {
        let mut command = part();
        command.args(["ping", &count.to_string()]).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.spawn().expect("it starts");
        let lines = BufReader::new(child.stdout.take().unwrap()).lines();
        Self(child, lines)
    }

    fn line(&mut self) -> String {
        self.1.next().expect("the echo's process has not failed").unwrap()
    }
}

/// The floor of a ping to all: a write to each of as many plain sockets, and a read of each echo. As
/// many processes do that, side by side, as there are masters.
pub fn echo_seconds(fleet: &Fleet, count: u32, masters: u32) -> f64 {
    let share = |at| count / masters + u32::from(at < count % masters);
    let mut pingers = Vec::from_iter((0..masters).map(|at| Pinger::start(share(at))));
    let ports = Vec::from_iter(pingers.iter_mut().map(|it| it.line().parse().expect("a port")));
    let _echoes = release(fleet, Kind::Echoes, &ports, 0..count);
    pingers.iter_mut().for_each(|it| drop(it.line()));
    let took = median(5, || {
        seconds(|| {
            pingers.iter_mut().for_each(|it| writeln!(it.0.stdin.as_mut().unwrap()).unwrap());
            pingers.iter_mut().for_each(|it| drop(it.line()));
        })
    });
    pingers.iter_mut().for_each(|it| assert!(it.0.wait().unwrap().success()));
    took
}
