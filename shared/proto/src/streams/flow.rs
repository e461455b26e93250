//! One direction of a stream, as its sender and as its receiver keep it.
//!
//! All positions are offsets from the start of the whole transfer, so one that is resumed on a new
//! connection starts above zero.

use crate::Fault;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Phase {
    /// Where to start is not settled, so nothing goes.
    #[default]
    Idle,
    Flowing,
    /// The owner has no more, and what it has is still going.
    Closing,
    Ended,
}

/// The sender's side. The bytes themselves stay with the stream's owner.
#[derive(Clone, Copy, Debug, Default)]
pub struct Outflow {
    sent: u64,
    supplied: u64,
    credit: u64,
    phase: Phase,
}

impl Outflow {
    /// Begins at `offset`, with whatever credit has come already.
    pub fn start(&mut self, offset: u64) {
        (self.sent, self.supplied, self.phase) = (offset, offset, Phase::Flowing);
    }

    pub fn has_started(&self) -> bool {
        self.phase != Phase::Idle
    }

    /// The owner has bytes up to `offset`. Ignored before the start and after the close.
    pub fn supply(&mut self, offset: u64) {
        if self.phase == Phase::Flowing {
            self.supplied = offset.max(self.supplied);
        }
    }

    /// The peer has room up to `offset`. Credit is never taken back.
    pub fn credit(&mut self, offset: u64) {
        self.credit = offset.max(self.credit);
    }

    /// The offset of the next byte to go.
    pub fn sent(&self) -> u64 {
        self.sent
    }

    /// Bytes that are supplied and have not gone.
    pub fn unsent(&self) -> u64 {
        self.supplied - self.sent
    }

    /// How many of `room` bytes may go now.
    pub(super) fn allowance(&self, room: usize) -> usize {
        self.supplied.min(self.credit).saturating_sub(self.sent).min(room as u64) as usize
    }

    pub(super) fn advance(&mut self, bytes: usize) {
        self.sent += bytes as u64;
    }

    /// Half-closes: nothing follows what is supplied. The other direction goes on.
    pub fn close(&mut self) {
        if self.phase == Phase::Flowing {
            self.phase = Phase::Closing;
        }
    }

    /// Whether it is closed and its last byte has gone, but the peer has not been told.
    pub fn is_end_due(&self) -> bool {
        self.phase == Phase::Closing && self.sent == self.supplied
    }

    /// Gives the final length, once, when it is time to tell the peer.
    pub fn take_end(&mut self) -> Option<u64> {
        self.is_end_due().then(|| {
            self.phase = Phase::Ended;
            self.sent
        })
    }

    pub fn has_ended(&self) -> bool {
        self.phase == Phase::Ended
    }
}

/// The receiver's side. It holds the peer to the credit that it was given.
#[derive(Clone, Copy, Debug, Default)]
pub struct Inflow {
    received: u64,
    granted: u64,
    has_ended: bool,
}

impl Inflow {
    /// One whose first byte will be that at `offset`, and that has no credit yet.
    pub fn at(offset: u64) -> Self {
        Self { received: offset, granted: offset, has_ended: false }
    }

    /// The offset of the next byte to come.
    pub fn received(&self) -> u64 {
        self.received
    }

    /// The offset up to which the peer may send.
    pub fn granted(&self) -> u64 {
        self.granted
    }

    /// Makes room up to `offset`, and gives the credit to send if that is more than the peer has.
    pub fn grant(&mut self, offset: u64) -> Option<u64> {
        (offset > self.granted && !self.has_ended).then(|| {
            self.granted = offset;
            offset
        })
    }

    /// Keeps about `window` bytes of room beyond `taken`, up to which the owner has dealt with what
    /// came. To keep the messages few, it gives credit only once a quarter of that is used.
    pub fn top_up(&mut self, taken: u64, window: u64) -> Option<u64> {
        let is_low = self.granted.saturating_sub(taken) < window - window / 4;
        is_low.then(|| self.grant(taken.saturating_add(window)))?
    }

    /// Counts bytes that have come.
    pub fn receive(&mut self, bytes: usize) -> Result<(), Fault> {
        if self.has_ended {
            return Err(Fault::Unexpected("data after its end"));
        } else if bytes as u64 > self.granted - self.received {
            return Err(Fault::Unexpected("data past its credit"));
        }
        self.received += bytes as u64;
        Ok(())
    }

    /// The peer has half-closed.
    pub fn end(&mut self) {
        self.has_ended = true;
    }

    pub fn has_ended(&self) -> bool {
        self.has_ended
    }
}
