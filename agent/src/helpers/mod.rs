//! The processes that run beside the daemon for as long as it wants them: the beacons, and a
//! proxied device's driver. They may block or crash, which the daemon must not.
//!
//! Each has a socket to the daemon as stdin, and ends when that closes, with all that it has
//! started. A message is a length of four bytes and a packed value. The first has the config and the
//! grains. Both ends are always the same program, so the format has no version.

mod beacons;
mod driver;

use std::ffi::OsStr;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::thread;

use pinch_config::Config;
use pinch_runtime::{Cx, Result};
use pinch_value::pack::{pack, unpack};
use pinch_value::{Map, Value};
use rustix::event::{PollFd, PollFlags};
use rustix::process::Signal;

use crate::limits::{HELPER_MESSAGE_BYTES, STOP_GRACE};

pub(crate) const BEACONS_FLAG: &str = "--beacons";
pub(crate) const DRIVER_FLAG: &str = "--driver";
pub const FLAGS: [&str; 2] = [BEACONS_FLAG, DRIVER_FLAG];

fn check_length(length: usize) -> io::Result<usize> {
    if length > HELPER_MESSAGE_BYTES {
        let why = format!("{length} bytes are over the limit of {HELPER_MESSAGE_BYTES}");
        return Err(io::Error::other(why));
    }
    Ok(length)
}

pub(crate) fn encode(message: Map) -> io::Result<Vec<u8>> {
    let body = pack(&message.into())?;
    Ok([&(check_length(body.len())? as u32).to_le_bytes(), body.as_slice()].concat())
}

/// Room for the body that this header announces.
pub(crate) fn room(header: [u8; 4]) -> io::Result<Vec<u8>> {
    Ok(vec![0; check_length(u32::from_le_bytes(header) as usize)?])
}

pub(crate) fn decode(body: &[u8]) -> io::Result<Map> {
    Ok(unpack(body, pinch_proto::limits::UNPACKED_ARGUMENT_BYTES)?.into_map().unwrap_or_default())
}

struct Daemon(UnixStream);

impl Daemon {
    /// `None` once the daemon has no more use for this process.
    fn receive(&mut self) -> io::Result<Option<Map>> {
        let mut header = [0; 4];
        match self.0.read_exact(&mut header) {
            Err(error)
                if matches!(
                    error.kind(),
                    ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset
                ) =>
            {
                return Ok(None);
            }
            read => read?,
        }
        let mut body = room(header)?;
        self.0.read_exact(&mut body)?;
        decode(&body).map(Some)
    }

    fn send(&mut self, message: Map) -> io::Result<()> {
        self.0.write_all(&encode(message)?)
    }
}

/// `flag` is one of [`FLAGS`].
pub fn main(flag: &OsStr) -> Result<()> {
    rustix::process::setsid().map_err(io::Error::from)?;
    let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    // No child may inherit the socket, or the daemon would not see this process end.
    rustix::stdio::dup2_stdin(io::pipe()?.0).map_err(io::Error::from)?;
    let watched = socket.try_clone()?;
    thread::Builder::new().spawn(move || end_after_daemon(&watched))?;
    let served = serve(flag, Daemon(socket));
    end_the_rest();
    served
}

/// Code that hangs would never see the socket close, and a daemon that has been killed or replaced
/// cannot end it. It might then hold a port or a device that its successor needs.
fn end_after_daemon(socket: &UnixStream) {
    // A hang-up is reported without being asked for.
    let mut fds = [PollFd::new(socket, PollFlags::empty())];
    if rustix::io::retry_on_intr(|| rustix::event::poll(&mut fds, None)).is_ok() {
        thread::sleep(STOP_GRACE);
        end_the_rest();
        std::process::exit(1);
    }
}

/// Kills every other process of this one's session.
fn end_the_rest() {
    pinch_os::session::signal(std::process::id(), false, Signal::KILL);
}

fn serve(flag: &OsStr, mut daemon: Daemon) -> Result<()> {
    let Some(mut opening) = daemon.receive()? else { return Ok(()) };
    let mut part = |name| opening.remove(name).and_then(Value::into_map).unwrap_or_default();
    let (config, grains) = (Config::from(part("config")), Arc::new(part("grains")));
    pinch_daemon::start_logging(&config);
    let host = crate::call::host::host(&config)?;
    if flag == BEACONS_FLAG {
        let registry = pinch_catalog::registry(&config);
        beacons::watch(&Cx::new(config, grains, registry, host, None), daemon)
    } else {
        // A driver reaches its device by way of the host, so it has the host's functions.
        driver::serve(Cx::new(config, grains, pinch_catalog::REGISTRY, host, None), daemon)
    }
}

#[cfg(test)]
mod tests {
    use pinch_value::map;

    use super::*;

    #[test]
    fn a_message_past_the_limit_is_neither_sent_nor_given_room() {
        let limit = HELPER_MESSAGE_BYTES as u32;
        assert!(room(limit.to_le_bytes()).is_ok() && room((limit + 1).to_le_bytes()).is_err());
        let mut noise = vec![0; HELPER_MESSAGE_BYTES];
        fastrand::Rng::with_seed(1).fill(&mut noise);
        assert!(encode(map! { "return" => Value::Bytes(noise) }).is_err());
    }
}
