//! A stream of bytes in a WebSocket's binary frames.

mod frames;
mod upgrade;

use std::cell::RefCell;
use std::io::{self, ErrorKind};
use std::task::{Context, Poll, ready};

use pinch_link::Transport;

use self::frames::{BINARY, CLOSE, Decoder, PONG};
pub use self::upgrade::{PROTOCOL, Refusal, accept, accept_value, connect};
use crate::limits::READS_IN_A_ROW;
use crate::unsent::Unsent;

/// While it is idle it holds no buffer.
pub struct WebSocket {
    lower: Box<dyn Transport>,
    is_client: bool,
    /// What arrived together with the upgrade.
    early: RefCell<Vec<u8>>,
    decoder: RefCell<Decoder>,
    unsent: Unsent,
}

impl WebSocket {
    /// The master's end of a connection whose upgrade has been answered.
    pub fn server(lower: Box<dyn Transport>, early: Vec<u8>) -> Self {
        Self::new(lower, false, early)
    }

    fn new(lower: Box<dyn Transport>, is_client: bool, early: Vec<u8>) -> Self {
        let decoder = Decoder::new(!is_client).into();
        Self { lower, is_client, early: early.into(), decoder, unsent: Unsent::default() }
    }

    fn queue(&self, opcode: u8, payload: &[u8]) {
        let mask = self.is_client.then(pinch_link::random);
        frames::encode(opcode, payload, mask, &mut self.unsent.0.borrow_mut());
    }

    /// Only the latest ping is answered, and only when nothing waits, so pings cannot pile up.
    fn answer_ping(&self) -> io::Result<()> {
        if self.unsent.send(&*self.lower)?
            && let Some(payload) = self.decoder.borrow_mut().ping.take()
        {
            self.queue(PONG, &payload);
            self.unsent.send(&*self.lower)?;
        }
        Ok(())
    }
}

impl Transport for WebSocket {
    fn read(&self, into: &mut [u8]) -> io::Result<usize> {
        for _ in 0..READS_IN_A_ROW {
            if self.decoder.borrow().is_closed {
                return Ok(0);
            }
            let length = match crate::take(&mut self.early.borrow_mut(), into) {
                0 => self.lower.read(into)?,
                length => length,
            };
            let data = self.decoder.borrow_mut().decode(&mut into[..length])?;
            // A failure to write shows again at the next write, after this data has been used.
            let _ = self.answer_ping();
            if data > 0 || length == 0 {
                return Ok(data);
            }
        }
        Err(ErrorKind::WouldBlock.into())
    }

    fn write(&self, bytes: &[u8]) -> io::Result<usize> {
        if !self.unsent.send(&*self.lower)? {
            return Err(ErrorKind::WouldBlock.into());
        }
        self.unsent.0.borrow_mut().reserve(bytes.len() + 32);
        bytes.chunks(u16::MAX.into()).for_each(|payload| self.queue(BINARY, payload));
        self.unsent.send(&*self.lower)?;
        Ok(bytes.len())
    }

    fn poll_readable(&self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        if self.decoder.borrow().is_closed || !self.early.borrow().is_empty() {
            return Poll::Ready(Ok(()));
        }
        self.lower.poll_readable(context)
    }

    fn poll_writable(&self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.unsent.poll_empty(&*self.lower, context)
    }

    fn poll_flush(&self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.answer_ping()?;
        ready!(self.poll_writable(context))?;
        self.lower.poll_flush(context)
    }
}

impl Drop for WebSocket {
    /// Tells a proxy that this end is a normal one (code 1000), if that needs no wait.
    fn drop(&mut self) {
        self.queue(CLOSE, &1000_u16.to_be_bytes());
        let _ = self.unsent.send(&*self.lower);
    }
}

#[cfg(test)]
mod tests;
