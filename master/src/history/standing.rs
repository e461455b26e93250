//! How a state run changes a device's standing.
//!
//! A run speaks only for the SLS files that it has run, so applying one file does not hide that
//! another has failed. A highstate speaks for all.

use std::collections::BTreeMap;

use pinch_output::Findings;
use pinch_proto::Jid;
use pinch_runtime::Args;
use pinch_value::Value;

use super::entry::shortened;
use crate::limits::TROUBLES;
use crate::store::{Standing, Trouble};

/// The scope of a trouble that only a highstate clears. No SLS file has this name.
const WHOLE: &str = "/highstate";

/// The scope of one that is in no file, which the next run clears.
const LAST: &str = "";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Scope {
    Highstate,
    /// All of each file that it has steps from.
    Files,
    /// Some steps.
    Steps,
}

impl Scope {
    pub fn of(function: &str, args: &Args) -> Self {
        let mods = args.positional.first().or(args.named.get("mods"));
        match function {
            _ if args.named.get("exclude").is_some_and(Value::truthy) => Self::Steps,
            "state.highstate" => Self::Highstate,
            "state.apply" | "state.test" if !mods.is_some_and(Value::truthy) => Self::Highstate,
            "state.apply" | "state.test" | "state.sls" | "state.top" => Self::Files,
            _ => Self::Steps,
        }
    }
}

pub(super) struct Run {
    pub jid: Jid,
    pub time: i64,
    pub is_test: bool,
    pub scope: Scope,
    pub files: BTreeMap<String, Findings>,
    /// Why it failed, where no step did or it was cut short or undone.
    pub failure: Option<String>,
}

impl Run {
    /// What `state.revert` leaves is what a test run would find: something to do again.
    pub fn undoing(jid: Jid, time: i64) -> Self {
        let findings = Findings { failed: None, changed: Some("What was reverted".into()) };
        let files = [(WHOLE.into(), findings)].into();
        Self { jid, time, is_test: true, scope: Scope::Steps, files, failure: None }
    }

    fn troubles(&self) -> Vec<Trouble> {
        let trouble = |scope: &str, failed, detail: String| Trouble {
            scope: scope.into(),
            failed,
            in_test: self.is_test,
            detail: shortened(detail),
        };
        let mut troubles = Vec::new();
        for (file, Findings { failed, changed }) in &self.files {
            let drift = changed.as_ref().filter(|_| self.is_test);
            troubles.extend(match failed {
                Some(why) => Some(trouble(file, true, why.clone())),
                None => drift.map(|id| trouble(file, false, format!("{id} would change"))),
            });
        }
        let scope = if self.scope == Scope::Highstate { WHOLE } else { LAST };
        troubles.extend(self.failure.clone().map(|why| trouble(scope, true, why)));
        troubles
    }

    /// Whether an earlier trouble is over, or is told anew by this run.
    fn settles(&self, old: &Trouble) -> bool {
        let found = self.files.get(&old.scope);
        // A test does not show that what failed will now work, unless there is nothing left to do.
        if self.is_test && old.failed && !old.in_test && found != Some(&Findings::default()) {
            return false;
        }
        // After a failure, a run may not have got as far as all that it was for.
        let is_whole = self.failure.is_none();
        let has_no_failure = self.files.values().all(|findings| findings.failed.is_none());
        match (&*old.scope, self.scope) {
            (LAST, _) | (WHOLE, Scope::Highstate) => true,
            (_, Scope::Highstate) => is_whole && (has_no_failure || found.is_some()),
            (_, Scope::Files) => is_whole && found.is_some(),
            (_, Scope::Steps) => false,
        }
    }
}

pub(super) fn after(before: Option<&Standing>, run: &Run) -> Standing {
    let mut troubles = before.map(|it| it.troubles.clone()).unwrap_or_default();
    troubles.retain(|old| !run.settles(old));
    for mut new in run.troubles() {
        if troubles.len() >= TROUBLES && troubles.iter().all(|old| old.scope != new.scope) {
            new.scope = WHOLE.into();
        }
        let weight = |it: &Trouble| (it.failed, !it.in_test);
        if !troubles.iter().any(|old| old.scope == new.scope && weight(old) > weight(&new)) {
            troubles.retain(|old| old.scope != new.scope);
            troubles.push(new);
        }
    }
    let mark = troubles.iter().map(|it| if it.failed { 3 } else { 2 }).max().unwrap_or(1);
    let hours = before.map_or(0, |before| hours_at(before, run.time));
    Standing { jid: run.jid.0, time: run.time, troubles, hours: hours & !3 | mark.max(hours & 3) }
}

/// Its hours, counted from another time. A run that a device reports late may be the older one; the
/// hours after that are then forgotten.
fn hours_at(standing: &Standing, time: i64) -> u64 {
    let later = time.div_euclid(3600) - standing.time.div_euclid(3600);
    let bits = 2 * later.unsigned_abs().min(32) as u32;
    if later < 0 { standing.hours.unbounded_shr(bits) } else { standing.hours.unbounded_shl(bits) }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Such as `test all app=changes db=ok`, or `files broken` for a run that did not compile.
    fn run(text: &str) -> Run {
        let has = |word| text.split(' ').any(|it| it == word);
        let findings = |(file, what): (&str, &str)| {
            let step = |wanted| (what == wanted).then(|| file.to_owned());
            (file.to_owned(), Findings { failed: step("fails"), changed: step("changes") })
        };
        Run {
            jid: Jid(1),
            time: 0,
            is_test: has("test"),
            scope: [("all", Scope::Highstate), ("files", Scope::Files)]
                .into_iter()
                .find_map(|(word, scope)| has(word).then_some(scope))
                .unwrap_or(Scope::Steps),
            files: text.split(' ').filter_map(|word| word.split_once('=')).map(findings).collect(),
            failure: has("broken").then(|| "broken".into()),
        }
    }

    fn standing(runs: &str) -> Standing {
        runs.split(", ").fold(Standing::default(), |before, text| after(Some(&before), &run(text)))
    }

    #[test]
    fn a_run_speaks_only_for_what_it_ran() {
        for (runs, failed) in [
            ("all app=changes", None),
            ("test all app=changes", Some(false)),
            ("test all app=changes, files app=changes", None),
            ("test all app=changes, files db=ok", Some(false)),
            ("test all app=changes, test files app=ok", None),
            ("test all app=changes, steps app=ok", Some(false)),
            ("all app=fails, files db=ok", Some(true)),
            ("all app=fails, files app=ok", None),
            ("all app=fails, all db=ok", None),
            ("all app=fails, test all app=changes", Some(true)),
            ("all app=fails, test all app=ok", None),
            ("all app=fails db=fails, all app=fails, files app=ok", Some(true)),
            ("test all app=fails, test all app=changes", Some(false)),
            ("all broken, files app=ok", Some(true)),
            ("all broken app=changes, test all app=ok", Some(true)),
            ("all broken, all app=ok", None),
            ("test all broken, test all app=ok", None),
            ("files broken, files app=ok", None),
            ("test all app=changes, files broken app=changes, steps =ok", Some(false)),
        ] {
            assert_eq!(standing(runs).troubles.iter().map(|it| it.failed).max(), failed, "{runs}");
        }
    }

    #[test]
    fn each_recent_hour_keeps_the_worst_that_a_run_left() {
        use crate::fleet::Condition::{self, *};
        let runs = [
            (100, "all a=fails"),
            (100, "all a=ok"),
            (102, "test all a=changes"),
            (103, "all a=ok"),
        ];
        let at = |hour: i64, text| Run { time: hour * 3600 + 5, ..run(text) };
        let last = runs
            .into_iter()
            .fold(Standing::default(), |it, (hour, text)| after(Some(&it), &at(hour, text)));
        let last = Standing::unpack(&last.pack()).unwrap();
        let hours = Vec::from_iter((99..105).map(|hour| Condition::in_hour(&last, hour)));
        assert_eq!(hours, [None, Some(Failed), None, Some(Drifted), Some(InSync), None]);
        let later = after(Some(&last), &at(132, "all a=ok"));
        assert_eq!(
            [100, 102, i64::MIN].map(|hour| Condition::in_hour(&later, hour)),
            [None, Some(Drifted), None]
        );
    }

    #[test]
    fn troubles_past_the_limit_are_not_lost() {
        let all = |what: &str, count| {
            Vec::from_iter((0..count).map(|number| format!("f{number:03}={what}"))).join(" ")
        };
        let failed = format!("all {}", all("fails", 100));
        assert_eq!(standing(&failed).troubles.len(), TROUBLES + 1);
        assert_eq!(standing(&format!("{failed}, files {}", all("ok", 99))).troubles.len(), 1);
    }
}
