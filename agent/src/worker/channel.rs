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
use crate::limits::{ANSWER_WAIT, CACHE_PATIENCE, REQUEST_PATIENCE};

/// Between tries while the daemon or the master is away.
const PAUSE: Duration = Duration::from_millis(100);

pub struct Channel {
    client: Option<Client>,
    folder: PathBuf,
    ticket: Option<Ticket>,
    /// When the daemon was last there.
    lost_at: Duration,
    /// How long requests to the master may go unanswered for want of a link, if the job has said.
    outage_wait: Option<Duration>,
    /// Since when they have.
    outage_began: Option<Duration>,
    /// Whether requests for files and pillar say which job they are for.
    names_job: bool,
    /// Whether the job has a tree of its own, for which no cache can stand in.
    needs_master: bool,
    /// The most that `unanswered` may come to, if the job has said.
    wait_limit: Option<Duration>,
    /// How long requests have waited since the master last answered one.
    unanswered: Duration,
    /// Set during a request to the master: until when `unanswered` counts its wait.
    counted_until: Option<Duration>,
}

impl Channel {
    pub fn new(client: Client, config: &Config, ticket: Option<Ticket>) -> Self {
        let (client, folder) = (Some(client), config.sock_dir());
        Self {
            client,
            folder,
            ticket,
            lost_at: now(),
            outage_wait: None,
            outage_began: None,
            names_job: false,
            needs_master: false,
            wait_limit: None,
            unanswered: Duration::ZERO,
            counted_until: None,
        }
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

    /// How long the daemon has been away.
    pub fn lost_for(&self) -> Duration {
        now().saturating_sub(self.lost_at)
    }

    /// Says something that makes sense to a new daemon too.
    pub fn tell(&mut self, message: &ToDaemon) -> io::Result<()> {
        self.send(Message::new(message)).or_else(|_| self.send(Message::new(message)))
    }

    pub(super) fn send(&mut self, message: Message) -> io::Result<()> {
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

    /// Brings `unanswered` up to now, and gives how much longer the request may wait for a word.
    fn count_wait(&mut self, is_answered: bool) -> Duration {
        let Some(before) = self.counted_until else { return ANSWER_WAIT };
        let now = *self.counted_until.insert(now());
        self.unanswered =
            if is_answered { Duration::ZERO } else { self.unanswered + (now - before) };
        self.wait_limit
            .map_or(ANSWER_WAIT, |it| it.saturating_sub(self.unanswered).min(ANSWER_WAIT))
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
            let wait = self.count_wait(false).max(PAUSE);
            let step = self.receive(Some(wait), |message, payload| match message {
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
            self.count_wait(!matches!(step, Err(_) | Ok(Ok(Ok(Step::Done(Attempt::Away(_)))))));
            let step = match step {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    let waited = wait.max(self.unanswered).as_secs();
                    Err(Error::failed(format!("no answer came in {waited} s")))
                }
                step => step??,
            };
            let failure = match (step, &transfer) {
                (Ok(Step::Done(attempt)), _) => return Ok(attempt),
                (Ok(Step::Upload(offset)), Transfer::Upload(file)) => {
                    let failure = self.upload(file, offset)?.err();
                    self.count_wait(true);
                    failure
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

/// How long a request waits for whom it asks.
#[derive(Clone, Copy, PartialEq)]
enum Patience {
    /// Until they have been away for this long.
    Until(Duration),
    /// As long as the job has said that it waits out an outage, or else the usual time.
    Outage,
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

    /// Has the master serve this job's own tree, if it has one, and not the device's.
    pub fn name_job(&self, names_job: bool, needs_master: bool) {
        let mut channel = self.channel();
        (channel.names_job, channel.needs_master) = (names_job, needs_master);
    }

    fn with_job(&self, name: &str, mut args: Map) -> Map {
        let channel = self.channel();
        if let (true, Some(Ticket::Issued(_, jid))) = (channel.names_job, channel.ticket)
            && (name == "pillar" || name.starts_with("files."))
        {
            args.insert("job", jid.0);
        }
        args
    }

    fn ask(
        &self,
        args: Map,
        mut transfer: Transfer<'_>,
        patience: Patience,
        first: &dyn Fn(u64) -> ToDaemon,
    ) -> Result<Value> {
        let args: Payload = pack(&args.into())?.into();
        if args.len() > ARGUMENT_BYTES {
            fail!("a request of {} bytes is over the limit of {ARGUMENT_BYTES}", args.len());
        }
        let (mut channel, began_at) = (self.channel(), transfer.offset());
        channel.counted_until = matches!(first(0), ToDaemon::Request { .. }).then(now);
        loop {
            let offset = transfer.offset();
            let message = Message::new(&first(offset)).with(args.clone());
            let attempt = channel.attempt(message, &mut transfer);
            if patience == Patience::Outage
                && (transfer.offset() > offset || matches!(attempt, Ok(Attempt::Answered(_))))
            {
                channel.outage_began = None;
            }
            let (who, mut away) = match attempt {
                Ok(Attempt::Answered(answer)) => return answer,
                Ok(Attempt::Away(away)) => ("the master", away),
                Err(_) => {
                    channel.disconnect();
                    ("the agent's daemon", channel.lost_for())
                }
            };
            let begun = matches!(transfer, Transfer::Upload(_)) || transfer.offset() > began_at;
            let usual = if begun { self.grace.max(REQUEST_PATIENCE) } else { REQUEST_PATIENCE };
            let is_over = match (patience, channel.outage_wait) {
                (Patience::Until(limit), _) => away >= limit,
                (Patience::Outage, None) => away >= usual,
                // One clock for the whole outage, so that each further step does not wait again.
                (Patience::Outage, Some(limit)) => {
                    let began = *channel.outage_began.get_or_insert_with(|| {
                        log::warn!("{who} is out of reach; waiting up to {} s", limit.as_secs());
                        now()
                    });
                    away = away.max(now() - began);
                    now() - began >= if begun { limit.max(usual) } else { limit }
                }
            };
            if is_over || channel.count_wait(false).is_zero() {
                let message = format!("{who} has been out of reach for {} s", away.as_secs());
                return Err(Error::new(pinch_runtime::ErrorKind::Offline, message));
            }
            std::thread::sleep(PAUSE);
        }
    }

    fn ask_master(&self, name: &str, args: Map, transfer: Transfer<'_>) -> Result<Value> {
        let first = |offset| ToDaemon::Request { name: name.into(), offset };
        self.ask(self.with_job(name, args), transfer, Patience::Outage, &first)
    }
}

impl Host for DaemonHost {
    fn request(&self, name: &str, args: Map) -> Result<Value> {
        self.ask_master(name, args, Transfer::None)
    }

    fn request_if_linked(&self, name: &str, args: Map) -> Result<Value> {
        if self.channel().needs_master {
            // The caller would fall back on its cache for an error of the kind `Offline`.
            return self.request(name, args).map_err(Error::failed);
        }
        // Whoever has just sent a job means the master's newest, so that job outwaits a short cut.
        let is_sent = matches!(self.channel().ticket, Some(Ticket::Issued(..)));
        let patience = Patience::Until(if is_sent { REQUEST_PATIENCE } else { CACHE_PATIENCE });
        let first = |offset| ToDaemon::Request { name: name.into(), offset };
        self.ask(self.with_job(name, args), Transfer::None, patience, &first)
    }

    fn wait_out_outages(&self, limit: Duration) {
        self.channel().outage_wait = Some(limit);
    }

    fn limit_waits(&self, limit: Duration) {
        let mut channel = self.channel();
        (channel.wait_limit, channel.unanswered) = (Some(limit), Duration::ZERO);
    }

    fn unanswered(&self) -> Duration {
        self.channel().unanswered
    }

    fn download(&self, name: &str, args: Map, offset: u64, into: &mut dyn Write) -> Result<Value> {
        self.ask_master(name, args, Transfer::Download { offset, into })
    }

    fn upload(&self, name: &str, args: Map, file: &File) -> Result<Value> {
        self.ask_master(name, args, Transfer::Upload(file))
    }

    fn daemon(&self, name: &str, args: Map) -> Result<Value> {
        let patience = Patience::Until(REQUEST_PATIENCE);
        self.ask(args, Transfer::None, patience, &|_| ToDaemon::Ask { name: name.into() })
    }
}
