//! The daemon's end of a [helper](crate::helpers) process.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::Child;
use std::rc::Rc;

use async_io::Async;
use futures_lite::io::{AsyncReadExt, AsyncWriteExt};
use pinch_config::Config;
use pinch_link::within;
use pinch_os::session;
use pinch_value::{Map, map};
use rustix::process::Signal;

use crate::daemon::environment::Environment;
use crate::daemon::grains::Grains;
use crate::daemon::program::{reap, this_program};
use crate::daemon::tasks::Tasks;
use crate::helpers::{decode, encode, room};
use crate::limits::STOP_GRACE;

/// Starts one device's helpers.
pub struct Helpers {
    tasks: Tasks,
    grains: Rc<Grains>,
    environment: Rc<Environment>,
}

impl Helpers {
    pub fn new(tasks: &Tasks, grains: &Rc<Grains>, environment: &Rc<Environment>) -> Self {
        Self { tasks: tasks.clone(), grains: grains.clone(), environment: environment.clone() }
    }

    pub async fn start(&self, flag: &str, config: &Config) -> io::Result<Helper> {
        let (ours, theirs) = UnixStream::pair()?;
        let (socket, mut command) = (Async::new(ours)?, this_program());
        self.environment.apply(&mut command);
        let child = command.arg(flag).stdin(OwnedFd::from(theirs)).spawn()?;
        drop(command);
        let helper = Helper { socket, child: Some(child), tasks: self.tasks.clone() };
        let grains = Map::clone(&self.grains.map());
        helper.send(map! { "config" => config.map().clone(), "grains" => grains }).await?;
        Ok(helper)
    }
}

/// Dropping it ends the process, with all that it has started.
pub struct Helper {
    socket: Async<UnixStream>,
    child: Option<Child>,
    tasks: Tasks,
}

impl Helper {
    pub async fn send(&self, message: Map) -> io::Result<()> {
        (&self.socket).write_all(&encode(message)?).await
    }

    pub async fn receive(&self) -> io::Result<Map> {
        let (mut socket, mut header) = (&self.socket, [0; 4]);
        socket.read_exact(&mut header).await?;
        let mut body = room(header)?;
        socket.read_exact(&mut body).await?;
        decode(&body)
    }

    /// Closes the socket, and gives the process some time to end by itself.
    pub async fn end(mut self) {
        let _ = self.socket.get_ref().shutdown(std::net::Shutdown::Both);
        if let Some(child) = &mut self.child {
            within(STOP_GRACE, reap(child)).await;
        }
    }
}

impl Drop for Helper {
    fn drop(&mut self) {
        let Some(mut child) = self.child.take() else { return };
        let reaper = async move {
            let is_alive = within(STOP_GRACE, reap(&mut child)).await.is_none();
            session::signal(child.id(), is_alive, Signal::KILL);
            reap(&mut child).await;
        };
        self.tasks.spawn_lasting(reaper);
    }
}
