//! The beacons' process. It sends `{tag, data}` for each event, and an empty mapping if there is
//! nothing left to watch. It is sent `{state_run}` when the daemon's state runs begin and end.

use std::io;
use std::os::fd::AsFd;

use pinch_beacons::{Beacons, Event};
use pinch_link::now;
use pinch_runtime::{Args, Cx, Result};
use pinch_value::{Map, Value, map};
use rustix::event::{PollFd, PollFlags, Timespec};

use super::Daemon;
use crate::limits::ORPHAN_POLL;

pub(super) fn watch(cx: &Cx, mut daemon: Daemon) -> Result<()> {
    let _ = rustix::thread::set_name(c"pinch-beacons");
    let settings = cx.config().beacons().clone();
    let (mut beacons, errors) = Beacons::new(&settings, Some(pinch_custom::run_beacon));
    errors.iter().for_each(|error| log::error!("{}: {error}", cx.id()));
    // The daemon speaks first.
    let (mut has_message, mut daemon_runs_states, mut is_paused) = (true, false, false);
    while !beacons.is_empty() {
        if has_message {
            let Some(message) = daemon.receive()? else { return Ok(()) };
            daemon_runs_states = message.get("state_run").is_some_and(Value::truthy);
        }
        // The daemon does not know of a run by `pinch-call`, but that holds the lock.
        let is_locked = beacons.minds_state_runs()
            && !daemon_runs_states
            && cx.call("state.running", Args::default()).is_ok_and(|runs| runs.truthy());
        if is_paused != (daemon_runs_states || is_locked) {
            is_paused = !is_paused;
            beacons.set_state_run(is_paused);
        }
        for Event { tag, data } in beacons.poll(cx, now()) {
            match super::encode(map! { "tag" => &tag, "data" => data }) {
                Ok(message) => io::Write::write_all(&mut daemon.0, &message)?,
                Err(error) => log::warn!("the event {tag} is dropped: {error}"),
            }
        }
        let sleep = beacons.next_wake(now()).into_iter().chain(is_locked.then_some(ORPHAN_POLL));
        let sleep = sleep.min().and_then(|sleep| Timespec::try_from(sleep).ok());
        let fds = std::iter::once(daemon.0.as_fd()).chain(beacons.fds());
        let mut fds: Vec<_> = fds.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)).collect();
        if !beacons.is_empty() {
            rustix::io::retry_on_intr(|| rustix::event::poll(&mut fds, sleep.as_ref()))
                .map_err(io::Error::from)?;
        }
        has_message = !fds[0].revents().is_empty();
    }
    daemon.send(Map::new())?;
    // To end with a message unread would reset the socket under the daemon.
    while daemon.receive()?.is_some() {}
    Ok(())
}
