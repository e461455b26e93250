//! A 1 GiB return, beside a bare loop that only encrypts, sends and decrypts the same frames.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;

use pinch_proto::limits::{FRAME_BYTES, TAG_BYTES};
use pinch_tests::{Fleet, wait_until};

use crate::report::{Goal, MIB, heading, median, row, seconds, timed, while_probing, write_noise};

const BYTES: u64 = 1 << 30;
const FRAMES_A_WRITE: usize = 8;

fn bare_loop() -> f64 {
    let builder = || snow::Builder::new("Noise_NN_25519_ChaChaPoly_SHA256".parse().unwrap());
    let (mut agent, mut master) =
        (builder().build_initiator().unwrap(), builder().build_responder().unwrap());
    let mut message = [0; 128];
    let length = agent.write_message(&[], &mut message).unwrap();
    master.read_message(&message[..length], &mut []).unwrap();
    let length = master.write_message(&[], &mut message).unwrap();
    agent.read_message(&message[..length], &mut []).unwrap();
    let (mut agent, mut master) =
        (agent.into_transport_mode().unwrap(), master.into_transport_mode().unwrap());

    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut sender = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    let (mut receiver, _) = listener.accept().unwrap();
    let writes = BYTES as usize / (FRAMES_A_WRITE * (FRAME_BYTES - TAG_BYTES));
    let buffers = || (vec![7; FRAME_BYTES - TAG_BYTES], vec![0; FRAMES_A_WRITE * FRAME_BYTES]);
    seconds(|| {
        std::thread::spawn(move || {
            let (plain, mut wire) = buffers();
            for _ in 0..writes {
                for frame in wire.chunks_mut(FRAME_BYTES) {
                    agent.write_message(&plain, frame).unwrap();
                }
                sender.write_all(&wire).unwrap();
            }
        });
        let (mut plain, mut wire) = buffers();
        for _ in 0..writes {
            receiver.read_exact(&mut wire).unwrap();
            for frame in wire.chunks(FRAME_BYTES) {
                master.read_message(frame, &mut plain).unwrap();
            }
        }
    })
}

fn peak(pid: u32) -> f64 {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
    line.and_then(|line| line.trim().trim_end_matches(" kB").parse().ok()).unwrap_or(0.0) / 1024.0
}

pub fn run() {
    heading("A 1 GiB return, beside the floor");
    let mut fleet = Fleet::of(&["pi"]);
    let (noise, out) = (fleet.path("noise"), fleet.path("out"));
    write_noise(&noise, BYTES);
    let (agent, master) = (fleet.agent("pi").pid(), fleet.master().pid());
    let before = [agent, master].map(peak);

    let args = ["--out=txt", "--out-file=@ROOT@/out", "pi", "cmd.run", "cat @ROOT@/noise"];
    let mut job = fleet.command("pinch", "master", &args).spawn().unwrap();
    let (command, mut command_peak, mut worker_peak) = (job.id(), 0.0_f64, 0.0_f64);
    let (took, slowest_ping) = while_probing(
        || assert!(job.wait().unwrap().success()),
        || {
            command_peak = command_peak.max(peak(command));
            worker_peak =
                fleet.agent("pi").tree().get(1).map_or(0.0, |pid| peak(*pid)).max(worker_peak);
            timed(fleet.command("pinch", "master", &["pi", "test.ping"]))
        },
    );
    let same = Command::new("cmp")
        .args(["-n", &BYTES.to_string(), "-i", "0:4"])
        .args([&noise, &out])
        .status();
    assert!(same.unwrap().success(), "the return is damaged");
    std::fs::remove_file(out).unwrap();
    row("to --out-file, intact", took, "s", Goal::None);
    row("slowest ping to the same agent meanwhile", slowest_ping * 1e3, "ms", Goal::None);
    row(
        "growth of the agent, with its worker's peak RSS",
        peak(agent) - before[0] + worker_peak,
        "MiB",
        Goal::AtMost(8.0),
    );
    row("growth of the master", peak(master) - before[1], "MiB", Goal::AtMost(32.0));
    row("peak RSS of the command line", command_peak, "MiB", Goal::AtMost(32.0));

    let stored = median(3, || {
        seconds(|| {
            let jid = fleet.submit(&["pi", "cmd.run", "cat @ROOT@/noise"]);
            wait_until("the return", || fleet.runner(&["jobs.exit_success", &jid])["pi"] == true);
        })
    });
    let floor = median(3, bare_loop);
    row(
        "from the command's pipe to the master's disk, synced",
        BYTES as f64 / MIB / stored,
        "MiB/s",
        Goal::None,
    );
    row("the bare loop", BYTES as f64 / MIB / floor, "MiB/s", Goal::None);
    row("share of the bare loop's speed", floor / stored, "", Goal::AtLeast(0.5));
}
