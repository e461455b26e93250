//! Bounds the answers that wait for slow links, across all of them.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use pinch_link::Signal;
use pinch_proto::Payload;

use crate::limits::{SMALL_ANSWER_BYTES, WAITING_ANSWER_BYTES};
use crate::runtime::Runtime;

/// Between looks for room by the first in line.
const LOOK_INTERVAL: Duration = Duration::from_millis(50);
/// Between looks by the others at whether they are still wanted.
const GIVE_UP_INTERVAL: Duration = Duration::from_secs(5);
const LOOK_BYTES: usize = 256 * 1024;

#[derive(Default)]
pub(super) struct Answers {
    /// A link drops its clone of a payload when that has been sent, or when it closes.
    handed_out: RefCell<Vec<Payload>>,
    /// The bytes of those, and of the room that has been promised.
    taken: Cell<usize>,
    after_last_look: Cell<usize>,
    /// Those who wait for room, by their turns. Each that leaves calls the next.
    line: RefCell<BTreeMap<u64, Rc<Signal>>>,
    turns: Cell<u64>,
}

/// Room that is kept for one answer.
pub(super) struct Room<'a>(&'a Answers, usize);

impl Drop for Room<'_> {
    fn drop(&mut self) {
        self.0.taken.update(|taken| taken - self.1);
    }
}

impl Answers {
    pub fn let_go_of_sent(&self) {
        let mut handed_out = self.handed_out.borrow_mut();
        let sent = handed_out.extract_if(.., |payload| Arc::strong_count(payload) == 1);
        let freed: usize = sent.map(|payload| payload.len()).sum();
        self.taken.update(|taken| taken - freed);
        self.after_last_look.set(self.taken.get());
    }

    fn fits(&self, bytes: usize) -> bool {
        // Each look goes over every answer, so it waits until they have doubled or fill the room.
        let due = (2 * self.after_last_look.get()).clamp(LOOK_BYTES, WAITING_ANSWER_BYTES);
        if self.taken.get() + bytes > due {
            self.let_go_of_sent();
        }
        self.taken.get() + bytes <= WAITING_ANSWER_BYTES
    }

    /// Whether an answer may be queued now. If so it counts until its link has let go of it.
    pub fn admit(&self, payload: &Payload, room: Option<Room<'_>>) -> bool {
        let is_promised = room.is_some_and(|room| room.1 >= payload.len());
        if payload.len() <= SMALL_ANSWER_BYTES {
            return true;
        } else if !(is_promised || self.line.borrow().is_empty() && self.fits(payload.len())) {
            return false;
        }
        self.taken.update(|taken| taken + payload.len());
        self.handed_out.borrow_mut().push(payload.clone());
        true
    }

    /// Waits in line for room, for as long as it `is_wanted`. Nothing but the size is held meanwhile.
    pub async fn room(
        &self,
        bytes: usize,
        runtime: &Runtime,
        is_wanted: impl Fn() -> bool,
    ) -> Option<Room<'_>> {
        let turn = self.turns.replace(self.turns.get() + 1);
        let called = Rc::<Signal>::default();
        self.line.borrow_mut().insert(turn, called.clone());
        let is_next = || self.line.borrow().keys().next() == Some(&turn);
        while is_wanted() && !(is_next() && self.fits(bytes)) {
            runtime
                .within(if is_next() { LOOK_INTERVAL } else { GIVE_UP_INTERVAL }, called.wait())
                .await;
        }
        self.line.borrow_mut().remove(&turn);
        self.line.borrow().values().next().inspect(|next| next.raise());
        is_wanted().then(|| {
            self.taken.update(|taken| taken + bytes);
            Room(self, bytes)
        })
    }
}

#[cfg(test)]
mod tests {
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
        assert_eq!(answers.taken.get(), 0);
        assert!(block_on(answers.room(half, &runtime, || false)).is_none());
    }
}
