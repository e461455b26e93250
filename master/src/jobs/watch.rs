//! News of a job, for whoever watches it.
//!
//! Telling a watcher never waits. Its queue holds a few entries for each target and a bounded
//! number of returns; a watcher that falls behind reads the others from the store.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;

use pinch_link::Signal;
use pinch_proto::{AgentId, Jid, Outcome, Status, Ticket};

use super::machine::Update;
use crate::limits::WATCH_BYTES;
use crate::store::Body;

pub enum News {
    Recorded,
    Started(AgentId),
    /// The return that is arriving in this blob has reached this length.
    Output {
        agent: AgentId,
        name: String,
        length: u64,
    },
    /// With a status and no body, the body is in the store.
    Ended {
        agent: AgentId,
        outcome: Outcome,
        status: Option<Status>,
        body: Option<Body>,
    },
    Finished,
    /// For a job on the master, which its watcher runs.
    Stopping,
    Notice(String),
    /// The store has failed, and whatever waits for it goes on waiting.
    Trouble(String),
}

#[derive(Default)]
struct Inbox {
    follows: bool,
    queue: RefCell<VecDeque<News>>,
    inline_bytes: Cell<usize>,
    /// Only the latest counts.
    outputs: RefCell<BTreeMap<AgentId, (String, u64)>>,
    notice: Cell<Option<News>>,
    arrived: Signal,
}

#[derive(Default)]
pub struct Watchers(RefCell<BTreeMap<Jid, Vec<Rc<Inbox>>>>);

impl Watchers {
    /// Jobs whose returns someone may still want to read.
    pub fn watched(&self) -> Vec<Jid> {
        self.0.borrow().keys().copied().collect()
    }

    fn each(&self, jid: Jid, tell: impl Fn(&Inbox)) {
        for inbox in self.0.borrow().get(&jid).into_iter().flatten() {
            tell(inbox);
            inbox.arrived.raise();
        }
    }

    pub fn is_watched(&self, ticket: Ticket) -> bool {
        matches!(ticket, Ticket::Issued(_, jid) if self.0.borrow().contains_key(&jid))
    }

    pub(super) fn tell(&self, jid: Jid, update: &Update) {
        self.each(jid, |inbox| {
            let news = match update.clone() {
                Update::Recorded => News::Recorded,
                Update::Started(agent) => News::Started(agent),
                Update::Finished => News::Finished,
                Update::Stopping => News::Stopping,
                Update::Notice(text) => News::Notice(text),
                Update::Steered(phase) => {
                    return inbox
                        .notice
                        .set(Some(News::Notice(format!("Job {jid} is {}", phase.name()))));
                }
                Update::Ended { agent, outcome, report } => {
                    inbox.outputs.borrow_mut().remove(&agent);
                    let (status, body) = report.map(|report| (report.status, report.body)).unzip();
                    let body = body.filter(|body| {
                        inbox.inline_bytes.get() + inline_bytes(body) <= WATCH_BYTES
                    });
                    inbox
                        .inline_bytes
                        .set(inbox.inline_bytes.get() + body.as_ref().map_or(0, inline_bytes));
                    News::Ended { agent, outcome, status, body }
                }
            };
            inbox.queue.borrow_mut().push_back(news);
        });
    }

    /// The caller has checked that the agent is an open target of the job.
    pub fn output(&self, jid: Jid, agent: &AgentId, name: &str, length: u64) {
        self.each(jid, |inbox| {
            if inbox.follows {
                inbox.outputs.borrow_mut().insert(agent.clone(), (name.into(), length));
            }
        });
    }

    pub fn notice(&self, ticket: Ticket, text: String) {
        if let Ticket::Issued(_, jid) = ticket {
            self.each(jid, |inbox| inbox.notice.set(Some(News::Notice(text.clone()))));
        }
    }

    /// As [`Self::notice`], in its place among the other news, for a target that is about to end.
    pub fn last_word(&self, jid: Jid, text: String) {
        self.tell(jid, &Update::Notice(text));
    }

    pub(super) fn trouble(&self, text: &str) {
        for jid in self.watched() {
            self.each(jid, |inbox| inbox.notice.set(Some(News::Trouble(text.into()))));
        }
    }
}

fn inline_bytes(body: &Body) -> usize {
    if let Body::Inline(bytes) = body { bytes.len() } else { 0 }
}

/// Hears all that happens to a job from now on, and keeps the job from being pruned.
pub struct Watch {
    watchers: Rc<Watchers>,
    pub jid: Jid,
    inbox: Rc<Inbox>,
}

impl Watch {
    pub(super) fn new(watchers: &Rc<Watchers>, jid: Jid, follows: bool) -> Self {
        let inbox = Rc::new(Inbox { follows, ..Inbox::default() });
        watchers.0.borrow_mut().entry(jid).or_default().push(inbox.clone());
        Self { watchers: watchers.clone(), jid, inbox }
    }

    pub async fn next(&self) -> News {
        let inbox = &self.inbox;
        loop {
            if let Some(news) = inbox.queue.borrow_mut().pop_front() {
                if let News::Ended { body: Some(body), .. } = &news {
                    inbox.inline_bytes.set(inbox.inline_bytes.get() - inline_bytes(body));
                }
                return news;
            } else if let Some(notice) = inbox.notice.take() {
                return notice;
            } else if let Some((agent, (name, length))) = inbox.outputs.borrow_mut().pop_first() {
                return News::Output { agent, name, length };
            }
            inbox.arrived.wait().await;
        }
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        let mut watchers = self.watchers.0.borrow_mut();
        let Some(inboxes) = watchers.get_mut(&self.jid) else { return };
        inboxes.retain(|inbox| !Rc::ptr_eq(inbox, &self.inbox));
        if inboxes.is_empty() {
            watchers.remove(&self.jid);
        }
    }
}
