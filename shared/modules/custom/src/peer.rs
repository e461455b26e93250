//! A module's process, and the JSON lines that pass between it and the job.
//!
//! Requests nest: while a module waits for a function that it has called, it may be asked again.

use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use pinch_runtime::limits::KILL_GRACE;
use pinch_runtime::process::{Command, Running};
use pinch_runtime::{Error, ErrorKind, Result, Returned};
use pinch_value::{Map, Value, json, map};

use crate::inbox::{Inbox, Stray};
use crate::limits::UNANSWERED;

const VERSION: i64 = 1;

/// The kinds of error by their names in the protocol. Any other is a plain failure.
const ERROR_KINDS: [(ErrorKind, &str); 3] = [
    (ErrorKind::Failed, "failed"),
    (ErrorKind::Invalid, "invalid"),
    (ErrorKind::Unavailable, "unavailable"),
];

/// A panic ends the process, so a poisoned lock guards nothing half done.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub struct Peer(Mutex<Channel>);

struct Channel {
    /// `None` once the process has ended or been killed.
    running: Option<Running>,
    unsent: Vec<u8>,
    inbox: Inbox,
    stderr: Stray,
    /// The grains and the pillar as the module last got them.
    told: [Option<Arc<Map>>; 2],
}

impl Peer {
    /// `preface` goes to the process before the first request.
    pub fn start(command: &Command, preface: Vec<u8>) -> Result<Self> {
        Ok(Self(Mutex::new(Channel {
            running: Some(command.converse()?),
            unsent: preface,
            inbox: Inbox::default(),
            stderr: Stray::default(),
            told: [None, None],
        })))
    }

    pub fn is_alive(&self) -> bool {
        lock(&self.0).running.is_some()
    }

    /// Whether the module has yet to get this version of the grains (0) or the pillar (1).
    pub fn is_news(&self, which: usize, map: &Arc<Map>) -> bool {
        lock(&self.0).told[which].replace(map.clone()).is_none_or(|old| !Arc::ptr_eq(&old, map))
    }

    /// Makes a request, and gives what the module asks meanwhile to `serve`.
    pub fn request(
        &self,
        label: &str,
        request: Map,
        allowed: Duration,
        serve: &dyn Fn(Map) -> Result<Returned>,
    ) -> Result<Returned> {
        let mut channel = lock(&self.0);
        (channel.inbox.stray, channel.stderr) = Default::default();
        channel.send(request);
        let mut left = allowed;
        loop {
            let began = Instant::now();
            let received = channel.receive(left).map_err(|problem| {
                channel.running = None;
                Error::failed(match problem.kind() {
                    io::ErrorKind::TimedOut => {
                        format!("{label} did not answer in {} seconds", allowed.as_secs_f64())
                    }
                    _ => format!("{label} {problem}"),
                })
            })?;
            left = left.saturating_sub(began.elapsed());
            if received.contains("return") || received.contains("error") {
                return from_reply(received);
            }
            drop(channel);
            let answer = serve(received);
            channel = lock(&self.0);
            channel.send(to_reply(answer));
        }
    }
}

impl Channel {
    fn send(&mut self, body: Map) {
        let mut message = map! { "pinch" => VERSION };
        message.extend(body);
        self.unsent.extend(json::to_string(&message.into(), &json::Style::default()).bytes());
        self.unsent.push(b'\n');
    }

    /// An error completes a sentence about the module.
    fn receive(&mut self, patience: Duration) -> io::Result<Map> {
        let began = Instant::now();
        let unsent = std::mem::take(&mut self.unsent);
        let mut input = unsent.as_slice();
        // A module that asks without reading the answers must not make them pile up.
        while self.inbox.messages.is_empty() || !input.is_empty() {
            let Some(running) = &mut self.running else {
                return Err(io::Error::other("has lost its process"));
            };
            let left = patience.saturating_sub(began.elapsed());
            if running.has_exited() {
                self.collect_remains()?;
                break;
            } else if left.is_zero() {
                return Err(io::ErrorKind::TimedOut.into());
            }
            running.exchange(&mut input, &mut self.inbox, &mut self.stderr, left)?;
            if self.inbox.messages.len() > UNANSWERED {
                return Err(io::Error::other("sends messages without waiting for the answers"));
            }
        }
        match self.inbox.messages.pop_front() {
            Some(message) if message.get("pinch") == Some(&VERSION.into()) => Ok(message),
            _ => Err(io::Error::other(format!("does not speak version {VERSION} of the protocol"))),
        }
    }

    /// Reads what a process left when it exited, which must be a message.
    fn collect_remains(&mut self) -> io::Result<()> {
        let Some(running) = self.running.take() else { return Ok(()) };
        let exit = running.finish(&[], &mut self.inbox, &mut self.stderr, None)?;
        self.inbox.end_line()?;
        if !self.inbox.messages.is_empty() {
            return Ok(());
        }
        let how = match exit.code {
            ..0 => format!("was killed by signal {}", -exit.code),
            code => format!("exited with code {code}"),
        };
        let words = [self.stderr.last_words(), self.inbox.stray.last_words()];
        let words = words.iter().find(|words| !words.is_empty()).map(|words| format!(": {words}"));
        Err(io::Error::other(format!("{how} before it answered{}", words.unwrap_or_default())))
    }
}

impl Drop for Channel {
    /// The end of its input asks a module to exit. What it has started in the background lives on.
    fn drop(&mut self) {
        if let Some(running) = self.running.take() {
            let _ = running.finish(&[], &mut io::sink(), &mut io::sink(), Some(KILL_GRACE));
        }
    }
}

fn from_reply(mut reply: Map) -> Result<Returned> {
    if let Some(message) = reply.get("error").filter(|it| !it.is_null()) {
        let kind = ERROR_KINDS.iter().find(|(_, name)| reply.str("kind") == Some(name));
        return Err(Error::new(kind.map_or(ErrorKind::Failed, |(kind, _)| *kind), message));
    }
    let retcode = reply.get("retcode").and_then(Value::as_int).unwrap_or_default();
    let value = reply.remove("return").unwrap_or_default();
    Ok(Returned { value, retcode: retcode.try_into().unwrap_or(1) })
}

fn to_reply(answer: Result<Returned>) -> Map {
    match answer {
        Ok(Returned { value, retcode }) => map! { "return" => value, "retcode" => retcode },
        Err(error) => {
            let name = ERROR_KINDS.iter().find(|(known, _)| *known == error.kind);
            map! { "error" => &error.message, "kind" => name.map_or("failed", |(_, name)| name) }
        }
    }
}
