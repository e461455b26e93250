//! An answer's bytes: whole, or made as the client takes them.

use std::cell::RefCell;
use std::future::poll_fn;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll};

use bytes::Bytes;
use hyper::body::{Frame, SizeHint};

use crate::{Problem, Result, Task};

/// The producer runs only while the connection asks for more, and is dropped with it. So a client
/// that stalls holds one piece, and one that goes away leaves no task behind.
#[derive(Default)]
pub struct Body {
    next: Outlet,
    producer: Option<Task<Result<()>>>,
}

/// Where a producer puts its pieces.
#[derive(Clone, Default)]
pub struct Outlet(Rc<RefCell<Option<Bytes>>>);

impl Outlet {
    /// Waits until the connection wants the next piece.
    pub async fn send(&self, piece: impl Into<Bytes>) {
        self.end(piece);
        // No waker is needed: whoever polls the producer takes the piece, and then polls again.
        poll_fn(|_| if self.is_full() { Poll::Pending } else { Poll::Ready(()) }).await;
    }

    /// Gives the last piece. If it is also the first, the answer has a length.
    pub fn end(&self, piece: impl Into<Bytes>) {
        self.0.replace(Some(piece.into()).filter(|piece| !piece.is_empty()));
    }

    fn is_full(&self) -> bool {
        self.0.borrow().is_some()
    }
}

impl Body {
    /// Runs a producer up to its first piece, so that an error before that can still be the
    /// answer. A later one breaks the connection, and the client sees that the body is not whole.
    pub async fn produce<F>(producer: impl FnOnce(Outlet) -> F) -> Result<Self>
    where
        F: Future<Output = Result<()>> + 'static,
    {
        let next = Outlet::default();
        let mut body = Self { producer: Some(Box::pin(producer(next.clone()))), next };
        poll_fn(|context| body.poll_piece(context)).await?;
        Ok(body)
    }

    /// Ready when there is a piece, or will be none.
    fn poll_piece(&mut self, context: &mut Context<'_>) -> Poll<Result<()>> {
        let Some(producer) = self.producer.as_mut().filter(|_| !self.next.is_full()) else {
            return Poll::Ready(Ok(()));
        };
        match producer.as_mut().poll(context) {
            Poll::Pending if self.next.is_full() => Poll::Ready(Ok(())),
            Poll::Pending => Poll::Pending,
            ended => {
                self.producer = None;
                ended
            }
        }
    }
}

impl<T: Into<Bytes>> From<T> for Body {
    fn from(whole: T) -> Self {
        let body = Self::default();
        body.next.end(whole);
        body
    }
}

impl hyper::body::Body for Body {
    type Data = Bytes;
    type Error = Problem;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>>>> {
        self.poll_piece(context).map(|ready| match ready {
            Ok(()) => self.next.0.take().map(|piece| Ok(Frame::data(piece))),
            Err(problem) => {
                log::warn!("an answer by HTTP is cut short: {problem}");
                Some(Err(problem))
            }
        })
    }

    fn is_end_stream(&self) -> bool {
        self.producer.is_none() && !self.next.is_full()
    }

    fn size_hint(&self) -> SizeHint {
        let length = self.next.0.borrow().as_ref().map_or(0, Bytes::len);
        match self.producer {
            None => SizeHint::with_exact(length as u64),
            Some(_) => SizeHint::default(),
        }
    }
}
