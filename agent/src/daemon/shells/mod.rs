//! Joins the streams that the master opens to the processes that hold shell sessions.
//!
//! The daemon does not look into what passes, and knows of a session only while it is attached. It
//! finds a holder by the name of its socket, which is abstract, so a full disk stops no shell.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::future::poll_fn;
use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::process::Child;
use std::rc::Rc;
use std::task::{Context, Poll};

use async_io::Async;
use pinch_config::Config;
use pinch_link::{Connection, Signal, Transport};
use pinch_proto::fleet::{Attach, SessionKind, ToAgent, ToMaster};
use pinch_proto::limits::{ATTACHMENT_BYTES, DEVICE_SESSIONS};
use pinch_proto::streams::{Priority, Series, Streams};
use pinch_proto::{Capabilities, Fault, Lane, Message, StreamId};
use pinch_session::limits::PIECE_BYTES;
use rustix::buffer::spare_capacity;
use rustix::io::Errno;
use rustix::net::{AddressFamily, SocketAddrUnix, SocketFlags, SocketType};

use crate::daemon::environment::Environment;
use crate::daemon::grains::Grains;
use crate::daemon::jobs::Jobs;
use crate::daemon::program::{reap, this_program};
use crate::daemon::tasks::Tasks;
use crate::daemon::uplink::Uplink;
use crate::holder::{self, forward::Rule};

/// What this build leaves out of its `Hello`.
pub const LACKING: Capabilities = Capabilities::NONE;

pub fn check(config: &Config) -> Result<(), String> {
    config.shell_forwards().find(|rule| Rule::parse(rule).is_none()).map_or(Ok(()), |rule| {
        Err(format!(
            "shell_forwards: {rule:?} is not a HOST:PORT such as localhost:22 or 192.168.1.0/24:*"
        ))
    })
}

/// What lies between the link and one holder's socket.
#[derive(Default)]
struct Buffers {
    incoming: VecDeque<u8>,
    outgoing: Vec<u8>,
    /// How much of `outgoing` the link has taken.
    outgoing_sent: usize,
    /// Wakes the task that serves the socket.
    changed: Rc<Signal>,
}

impl Buffers {
    /// Whether to read more for the link. A piece is no whole number of frames, so waiting for its
    /// last bytes to go would cost each piece a second, short write.
    fn is_low(&self) -> bool {
        self.outgoing_sent >= self.outgoing.len().min(PIECE_BYTES / 2)
    }
}

type Table = RefCell<Streams<Buffers>>;

pub struct Shells {
    config: Config,
    tasks: Tasks,
    uplink: Rc<Uplink>,
    environment: Rc<Environment>,
    grains: Rc<Grains>,
    jobs: Rc<Jobs>,
    table: Rc<Table>,
    /// The last frame was a full one of a session's, so the next is for the others.
    has_had_turn: Cell<bool>,
}

impl Shells {
    pub fn new(
        config: &Config,
        tasks: &Tasks,
        uplink: &Rc<Uplink>,
        environment: &Rc<Environment>,
        grains: &Rc<Grains>,
        jobs: &Rc<Jobs>,
    ) -> Self {
        Self {
            config: config.clone(),
            tasks: tasks.clone(),
            uplink: uplink.clone(),
            environment: environment.clone(),
            grains: grains.clone(),
            jobs: jobs.clone(),
            // Beside each session's there may be one that is closing, and one that hangs it up.
            table: Rc::new(Streams::new(Series::Master, 3 * DEVICE_SESSIONS).into()),
            has_had_turn: Cell::new(false),
        }
    }

    /// Says whether the message was about a session.
    pub fn take(&self, message: &ToAgent) -> Result<bool, Fault> {
        match *message {
            ToAgent::Attach(attach) => self.attach(attach)?,
            ToAgent::Credit { stream, offset } if Series::of(stream) == Series::Master => {
                self.table.borrow_mut().credit(stream, offset);
            }
            ToAgent::Detach { stream } => {
                if let Some(stream) = self.table.borrow_mut().get(stream) {
                    stream.inflow.end();
                    stream.owner.changed.raise();
                }
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn attach(&self, attach: Attach) -> Result<(), Fault> {
        let (Attach { stream, kind, .. }, Some(link)) = (attach, self.uplink.connection()) else {
            return Ok(());
        };
        let (socket, mut child) = match self.reach(attach) {
            Ok(reached) => reached,
            Err(refusal) => {
                link.send(Lane::Urgent, Message::new(&ToMaster::Detach { stream, refusal }));
                return Ok(());
            }
        };
        let (mut table, changed) = (self.table.borrow_mut(), Rc::<Signal>::default());
        let buffers = Buffers { changed: changed.clone(), ..Buffers::default() };
        let open = table.accept(stream, buffers)?;
        open.inflow.grant(ATTACHMENT_BYTES);
        open.outflow.start(0);
        open.outflow.credit(ATTACHMENT_BYTES);
        if kind == SessionKind::Terminal {
            open.priority = Priority::Interactive;
        }
        let joint = Joint { table: self.table.clone(), link, stream, socket, changed };
        self.tasks.spawn(async move {
            poll_fn(move |context| joint.poll(context)).await;
            if let Some(child) = &mut child {
                reap(child).await;
            }
        });
        Ok(())
    }

    /// Connects to a session's holder, having started it if need be. The error is `None` if another
    /// try may succeed.
    fn reach(&self, attach: Attach) -> Result<(Async<UnixStream>, Option<Child>), Option<String>> {
        let barred = || attach.may_start.then(|| self.barred(attach.kind))?;
        if let Some(refusal) = self.refusal(attach.kind).or_else(barred) {
            return Err(Some(refusal.into()));
        } else if self.table.borrow().is_full() {
            return Err(None);
        }
        let name = format!("pinch-session-{:016x}", attach.session);
        let (reached, child) = match connect(&name) {
            Err(error) if error.kind() == ErrorKind::ConnectionRefused && attach.may_start => {
                log::info!("starting session s{:016x}", attach.session);
                let child = self.start_holder(&name, attach.kind);
                let child = child.map_err(|error| format!("it cannot start a session: {error}"))?;
                (connect(&name), Some(child))
            }
            reached => (reached, None),
        };
        match reached {
            Ok(socket) => Ok((socket, child)),
            Err(error) if error.kind() == ErrorKind::ConnectionRefused => {
                Err(Some("the session is gone: the device has restarted, or ended it".into()))
            }
            Err(_) => Err(None),
        }
    }

    fn refusal(&self, kind: SessionKind) -> Option<&'static str> {
        match kind {
            // The shell would be one on the machine that fronts it.
            _ if self.config.is_proxied() => Some("a proxied device has no shell and no forwards"),
            SessionKind::Forward => None,
            _ if self.config.shell_enabled() => None,
            _ => Some("shells are turned off by shell_enabled in its config"),
        }
    }

    /// A new session is held to the limits on jobs, as if it were a function of the module `shell`.
    fn barred(&self, kind: SessionKind) -> Option<&'static str> {
        let (function, like) = match kind {
            SessionKind::Forward => ("shell.forward", "shell.forward"),
            SessionKind::Pull => ("shell.pull", "shell.pull"),
            _ => ("shell.open", "cmd.run"),
        };
        let config = self.jobs.with_blackout(&self.config).unwrap_or_else(|| self.config.clone());
        if !pinch_runtime::is_permitted(&config, function)
            || !pinch_runtime::is_permitted(&config, like)
        {
            return Some("its disable_modules or whitelist_modules leaves this out");
        }
        let blackout = pinch_runtime::check_blackout(&config, &self.grains.map(), function);
        blackout.is_err().then_some("it is in blackout mode, by minion_blackout")
    }

    fn start_holder(&self, name: &str, kind: SessionKind) -> io::Result<Child> {
        let listener = UnixListener::bind_addr(&SocketAddr::from_abstract_name(name)?)?;
        let mut command = this_program();
        self.environment.apply(&mut command);
        command.arg(holder::FLAG).arg(holder::kind_argument(kind)).stdin(OwnedFd::from(listener));
        for rule in self.config.shell_forwards() {
            command.arg(rule);
        }
        command.spawn()
    }

    /// Says whether the data was a session's.
    pub fn data(&self, stream: StreamId, bytes: &[u8]) -> Result<bool, Fault> {
        if let Some(buffers) = self.table.borrow_mut().receive(stream, bytes.len())? {
            buffers.incoming.extend(bytes);
            buffers.changed.raise();
        }
        Ok(Series::of(stream) == Series::Master)
    }

    /// Sessions go before the `others`, but take turns with them while they have whole frames.
    pub fn fill(
        &self,
        room: &mut [u8],
        mut others: impl FnMut(&mut [u8]) -> Option<(StreamId, usize)>,
    ) -> Option<(StreamId, usize)> {
        let others_go_first = self.has_had_turn.take();
        if others_go_first && let Some(filled) = others(room) {
            return Some(filled);
        }
        let filled = self.table.borrow_mut().fill(room, &mut |buffers, _, into| {
            into.copy_from_slice(&buffers.outgoing[buffers.outgoing_sent..][..into.len()]);
            buffers.outgoing_sent += into.len();
            if buffers.is_low() {
                buffers.changed.raise();
            }
            into.len()
        });
        self.has_had_turn.set(filled.is_some_and(|(_, length)| length == room.len()));
        filled.or_else(|| (!others_go_first).then(|| others(room))?)
    }

    pub fn link_down(&self) {
        self.table.borrow_mut().remove_all().iter().for_each(|it| it.owner.changed.raise());
    }

    pub fn is_busy(&self) -> bool {
        self.table.borrow().iter().len() > 0
    }

    pub fn has_terminal(&self) -> bool {
        self.table.borrow().iter().any(|stream| stream.priority == Priority::Interactive)
    }
}

/// Never waits, whatever listens under this name.
fn connect(name: &str) -> io::Result<Async<UnixStream>> {
    let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
    let socket = rustix::net::socket_with(AddressFamily::UNIX, SocketType::STREAM, flags, None)?;
    rustix::net::connect(&socket, &SocketAddrUnix::new_abstract_name(name.as_bytes())?)?;
    let socket = UnixStream::from(socket);
    // Any user can take the name of a holder that has ended.
    if !pinch_link::local::is_owner(&socket) {
        return Err(ErrorKind::ConnectionRefused.into());
    }
    pinch_session::widen(&socket);
    Async::new(socket)
}

/// Moves bytes between one stream's buffers and its holder's socket.
struct Joint {
    table: Rc<Table>,
    link: Rc<Connection>,
    stream: StreamId,
    socket: Async<UnixStream>,
    changed: Rc<Signal>,
}

impl Joint {
    /// Ready when the attachment is over.
    fn poll(&self, context: &mut Context<'_>) -> Poll<()> {
        while self.changed.poll(context).is_ready() {}
        let (mut table, stream) = (self.table.borrow_mut(), self.stream);
        // On a later link, the id may be another stream's.
        let Some(open) = table.get(stream).filter(|_| self.link.is_open()) else {
            return Poll::Ready(());
        };
        if open.owner.is_low() {
            open.owner.outgoing.drain(..std::mem::take(&mut open.owner.outgoing_sent));
        }
        let (Buffers { incoming, outgoing, .. }, mut again) = (&mut open.owner, false);
        while !incoming.is_empty() {
            match Transport::write(&self.socket, incoming.as_slices().0) {
                Ok(length) if length < incoming.len() => drop(incoming.drain(..length)),
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    again = self.socket.poll_writable(context).is_ready();
                    break;
                }
                // If the holder has gone, the read below finds that.
                Ok(_) | Err(_) => incoming.clear(),
            }
        }
        let taken = open.inflow.received() - incoming.len() as u64;
        if let Some(offset) = open.inflow.top_up(taken, ATTACHMENT_BYTES) {
            self.link.send(Lane::Urgent, Message::new(&ToMaster::Credit { stream, offset }));
        }
        if outgoing.len() < PIECE_BYTES {
            outgoing.reserve_exact(PIECE_BYTES - outgoing.len());
            match rustix::io::read(&self.socket, spare_capacity(outgoing)) {
                Ok(length @ 1..) => {
                    open.outflow
                        .supply(open.outflow.sent() + open.outflow.unsent() + length as u64);
                    self.link.wake();
                    again = true;
                }
                Err(Errno::AGAIN | Errno::INTR) => {
                    again |= self.socket.poll_readable(context).is_ready();
                }
                Ok(0) | Err(_) => open.outflow.close(),
            }
        }
        let is_detached = open.inflow.has_ended() && incoming.is_empty();
        if is_detached || open.outflow.take_end().is_some() {
            self.link.send(Lane::Urgent, Message::new(&ToMaster::Detach { stream, refusal: None }));
            table.remove(stream);
            return Poll::Ready(());
        }
        if again {
            context.waker().wake_by_ref();
        }
        Poll::Pending
    }
}
