//! The bytes on the wire. A line here is never edited: a new kind of message adds one.

use std::fmt::Debug;
use std::time::Duration;

use pinch_proto::control::{self, Problem, ToCommand};
use pinch_proto::events::Sent;
use pinch_proto::fleet::{Attach, Hello, SessionKind, Setback, Start, ToAgent, ToMaster, Welcome};
use pinch_proto::handshake::Dialler;
use pinch_proto::keys::{Fingerprint, SecretKey};
use pinch_proto::limits::{FRAME_BYTES, TAG_BYTES};
use pinch_proto::{
    AgentId, Body, Bulk, Capabilities, Ending, Epoch, Incoming, InstanceId, Jid, Lane, Link,
    Message, NoBulk, Outcome, Status, StreamId, Ticket, decode,
};
use serde::de::DeserializeOwned;

const JID: Jid = Jid(300);
const TICKET: Ticket = Ticket::Issued(Epoch(7), JID);

fn hex(text: &str) -> Vec<u8> {
    let digits = text.replace(' ', "");
    let byte = |at| u8::from_str_radix(&digits[at..at + 2], 16).unwrap();
    (0..digits.len()).step_by(2).map(byte).collect()
}

fn agent() -> AgentId {
    "pi".parse().unwrap()
}

fn status() -> Status {
    Status { ending: Ending::Stopped, retcode: -2, outputter: "o".into(), note: "n".into() }
}

fn next_frame(link: &mut Link, bulk: &mut dyn Bulk) -> Vec<u8> {
    let mut wire = [0; FRAME_BYTES + 2];
    let length = link.transmit(Duration::ZERO, bulk, &mut [0; _], &mut wire).unwrap();
    wire[..length].into()
}

/// Each message is its frame's kind and body, both ways, and there is no kind after the last.
#[track_caller]
fn pin<T: Body + DeserializeOwned + PartialEq + Debug>(messages: &[(T, &str)]) {
    let mut link = Link::local(0);
    for (kind, (message, golden)) in (16..).zip(messages) {
        let body = [hex(golden), b"payload".into()].concat();
        assert_eq!(body[0], kind, "a kind is missing before {message:?}");
        link.send(Lane::Urgent, Message::new(message).with(*b"payload")).unwrap();
        let frame = next_frame(&mut link, &mut NoBulk);
        assert_eq!(frame, [&(body.len() as u16).to_be_bytes(), &body[..]].concat(), "{message:?}");

        let mut plain = [0; _];
        let incoming = link.receive(Duration::ZERO, &mut &frame[..], &mut plain).unwrap();
        let Some(Incoming::Message(bytes)) = incoming else { panic!("{message:?} is not read") };
        let (read, payload) = decode::<T>(bytes).unwrap();
        assert_eq!((&read, payload), (message, &b"payload"[..]));
    }
    for filler in [0, 1, b'a'] {
        let next = [vec![messages.len() as u8], vec![filler; 4096]].concat();
        assert_eq!(decode::<T>(&next).ok().map(|it| it.0), None, "this kind needs a line");
    }
}

#[test]
fn messages_to_an_agent() {
    let welcome = Welcome {
        epoch: Epoch(7),
        capabilities: Capabilities(1),
        keys: vec![Fingerprint([0xaa; 32])],
        retired: Vec::new(),
        wants_grains: true,
        clock_seconds: 3,
    };
    let start = Start { jid: JID, age: 5, recovered: true, function: "a.b".into() };
    pin(&[
        (ToAgent::Welcome(welcome), &format!("10 07 01 01{} 00 01 06", "aa".repeat(32))),
        (ToAgent::Wait, "11"),
        (ToAgent::Refuse { reason: "no".into() }, "12 026e6f"),
        (ToAgent::Start(start.clone()), "13 ac02 05 01 03612e62"),
        (ToAgent::Ask { jid: JID }, "14 ac02"),
        (ToAgent::Proceed { jid: JID }, "15 ac02"),
        (ToAgent::Stop { jid: JID }, "16 ac02"),
        (ToAgent::Resume { stream: 2, offset: 1 << 32 }, "17 02 8080808010"),
        (ToAgent::Credit { stream: 2, offset: 9 }, "18 02 09"),
        (ToAgent::Ack { stream: 2, offset: 9 }, "19 02 09"),
        (ToAgent::Stored { ticket: TICKET }, "1a 00 07 ac02"),
        (ToAgent::Reset { stream: 2, why: Setback::Damaged }, "1b 02 01"),
        (ToAgent::Reply { stream: 3, error: Some("no".into()) }, "1c 03 01 026e6f"),
        (ToAgent::EventsStored, "1d"),
        (ToAgent::StartQueued(start.clone()), "1e ac02 05 01 03612e62"),
        (
            ToAgent::Attach(Attach {
                stream: 1 << 31,
                session: 9,
                kind: SessionKind::Forward,
                may_start: true,
            }),
            "1f 8080808008 09 02 01",
        ),
        (ToAgent::Detach { stream: 2 }, "20 02"),
        (
            ToAgent::StartInWindow {
                start,
                queued: true,
                window: pinch_proto::Window { from: 2, to: 300 },
            },
            "21 ac02 05 01 03612e62 01 02 ac02",
        ),
        (ToAgent::SendWhole { ticket: TICKET }, "22 00 07 ac02"),
        (ToAgent::PutOff { stream: 2 }, "23 02"),
        (ToAgent::OfferAgain, "24"),
    ]);
}

#[test]
fn messages_from_an_agent() {
    let (ticket, local) = (TICKET, Ticket::Local(4));
    pin(&[
        (ToMaster::Grains, "10"),
        (ToMaster::Accepted { jid: JID, journalled: true }, "11 ac02 01"),
        (ToMaster::Answer { jid: JID, retcode: 1 }, "12 ac02 02"),
        (
            ToMaster::Result { ticket, durable: true, about: vec![0xaa], status: status() },
            "13 0007ac02 01 01aa 01 03 016f 016e",
        ),
        (
            ToMaster::Offer { stream: 2, ticket: local, attempt: 5, durable: false, about: vec![] },
            "14 02 0104 05 00 00",
        ),
        (
            ToMaster::End { stream: 2, length: 9, checksum: u32::MAX, status: status() },
            "15 02 09 ffffffff0f 01 03 016f 016e",
        ),
        (ToMaster::Request { stream: 3, name: "a.b".into(), offset: 9 }, "16 03 03612e62 09"),
        (ToMaster::Credit { stream: 3, offset: 9 }, "17 03 09"),
        (ToMaster::Reset { stream: 3 }, "18 03"),
        (ToMaster::Events { run: 300 }, "19 ac02"),
        (ToMaster::Detach { stream: 2, refusal: Some("no".into()) }, "1a 02 01 026e6f"),
        (ToMaster::Later { jid: JID, seconds: 9 }, "1b ac02 09"),
        (
            ToMaster::Brief {
                ticket,
                durable: true,
                about: vec![],
                status: status(),
                base: Some(local),
            },
            "1c 0007ac02 01 00 01 03 016f 016e 01 0104",
        ),
    ]);
}

#[test]
fn the_bits_of_capabilities() {
    assert_eq!([Capabilities::NONE.0, Capabilities::QUEUED_START.0], [0, 1]);
    assert_eq!(Capabilities::SHELL.0, 16);
    assert_eq!(Capabilities::ROLLOUTS.0, 64);
    assert_eq!(Capabilities::THRIFT.0, 256);
}

#[test]
fn an_event_in_a_batch() {
    let event = Sent { sequence: 1, jid: Some(JID), tag: "t", data: &[0xaa] };
    assert_eq!(decode(&hex("01 01ac02 0174 01aa")), Ok((event, &[][..])));
}

#[test]
fn messages_from_a_command() {
    pin(&[
        (control::ToMaster::Request { name: "job".into() }, "10 036a6f62"),
        (control::ToMaster::Bytes, "11"),
        (control::ToMaster::End, "12"),
    ]);
}

#[test]
fn messages_to_a_command() {
    let ended = ToCommand::Ended {
        agent: agent(),
        outcome: Outcome::Lost,
        retcode: 1,
        outputter: "o".into(),
        note: "n".into(),
        has_return: true,
    };
    pin(&[
        (ToCommand::Error { problem: Problem::Usage, message: "no".into() }, "10 02 026e6f"),
        (ToCommand::Notice { message: "no".into() }, "11 026e6f"),
        (
            ToCommand::Job { jid: JID, function: "a.b".into(), targets: 2, rollout: true },
            "12 ac02 03612e62 02 01",
        ),
        (ToCommand::Started { agent: agent() }, "13 027069"),
        (ToCommand::Output { agent: agent(), offset: 9 }, "14 027069 09"),
        (ended, "15 027069 04 02 016f 016e 01"),
        (ToCommand::Finished, "16"),
        (ToCommand::Outputter { name: "o".into() }, "17 016f"),
        (ToCommand::Open, "18"),
        (ToCommand::Key { name: "o".into() }, "19 016f"),
        (ToCommand::Close, "1a"),
        (ToCommand::Bytes, "1b"),
        (ToCommand::End, "1c"),
        (ToCommand::Done { retcode: 1 }, "1d 02"),
        (ToCommand::Text, "1e"),
        (ToCommand::Recorded { jid: Jid(1) }, "1f 01"),
    ]);
}

#[test]
fn the_numbers_of_outcomes_endings_and_problems() {
    fn names<T: DeserializeOwned + Debug>() -> String {
        let name = |number| Some(format!("{:?}", decode::<T>(&[number]).ok()?.0));
        (0..).map_while(name).collect::<Vec<_>>().join(" ")
    }
    let outcomes =
        "Succeeded Failed Unreachable TimedOut Lost Interrupted Cancelled Expired Skipped Reverted";
    assert_eq!(names::<Outcome>(), outcomes);
    assert_eq!(names::<Ending>(), "Returned Stopped Interrupted Refused");
    assert_eq!(names::<Setback>(), "Later Damaged");
    assert_eq!(names::<SessionKind>(), "Terminal Command Forward Pull");
    assert_eq!(names::<Problem>(), "Failed NoMatch Usage");
}

const HELLO: &str = "027069 0131 02 0103 3c 01 ac02 0174";

fn hello() -> Hello {
    Hello {
        id: agent(),
        version: "1".into(),
        capabilities: Capabilities(2),
        instance: Some(InstanceId(3)),
        heartbeat_seconds: 60,
        clock_seconds: -1,
        grains_checksum: 300,
        token: "t".into(),
    }
}

#[test]
fn the_hello_is_read() {
    assert!(decode::<Hello>(&hex(HELLO)).unwrap().0 == hello());
}

#[test]
fn the_first_bytes_of_a_connection() {
    let mut wire = Vec::new();
    Dialler::new(&SecretKey::from_random([1; 32]), &[Fingerprint([0xaa; 32])], &mut wire).unwrap();
    // The preamble and a length, then a random key, then a hint at the master's.
    assert_eq!((&wire[..8], &wire[40..]), (&b"pinch\x01\x00\x24"[..], &[0xaa; 4][..]));
}

struct OneByte;

impl Bulk for OneByte {
    fn fill(&mut self, room: &mut [u8]) -> Option<(StreamId, usize)> {
        room[0] = 0xaa;
        Some((0x0102, 1))
    }
}

#[test]
fn the_links_own_frames() {
    let mut link = Link::local(0);
    link.ping();
    let ping = next_frame(&mut link, &mut NoBulk);
    assert_eq!(ping, hex("0001 00"));
    assert_eq!(link.receive(Duration::ZERO, &mut &ping[..], &mut [0; _]), Ok(None));
    assert_eq!(next_frame(&mut link, &mut NoBulk), hex("0001 01"));
    assert_eq!(next_frame(&mut link, &mut OneByte), hex("0006 04 02010000 aa"));

    let long = Message::new(&control::ToMaster::Bytes).with([0xaa; FRAME_BYTES - TAG_BYTES]);
    link.send(Lane::Ordered, long).unwrap();
    assert_eq!(next_frame(&mut link, &mut NoBulk)[..5], hex("3ff0 02 11 aa"));
    assert_eq!(next_frame(&mut link, &mut NoBulk), hex("0003 03 aaaa"));
}

/// The master's side is spoken here with Noise alone, which pins the pattern, the prologue and the
/// one frame that only an encrypted link sends: the report of how much bulk has arrived.
#[test]
fn an_encrypted_link() {
    let builder = snow::Builder::new("Noise_XX_25519_ChaChaPoly_SHA256".parse().unwrap());
    let builder = builder.prologue(b"pinch\x01").unwrap().local_private_key(&[2; 32]).unwrap();
    let (mut noise, mut buffer) = (builder.build_responder().unwrap(), [0; 2048]);
    let (mut first, mut third) = (Vec::new(), Vec::new());
    let dialler = Dialler::new(&SecretKey::from_random([1; 32]), &[], &mut first).unwrap();
    noise.read_message(&first[8..], &mut buffer).unwrap();
    let length = noise.write_message(&[], &mut buffer).unwrap();
    let (mut link, _) = dialler.finish(&buffer[..length], &hello(), &mut third).unwrap();
    let length = noise.read_message(&third[2..], &mut buffer).unwrap();
    assert_eq!(buffer[..length], hex(HELLO));

    let mut cipher = noise.into_transport_mode().unwrap();
    let length = cipher.write_message(&[4; 1024], &mut buffer).unwrap();
    let data = [&hex("0410"), &buffer[..length]].concat();
    assert!(link.receive(Duration::ZERO, &mut &data[..], &mut [0; _]).unwrap().is_some());
    let length =
        cipher.read_message(&next_frame(&mut link, &mut NoBulk)[2..], &mut buffer).unwrap();
    assert_eq!(buffer[..length], hex("05 8008"));
}
