//! `-L`: listens here, and gives each connection a session of its own.

use std::io;
use std::net::{TcpListener, TcpStream};
use std::str::FromStr;
use std::sync::{Arc, PoisonError, RwLock};
use std::thread;

use pinch_client::{Result, Stop};
use pinch_session::record::{Channel, Purpose};

use super::process::Process;
use super::session::{Session, ask, opening};
use crate::limits::LONGEST_REATTACH;

/// `HOST:PORT`, as the device sees it.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Destination {
    host: String,
    port: u16,
}

/// `[ADDRESS:]PORT:HOST:PORT`.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Forward {
    address: String,
    port: u16,
    to: Destination,
}

/// Splits at the colons that are outside brackets, and takes the brackets off.
fn fields(text: &str) -> Vec<&str> {
    let mut is_bracketed = false;
    let parts = text.split(|c| {
        is_bracketed = c == '[' || is_bracketed && c != ']';
        c == ':' && !is_bracketed
    });
    parts.map(|it| it.strip_prefix('[').and_then(|it| it.strip_suffix(']')).unwrap_or(it)).collect()
}

impl Destination {
    fn new(host: &str, port: &str) -> Option<Self> {
        let port = port.parse().ok().filter(|port| *port > 0)?;
        (!host.is_empty()).then(|| Self { host: host.into(), port })
    }

    pub fn purpose(&self) -> Purpose {
        Purpose::Forward { host: self.host.clone(), port: self.port }
    }
}

impl FromStr for Destination {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let read = if let [host, port] = fields(text)[..] { Self::new(host, port) } else { None };
        read.ok_or("it must be HOST:PORT, such as localhost:22 or [::1]:22")
    }
}

impl FromStr for Forward {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let read = |address: &str, port: &str, host, to_port| {
            let to = Destination::new(host, to_port)?;
            Some(Self { address: address.into(), port: port.parse().ok()?, to })
        };
        let read = match fields(text)[..] {
            [port, host, to] | ["localhost", port, host, to] => read("127.0.0.1", port, host, to),
            ["" | "*", port, host, to] => read("0.0.0.0", port, host, to),
            [address, port, host, to] => read(address, port, host, to),
            _ => None,
        };
        read.ok_or("it must be [ADDRESS:]PORT:HOST:PORT, such as 8080:localhost:80")
    }
}

/// Each connection that is open holds this for reading.
#[derive(Clone, Default)]
pub(super) struct Connections(Arc<RwLock<()>>);

impl Connections {
    /// Waits until those that are open have ended.
    pub fn wait(&self, process: &Process) {
        if self.0.try_write().is_err() {
            process.say("waiting for the forwarded connections to end");
            drop(self.0.write());
        }
    }
}

/// Fails if a port is taken, or if the master would refuse the connections.
pub(super) fn listen(
    process: &Arc<Process>,
    id: &str,
    forwards: Vec<Forward>,
) -> Result<Connections> {
    let connections = Connections::default();
    for Forward { address, port, to } in forwards {
        ask(&mut process.connect()?, "shell.check", opening(id, &to.purpose())?)?;
        let listener = TcpListener::bind((&*address, port)).map_err(|error| {
            Stop::Failed(format!("cannot listen on port {port} of {address}: {error}"))
        })?;
        let here = listener.local_addr()?;
        process.say(&format!("{here} leads to port {} of {}, from {id}", to.port, to.host));
        let (process, id, connections) = (process.clone(), id.to_owned(), connections.clone());
        thread::Builder::new().spawn(move || {
            for socket in listener.incoming() {
                let serving = (process.clone(), id.clone(), to.purpose(), connections.clone());
                if let Err(error) = socket.and_then(|socket| start(socket, serving)) {
                    process.complain(&format!("cannot take a connection to {here}: {error}"));
                    thread::sleep(LONGEST_REATTACH);
                }
            }
        })?;
    }
    Ok(connections)
}

fn start(
    socket: TcpStream,
    (process, id, purpose, connections): (Arc<Process>, String, Purpose, Connections),
) -> io::Result<()> {
    let serve = move || {
        let _open = connections.0.read().unwrap_or_else(PoisonError::into_inner);
        match carry(&process, &id, &purpose, socket) {
            Ok(problem) if problem.is_empty() => {}
            Ok(problem) => process.complain(&format!("{id}: {problem}")),
            Err(Stop::ClosedPipe) => {}
            Err(stop) => process.complain(&stop.to_string()),
        }
    };
    thread::Builder::new().spawn(serve).map(drop)
}

/// Gives the device's problem, if it had one.
fn carry(process: &Process, id: &str, purpose: &Purpose, socket: TcpStream) -> Result<String> {
    socket.set_nodelay(true).and(socket.set_nonblocking(true))?;
    let mut session = Session::open_patiently(process, id, purpose)?;
    session.pump.sources[0] = Some(socket.try_clone()?.into());
    session.pump.sinks[0] = Some(socket.into());
    session.pump.drop_sink(Channel::Errors);
    session.run().map(|exit| exit.problem)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_forward_is_read_as_ssh_reads_it() {
        let read = |text: &str| {
            let Forward { address, port, to } = text.parse().ok()?;
            Some(format!("{address} {port} {} {}", to.host, to.port))
        };
        assert_eq!(read("8080:localhost:80").unwrap(), "127.0.0.1 8080 localhost 80");
        assert_eq!(read("*:0:plc:502").unwrap(), "0.0.0.0 0 plc 502");
        assert_eq!(read("[::1]:1:[2001:db8::1]:2").unwrap(), "::1 1 2001:db8::1 2");
        for bad in
            ["", "80", "80:host", "80::80", "80:host:0", "x:host:80", "80:::1:80", "1:h:70000"]
        {
            assert_eq!(read(bad), None, "{bad}");
        }
        assert!(
            "[::1]:22".parse::<Destination>().is_ok() && "::1:22".parse::<Destination>().is_err()
        );
    }
}
