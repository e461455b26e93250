//! The reactor: turns events into jobs and calls of runners.
//!
//! A rule is one glob of tags with one file. Each has a task, a cursor in the log and a render
//! worker of its own, so a slow or broken one holds up no other, and its backlog is the log itself.
//! The cursor moves in the transaction that records the reactions and creates their jobs.

mod job;
mod loops;
mod open;
mod progress;
mod rule;
mod runner;

use std::rc::Rc;

use pinch_config::Config;
use pinch_value::Value;

pub use self::open::unpack_event;
pub use self::rule::{Rule, render, worker};
use crate::daemon::Master;
use crate::limits::RULES;
use crate::store::{self, Database, RuleKey};

/// The rules that the `reactor` key has. One that is given twice counts once.
pub fn configured(config: &Config) -> Result<Vec<RuleKey>, String> {
    let mut rules = Vec::new();
    for entry in config.reactor() {
        let shape =
            || format!("reactor: each item is a tag with a list of files, not {}", entry.repr());
        for (tag, files) in entry.as_map().ok_or_else(shape)? {
            for file in files.as_list().unwrap_or(std::slice::from_ref(files)) {
                let is_file = |file: &&str| file.starts_with('/') || file.starts_with("salt://");
                let file = Value::as_str(file).filter(is_file).ok_or_else(|| {
                    format!(
                        "reactor: {} for {tag} is not an absolute path or a salt:// URL",
                        file.repr()
                    )
                })?;
                let rule = RuleKey { tag: tag.to_string(), file: file.into() };
                if !rules.contains(&rule) {
                    rules.push(rule);
                }
                if rules.len() > RULES {
                    return Err(format!("reactor: there may be {RULES} pairs of a tag and a file"));
                }
            }
        }
    }
    Ok(rules)
}

/// Gives new rules their cursors, before the master can log anything.
pub fn load(
    database: &Database,
    config: &Config,
    keys: Vec<RuleKey>,
) -> store::Result<Vec<Rc<Rule>>> {
    database.transaction(|database| database.set_rules(&keys))?;
    let load = |key| {
        let cursor = database.rule_counts(&key)?.cursor;
        Ok(Rc::new(Rule::new(config, key, cursor)))
    };
    keys.into_iter().map(load).collect()
}

pub fn start(master: &Rc<Master>) {
    for rule in &master.rules {
        master.spawn(rule.clone().run(master.clone()));
    }
}
