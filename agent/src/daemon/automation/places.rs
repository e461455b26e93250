//! Places for the workers of fronted devices.

use std::rc::Rc;

use async_lock::{Mutex, Semaphore, SemaphoreGuard};

use crate::limits::WORKERS_PER_PROXIED;

/// A device has few places, so one that hangs cannot take those of the others.
pub struct Places {
    own: Pool,
    shared: Rc<Pool>,
}

impl Places {
    pub fn new(shared: Rc<Pool>) -> Self {
        Self { own: Pool::new(WORKERS_PER_PROXIED), shared }
    }

    pub async fn acquire(&self) -> [SemaphoreGuard<'_>; 2] {
        [self.own.acquire().await, self.shared.acquire().await]
    }
}

/// A semaphore alone lets a newcomer take a place before the waiter that it has woken, and busy
/// devices would keep theirs for ever. So takers queue for a turn first.
pub struct Pool {
    turn: Mutex<()>,
    free: Semaphore,
}

impl Pool {
    pub fn new(places: usize) -> Self {
        Self { turn: Mutex::new(()), free: Semaphore::new(places) }
    }

    async fn acquire(&self) -> SemaphoreGuard<'_> {
        let _turn = self.turn.lock().await;
        self.free.acquire().await
    }
}
