//! The connection to the master.

use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use pinch_config::Config;
use pinch_link::local::Client;
use pinch_os::interrupt;
use pinch_proto::Message;
use pinch_proto::control::{Problem, SOCKET_NAME, ToCommand, ToMaster};
use pinch_proto::limits::ARGUMENT_BYTES;
use pinch_value::pack::pack;
use pinch_value::{Builder, Map, Value};

use crate::limits::{ANSWER_WAIT, COORDINATOR_WAIT, TICK, WHOLE_ANSWER_BYTES};
use crate::resume::Resumable;
use crate::stop::{Result, Stop};
use crate::value;

/// Makes one connection to a master.
pub type Dial = Arc<dyn Fn() -> Result<Client> + Send + Sync>;

pub struct Master {
    client: Client,
    dial: Dial,
    payload: Vec<u8>,
    /// Whether Ctrl-C ends a wait. While a job's id is not known yet, it does not.
    pub interruptible: bool,
    /// Hears what the master has to tell an operator who watches.
    notice: fn(&str),
    /// Whether a request is taken up again when its connection breaks, as at an election.
    resumes: bool,
    resumable: Option<Resumable>,
    /// Since when connections have broken with nothing to show for them.
    broken_since: Option<Instant>,
}

impl Master {
    pub fn connect(config: &Config, notice: fn(&str)) -> Result<Self> {
        let folder = config.sock_dir();
        let master = Self::by(Arc::new(move || dial_socket(&folder)), notice)?;
        Ok(if config.store_url().is_some() { master.resuming() } else { master })
    }

    /// Has it outlast broken connections, for a master that is or may be one of several.
    pub fn resuming(self) -> Self {
        Self { resumes: true, ..self }
    }

    /// The way to a second connection.
    pub fn dial(&self) -> Dial {
        self.dial.clone()
    }

    pub fn by(dial: Dial, notice: fn(&str)) -> Result<Self> {
        Ok(Self {
            client: open(&dial)?,
            dial,
            payload: Vec::new(),
            interruptible: false,
            notice,
            resumes: false,
            resumable: None,
            broken_since: None,
        })
    }

    pub fn request(&mut self, name: &str, mut request: Map) -> Result<()> {
        self.resumable = self.resumes.then(|| Resumable::new(name, &mut request)).flatten();
        match self.send_request(name, request) {
            Err(Stop::Disconnected(problem)) => self.take_up(problem),
            sent => sent,
        }
    }

    /// Makes the request again on a new connection, or else fails for the `problem`.
    fn take_up(&mut self, problem: String) -> Result<()> {
        let Some((name, request)) = self.resumable.as_mut().and_then(Resumable::again) else {
            return Err(Stop::Disconnected(problem));
        };
        let (since, mut has_told) = (*self.broken_since.get_or_insert_with(Instant::now), false);
        while since.elapsed() < COORDINATOR_WAIT {
            std::thread::sleep(TICK / 4);
            if interrupt::was_caught() {
                return Err(Stop::Interrupted);
            }
            let sent = open(&self.dial).and_then(|client| {
                self.client = client;
                self.send_request(&name, request.clone())
            });
            let stop = match sent {
                Ok(()) | Err(Stop::Refused(_)) => return sent,
                Err(stop) => stop,
            };
            if !std::mem::replace(&mut has_told, true) {
                (self.notice)(&format!(
                    "Waiting for up to {} seconds: {stop}",
                    COORDINATOR_WAIT.as_secs()
                ));
            }
            std::thread::sleep(TICK);
        }
        Err(Stop::Disconnected(problem))
    }

    fn send_request(&mut self, name: &str, request: Map) -> Result<()> {
        let packed = pack(&request.into()).map_err(Stop::usage)?;
        if packed.len() > ARGUMENT_BYTES {
            return Err(Stop::Usage(format!(
                "the arguments take {} bytes and the limit is {ARGUMENT_BYTES}; send large data \
                 with pinch-cp",
                packed.len()
            )));
        }
        self.send(&ToMaster::Request { name: name.into() }, &packed)
    }

    pub fn send(&mut self, message: &ToMaster, payload: &[u8]) -> Result<()> {
        self.client.send(Message::new(message).with(payload)).map_err(|error| {
            // A master that refuses a request may hang up, having said why.
            self.read().err().unwrap_or_else(|| broken(error))
        })
    }

    /// For a request after whose answer the connection carries plain bytes.
    pub fn into_socket(self) -> io::Result<std::os::unix::net::UnixStream> {
        self.client.socket().try_clone()
    }

    /// The payload of the last message.
    pub fn payload(&self) -> &[u8] {
        &self.payload
    }

    /// The next message, or nothing if a tick passes first. `Error` comes as a [`Stop`].
    pub fn poll(&mut self) -> Result<Option<ToCommand>> {
        if let Some(message) = self.resumable.as_mut().and_then(|it| it.ready.pop_front()) {
            self.payload.clear();
            return Ok(Some(message));
        }
        match (self.read(), &mut self.resumable) {
            (Ok(Some(message)), Some(resumable)) => {
                self.broken_since.take_if(|_| !matches!(message, ToCommand::Notice { .. }));
                Ok(resumable.sift(message, &mut self.payload))
            }
            (Err(Stop::Disconnected(problem)), _) => self.take_up(problem).map(|()| None),
            (read, _) => read,
        }
    }

    fn read(&mut self) -> Result<Option<ToCommand>> {
        if self.interruptible && interrupt::was_caught() {
            return Err(Stop::Interrupted);
        }
        match self.client.receive() {
            Ok((ToCommand::Error { problem, message }, _)) => Err(match problem {
                Problem::Failed => Stop::Failed(message),
                Problem::NoMatch => Stop::NoMatch(message),
                Problem::Usage => Stop::Usage(message),
            }),
            Ok((message, payload)) => {
                payload.clone_into(&mut self.payload);
                Ok(Some(message))
            }
            Err(error)
                if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) =>
            {
                Ok(None)
            }
            Err(error) => Err(broken(error)),
        }
    }

    /// The next message that is not a notice, however long it takes.
    pub fn receive(&mut self) -> Result<ToCommand> {
        self.receive_by(None)
    }

    /// The same, for an answer that the master gives at once.
    pub fn next_soon(&mut self) -> Result<ToCommand> {
        self.receive_by(Some(Instant::now() + ANSWER_WAIT))
    }

    fn receive_by(&mut self, mut deadline: Option<Instant>) -> Result<ToCommand> {
        loop {
            match self.poll()? {
                // A master that says why it waits will also say when it gives up.
                Some(ToCommand::Notice { message }) => {
                    deadline = deadline.map(|_| Instant::now() + ANSWER_WAIT);
                    (self.notice)(&message);
                }
                Some(message) => return Ok(message),
                None if deadline.is_some_and(|deadline| Instant::now() > deadline) => {
                    return Err(Stop::Failed(format!(
                        "the master has not answered in {} seconds; it may still carry out the \
                         request",
                        ANSWER_WAIT.as_secs()
                    )));
                }
                None => {}
            }
        }
    }

    /// Makes a request whose answer is one small value.
    pub fn ask(&mut self, name: &str, request: Map) -> Result<Value> {
        self.request(name, request)?;
        self.answer()
    }

    /// The ids that a job's target matches, before any `subset` is taken of them.
    pub fn targets(&mut self, mut target: Map) -> Result<Value> {
        target.remove("subset");
        self.ask("targets", target)
    }

    pub fn answer(&mut self) -> Result<Value> {
        let mut builder = Builder::new(WHOLE_ANSWER_BYTES);
        loop {
            match self.next_soon()? {
                ToCommand::Outputter { .. } => {}
                ToCommand::Done { retcode: 0 } => return Ok(builder.finish().unwrap_or_default()),
                ToCommand::Done { .. } => return Err(Stop::failed(builder.finish()?)),
                first => {
                    if let Some(damage) = value::read(self, first, &mut builder)? {
                        return Err(Stop::Failed(format!("cannot read the answer: {damage}")));
                    }
                }
            }
        }
    }
}

fn open(dial: &Dial) -> Result<Client> {
    let client = dial()?;
    client.socket().set_read_timeout(Some(TICK)).map_err(broken)?;
    client.socket().set_write_timeout(Some(ANSWER_WAIT)).map_err(broken)?;
    Ok(client)
}

fn dial_socket(folder: &Path) -> Result<Client> {
    Client::connect(folder, SOCKET_NAME).map_err(|error| {
        let socket = folder.join(SOCKET_NAME);
        let socket = socket.display();
        Stop::Failed(match error.kind() {
            ErrorKind::NotFound | ErrorKind::ConnectionRefused => format!(
                "the master is not running (nothing listens at {socket}); start pinch-master, \
                     or name its config folder with -c"
            ),
            ErrorKind::PermissionDenied => format!(
                "permission denied for {socket}; run this as the user that pinch-master runs as"
            ),
            _ => format!("cannot reach the master at {socket}: {error}"),
        })
    })
}

fn broken(error: io::Error) -> Stop {
    Stop::Disconnected(match error.kind() {
        ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset | ErrorKind::BrokenPipe => {
            "the master closed the connection".into()
        }
        _ => format!("the connection to the master failed: {error}"),
    })
}

pub fn unexpected(message: &ToCommand) -> Stop {
    Stop::Failed(format!(
        "the master sent {message:?} out of turn; is it another version of pinch?"
    ))
}
