//! What an agent and its jobs ask of the disk, as strace sees it.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use crate::Fleet;

const SYNCS: [&str; 5] = ["fsync", "fdatasync", "syncfs", "sync", "sync_file_range"];
const WRITES: [&str; 5] = ["write", "writev", "pwrite64", "copy_file_range", "sendfile"];
const NAMINGS: [&str; 1] = ["linkat"];

#[derive(Debug, Default)]
pub struct DiskUse {
    pub syncs: usize,
    /// To files in the fleet's folder.
    pub bytes_written: u64,
    /// Files that were given their first name before their contents had been synced.
    pub named_early: usize,
}

pub fn has_strace() -> bool {
    let works = Command::new("strace").args(["-o", "/dev/null", "true"]).status();
    crate::can(works.is_ok_and(|status| status.success()), "strace")
}

impl Fleet {
    /// Starts a new agent under strace, and waits until it is up.
    pub fn add_traced_agent(&mut self, node: &str) {
        self.configure_agent(node, crate::json!({}));
        let agent = self.command("pinch-agent", node, &[]);
        let calls = format!("trace={}", [&SYNCS[..], &WRITES, &NAMINGS].concat().join(","));
        // A file for each thread, so that no line is cut by another's.
        let mut command = Command::new("strace");
        command.args(["-ffqy", "-s0", "--seccomp-bpf", "-e", &calls, "-o"]);
        command.arg(self.write("traces/of", "")).arg(agent.get_program()).args(agent.get_args());
        self.start_agent_as(node, command);
        self.wait_up(node);
    }

    /// What the traced agent has asked of the disk during `work`.
    pub fn disk_use(&self, work: impl FnOnce()) -> DiskUse {
        let before = self.disk_use_so_far();
        work();
        let after = self.disk_use_so_far();
        DiskUse {
            syncs: after.syncs - before.syncs,
            bytes_written: after.bytes_written - before.bytes_written,
            named_early: after.named_early - before.named_early,
        }
    }

    fn disk_use_so_far(&self) -> DiskUse {
        let (mut used, root) = (DiskUse::default(), self.root().canonicalize().unwrap());
        for trace in fs::read_dir(self.path("traces")).unwrap() {
            let (text, mut unsynced) =
                (fs::read_to_string(trace.unwrap().path()).unwrap(), BTreeSet::new());
            for (call, rest) in text.lines().filter_map(|line| line.split_once('(')) {
                let args: Vec<&str> = rest.split(", ").collect();
                let file = args.get(if call == "copy_file_range" { 2 } else { 0 });
                let (descriptor, path) = file.and_then(|it| it.split_once('<')).unwrap_or_default();
                if SYNCS.contains(&call) {
                    used.syncs += 1;
                    unsynced.retain(|it| call != "syncfs" && *it != descriptor);
                } else if WRITES.contains(&call) && path.starts_with(root.to_str().unwrap()) {
                    let count = rest.rsplit_once(" = ").and_then(|(_, it)| it.parse().ok());
                    used.bytes_written += count.unwrap_or(0);
                    unsynced.insert(descriptor);
                } else if let Some((_, named)) = args.get(1).and_then(|it| it.split_once("/fd/")) {
                    used.named_early += usize::from(unsynced.contains(named.trim_end_matches('"')));
                }
            }
        }
        used
    }
}
