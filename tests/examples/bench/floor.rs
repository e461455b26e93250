//! A 1 GiB return, beside a bare loop that only encrypts, sends and decrypts the same frames.

use std::fs::File;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;

use pinch_proto::handshake::master_crypto;
use pinch_proto::limits::{FRAME_BYTES, TAG_BYTES};
use pinch_tests::Fleet;
use snow::Builder;

use crate::report::{Goal, MIB, heading, median, row, seconds, timed, while_probing, write_noise};

const BYTES: u64 = 1 << 30;
/// The command prints one file of this size again and again. Like the bare loop's buffer it stays
/// in the processor's cache, and it is too long for a compressor to see the repeat.
const NOISE_BYTES: u64 = 1 << 20;
const FRAMES_A_WRITE: usize = 8;
const ROUNDS: usize = 5;

fn bare_loop() -> f64 {
    let pattern = || "Noise_NN_25519_ChaChaPoly_SHA256".parse().unwrap();
    let mut agent = Builder::new(pattern()).build_initiator().unwrap();
    let mut master = Builder::with_resolver(pattern(), master_crypto()).build_responder().unwrap();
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
        // Decrypting in place takes room for the tag too.
        plain.resize(FRAME_BYTES, 0);
        for _ in 0..writes {
            receiver.read_exact(&mut wire).unwrap();
            for frame in wire.chunks(FRAME_BYTES) {
                master.read_message(frame, &mut plain).unwrap();
            }
        }
    })
}

fn bare_disk(path: &Path) -> f64 {
    let took = seconds(|| write_noise(path, BYTES));
    std::fs::remove_file(path).unwrap();
    took
}

fn check_return(path: &Path, noise: &[u8]) {
    let (mut file, mut part) = (File::open(path).unwrap(), vec![0; noise.len()]);
    assert_eq!(file.metadata().unwrap().len(), BYTES + "pi: \n".len() as u64);
    file.read_exact(&mut part[.."pi: ".len()]).unwrap();
    for _ in 0..BYTES / NOISE_BYTES {
        file.read_exact(&mut part).unwrap();
        assert!(part == noise, "the return is damaged");
    }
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
    write_noise(&noise, NOISE_BYTES);
    let print = format!("cd @ROOT@ && cat{}", " noise".repeat((BYTES / NOISE_BYTES) as usize));
    let (agent, master) = (fleet.agent("pi").pid(), fleet.master().pid());
    let before = [agent, master].map(peak);

    let args = ["--out=txt", "--out-file=@ROOT@/out", "pi", "cmd.run", &print];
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
    check_return(&out, &std::fs::read(noise).unwrap());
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

    let stored = || {
        let mut jid = String::new();
        let took = seconds(|| {
            jid = fleet.submit(&["pi", "cmd.run", &print]);
            let wait = ["state.event", &format!("salt/job/{jid}/ret/pi"), "count=1", "since=0"];
            timed(fleet.command("pinch-run", "master", &wait));
        });
        assert_eq!(fleet.runner(&["jobs.exit_success", &jid])["pi"], true);
        took
    };
    // In turns, so that a slow minute of the machine slows all three.
    let rounds = [(); ROUNDS].map(|()| [stored(), bare_loop(), bare_disk(&fleet.path("plain"))]);
    let [stored, floor, disk] = [0, 1, 2].map(|at| {
        let mut times = rounds.iter().map(|round| round[at]);
        BYTES as f64 / MIB / median(ROUNDS, || times.next().unwrap())
    });
    row("from the command's pipe to the master's disk, synced", stored, "MiB/s", Goal::None);
    row("a plain write of as much to that disk, synced once", disk, "MiB/s", Goal::None);
    row("the bare loop", floor, "MiB/s", Goal::None);
    row("share of the bare loop's speed", stored / floor, "", Goal::AtLeast(0.65));
}
