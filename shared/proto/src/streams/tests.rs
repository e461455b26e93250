use std::collections::{BTreeMap, VecDeque};

use fastrand::Rng;

use super::*;

const LIMIT: usize = 6;

/// What every stream carries at each offset, so that a lost, doubled or misplaced byte shows.
fn byte(id: StreamId, offset: u64) -> u8 {
    (offset.wrapping_mul(31) ^ offset >> 8 ^ u64::from(id)) as u8
}

enum Said {
    Open(StreamId, u64),
    Data(StreamId, Vec<u8>),
    Credit(StreamId, u64),
    End(StreamId, u64),
    Reset(StreamId),
}

struct Transfer {
    id: StreamId,
    /// How far this side will send.
    length: u64,
    /// How far it has dealt with what came, and how much more it has room for.
    taken: u64,
    window: u64,
}

struct Side {
    streams: Streams<Transfer>,
    opens_left: usize,
    said: VecDeque<Said>,
    /// For each stream that ran to both its ends: how far it sent, and how far it received.
    finished: BTreeMap<StreamId, (u64, u64)>,
    reset: Vec<StreamId>,
}

fn begin(stream: &mut Stream<Transfer>, offset: u64, rng: &mut Rng) {
    let (length, window) = (offset + rng.u64(..2000), rng.u64(1..600));
    stream.owner = Transfer { id: stream.id(), length, taken: offset, window };
    stream.priority = if rng.bool() { Priority::Bulk } else { Priority::Interactive };
    stream.inflow = Inflow::at(offset);
    stream.outflow.start(offset);
}

const UNSET: Transfer = Transfer { id: 0, length: 0, taken: 0, window: 0 };

impl Side {
    fn new(series: Series) -> Self {
        let (said, finished, reset) = Default::default();
        Self { streams: Streams::new(series, 2 * LIMIT), opens_left: LIMIT, said, finished, reset }
    }

    fn act(&mut self, rng: &mut Rng) {
        if self.opens_left > 0 && rng.u8(..8) == 0 {
            self.opens_left -= 1;
            let (stream, offset) = (self.streams.open(UNSET).unwrap(), rng.u64(..2) << 33);
            begin(stream, offset, rng);
            self.said.push_back(Said::Open(stream.id(), offset));
        }
        let mut room = vec![0; rng.usize(1..200)];
        let mut source = |transfer: &mut Transfer, offset: u64, into: &mut [u8]| {
            let length = rng.usize(..=into.len());
            (offset..).zip(&mut into[..length]).for_each(|(at, it)| *it = byte(transfer.id, at));
            length
        };
        if let Some((id, length)) = self.streams.fill(&mut room, &mut source) {
            self.said.push_back(Said::Data(id, room[..length].into()));
        }
        let Some(stream) = rng.choice(self.streams.iter_mut()) else { return };
        let Stream { id, outflow, inflow, owner, .. } = stream;
        let (id, supplied) = (*id, outflow.sent() + outflow.unsent() + rng.u64(..500));
        outflow.supply(supplied.min(owner.length));
        if supplied >= owner.length {
            outflow.close();
        }
        self.said.extend(outflow.take_end().map(|length| Said::End(id, length)));
        owner.taken = rng.u64(owner.taken..=inflow.received());
        self.said.extend(inflow.top_up(owner.taken, owner.window).map(|it| Said::Credit(id, it)));
        if outflow.has_ended() && inflow.has_ended() {
            assert_eq!(outflow.sent(), owner.length);
            self.finished.insert(id, (outflow.sent(), inflow.received()));
            self.streams.remove(id);
        } else if rng.u16(..400) == 0 {
            self.streams.remove(id);
            self.reset.push(id);
            self.said.push_back(Said::Reset(id));
        }
    }

    fn hear(&mut self, said: Said, rng: &mut Rng) {
        match said {
            Said::Open(id, offset) => begin(self.streams.accept(id, UNSET).unwrap(), offset, rng),
            Said::Data(id, bytes) => {
                if self.streams.receive(id, bytes.len()).unwrap().is_some() {
                    let Stream { inflow, owner, .. } = self.streams.get(id).unwrap();
                    let offsets = inflow.received() - bytes.len() as u64..inflow.received();
                    assert!(offsets.map(|at| byte(id, at)).eq(bytes));
                    assert!(inflow.received() - owner.taken <= owner.window);
                }
            }
            Said::Credit(id, offset) => self.streams.credit(id, offset),
            Said::End(id, length) => {
                if let Some(stream) = self.streams.get(id) {
                    assert_eq!(stream.inflow.received(), length);
                    stream.inflow.end();
                }
            }
            Said::Reset(id) => drop(self.streams.remove(id)),
        }
    }

    fn is_idle(&self) -> bool {
        self.opens_left == 0 && self.said.is_empty() && self.streams.iter().len() == 0
    }
}

#[test]
fn streams_from_both_sides_arrive_whole_within_their_credit_and_always_end() {
    let (mut finished, mut reset) = (0, 0);
    for seed in 0..200 {
        let rng = &mut Rng::with_seed(seed);
        let [agent, master] = &mut [Series::Requests, Series::Master].map(Side::new);
        let is_done = (0..200_000).any(|_| {
            let (one, other) =
                if rng.bool() { (&mut *agent, &mut *master) } else { (&mut *master, &mut *agent) };
            one.act(rng);
            for _ in 0..rng.usize(..=other.said.len().min(4)) {
                one.hear(other.said.pop_front().unwrap(), rng);
            }
            agent.is_idle() && master.is_idle()
        });
        assert!(is_done, "seed {seed}: a stream is stuck");
        for (id, &(sent, received)) in &agent.finished {
            let theirs = master.finished.get(id);
            assert!(theirs == Some(&(received, sent)) || master.reset.contains(id), "seed {seed}");
        }
        finished += agent.finished.len();
        reset += agent.reset.len();
    }
    assert!(finished > 1000 && reset > 50, "{finished} finished and {reset} were reset");
}

/// A stream with all the credit that it can use.
fn sender(streams: &mut Streams<()>, priority: Priority, bytes: u64) -> StreamId {
    let stream = streams.open(()).unwrap();
    stream.priority = priority;
    stream.outflow.start(0);
    stream.outflow.credit(u64::MAX);
    stream.outflow.supply(bytes);
    stream.id()
}

fn next(streams: &mut Streams<()>) -> Option<StreamId> {
    streams.fill(&mut [0; 100], &mut |(), _, into| into.len()).map(|(id, _)| id)
}

fn type_a_key(streams: &mut Streams<()>, id: StreamId) {
    let outflow = &mut streams.get(id).unwrap().outflow;
    outflow.supply(outflow.sent() + 1);
}

#[test]
fn a_keystroke_waits_for_at_most_one_frame_whatever_floods_beside_it() {
    for seed in 0..100 {
        let (rng, streams) = (&mut Rng::with_seed(seed), &mut Streams::new(Series::Master, 99));
        for _ in 0..rng.u8(1..20) {
            sender(streams, rng.choice([Priority::Bulk, Priority::Interactive]).unwrap(), 1 << 40);
        }
        let shell = sender(streams, Priority::Interactive, 0);
        for _ in 0..20 {
            (0..rng.u8(..3)).for_each(|_| assert_ne!(next(streams), Some(shell)));
            type_a_key(streams, shell);
            assert!((0..2).any(|_| next(streams) == Some(shell)), "seed {seed}");
        }
    }
}

#[test]
fn no_stream_starves_while_others_chatter_come_and_go() {
    for seed in 0..100 {
        let (rng, streams) = (&mut Rng::with_seed(seed), &mut Streams::new(Series::Master, 99));
        let mut shells: Vec<_> =
            (0..3).map(|_| sender(streams, Priority::Interactive, 0)).collect();
        let mut waits: BTreeMap<_, _> =
            (0..rng.u8(1..6)).map(|_| (sender(streams, Priority::Bulk, 1 << 40), 0)).collect();
        for frame in 0..500 {
            if frame % 50 == 0 {
                streams.remove(shells.swap_remove(rng.usize(..3)));
                shells.push(sender(streams, Priority::Interactive, 0));
            }
            shells.iter().for_each(|&shell| type_a_key(streams, shell));
            let (sent, longest) = (next(streams).unwrap(), 2 * (streams.iter().len() + 1));
            for (id, wait) in &mut waits {
                *wait = if *id == sent { 0 } else { *wait + 1 };
                assert!(*wait <= longest, "seed {seed}");
            }
        }
    }
}

#[test]
fn a_peer_is_held_to_its_credit_its_end_and_the_limit() {
    let mut streams = Streams::new(Series::Master, 2);
    let past = Err(Fault::Unexpected("data past its credit"));
    streams.accept(2, ()).unwrap().inflow = Inflow::at(10);
    assert_eq!(streams.receive(2, 1), past);
    let inflow = &mut streams.get(2).unwrap().inflow;
    assert_eq!([20, 15].map(|offset| inflow.grant(offset)), [Some(20), None]);
    assert_eq!(streams.receive(2, 11), past);
    assert_eq!(streams.receive(2, 9), Ok(Some(&mut ())));
    streams.get(2).unwrap().inflow.end();
    assert_eq!(streams.receive(2, 1), Err(Fault::Unexpected("data after its end")));
    assert_eq!(streams.receive(4, 1 << 20), Ok(None), "it crossed with a reset");

    assert!(streams.accept(2, ()).is_err() && streams.accept(4, ()).is_ok());
    assert!(streams.accept(6, ()).is_err() && streams.open(()).is_none());
}

#[test]
fn ids_stay_in_their_series_when_they_wrap_and_skip_those_in_use() {
    for (series, first) in
        [(Series::Returns, 2), (Series::Requests, 3), (Series::Master, 1 << 31 | 1)]
    {
        let mut streams = Streams::new(series, 9);
        assert_eq!(streams.open(()).unwrap().id(), first);
        streams.last_opened = series.after(u32::MAX - 6);
        let mut ids: Vec<_> = (0..8).map(|_| streams.open(()).unwrap().id()).collect();
        assert!(ids.iter().all(|&id| Series::of(id) == series && id != first), "{ids:?}");
        ids.sort();
        ids.dedup();
        assert_eq!(ids.len(), 8);
    }
}
