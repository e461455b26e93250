//! A shell job that records where and when it runs.

use std::fs;
use std::path::PathBuf;

use crate::{Fleet, wait_for};

/// Logs its start and its end on each agent, and prints "done".
pub struct Work {
    pub command: String,
    stem: PathBuf,
}

impl Work {
    /// `middle` is shell, run between the two records. `$AGENT` is the agent's id.
    pub fn new(fleet: &Fleet, middle: &str) -> Self {
        let stem = fleet.scratch_path("work");
        let script = format!(
            "WORK={}\necho start $AGENT >> $WORK.log\n(\n{middle}\n)\ncode=$?\n\
             echo end $AGENT >> $WORK.log\necho done\nexit $code\n",
            stem.display()
        );
        fs::write(&stem, script).expect("the script is written");
        Self { command: format!("sh {}", stem.display()), stem }
    }

    /// One that waits for [`release`](Self::release), or until its fleet is gone.
    pub fn gated(fleet: &Fleet) -> Self {
        Self::new(fleet, "while [ -e $WORK ] && [ ! -e $WORK.go ]; do sleep 0.05; done")
    }

    pub fn release(&self) {
        fs::write(self.stem.with_added_extension("go"), "").expect("the gate opens");
    }

    fn log(&self) -> String {
        fs::read_to_string(self.stem.with_added_extension("log")).unwrap_or_default()
    }

    fn agents(&self, kind: &str) -> Vec<String> {
        let log = self.log();
        let mut agents: Vec<String> =
            log.lines().filter_map(|it| it.strip_prefix(kind)).map(Into::into).collect();
        agents.sort();
        agents
    }

    pub fn started(&self) -> Vec<String> {
        self.agents("start ")
    }

    pub fn ended(&self) -> Vec<String> {
        self.agents("end ")
    }

    #[track_caller]
    pub fn wait_started(&self, count: usize) -> Vec<String> {
        wait_for("the job to start", || Some(self.started()).filter(|it| it.len() >= count))
    }

    #[track_caller]
    pub fn wait_ended(&self, count: usize) -> Vec<String> {
        wait_for("the job to end", || Some(self.ended()).filter(|it| it.len() >= count))
    }

    pub fn most_at_once(&self) -> i32 {
        let step = |now: &mut i32, line: &str| {
            *now += if line.starts_with("start") { 1 } else { -1 };
            Some(*now)
        };
        self.log().lines().scan(0, step).max().unwrap_or_default()
    }
}
