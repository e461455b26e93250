//! Wakes one task from another on the same thread.

use std::cell::Cell;
use std::future::poll_fn;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

/// Says "look again" to one waiting task. Raising it twice is the same as once.
#[derive(Default)]
pub struct Signal {
    raised: Cell<bool>,
    waker: Cell<Option<Waker>>,
}

impl Signal {
    pub fn raise(&self) {
        self.raised.set(true);
        if let Some(waker) = self.waker.take() {
            waker.wake();
        }
    }

    pub fn poll(&self, context: &Context<'_>) -> Poll<()> {
        if self.raised.take() {
            return Poll::Ready(());
        }
        self.waker.set(Some(context.waker().clone()));
        Poll::Pending
    }

    pub async fn wait(&self) {
        poll_fn(|context| self.poll(context)).await;
    }

    /// Waits to be raised, or until the time `until` on [`now`](crate::now)'s clock.
    pub async fn wait_until(&self, until: Option<Duration>) {
        match until {
            Some(until) => {
                crate::within(until.saturating_sub(crate::now()), self.wait()).await;
            }
            None => self.wait().await,
        }
    }
}
