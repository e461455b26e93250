//! One rule's task: reads its events, has them rendered, records the reactions and starts them.

use std::cell::{Cell, RefCell};
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use pinch_proto::Jid;
use pinch_render::reactor::{Client, Reaction};
use pinch_roots::Digest;
use pinch_value::pack::pack;
use smol::lock::Semaphore;

use super::loops::Loops;
use super::open::{Open, failure, pack_event, unpack_event};
use super::progress::{Fate, Marks, Progress};
use super::runners::authorise;
use super::{Reactor, call, job};
use crate::events::{Cause, Event};
use crate::limits::{COMMIT_AGAIN, RULE_JOBS, RULE_RUNNERS, RULE_WARNING_INTERVAL};
use crate::operations::Principal;
use crate::store::{ReactionRow, RuleKey, Tags, Write};

pub struct Rule {
    pub(super) key: RuleKey,
    pub(super) name: String,
    /// How far in the log it has got.
    pub(super) position: Cell<u64>,
    open_jobs: Cell<usize>,
    pub(super) runner_places: Arc<Semaphore>,
    pub(super) progress: RefCell<Progress>,
    job_places: Arc<Semaphore>,
    loops: RefCell<Loops>,
    next_warning: Cell<Duration>,
    /// Held from recording reactions until they have started, so that they start in that order.
    turn: Semaphore,
}

impl Rule {
    pub(super) fn new(key: RuleKey, cursor: u64, progress_folder: Option<&Path>) -> Self {
        let name = format!("{} -> {}", key.tag, key.file);
        let digest = Digest::of(name.as_bytes()).to_string();
        Self {
            key,
            name,
            position: cursor.into(),
            open_jobs: 0.into(),
            runner_places: Semaphore::new(RULE_RUNNERS).into(),
            progress: Progress::new(&format!("{digest:.32}"), progress_folder).into(),
            job_places: Semaphore::new(RULE_JOBS).into(),
            loops: RefCell::default(),
            next_warning: Duration::ZERO.into(),
            turn: Semaphore::new(1),
        }
    }

    /// Its reactions that have started and not ended.
    pub(super) fn running(&self) -> usize {
        self.open_jobs.get() + self.progress.borrow().running()
    }

    /// Says that a reaction has failed, unless that has just been said of another.
    pub(super) fn warn(&self, reactor: &Reactor, row: &ReactionRow, reason: &str) {
        if reactor.runtime.now() >= self.next_warning.get() {
            self.next_warning.set(reactor.runtime.now() + RULE_WARNING_INTERVAL);
            log::warn!(
                "the reaction of {} to {} failed: {reason:.300}; see `pinch-run reactor.failures`",
                self.name,
                row.event_tag
            );
        }
    }

    pub(super) async fn run(self: Rc<Self>, reactor: Rc<Reactor>) {
        while let Err(trouble) = self.resume(&reactor).await {
            log::error!("{} cannot start yet: {trouble}", self.name);
            reactor.runtime.sleep(COMMIT_AGAIN).await;
        }
        let mut reader = reactor.events.after(self.position.get(), Tags::glob(&self.key.tag));
        loop {
            let Ok(page) = reader.next().await else {
                reactor.runtime.sleep(COMMIT_AGAIN).await;
                continue;
            };
            if page.missed > 0 {
                let (missed, name) = (page.missed, &self.name);
                log::error!(
                    "{missed} events left the log before {name} read them, or are damaged; raise event_log_size"
                );
                reactor.store.write([self.advance(
                    self.position.get() + missed,
                    missed,
                    Vec::new(),
                )]);
            }
            self.react(&reactor, &page.events).await;
            self.position.set(reader.position);
            reactor.store.write_if_sound(self.advance(reader.position, 0, Vec::new()));
        }
    }

    fn advance(&self, cursor: u64, dropped: u64, reactions: Vec<ReactionRow>) -> Write {
        Write::AdvanceRule { rule: self.key.clone(), cursor, dropped, reactions }
    }

    /// Takes up the reactions that the last master left open.
    async fn resume(self: &Rc<Self>, reactor: &Rc<Reactor>) -> Result<(), String> {
        let (_turn, key) = (self.turn.acquire().await, self.key.clone());
        let rows = reactor.store.open_reactions(key).await?;
        let left = self.progress.borrow().left(&reactor.store);
        let (marks, mut runners) = (left.await?, Vec::new());
        for row in rows {
            let (open, id) = (Open { row, caller: None }, |open: &Open| open.row.id);
            if open.row.action.is_empty() {
                open.fail(reactor, "interrupted", "it is damaged in the store".into()).await;
                continue;
            } else if open.action().client == Client::Local {
                let (place, held, jid) =
                    (self.job_places.try_acquire_arc(), reactor.clone(), open.row.jid);
                self.follow(
                    reactor,
                    open,
                    place,
                    async move { job::resumed_outcome(&held, jid).await },
                );
                continue;
            }
            match (Marks::fate(marks.as_ref(), id(&open)), id(&open)) {
                (Fate::NotStarted, _) => runners.push(open),
                (Fate::Ended, id) => {
                    reactor.store.write([Write::RemoveReaction(id)]);
                }
                (Fate::Unknown, _) => {
                    let reason = "the master stopped before it ended; it may have run";
                    self.warn(reactor, &open.row, reason);
                    open.fail(reactor, "interrupted", reason.into()).await;
                }
            }
        }
        reactor.settled().await;
        self.progress.borrow_mut().reset().map(|write| reactor.store.write([write]));
        self.start_runners(reactor, runners).await;
        Ok(())
    }

    async fn react(self: &Rc<Self>, reactor: &Rc<Reactor>, mut events: &[Event]) {
        // After a batch has cost its worker, its events go singly, to find the one at fault.
        let mut most = events.len();
        while !events.is_empty() {
            let batch = &events[..most.min(events.len())];
            let rendered =
                match reactor.render(&self.key.file, batch, &Principal::reactor(None)).await {
                    Ok(rendered) => rendered,
                    Err(reason) if batch.len() == 1 => vec![vec![Reaction::fault("", reason)]],
                    Err(_) => {
                        most = 1;
                        continue;
                    }
                };
            let (done, rest) = events.split_at(rendered.len().min(events.len()));
            events = rest;
            let (_turn, mut runners, mut has_recorded) =
                (self.turn.acquire().await, Vec::new(), false);
            for (event, reactions) in done.iter().zip(rendered) {
                if !reactions.is_empty() {
                    runners.extend(self.record(reactor, event, reactions, None).await);
                    has_recorded = true;
                }
                self.position.set(event.position);
            }
            if has_recorded {
                reactor.settled().await;
                self.start_runners(reactor, runners).await;
            }
        }
    }

    /// Renders a failed reaction's event with the file as it is now, and starts what had failed.
    pub(super) async fn replay(
        self: &Rc<Self>,
        reactor: &Rc<Reactor>,
        id: Jid,
        caller: &Principal,
    ) -> Result<(), String> {
        let _turn = self.turn.acquire().await;
        let failed = reactor.store.current().await.failed_reaction(id).await?;
        let failed = failed.ok_or("it has been replayed already")?;
        let event = unpack_event(&failed).ok_or("its event had left the log when it failed")?;
        let rendered = reactor.render(&self.key.file, std::slice::from_ref(&event), caller).await?;
        let is_within = |part: &str, whole: &str| whole.is_empty() || part == whole;
        let mut reactions: Vec<_> = rendered.into_iter().flatten().collect();
        let overlaps = |one: &str, other: &str| is_within(one, other) || is_within(other, one);
        reactions
            .retain(|it| overlaps(&it.source, &failed.source) && overlaps(&it.name, &failed.name));
        if let Some(reason) = reactions.iter().find_map(|reaction| reaction.action.as_ref().err()) {
            return Err(reason.clone());
        }
        if reactions.is_empty() && !failed.name.is_empty() {
            return Err(format!(
                "the file no longer has the reaction {} for this event",
                failed.name
            ));
        }
        // After a restart its further attempts are the reactor's own, so it is refused whole, now.
        for action in reactions.iter().filter_map(|reaction| reaction.action.as_ref().ok()) {
            authorise(reactor, caller, action.clone()).await?;
        }
        let runners = self.record(reactor, &event, reactions, Some((&failed, caller))).await;
        reactor.settled().await;
        self.start_runners(reactor, runners).await;
        Ok(())
    }

    /// Stores one event's reactions, their jobs and the cursor in one transaction. Gives the
    /// runners, which may start once that is durable.
    async fn record(
        self: &Rc<Self>,
        reactor: &Rc<Reactor>,
        event: &Event,
        reactions: Vec<Reaction>,
        replayed: Option<(&ReactionRow, &Principal)>,
    ) -> Vec<Open> {
        let (replayed, caller) =
            replayed.map(|(row, caller)| (row, Rc::new(caller.clone()))).unzip();
        let (mut rows, mut runners, mut jobs) = (Vec::new(), Vec::new(), Vec::new());
        for reaction in reactions {
            let client = reaction.action.as_ref().map(|action| action.client).ok();
            let open =
                Open { row: self.row(reactor, event, reaction, replayed), caller: caller.clone() };
            if let Some(failure) = &open.row.failure {
                self.warn(reactor, &open.row, &failure.reason);
                rows.push(open.row);
            } else if client == Some(Client::Local) {
                let place = self.job_places.acquire_arc().await;
                jobs.push((job::prepare(reactor, &open).await, open, place));
            } else {
                rows.push(open.row.clone());
                runners.push(open);
            }
        }
        while reactor.store.check().is_err() {
            reactor.runtime.sleep(COMMIT_AGAIN).await;
        }
        // Nothing waits from here on, so no job is stored without the cursor.
        for (prepared, mut open, place) in jobs {
            let (attempt, held) = (job::submit(reactor, &mut open, prepared), reactor.clone());
            rows.push(open.row.clone());
            self.follow(
                reactor,
                open,
                Some(place),
                async move { job::outcome(&held, attempt).await },
            );
        }
        reactor.jobs.store_changes(Some(match replayed {
            Some(failed) => {
                Write::Replay { rule: self.key.clone(), failed: failed.id, reactions: rows }
            }
            None => self.advance(event.position, 0, rows),
        }));
        runners
    }

    fn row(
        &self,
        reactor: &Reactor,
        event: &Event,
        reaction: Reaction,
        replayed: Option<&ReactionRow>,
    ) -> ReactionRow {
        let mut cause =
            event.cause.clone().unwrap_or(Cause { root: event.position, rules: Vec::new() });
        cause.rules.push(self.name.clone());
        let action =
            reaction.action.map_err(|reason| failure("failed", reason)).and_then(|action| {
                self.loops
                    .borrow_mut()
                    .check(&cause)
                    .map_err(|reason| failure("looped", reason))?;
                pack(&action.into_map().into())
                    .map_err(|error| failure("failed", error.to_string()))
            });
        ReactionRow {
            id: reactor.jobs.next_jid(),
            rule: self.key.clone(),
            position: event.position,
            event_tag: event.tag.clone(),
            source: reaction.source,
            name: reaction.name,
            attempt: 1,
            jid: replayed.and_then(|row| row.jid),
            cause: cause.pack(),
            event: (action.is_err() || replayed.is_some()).then(|| pack_event(event)).flatten(),
            failure: action.as_ref().err().cloned(),
            action: action.unwrap_or_default(),
        }
    }

    /// Sees a `local` reaction to its end on a task of its own, which holds `place` meanwhile.
    fn follow(
        self: &Rc<Self>,
        reactor: &Rc<Reactor>,
        open: Open,
        place: Option<smol::lock::SemaphoreGuardArc>,
        outcome: impl Future<Output = Result<(), String>> + 'static,
    ) {
        let (rule, held) = (self.clone(), reactor.clone());
        self.open_jobs.update(|count| count + 1);
        reactor.runtime.spawn(async move {
            let ended = outcome.await;
            // Boxed, so that the thousands that only wait stay small.
            Box::pin(job::conclude(&held, &rule, open, ended)).await;
            rule.open_jobs.update(|count| count - 1);
            drop(place);
        });
    }

    async fn start_runners(self: &Rc<Self>, reactor: &Rc<Reactor>, runners: Vec<Open>) {
        for open in runners {
            call::start(reactor, self, open).await;
        }
    }
}
