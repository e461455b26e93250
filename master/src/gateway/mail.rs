//! Carries messages from one thread to another, in order and in batches.
//!
//! The receiver is woken only once the sender's other tasks have had their turn, so a thousand
//! answers that arrive together cost one wake-up.

use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

use event_listener::Event;
use pinch_link::Signal;
use smol::future;

use crate::runtime::Runtime;

/// Messages that are dealt with before the receiver's other tasks have a turn.
const BATCH: usize = 512;

pub(super) struct Mailbox<M> {
    queue: Mutex<VecDeque<M>>,
    arrived: Event,
    taken: Condvar,
}

impl<M> Mailbox<M> {
    pub fn new() -> Arc<Self> {
        Arc::new(Self { queue: Mutex::default(), arrived: Event::new(), taken: Condvar::new() })
    }

    fn queue(&self) -> MutexGuard<'_, VecDeque<M>> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Gives `take` each message, for ever.
    pub async fn deliver(&self, mut take: impl FnMut(M)) {
        let mut batch = Vec::new();
        loop {
            event_listener::listener!(self.arrived => arrival);
            {
                let mut queue = self.queue();
                let count = queue.len().min(BATCH);
                batch.extend(queue.drain(..count));
                if queue.is_empty() {
                    queue.shrink_to(BATCH);
                }
            }
            if batch.is_empty() {
                arrival.await;
                continue;
            }
            // Only a full batch can have left a sender waiting.
            if batch.len() == BATCH {
                self.taken.notify_all();
            }
            batch.drain(..).for_each(&mut take);
            future::yield_now().await;
        }
    }
}

/// The sending thread's end.
pub(super) struct Sender<M> {
    mailbox: Arc<Mailbox<M>>,
    posted: Rc<Signal>,
}

impl<M: 'static> Sender<M> {
    pub fn new(mailbox: &Arc<Mailbox<M>>, runtime: &Runtime) -> Self {
        let (posted, held) = (Rc::<Signal>::default(), mailbox.clone());
        let sender = Self { mailbox: mailbox.clone(), posted: posted.clone() };
        runtime.spawn(async move {
            loop {
                posted.wait().await;
                held.arrived.notify(1);
            }
        });
        sender
    }

    /// Never waits. Gives the number of messages that are then in the mailbox.
    pub fn post(&self, message: M) -> usize {
        let mut queue = self.mailbox.queue();
        queue.push_back(message);
        let waiting = queue.len();
        drop(queue);
        if waiting.is_multiple_of(BATCH) {
            self.mailbox.arrived.notify(1);
        }
        self.posted.raise();
        waiting
    }

    /// Holds up this whole thread while `most` messages are in the mailbox.
    pub fn post_within(&self, most: usize, message: M) {
        let most = most.max(BATCH);
        if self.post(message) >= most {
            self.mailbox.arrived.notify(1);
            drop(self.mailbox.taken.wait_while(self.mailbox.queue(), |it| it.len() >= most));
        }
    }
}

#[cfg(test)]
mod tests {
    use smol::LocalExecutor;

    use super::*;
    use crate::runtime::Machine;

    #[test]
    fn messages_keep_their_order_and_a_full_mailbox_holds_up_its_sender() {
        const MOST: usize = 2 * BATCH;
        // The last few make no whole batch, and arrive only because the sender has gone idle.
        const COUNT: usize = 20 * BATCH + 3;
        let (mailbox, (done, is_done)) = (Mailbox::new(), async_channel::bounded::<()>(1));
        std::thread::scope(|scope| {
            scope.spawn(|| {
                let executor = Rc::new(LocalExecutor::new());
                let sender = Sender::new(&mailbox, &Runtime::new(Rc::new(Machine), &executor));
                (0..COUNT).for_each(|number| sender.post_within(MOST, number));
                smol::block_on(executor.run(is_done.recv()))
            });
            while mailbox.queue().len() < MOST {
                std::thread::yield_now();
            }
            let (mut seen, mut fullest) = (Vec::new(), 0);
            let take = |number| {
                fullest = mailbox.queue().len().max(fullest);
                seen.push(number);
                if seen.len() == COUNT {
                    done.close();
                }
            };
            smol::block_on(future::or(mailbox.deliver(take), async { _ = is_done.recv().await }));
            assert!(seen.into_iter().eq(0..COUNT));
            assert!(fullest <= MOST, "{fullest} messages were waiting");
        });
    }
}
