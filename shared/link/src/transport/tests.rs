use std::cell::RefCell;
use std::collections::VecDeque;
use std::os::unix::net::UnixStream;

use futures_lite::future;
use pinch_proto::fleet::{Hello, Start, ToAgent};
use pinch_proto::keys::SecretKey;
use pinch_proto::{
    Bulk, Capabilities, Fault, Incoming, Jid, Lane, Link, Message, StreamId, decode,
};

use super::*;
use crate::{Connection, Peer, noise};

/// A layer such as TLS: it holds bytes back in both directions, and moves them in odd amounts.
struct Layer {
    socket: Async<UnixStream>,
    input: RefCell<VecDeque<u8>>,
    output: RefCell<Vec<u8>>,
    rng: RefCell<fastrand::Rng>,
}

impl Layer {
    fn some_of(&self, most: usize) -> usize {
        self.rng.borrow_mut().usize(1..=most.min(3000))
    }
}

impl Transport for Layer {
    fn read(&self, into: &mut [u8]) -> io::Result<usize> {
        let mut input = self.input.borrow_mut();
        if input.is_empty() {
            let mut record = [0; 5000];
            let length = self.socket.read(&mut record)?;
            input.extend(&record[..length]);
        }
        let most = self.some_of(into.len());
        io::Read::read(&mut *input, &mut into[..most])
    }

    fn write(&self, bytes: &[u8]) -> io::Result<usize> {
        if !self.output.borrow().is_empty() {
            return Err(ErrorKind::WouldBlock.into());
        }
        self.output.replace(bytes[..self.some_of(bytes.len())].into());
        Ok(self.output.borrow().len())
    }

    fn poll_readable(&self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        match self.input.borrow().is_empty() {
            true => self.socket.poll_readable(context),
            false => Poll::Ready(Ok(())),
        }
    }

    fn poll_writable(&self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.poll_flush(context)
    }

    fn poll_flush(&self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        let mut output = self.output.borrow_mut();
        while !output.is_empty() {
            match unless_blocked(self.socket.write(&output))? {
                Some(length) => drop(output.drain(..length)),
                None => ready!(self.socket.poll_writable(context))?,
            }
        }
        Poll::Ready(Ok(()))
    }
}

/// Keeps what comes, and closes at `EventsStored`.
struct Listener<'a>(&'a Connection, Vec<(ToAgent, Vec<u8>)>);

impl Bulk for Listener<'_> {
    fn fill(&mut self, _: &mut [u8]) -> Option<(StreamId, usize)> {
        None
    }
}

impl Peer for Listener<'_> {
    fn receive(&mut self, incoming: Incoming<'_>) -> Result<(), Fault> {
        let Incoming::Message(bytes) = incoming else { return Err(Fault::Unexpected("data")) };
        match decode(bytes)? {
            (ToAgent::EventsStored, _) => self.0.close("done"),
            (message, payload) => self.1.push((message, payload.into())),
        }
        Ok(())
    }
}

/// What an agent that declares `capabilities` hears when the master sends it `messages`.
fn converse(
    seed: u64,
    capabilities: Capabilities,
    messages: &[(ToAgent, Vec<u8>)],
) -> Vec<(ToAgent, Vec<u8>)> {
    let [near, far] = <[_; 2]>::from(Async::<UnixStream>::pair().unwrap()).map(|socket| {
        let (input, output) = Default::default();
        Layer { socket, input, output, rng: fastrand::Rng::with_seed(seed).into() }
    });
    let keys = [1, 2].map(|byte| SecretKey::from_random([byte; 32]));
    let hello = Hello {
        id: "pi".parse().unwrap(),
        version: String::new(),
        capabilities,
        instance: None,
        heartbeat_seconds: 60,
        clock_seconds: 0,
        grains_checksum: 0,
        token: String::new(),
    };
    let agent = async {
        let (mut link, _): (Link, _) = noise::dial(&near, &keys[0], &[], &hello).await.unwrap();
        let connection = Connection::default();
        let mut listener = Listener(&connection, Vec::new());
        assert_eq!(connection.drive(&near, &mut link, &mut listener).await.to_string(), "done");
        listener.1
    };
    let master = async {
        let (mut link, _, hello) = noise::answer(&far, &keys[1..]).await.unwrap();
        let connection = Connection::default();
        connection.admit();
        connection.set_peer_capabilities(hello.capabilities);
        for (body, payload) in messages {
            connection.send(Lane::Ordered, Message::new(body).with(&payload[..]));
        }
        connection.send(Lane::Ordered, Message::new(&ToAgent::EventsStored));
        let ended = connection.drive(&far, &mut link, &mut Listener(&connection, Vec::new())).await;
        panic!("the master's end has closed: {ended}")
    };
    async_io::block_on(future::or(agent, master))
}

#[test]
fn a_link_runs_over_a_layer_that_holds_bytes_back() {
    for seed in 0..10 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let message = |_| (ToAgent::Wait, (0..rng.usize(..60_000)).map(|it| it as u8).collect());
        let messages: Vec<_> = (0..5).map(message).collect();
        assert!(converse(seed, Capabilities::NONE, &messages) == messages, "seed {seed}");
    }
}

#[test]
fn a_peer_is_sent_only_what_it_has_declared() {
    let start = Start { jid: Jid(1), age: 0, recovered: false, function: "a.b".into() };
    let messages = [ToAgent::StartQueued(start), ToAgent::Wait].map(|body| (body, Vec::new()));
    let unknown = Capabilities(1 << 63);
    assert_eq!(converse(0, unknown, &messages), messages[1..]);
    assert_eq!(converse(0, unknown.and(Capabilities::QUEUED_START), &messages), messages);
}
