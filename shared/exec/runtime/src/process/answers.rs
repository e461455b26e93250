//! What the system's tools have said during a state run, so that each is asked once and not once
//! for every state.
//!
//! All is forgotten when anything may have changed: a state has reported changes, has failed or is
//! not built in, or any other program has been started.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Instant;

use super::{Captured, Command};
use crate::limits::{ANSWER_AGE, ANSWERS};
use crate::{Cx, Result};

/// Counts all that may have changed the system.
static DISTURBANCES: AtomicUsize = AtomicUsize::new(0);

#[derive(Default)]
struct Answers {
    /// The names in the run's `service` states. `None` outside a run, where nothing is kept.
    services: Option<Vec<String>>,
    disturbances: usize,
    known: Vec<(Command, Instant, Captured)>,
}

pub fn forget() {
    DISTURBANCES.fetch_add(1, Relaxed);
}

/// Has answers kept while `run` goes on.
pub fn keeping<T>(cx: &Cx, services: Vec<String>, run: impl FnOnce() -> T) -> T {
    let inner = Answers { services: Some(services), ..Answers::default() };
    let outer = cx.with(|answers| std::mem::replace(answers, inner));
    let ran = run();
    cx.with(|answers| *answers = outer);
    ran
}

/// The services that the run will ask about.
pub fn services(cx: &Cx) -> Vec<String> {
    cx.with(|answers: &mut Answers| answers.services.clone()).unwrap_or_default()
}

/// What this command has printed, if that still holds.
pub fn known(cx: &Cx, question: &Command) -> Option<Captured> {
    cx.with(|answers: &mut Answers| {
        let is_calm = answers.disturbances == DISTURBANCES.load(Relaxed);
        answers.known.retain(|(_, at, _)| is_calm && at.elapsed() < ANSWER_AGE);
        Some(answers.known.iter().find(|(asked, ..)| asked == question)?.2.clone())
    })
}

/// The output of a command that changes nothing. Never use it to wait for something to happen.
pub fn ask(cx: &Cx, question: &Command) -> Result<Captured> {
    if let Some(answer) = known(cx, question) {
        return Ok(answer);
    }
    // Starting the command adds one to the count, which must not make its own answer stale.
    let disturbances = DISTURBANCES.load(Relaxed).wrapping_add(1);
    let answer = question.output()?;
    cx.with(|answers: &mut Answers| {
        answers.disturbances = disturbances;
        if answers.services.is_some() && answers.known.len() < ANSWERS {
            answers.known.push((question.clone(), Instant::now(), answer.clone()));
        }
    });
    Ok(answer)
}
