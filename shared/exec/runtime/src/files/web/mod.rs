//! Asks a web server through the device's own curl or wget, since the agent's own TLS, which is
//! only for `wss://`, checks no certificate.
//!
//! Every user of the device can read a program's arguments, so no password or token is among them.

mod curl;
mod wget;

use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use pinch_os::place::path_to;
use rustix::fs::{MemfdFlags, memfd_create};

use super::without_credentials;
use crate::limits::{WEB_HEADER_BYTES, WEB_SILENCE_SECONDS};
use crate::process::{Command, which};
use crate::{Cx, Doing, Result, fail};

/// What shows that an https answer is from the right server.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Trust {
    #[default]
    Certificate,
    /// The caller checks a hash, so a program that checks no certificate will do.
    Hash,
    /// `verify_ssl: False`.
    Nothing,
}

#[derive(Default)]
pub struct Request<'a> {
    pub url: &'a str,
    pub trust: Trust,
    /// Empty for GET.
    pub method: &'a str,
    /// Each as `Name: value`.
    pub headers: Vec<String>,
    pub body: Option<Vec<u8>>,
    pub ca_bundle: Option<PathBuf>,
    /// The client's certificate, and its key if that is in another file.
    pub certificate: Vec<PathBuf>,
    /// Return the status and the headers, and take no status for a failure.
    pub wants_status: bool,
    /// For the whole exchange, which is then tried only once.
    pub timeout: Option<Duration>,
}

/// The last answer, after any redirects. It is empty unless the request wants its status.
#[derive(Debug, Default)]
pub struct Response {
    pub status: u32,
    pub reason: String,
    pub headers: Vec<(String, String)>,
}

impl Response {
    pub fn header(&self, name: &str) -> Option<&str> {
        let found = self.headers.iter().find(|(it, _)| it.eq_ignore_ascii_case(name));
        found.map(|(_, value)| value.as_str())
    }
}

/// A program's command, with what it is to read on its input and from files in memory.
struct Client {
    command: Command,
    input: String,
    files: Vec<File>,
    /// It cannot be told to give up on a silent server.
    needs_watching: bool,
    /// Its exit codes that only mean that the server answered with an error.
    status_codes: &'static [i32],
    /// What its exit codes mean, if it does not say.
    reasons: &'static [(i32, &'static str)],
}

impl Client {
    fn new(cx: &Cx, program: PathBuf) -> Self {
        let mut command = Command::new(cx, program);
        command.as_agent();
        let (input, files) = Default::default();
        Self { command, input, files, needs_watching: false, status_codes: &[], reasons: &[] }
    }

    /// A path at which only this user can read these bytes.
    fn share(&mut self, bytes: &[u8]) -> io::Result<String> {
        let mut file = File::from(memfd_create("pinch", MemfdFlags::CLOEXEC)?);
        file.write_all(bytes)?;
        let path = path_to(&file).display().to_string();
        self.files.push(file);
        Ok(path)
    }

    /// The exit code, and what was printed beside the body.
    fn run(&mut self, timeout: Option<Duration>, body: &mut dyn Write) -> Result<(i32, String)> {
        let silence = Duration::from_secs(WEB_SILENCE_SECONDS.into());
        let mut running = self.command.stdin(self.input.as_bytes()).start()?;
        let (mut said, began) = (vec![0; WEB_HEADER_BYTES], Instant::now());
        let (mut room, mut heard) = (&mut said[..], began);
        while self.needs_watching && !running.has_exited() {
            let left = timeout.unwrap_or(Duration::MAX).saturating_sub(began.elapsed());
            let patience = silence.saturating_sub(heard.elapsed()).min(left);
            if patience.is_zero() {
                fail!("timed out");
            }
            if running.exchange(&mut &[][..], body, &mut room, patience)? > 0 {
                heard = Instant::now();
            }
        }
        let exit = running.finish(self.input.as_bytes(), body, &mut room, timeout);
        if room.is_empty() {
            fail!("its headers are longer than {WEB_HEADER_BYTES} bytes");
        }
        let (exit, length) = (exit?, WEB_HEADER_BYTES - room.len());
        if exit.timed_out {
            fail!("timed out");
        }
        Ok((exit.code, String::from_utf8_lossy(&said[..length]).into_owned()))
    }
}

impl Request<'_> {
    /// Writes the answer's body to `body`. An error of the kind `Invalid` means that the request
    /// is wrong, or is more than this device's program can make safely.
    pub fn send(&self, cx: &Cx, body: &mut dyn Write) -> Result<Response> {
        let shown = without_credentials(self.url);
        let texts = self.headers.iter().map(String::as_str).chain([self.url, self.method]);
        if texts.flat_map(str::bytes).any(|byte| byte.is_ascii_control() && byte != b'\t') {
            return Err(refusal(
                &format!("{shown:?}"),
                "the request has a control character in it",
            ));
        }
        let mut client = match (which(cx, "curl"), which(cx, "wget")) {
            (Some(program), _) => curl::prepare(Client::new(cx, program), self)?,
            (None, Some(program)) => wget::prepare(Client::new(cx, program), self)?,
            (None, None) => return Err(refusal(&shown, "install curl or wget on this device")),
        };
        let ran = client.run(self.timeout, body);
        ran.and_then(|(code, said)| self.judge(&client, code, &said)).doing("fetch", shown)
    }

    fn judge(&self, client: &Client, code: i32, said: &str) -> Result<Response> {
        let (mut response, mut complaint) = (Response::default(), "");
        for line in said.lines().map(str::trim).filter(|line| !line.is_empty()) {
            let (first, rest) = line.split_once(' ').unwrap_or((line, ""));
            if first.starts_with("HTTP/") {
                let (status, reason) = rest.split_once(' ').unwrap_or((rest, ""));
                let status = status.parse().unwrap_or_default();
                response = Response { status, reason: reason.into(), headers: Vec::new() };
            } else if matches!(first, "curl:" | "wget:")
                || response.status == 0 && complaint.is_empty()
            {
                complaint = line;
            } else if let Some((name, value)) = line.split_once(':') {
                response.headers.push((name.into(), value.trim().into()));
                let is_plain =
                    |url: &str| url.get(..5).is_some_and(|it| it.eq_ignore_ascii_case("http:"));
                if self.needs_certificate()
                    && response.status / 100 == 3
                    && name.eq_ignore_ascii_case("location")
                    && is_plain(value.trim())
                {
                    fail!("it is redirected from https to plain http");
                }
            }
        }
        let is_status = response.status >= 300 && client.status_codes.contains(&code);
        if is_status && !self.wants_status {
            fail!("the server answered {} {}", response.status, response.reason);
        } else if code != 0 && !is_status {
            let known = client.reasons.iter().find(|(it, _)| *it == code);
            fail!("{} (exit code {code})", known.map_or(complaint, |(_, reason)| reason));
        }
        Ok(response)
    }

    fn needs_certificate(&self) -> bool {
        self.url.starts_with("https:") && self.trust == Trust::Certificate
    }
}

fn refusal(shown: &str, why: &str) -> crate::Error {
    crate::Error::invalid(format!("cannot fetch {shown}: {why}"))
}
