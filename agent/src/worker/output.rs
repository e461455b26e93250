//! A job's return, into its spool.

use std::fs::File;
use std::io::{self, Write};
use std::sync::Arc;
use std::time::Duration;

use pinch_proto::Status;
use pinch_proto::limits::WHOLE_RETURN_BYTES;
use pinch_runtime::Output;
use pinch_value::pack::Packer;
use pinch_value::{Sink, Token, Value};

use super::channel::DaemonHost;
use super::protocol::{ToDaemon, ToWorker};
use super::task::reports_failure;
use crate::limits::{CLOSING_BYTES, STRIDE_BYTES};
use crate::outbox::spool::Writer;

/// Between tries for room while there is none to be had.
const PAUSE: Duration = Duration::from_millis(200);

/// Takes whole blocks, and waits for the master when the spool is full.
pub struct Outlet {
    pub writer: Writer<File>,
    pub host: Arc<DaemonHost>,
    /// How long the daemon may be away before text is dropped.
    pub grace: Duration,
    /// Whether the spool is lost with the daemon.
    pub in_memory: bool,
    /// Whether an operator is watching the return as it is written.
    pub follow: bool,
    /// Set for the last blocks, which `Finished` announces.
    pub closing: bool,
    /// How much of the return the daemon has been told of.
    pub told: u64,
}

impl Outlet {
    /// Tells the daemon how far the return has got, if that is `least` further than it knows.
    fn announce(&mut self, least: u64) {
        let progress = self.writer.progress();
        // While it may yet go as one message, a stream would only cost it a round trip.
        let streams = self.follow || progress.written > WHOLE_RETURN_BYTES as u64;
        if streams && !self.closing && progress.written - self.told >= least {
            self.told = progress.written;
            // A daemon that is away learns how far the return has got when it is back.
            let _ = self.host.channel().tell(&ToDaemon::Wrote(progress));
        }
    }

    /// Waits for more to be acknowledged. False if the link has been down too long for that.
    fn await_room(&mut self) -> bool {
        let mut channel = self.host.channel();
        let room = |message, _: &[u8]| match message {
            ToWorker::Room { acked, cut_off } => Some((acked, cut_off)),
            _ => None,
        };
        let mut answer = channel
            .tell(&ToDaemon::Wrote(self.writer.progress()))
            .and_then(|()| channel.tell(&ToDaemon::Waiting { acked: self.writer.acked() }))
            .map(|()| None);
        while matches!(answer, Ok(None)) {
            answer = channel.receive(None, room);
        }
        if let Ok(Some((acked, cut_off))) = answer {
            self.writer.acknowledge(acked);
            return !cut_off;
        }
        std::thread::sleep(PAUSE);
        !self.in_memory && channel.lost_for() < self.grace
    }
}

impl Write for Outlet {
    fn write(&mut self, block: &[u8]) -> io::Result<usize> {
        // This is no text that could be dropped, so it waits for as long as the master is away.
        while !self.writer.write(block)? {
            if !self.await_room() {
                if self.in_memory && self.host.channel().is_lost() {
                    return Err(io::Error::other("the daemon that held this return has gone"));
                }
                std::thread::sleep(PAUSE);
            }
        }
        self.announce(if self.follow { 1 } else { STRIDE_BYTES.min(self.told) });
        Ok(block.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub struct JobOutput {
    pub packer: Packer<Outlet>,
    pub status: Status,
    /// What is left of `max_return_size`.
    pub text_allowance: u64,
}

impl Sink for JobOutput {
    fn token(&mut self, token: Token<'_>) -> io::Result<()> {
        self.packer.token(token)
    }
}

impl Output for JobOutput {
    fn value(&mut self, value: Value) -> io::Result<()> {
        if self.packer.grammar().is_empty() && self.status.retcode == 0 && reports_failure(&value) {
            self.status.retcode = 1;
        }
        value.emit(&mut self.packer)
    }

    fn set_retcode(&mut self, retcode: i32) {
        self.status.retcode = retcode;
    }

    fn set_outputter(&mut self, name: &'static str) {
        self.status.outputter = name.into();
    }

    fn show_progress(&mut self) -> io::Result<()> {
        if self.packer.writer().follow {
            self.packer.flush()?;
        }
        self.packer.writer().announce(1);
        Ok(())
    }

    fn has_room(&mut self, bytes: usize) -> bool {
        let Some(left) = self.text_allowance.checked_sub(bytes as u64) else {
            self.text_allowance = 0;
            return false;
        };
        self.text_allowance = left;
        let outlet = self.packer.writer();
        let fits = |outlet: &Outlet| outlet.writer.room() >= bytes as u64 + CLOSING_BYTES;
        while !fits(outlet) && outlet.await_room() {}
        fits(outlet)
    }
}
