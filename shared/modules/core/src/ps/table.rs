//! The processes that `/proc` lists.

use std::fs;

use pinch_runtime::{Doing, Result};
use pinch_value::{Map, Value, map};

use crate::kernel::{field, read};

/// The kernel reports processor time in hundredths of a second, whatever its own tick.
pub const TICKS_PER_SECOND: f64 = 100.0;

/// The kernel cuts a process's name to this length.
const NAME_BYTES: usize = 15;

pub struct Process {
    pub pid: u32,
    /// Empty for a kernel thread or a zombie.
    pub arguments: Vec<String>,
    short_name: String,
    /// The fields of `stat` that follow the name, the first of which is number 3.
    stat: Vec<String>,
}

/// Those that end while the list is made are left out.
pub fn all() -> Result<Vec<Process>> {
    let entries = fs::read_dir("/proc").doing("read", "/proc")?.flatten();
    Ok(entries.filter_map(|it| Process::find(it.file_name().to_str()?.parse().ok()?)).collect())
}

impl Process {
    pub fn find(pid: u32) -> Option<Self> {
        let stat = read(&format!("/proc/{pid}/stat")).ok()?;
        // A name may hold brackets and spaces of its own.
        let (short_name, rest) = stat.split_once('(')?.1.rsplit_once(") ")?;
        let line = read(&format!("/proc/{pid}/cmdline")).ok()?;
        Some(Self {
            pid,
            arguments: line.trim_end_matches('\0').split_terminator('\0').map(Into::into).collect(),
            short_name: short_name.into(),
            stat: rest.split_whitespace().map(Into::into).collect(),
        })
    }

    /// A field of `stat`, by its number in proc(5).
    fn number(&self, field: usize) -> u64 {
        self.stat.get(field - 3).and_then(|it| it.parse().ok()).unwrap_or(0)
    }

    fn seconds(&self, field: usize) -> f64 {
        self.number(field) as f64 / TICKS_PER_SECOND
    }

    pub fn parent(&self) -> u32 {
        self.number(4) as u32
    }

    pub fn ticks(&self) -> u64 {
        self.number(14) + self.number(15)
    }

    pub fn name(&self) -> &str {
        let program = self.arguments.first().and_then(|path| path.rsplit('/').next());
        let is_cut =
            |it: &&str| self.short_name.len() == NAME_BYTES && it.starts_with(&self.short_name);
        program.filter(is_cut).unwrap_or(&self.short_name)
    }

    /// As `ps` shows it.
    pub fn command(&self) -> String {
        if self.arguments.is_empty() {
            format!("[{}]", self.name())
        } else {
            self.arguments.join(" ")
        }
    }

    pub fn status(&self) -> &'static str {
        match self.stat.first().map_or("", String::as_str) {
            "R" => "running",
            "S" => "sleeping",
            "D" => "disk-sleep",
            "T" => "stopped",
            "t" => "tracing-stop",
            "Z" => "zombie",
            "I" => "idle",
            "P" => "parked",
            _ => "dead",
        }
    }

    /// Whether it has not ended, and no other process has got its pid.
    pub fn is_alive(&self) -> bool {
        let is_same = |now: Self| now.number(22) == self.number(22) && now.status() != "zombie";
        Self::find(self.pid).is_some_and(is_same)
    }

    /// Its real user's name, or the number if that has none.
    pub fn user(&self) -> String {
        let status = read(&format!("/proc/{}/status", self.pid)).unwrap_or_default();
        let uid = field(&status, "Uid").and_then(|it| it.split('\t').next()).unwrap_or_default();
        let user = uid.parse().ok().and_then(|uid| pinch_os::accounts::user_by_id(uid).ok()?);
        user.map_or(uid.into(), |user| user.name)
    }

    /// By the names of Python's `psutil`.
    pub fn describe(&self) -> Result<Map> {
        let link = |name| fs::read_link(format!("/proc/{}/{name}", self.pid)).ok();
        let page = rustix::param::page_size() as u64;
        let pages = read(&format!("/proc/{}/statm", self.pid)).unwrap_or_default();
        let bytes = pages.split_whitespace().map(|it| it.parse().unwrap_or(0) * page);
        let sizes = ["vms", "rss", "shared", "text", "lib", "data", "dirty"].into_iter().zip(bytes);
        let times = ["user", "system", "children_user", "children_system"].into_iter().zip(14..);
        Ok(map! {
            "pid" => self.pid,
            "ppid" => self.parent(),
            "name" => self.name(),
            "cmdline" => self.arguments.iter().collect::<Value>(),
            "exe" => link("exe").as_deref(),
            "cwd" => link("cwd").as_deref(),
            "status" => self.status(),
            "username" => self.user(),
            "num_threads" => self.number(20),
            "create_time" => super::system::booted()? as f64 + self.seconds(22),
            "cpu_times" => times.map(|(name, field)| (name, self.seconds(field))).collect::<Map>(),
            "memory_info" => sizes.collect::<Map>(),
        })
    }
}
