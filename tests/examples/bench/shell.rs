//! `pinch-shell`: a keystroke's echo on a slow link, and a forwarded port beside `ssh -L`.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::process::Command;
use std::time::Duration;

use pinch_tests::{Fleet, Process, Sshd, Terminal, wait_for};

use crate::links::{ROUND_TRIP, behind_link};
use crate::report::{Goal, MIB, heading, row, seconds, timed, while_probing, write_noise};

const FORWARDED_BYTES: usize = if cfg!(debug_assertions) { 64 << 20 } else { 1 << 30 };
const PIECE_BYTES: usize = 256 << 10;
const RUNS: usize = 5;

pub fn run() {
    heading("A shell");
    echo();
    forward();
    memory();
}

fn echo() {
    let (fleet, _) = behind_link(Fleet::plan(), 64e3);
    let client =
        fleet.command("pinch-shell", "master", &["-t", "pi", "sh", "-c", "echo ready; cat"]);
    let mut screen = Terminal::start(client);
    screen.expect("ready");
    let mut trips = || seconds(|| drop(screen.press("x").expect("x"))) / ROUND_TRIP.as_secs_f64();
    let quiet = (0..10).map(|_| trips()).fold(0.0, f64::max);
    row(
        "64 kbit/s, 600 ms: slowest echo of a key, on a quiet link",
        quiet,
        "trips",
        Goal::AtMost(1.3),
    );
    write_noise(&fleet.path("noise"), 200_000);
    let bulk = fleet.command("pinch", "master", &["pi", "cmd.run", "cat @ROOT@/noise"]);
    let (took, busy) = while_probing(|| assert!(timed(bulk) > 0.0), trips);
    row("  during a bulk return", busy, "trips", Goal::AtMost(2.5));
    row("  share of the link that the return used", 200_000.0 / took / 8e3, "", Goal::None);
    screen.press("\n\x04").wait();
}

fn pour(socket: &mut TcpStream) {
    let piece = vec![7; PIECE_BYTES];
    (0..FORWARDED_BYTES / PIECE_BYTES).for_each(|_| socket.write_all(&piece).unwrap());
    socket.shutdown(Shutdown::Write).unwrap();
}

fn drain(socket: &mut TcpStream) {
    let (mut piece, mut total) = (vec![0; PIECE_BYTES], 0);
    while let length @ 1.. = socket.read(&mut piece).unwrap() {
        assert_eq!(piece[length - 1], 7);
        total += length;
    }
    assert_eq!(total, FORWARDED_BYTES);
}

/// MiB a second through a local port, to or from the server behind it.
fn speed(port: u16, is_download: bool) -> f64 {
    let mut socket = wait_for("a forward", || TcpStream::connect(("127.0.0.1", port)).ok());
    socket.write_all(&[is_download.into()]).unwrap();
    let took = seconds(|| {
        if is_download {
            drain(&mut socket)
        } else {
            pour(&mut socket)
        }
        assert_eq!(socket.read(&mut [0]).unwrap(), 0);
    });
    FORWARDED_BYTES as f64 / MIB / took
}

fn forward() {
    let fleet = Fleet::of(&["pi"]);
    let Some(sshd) = Sshd::start(&fleet) else {
        return println!("  OpenSSH's server cannot run here, so a forward is not measured");
    };
    let [server, first, second] = [(); 3].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let [to, by_pinch, by_ssh] =
        [&server, &first, &second].map(|it| it.local_addr().unwrap().port());
    drop((first, second));
    std::thread::spawn(move || {
        for mut socket in server.incoming().flatten() {
            let mut is_download = [0];
            socket.read_exact(&mut is_download).unwrap();
            if is_download == [1] { pour(&mut socket) } else { drain(&mut socket) }
        }
    });
    let _pinch =
        fleet.spawn("pinch-shell", "master", &["-NL", &format!("{by_pinch}:127.0.0.1:{to}"), "pi"]);
    let mut ssh = Command::new("ssh");
    ssh.arg("-F").arg(&sshd.client_config).args(["-NL", &format!("{by_ssh}:127.0.0.1:{to}"), "pi"]);
    let _ssh = Process::start(ssh, &fleet.scratch_path("ssh"));
    for (is_download, way) in [(true, "from"), (false, "to")] {
        // In turn, so that whatever else the machine does weighs on both.
        let runs: Vec<_> =
            (0..RUNS).map(|_| [by_pinch, by_ssh].map(|it| speed(it, is_download))).collect();
        let [ours, theirs] = [0, 1].map(|side| {
            let mut runs = runs.iter();
            crate::report::median(RUNS, || runs.next().unwrap()[side])
        });
        row(&format!("a forwarded port on loopback, {way} the device"), ours, "MiB/s", Goal::None);
        row("  ssh -L", theirs, "MiB/s", Goal::None);
        row("  ratio", ours / theirs, "x", Goal::AtLeast(1.0));
    }
}

fn memory() {
    let mut fleet = Fleet::of(&["pi"]);
    let settled = |fleet: &mut Fleet| {
        std::thread::sleep(Duration::from_secs(8));
        fleet.agent("pi").memory("RssAnon") as f64 / 1024.0
    };
    // The link's own buffers are touched by any large transfer.
    write_noise(&fleet.path("noise"), 20_000_000);
    timed(fleet.command("pinch", "master", &["pi", "cmd.run", "cat @ROOT@/noise"]));
    row(
        "the idle agent's own memory, after a return of 20 MB",
        settled(&mut fleet),
        "KiB",
        Goal::None,
    );
    timed(fleet.command("pinch-shell", "master", &["-n", "pi", "cat", "@ROOT@/noise"]));
    row("  after a session that carried as much", settled(&mut fleet), "KiB", Goal::None);
}
