//! Bounds the answers that wait for slow links, across all the master's threads.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use pinch_proto::Payload;

use crate::limits::{SMALL_ANSWER_BYTES, WAITING_ANSWER_BYTES};
use crate::runtime::Runtime;

/// Between looks for room by the first in line.
const LOOK_INTERVAL: Duration = Duration::from_millis(50);
/// Between looks by the others at whether they are still wanted.
const GIVE_UP_INTERVAL: Duration = Duration::from_secs(5);
const LOOK_BYTES: usize = 256 * 1024;

#[derive(Clone, Default)]
pub(super) struct Answers(Arc<Mutex<Budget>>);

#[derive(Default)]
struct Budget {
    /// A link drops its clone of a payload when that has been sent, or when it closes.
    handed_out: Vec<Payload>,
    /// The bytes of those, and of the room that has been promised.
    taken: usize,
    after_last_look: usize,
    /// The answers that wait for room, in order of arrival. Each wakes the next as it leaves.
    line: BTreeMap<u64, async_channel::Sender<()>>,
    turns: u64,
}

/// Room that is kept for one answer.
pub(super) struct Room<'a>(&'a Answers, usize);

impl Drop for Room<'_> {
    fn drop(&mut self) {
        self.0.budget().taken -= self.1;
    }
}

impl Budget {
    fn let_go_of_sent(&mut self) {
        let sent = self.handed_out.extract_if(.., |payload| Arc::strong_count(payload) == 1);
        self.taken -= sent.map(|payload| payload.len()).sum::<usize>();
        self.after_last_look = self.taken;
    }

    /// Takes the room, if there is that much.
    fn take(&mut self, bytes: usize) -> bool {
        // Each look goes over every answer, so it waits until they have doubled or fill the room.
        let due = (2 * self.after_last_look).clamp(LOOK_BYTES, WAITING_ANSWER_BYTES);
        if self.taken + bytes > due {
            self.let_go_of_sent();
        }
        let fits = self.taken + bytes <= WAITING_ANSWER_BYTES;
        self.taken += if fits { bytes } else { 0 };
        fits
    }
}

impl Answers {
    fn budget(&self) -> MutexGuard<'_, Budget> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn let_go_of_sent(&self) {
        self.budget().let_go_of_sent();
    }

    /// Whether an answer may be queued now. If so it counts until its link has let go of it.
    pub fn admit(&self, payload: &Payload, mut room: Option<Room<'_>>) -> bool {
        if payload.len() <= SMALL_ANSWER_BYTES {
            return true;
        }
        let mut budget = self.budget();
        if let Some(Room(_, kept)) = room.as_mut().filter(|room| room.1 >= payload.len()) {
            *kept -= payload.len();
        } else if !(budget.line.is_empty() && budget.take(payload.len())) {
            return false;
        }
        budget.handed_out.push(payload.clone());
        true
    }

    /// Waits in line for room, for as long as it `is_wanted`. Nothing but the size is held meanwhile.
    pub async fn room(
        &self,
        bytes: usize,
        runtime: &Runtime,
        is_wanted: impl Fn() -> bool,
    ) -> Option<Room<'_>> {
        let (call, called) = async_channel::bounded(1);
        let turn = {
            let Budget { turns, line, .. } = &mut *self.budget();
            *turns += 1;
            line.insert(*turns, call);
            *turns
        };
        let mut room = None;
        while is_wanted() {
            let is_next = self.budget().line.keys().next() == Some(&turn);
            if is_next && self.budget().take(bytes) {
                room = Some(Room(self, bytes));
                break;
            }
            let pause = if is_next { LOOK_INTERVAL } else { GIVE_UP_INTERVAL };
            runtime.within(pause, called.recv()).await;
        }
        let line = &mut self.budget().line;
        line.remove(&turn);
        line.values().next().inspect(|next| _ = next.try_send(()));
        room
    }
}

#[cfg(test)]
mod tests {
    use std::rc::Rc;

    use smol::LocalExecutor;
    use smol::future::{block_on, poll_once};

    use super::*;
    use crate::runtime::Machine;

    fn answer(bytes: usize) -> Payload {
        vec![0; bytes].into()
    }

    #[test]
    fn large_answers_wait_for_those_ahead_to_be_sent_and_small_ones_do_not() {
        let runtime = Runtime::new(Rc::new(Machine), &Rc::new(LocalExecutor::new()));
        let (answers, half) = (Answers::default(), WAITING_ANSWER_BYTES / 2);
        let unsent = [answer(half), answer(half - SMALL_ANSWER_BYTES * 2)];
        assert!(unsent.iter().all(|payload| answers.admit(payload, None)));
        assert!(!answers.admit(&answer(half), None));
        assert!(answers.admit(&answer(SMALL_ANSWER_BYTES), None));

        let mut waiting = Box::pin(answers.room(half, &runtime, || true));
        assert!(block_on(poll_once(&mut waiting)).is_none());
        assert!(!answers.admit(&answer(SMALL_ANSWER_BYTES + 1), None), "it would jump the line");
        let mut behind = Box::pin(answers.room(half, &runtime, || true));
        assert!(block_on(poll_once(&mut behind)).is_none());
        drop(unsent);
        assert!(answers.admit(&answer(half), block_on(waiting)));
        assert!(block_on(poll_once(behind)).is_some(), "it is called, and waits for no timer");
        answers.let_go_of_sent();
        assert_eq!(answers.budget().taken, 0);
        assert!(block_on(answers.room(half, &runtime, || false)).is_none());
    }
}
