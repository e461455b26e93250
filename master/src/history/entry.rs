//! From a target in the job cache to its line in a history.

use std::io;
use std::sync::Arc;

use pinch_output::Outline;
use pinch_proto::{Ending, Jid, Outcome};
use pinch_runtime::Args;
use pinch_value::pack::Unpacker;
use pinch_value::{Map, Value, map};

use super::standing::{Run, Scope};
use crate::events::hide_pillar;
use crate::limits::HISTORY_TEXT_BYTES;
use crate::store::blobs::Reading;
use crate::store::{
    ACCOUNT, Blobs, Body, CachedTarget, Hold, JobRecord, is_state_run, is_test_run,
};

/// What a device says when it has not tried to run, which tells nothing of how it stands.
const NOT_TRIED: [&str; 4] =
    [Hold::START, "queue=True to wait", "gave up waiting", "e-enable, run state.enable"];

/// It blocks on the disk.
pub(super) struct Reader {
    blobs: Arc<dyn Blobs>,
    now: i64,
    last_job: Option<(Jid, Asked)>,
}

/// What all the targets of a job share.
struct Asked {
    fields: Map,
    /// When the device says that it began a job of its own.
    began: Option<i64>,
    is_test: bool,
    scope: Scope,
}

pub(super) fn shortened(mut text: String) -> String {
    if text.len() > HISTORY_TEXT_BYTES {
        text.truncate(text.floor_char_boundary(HISTORY_TEXT_BYTES));
        text.push('…');
    }
    text
}

/// Salt's list of arguments, as they would be typed.
pub fn words(args: &[Value]) -> String {
    let Args { positional, named } = Args::from_list(args.into());
    let named = named.iter().map(|(name, value)| format!("{name}={value}"));
    Vec::from_iter(positional.iter().map(Value::to_string).chain(named)).join(" ")
}

impl Asked {
    fn of(job: &JobRecord) -> Self {
        let mut request = job.request();
        hide_pillar(&mut request);
        let args = request.get("arg").and_then(Value::as_list).unwrap_or_default();
        let is_test = is_test_run(&job.function, args);
        let (text, scope) = (words(args), Scope::of(&job.function, &Args::from_list(args.into())));
        let schedule = request.get("schedule").filter(|_| job.adopted);
        let mut fields = map! {
            "user" => request.get("user"),
            "schedule" => schedule.map(|name| shortened(name.to_string())),
            "fun" => &job.function,
            "arg" => if text.len() > HISTORY_TEXT_BYTES { vec![shortened(text).into()] } else { args.to_vec() },
        };
        fields.extend(request.get(ACCOUNT).map(|account| (ACCOUNT, account)));
        let began = request.get("began").and_then(Value::as_int);
        Self { fields, began, is_test, scope }
    }
}

impl Reader {
    pub fn new(blobs: &Arc<dyn Blobs>, now: i64) -> Self {
        Self { blobs: blobs.clone(), now, last_job: None }
    }

    /// Gives the line, and the state run if it was one that the device tried.
    pub fn read(&mut self, target: &CachedTarget) -> (Map, Option<Run>) {
        let CachedTarget { job, outcome, report, .. } = target;
        let known = self.last_job.take().filter(|(jid, _)| *jid == job.jid);
        let (_, asked) = self.last_job.insert(known.unwrap_or_else(|| (job.jid, Asked::of(job))));
        let mut outline = Outline::default();
        if let Some(report) = report {
            // Of a damaged return, what can be read counts.
            let _ = read_into(&*self.blobs, &report.body, &mut outline);
        }
        let note = report.as_ref().map_or("", |report| &report.status.note);
        let failed_step = outline.files.values().find_map(|findings| findings.failed.as_deref());
        // The note of a run that was undone has its outcome and its failure in it.
        let is_undone = report.as_ref().is_some_and(|report| report.status.is_reverted());
        let said = [if is_undone { "" } else { failed_step.unwrap_or(&outline.message) }, note];
        let detail =
            shortened(Vec::from_iter(said.into_iter().filter(|it| !it.is_empty())).join("; "));
        let ended = job.finished.unwrap_or(self.now).min(self.now);
        let time = match outcome {
            None => (job.jid.0 / 1_000_000) as i64,
            Some(_) => asked.began.filter(|began| (0..ended).contains(began)).unwrap_or(ended),
        };
        let mut entry = map! { "time" => time };
        entry.extend(&asked.fields);
        entry.extend(map! {
            "outcome" => outcome.map_or("open", Outcome::name),
            "changed" => (outline.steps > 0).then_some(outline.changed),
            "failed" => (outline.steps > 0).then_some(outline.failed),
            "detail" => Some(&detail).filter(|detail| !detail.is_empty()),
        });

        // A target that was lost keeps that outcome when its return comes after all.
        let ending = report.as_ref().map(|report| (report.status.ending, report.outcome()));
        let outcome = match (*outcome, ending) {
            (Some(Outcome::Lost | Outcome::Interrupted), Some((_, late))) => Some(late),
            (Some(Outcome::Cancelled), Some((Ending::Stopped, _))) => Some(Outcome::Interrupted),
            (outcome, _) => outcome,
        };
        if job.function == "state.revert" && outcome == Some(Outcome::Succeeded) {
            return (entry, Some(Run::undoing(job.jid, time)).filter(|_| !asked.is_test));
        }
        // Whoever mistypes a command sees that at once. A schedule with the mistake fails unseen.
        let is_mistyped = !job.adopted
            && outline
                .message
                .starts_with(&format!("ERROR executing '{}': unknown argument", job.function));
        let was_tried = is_state_run(&job.function)
            && !is_mistyped
            && (outline.steps > 0
                || !NOT_TRIED.iter().any(|words| outline.message.contains(words)));
        let outcome =
            outcome.filter(|it| was_tried && (*it == Outcome::Succeeded || it.is_failure()));
        let run = outcome.map(|outcome| Run {
            jid: job.jid,
            time,
            is_test: asked.is_test || outline.pending > 0,
            scope: asked.scope,
            failure: match (outcome, detail.is_empty()) {
                (Outcome::Succeeded, _) => None,
                (Outcome::Failed, _) if outline.failed > 0 => None,
                (Outcome::Failed | Outcome::Reverted, false) => Some(detail),
                (other, true) => Some(other.name().into()),
                (other, false) => Some(format!("{other}: {detail}")),
            },
            files: outline.files,
        });
        (entry, run)
    }
}

fn read_into(blobs: &dyn Blobs, body: &Body, outline: &mut Outline) -> io::Result<()> {
    let mut unpacker = Unpacker::new();
    match body {
        Body::Inline(packed) => unpacker.feed(packed, outline)?,
        Body::File { name, length } => {
            let (mut reading, mut part) = (Reading::checked(blobs, name, 0..*length)?, Vec::new());
            while reading.read_into(&mut part)? {
                unpacker.feed(&part, outline)?;
            }
        }
    }
    Ok(())
}
