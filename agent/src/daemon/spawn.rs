//! Starts a job's worker, and reports its end.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command};
use std::rc::Rc;

use pinch_link::Connection;
use pinch_proto::{Ending, Lane, Message, Status, Ticket};

use super::device::Device;
use super::local;
use crate::jobs::Launch;
use crate::worker::{self, protocol::ToWorker};

/// This very program, even if its file has been replaced since it started.
pub fn this_program() -> Command {
    let own = PathBuf::from("/proc/self/exe");
    let started_as = || std::env::args_os().next().unwrap_or_default().into();
    let mut command = Command::new(if own.is_symlink() { own } else { started_as() });
    command.arg0(super::PROGRAM);
    command
}

pub fn launch(device: &Rc<Device>, Launch { assignment, payload }: Launch) {
    let ticket = assignment.ticket;
    log::info!("job {ticket}: running {}", assignment.function);
    let (socket, mut child) = match start_process(device, ticket) {
        Ok(started) => started,
        Err(error) => {
            let why = format!("not run: cannot start a worker: {error}");
            device.jobs.borrow_mut().worker_gone(ticket, Status::cut(Ending::Refused, &why));
            return device.changed.raise();
        }
    };
    device.jobs.borrow_mut().launched(ticket, child.id());
    let connection = Rc::new(Connection::default());
    for (message, payload) in [
        (ToWorker::Config, super::automation::packed_config(device)),
        (ToWorker::Grains, device.grains.borrow().packed.clone()),
        (ToWorker::Run(assignment), payload),
    ] {
        connection.send(Lane::Ordered, Message::new(&message).with(payload));
    }
    device.workers.borrow_mut().push((ticket, connection.clone()));
    let owner = device.clone();
    device.spawn(async move {
        local::serve(owner.clone(), socket, Some((ticket, connection))).await;
        let why = format!("its worker ended early ({})", reap(&mut child).await);
        owner.jobs.borrow_mut().worker_gone(ticket, Status::cut(Ending::Stopped, &why));
        owner.changed.raise();
    });
}

fn start_process(device: &Device, ticket: Ticket) -> io::Result<(UnixStream, Child)> {
    let spool = device.jobs.borrow().spool(ticket).ok_or(io::ErrorKind::NotFound)?.try_clone()?;
    let (ours, theirs) = UnixStream::pair()?;
    let mut command = this_program();
    device.environment.apply(&mut command);
    let child = command.arg(worker::FLAG).stdin(OwnedFd::from(theirs)).stdout(spool).spawn()?;
    Ok((ours, child))
}

/// A worker's socket closes a moment before its process can be reaped. If the worker has dropped
/// its connection and lives on, this waits for as long as it does.
pub async fn reap(child: &mut Child) -> String {
    let mut pause = std::time::Duration::from_millis(1);
    loop {
        match child.try_wait() {
            Ok(None) => drop(smol::Timer::after(pause).await),
            Ok(Some(status)) => return status.to_string(),
            Err(error) => return error.to_string(),
        }
        pause = crate::limits::ORPHAN_POLL.min(pause * 2);
    }
}
