//! A return's blocks, into its spool.
//!
//! No write here fails, and none waits for room that cannot come: either would stop a job halfway
//! for the sake of its report.

use std::fs::File;
use std::io::{self, Write};
use std::sync::Arc;
use std::time::Duration;

use pinch_brief::limits::PACKED_RUN_BYTES;
use pinch_proto::limits::WHOLE_RETURN_BYTES;

use super::channel::DaemonHost;
use super::protocol::{ToDaemon, ToWorker};
use crate::limits::STRIDE_BYTES;
use crate::outbox::spool::Writer;

/// Between tries for room while the daemon is away.
const PAUSE: Duration = Duration::from_millis(200);

/// Why there is no room, for the operator.
pub const FULL: &str = "the outbox was full and the master took nothing from it";

/// Takes whole blocks, and waits for the master when the spool is full.
pub struct Outlet {
    pub writer: Writer<File>,
    host: Arc<DaemonHost>,
    /// How long the daemon may be away before there is no hope of room.
    grace: Duration,
    may_grow: bool,
    /// Whether an operator is watching the return as it is written.
    pub follow: bool,
    /// Whether the return may go as a brief, once it is whole.
    pub may_be_brief: bool,
    /// Set for the last blocks, which `Finished` announces.
    pub closing: bool,
    /// How much of the return the daemon has been told of.
    told: u64,
    /// Once a block could not be written: why, and the bytes of that one and all after it.
    pub lost: Option<(String, u64)>,
}

impl Outlet {
    /// A spool that is not `on_disk` is lost with the daemon, and keeps its size.
    pub fn new(
        writer: Writer<File>,
        host: Arc<DaemonHost>,
        on_disk: bool,
        grace: Duration,
    ) -> Self {
        let grace = if on_disk { grace } else { Duration::ZERO };
        let (follow, may_be_brief, closing, told, lost) = Default::default();
        Self { writer, host, grace, may_grow: on_disk, follow, may_be_brief, closing, told, lost }
    }

    /// Tells the daemon how far the return has got, if that is `least` further than it knows.
    pub fn announce(&mut self, least: u64) {
        let progress = self.writer.progress();
        // While it may yet go as one message, a stream would only cost it a round trip.
        let whole = if self.may_be_brief { PACKED_RUN_BYTES } else { WHOLE_RETURN_BYTES as u64 };
        let streams = self.follow || progress.written > whole;
        if streams && !self.closing && progress.written - self.told >= least {
            self.told = progress.written;
            // A daemon that is away learns how far the return has got when it is back.
            let _ = self.host.channel().tell(&ToDaemon::Wrote(progress));
        }
    }

    /// Whether `bytes` more will fit, after waiting for as long as that may help.
    pub fn make_room(&mut self, bytes: u64) -> bool {
        if self.lost.is_some() {
            return false;
        }
        // A ring can grow only until it first wraps.
        while self.may_grow && self.writer.would_wrap(bytes) {
            self.may_grow = self.grow();
        }
        while self.writer.room() < bytes && self.await_room() {}
        self.writer.room() >= bytes
    }

    /// Reports progress, says `question`, and gives the daemon's answer to that.
    fn ask(&self, question: &ToDaemon, is_answer: fn(&ToWorker) -> bool) -> io::Result<ToWorker> {
        let mut channel = self.host.channel();
        channel.tell(&ToDaemon::Wrote(self.writer.progress()))?;
        channel.tell(question)?;
        loop {
            if let Some(answer) = channel.receive(None, |it, _| Some(it).filter(is_answer))? {
                return Ok(answer);
            }
        }
    }

    /// An older daemon, put back by a failed update, hangs up on the question. That means no.
    fn grow(&mut self) -> bool {
        match self.ask(&ToDaemon::Outgrowing, |it| matches!(it, ToWorker::Capacity { .. })) {
            Ok(ToWorker::Capacity { capacity }) => self.writer.grow(capacity),
            _ => false,
        }
    }

    /// Waits for more to be acknowledged. False if there is no hope of that.
    fn await_room(&mut self) -> bool {
        let waiting = ToDaemon::Waiting { acked: self.writer.acked() };
        if let Ok(ToWorker::Room { acked, cut_off }) =
            self.ask(&waiting, |it| matches!(it, ToWorker::Room { .. }))
        {
            self.writer.acknowledge(acked);
            return !cut_off;
        }
        let may_return = self.host.channel().lost_for() < self.grace;
        if may_return {
            std::thread::sleep(PAUSE);
        }
        may_return
    }

    /// The error says why the block is not in the spool.
    fn put(&mut self, block: &[u8]) -> Result<(), String> {
        // A disk that fills up shrinks the ring, so the room that was made may be gone again.
        while self.make_room(block.len() as u64) {
            let capacity = self.writer.progress().capacity;
            let is_written = self.writer.write(block).map_err(|error| error.to_string())?;
            self.may_grow &= self.writer.progress().capacity == capacity;
            if is_written {
                return Ok(());
            }
        }
        Err(FULL.into())
    }
}

impl Write for Outlet {
    fn write(&mut self, block: &[u8]) -> io::Result<usize> {
        match self.put(block) {
            Ok(()) => self.announce(if self.follow { 1 } else { STRIDE_BYTES.min(self.told) }),
            Err(why) => self.lost.get_or_insert((why, 0)).1 += block.len() as u64,
        }
        Ok(block.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
