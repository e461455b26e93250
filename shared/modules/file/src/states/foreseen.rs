//! What a test run has left undone, and so cannot show to its later states.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use pinch_runtime::{ErrorKind, Report, Result, Step};
use pinch_value::Map;

/// The paths that earlier states would have created or written anew.
#[derive(Default)]
struct Foreseen(BTreeSet<PathBuf>);

/// Notes that a real run would write this file, or anything beneath this folder.
pub fn note(step: &Step<'_>, path: &Path) {
    if step.test {
        step.with(|all: &mut Foreseen| all.0.insert(path.into()));
    }
}

/// Whether a real run could find something else at this path than this test run does.
pub fn may_differ(step: &Step<'_>, path: &Path) -> bool {
    // The engine sets this if a required state would change something, such as install a package.
    let may_appear = || step.low.contains("__awaits_changes__") && !path.exists();
    let is_noted = |all: &mut Foreseen| path.ancestors().any(|it| all.0.contains(it));
    step.test && (step.with(is_noted) || may_appear())
}

/// Runs a state that needs what is at `path`. If that is yet to come, failing is no prediction.
pub fn needing(step: &Step<'_>, path: &Path, run: &dyn Fn() -> Result<Report>) -> Result<Report> {
    match run() {
        Err(error) if error.kind == ErrorKind::Failed && may_differ(step, path) => {
            Ok(waiting(path))
        }
        Ok(report) if report.result == Some(true) && !path.exists() && may_differ(step, path) => {
            Ok(waiting(path))
        }
        result => result,
    }
}

pub fn waiting(path: &Path) -> Report {
    let comment =
        format!("The outcome depends on what an earlier state makes of {}", path.display());
    Report::pending(comment, Map::new())
}
