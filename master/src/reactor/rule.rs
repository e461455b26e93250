//! One rule's task: reads its events, has them rendered, records the reactions and starts them.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use pinch_config::Config;
use pinch_link::now;
use pinch_proto::Jid;
use pinch_render::Pool;
use pinch_render::limits::Limits;
use pinch_render::reactor::{Client, Reaction, TASK};
use pinch_roots::Digest;
use pinch_value::pack::pack;
use pinch_value::{Value, map};
use smol::lock::{Mutex, Semaphore};

use super::loops::Loops;
use super::open::{Open, failure, pack_event, unpack_event};
use super::progress::{Fate, Marks, Progress};
use super::{job, runner};
use crate::daemon::Master;
use crate::events::{Cause, Event, Reader, Tags};
use crate::limits::{COMMIT_AGAIN, RULE_JOBS, RULE_RUNNERS, RULE_WARNING_INTERVAL};
use crate::store::{ReactionRow, RuleKey, Write};

pub struct Rule {
    pub key: RuleKey,
    pub name: String,
    /// How far in the log it has got.
    pub position: Cell<u64>,
    pub open_jobs: Cell<usize>,
    pub(super) began: Duration,
    pub(super) runner_places: Arc<Semaphore>,
    pub(super) progress: RefCell<Progress>,
    job_places: Arc<Semaphore>,
    loops: RefCell<Loops>,
    next_warning: Cell<Duration>,
    /// Held from recording reactions until they have started, so that they start in that order.
    turn: Mutex<()>,
    worker: Pool,
}

/// A render worker for one file. It is started when it is needed and ends when idle.
pub fn worker(config: &Config) -> Pool {
    Pool::of(pinch_orchestrate::WORKER_FLAG, config, Limits { workers: 1, ..Limits::default() })
}

/// The reactions to the first of these events, and to as many more as one task gets to.
pub async fn render(
    worker: &Pool,
    file: &str,
    events: &[Event],
) -> Result<Vec<Vec<Reaction>>, String> {
    let context = |event: &Event| map! { "tag" => &event.tag, "data" => event.data.clone() };
    let task = map! { "file" => file, "events" => events.iter().map(context).collect::<Value>() };
    let items = |list| if let Value::List(items) = list { items } else { Vec::new() };
    let rendered = items(worker.run(TASK, task).await?).into_iter();
    Ok(rendered.map(|list| items(list).into_iter().map(Reaction::from_value).collect()).collect())
}

impl Rule {
    pub(super) fn new(config: &Config, key: RuleKey, cursor: u64) -> Self {
        let name = format!("{} -> {}", key.tag, key.file);
        let digest = Digest::of(name.as_bytes()).to_string();
        let progress = config.state_dir().join(format!("reactor/{digest:.32}"));
        Self {
            key,
            name,
            position: cursor.into(),
            open_jobs: 0.into(),
            began: now(),
            runner_places: Semaphore::new(RULE_RUNNERS).into(),
            progress: Progress::new(progress).into(),
            job_places: Semaphore::new(RULE_JOBS).into(),
            loops: RefCell::default(),
            next_warning: Duration::ZERO.into(),
            turn: Mutex::new(()),
            worker: worker(config),
        }
    }

    pub fn open_runners(&self) -> usize {
        self.progress.borrow().running()
    }

    /// Says that a reaction has failed, unless that has just been said of another.
    pub(super) fn warn(&self, row: &ReactionRow, reason: &str) {
        if now() >= self.next_warning.get() {
            self.next_warning.set(now() + RULE_WARNING_INTERVAL);
            // What follows a colon may be a runner's return, which is not for the log.
            let reason = reason.split_once(" ended with code").map_or(reason, |(name, _)| name);
            log::warn!(
                "the reaction of {} to {} failed: {reason:.300}; see `pinch-run reactor.failures`",
                self.name,
                row.event_tag
            );
        }
    }

    pub(super) async fn run(self: Rc<Self>, master: Rc<Master>) {
        while let Err(trouble) = self.resume(&master).await {
            log::error!("{} cannot start yet: {trouble}", self.name);
            smol::Timer::after(COMMIT_AGAIN).await;
        }
        let mut reader = Reader::after(&master, self.position.get(), Tags::glob(&self.key.tag));
        loop {
            let Ok(page) = reader.next().await else {
                smol::Timer::after(COMMIT_AGAIN).await;
                continue;
            };
            if page.missed > 0 {
                let (missed, name) = (page.missed, &self.name);
                log::error!(
                    "{missed} events left the log before {name} read them; raise event_log_size"
                );
                master
                    .store
                    .write(0, self.advance(self.position.get() + missed, missed, Vec::new()));
            }
            self.react(&master, &page.events).await;
            self.position.set(reader.position);
            master.store.write_lazily(0, self.advance(reader.position, 0, Vec::new()));
        }
    }

    fn advance(&self, cursor: u64, dropped: u64, rows: Vec<ReactionRow>) -> Write {
        let key = self.key.clone();
        Box::new(move |database| database.advance_rule(&key, cursor, dropped, &rows))
    }

    /// Takes up the reactions that the last master left open.
    async fn resume(self: &Rc<Self>, master: &Rc<Master>) -> Result<(), String> {
        let (_turn, key) = (self.turn.lock().await, self.key.clone());
        let rows = master.store.call(move |database| database.open_reactions(&key)).await?;
        let (marks, mut runners) = (self.progress.borrow().left(), Vec::new());
        for row in rows {
            let (open, id) = (Open { row }, |open: &Open| open.row.id);
            if open.action().client == Client::Local {
                let (place, held, jid) =
                    (self.job_places.try_acquire_arc(), master.clone(), open.row.jid);
                self.follow(
                    master,
                    open,
                    place,
                    async move { job::resumed_outcome(&held, jid).await },
                );
                continue;
            }
            match (Marks::fate(marks.as_ref(), id(&open)), id(&open)) {
                (Fate::NotStarted, _) => runners.push(open),
                (Fate::Ended, id) => {
                    master.store.write(0, Box::new(move |database| database.remove_reaction(id)));
                }
                (Fate::Unknown, _) => {
                    let reason = "the master stopped before it ended; it may have run";
                    self.warn(&open.row, reason);
                    open.fail(master, "interrupted", reason.into()).await;
                }
            }
        }
        settled(master).await;
        self.progress.borrow_mut().reset();
        self.start_runners(master, runners).await;
        Ok(())
    }

    async fn react(self: &Rc<Self>, master: &Rc<Master>, mut events: &[Event]) {
        // After a batch has cost its worker, its events go singly, to find the one at fault.
        let mut most = events.len();
        while !events.is_empty() {
            let batch = &events[..most.min(events.len())];
            let rendered = match render(&self.worker, &self.key.file, batch).await {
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
                (self.turn.lock().await, Vec::new(), false);
            for (event, reactions) in done.iter().zip(rendered) {
                if !reactions.is_empty() {
                    runners.extend(self.record(master, event, reactions, None).await);
                    has_recorded = true;
                }
                self.position.set(event.position);
            }
            if has_recorded {
                settled(master).await;
                self.start_runners(master, runners).await;
            }
        }
    }

    /// Renders a failed reaction's event with the file as it is now, and starts what had failed.
    pub async fn replay(self: &Rc<Self>, master: &Rc<Master>, id: Jid) -> Result<(), String> {
        let _turn = self.turn.lock().await;
        let failed = master.store.call(move |database| database.failed_reaction(id)).await?;
        let failed = failed.ok_or("it has been replayed already")?;
        let event = unpack_event(&failed).ok_or("its event had left the log when it failed")?;
        let rendered = render(&self.worker, &self.key.file, std::slice::from_ref(&event)).await?;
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
        let runners = self.record(master, &event, reactions, Some(&failed)).await;
        settled(master).await;
        self.start_runners(master, runners).await;
        Ok(())
    }

    /// Stores one event's reactions, their jobs and the cursor in one transaction. Gives the
    /// runners, which may start once that is durable.
    async fn record(
        self: &Rc<Self>,
        master: &Rc<Master>,
        event: &Event,
        reactions: Vec<Reaction>,
        replayed: Option<&ReactionRow>,
    ) -> Vec<Open> {
        let (mut rows, mut runners, mut jobs) = (Vec::new(), Vec::new(), Vec::new());
        for reaction in reactions {
            let client = reaction.action.as_ref().map(|action| action.client).ok();
            let open = Open { row: self.row(master, event, reaction, replayed) };
            if let Some(failure) = &open.row.failure {
                self.warn(&open.row, &failure.reason);
                rows.push(open.row);
            } else if client == Some(Client::Local) {
                let place = self.job_places.acquire_arc().await;
                jobs.push((job::prepare(master, self, &open).await, open, place));
            } else {
                rows.push(open.row.clone());
                runners.push(open);
            }
        }
        while master.store.trouble().is_some() {
            smol::Timer::after(COMMIT_AGAIN).await;
        }
        // Nothing waits from here on, so no job is stored without the cursor.
        for (prepared, mut open, place) in jobs {
            let (attempt, held) = (job::submit(master, &mut open, prepared), master.clone());
            rows.push(open.row.clone());
            self.follow(
                master,
                open,
                Some(place),
                async move { job::outcome(&held, attempt).await },
            );
        }
        let replayed = replayed.map(|row| row.id);
        let advance = self.advance(if replayed.is_some() { 0 } else { event.position }, 0, rows);
        master.store_changes(Some(Box::new(move |database| {
            replayed.map_or(Ok(()), |id| database.remove_reaction(id))?;
            advance(database)
        })));
        runners
    }

    fn row(
        &self,
        master: &Master,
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
            id: master.change_jobs(|jobs, _| jobs.next_jid()),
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
        master: &Rc<Master>,
        open: Open,
        place: Option<smol::lock::SemaphoreGuardArc>,
        outcome: impl Future<Output = Result<(), String>> + 'static,
    ) {
        let (rule, held) = (self.clone(), master.clone());
        self.open_jobs.update(|count| count + 1);
        master.spawn(async move {
            let ended = outcome.await;
            // Boxed, so that the thousands that only wait stay small.
            Box::pin(job::conclude(&held, &rule, open, ended)).await;
            rule.open_jobs.update(|count| count - 1);
            drop(place);
        });
    }

    async fn start_runners(self: &Rc<Self>, master: &Rc<Master>, runners: Vec<Open>) {
        for open in runners {
            runner::start(master, self, open).await;
        }
    }
}

/// Waits until every write made so far is durable.
async fn settled(master: &Master) {
    master.store.write(0, Box::new(|_| Ok(()))).durable().await;
}
