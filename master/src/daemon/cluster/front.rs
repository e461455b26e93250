//! Takes this master's commands and HTTP connections to the coordinator, waiting for one if need be.

use std::os::unix::net::UnixStream;
use std::rc::Rc;
use std::time::Duration;

use pinch_client::limits::COORDINATOR_WAIT;
use pinch_link::transport::write_all;
use pinch_proto::control::{Problem, ToCommand};
use pinch_proto::limits::FRAME_BYTES;
use pinch_proto::{Lane, Link, Message, NoBulk};
use smol::io::{AsyncRead, AsyncWrite};
use smol::{Async, future};

use super::host::Process;
use super::tunnel::{Purpose, Tunnel, Visitor};
use super::visits::Serving;
use crate::cluster::{Leader, Member};
use crate::control::{LocalUser, Server};
use crate::limits::{COMMANDS, SHELL_SESSIONS};
use crate::runtime::Task;

/// Between tries at a coordinator that has not taken a visitor.
const PAUSE: Duration = Duration::from_millis(100);

/// Between looks at why a command waits. A shorter wait is not mentioned.
const MENTION_INTERVAL: Duration = Duration::from_secs(2);

pub struct Front {
    pub process: Rc<Process>,
    pub member: Rc<Member>,
}

enum Way {
    Here(Rc<Serving>),
    Through(Tunnel, Leader),
}

impl Front {
    async fn until_deposed(&self, leader: &Leader) {
        loop {
            let change = self.member.change();
            if self.member.leader().as_ref() != Ok(leader) {
                return;
            }
            change.await;
        }
    }

    async fn approach(&self, leader: &Leader, visitor: &Visitor) -> Result<Way, String> {
        let Process { runtime, keyring, door, .. } = &*self.process;
        if leader.name == self.member.name() {
            return door.enter(&self.member, leader.term).await.map(Way::Here);
        }
        let (keys, purpose) =
            (keyring.borrow().keys.clone(), Purpose::Visit(leader.term, visitor.clone()));
        let failed = |error: std::io::Error| error.to_string();
        let tunnel = Tunnel::dial(runtime, &leader.name, &keys, &purpose).await.map_err(failed)?;
        tunnel.record::<Result<(), String>>().await.map_err(failed)??;
        Ok(Way::Through(tunnel, leader.clone()))
    }

    /// Nothing of the visitor's has been read yet, so any number of tries is safe.
    async fn reach(&self, visitor: Visitor) -> Way {
        loop {
            let change = self.member.change();
            let Ok(leader) = self.member.leader() else {
                change.await;
                continue;
            };
            let deposed = async {
                self.until_deposed(&leader).await;
                Err("it has lost its place".into())
            };
            match future::or(self.approach(&leader, &visitor), deposed).await {
                Ok(way) => return way,
                Err(why) => {
                    log::debug!("the coordinator, {}, takes no visitor: {why}", leader.name)
                }
            }
            self.process.runtime.within(PAUSE, change).await;
        }
    }

    /// A frozen coordinator closes nothing, so the connection is ended when its link or term is.
    async fn carry(&self, tunnel: Tunnel, leader: Leader, io: impl AsyncRead + AsyncWrite + Unpin) {
        future::or(tunnel.carry(io), self.until_deposed(&leader)).await;
    }

    fn trouble(&self) -> String {
        let trouble = self.member.store_trouble().or(self.member.leader().err());
        trouble.unwrap_or_else(|| "the coordinator is slow to answer".into())
    }

    /// Tells a command why it waits. Ends when it has waited long enough, or has gone.
    async fn keep_informed(&self, socket: &Async<UnixStream>) {
        let (runtime, mut told) = (&self.process.runtime, String::new());
        let (ends, seconds) = (runtime.now() + COORDINATOR_WAIT, COORDINATOR_WAIT.as_secs());
        while runtime.now() < ends {
            runtime.sleep(MENTION_INTERVAL).await;
            let trouble = self.trouble();
            let message = format!("Waiting for up to {seconds} seconds: {trouble:.2000}");
            if std::mem::replace(&mut told, trouble) != told
                && tell(socket, &ToCommand::Notice { message }).await.is_err()
            {
                return;
            }
        }
        let message =
            format!("no master has been coordinating for {seconds} seconds: {told:.2000}");
        let _ = tell(socket, &ToCommand::Error { problem: Problem::Failed, message }).await;
    }
}

/// Sends a command one message. A single frame leaves no state in the command's link, so the
/// coordinator can take the connection over afterwards.
async fn tell(socket: &Async<UnixStream>, message: &ToCommand) -> std::io::Result<()> {
    let (mut link, mut wire) = (Link::local(0), vec![0; FRAME_BYTES + 2]);
    link.send(Lane::Ordered, Message::new(message))?;
    let length = link.transmit(Duration::ZERO, &mut NoBulk, &mut [0; _], &mut wire)?;
    write_all(socket, &wire[..length]).await
}

impl Server for Front {
    /// It cannot tell a shell session from a command. The coordinator bounds each kind.
    const PLACES: usize = COMMANDS + SHELL_SESSIONS;

    fn has_local_users(&self) -> bool {
        self.process.current.has_local_users.get()
    }

    fn change_of_rules(&self) -> Task {
        Box::pin(self.process.current.changed.listen())
    }

    async fn serve(self: Rc<Self>, socket: Async<UnixStream>, user: Option<LocalUser>) {
        self.process.current.config().await;
        let reaching = async { Some(self.reach(Visitor::Command(user.clone())).await) };
        let waiting = async {
            self.keep_informed(&socket).await;
            None
        };
        match future::or(reaching, waiting).await {
            Some(Way::Here(serving)) => serving.command(socket, user).await,
            Some(Way::Through(tunnel, leader)) => self.carry(tunnel, leader, socket).await,
            None => {}
        }
    }
}

#[cfg(feature = "http")]
impl crate::api::Onward for Front {
    fn unreadiness(&self) -> Option<&'static str> {
        match (self.member.store_trouble(), self.member.leader()) {
            (Some(_), _) => Some("the database cannot be reached"),
            (_, Err(_)) => Some("this master has no coordinator"),
            _ => self.member.is_draining().then_some("this master is drained"),
        }
    }

    async fn pass(
        &self,
        io: Box<dyn pinch_http::Io>,
        address: std::net::SocketAddr,
    ) -> Option<Box<dyn pinch_http::Io>> {
        let reaching = self.reach(Visitor::Web(address));
        match self.process.runtime.within(COORDINATOR_WAIT, reaching).await {
            Some(Way::Here(serving)) => serving.web(io, address),
            Some(Way::Through(tunnel, leader)) => self.carry(tunnel, leader, io).await,
            None => return Some(io),
        }
        None
    }
}
