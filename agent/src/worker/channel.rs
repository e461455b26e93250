//! The blocking way from a worker, or from `pinch-call`, to the daemon and through it to the master.
//!
//! The daemon may be restarted at any moment. Whatever is being done here then connects to the new
//! one and goes on.

use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use pinch_config::Config;
use pinch_link::local::Client;
use pinch_link::now;
use pinch_proto::limits::{ARGUMENT_BYTES, CREDIT_BYTES, FRAME_BYTES};
use pinch_proto::streams::Inflow;
use pinch_proto::{Fault, Message, Payload, Ticket};
use pinch_runtime::{Doing, Error, Host, Result, fail};
use pinch_value::limits::WHOLE_BYTES;
use pinch_value::pack::{pack, unpack};
use pinch_value::{Map, Value};
use rustix::event::{PollFd, PollFlags, Timespec};

use super::protocol::{SOCKET_NAME, ToDaemon, ToWorker};
use crate::limits::{ANSWER_WAIT, REQUEST_PATIENCE};

/// Between tries while the daemon or the master is away.
const PAUSE: Duration = Duration::from_millis(100);

pub struct Channel {
    client: Option<Client>,
    folder: PathBuf,
    ticket: Option<Ticket>,
    /// When the daemon was last there.
    lost_at: Duration,
}

impl Channel {
    pub fn new(client: Client, config: &Config, ticket: Option<Ticket>) -> Self {
        Self { client: Some(client), folder: config.sock_dir(), ticket, lost_at: now() }
    }

    fn client(&mut self) -> io::Result<&mut Client> {
        let client = match self.client.take() {
            Some(client) => client,
            None => {
                let mut client = Client::connect(&self.folder, SOCKET_NAME)?;
                if let Some(ticket) = self.ticket {
                    let pid = std::process::id();
                    client.send(Message::new(&ToDaemon::Attach { ticket, pid }))?;
                }
                client
            }
        };
        Ok(self.client.insert(client))
    }

    fn disconnect(&mut self) {
        if self.client.take().is_some() {
            self.lost_at = now();
        }
    }

    pub fn is_lost(&self) -> bool {
        self.client.is_none()
    }

    /// How long the daemon has been away.
    pub fn lost_for(&self) -> Duration {
        now().saturating_sub(self.lost_at)
    }

    /// Says something that makes sense to a new daemon too.
    pub fn tell(&mut self, message: &ToDaemon) -> io::Result<()> {
        self.send(Message::new(message)).or_else(|_| self.send(Message::new(message)))
    }

    fn send(&mut self, message: Message) -> io::Result<()> {
        let sent = self.client().and_then(|client| client.send(message));
        sent.inspect_err(|_| self.disconnect())
    }

    /// Hands the next message to `take`. Waiting longer than `limit` is `WouldBlock`.
    pub fn receive<T>(
        &mut self,
        limit: Option<Duration>,
        take: impl FnOnce(ToWorker, &[u8]) -> T,
    ) -> io::Result<T> {
        let client = self.client.as_mut().ok_or(ErrorKind::NotConnected)?;
        if !client.has_input() {
            client.socket().set_read_timeout(limit)?;
        }
        let error = loop {
            match client.receive() {
                Ok((message, payload)) => return Ok(take(message, payload)),
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => break error,
            }
        };
        if error.kind() != ErrorKind::WouldBlock {
            self.disconnect();
        }
        Err(error)
    }

    fn has_input(&self) -> bool {
        self.client.as_ref().is_none_or(|client| client.has_input() || is_readable(client.socket()))
    }

    /// One try at a request. `Err` is the daemon's going away.
    fn attempt(&mut self, first: Message, transfer: &mut Transfer<'_>) -> io::Result<Attempt> {
        self.send(first)?;
        let mut inflow = Inflow::at(transfer.offset());
        loop {
            if let Transfer::Download { offset, .. } = transfer
                && let Some(offset) = inflow.top_up(*offset, CREDIT_BYTES)
            {
                self.send(Message::new(&ToDaemon::Credit { offset }))?;
            }
            let step = self.receive(Some(ANSWER_WAIT), |message, payload| match message {
                ToWorker::Bytes => Ok(transfer.store(payload).map(|()| Step::Going)),
                ToWorker::Resume { offset } => Ok(Ok(Step::Upload(offset))),
                ToWorker::Away { since } => Ok(Ok(Step::Done(Attempt::Away(since)))),
                ToWorker::Reply { error: None } => Ok(unpack(payload, WHOLE_BYTES)
                    .map(|value| Step::Done(Attempt::Answered(Ok(value))))
                    .map_err(Error::from)),
                ToWorker::Reply { error: Some(error) } => {
                    Ok(Ok(Step::Done(Attempt::Answered(Err(Error::failed(error))))))
                }
                // The master may say it more than once.
                ToWorker::Proceed => Ok(Ok(Step::Going)),
                _ => Err(Fault::Unexpected("a message that answers no request")),
            });
            let step = match step {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    Err(Error::failed(format!("no answer came in {} s", ANSWER_WAIT.as_secs())))
                }
                step => step??,
            };
            let failure = match (step, &transfer) {
                (Ok(Step::Done(attempt)), _) => return Ok(attempt),
                (Ok(Step::Upload(offset)), Transfer::Upload(file)) => {
                    self.upload(file, offset)?.err()
                }
                (step, _) => step.err(),
            };
            if let Some(error) = failure {
                self.abandon();
                return Ok(Attempt::Answered(Err(error)));
            }
        }
    }

    /// Ends a request from this side, and reads past what is still on its way.
    fn abandon(&mut self) {
        let ends =
            |message, _: &[u8]| matches!(message, ToWorker::Reply { .. } | ToWorker::Away { .. });
        if self.send(Message::new(&ToDaemon::Abandon)).is_ok() {
            while matches!(self.receive(Some(ANSWER_WAIT), ends), Ok(false)) {}
        }
    }

    /// The inner error is the file's.
    fn upload(&mut self, file: &File, mut offset: u64) -> io::Result<Result<()>> {
        let mut piece = vec![0; FRAME_BYTES - 64];
        // Anything from the daemon now means that the request is over.
        while !self.has_input() {
            let length = match file.read_at(&mut piece, offset).doing("read", "the file to send") {
                Ok(0) => return self.send(Message::new(&ToDaemon::End)).map(Ok),
                Ok(length) => length,
                Err(error) => return Ok(Err(error)),
            };
            self.send(Message::new(&ToDaemon::Bytes).with(&piece[..length]))?;
            offset += length as u64;
        }
        Ok(Ok(()))
    }
}

fn is_readable(socket: &UnixStream) -> bool {
    let mut wanted = [PollFd::new(socket, PollFlags::IN)];
    rustix::event::poll(&mut wanted, Some(&Timespec::default())) == Ok(1)
}

enum Attempt {
    Answered(Result<Value>),
    /// The master has been away for this long.
    Away(Duration),
}

enum Step {
    Going,
    Upload(u64),
    Done(Attempt),
}

enum Transfer<'a> {
    None,
    Download { offset: u64, into: &'a mut dyn Write },
    Upload(&'a File),
}

impl Transfer<'_> {
    fn store(&mut self, bytes: &[u8]) -> Result<()> {
        let Self::Download { offset, into } = self else { fail!("the master sent unasked bytes") };
        *offset += bytes.len() as u64;
        Ok(into.write_all(bytes)?)
    }

    fn offset(&self) -> u64 {
        if let Self::Download { offset, .. } = self { *offset } else { 0 }
    }
}

/// A [`Channel`] as the host of a job's functions.
pub struct DaemonHost {
    channel: Mutex<Channel>,
    /// How long a transfer waits for the master.
    grace: Duration,
}

impl DaemonHost {
    pub fn new(channel: Channel, config: &Config) -> Self {
        Self { channel: Mutex::new(channel), grace: config.outbox_grace() }
    }

    pub fn channel(&self) -> MutexGuard<'_, Channel> {
        self.channel.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn ask(
        &self,
        args: Map,
        mut transfer: Transfer<'_>,
        first: &dyn Fn(u64) -> ToDaemon,
    ) -> Result<Value> {
        let args: Payload = pack(&args.into())?.into();
        if args.len() > ARGUMENT_BYTES {
            fail!("a request of {} bytes is over the limit of {ARGUMENT_BYTES}", args.len());
        }
        let (mut channel, began_at) = (self.channel(), transfer.offset());
        loop {
            let message = Message::new(&first(transfer.offset())).with(args.clone());
            let (who, away) = match channel.attempt(message, &mut transfer) {
                Ok(Attempt::Answered(answer)) => return answer,
                Ok(Attempt::Away(away)) => ("the master", away),
                Err(_) => {
                    channel.disconnect();
                    ("the agent's daemon", channel.lost_for())
                }
            };
            let begun = matches!(transfer, Transfer::Upload(_)) || transfer.offset() > began_at;
            if away >= if begun { self.grace.max(REQUEST_PATIENCE) } else { REQUEST_PATIENCE } {
                let message = format!("{who} has been out of reach for {} s", away.as_secs());
                return Err(Error::new(pinch_runtime::ErrorKind::Offline, message));
            }
            std::thread::sleep(PAUSE);
        }
    }

    fn ask_master(&self, name: &str, args: Map, transfer: Transfer<'_>) -> Result<Value> {
        self.ask(args, transfer, &|offset| ToDaemon::Request { name: name.into(), offset })
    }
}

impl Host for DaemonHost {
    fn request(&self, name: &str, args: Map) -> Result<Value> {
        self.ask_master(name, args, Transfer::None)
    }

    fn download(&self, name: &str, args: Map, offset: u64, into: &mut dyn Write) -> Result<Value> {
        self.ask_master(name, args, Transfer::Download { offset, into })
    }

    fn upload(&self, name: &str, args: Map, file: &File) -> Result<Value> {
        self.ask_master(name, args, Transfer::Upload(file))
    }

    fn daemon(&self, name: &str, args: Map) -> Result<Value> {
        self.ask(args, Transfer::None, &|_| ToDaemon::Ask { name: name.into() })
    }
}
