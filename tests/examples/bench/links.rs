//! Slow links with a long round trip.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::thread::{sleep, spawn};
use std::time::{Duration, Instant};

use pinch_tests::{Fleet, Plan, json};

use crate::report::{Goal, heading, row, timed, while_probing, write_noise};
use crate::states;

pub const ROUND_TRIP: Duration = Duration::from_millis(600);
const PACKET_BYTES: usize = 1400;

/// One direction of a link. It takes in all that it is given, as a modem with a deep buffer does,
/// so only the sender can keep its queue short.
fn carry(mut from: TcpStream, mut to: TcpStream, bytes_a_second: f64, count: Arc<AtomicU64>) {
    let (sender, receiver) = mpsc::sync_channel::<(Instant, Vec<u8>)>(100_000);
    spawn(move || {
        let (mut packet, mut free_at) = ([0; PACKET_BYTES], Instant::now());
        while let Ok(length @ 1..) = from.read(&mut packet) {
            count.fetch_add(length as u64, Relaxed);
            free_at = free_at.max(Instant::now())
                + Duration::from_secs_f64(length as f64 / bytes_a_second);
            let _ = sender.send((free_at + ROUND_TRIP / 2, packet[..length].to_vec()));
        }
    });
    spawn(move || {
        for (due, packet) in receiver {
            sleep(due.saturating_duration_since(Instant::now()));
            let _ = to.write_all(&packet);
        }
    });
}

/// A fleet whose one agent is behind such a link, and the bytes that have gone over it.
pub fn behind_link(plan: Plan, bits_a_second: f64) -> (Fleet, Arc<AtomicU64>) {
    let (mut fleet, listener) = (plan.start(), TcpListener::bind("127.0.0.1:0").unwrap());
    fleet.add_agent("pi", json!({"master_port": listener.local_addr().unwrap().port()}));
    let (agent, master) =
        (listener.accept().unwrap().0, TcpStream::connect(("127.0.0.1", fleet.port)).unwrap());
    let count = Arc::<AtomicU64>::default();
    for (from, to) in [(&agent, &master), (&master, &agent)] {
        to.set_nodelay(true).unwrap();
        carry(
            from.try_clone().unwrap(),
            to.try_clone().unwrap(),
            bits_a_second / 8.0,
            count.clone(),
        );
    }
    fleet.wait_up("pi");
    (fleet, count)
}

pub fn run() {
    heading("Bad links: a round trip of 600 ms");
    let (fleet, count) = behind_link(states::tree(200), 64e3);
    let pinch = |args: &[&str]| timed(fleet.command("pinch", "master", args));
    write_noise(&fleet.path("noise"), 200_000);
    let (_, slowest) = while_probing(
        || assert!(pinch(&["pi", "cmd.run", "cat @ROOT@/noise"]) > 0.0),
        || pinch(&["pi", "test.ping"]),
    );
    row("64 kbit/s: slowest ping during a bulk return", slowest, "s", Goal::AtMost(3.0));

    row("64 kbit/s: first highstate of 200 files", pinch(&["pi", "state.apply"]), "s", Goal::None);
    let before = count.load(Relaxed);
    let took = pinch(&["pi", "state.apply"]);
    let trips = (took - (count.load(Relaxed) - before) as f64 / 8e3) / ROUND_TRIP.as_secs_f64();
    row(
        "64 kbit/s: no-change highstate, less the time of its bytes",
        trips,
        "trips",
        Goal::AtMost(4.0),
    );

    const BYTES: u64 = 50_000_000;
    let (fleet, _) = behind_link(Fleet::plan(), 10e6);
    write_noise(&fleet.path("noise"), BYTES);
    let took = timed(fleet.command("pinch-cp", "master", &["pi", "@ROOT@/noise", "@ROOT@/copy"]));
    assert_eq!(std::fs::metadata(fleet.path("copy")).unwrap().len(), BYTES);
    row(
        "10 Mbit/s: share of the link used by a 50 MB file",
        BYTES as f64 * 8.0 / took / 10e6,
        "",
        Goal::AtLeast(0.8),
    );
}
