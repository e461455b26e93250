//! The load generator: many agents in one process, each with a real socket, handshake and link.
//!
//! They run no function. They answer `test.ping` and `state.apply`, and act out the `swarm.*` jobs of `Bee::start`.

use std::io;
use std::net::{Ipv4Addr, SocketAddrV4, TcpStream};
use std::ops::Range;
use std::sync::LazyLock;
use std::time::Duration;

use pinch_link::{Connection, Peer, tcp, within};
use pinch_proto::events::Sent;
use pinch_proto::fleet::{Hello, Start, ToAgent, ToMaster};
use pinch_proto::keys::SecretKey;
use pinch_proto::{
    Bulk, Epoch, Fault, Incoming, InstanceId, Lane, Message, Payload, Status, StreamId, Ticket,
    decode,
};
use pinch_value::pack::pack;
use pinch_value::{Map, Value, map};
use rustix::net::{self, AddressFamily, SocketFlags, SocketType};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use smol::io::{AsyncReadExt, AsyncWriteExt};
use smol::lock::Semaphore;
use smol::{Async, LocalExecutor, Timer, future};

pub const LARGE_BYTES: usize = 16 << 20;
/// What each agent sends for `swarm.events` or `swarm.notes`, with that name as their tag.
pub const EVENTS: u64 = 20;
/// About the size of a ping on the wire.
pub const ECHO_BYTES: usize = 40;

/// Agents of one thread that are connecting for the first time. Then no listener's queue overflows.
const FIRST_DIALS: usize = 128;
/// As the real agent's.
const DIAL_DEADLINE: Duration = Duration::from_secs(45);

pub fn id(number: u32) -> String {
    format!("bee-{number:05}")
}

/// Whether this agent dies when it is sent `swarm.roll`, and fails `swarm.try`.
pub fn is_doomed(number: u32) -> bool {
    number % 10 == 3
}

/// What each agent returns for `swarm.large`.
static LARGE: LazyLock<(Payload, u32)> = LazyLock::new(|| {
    let mut random = fastrand::Rng::with_seed(1);
    let large = packed((0..LARGE_BYTES).map(|_| random.alphanumeric()).collect::<String>());
    let checksum = crc32fast::hash(&large);
    (large, checksum)
});

/// Test runs of 50 states: one with nothing to do, and one with a change, for every tenth agent.
static RUNS: LazyLock<[Payload; 2]> = LazyLock::new(|| {
    let step = |number: usize, drifts: bool| {
        let step = map! {
            "name" => format!("/etc/app/{number}"), "changes" => Map::new(),
            "result" => (number > 0 || !drifts).then_some(true), "comment" => "It is as it should be",
            "__sls__" => format!("app.part{}", number / 10), "__run_num__" => number,
            "start_time" => "02:00:00.000000", "duration" => 0.25, "__id__" => number,
        };
        (format!("file_|-{number}_|-/etc/app/{number}_|-managed"), step)
    };
    [false, true].map(|drifts| packed((0..50).map(|number| step(number, drifts)).collect::<Map>()))
});

pub fn raise_file_limit() {
    let Rlimit { maximum, .. } = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum })
        .expect("the soft limit can rise");
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// They first connect a few at a time, which is the quickest way to have them all there.
    Agents,
    /// They all connect at the same moment.
    Storm,
    /// Plain sockets, which send back what they get.
    Echoes,
}

/// Runs these agents on this thread, for an hour at most. With `only_echo` they are plain sockets.
pub fn run(port: u16, numbers: Range<u32>, only_echo: bool) {
    run_among(&[port], numbers, if only_echo { Kind::Echoes } else { Kind::Agents });
}

/// As [`run`], spread evenly over several masters. Those of one that dies spread over the others.
pub fn run_among(ports: &[u16], numbers: Range<u32>, kind: Kind) {
    raise_file_limit();
    let turns = Semaphore::new(if kind == Kind::Storm { numbers.len() } else { FIRST_DIALS });
    let executor = LocalExecutor::new();
    for number in numbers {
        let mut ports = ports.to_vec();
        let first = number as usize % ports.len();
        ports.swap(0, first);
        fastrand::Rng::with_seed(number.into()).shuffle(&mut ports[1..]);
        match kind {
            Kind::Echoes => executor.spawn(echo(ports[0], &turns)).detach(),
            _ => executor.spawn(live(ports, number, &turns)).detach(),
        }
    }
    smol::block_on(executor.run(Timer::after(Duration::from_secs(3600))));
}

fn packed(value: impl Into<Value>) -> Payload {
    pack(&value.into()).expect("it packs").into()
}

/// Each connection comes from a loopback address of its own. One address has some 28,000 ports, and
/// the kernel is slow to find one when half are taken. These ports are above those that it hands out.
async fn connect(port: u16) -> io::Result<Async<TcpStream>> {
    let flags = SocketFlags::NONBLOCK | SocketFlags::CLOEXEC;
    let socket = net::socket_with(AddressFamily::INET, SocketType::STREAM, flags, None)?;
    let from = Ipv4Addr::new(127, fastrand::u8(1..255), fastrand::u8(..), fastrand::u8(..));
    net::bind(&socket, &SocketAddrV4::new(from, fastrand::u16(61_000..)))?;
    match net::connect(&socket, &SocketAddrV4::new(Ipv4Addr::LOCALHOST, port)) {
        Ok(()) | Err(rustix::io::Errno::INPROGRESS) => {}
        Err(error) => return Err(error.into()),
    }
    let socket = Async::new_nonblocking(TcpStream::from(socket))?;
    socket.writable().await?;
    socket.get_ref().take_error()?.map_or(Ok(socket), Err)
}

async fn echo(port: u16, turns: &Semaphore) {
    let turn = turns.acquire().await;
    let mut socket = connect(port).await.expect("it connects");
    drop(turn);
    socket.get_ref().set_nodelay(true).expect("it is TCP");
    let mut message = [0; ECHO_BYTES];
    while socket.read_exact(&mut message).await.is_ok() && socket.write_all(&message).await.is_ok()
    {
    }
}

/// About as large, packed, as a real device's.
fn grains(number: u32) -> Payload {
    let mut random = fastrand::Rng::with_seed(number.into());
    let mut grains: Map =
        (0..70).map(|n| (format!("grain_{n}"), format!("{:x}", random.u128(..)))).collect();
    grains.insert("site", format!("site-{}", number % 100));
    packed(grains)
}

/// Connects again and again, with the real agent's waits and heartbeat.
async fn live(ports: Vec<u16>, number: u32, turns: &Semaphore) {
    let mut turn = Some(turns.acquire().await);
    let mut random = fastrand::Rng::with_seed(number.into());
    let key = SecretKey::from_random(std::array::from_fn(|_| random.u8(..)));
    let hello = Hello {
        id: id(number).parse().expect("it is an id"),
        version: env!("CARGO_PKG_VERSION").into(),
        capabilities: Default::default(),
        instance: Some(InstanceId(number.into())),
        heartbeat_seconds: 60,
        clock_seconds: pinch_link::unix_time().as_secs() as i64,
        grains_checksum: crc32fast::hash(&grains(number)),
        token: String::new(),
    };
    let dial = async |port| {
        let socket = connect(port).await.ok()?;
        let (link, _) = tcp::dial(&socket, &key, &[], &hello).await.ok()?;
        Some((socket, link))
    };
    let mut ceiling = 1.0_f64;
    loop {
        if turn.is_none() {
            Timer::after(Duration::from_secs_f64(ceiling * (0.5 + random.f64() / 2.0))).await;
            ceiling = (ceiling * 2.0).min(60.0);
        }
        let mut dialled = None;
        for port in &ports {
            dialled = Box::pin(within(DIAL_DEADLINE, dial(*port))).await.flatten();
            if dialled.is_some() {
                break;
            }
        }
        turn = None;
        let Some((socket, mut link)) = dialled else { continue };
        let connection = Connection::default();
        let mut bee = Bee {
            number,
            connection: &connection,
            epoch: None,
            task: None,
            stream: 0,
            is_dead: false,
        };
        let heartbeat = async {
            while let Some(next) =
                connection.check_liveness(Duration::from_secs(60), Duration::from_secs(30))
            {
                Timer::after(next.saturating_sub(pinch_link::now())).await;
            }
            future::pending().await
        };
        future::or(connection.drive(&socket, &mut link, &mut bee), heartbeat).await;
        if bee.is_dead {
            return;
        } else if bee.epoch.is_some() {
            ceiling = 1.0;
        }
    }
}

/// The one job that takes more than a message.
enum Task {
    Events(Ticket),
    Pillar(Ticket),
    Large { sent: usize, credit: u64 },
}

struct Bee<'a> {
    number: u32,
    connection: &'a Connection,
    epoch: Option<Epoch>,
    task: Option<Task>,
    stream: StreamId,
    is_dead: bool,
}

impl Bee<'_> {
    fn send(&self, message: ToMaster, payload: Payload) {
        self.connection.send(Lane::Urgent, Message::new(&message).with(payload));
    }

    fn finish(&self, ticket: Ticket, succeeded: bool) {
        let status = Status::returned((!succeeded).into());
        self.send(
            ToMaster::Result { ticket, durable: true, about: Vec::new(), status },
            packed(succeeded),
        );
    }

    fn start(&mut self, Start { jid, function, .. }: Start) {
        let ticket = Ticket::Issued(self.epoch.expect("the welcome comes first"), jid);
        self.stream += 1;
        let stream = self.stream;
        match function.as_str() {
            "test.ping" => return self.send(ToMaster::Answer { jid, retcode: 0 }, packed(true)),
            "swarm.roll" if is_doomed(self.number) => {
                self.is_dead = true;
                return self.connection.close("it has died");
            }
            _ => self.send(ToMaster::Accepted { jid, journalled: true }, Payload::default()),
        }
        match function.as_str() {
            "swarm.pillar" => {
                self.task = Some(Task::Pillar(ticket));
                self.send(
                    ToMaster::Request { stream, name: "pillar".into(), offset: 0 },
                    packed(Map::new()),
                );
            }
            "state.apply" => {
                let (about, status) = (Vec::new(), Status::returned(0));
                let run = RUNS[usize::from(self.number.is_multiple_of(10))].clone();
                self.send(ToMaster::Result { ticket, durable: true, about, status }, run);
            }
            "swarm.try" => self.finish(ticket, !is_doomed(self.number)),
            "swarm.large" => {
                self.task = Some(Task::Large { sent: 0, credit: 0 });
                let offer = ToMaster::Offer {
                    stream,
                    ticket,
                    attempt: 0,
                    durable: true,
                    about: Vec::new(),
                };
                self.send(offer, Payload::default());
            }
            tag @ ("swarm.events" | "swarm.notes") => {
                let (data, mut batch) = (packed(Map::new()), Vec::new());
                for sequence in 1..=EVENTS {
                    let event = Sent { sequence, jid: None, tag, data: &data };
                    batch = postcard::to_extend(&event, batch).expect("it serialises");
                }
                self.task = Some(Task::Events(ticket));
                self.send(ToMaster::Events { run: jid.0 }, batch.into());
            }
            _ => self.finish(ticket, true),
        }
    }
}

impl Peer for Bee<'_> {
    fn receive(&mut self, incoming: Incoming<'_>) -> Result<(), Fault> {
        let Incoming::Message(bytes) = incoming else { return Ok(()) };
        match (decode(bytes)?, &mut self.task) {
            ((ToAgent::Welcome(welcome), _), _) => {
                self.epoch = Some(welcome.epoch);
                if welcome.wants_grains {
                    self.send(ToMaster::Grains, grains(self.number));
                }
            }
            ((ToAgent::Start(start), _), _) => self.start(start),
            ((ToAgent::EventsStored, _), &mut Some(Task::Events(ticket))) => {
                self.finish(ticket, true)
            }
            ((ToAgent::Credit { offset, .. }, _), Some(Task::Large { credit, .. })) => {
                *credit = offset
            }
            ((ToAgent::Reply { .. }, pillar), &mut Some(Task::Pillar(ticket))) => {
                let pillar = pinch_value::pack::unpack(pillar, 1 << 20).unwrap_or_default();
                self.finish(ticket, pillar.get("me") == Some(&id(self.number).into()));
            }
            _ => {}
        }
        Ok(())
    }
}

impl Bulk for Bee<'_> {
    fn fill(&mut self, room: &mut [u8]) -> Option<(StreamId, usize)> {
        let Some(Task::Large { sent, credit }) = &mut self.task else { return None };
        let length = LARGE.0.len().min(*credit as usize).saturating_sub(*sent).min(room.len());
        room[..length].copy_from_slice(&LARGE.0[*sent..*sent + length]);
        *sent += length;
        if *sent == LARGE.0.len() {
            let (length, checksum) = (*sent as u64, LARGE.1);
            self.task = None;
            self.send(
                ToMaster::End {
                    stream: self.stream,
                    length,
                    checksum,
                    status: Status::returned(0),
                },
                Payload::default(),
            );
        }
        (length > 0).then_some((self.stream, length))
    }
}
