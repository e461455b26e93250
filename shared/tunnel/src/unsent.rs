//! What a layer has taken, and the one beneath it has not.

use std::cell::RefCell;
use std::io;
use std::task::{Context, Poll, ready};

use pinch_link::Transport;
use pinch_link::transport::unless_blocked;

/// A layer takes a write only while this is empty, which bounds it to one write.
#[derive(Default)]
pub(crate) struct Unsent(pub RefCell<Vec<u8>>);

impl Unsent {
    /// Sends what fits, and returns whether that was all.
    pub fn send(&self, lower: &dyn Transport) -> io::Result<bool> {
        let mut bytes = self.0.borrow_mut();
        while !bytes.is_empty()
            && let Some(length @ 1..) = unless_blocked(lower.write(&bytes))?
        {
            crate::discard(&mut bytes, length);
        }
        Ok(bytes.is_empty())
    }

    pub fn poll_empty(&self, lower: &dyn Transport, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        while !self.send(lower)? {
            ready!(lower.poll_writable(cx))?;
        }
        Poll::Ready(Ok(()))
    }
}
