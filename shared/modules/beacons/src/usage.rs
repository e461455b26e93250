//! `diskusage` and `memusage`: an event while use is at or above a percentage.

use std::collections::HashSet;
use std::time::Duration;

use pinch_pattern::Regex;
use pinch_runtime::{Args, Cx, Error, Result, args, fail};
use pinch_value::{Value, map};

use crate::settings::{self, Settings};
use crate::source::{Findings, Source};

struct Disks {
    limits: Vec<Limit>,
    on_change_only: bool,
    /// The limits, by their place, that each mount point was over at the last reading.
    over: HashSet<(usize, String)>,
}

struct Limit {
    /// A mount point, or a regular expression for the whole of one.
    mount: String,
    pattern: Regex,
    percent: f64,
}

impl Limit {
    fn covers(&self, mount: &str) -> bool {
        mount == self.mount || self.pattern.fullmatch(mount).is_ok_and(|found| found.is_some())
    }
}

pub(crate) fn build_disks(settings: &mut Settings) -> Result<Box<dyn Source>> {
    let on_change_only = settings.flag("onchangeonly", false)?;
    let mut limits = Vec::new();
    for (mount, percent) in settings.rest(|mount, _| !mount.starts_with(char::is_alphabetic))? {
        let mount = mount.to_string();
        let at_mount = |error: Error| settings::under(&mount, &error);
        let pattern = Regex::new(&mount).map_err(Error::invalid).map_err(at_mount)?;
        let percent = settings::percent(&percent).map_err(at_mount)?;
        limits.push(Limit { mount, pattern, percent });
    }
    if limits.is_empty() {
        return Err(Error::invalid("needs a mount point and a percentage, as in `/: 90%`"));
    }
    Ok(Box::new(Disks { limits, on_change_only, over: HashSet::new() }))
}

impl Source for Disks {
    fn read(&mut self, cx: &Cx, _: Duration, found: &mut Findings) -> Result<()> {
        let disks = cx.call("disk.usage", args!["a"])?.into_map().unwrap_or_default();
        let was_over = std::mem::take(&mut self.over);
        for (mount, sizes) in &disks {
            let size = |key| settings::number(sizes.get(key)?).ok();
            let Some((used, free)) = size("used").zip(size("available")) else { continue };
            let (mount, percent) = (mount.to_string(), share(used, used + free));
            for (index, limit) in self.limits.iter().enumerate() {
                if percent >= limit.percent && limit.covers(&mount) {
                    let key = (index, mount.clone());
                    if !(self.on_change_only && was_over.contains(&key)) {
                        found.add("", map! { "diskusage" => percent, "mount" => &mount });
                    }
                    self.over.insert(key);
                }
            }
        }
        let mounts = || disks.keys().filter_map(Value::as_str);
        match self.limits.iter().find(|limit| !mounts().any(|mount| limit.covers(mount))) {
            Some(limit) => fail!("nothing is mounted at {}", limit.mount),
            None => Ok(()),
        }
    }
}

struct Memory {
    percent: f64,
    on_change_only: bool,
    over: bool,
}

pub(crate) fn build_memory(settings: &mut Settings) -> Result<Box<dyn Source>> {
    Ok(Box::new(Memory {
        percent: settings.require("percent", settings::percent)?,
        on_change_only: settings.flag("onchangeonly", false)?,
        over: false,
    }))
}

impl Source for Memory {
    fn read(&mut self, cx: &Cx, _: Duration, found: &mut Findings) -> Result<()> {
        let memory = cx.call("status.meminfo", Args::default())?;
        let size = |key| settings::number(memory.get(key)?.get("value")?).ok();
        let Some((total, free)) = size("MemTotal").zip(size("MemAvailable")) else {
            fail!("status.meminfo gave no MemTotal or no MemAvailable");
        };
        let percent = share(total - free, total);
        let was_over = std::mem::replace(&mut self.over, percent >= self.percent);
        if self.over && !(self.on_change_only && was_over) {
            found.add("", map! { "memusage" => percent });
        }
        Ok(())
    }
}

/// A percentage to one decimal place.
fn share(part: f64, whole: f64) -> f64 {
    if whole > 0.0 { (part / whole * 1000.0).round() / 10.0 } else { 0.0 }
}
