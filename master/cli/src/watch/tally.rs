//! Counts a job's outcomes, which alone decide the exit code.

use std::collections::HashSet;

use pinch_output::Outline;
use pinch_proto::{AgentId, Outcome};

use super::Ended;
use crate::exit::{self, FAILED};
use crate::limits::SUMMARY_IDS;

pub(super) struct Tally {
    targets: usize,
    running: HashSet<AgentId>,
    /// In the order of [`Outcome::ALL`].
    ended: [Vec<AgentId>; Outcome::ALL.len()],
    returned: usize,
    /// Those that failed, and those whose return was cut short or is damaged.
    with_errors: Vec<AgentId>,
    /// Those whose state run changed something, or would. `None` until a return is a state run.
    with_changes: Option<Vec<AgentId>>,
    highest_code: u8,
}

pub(super) fn words(outcome: Outcome) -> String {
    outcome.name().replace('_', " ")
}

impl Tally {
    pub(super) fn new(targets: u32) -> Self {
        let (running, ended, with_errors) = Default::default();
        Self {
            targets: targets as usize,
            running,
            ended,
            returned: 0,
            with_errors,
            with_changes: None,
            highest_code: 0,
        }
    }

    pub(super) fn start(&mut self, agent: AgentId) {
        self.running.insert(agent);
    }

    pub(super) fn end(&mut self, ended: &Ended, has_return: bool) {
        self.running.remove(&ended.agent);
        self.ended[ended.outcome as usize].push(ended.agent.clone());
        self.returned += usize::from(has_return);
        if ended.outcome == Outcome::Failed || has_return && ended.outcome != Outcome::Succeeded {
            self.with_errors.push(ended.agent.clone());
        }
        let code = match ended.outcome {
            Outcome::Succeeded => 0,
            Outcome::Failed => exit::from_retcode(ended.retcode).max(FAILED),
            _ => FAILED,
        };
        self.highest_code = self.highest_code.max(code);
    }

    /// A return could not be read to its end.
    pub(super) fn note_damage(&mut self, ended: &Ended) {
        self.with_errors.extend((ended.outcome == Outcome::Succeeded).then(|| ended.agent.clone()));
        self.highest_code = self.highest_code.max(FAILED);
    }

    pub(super) fn note_changes(&mut self, agent: &AgentId, outline: &Outline) {
        if outline.steps > 0 {
            let changed = (outline.changed > 0).then(|| agent.clone());
            self.with_changes.get_or_insert_default().extend(changed);
        }
    }

    pub(super) fn changed(&self) -> usize {
        self.with_changes.as_ref().map_or(0, Vec::len)
    }

    fn with(&self, outcome: Outcome) -> &[AgentId] {
        &self.ended[outcome as usize]
    }

    pub(super) fn done(&self) -> usize {
        self.ended.iter().map(Vec::len).sum()
    }

    pub(super) fn left(&self) -> usize {
        self.targets.saturating_sub(self.done())
    }

    pub(super) fn running(&self) -> usize {
        self.running.len()
    }

    pub(super) fn unsuccessful(&self) -> usize {
        self.done() - self.with(Outcome::Succeeded).len()
    }

    pub(super) fn is_complete(&self) -> bool {
        self.left() == 0
    }

    /// As in Salt, only a rollout passes the job's own code on. Silence is never success.
    pub(super) fn exit_code(&self, rollout: bool) -> u8 {
        let code = self.highest_code.max(if self.is_complete() { 0 } else { FAILED });
        if rollout { code } else { code.min(FAILED) }
    }

    /// A line for each outcome that occurred, naming the targets that did not succeed.
    pub(super) fn by_outcome(&self) -> String {
        let width = self.targets.to_string().len();
        let mut text = String::new();
        for outcome in Outcome::ALL.into_iter().filter(|it| !self.with(*it).is_empty()) {
            let ids = self.with(outcome);
            text += &format!("\n{:>width$} {}", ids.len(), words(outcome));
            if outcome != Outcome::Succeeded {
                text += &format!(": {}", sorted(ids)[..ids.len().min(SUMMARY_IDS)].join(", "));
                if ids.len() > SUMMARY_IDS {
                    text += &format!(" and {} more", ids.len() - SUMMARY_IDS);
                }
            }
        }
        text
    }

    /// What `--summary` prints. Scripts match these lines.
    pub(super) fn salt_summary(&self, verbose: bool) -> String {
        let rule = "-".repeat(43);
        let mut lines = vec![
            format!("\n{rule}\nSummary\n{rule}"),
            format!("# of minions targeted: {}", self.targets),
            format!("# of minions returned: {}", self.returned),
            format!("# of minions that did not return: {}", self.done() - self.returned),
            format!("# of minions with errors: {}", self.with_errors.len()),
        ];
        let changed = self.with_changes.as_deref();
        lines.extend(changed.map(|ids| format!("# of minions with changes: {}", ids.len())));
        for (label, ids) in [
            ("not connected", self.with(Outcome::Unreachable)),
            ("not responding", self.with(Outcome::Lost)),
            ("with failures", &self.with_errors),
            ("with changes", changed.unwrap_or_default()),
        ] {
            if verbose && !ids.is_empty() {
                lines.push(format!("Minions {label}: {}", sorted(ids).join(" ")));
            }
        }
        lines.push(rule);
        lines.join("\n")
    }
}

fn sorted(ids: &[AgentId]) -> Vec<&str> {
    let mut ids: Vec<_> = ids.iter().map(AgentId::as_str).collect();
    ids.sort_unstable();
    ids
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tally(targets: u32, ends: &[(Outcome, i32)]) -> Tally {
        let mut tally = Tally::new(targets);
        for (index, &(outcome, retcode)) in ends.iter().enumerate() {
            let (agent, (outputter, note)) =
                (format!("a{index:02}").parse().unwrap(), Default::default());
            tally.end(&Ended { agent, outcome, retcode, outputter, note }, true);
        }
        tally
    }

    #[test]
    fn only_success_everywhere_exits_zero() {
        for outcome in Outcome::ALL {
            for (retcode, rollout) in [(0, false), (0, true), (256, true), (-9, true)] {
                let code =
                    tally(2, &[(outcome, retcode), (Outcome::Succeeded, 0)]).exit_code(rollout);
                assert_eq!(code, u8::from(outcome != Outcome::Succeeded), "{outcome} {retcode}");
            }
        }
        assert_eq!(tally(2, &[(Outcome::Succeeded, 0)]).exit_code(false), 1);
    }

    #[test]
    fn a_rollout_exits_with_the_highest_code() {
        let tally = tally(3, &[(Outcome::Failed, 3), (Outcome::Failed, 7), (Outcome::Lost, 0)]);
        assert_eq!((tally.exit_code(true), tally.exit_code(false)), (7, 1));
    }

    #[test]
    fn a_return_that_was_cut_short_counts_as_an_error() {
        let ends = [(Outcome::Succeeded, 0), (Outcome::TimedOut, 0), (Outcome::Failed, 1)];
        let summary = tally(3, &ends).salt_summary(true);
        assert!(summary.contains("with errors: 2\nMinions with failures: a01 a02"), "{summary}");
    }

    #[test]
    fn a_summary_names_a_bounded_number_of_targets() {
        let skipped = |count| tally(30, &vec![(Outcome::Skipped, 0); count]).by_outcome();
        assert!(skipped(SUMMARY_IDS).ends_with("a18, a19"));
        assert!(skipped(SUMMARY_IDS + 1).ends_with("a18, a19 and 1 more"));
    }
}
