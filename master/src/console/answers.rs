//! A job's returns, grouped by identical answer.
//!
//! As with `--out=grouped`, a state run is taken apart, so that one step which differs does not set
//! a whole run apart. Each return is read once, by a task that a page starts and does not wait long for.

use std::cell::{Cell, Ref, RefCell};
use std::collections::BTreeMap;
use std::io;
use std::rc::Rc;

use maud::{Markup, Render, html};
use pinch_proto::Outcome;
use pinch_roots::Digest;
use pinch_value::Value;

use super::steps::steps;
use super::ui::{self, Tone};
use super::{Visit, text};
use crate::limits::{GROUPED_ANSWER_BYTES, LOOK_TIME, SHOWN_RETURN_BYTES, SHOWN_TEXT_BYTES};
use crate::operations::views::ShownJob;
use crate::store::{State, TargetRecord};

/// Returns that are read at once.
const BATCH: usize = 256;

/// In the order in which they are shown.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    Failure,
    Change,
    Answer,
    /// Its devices' returns may differ. Each is a download.
    Large,
    /// There was no room for these.
    Others,
}

pub(super) struct Group {
    pub kind: Kind,
    /// Of its step in a run.
    pub order: i64,
    pub markup: Markup,
    /// Places among the job's targets.
    pub members: Vec<u32>,
}

#[derive(Default)]
pub(super) struct Groups {
    pub by_key: BTreeMap<Digest, Group>,
    is_read: Vec<bool>,
    /// Of failures, and of the rest.
    bytes: [usize; 2],
    /// Why the last reading stopped.
    pub trouble: Option<String>,
}

#[derive(Default)]
pub(super) struct Answers {
    groups: RefCell<Groups>,
    is_reading: Cell<bool>,
    stopped: event_listener::Event,
}

/// One group that a return belongs to, without members.
type Part = (Digest, Group);

fn part(kind: Kind, order: i64, markup: Markup) -> Part {
    let key = Digest::of(&[&[kind as u8], markup.0.as_bytes()].concat());
    (key, Group { kind, order, markup, members: Vec::new() })
}

fn said(kind: Kind, tone: Tone, words: &str) -> Part {
    part(kind, i64::MAX, ui::badge(tone, words))
}

fn parts(target: &TargetRecord, value: io::Result<Value>) -> Vec<Part> {
    let large = || vec![said(Kind::Large, Tone::Idle, "Too large to show here")];
    let value = match value {
        Ok(value) => value,
        Err(error) if error.kind() == io::ErrorKind::FileTooLarge => return large(),
        Err(error) => {
            return vec![said(Kind::Large, Tone::Warn, &format!("Cannot be shown: {error}"))];
        }
    };
    let has_failed = target.status.as_ref().is_some_and(|status| status.retcode != 0);
    let Some(steps) = steps(&value) else {
        let text = text::plain(&value);
        let markup = html! {
            @if has_failed { (ui::badge(Tone::Bad, "Failed")) }
            @if text.is_empty() { p.about { "No output" } } @else { (ui::code(&text)) }
        };
        let kind = if has_failed { Kind::Failure } else { Kind::Answer };
        return if text.len() > SHOWN_TEXT_BYTES { large() } else { vec![part(kind, 0, markup)] };
    };
    let notable = steps.iter().filter(|step| step.is_notable()).map(|step| {
        let kind = if step.verdict().0 == Tone::Bad { Kind::Failure } else { Kind::Change };
        part(kind, step.place(), step.render())
    });
    let mut parts: Vec<_> = notable.collect();
    if parts.is_empty() {
        parts.push(said(Kind::Answer, Tone::Good, "No changes"));
    }
    parts
}

/// What has gone wrong with a target that its return does not show, such as a health check.
pub(super) fn mishap(target: &TargetRecord) -> Option<(Outcome, &str)> {
    let State::Ended(outcome) = target.state else { return None };
    let status = target.status.as_ref();
    let note = status.map_or("", |status| &status.note);
    let is_plain = outcome == Outcome::Failed
        && note.is_empty()
        && target.length > 0
        && status.is_some_and(|status| status.retcode != 0);
    (outcome != Outcome::Succeeded && !is_plain).then_some((outcome, note))
}

impl Groups {
    fn add(&mut self, place: usize, (key, group): Part) {
        let (bytes, is_new) = (
            &mut self.bytes[usize::from(group.kind != Kind::Failure)],
            !self.by_key.contains_key(&key),
        );
        let more = size_of::<u32>()
            + if is_new { 2 * size_of::<Part>() + group.markup.0.len() } else { 0 };
        let (key, group) = if *bytes + more > GROUPED_ANSWER_BYTES {
            said(
                Kind::Others,
                Tone::Idle,
                "Further answers, too many to group. Open a device to see its own.",
            )
        } else {
            *bytes += more;
            (key, group)
        };
        let members = &mut self.by_key.entry(key).or_insert(group).members;
        members.extend((members.last() != Some(&(place as u32))).then_some(place as u32));
    }

    /// The places of the returns that have come and are not in a group yet.
    pub fn unread<'a>(&'a self, job: &'a ShownJob) -> impl Iterator<Item = usize> + 'a {
        let returned = job.targets().iter().enumerate().filter(|(_, target)| target.length > 0);
        returned.map(|(place, _)| place).filter(|place| self.is_read.get(*place) != Some(&true))
    }
}

impl Answers {
    /// As far as they have been read after a moment.
    pub async fn of(visit: &Visit<'_>, job: &Rc<ShownJob>) -> Rc<Self> {
        let (runtime, mut key) = (&visit.console.runtime, job.job.jid.to_string());
        key.extend(job.targets().iter().flat_map(|target| [",", target.agent.as_str()]));
        let answers = visit.console.memory.answers(runtime, Digest::of(key.as_bytes()));
        if answers.groups().unread(job).next().is_some() {
            let stopped = answers.stopped.listen();
            if !answers.is_reading.replace(true) {
                runtime.spawn(answers.clone().read(job.clone()));
                runtime.within(LOOK_TIME / 2, stopped).await;
            }
        }
        answers
    }

    /// It must not be held across an `await`.
    pub fn groups(&self) -> Ref<'_, Groups> {
        self.groups.borrow()
    }

    async fn read(self: Rc<Self>, job: Rc<ShownJob>) {
        let mut unread: Vec<_> = self.groups().unread(&job).collect();
        // What has failed is wanted first.
        unread.sort_by_key(|place| job.targets()[*place].state == State::Ended(Outcome::Succeeded));
        let (mut left, mut trouble) = (&unread[..], None);
        // It stops when it has been forgotten.
        while !left.is_empty() && trouble.is_none() && Rc::strong_count(&self) > 1 {
            let mut bytes = 0;
            let fits = |place: &&usize| {
                bytes += job.targets()[**place].length;
                bytes <= SHOWN_RETURN_BYTES as u64
            };
            let batch;
            (batch, left) = left.split_at(left.iter().take(BATCH).take_while(fits).count().max(1));
            let read =
                job.read(batch, parts).await.map_err(|refusal| trouble = Some(refusal.message));
            let mut groups = self.groups.borrow_mut();
            groups.is_read.resize(job.targets().len(), false);
            for (place, parts) in batch.iter().zip(read.unwrap_or_default()) {
                groups.is_read[*place] = true;
                parts.into_iter().for_each(|part| groups.add(*place, part));
            }
        }
        self.groups.borrow_mut().trouble = trouble;
        self.is_reading.set(false);
        self.stopped.notify(usize::MAX);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn many_distinct_answers_are_bounded_lose_no_device_and_leave_room_for_failures() {
        let mut groups = Groups::default();
        let answer = |kind, number: usize| part(kind, 0, ui::code(&format!("{number:20000}")));
        (0..1000).for_each(|place| groups.add(place, answer(Kind::Answer, place)));
        groups.add(1000, answer(Kind::Failure, 0));
        let all = || groups.by_key.values();
        assert!(all().map(|it| it.markup.0.len()).sum::<usize>() < GROUPED_ANSWER_BYTES + 30_000);
        assert_eq!(all().map(|it| it.members.len()).sum::<usize>(), 1001);
        assert!(all().any(|it| it.kind == Kind::Others));
        assert!(all().any(|it| it.kind == Kind::Failure && it.members == [1000]));
    }
}
