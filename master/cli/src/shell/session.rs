//! The client's end of one session, through as many attachments as it takes.

use std::io::Read;
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use pinch_client::limits::ANSWER_WAIT;
use pinch_client::{Master, Result, Stop};
use pinch_proto::fleet::SessionKind;
use pinch_session::limits::OPENING_BYTES;
use pinch_session::record::{Channel, Exit, Purpose};
use pinch_session::{Endpoint, Event, Pump};
use pinch_value::{Map, Value, map};

use super::process::{Process, terminal_size};
use crate::flags::user;
use crate::limits::{
    FIRST_REATTACH, FORWARD_WAIT, LONGEST_REATTACH, SILENT_ATTACHMENT, SILENT_LINK,
    UNMENTIONED_ABSENCE,
};

/// Makes one of the requests about sessions.
pub(super) fn ask(master: &mut Master, name: &str, mut request: Map) -> Result<Value> {
    request.insert("user", user());
    master.ask(name, request).map_err(|stop| match stop {
        // A master from before shell sessions refuses these requests with these words.
        Stop::Failed(why) if why.starts_with("this master does not know the request") => {
            Stop::failed("this master is too old for shells, forwards and pulls; update it")
        }
        stop => stop,
    })
}

pub(super) fn opening(id: &str, purpose: &Purpose) -> Result<Map> {
    let packed = purpose.pack();
    if packed.len() + 16 > OPENING_BYTES {
        return Err(Stop::Usage(format!("the words take more than {OPENING_BYTES} bytes")));
    }
    Ok(map! { "id" => id, "purpose" => Value::Bytes(packed) })
}

/// Dropping it ends the session.
pub(crate) struct Session<'a> {
    process: &'a Process,
    name: String,
    id: &'a str,
    kind: SessionKind,
    linger: Duration,
    attached_at: Instant,
    pub is_recorded: bool,
    pub pump: Pump,
}

/// A time in which the device has not been heard.
struct Absence {
    since: Instant,
    /// When to tell the operator; `None` once that is done.
    mention_at: Option<Instant>,
    retry_at: Instant,
    pause: Duration,
    /// Why the master could not be reached at the last try.
    trouble: Option<Stop>,
}

impl Absence {
    fn from_now(unmentioned: Duration) -> Self {
        let now = Instant::now();
        Self {
            since: now,
            mention_at: Some(now + unmentioned),
            retry_at: now,
            pause: FIRST_REATTACH,
            trouble: None,
        }
    }
}

impl<'a> Session<'a> {
    pub fn open(process: &'a Process, id: &'a str, purpose: &Purpose) -> Result<Self> {
        Self::open_on(process.connect()?, opening(id, purpose)?, process, id, purpose)
    }

    /// For a connection to a port that is forwarded already: it waits out a short absence of the
    /// master or the device, as the connections that are open do.
    pub(super) fn open_patiently(
        process: &'a Process,
        id: &'a str,
        purpose: &Purpose,
    ) -> Result<Self> {
        let (mut request, began) = (opening(id, purpose)?, Instant::now());
        request.insert("wait", true);
        loop {
            let master = process.connect().map_err(|stop| Stop::Disconnected(stop.to_string()));
            match master.and_then(|it| Self::open_on(it, request.clone(), process, id, purpose)) {
                Err(Stop::Disconnected(_)) if began.elapsed() < FORWARD_WAIT => {
                    std::thread::sleep(LONGEST_REATTACH / 4);
                }
                opened => return opened,
            }
        }
    }

    fn open_on(
        mut master: Master,
        request: Map,
        process: &'a Process,
        id: &'a str,
        purpose: &Purpose,
    ) -> Result<Self> {
        let opened = ask(&mut master, "shell.open", request)?.into_map().unwrap_or_default();
        let linger = opened.get("linger").and_then(Value::as_int).unwrap_or_default();
        let mut session = Self {
            process,
            name: opened.str("session").unwrap_or_default().into(),
            id,
            kind: purpose.kind(),
            linger: Duration::from_millis(linger.unsigned_abs()),
            attached_at: Instant::now(),
            is_recorded: opened.get("recorded").is_some_and(Value::truthy),
            pump: Pump::new(Endpoint::client(purpose.kind())),
        };
        process.opened(&session.name);
        session.pump.attach(master.into_socket()?)?;
        Ok(session)
    }

    /// Runs until the work has ended and all its output is in the sinks. If a sink breaks first,
    /// that is `Stop::ClosedPipe`.
    pub fn run(mut self) -> Result<Exit> {
        let (process, is_terminal) = (self.process, self.kind == SessionKind::Terminal);
        let unmentioned = if is_terminal { Duration::ZERO } else { UNMENTIONED_ABSENCE };
        let (mut absence, mut events) = (Some(Absence::from_now(SILENT_LINK)), Vec::new());
        let mut typed = 0;
        loop {
            if let Some(exit) = self.pump.endpoint.exit() {
                return Ok(exit.clone());
            }
            let wake_at = absence.as_mut().map(|it| self.endure(it)).transpose()?.flatten();
            let patience = wake_at.map(|at| at.saturating_duration_since(Instant::now()));
            let resized = is_terminal.then(|| process.resized.as_fd());
            self.pump.turn(&[resized], patience, &mut events)?;
            for event in events.drain(..) {
                match event {
                    Event::Heard => {
                        if absence.take().is_some_and(|it| it.mention_at.is_none()) {
                            process.say(&format!("the link to {} is back", self.id));
                        }
                    }
                    Event::Detached(Some(fault)) => {
                        return Err(Stop::Failed(format!("the session has broken: {fault}")));
                    }
                    Event::Detached(None) => {
                        absence.get_or_insert_with(|| Absence::from_now(unmentioned));
                    }
                    Event::SinkBroken(_) => return Err(Stop::ClosedPipe),
                    Event::Ready(_) => {
                        let _ = (&process.resized).read(&mut [0; 64]);
                        self.pump.endpoint.resize(terminal_size());
                    }
                    Event::Record(_) => {}
                }
            }
            // The device acknowledges each key typed in a terminal, so silence means a bad link.
            let written = self.pump.endpoint.written(Channel::Main);
            if is_terminal && std::mem::replace(&mut typed, written) < written {
                absence.get_or_insert_with(|| Absence::from_now(SILENT_LINK));
            }
        }
    }

    /// Attaches again and tells the operator, when each is due. Gives the next time that one is.
    fn endure(&mut self, absence: &mut Absence) -> Result<Option<Instant>> {
        if self.next_try(absence).is_some_and(|at| Instant::now() >= at) {
            absence.trouble = self.reattach()?;
            if let Some(trouble) = &absence.trouble
                && absence.since.elapsed() > self.linger
            {
                return Err(Stop::Failed(format!("the session is given up: {trouble}")));
            }
            absence.retry_at = Instant::now() + absence.pause;
            absence.pause = LONGEST_REATTACH.min(absence.pause * 2);
        }
        if absence.mention_at.take_if(|at| Instant::now() >= *at).is_some() {
            let kept =
                if self.kind == SessionKind::Terminal { "; what you type is kept" } else { "" };
            self.process.say(&format!("the link to {} is away; waiting for it{kept}", self.id));
            absence.trouble.iter().for_each(|trouble| self.process.say(&trouble.to_string()));
        }
        Ok(self.next_try(absence).into_iter().chain(absence.mention_at).min())
    }

    fn next_try(&self, absence: &Absence) -> Option<Instant> {
        // The silence may be that of a laptop's connection to the master, which nothing will close.
        let given_up = self.attached_at.max(absence.since) + SILENT_ATTACHMENT;
        let at =
            if self.pump.is_attached() { given_up.max(absence.retry_at) } else { absence.retry_at };
        (!self.pump.endpoint.has_exited()).then_some(at)
    }

    /// Gives the reason if the master is away. An error is its word that the session is over.
    fn reattach(&mut self) -> Result<Option<Stop>> {
        let mut master = match self.process.connect() {
            Ok(master) => master,
            Err(trouble) => return Ok(Some(trouble)),
        };
        let request = map! { "session" => &self.name, "begun" => self.pump.endpoint.has_begun() };
        let asked = Instant::now();
        match ask(&mut master, "shell.resume", request) {
            Ok(_) => self.pump.attach(master.into_socket()?)?,
            Err(trouble @ Stop::Disconnected(_)) => return Ok(Some(trouble)),
            Err(trouble) if asked.elapsed() >= ANSWER_WAIT => return Ok(Some(trouble)),
            Err(stop) => return Err(stop),
        }
        self.attached_at = Instant::now();
        Ok(None)
    }
}

impl Drop for Session<'_> {
    fn drop(&mut self) {
        // Whoever reads the sinks should not wait for the master's answer.
        self.pump.sinks = [None, None];
        self.process.close(&self.name);
    }
}
