//! What a link's bytes travel over.

use std::future::poll_fn;
use std::io::{self, ErrorKind};
use std::os::fd::AsFd;
use std::task::{Context, Poll, ready};

use async_io::Async;
use rustix::io::retry_on_intr;
use rustix::net::{RecvFlags, SendFlags};

/// An ordered, reliable stream of bytes, used by one task. Noise runs above it, so it need keep
/// nothing secret and prove nothing.
///
/// Trying and waiting are separate calls, so that a short read, which has emptied a socket, needs
/// no second system call to find that out. A `poll_` method may be ready in vain.
pub trait Transport {
    /// Never waits: `WouldBlock` if nothing has come, and 0 at the end.
    fn read(&self, into: &mut [u8]) -> io::Result<usize>;

    /// Never waits: `WouldBlock` if nothing fits.
    fn write(&self, bytes: &[u8]) -> io::Result<usize>;

    /// A layer that holds input of its own must be ready for as long as it does.
    fn poll_readable(&self, context: &mut Context<'_>) -> Poll<io::Result<()>>;

    fn poll_writable(&self, context: &mut Context<'_>) -> Poll<io::Result<()>>;

    /// Sends on what a layer has taken and still holds. It is called after every write, and again
    /// when it wakes the task.
    fn poll_flush(&self, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}

/// TCP and Unix sockets.
impl<S: AsFd> Transport for Async<S> {
    fn read(&self, into: &mut [u8]) -> io::Result<usize> {
        Ok(retry_on_intr(|| rustix::net::recv(self, &mut *into, RecvFlags::empty()))?.0)
    }

    fn write(&self, bytes: &[u8]) -> io::Result<usize> {
        Ok(retry_on_intr(|| rustix::net::send(self, bytes, SendFlags::NOSIGNAL))?)
    }

    fn poll_readable(&self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Async::poll_readable(self, context)
    }

    fn poll_writable(&self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Async::poll_writable(self, context)
    }
}

/// `None` in place of `WouldBlock`.
pub fn unless_blocked(tried: io::Result<usize>) -> io::Result<Option<usize>> {
    match tried {
        Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(None),
        tried => tried.map(Some),
    }
}

pub fn closed() -> io::Error {
    io::Error::new(ErrorKind::UnexpectedEof, "the peer closed it")
}

/// Waits for at least one byte. The end of the stream is an error.
pub async fn read_some(transport: &dyn Transport, into: &mut [u8]) -> io::Result<usize> {
    poll_fn(|context| match unless_blocked(transport.read(into))? {
        Some(0) => Poll::Ready(Err(closed())),
        Some(length) => Poll::Ready(Ok(length)),
        None => {
            ready!(transport.poll_readable(context))?;
            // A peer can keep a layer ready with input that holds no data. Others have a turn first.
            context.waker().wake_by_ref();
            Poll::Pending
        }
    })
    .await
}

pub(crate) async fn read_exact(transport: &dyn Transport, into: &mut [u8]) -> io::Result<()> {
    let mut filled = 0;
    while filled < into.len() {
        filled += read_some(transport, &mut into[filled..]).await?;
    }
    Ok(())
}

pub async fn write_all(transport: &dyn Transport, mut bytes: &[u8]) -> io::Result<()> {
    poll_fn(|context| {
        while !bytes.is_empty() {
            match unless_blocked(transport.write(bytes))? {
                Some(length) => bytes = &bytes[length..],
                None => ready!(transport.poll_writable(context))?,
            }
        }
        transport.poll_flush(context)
    })
    .await
}

#[cfg(test)]
mod tests;
