//! Two links joined in memory.

use std::collections::VecDeque;
use std::time::Duration;

use fastrand::Rng;
use pinch_proto::control::ToMaster;
use pinch_proto::fleet::Hello;
use pinch_proto::handshake::{self, Dialler, Listener, PREAMBLE};
use pinch_proto::keys::SecretKey;
use pinch_proto::limits::{
    ANSWER_BYTES, BACKLOG_BYTES, ENVELOPE_BYTES, FRAME_BYTES, HANDSHAKE_BYTES, PACE_FLOOR_BYTES,
    TAG_BYTES,
};
use pinch_proto::{Bulk, Fault, Incoming, Lane, Link, Message, NoBulk, Payload, StreamId, decode};

const NOW: Duration = Duration::ZERO;

/// A stream's bytes, or with no stream a message's payload.
type Arrival = (Option<StreamId>, Vec<u8>);

fn key(byte: u8) -> SecretKey {
    SecretKey::from_random([byte; 32])
}

/// The agent's link, and the master's before it admits the agent.
fn shake_hands(trusted: &SecretKey) -> Result<(Link, Link), Fault> {
    let hello = Hello {
        id: "kiosk".parse().unwrap(),
        version: String::new(),
        capabilities: Default::default(),
        instance: None,
        heartbeat_seconds: 60,
        clock_seconds: 0,
        grains_checksum: 0,
        token: String::new(),
    };
    let [mut first, mut second, mut third] = [const { Vec::new() }; 3];
    let dialler = Dialler::new(&key(1), &[trusted.public().fingerprint()], &mut first)?;
    let listener = Listener::new(&[key(2), key(3)], &first[PREAMBLE.len() + 2..], &mut second)?;
    let (agent, _) = dialler.finish(&second[2..], &hello, &mut third)?;
    Ok((agent, listener.finish(&third[2..])?.0))
}

fn encrypted() -> (Link, Link) {
    let (agent, mut master) = shake_hands(&key(2)).unwrap();
    master.admit(true);
    (agent, master)
}

fn message(payload: &[u8]) -> Message {
    Message::new(&ToMaster::Bytes).with(payload)
}

fn next_frame(link: &mut Link, bulk: &mut dyn Bulk) -> Option<Vec<u8>> {
    let mut wire = [0; FRAME_BYTES + 2];
    let length = link.transmit(NOW, bulk, &mut [0; _], &mut wire).unwrap();
    (length > 0).then(|| wire[..length].into())
}

fn all_frames(link: &mut Link, bulk: &mut dyn Bulk) -> Vec<u8> {
    std::iter::from_fn(|| next_frame(link, bulk)).collect::<Vec<_>>().concat()
}

fn receive(link: &mut Link, mut wire: &[u8]) -> Result<Vec<Arrival>, Fault> {
    let (mut plain, mut arrivals) = ([0; _], Vec::new());
    while let Some(incoming) = link.receive(NOW, &mut wire, &mut plain)? {
        arrivals.push(match incoming {
            Incoming::Message(bytes) => (None, decode::<ToMaster>(bytes)?.1.into()),
            Incoming::Data(stream, bytes) => (Some(stream), bytes.into()),
        });
    }
    Ok(arrivals)
}

/// Streams, numbered by their places, that take turns.
struct Streams<'a>(VecDeque<(StreamId, &'a [u8])>);

impl Bulk for Streams<'_> {
    fn fill(&mut self, room: &mut [u8]) -> Option<(StreamId, usize)> {
        let (stream, bytes) = self.0.pop_front()?;
        let (now, later) = bytes.split_at(bytes.len().min(room.len()));
        room[..now.len()].copy_from_slice(now);
        self.0.extend((!later.is_empty()).then_some((stream, later)));
        Some((stream, now.len()))
    }
}

/// Moves all that can go, in reads of random sizes, with the answers that pacing needs.
fn converse(from: &mut Link, to: &mut Link, bulk: &mut dyn Bulk, rng: &mut Rng) -> Vec<Arrival> {
    let mut arrivals = Vec::new();
    while let wire @ [_, ..] = &all_frames(from, bulk)[..] {
        let mut rest = wire;
        while !rest.is_empty() {
            let most = [3, 2000, 40_000][rng.usize(..3)].min(rest.len());
            arrivals.extend(receive(to, rest.split_off(..rng.usize(1..=most)).unwrap()).unwrap());
        }
        assert_eq!(receive(from, &all_frames(to, &mut NoBulk)), Ok(Vec::new()));
    }
    arrivals
}

#[test]
fn any_mix_cut_anywhere_arrives_whole_and_in_the_order_of_its_lane() {
    let mut noise = vec![0; 8 * FRAME_BYTES];
    Rng::with_seed(0).fill(&mut noise);
    for seed in 0..200 {
        let rng = &mut Rng::with_seed(seed);
        let bytes = |rng: &mut Rng| {
            let at_the_edge = FRAME_BYTES - TAG_BYTES - 4..FRAME_BYTES - TAG_BYTES + 2;
            let lengths = [1..50, at_the_edge, 1..4 * FRAME_BYTES][rng.usize(..3)].clone();
            &noise[rng.usize(..FRAME_BYTES)..][..rng.usize(lengths)]
        };
        let (mut from, mut to) =
            if seed % 2 == 0 { encrypted() } else { (Link::local(0), Link::local(ANSWER_BYTES)) };
        let streams: Vec<_> = (0..rng.u32(..4)).map(|stream| (stream, bytes(rng))).collect();
        // A payload's first byte says which lane it should keep its place in.
        let mut lanes = [Vec::new(), Vec::new()];
        for _ in 0..rng.u8(..10) {
            let (lane, body) = (rng.choice([Lane::Urgent, Lane::Ordered]).unwrap(), bytes(rng));
            let overtakes = lane == Lane::Urgent && 2 + body.len() <= FRAME_BYTES - TAG_BYTES;
            let payload = [&[u8::from(overtakes)], body].concat();
            from.send(lane, message(&payload)).unwrap();
            lanes[usize::from(overtakes)].push(payload);
        }

        let arrivals = converse(&mut from, &mut to, &mut Streams(streams.clone().into()), rng);

        let of = |wanted| arrivals.iter().filter(move |it| it.0 == wanted).map(|it| &it.1[..]);
        for (lane, sent) in (0..).zip(lanes) {
            assert!(of(None).filter(|payload| payload[0] == lane).eq(&sent), "seed {seed}");
        }
        for (stream, sent) in streams {
            assert!(of(Some(stream)).collect::<Vec<_>>().concat() == sent, "seed {seed}");
        }
        assert_eq!(from.backlog(), 0, "seed {seed}");
    }
}

#[test]
fn an_urgent_message_overtakes_bulk_that_has_filled_the_path() {
    let (mut agent, mut master) = encrypted();
    let long = vec![0; 100 * FRAME_BYTES];
    let mut bulk = Streams([(2, &long[..])].into());
    agent.send(Lane::Ordered, message(&long)).unwrap();
    let in_flight = all_frames(&mut agent, &mut bulk);
    assert!(in_flight.len() as u64 <= PACE_FLOOR_BYTES + 1024, "{}", in_flight.len());
    receive(&mut master, &in_flight).unwrap();

    agent.send(Lane::Ordered, message(b"later")).unwrap();
    agent.send(Lane::Urgent, message(b"now")).unwrap();
    let arrivals = receive(&mut master, &all_frames(&mut agent, &mut bulk));
    assert_eq!(arrivals, Ok(vec![(None, b"now".into())]));
}

#[test]
fn a_frame_that_is_changed_repeated_or_moved_is_forged() {
    let two_frames = || {
        let (mut agent, master) = encrypted();
        let frames = [b"one", b"two"].map(|payload| {
            agent.send(Lane::Urgent, message(payload)).unwrap();
            next_frame(&mut agent, &mut NoBulk).unwrap()
        });
        (frames, master)
    };
    for at in 2..two_frames().0[0].len() {
        let ([mut first, _], mut master) = two_frames();
        first[at] ^= 1;
        assert_eq!(receive(&mut master, &first), Err(Fault::Forged), "byte {at}");
    }
    let ([first, _], mut master) = two_frames();
    assert_eq!(receive(&mut master, &first.repeat(2)), Err(Fault::Forged));
    let ([_, second], mut master) = two_frames();
    assert_eq!(receive(&mut master, &second), Err(Fault::Forged));
}

#[test]
fn until_it_is_admitted_a_peer_can_only_ping() {
    let (mut agent, mut master) = shake_hands(&key(2)).unwrap();
    agent.ping();
    assert_eq!(receive(&mut master, &all_frames(&mut agent, &mut NoBulk)), Ok(Vec::new()));
    assert!(next_frame(&mut master, &mut NoBulk).is_some(), "the ping is answered");

    for (payload, data) in [(1, 0), (2 * FRAME_BYTES, 0), (0, 1)] {
        let (mut agent, mut master) = shake_hands(&key(2)).unwrap();
        if payload > 0 {
            agent.send(Lane::Ordered, message(&vec![0; payload])).unwrap();
        }
        let frame = next_frame(&mut agent, &mut Streams(vec![(2, &b"x"[..]); data].into()));
        let fault = Fault::Unexpected("a message before admission");
        assert_eq!(receive(&mut master, &frame.unwrap()), Err(fault));
    }
}

#[test]
fn the_master_answers_under_a_key_that_the_agent_trusts_or_is_refused() {
    assert!(shake_hands(&key(2)).is_ok() && shake_hands(&key(3)).is_ok());
    let newest = key(3).public().fingerprint();
    assert_eq!(shake_hands(&key(4)).err(), Some(Fault::UntrustedKey(newest)));
}

#[test]
fn a_bad_frame_is_a_fault() {
    let cases: [(&[u8], Fault); 8] = [
        (&[0x40, 0x01], Fault::Oversized { bytes: FRAME_BYTES + 1, limit: FRAME_BYTES }),
        (&[0, 0], Fault::Malformed),
        (&[0, 1, 6], Fault::UnknownKind(6)),
        (&[0, 1, 15], Fault::UnknownKind(15)),
        (&[0, 1, 255], Fault::Malformed),
        (&[0, 1, 3], Fault::Malformed),
        (&[0, 4, 4, 1, 0, 0], Fault::Malformed),
        (&[0, 2, 5, 1], Fault::Unexpected("a report of bytes that were not sent")),
    ];
    for (wire, fault) in cases {
        assert_eq!(receive(&mut Link::local(0), wire), Err(fault), "{wire:?}");
    }
}

#[test]
fn frames_and_messages_are_taken_up_to_their_limits() {
    let longest = [&[0x40, 0, 17], &[0; FRAME_BYTES - 1][..]].concat();
    assert_eq!(receive(&mut Link::local(0), &longest).map(|all| all.len()), Ok(1));

    let limit = 100 + ENVELOPE_BYTES;
    for (bytes, arrived) in
        [(limit, Ok(1)), (limit + 1, Err(Fault::Oversized { bytes: limit + 1, limit }))]
    {
        let mut sender = Link::local(0);
        sender.send(Lane::Ordered, message(&vec![0; bytes - 1])).unwrap();
        let wire = all_frames(&mut sender, &mut NoBulk);
        assert_eq!(receive(&mut Link::local(100), &wire).map(|all| all.len()), arrived);
    }

    let length = |bytes: usize| handshake::message_length((bytes as u16).to_be_bytes()).ok();
    assert_eq!([HANDSHAKE_BYTES, HANDSHAKE_BYTES + 1].map(length), [Some(HANDSHAKE_BYTES), None]);
}

#[test]
fn a_peer_that_does_not_read_holds_no_more_than_the_backlog() {
    for bytes in [0, 1 << 20] {
        let (mut link, payload) = (Link::local(0), Payload::from(vec![0; bytes]));
        let send = |link: &mut Link| link.send(Lane::Ordered, message(&[]).with(payload.clone()));
        let fault = (0..=BACKLOG_BYTES / (bytes + 32)).find_map(|_| send(&mut link).err());
        assert_eq!(fault, Some(Fault::Backlog));
        assert!((BACKLOG_BYTES - bytes - 128..=BACKLOG_BYTES).contains(&link.backlog()));

        let full = link.backlog();
        while link.backlog() == full {
            next_frame(&mut link, &mut NoBulk);
        }
        assert_eq!(send(&mut link), Ok(()));
    }
}
