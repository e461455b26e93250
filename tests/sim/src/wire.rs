//! One connection: two real links, and between them bytes that come late, in pieces or never.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::LazyLock;
use std::time::Duration;

use pinch_proto::fleet::Hello;
use pinch_proto::handshake::{Dialler, Listener, PREAMBLE};
use pinch_proto::keys::{PublicKey, SecretKey};
use pinch_proto::limits::{ARGUMENT_BYTES, FRAME_BYTES};
use pinch_proto::{Beat, Bulk, Fault, Frame, Incoming, Lane, Link, Liveness, Message};

use crate::scene::{Scene, Verdict};

/// What the sockets and the network hold in one direction. A sender waits at this.
const PATH_BYTES: usize = 96 * 1024;
pub const QUIET: Duration = Duration::from_secs(15);
const PATIENCE: Duration = Duration::from_secs(30);

/// The agent's and the master's.
pub static KEYS: LazyLock<[(SecretKey, PublicKey); 2]> = LazyLock::new(|| {
    [1, 2].map(|byte| SecretKey::from_random([byte; 32])).map(|key| (key.clone(), key.public()))
});

thread_local! {
    static BUFFERS: RefCell<(Frame, [u8; FRAME_BYTES + 2])> = const { RefCell::new(([0; _], [0; _])) };
}

#[derive(Default)]
pub struct Wire {
    /// Bytes on their way to each end.
    towards: [RefCell<Vec<u8>>; 2],
    has_hung_up: [Cell<bool>; 2],
    /// Nothing arrives before this time, not even a hang-up.
    stalled_until: Cell<Duration>,
}

impl Wire {
    pub fn stall(&self, until: Duration) {
        self.stalled_until.set(until.max(self.stalled_until.get()));
    }

    /// Neither end is told.
    pub fn go_dead(&self) {
        self.stall(Duration::MAX);
    }

    /// Both ends are told, and what was on its way is lost.
    pub fn cut(&self) {
        self.towards.iter().for_each(|bytes| drop(bytes.take()));
        self.has_hung_up.iter().for_each(|end| end.set(true));
    }

    /// Whether a ping would be answered.
    pub fn is_alive(&self, now: Duration) -> bool {
        now >= self.stalled_until.get() && !self.has_hung_up.iter().any(Cell::get)
    }
}

pub struct End {
    pub wire: Rc<Wire>,
    link: Link,
    side: usize,
    liveness: Liveness,
}

impl Drop for End {
    fn drop(&mut self) {
        self.wire.has_hung_up[self.side].set(true);
    }
}

fn shake_hands(hello: &Hello) -> Result<[Link; 2], Fault> {
    let [mut first, mut second, mut third] = [const { Vec::new() }; 3];
    let dialler = Dialler::new(&KEYS[0].0, &[KEYS[1].1.fingerprint()], &mut first)?;
    let listener =
        Listener::new(std::slice::from_ref(&KEYS[1].0), &first[PREAMBLE.len() + 2..], &mut second)?;
    let (agent, _) = dialler.finish(&second[2..], hello, &mut third)?;
    let (mut master, ..) = listener.finish(&third[2..])?;
    master.admit(true);
    Ok([agent, master])
}

fn broken(fault: Fault) -> String {
    format!("the protocol was broken: {fault}")
}

/// The agent's end and the master's. A handshake costs as much as the rest of a run, so most
/// connections have the link that Unix sockets have: the same frames, with no cipher or pacer.
pub fn connect(hello: &Hello, scene: &mut Scene) -> Verdict<[End; 2]> {
    let [agent, master] = if scene.one_in(16) {
        scene.count("handshakes", &hello.id);
        shake_hands(hello).map_err(broken)?
    } else {
        [ARGUMENT_BYTES; 2].map(Link::local)
    };
    let (wire, liveness) = (Rc::<Wire>::default(), Liveness::new(scene.now));
    Ok([(agent, 0), (master, 1)].map(|(link, side)| End {
        wire: wire.clone(),
        link,
        side,
        liveness,
    }))
}

impl End {
    pub fn send(&mut self, lane: Lane, message: Message) -> Verdict {
        self.link.send(lane, message).map_err(broken)
    }

    pub fn last_heard(&self) -> Duration {
        self.liveness.last_heard()
    }

    pub fn transmit(&mut self, now: Duration, bulk: &mut dyn Bulk) -> Verdict {
        let mut path = self.wire.towards[1 - self.side].borrow_mut();
        BUFFERS.with_borrow_mut(|(plain, frame)| {
            while path.len() < PATH_BYTES && !self.wire.has_hung_up[self.side].get() {
                match self.link.transmit(now, bulk, plain, frame).map_err(broken)? {
                    0 => break,
                    length => path.extend_from_slice(&frame[..length]),
                }
            }
            Ok(())
        })
    }

    /// Hands over what has arrived. False once the connection is over.
    pub fn receive(
        &mut self,
        scene: &mut Scene,
        take: &mut dyn FnMut(Incoming<'_>, &mut Scene) -> Verdict,
    ) -> Verdict<bool> {
        let now = scene.now;
        if now >= self.wire.stalled_until.get() {
            let mut path = self.wire.towards[self.side].borrow_mut();
            if path.is_empty() && self.wire.has_hung_up[1 - self.side].get() {
                return Ok(false);
            }
            let length = if scene.lags() { scene.rng.usize(..=path.len()) } else { path.len() };
            if length > 0 {
                self.liveness.heard(now);
                let mut bytes = &path[..length];
                BUFFERS.with_borrow_mut(|(plain, _)| {
                    while let Some(it) =
                        self.link.receive(now, &mut bytes, plain).map_err(broken)?
                    {
                        take(it, scene)?;
                    }
                    Verdict::Ok(())
                })?;
                path.drain(..length);
            }
        }
        Ok(true)
    }

    pub fn ping(&mut self) {
        self.link.ping();
    }

    /// Keeps an agent's heartbeat. False once it gives the master up.
    pub fn beat(&mut self, now: Duration) -> bool {
        let beat = self.liveness.check(now, QUIET, PATIENCE);
        if beat == Beat::Probe {
            self.ping();
        }
        beat != Beat::Dead
    }
}
