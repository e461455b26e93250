//! Tells a chain of reactions that feeds itself from one that ends.

use std::collections::BTreeMap;

use crate::events::Cause;
use crate::limits::{CHAIN_REPEATS, CHAIN_ROUNDS, WATCHED_CHAINS};

/// For one rule: how often it has reacted deep in each chain, by the chain's root.
#[derive(Default)]
pub(super) struct Loops(BTreeMap<u64, usize>);

impl Loops {
    /// Counts a reaction whose cause ends in this rule, and says why it must not run, if so.
    pub fn check(&mut self, cause: &Cause) -> Result<(), String> {
        let Some((rule, earlier)) = cause.rules.split_last() else { return Ok(()) };
        let rounds = earlier.iter().filter(|earlier| *earlier == rule).count();
        // One event may well start a job on a whole fleet whose returns come back to the same rule.
        if rounds < 2 {
            return Ok(());
        }
        if self.0.len() >= WATCHED_CHAINS && !self.0.contains_key(&cause.root) {
            self.0.pop_first();
        }
        let repeats = self.0.entry(cause.root).or_default();
        *repeats += 1;
        if rounds < CHAIN_ROUNDS && *repeats <= CHAIN_REPEATS {
            return Ok(());
        }
        let last_round = earlier.iter().rposition(|earlier| earlier == rule).unwrap_or_default();
        Err(format!(
            "the rule '{rule}' feeds itself, and is stopped after {rounds} rounds: {}",
            cause.rules[last_round..].join(", then ")
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chain(root: u64, rules: &[&str], rounds: usize) -> Cause {
        Cause { root, rules: rules.repeat(rounds).into_iter().map(Into::into).collect() }
    }

    #[test]
    fn a_long_chain_is_stopped_and_its_rules_are_named() {
        let mut loops = Loops::default();
        assert_eq!(loops.check(&chain(1, &["a", "b"], CHAIN_ROUNDS)), Ok(()));
        let reason = loops.check(&chain(1, &["a", "b"], CHAIN_ROUNDS + 1)).unwrap_err();
        assert!(reason.ends_with("b, then a, then b"), "{reason}");
    }

    #[test]
    fn a_chain_that_fans_out_is_stopped_and_others_are_not() {
        let mut loops = Loops::default();
        assert!((0..CHAIN_REPEATS).all(|_| loops.check(&chain(1, &["a"], 3)).is_ok()));
        assert!(loops.check(&chain(1, &["a"], 3)).is_err());
        assert!(loops.check(&chain(1, &["a"], 2)).is_ok());
        assert!((2..5000).all(|root| loops.check(&chain(root, &["a"], 3)).is_ok()));
        assert_eq!(loops.0.len(), WATCHED_CHAINS);
    }
}
