//! A group of tasks on the daemon's one thread. Each device has its own, so that it can be ended.

use std::pin::Pin;
use std::rc::Rc;

use async_channel::{Receiver, Sender};
use async_executor::LocalExecutor;

/// Clones are the same group.
#[derive(Clone)]
pub struct Tasks {
    executor: Rc<LocalExecutor<'static>>,
    /// Closed to end every task of the group.
    closing: (Sender<()>, Receiver<()>),
}

impl Tasks {
    pub fn new() -> Self {
        Self { executor: Rc::new(LocalExecutor::new()), closing: async_channel::bounded(1) }
    }

    /// Runs every group of this thread until `stop` ends.
    pub fn run_until(&self, stop: impl Future<Output = ()>) {
        async_io::block_on(self.executor.run(stop));
    }

    pub fn spawn(&self, task: impl Future<Output = ()> + 'static) {
        self.spawn_boxed(Box::pin(task));
    }

    fn spawn_boxed(&self, task: Pin<Box<dyn Future<Output = ()>>>) {
        let closing = self.closing.1.clone();
        let closed = async move { closing.recv().await.unwrap_or_default() };
        self.executor.spawn(futures_lite::future::or(task, closed)).detach();
    }
}

#[cfg(feature = "states")]
impl Tasks {
    /// A new group on the same thread.
    pub fn another_group(&self) -> Self {
        Self { executor: self.executor.clone(), closing: async_channel::bounded(1) }
    }

    /// Starts a task that goes on after its group is closed.
    pub fn spawn_lasting(&self, task: impl Future<Output = ()> + 'static) {
        self.executor.spawn(task).detach();
    }

    pub fn close(&self) {
        self.closing.0.close();
    }
}
