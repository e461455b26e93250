//! Serves the operator's commands. `pinch_proto::control` is the protocol.
//!
//! Each connection has a task of its own, which waits when its command does not read. So a stalled
//! command costs one buffer and delays nobody.

mod answer;
mod job;
mod listen;
mod requests;
mod resume;
mod shell;
mod stage;
mod users;

use std::cell::RefCell;
use std::collections::VecDeque;
use std::os::unix::net::{UnixListener, UnixStream};
use std::rc::Rc;
use std::sync::Arc;

use pinch_config::Config;
use pinch_link::{Connection, Peer, Signal, local};
use pinch_proto::control::{SOCKET_NAME, ToCommand, ToMaster};
use pinch_proto::limits::{ARGUMENT_BYTES, UNPACKED_ARGUMENT_BYTES};
use pinch_proto::{Bulk, Fault, Incoming, Link, StreamId, decode};
use pinch_value::Map;
use pinch_value::pack::unpack;
use serde::{Deserialize, Serialize};
use smol::lock::Semaphore;
use smol::{Async, future};

use self::answer::Reply;
use crate::jobs::Dispatch;
use crate::limits::COMMANDS;
use crate::operations::{Denial, Operations, Principal, Refusal};
use crate::runtime::{Runtime, Task};
use crate::store::{Blobs, Store};

/// Whatever a command asks for goes through `operations`. The rest is for showing it what the gate
/// has let it see.
pub struct Control {
    pub runtime: Runtime,
    pub operations: Rc<Operations>,
    pub jobs: Rc<Dispatch>,
    pub store: Store,
    pub blobs: Arc<dyn Blobs>,
}

pub fn bind(config: &Config) -> Result<Async<UnixListener>, String> {
    let folder = config.sock_dir();
    let listener = local::listen(&folder, SOCKET_NAME).and_then(Async::new);
    listener.map_err(|error| format!("cannot make a socket in {}: {error}", folder.display()))
}

pub fn unbind(config: &Config) {
    let _ = std::fs::remove_file(config.sock_dir().join(SOCKET_NAME));
}

/// A user of the machine who is not the master's owner, as that machine knows it.
#[derive(Clone, Serialize, Deserialize)]
pub struct LocalUser {
    name: String,
    groups: Vec<String>,
}

/// What takes the socket's connections: a [`Control`], or in a cluster the way to the coordinator's.
pub trait Server: 'static {
    /// How many it serves at once.
    const PLACES: usize;

    fn has_local_users(&self) -> bool;

    /// Ends when that may have changed.
    fn change_of_rules(&self) -> Task;

    /// `user` is `None` for the owner.
    fn serve(
        self: Rc<Self>,
        socket: Async<UnixStream>,
        user: Option<LocalUser>,
    ) -> impl Future<Output = ()>;
}

impl Server for Control {
    const PLACES: usize = COMMANDS;

    fn has_local_users(&self) -> bool {
        self.operations.access().rules().has_local_users()
    }

    fn change_of_rules(&self) -> Task {
        Box::pin(self.operations.access().change())
    }

    async fn serve(self: Rc<Self>, socket: Async<UnixStream>, user: Option<LocalUser>) {
        let caller =
            user.map(|LocalUser { name, groups }| self.operations.local_user(&name, groups));
        serve(self, socket, caller).await;
    }
}

pub async fn listen<S: Server>(
    runtime: Runtime,
    server: Rc<S>,
    listener: Async<UnixListener>,
    config: Config,
) {
    let (places, others) = (Arc::new(Semaphore::new(S::PLACES)), Rc::<users::Connected>::default());
    runtime.spawn(users::keep_socket_open(server.clone(), config));
    loop {
        let place = places.acquire_arc().await;
        match listener.accept().await {
            Ok((socket, _)) => {
                let (server, others, threads) = (server.clone(), others.clone(), runtime.clone());
                runtime.spawn(async move {
                    match local::is_owner(socket.get_ref()) {
                        true => server.serve(socket, None).await,
                        false => users::serve_other(&threads, server, socket, &others).await,
                    }
                    drop(place);
                });
            }
            Err(error) => {
                log::warn!("cannot accept a command: {error}");
                smol::Timer::after(std::time::Duration::from_millis(100)).await;
            }
        }
    }
}

/// Serves the commands of someone who is not the owner, whatever their requests say of who asks.
pub async fn serve_as(control: Rc<Control>, socket: Async<UnixStream>, principal: Principal) {
    serve(control, socket, Some(principal)).await;
}

/// What a command has sent and its task has not taken yet.
#[derive(Default)]
struct Inbox {
    messages: RefCell<VecDeque<(ToMaster, Vec<u8>)>>,
    arrived: Signal,
}

impl Inbox {
    async fn next(&self, connection: &Connection) -> (ToMaster, Vec<u8>) {
        loop {
            if let Some(message) = self.messages.borrow_mut().pop_front() {
                connection.wake();
                return message;
            }
            self.arrived.wait().await;
        }
    }
}

impl Bulk for &Inbox {
    fn fill(&mut self, _: &mut [u8]) -> Option<(StreamId, usize)> {
        None
    }
}

impl Peer for &Inbox {
    fn receive(&mut self, incoming: Incoming<'_>) -> Result<(), Fault> {
        let Incoming::Message(bytes) = incoming else { return Err(Fault::Unexpected("data")) };
        let (message, payload) = decode(bytes)?;
        self.messages.borrow_mut().push_back((message, payload.to_vec()));
        self.arrived.raise();
        Ok(())
    }

    fn has_room(&self) -> bool {
        self.messages.borrow().is_empty()
    }
}

/// `caller` is `None` for the owner.
async fn serve(control: Rc<Control>, socket: Async<UnixStream>, caller: Option<Principal>) {
    let (connection, inbox) = (Connection::default(), Inbox::default());
    // A request may hold the arguments before they are compressed as the agents get them.
    let mut link = Link::local(2 * ARGUMENT_BYTES);
    let answering = async {
        control.operations.notice_config().await;
        let (mut reply, mut staged) = (Reply::new(&control, &connection), Vec::new());
        loop {
            let (ToMaster::Request { name }, payload) = inbox.next(&connection).await else {
                return Err(Fault::Unexpected("no request").into());
            };
            let mut attached = None;
            let (who, request) = match read(&control, &payload, caller.as_ref()) {
                Ok(read) => read,
                Err(Refusal { problem, message }) => {
                    reply.send(&ToCommand::Error { problem, message }).await;
                    continue;
                }
            };
            let answering = async {
                match name.as_str() {
                    "job" => requests::job(&mut reply, &who, request).await,
                    "targets" => requests::targets(&mut reply, &who, request).await,
                    "run" => requests::run(&mut reply, &who, request).await,
                    "nested" => requests::nested(&mut reply, &who, request).await,
                    "stage" => {
                        stage::receive(&mut reply, &who, &inbox).await.map(|file| staged.push(file))
                    }
                    name if name.starts_with("shell.") => {
                        shell::answer(&mut reply, &who, name, request).await.map(|it| attached = it)
                    }
                    _ => Err(format!("this master does not know the request {name}").into()),
                }
            };
            let revoked = async {
                who.revoked().await;
                Err(Refusal::denied(
                    Denial::Unauthenticated,
                    "the session has ended, or has lost a grant",
                ))
            };
            if let Err(Refusal { problem, message }) = future::or(answering, revoked).await {
                reply.send(&ToCommand::Error { problem, message }).await;
            } else if let Some(attached) = attached {
                return Ok(attached);
            }
        }
    };
    // `answering` is polled first, so no frame is read once an attachment's answer has gone.
    let driving = async { Err(connection.drive(&socket, &mut link, &mut &inbox).await) };
    match future::or(answering, driving).await {
        // Sessions have a bound of their own, and do not keep commands from connecting.
        Ok(attached) => {
            pinch_session::widen(&socket);
            control.runtime.spawn(async move { attached.join(&socket, &socket).await });
        }
        Err(reason) => log::trace!("a command has gone: {reason}"),
    }
}

fn read(
    control: &Control,
    payload: &[u8],
    caller: Option<&Principal>,
) -> Result<(Principal, Map), Refusal> {
    let request = unpack(payload, UNPACKED_ARGUMENT_BYTES);
    let request =
        request.map_err(|error| Refusal::usage(format!("cannot read the request: {error}")))?;
    let mut request = request.into_map().unwrap_or_default();
    Ok((requests::principal(control, &mut request, caller)?, request))
}
