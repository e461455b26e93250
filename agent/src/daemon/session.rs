//! One connection to a master, from the name lookup to its end.

use std::cell::Cell;
use std::fmt::{self, Display, Formatter};
use std::io;
use std::rc::Rc;

use futures_lite::future;
use pinch_link::{Connection, Peer, Signal, now};
use pinch_proto::fleet::{ToAgent, Welcome};
use pinch_proto::keys::Fingerprint;
use pinch_proto::{Bulk, Fault, Incoming, InstanceId, StreamId, decode};

use super::automation::Automation;
use super::dial::{DialError, Dialled, Dialler};
use super::grains::Grains;
use super::route::Route;
use super::traffic::Traffic;
use super::uplink::Uplink;
use crate::limits::{BUSY_HEARTBEAT, HEARTBEAT_PATIENCE};

/// Why there is no link any more.
pub enum Ended {
    NotDialled(DialError),
    /// The master will not have this device, and says why.
    Refused {
        reason: String,
        own_key: Fingerprint,
    },
    /// The connection broke before a welcome.
    Unwelcomed(io::Error),
    /// A link that worked has broken.
    Lost(io::Error),
}

impl Display for Ended {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotDialled(error) => error.fmt(out),
            Self::Refused { reason, own_key } => write!(
                out,
                "the master refuses this device: {reason}; this device's key is {own_key}"
            ),
            Self::Unwelcomed(error) | Self::Lost(error) => error.fmt(out),
        }
    }
}

#[derive(Clone, Copy)]
pub enum Role<'a> {
    Agent(InstanceId),
    /// Takes no jobs, and does not wait for its key to be accepted. The function is called when
    /// requests can be made.
    Visitor(&'a dyn Fn()),
}

/// The parts of the device that every connection to a master uses.
pub struct Sessions {
    pub dialler: Rc<Dialler>,
    pub grains: Rc<Grains>,
    pub uplink: Rc<Uplink>,
    pub traffic: Rc<Traffic>,
    pub automation: Rc<Automation>,
    pub has_worked: Rc<Signal>,
}

impl Sessions {
    pub async fn attend(&self, route: &Route, role: Role<'_>) -> Ended {
        let instance = if let Role::Agent(instance) = role { Some(instance) } else { None };
        let Dialled { socket, mut link, key } = match self.dialler.dial(route, instance).await {
            Ok(dialled) => dialled,
            Err(error) => return Ended::NotDialled(error),
        };
        let (connection, stage) = (Rc::new(Connection::default()), Cell::new(Stage::Greeted));
        let mut session = Session {
            parts: self,
            connection: &connection,
            route,
            key,
            role,
            stage: &stage,
            refusal: None,
        };
        let interval = self.dialler.heartbeat;
        let heartbeat = async {
            loop {
                let hurried = self.traffic.is_expecting() || stage.get() == Stage::Greeted;
                let idle = route.pace.quiet(now());
                let quiet = if hurried { idle.min(BUSY_HEARTBEAT) } else { idle };
                let next = connection.check_liveness(quiet, interval.min(HEARTBEAT_PATIENCE));
                self.traffic.until_expecting(next).await;
            }
        };
        let error =
            future::or(connection.drive(&*socket, &mut link, &mut session), heartbeat).await;
        self.traffic.link_down();
        let silence = now().saturating_sub(connection.last_heard());
        if !connection.went_silent() && route.pace.closed(silence, now()) {
            log::warn!(
                "{route} drops a link that is idle for {} s, so heartbeats now come sooner; set \
                 tunnel_heartbeat_interval below that",
                silence.as_secs()
            );
        }
        match (session.refusal, stage.get()) {
            (Some(reason), _) => {
                Ended::Refused { reason, own_key: self.dialler.identity.key.public().fingerprint() }
            }
            (None, Stage::Welcomed) => Ended::Lost(error),
            (None, _) => Ended::Unwelcomed(error),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Greeted,
    /// For an operator to accept the key.
    Waiting,
    Welcomed,
}

struct Session<'a> {
    parts: &'a Sessions,
    connection: &'a Rc<Connection>,
    route: &'a Route,
    key: Fingerprint,
    role: Role<'a>,
    stage: &'a Cell<Stage>,
    refusal: Option<String>,
}

impl Session<'_> {
    fn welcome(&self, welcome: &Welcome) {
        let Sessions { dialler, grains, traffic, automation, .. } = self.parts;
        dialler.trust.borrow_mut().learn(self.key, Some(welcome));
        // A later welcome only brings news of the master's keys.
        if self.stage.replace(Stage::Welcomed) == Stage::Welcomed {
            return;
        }
        let news = format!("connected to {} as {}", self.route, dialler.identity.id);
        log::info!("{news}");
        self.parts.uplink.note(news);
        traffic.link_up(self.connection.clone(), welcome);
        if welcome.wants_grains {
            grains.send();
        }
        automation.welcomed(welcome);
        match self.role {
            Role::Agent(_) => {
                dialler.trust.borrow_mut().has_enrolled();
                dialler.routes.has_worked(self.route);
            }
            Role::Visitor(welcomed) => welcomed(),
        }
    }

    fn wait(&self) {
        let identity = &self.parts.dialler.identity;
        let (id, key) = (&identity.id, identity.key.public().fingerprint());
        let news =
            format!("waiting for `pinch-key -a {id}` on the master; this device's key is {key}");
        log::warn!("{news}");
        self.parts.uplink.note(news);
        self.stage.set(Stage::Waiting);
        if let Role::Visitor(_) = self.role {
            self.connection.close("this device's key is not accepted yet");
        }
    }
}

impl Peer for Session<'_> {
    fn receive(&mut self, incoming: Incoming<'_>) -> Result<(), Fault> {
        let (message, payload) = match incoming {
            Incoming::Message(bytes) => decode(bytes)?,
            Incoming::Data(stream, bytes) => return self.parts.traffic.data(stream, bytes),
        };
        self.parts.has_worked.raise();
        match (message, self.stage.get() == Stage::Welcomed) {
            (ToAgent::Welcome(welcome), _) => self.welcome(&welcome),
            (ToAgent::Wait, false) => self.wait(),
            (ToAgent::Refuse { reason }, _) => {
                self.refusal = Some(reason);
                self.connection.close("refused");
            }
            (_, false) => return Err(Fault::Unexpected("a message before its welcome")),
            (message, true) => self.parts.traffic.receive(message, payload)?,
        }
        Ok(())
    }
}

impl Bulk for Session<'_> {
    fn fill(&mut self, room: &mut [u8]) -> Option<(StreamId, usize)> {
        self.parts.traffic.fill(room)
    }

    fn is_interactive(&self) -> bool {
        self.parts.traffic.has_terminal()
    }
}
