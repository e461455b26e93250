//! A link over an async stream, such as a connection that an HTTP server has handed over.

use std::cell::{Cell, RefCell};
use std::io::{self, ErrorKind};
use std::pin::Pin;
use std::task::{Context, Poll, Waker, ready};

use futures_lite::io::{AsyncRead, AsyncWrite};
use pinch_link::Transport;

/// Such a stream can only be waited for by using it. So waiting for input reads one byte ahead, and
/// a write is held until the flush.
pub struct Stream<S> {
    stream: RefCell<S>,
    ahead: Cell<Option<u8>>,
    unsent: RefCell<Vec<u8>>,
}

impl<S> Stream<S> {
    pub fn new(stream: S) -> Self {
        Self { stream: stream.into(), ahead: Cell::new(None), unsent: RefCell::default() }
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin> Transport for Stream<S> {
    fn read(&self, into: &mut [u8]) -> io::Result<usize> {
        let mut ahead = 0;
        if let Some(byte) = self.ahead.take() {
            (into[0], ahead) = (byte, 1);
        }
        if ahead == into.len() {
            return Ok(ahead);
        }
        let context = &mut Context::from_waker(Waker::noop());
        match Pin::new(&mut *self.stream.borrow_mut()).poll_read(context, &mut into[ahead..]) {
            Poll::Ready(Ok(length)) => Ok(ahead + length),
            _ if ahead > 0 => Ok(ahead),
            Poll::Ready(Err(error)) => Err(error),
            Poll::Pending => Err(ErrorKind::WouldBlock.into()),
        }
    }

    fn write(&self, bytes: &[u8]) -> io::Result<usize> {
        let mut unsent = self.unsent.borrow_mut();
        if !unsent.is_empty() {
            return Err(ErrorKind::WouldBlock.into());
        }
        unsent.extend_from_slice(bytes);
        Ok(bytes.len())
    }

    fn poll_readable(&self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        if self.ahead.get().is_none() {
            let (mut stream, mut byte) = (self.stream.borrow_mut(), [0]);
            let length = ready!(Pin::new(&mut *stream).poll_read(context, &mut byte))?;
            self.ahead.set((length > 0).then_some(byte[0]));
        }
        Poll::Ready(Ok(()))
    }

    fn poll_writable(&self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        let (mut stream, mut unsent) = (self.stream.borrow_mut(), self.unsent.borrow_mut());
        while !unsent.is_empty() {
            match ready!(Pin::new(&mut *stream).poll_write(context, &unsent))? {
                0 => return Poll::Ready(Err(ErrorKind::WriteZero.into())),
                length => crate::discard(&mut unsent, length),
            }
        }
        Poll::Ready(Ok(()))
    }

    fn poll_flush(&self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.poll_writable(context))?;
        Pin::new(&mut *self.stream.borrow_mut()).poll_flush(context)
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::net::UnixStream;

    use async_io::Async;
    use futures_lite::future::zip;
    use pinch_link::transport::{read_some, write_all};

    use super::*;

    #[test]
    fn more_than_a_socket_holds_crosses_both_ways_at_once_and_then_the_end() {
        let (near, far) = Async::<UnixStream>::pair().unwrap();
        let (near, far, mut sent) = (Stream::new(near), Stream::new(far), vec![0; 1 << 20]);
        fastrand::Rng::with_seed(6).fill(&mut sent);
        let receive = async |stream: &Stream<_>, seed| {
            let (mut got, mut random) = (Vec::new(), fastrand::Rng::with_seed(seed));
            while got.len() < sent.len() {
                let mut chunk = vec![0; [1, 2, 5000][random.usize(..3)]];
                let length = read_some(stream, &mut chunk).await.unwrap();
                got.extend_from_slice(&chunk[..length]);
            }
            assert!(got == sent);
        };
        let send = zip(write_all(&near, &sent), write_all(&far, &sent));
        let ((one, other), _) =
            async_io::block_on(zip(send, zip(receive(&near, 1), receive(&far, 2))));
        one.and(other).unwrap();
        drop(near);
        let end = async_io::block_on(read_some(&far, &mut [0]));
        assert_eq!(end.unwrap_err().kind(), ErrorKind::UnexpectedEof);
    }
}
