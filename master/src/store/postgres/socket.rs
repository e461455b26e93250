//! A socket that its one thread waits on by itself.
//!
//! smol's reactor is shared with the threads that serve agents, and an answer that came while they
//! were busy would wait for them. A commit takes several answers.

use std::io;
use std::os::fd::OwnedFd;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll, Wake, Waker, ready};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::net::{RecvFlags, SendFlags, recv, send};
use smol::io::{AsyncRead, AsyncWrite};

#[derive(Clone)]
pub(super) struct Socket(Arc<State>);

struct State {
    fd: OwnedFd,
    wants_read: AtomicBool,
    wants_write: AtomicBool,
    is_woken: AtomicBool,
}

impl Wake for State {
    fn wake(self: Arc<Self>) {
        self.is_woken.store(true, Relaxed);
    }
}

impl Socket {
    pub fn new(fd: OwnedFd) -> Self {
        let (wants_read, wants_write, is_woken) = Default::default();
        Self(Arc::new(State { fd, wants_read, wants_write, is_woken }))
    }

    /// Runs a future that waits for nothing but this socket. It fails as `TimedOut` once the
    /// socket has neither given nor taken a byte for `silence`.
    pub fn run<T>(&self, silence: Duration, future: impl Future<Output = T>) -> io::Result<T> {
        let (state, waker, mut future) = (&*self.0, Waker::from(self.0.clone()), pin!(future));
        let silence = Timespec::try_from(silence).map_err(io::Error::other)?;
        loop {
            if let Poll::Ready(done) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
                return Ok(done);
            }
            let mut wanted = PollFlags::empty();
            wanted.set(PollFlags::IN, state.wants_read.swap(false, Relaxed));
            wanted.set(PollFlags::OUT, state.wants_write.swap(false, Relaxed));
            if state.is_woken.swap(false, Relaxed) {
                continue;
            }
            match poll(&mut [PollFd::new(&state.fd, wanted)], Some(&silence)) {
                Ok(0) => return Err(io::ErrorKind::TimedOut.into()),
                Ok(_) | Err(Errno::INTR) => {}
                Err(error) => return Err(error.into()),
            }
        }
    }
}

fn or_pending(done: Result<usize, Errno>, wants: &AtomicBool) -> Poll<io::Result<usize>> {
    if matches!(done, Err(Errno::AGAIN | Errno::INTR)) {
        wants.store(true, Relaxed);
        return Poll::Pending;
    }
    Poll::Ready(done.map_err(Into::into))
}

type Polled<T> = Poll<io::Result<T>>;

impl AsyncRead for Socket {
    fn poll_read(self: Pin<&mut Self>, _: &mut Context<'_>, into: &mut [u8]) -> Polled<usize> {
        let read = recv(&self.0.fd, into, RecvFlags::DONTWAIT);
        or_pending(read.map(|(length, _)| length), &self.0.wants_read)
    }
}

impl AsyncWrite for Socket {
    fn poll_write(self: Pin<&mut Self>, _: &mut Context<'_>, bytes: &[u8]) -> Polled<usize> {
        let written = send(&self.0.fd, bytes, SendFlags::DONTWAIT | SendFlags::NOSIGNAL);
        or_pending(written, &self.0.wants_write)
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Polled<()> {
        Poll::Ready(Ok(()))
    }

    fn poll_close(self: Pin<&mut Self>, _: &mut Context<'_>) -> Polled<()> {
        Poll::Ready(Ok(()))
    }
}

pub(super) trait Duplex: AsyncRead + AsyncWrite + Send {}

impl<T: AsyncRead + AsyncWrite + Send> Duplex for T {}

/// The socket, with or without TLS, as tokio-postgres wants it.
pub(super) struct Stream(pub Pin<Box<dyn Duplex>>);

impl tokio::io::AsyncRead for Stream {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        into: &mut tokio::io::ReadBuf<'_>,
    ) -> Polled<()> {
        // The room is zeroed at each call, and one large row leaves a great deal of it.
        let room = into.initialize_unfilled_to(into.remaining().min(32 * 1024));
        let length = ready!(self.0.as_mut().poll_read(cx, room))?;
        into.advance(length);
        Poll::Ready(Ok(()))
    }
}

impl tokio::io::AsyncWrite for Stream {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Polled<usize> {
        self.0.as_mut().poll_write(cx, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Polled<()> {
        self.0.as_mut().poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Polled<()> {
        self.0.as_mut().poll_close(cx)
    }
}
