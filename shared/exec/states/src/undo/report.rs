//! What the operator is told of a run that was undone.

use pinch_runtime::{Cx, Report};
use pinch_undo::{Account, Log};
use pinch_value::{Map, Value};

use super::Verdict;
use super::device::ThisDevice;
use crate::limits::{PATHS_SHOWN, UNDO_MASTER_WAIT};

/// Takes the job's own log to its end, and leaves the verdict. Gives the run's last step, if
/// something has been undone or should have been.
pub(super) fn settle(cx: &Cx, log: &mut Log) -> Option<Report> {
    cx.host().limit_waits(UNDO_MASTER_WAIT);
    let (verdict, report) = match log.settle(&ThisDevice(cx)) {
        Ok(None) => (Verdict::Kept, None),
        Ok(Some(Account { why, .. })) if !log.has_changes() => (Verdict::Failed(why), None),
        Ok(Some(account)) => {
            let report = describe(&account, Some(false), &format!("Reverted: {}", account.why));
            (Verdict::Reverted(note(&account)), Some(report))
        }
        Err(error) => {
            let why = format!("the run cannot be undone, since its log cannot be read: {error}");
            (Verdict::Failed(why.clone()), Some(Report::failed(why)))
        }
    };
    cx.with(|known: &mut Option<Verdict>| *known = Some(verdict));
    report
}

/// One line, which a job's status cuts if it is long.
pub(super) fn note(account: &Account) -> String {
    let left: Vec<_> = account.failed.iter().chain(&account.lasting).map(String::as_str).collect();
    let colon = if left.is_empty() { "" } else { "; not undone: " };
    format!("{}{colon}{}", account.why, left.join(", "))
}

pub(super) fn describe(account: &Account, result: Option<bool>, comment: &str) -> Report {
    let Account { put_back, run_again, lasting, failed, .. } = account;
    let mut changes = Map::new();
    let not_undone = &[&failed[..], lasting].concat();
    for (key, all) in [("put_back", put_back), ("run_again", run_again), ("not_undone", not_undone)]
    {
        let mut shown: Vec<Value> = all.iter().take(PATHS_SHOWN).map(Value::from).collect();
        let more = all.len() - shown.len();
        shown.extend((more > 0).then(|| format!("and {more} more").into()));
        changes.extend((!shown.is_empty()).then_some((key, shown)));
    }
    Report::new(result, comment, changes)
}
