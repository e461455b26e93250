//! Serves the operator's commands. `pinch_proto::control` is the protocol.
//!
//! Each connection has a task of its own, which waits when its command does not read. So a stalled
//! command costs one buffer and delays nobody.

mod answer;
mod job;
mod listen;
mod stage;

use std::cell::RefCell;
use std::collections::VecDeque;
use std::os::unix::net::{UnixListener, UnixStream};
use std::rc::Rc;
use std::sync::Arc;

use log::Level;
use pinch_config::Config;
use pinch_link::{Connection, Peer, Signal, local};
use pinch_proto::control::{SOCKET_NAME, ToCommand, ToMaster};
use pinch_proto::limits::{ARGUMENT_BYTES, UNPACKED_ARGUMENT_BYTES};
use pinch_proto::{Bulk, Fault, Incoming, Link, StreamId, decode};
use pinch_runtime::Args;
use pinch_value::pack::unpack;
use pinch_value::{Map, Value};
use smol::lock::Semaphore;
use smol::{Async, future};

use self::answer::Reply;
pub use self::stage::Staged;
use crate::daemon::Master;
use crate::dispatch::{Refusal, Selection};
use crate::events::{Cause, Run, caused_by};
use crate::limits::COMMANDS;
use crate::runners::{self, Answer, Tree, recorded};

pub fn bind(config: &Config) -> Result<Async<UnixListener>, String> {
    let folder = config.sock_dir();
    let listener = local::listen(&folder, SOCKET_NAME).and_then(Async::new);
    listener.map_err(|error| format!("cannot make a socket in {}: {error}", folder.display()))
}

pub fn unbind(config: &Config) {
    let _ = std::fs::remove_file(config.sock_dir().join(SOCKET_NAME));
}

pub async fn listen(master: Rc<Master>, listener: Async<UnixListener>) {
    let places = Arc::new(Semaphore::new(COMMANDS));
    loop {
        let place = places.acquire_arc().await;
        match listener.accept().await {
            Ok((socket, _)) if local::is_owner(socket.get_ref()) => {
                let served = serve(master.clone(), socket);
                master.spawn(async move {
                    served.await;
                    drop(place);
                });
            }
            Ok(_) => log::warn!("refused a command from another user"),
            Err(error) => {
                log::warn!("cannot accept a command: {error}");
                smol::Timer::after(std::time::Duration::from_millis(100)).await;
            }
        }
    }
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

async fn serve(master: Rc<Master>, socket: Async<UnixStream>) {
    let (connection, inbox) = (Connection::default(), Inbox::default());
    // A request may hold the arguments before they are compressed as the agents get them.
    let mut link = Link::local(2 * ARGUMENT_BYTES);
    let answering = async {
        let (mut reply, mut staged) = (Reply::new(&master, &connection), Vec::new());
        loop {
            let (ToMaster::Request { name }, payload) = inbox.next(&connection).await else {
                return Fault::Unexpected("no request").into();
            };
            let answered = match (name.as_str(), read(&payload)) {
                (_, Err(refusal)) => Err(refusal),
                ("job", Ok(request)) => job::start(&mut reply, request).await,
                ("targets", Ok(request)) => targets(&mut reply, request).await,
                ("run", Ok(request)) => run(&mut reply, request).await,
                ("stage", _) => {
                    stage::receive(&mut reply, &inbox).await.map(|file| staged.push(file))
                }
                _ => Err(format!("this master does not know the request {name}").into()),
            };
            if let Err(Refusal { problem, message }) = answered {
                reply.send(&ToCommand::Error { problem, message }).await;
            }
        }
    };
    let reason = future::or(answering, connection.drive(&socket, &mut link, &mut &inbox)).await;
    log::trace!("a command has gone: {reason}");
}

fn read(payload: &[u8]) -> Result<Map, Refusal> {
    let request = unpack(payload, UNPACKED_ARGUMENT_BYTES);
    let request =
        request.map_err(|error| Refusal::usage(format!("cannot read the request: {error}")))?;
    Ok(request.into_map().unwrap_or_default())
}

fn refuse_the_rest(request: &Map) -> Result<(), Refusal> {
    let unknown = request.keys().next();
    unknown.map_or(Ok(()), |key| Err(Refusal::usage(format!("this request has no option '{key}'"))))
}

async fn targets(reply: &mut Reply<'_>, mut request: Map) -> Result<(), Refusal> {
    let selection = Selection::take(&mut request, &reply.master.config).map_err(Refusal::usage)?;
    refuse_the_rest(&request)?;
    let ids = selection.resolve(reply.master).await?;
    reply.answer(Answer::from(ids.iter().map(|id| id.as_str()).collect::<Value>())).await
}

/// A worker that calls for a runner of its own adds `nested`, so that the call has no events, and
/// the `cause` that it was given.
async fn run(reply: &mut Reply<'_>, mut request: Map) -> Result<(), Refusal> {
    let [function, args, user, is_async, is_nested, cause] =
        ["fun", "arg", "user", "async", "nested", "cause"]
            .map(|key| request.remove(key).unwrap_or_default());
    refuse_the_rest(&request)?;
    log::log!(
        if is_nested.truthy() { Level::Debug } else { Level::Info },
        "{user} runs {function}"
    );
    let args = Args::from_list(if let Value::List(items) = args { items } else { Vec::new() });
    let (function, user) = (function.to_string(), user.as_str().unwrap_or("unknown"));
    if is_async.truthy() || runners::is_hosted(&function) {
        let started = recorded::start(reply.master, &function, args, user).await?;
        if is_async.truthy() {
            return reply.answer(started.receipt()).await;
        }
        reply.send(&ToCommand::Recorded { jid: started.jid }).await;
        return reply.answer(started.answer().await?).await;
    }
    // On a task of its own, so that a command which goes away cannot leave it half done.
    let (master, (sender, receiver)) = (reply.master.clone(), async_channel::bounded(1));
    let user = user.to_owned();
    let work = async move {
        // Keys have events of their own, and a listener would only hear of itself.
        let is_listener = matches!(&*function, "state.event" | "event.read");
        let answer = if is_nested.truthy() || function.starts_with("key.") || is_listener {
            runners::call(&master, &function, args).await
        } else {
            let jid = master.change_jobs(|jobs, _| jobs.next_jid());
            Run { family: "run", jid, user: &user }.call(&master, &function, args).await
        };
        let _ = sender.try_send(answer);
    };
    match Cause::from_value(&cause) {
        Some(cause) => reply.master.spawn(caused_by(Rc::new(cause), work)),
        None => reply.master.spawn(work),
    }
    let answer = receiver.recv().await.map_err(|error| error.to_string())??;
    match answer.tree {
        Tree::Job(jid) => job::attach(reply, jid).await,
        Tree::Events(listening) => listen::stream(reply, listening).await,
        _ => reply.answer(answer).await,
    }
}
