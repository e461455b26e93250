use std::cell::RefCell;
use std::rc::Rc;

use async_channel::Receiver;
use pinch_proto::fleet::{SessionKind, Start};
use pinch_proto::keys::{Fingerprint, PublicKey};
use pinch_proto::{InstanceId, Lane, Status};

use super::*;
use crate::messages::{Asker, Question};
use crate::store::{Body, Report};

/// A relay with one connection, number 7, and what has reached either side of it.
struct Rig {
    relay: Relay,
    down: Rc<RefCell<Vec<ToGateway>>>,
    up: Receiver<Up>,
}

impl Rig {
    fn new() -> Self {
        let down = Rc::<RefCell<Vec<_>>>::default();
        let to = down.clone();
        let relay = Relay::new(Rc::new(move |message| to.borrow_mut().push(message)));
        let mut rig = Self { relay, down, up: async_channel::unbounded().1 };
        let caller = Caller {
            id: "pi".parse().unwrap(),
            key: PublicKey([1; 32]),
            address: [10, 0, 0, 1].into(),
            instance: Some(InstanceId(1)),
            capabilities: Default::default(),
            token: None,
            version: String::new(),
            clock_skew: 0,
            grains_checksum: 0,
        };
        rig.relay.send_up(ToCoordinator::Connected(local(7), caller.into()), Duration::ZERO);
        rig.elect();
        rig.welcome(1, 1, false);
        assert_eq!((rig.heard().len(), rig.orders().len()), (0, 1));
        rig
    }

    /// Gives how far the connection is said to have got.
    fn elect(&mut self) -> Option<Reached> {
        let (out, up) = async_channel::unbounded();
        self.up = up;
        self.relay.attach(out, 3, Duration::ZERO);
        let Ok(Up::Gateway(ToCoordinator::Announced(id, _, earlier))) = self.up.try_recv() else {
            return None;
        };
        assert_eq!(id, ConnectionId { gateway: 3, serial: 7 });
        assert!(matches!(self.up.try_recv(), Ok(Up::Announced)));
        Some(earlier.reached)
    }

    fn order(&mut self, order: ToConnection) {
        self.relay.send_down(ToGateway::To(ConnectionId { gateway: 3, serial: 7 }, order));
    }

    fn welcome(&mut self, epoch: u64, key: u8, wants_grains: bool) {
        self.order(ToConnection::Welcome(Welcome {
            epoch: Epoch(epoch),
            capabilities: Default::default(),
            keys: vec![Fingerprint([key; 32])],
            retired: Vec::new(),
            wants_grains,
            clock_seconds: 0,
        }));
    }

    fn say(&mut self, message: FromAgent) {
        self.relay.send_up(ToCoordinator::From(local(7), message), Duration::ZERO);
    }

    fn heard(&self) -> Vec<FromAgent> {
        let said = |message| match message {
            Up::Gateway(ToCoordinator::From(_, message)) => Some(message),
            _ => None,
        };
        std::iter::from_fn(|| self.up.try_recv().ok()).filter_map(said).collect()
    }

    fn orders(&self) -> Vec<ToConnection> {
        let order =
            |message| if let ToGateway::To(_, order) = message { Some(order) } else { None };
        self.down.take().into_iter().filter_map(order).collect()
    }
}

fn result(number: u64) -> FromAgent {
    let report = Report { status: Status::returned(0), body: Body::Inline([].into()) };
    let ticket = Ticket::Local(number);
    FromAgent::Result(JobResult { ticket, durable: true, about: Vec::new(), report })
}

#[test]
fn a_job_is_not_started_while_the_agents_word_on_it_is_on_its_way() {
    let send = |message| ToConnection::Send { lane: Lane::Ordered, message, payload: None };
    let (jid, ticket) = (Jid(1), Ticket::Issued(Epoch(1), Jid(1)));
    let start = ToAgent::Start(Start { jid, age: 0, recovered: true, function: "cmd.run".into() });
    let is_started = |rig: &mut Rig| {
        rig.orders();
        rig.order(send(start.clone()));
        !rig.orders().is_empty()
    };
    for first in [ToAgent::Ask { jid }, start.clone()] {
        let mut rig = Rig::new();
        rig.order(send(first));
        rig.elect();
        rig.welcome(1, 1, false);
        assert!(!is_started(&mut rig));
        let FromAgent::Result(declined) = result(0) else { unreachable!() };
        rig.say(FromAgent::Result(JobResult { ticket, ..declined }));
        assert!(!is_started(&mut rig));
        rig.order(send(ToAgent::Stored { ticket }));
        assert!(is_started(&mut rig));
        rig.say(FromAgent::Later { jid, wait: Duration::ZERO });
        assert!(is_started(&mut rig));
    }
}

#[test]
fn what_is_unanswered_is_repeated_after_the_next_welcome_and_nothing_else_is() {
    let mut rig = Rig::new();
    let asked = |number| FromAgent::Ask(number, Question::Tree(Asker::Device));
    [result(1), result(2), asked(5), asked(6)].into_iter().for_each(|it| rig.say(it));
    let message = ToAgent::Stored { ticket: Ticket::Local(1) };
    rig.order(ToConnection::Send { lane: Lane::Urgent, message, payload: None });
    rig.relay.send_down(ToGateway::Answer(5, Answer::Tree(None)));
    rig.relay.detach();
    rig.say(FromAgent::Events { run: 1, events: None });

    rig.orders();
    assert_eq!((rig.elect(), rig.heard().len()), (Some(Reached::Present), 0));
    rig.welcome(1, 1, false);
    assert!(matches!(
        rig.heard()[..],
        [
            FromAgent::Result(JobResult { ticket: Ticket::Local(2), .. }),
            FromAgent::Ask(6, _),
            FromAgent::Events { .. }
        ]
    ));
    assert!(rig.orders().is_empty(), "the agent is sent nothing");
    rig.welcome(1, 2, false);
    assert!(matches!(rig.orders()[..], [ToConnection::Welcome(_)]) && rig.heard().is_empty());
}

#[test]
fn a_question_is_answered_when_its_connection_ends_with_no_coordinator() {
    let mut rig = Rig::new();
    rig.relay.detach();
    rig.say(FromAgent::Ask(5, Question::Tree(Asker::Device)));
    rig.say(FromAgent::Gone { silent_for: Duration::ZERO, went_silent: false });
    rig.say(FromAgent::Ask(6, Question::Tree(Asker::Device)));
    assert!(matches!(rig.down.take()[..], [ToGateway::Answer(5, _), ToGateway::Answer(6, _)]));
    assert!(rig.elect().is_none() && rig.relay.askers.is_empty());
}

#[test]
fn grains_are_repeated_if_they_are_kept_and_otherwise_the_agent_connects_again() {
    let mut rig = Rig::new();
    rig.say(FromAgent::Grains(Ok([1, 2].into())));
    rig.elect();
    rig.welcome(1, 1, true);
    assert!(matches!(&rig.heard()[..], [FromAgent::Grains(Ok(grains))] if **grains == [1, 2]));
    rig.relay.keep_grains(8, vec![0; KEPT_GRAINS_BYTES].into());
    rig.elect();
    rig.welcome(1, 1, true);
    assert!(matches!(rig.orders()[..], [ToConnection::Close(_)]));
    assert!(rig.elect().is_none());
}

#[test]
fn an_agent_connects_again_for_another_stores_epoch() {
    let mut rig = Rig::new();
    rig.elect();
    rig.welcome(2, 1, false);
    assert!(matches!(rig.orders()[..], [ToConnection::Close(_)]));
}

#[test]
fn one_coordinators_shell_never_gets_the_bytes_of_anothers() {
    let mut rig = Rig::new();
    let open = |rig: &mut Rig| {
        let open = ToAttachment::Open { session: 1, kind: SessionKind::Terminal, may_start: true };
        rig.order(ToConnection::Attachment(0, open));
        let [ToConnection::Attachment(number, _)] = rig.orders()[..] else { panic!("no stream") };
        number
    };
    let old = open(&mut rig);
    rig.elect();
    assert!(
        matches!(rig.orders()[..], [ToConnection::Attachment(it, ToAttachment::Close)] if it == old)
    );
    rig.welcome(1, 1, false);
    let new = open(&mut rig);
    rig.say(FromAgent::Attachment(old, FromAttachment::Bytes(vec![1])));
    rig.say(FromAgent::Attachment(new, FromAttachment::Sent(2)));
    assert!(matches!(rig.heard()[..], [FromAgent::Attachment(0, FromAttachment::Sent(2))]));
}

#[test]
fn bytes_that_are_carried_with_no_coordinator_are_counted_once_by_the_next() {
    let mut rig = Rig::new();
    rig.relay.detach();
    for _ in 0..2 {
        let used = vec![(local(7), Volume { sent: 1, received: 20 })];
        rig.relay.send_up(ToCoordinator::Used(used), Duration::ZERO);
    }
    rig.elect();
    let Ok(Up::Gateway(ToCoordinator::Used(used))) = rig.up.try_recv() else { panic!("no count") };
    assert_eq!(used, [(ConnectionId { gateway: 3, serial: 7 }, Volume { sent: 2, received: 40 })]);
    rig.elect();
    assert!(rig.up.is_empty());
}
