//! All that the console keeps between requests: what took long to read from the job cache.
//!
//! It is only ever used after the gate has shown a visitor the job, and it is dropped when no page
//! has asked for a while.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use pinch_proto::Jid;
use pinch_roots::Digest;

use super::answers::Answers;
use crate::limits::{CONSOLE_MEMORY_TIME, COUNTED_JOBS, GROUPED_JOBS};
use crate::operations::views::Progress;
use crate::runtime::Runtime;

#[derive(Default)]
pub(super) struct Memory {
    /// By the hash of a job and its targets in sight, the most lately used last.
    answers: RefCell<Vec<(Digest, Rc<Answers>)>>,
    /// Of finished jobs, by the account that they were counted for.
    counts: RefCell<BTreeMap<(Jid, String), Progress>>,
    /// Set while there is anything to forget.
    used: Cell<Option<Duration>>,
}

impl Memory {
    fn touch(self: &Rc<Self>, runtime: &Runtime) {
        if self.used.replace(Some(runtime.now())).is_some() {
            return;
        }
        let (memory, clock) = (self.clone(), runtime.clone());
        runtime.spawn(async move {
            while memory.used.get().is_some_and(|used| clock.now() < used + CONSOLE_MEMORY_TIME) {
                clock.sleep(CONSOLE_MEMORY_TIME / 4).await;
            }
            drop((memory.answers.take(), memory.counts.take(), memory.used.take()));
        });
    }

    pub fn answers(self: &Rc<Self>, runtime: &Runtime, key: Digest) -> Rc<Answers> {
        self.touch(runtime);
        let mut all = self.answers.borrow_mut();
        let known = all.iter().position(|(its, _)| *its == key).map(|at| all.remove(at).1);
        if all.len() >= GROUPED_JOBS {
            all.remove(0);
        }
        let answers = known.unwrap_or_default();
        all.push((key, answers.clone()));
        answers
    }

    pub fn counted(self: &Rc<Self>, runtime: &Runtime, key: &(Jid, String)) -> Option<Progress> {
        self.touch(runtime);
        self.counts.borrow().get(key).copied()
    }

    pub fn keep_count(&self, key: (Jid, String), progress: Progress) {
        let mut counts = self.counts.borrow_mut();
        if counts.len() >= COUNTED_JOBS {
            counts.clear();
        }
        counts.insert(key, progress);
    }
}
