//! Two endpoints over attachments that break at any byte.

use std::collections::VecDeque;

use fastrand::Rng;
use pinch_proto::Fault;
use pinch_proto::fleet::SessionKind;
use pinch_session::Endpoint;
use pinch_session::limits::{OPENING_BYTES, TERMINAL_WINDOW_BYTES};
use pinch_session::record::{Channel, Decoder, Exit, Piece, Purpose, Record, Size, Terminal};

const SIZE: Size = Size { columns: 80, rows: 24 };

fn opening(is_terminal: bool) -> (SessionKind, Record) {
    let terminal = is_terminal.then(|| Terminal { name: "vt100".into(), size: SIZE });
    let purpose = Purpose::Program { words: vec![b"sh".into()], user: None, terminal };
    (purpose.kind(), Record::Open { purpose, linger_millis: 1 })
}

fn bytes_of(records: &[Record]) -> Vec<u8> {
    let mut wire = Vec::new();
    records.iter().for_each(|record| record.write(&mut wire));
    wire
}

/// One channel's bytes: all that will be written, how much has been, and what has come out.
struct Flow {
    channel: Channel,
    all: Vec<u8>,
    written: usize,
    delivered: Vec<u8>,
}

impl Flow {
    fn new(channel: Channel, most: usize, random: &mut Rng) -> Self {
        let mut all = vec![0; random.usize(..=most)];
        random.fill(&mut all);
        Self { channel, all, written: 0, delivered: Vec::new() }
    }

    fn write(&mut self, from: &mut Endpoint, most: usize) {
        let rest = &self.all[self.written..];
        self.written += from.write(self.channel, &rest[..rest.len().min(most)]);
        if self.written == self.all.len() {
            from.close(self.channel);
        }
    }

    fn take(&mut self, to: &mut Endpoint, most: usize) {
        let waiting = to.waiting(self.channel);
        let length = waiting.len().min(most);
        self.delivered.extend_from_slice(&waiting[..length]);
        to.take(self.channel, length);
        let is_whole = self.delivered.len() == self.all.len();
        assert!(is_whole || !to.is_drained(self.channel), "it ends early");
    }
}

fn some_of(wire: &mut VecDeque<u8>, most: usize) -> Vec<u8> {
    let bytes = wire.make_contiguous();
    let bytes = bytes[..most.min(bytes.len())].to_vec();
    wire.drain(..bytes.len());
    bytes
}

/// Gives the number of cuts.
fn session(seed: u64) -> usize {
    let random = &mut Rng::with_seed(seed);
    let (kind, open) = opening(!seed.is_multiple_of(16));
    let most = if kind == SessionKind::Terminal { 150_000 } else { 2_500_000 };
    let (mut client, mut holder) = (Endpoint::client(kind), Endpoint::holder());
    let mut input = Flow::new(Channel::Main, most, random);
    let mut outputs =
        [Flow::new(Channel::Main, most, random), Flow::new(Channel::Errors, 80_000, random)];
    let (mut down, mut up) =
        (VecDeque::from(bytes_of(std::slice::from_ref(&open))), VecDeque::new());
    let (mut starts, mut cuts, mut wanted_size, mut size) = (0, 0, SIZE, SIZE);
    let cut_odds = random.u32(8..200);
    for step in 0.. {
        assert!(step < 1_000_000, "seed {seed} is stuck");
        let amount = [1, 7, 300, most / 8][random.usize(..4)];
        let (amount, mut wire) = (random.usize(1..=amount), Vec::new());
        match random.u8(..9) {
            0 => input.write(&mut client, amount),
            1 if starts > 0 => input.take(&mut holder, amount),
            2 if starts > 0 => outputs[random.usize(..2)].write(&mut holder, amount),
            3 => outputs[random.usize(..2)].take(&mut client, amount),
            4 => {
                client.transmit(&mut wire, amount);
                down.extend(&wire);
            }
            5 => {
                holder.transmit(&mut wire, amount);
                up.extend(&wire);
            }
            6 => {
                let heed = &mut |record| match record {
                    Record::Begin => starts += 1,
                    Record::Size(new) => size = new,
                    other => assert_eq!(other, open),
                };
                holder.receive(&some_of(&mut down, amount), heed).unwrap();
            }
            7 => client.receive(&some_of(&mut up, amount), &mut |it| panic!("{it:?}")).unwrap(),
            8 if random.u8(..20) == 0 => {
                wanted_size.rows = random.u16(..);
                client.resize(wanted_size);
            }
            _ => {}
        }
        if random.u32(..cut_odds) == 0 {
            // What was on its way is lost. A holder that the client has not heard may be lost too.
            if !client.has_begun() && random.bool() {
                holder = Endpoint::holder();
            }
            (down, up) = (bytes_of(std::slice::from_ref(&open)).into(), VecDeque::new());
            client.detach();
            holder.detach();
            cuts += 1;
        }
        let is_written = outputs.iter().all(|flow| flow.written == flow.all.len());
        if is_written && holder.is_drained(Channel::Main) {
            holder.finish(Exit::with(7));
        }
        if client.exit().is_some() && size == wanted_size && starts > 0 {
            break;
        }
    }
    for flow in outputs.iter().chain([&input]) {
        assert!(flow.delivered == flow.all, "seed {seed}: {:?} differs", flow.channel);
    }
    assert_eq!((starts, client.exit()), (1, Some(&Exit::with(7))), "seed {seed}");
    cuts
}

#[test]
fn no_byte_is_lost_or_doubled_and_the_work_starts_once_however_attachments_break() {
    let cuts: usize = (0..160).map(session).sum();
    assert!(cuts > 2000, "only {cuts} cuts");
}

/// A holder whose terminal has written five bytes, and what it makes of these records next.
fn holder_given(records: &[Record], bytes: usize) -> Result<(), Fault> {
    let mut holder = Endpoint::holder();
    holder.receive(&bytes_of(&[opening(true).1]), &mut drop).unwrap();
    holder.write(Channel::Main, b"hello");
    holder.receive(&[bytes_of(records), vec![0; bytes]].concat(), &mut drop)
}

#[test]
fn a_peer_is_held_to_its_offsets_and_its_window() {
    let (channel, resume) = (Channel::Main, |offset| Record::Resume { received: [offset, 0] });
    let data = |offset, length: usize| Record::Data { channel, offset, length: length as u32 };
    let window = TERMINAL_WINDOW_BYTES;
    assert_eq!(holder_given(&[resume(5), data(0, window)], window), Ok(()));
    for (records, bytes) in [
        (vec![resume(6)], 0),
        (vec![resume(0), resume(0)], 0),
        (vec![Record::Begin], 0),
        (vec![resume(2), Record::Taken { channel, offset: 3 }], 0),
        (vec![resume(0), data(1, 1)], 1),
        (vec![resume(0), data(u64::MAX, 2)], 2),
        (vec![resume(0), data(0, window + 1)], window + 1),
        (vec![resume(0), Record::End { channel }, data(0, 1)], 1),
        (vec![resume(0), Record::Exit(Exit::with(0))], 0),
    ] {
        assert!(holder_given(&records, bytes).is_err(), "{records:?}");
    }
}

#[test]
fn a_second_opening_cannot_change_what_a_session_is_for() {
    let (mut holder, mut heeded) = (Endpoint::holder(), Vec::new());
    let wire = bytes_of(&[opening(false).1, opening(true).1]);
    holder.receive(&wire, &mut |record| heeded.push(record)).unwrap();
    assert_eq!(heeded, [opening(false).1]);
}

#[test]
fn damaged_records_never_panic_and_a_long_one_is_refused_at_its_length() {
    let data = Record::Data { channel: Channel::Main, offset: 0, length: 9 };
    let sound =
        bytes_of(&[opening(true).1, Record::Resume { received: [0; 2] }, data, Record::Begin]);
    let random = &mut Rng::with_seed(1);
    let refused = (0..5000).filter(|_| {
        let mut wire = sound.clone();
        wire[random.usize(..sound.len())] = random.u8(..);
        let mut holder = Endpoint::holder();
        let received = holder.receive(&wire, &mut drop);
        holder.transmit(&mut Vec::new(), 100);
        received.is_err()
    });
    assert!(refused.count() > 1000);
    let length = (OPENING_BYTES as u32 + 1).to_le_bytes();
    assert!(matches!(Decoder::default().next(&mut &length[..]), Err(Fault::Oversized { .. })));
}

/// A line here is never edited: a holder outlives the update of its agent, and of the master.
#[test]
fn the_bytes_of_records() {
    let open = |purpose| Record::Open { purpose, linger_millis: 5 };
    let channel = Channel::Errors;
    for (record, body) in [
        (opening(true).1, &b"\0\0\x01\x02sh\0\x01\x05vt100\x50\x18\x01"[..]),
        (open(Purpose::Forward { host: "h".into(), port: 80 }), b"\0\x01\x01h\x50\x05"),
        (open(Purpose::Pull { paths: vec![b"/a".into()] }), b"\0\x02\x01\x02/a\x05"),
        (Record::Resume { received: [300, 1] }, b"\x01\xac\x02\x01"),
        (Record::Begin, b"\x02"),
        (Record::End { channel }, b"\x04\x01"),
        (Record::Taken { channel, offset: 9 }, b"\x05\x01\x09"),
        (Record::Size(SIZE), b"\x06\x50\x18"),
        (Record::Exit(Exit::failed(255, "no".into())), b"\x07\xff\x02no"),
        (Record::HangUp, b"\x08"),
    ] {
        let wire = [&(body.len() as u32).to_le_bytes(), body].concat();
        assert_eq!(bytes_of(std::slice::from_ref(&record)), wire, "{record:?}");
        assert_eq!(Decoder::default().next(&mut &wire[..]), Ok(Some(Piece::Record(record))));
    }
    let bytes = Piece::Bytes { channel, offset: 9, bytes: b"hi" };
    assert_eq!(Decoder::default().next(&mut &b"\x04\0\0\0\x03\x01\x09\x02hi"[..]), Ok(Some(bytes)));
}
