//! The reactor: turns events into jobs and calls of runners.
//!
//! A rule is one glob of tags with one file. Each has a task and a cursor in the log, and a slow
//! render gets a worker of its own. So a slow or broken rule holds up no other, and its backlog is
//! the log itself.
//! The cursor moves in the transaction that records the reactions and creates their jobs.

mod call;
mod job;
mod loops;
mod open;
mod progress;
mod render;
mod rule;
mod runners;
mod standing;

use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use pinch_config::Config;
use pinch_render::reactor::Reaction;
use pinch_value::Value;

pub use self::progress::{PROGRESS_FOLDER, progress_memos};
pub use self::render::{Renderer, Workers};
pub use self::rule::Rule;
pub use self::runners::RUNNERS;
use crate::agents::Parts;
use crate::events::{Event, Events};
use crate::fleet::Fleet;
use crate::jobs::Dispatch;
use crate::limits::RULES;
use crate::operations::{Operations, Principal};
use crate::runtime::Runtime;
use crate::store::{self, Reads, RuleKey, Store};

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

/// The rules, each at the cursor that the store has for it.
pub fn load(
    saved: &dyn Reads,
    keys: Vec<RuleKey>,
    progress: Option<&Path>,
) -> store::Result<Vec<Rc<Rule>>> {
    let load = |key: RuleKey| {
        let cursor = saved.rule_counts(key.clone())?.cursor;
        Ok(Rc::new(Rule::new(key, cursor, progress)))
    };
    keys.into_iter().map(load).collect()
}

pub struct Reactor {
    runtime: Runtime,
    config: Config,
    store: Store,
    fleet: Rc<Fleet>,
    jobs: Rc<Dispatch>,
    events: Rc<Events>,
    operations: Rc<Operations>,
    renderer: Box<dyn Renderer>,
    rules: Vec<Rc<Rule>>,
    began: Duration,
}

impl Reactor {
    pub fn start(
        parts: Parts,
        operations: &Rc<Operations>,
        renderer: Box<dyn Renderer>,
        rules: Vec<Rc<Rule>>,
    ) -> Rc<Self> {
        let Parts { runtime, config, store, fleet, jobs, events, .. } = parts;
        let (began, operations) = (runtime.now(), operations.clone());
        let reactor = Rc::new(Self {
            runtime,
            config,
            store,
            fleet,
            jobs,
            events,
            operations,
            renderer,
            rules,
            began,
        });
        reactor.operations.offer(&reactor, RUNNERS);
        for rule in &reactor.rules {
            reactor.runtime.spawn(rule.clone().run(reactor.clone()));
        }
        reactor
    }

    /// Whether every rule has read the whole log, and every reaction has ended.
    pub fn is_idle(&self) -> bool {
        self.rules
            .iter()
            .all(|rule| rule.position.get() >= self.store.last_event() && rule.running() == 0)
    }

    /// What a template itself calls is done as `principal`.
    async fn render(
        &self,
        file: &str,
        events: &[Event],
        principal: &Principal,
    ) -> Result<Vec<Vec<Reaction>>, String> {
        self.fleet.pillars().sources().ready().await;
        let credential = self.operations.credential(principal);
        self.renderer.render(file, events, credential).await
    }

    /// Waits until every write made so far is durable.
    async fn settled(&self) {
        let _ = self.store.write([]).durable().await;
    }
}
