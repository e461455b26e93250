//! A job's part in `auto_revert`.

use std::path::PathBuf;
use std::time::Duration;

use pinch_proto::{REVERTED, Status, Ticket};
use pinch_runtime::{Callable, Custom, Cx, Result, fail};
use pinch_states::undo::{self, Job, Verdict};
use pinch_value::Map;

use super::health::Health;
use super::task::Task;
use super::tree::Tree;
use crate::jobs::SETTLE;
use crate::limits::RETURN_AFTER_UNDO;

/// Tells the job's state run what it needs. `marker` is `None` for a job that is not kept on disk.
pub fn arrange(
    cx: &Cx,
    ticket: Ticket,
    marker: Option<PathBuf>,
    function: &str,
    mut task: Task,
) -> Result<Task> {
    let is_replaced = |own: &dyn Custom| own.defines(cx, Callable::Function, function) == Ok(true);
    if task.auto_revert.is_some() && cx.registry().custom().is_some_and(is_replaced) {
        fail!("auto_revert needs pinch's own {function}, which a module of yours replaces");
    }
    if let Some(marker) = marker.as_ref().filter(|_| function == SETTLE) {
        task.tree = Tree::named(&std::fs::read_to_string(marker).unwrap_or_default());
    }
    let mut health = Map::new();
    task.health.as_ref().inspect(|it| it.add_to(&mut health));
    let job = Job {
        name: ticket.to_string(),
        auto_revert: task.auto_revert,
        marker,
        marker_text: task.tree.map_or("", Tree::name),
        health,
        check_health: Some(check_health),
    };
    undo::arrange(cx, job);
    Ok(task)
}

fn check_health(cx: &Cx, mut saved: Map, limit: Duration) -> Result<()> {
    Health::take(&mut saved).map_or(Ok(()), |it| Health { limit: Some(limit), ..it }.check(cx))
}

/// Puts the verdict on the job's run in its status, and says whether there was one.
pub fn report(cx: &Cx, status: &mut Status) -> bool {
    let note = match undo::verdict(cx) {
        None => return false,
        Some(Verdict::Kept) => String::new(),
        Some(Verdict::Failed(why)) => why,
        Some(Verdict::Reverted(why)) => format!("{REVERTED}{why}"),
    };
    // What the job has left to do may need the master, to which the link is only now coming back.
    cx.host().limit_waits(RETURN_AFTER_UNDO);
    if !note.is_empty() {
        log::warn!("{note}");
        status.retcode = status.retcode.max(1);
        let earlier = std::mem::take(&mut status.note);
        [note, earlier].iter().filter(|it| !it.is_empty()).for_each(|it| status.add_note(it));
    }
    true
}
