//! Whether a stage has succeeded, from how each of its targets ended.

use std::collections::{BTreeMap, BTreeSet};

use pinch_proto::Outcome;

use super::listed;

/// What a stage puts up with.
pub(super) struct Tolerance {
    /// Whether a target that gives no answer has failed.
    pub expect_minions: bool,
    /// These may fail.
    pub fail_minions: BTreeSet<String>,
    /// And this many others.
    pub allow_fail: usize,
}

/// The targets that did not succeed, each with a sentence on why or with none.
pub(super) struct Verdict {
    tolerance: Tolerance,
    failed: BTreeMap<String, String>,
    /// A halted rollout never got to these.
    skipped: BTreeSet<String>,
    /// Those that `expect_minions` or `fail_minions` lets off.
    excused: BTreeSet<String>,
}

impl Verdict {
    pub fn new(tolerance: Tolerance) -> Self {
        let (failed, skipped, excused) = Default::default();
        Self { tolerance, failed, skipped, excused }
    }

    pub fn add(&mut self, id: &str, outcome: Outcome, why: String) {
        use Outcome::{Expired, Interrupted, Lost, Skipped, Succeeded, Unreachable};
        let is_absent = matches!(outcome, Unreachable | Expired | Lost | Interrupted);
        let is_excused =
            self.tolerance.fail_minions.contains(id) || is_absent && !self.tolerance.expect_minions;
        match outcome {
            Succeeded => {}
            _ if is_excused => drop(self.excused.insert(id.into())),
            Skipped => drop(self.skipped.insert(id.into())),
            _ => drop(self.failed.insert(id.into(), why)),
        }
    }

    pub fn has_passed(&self) -> bool {
        self.failed.len() + self.skipped.len() <= self.tolerance.allow_fail
    }

    /// For a comment: "on minions: a, b", with those that were skipped if no other failed.
    pub fn failed_ids(&self) -> String {
        if self.failed.is_empty() { listed(&self.skipped) } else { listed(self.failed.keys()) }
    }

    /// Lines to end a comment with, each after a line break.
    pub fn details(&self) -> String {
        let mut lines: Vec<String> = Vec::new();
        if self.has_passed() && !self.failed.is_empty() {
            lines.push(format!("Failed, within allow_fail: {}", listed(self.failed.keys())));
        }
        lines.extend(self.failed.values().filter(|why| !why.is_empty()).cloned());
        for (title, ids) in
            [("Skipped", &self.skipped), ("Failed or absent, and let off", &self.excused)]
        {
            lines.extend((!ids.is_empty()).then(|| format!("{title}: {}", listed(ids))));
        }
        lines.iter().flat_map(|line| ["\n", line]).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn passes(expect_minions: bool, excused: &str, allow_fail: usize, ends: &[Outcome]) -> bool {
        let fail_minions = [excused.to_owned()].into();
        let mut verdict = Verdict::new(Tolerance { expect_minions, fail_minions, allow_fail });
        for (number, outcome) in ends.iter().enumerate() {
            verdict.add(&format!("pi{number}"), *outcome, String::new());
        }
        verdict.has_passed()
    }

    #[test]
    fn only_success_passes_unless_the_stage_says_otherwise() {
        for outcome in Outcome::ALL {
            assert_eq!(passes(true, "", 0, &[outcome]), outcome == Outcome::Succeeded);
            assert!(passes(true, "pi0", 0, &[outcome]));
            assert!(passes(true, "", 1, &[outcome]));
        }
    }

    #[test]
    fn expecting_no_answer_excuses_silence_and_no_failure() {
        assert!(passes(false, "", 0, &[Outcome::Unreachable, Outcome::Lost]));
        for outcome in [Outcome::Failed, Outcome::TimedOut, Outcome::Cancelled, Outcome::Skipped] {
            assert!(!passes(false, "", 0, &[outcome]));
        }
    }

    #[test]
    fn skipped_targets_count_against_allow_fail() {
        assert!(!passes(true, "", 1, &[Outcome::Failed, Outcome::Skipped]));
    }
}
