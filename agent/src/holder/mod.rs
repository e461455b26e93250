//! The process that holds one shell session: its terminal, its pipes or its forwarded socket.
//!
//! It is started as `pinch-agent --holder kind=KIND DESTINATION...`, with a listening socket as
//! stdin. Each connection to that is an attachment, and takes the place of the last. It leads a
//! session of its own and needs no daemon, so it outlives one. It ends when it is told to, or has
//! been left alone.

pub mod forward;
mod program;
mod pull;

use std::io::{self, PipeReader};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixListener;
use std::thread::JoinHandle;
use std::time::Duration;

use pinch_link::now;
use pinch_os::session;
use pinch_proto::fleet::SessionKind;
use pinch_session::record::{Channel, Exit, Purpose, Record};
use pinch_session::{Endpoint, Event, Pump};
use rustix::process::Signal;

use crate::limits::UNOPENED_SESSION;

pub const FLAG: &str = "--holder";

/// The argument that holds a holder to the kind of session which the daemon has allowed.
///
/// Without `/proc`, the two may be of different versions. An older holder passes over this, as no
/// valid destination, and an older daemon gives none.
pub fn kind_argument(kind: SessionKind) -> &'static str {
    match kind {
        SessionKind::Terminal => "kind=terminal",
        SessionKind::Command => "kind=command",
        SessionKind::Forward => "kind=forward",
        SessionKind::Pull => "kind=pull",
    }
}

pub fn main() -> io::Result<()> {
    rustix::process::setsid()?;
    let _ = rustix::thread::set_name(c"pinch-holder");
    let listener = UnixListener::from(io::stdin().as_fd().try_clone_to_owned()?);
    // No child may inherit it.
    rustix::stdio::dup2_stdin(io::pipe()?.0)?;
    let mut holder = Holder {
        pump: Pump::new(Endpoint::holder()),
        purpose: None,
        linger: UNOPENED_SESSION,
        terminal: None,
        leader: None,
        running: None,
        exit: None,
    };
    let held = holder.hold(&listener);
    // A terminal hangs up by itself when this process ends.
    if let Some(leader) = holder.leader {
        for signal in [Signal::HUP, Signal::CONT] {
            match holder.running {
                Some(_) => session::signal(leader, true, signal),
                None => session::sweep(leader, signal),
            }
        }
    }
    held
}

struct Holder {
    pump: Pump,
    purpose: Option<Purpose>,
    linger: Duration,
    terminal: Option<OwnedFd>,
    /// A program on pipes, until it has ended and all that it started has closed them.
    leader: Option<u32>,
    /// A thread that waits for the work, and a pipe that closes when it ends.
    running: Option<(JoinHandle<Exit>, PipeReader)>,
    exit: Option<Exit>,
}

impl Holder {
    fn hold(&mut self, listener: &UnixListener) -> io::Result<()> {
        let (mut events, mut alone_since) = (Vec::new(), now());
        loop {
            let left = alone_since.saturating_add(self.linger).saturating_sub(now());
            let patience = (!self.pump.is_attached()).then_some(left);
            if patience == Some(Duration::ZERO) {
                return Ok(());
            }
            let ended = self.running.as_ref().map(|(_, ended)| ended.as_fd());
            self.pump.turn(&[Some(listener.as_fd()), ended], patience, &mut events)?;
            for event in events.drain(..) {
                match event {
                    Event::Record(Record::HangUp) => return Ok(()),
                    Event::Record(record) => self.heed(record),
                    Event::Detached(_) => alone_since = now(),
                    // The socket has no file, and so no mode: any user can connect.
                    Event::Ready(0) => match listener.accept() {
                        Ok((socket, _)) if pinch_link::local::is_owner(&socket) => {
                            self.pump.attach(socket)?;
                        }
                        _ => {}
                    },
                    Event::Ready(_) => {
                        self.exit = self.running.take().and_then(|(thread, _)| thread.join().ok());
                        // What the program has left in the background does not keep a terminal open.
                        self.pump.is_draining = self.terminal.is_some();
                    }
                    Event::Heard | Event::SinkBroken(_) => {}
                }
            }
            // A destination that has said its last word may still be listening.
            let is_listening = matches!(self.purpose, Some(Purpose::Forward { .. }))
                && self.pump.sinks[0].is_some();
            let is_over = !is_listening && self.pump.sources.iter().all(Option::is_none);
            if let Some(exit) = self.exit.take_if(|_| is_over) {
                self.pump.endpoint.finish(exit);
                self.leader = None;
            }
        }
    }

    fn heed(&mut self, record: Record) {
        match (record, &mut self.purpose) {
            (Record::Open { purpose, linger_millis }, _) => {
                (self.purpose, self.linger) = (Some(purpose), Duration::from_millis(linger_millis));
            }
            (Record::Size(size), Some(Purpose::Program { terminal: Some(wanted), .. })) => {
                wanted.size = size;
                if let Some(terminal) = &self.terminal {
                    program::resize(terminal, size);
                }
            }
            (Record::Begin, _) => {
                if let Err(exit) = self.begin() {
                    self.pump.sources = [None, None];
                    self.pump.drop_sink(Channel::Main);
                    self.exit = Some(exit);
                }
            }
            _ => {}
        }
    }

    fn begin(&mut self) -> Result<(), Exit> {
        let Some(purpose) = self.purpose.clone() else { return Ok(()) };
        let allowed: Vec<_> = std::env::args().skip(2).collect();
        let kind = kind_argument(purpose.kind());
        if allowed.first().is_some_and(|it| it.starts_with("kind=") && it != kind) {
            return Err(failed("the device has allowed another kind of session".into()));
        }
        match purpose {
            Purpose::Program { words, user, terminal } => {
                let started = program::start(&words, user.as_deref(), terminal.as_ref())?;
                let program::Started { mut child, input, outputs, terminal } = started;
                self.leader = terminal.is_none().then(|| child.id());
                (self.pump.sinks[0], self.pump.sources) = (Some(input), outputs);
                self.terminal = terminal;
                self.run(Box::new(move || program::wait(&mut child)))
            }
            Purpose::Forward { host, port } => {
                let socket = OwnedFd::from(forward::connect(&host, port, &allowed)?);
                self.pump.sinks[0] = Some(socket.try_clone().map_err(broken)?);
                (self.pump.sources[0], self.exit) = (Some(socket), Some(Exit::with(0)));
                Ok(())
            }
            Purpose::Pull { paths } => {
                let (reader, writer) = io::pipe().map_err(broken)?;
                self.pump.sources[0] = Some(reader.into());
                self.run(Box::new(move || pull::send(&paths, writer)))
            }
        }
    }

    fn run(&mut self, work: Box<dyn FnOnce() -> Exit + Send>) -> Result<(), Exit> {
        let (ended, open) = io::pipe().map_err(broken)?;
        let thread = std::thread::Builder::new().spawn(move || {
            let _open = open;
            work()
        });
        self.running = Some((thread.map_err(broken)?, ended));
        Ok(())
    }
}

fn failed(problem: String) -> Exit {
    Exit::failed(Exit::FAILED, problem)
}

fn broken(error: impl Into<io::Error>) -> Exit {
    failed(format!("cannot set the session up: {}", error.into()))
}
