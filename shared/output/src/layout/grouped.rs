//! `--out=grouped`: each distinct answer once, under the devices that gave it.
//!
//! A state run is taken apart, so a step that differs on one device does not set all of its run
//! apart from the others.

use std::collections::HashMap;
use std::io::{self, Write};

use pinch_value::{Map, Value};

use super::Layout;
use crate::highstate::{Step, steps};
use crate::limits::{COLLECTED_BYTES, GROUPED_BYTES};
use crate::nested::Nested;
use crate::{Color, Options, harmless};

/// Where a list of devices wraps.
const COLUMNS: usize = 100;

/// In the order that they are printed, so that what went wrong is last on the screen.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Kind {
    Answer,
    Change,
    Failure,
}

#[derive(Default)]
pub struct Grouped {
    /// By the text that is printed for them: their step's place in its run, and the devices.
    groups: HashMap<(Kind, Vec<u8>), (i64, Vec<String>)>,
    bytes: usize,
}

impl Grouped {
    fn add(&mut self, id: &str, kind: Kind, place: i64, text: Vec<u8>) {
        let length = text.len();
        let (first, ids) = self.groups.entry((kind, text)).or_insert((place, Vec::new()));
        self.bytes += size_of::<String>() + id.len() + if ids.is_empty() { length } else { 0 };
        *first = place.min(*first);
        if ids.last().is_none_or(|last| last != id) {
            ids.push(id.into());
        }
    }

    fn add_return(
        &mut self,
        options: &Options,
        id: &str,
        mut value: Value,
        failed: bool,
    ) -> io::Result<()> {
        let mut text = Vec::new();
        if steps(&value).is_none_or(|steps| steps.is_empty()) {
            Nested::new(options.palette, failed, 4).print(&mut text, value)?;
            self.add(id, if failed { Kind::Failure } else { Kind::Answer }, 0, text);
            return Ok(());
        }
        value.as_map_mut().into_iter().for_each(forget_chance);
        let (steps, mut has_failure) = (steps(&value).unwrap_or_default(), false);
        let is_notable = |step: &&Step<'_>| step.changed || step.result != Some(true);
        for step in steps.iter().filter(is_notable) {
            step.print(&mut text, options)?;
            let kind = if step.result == Some(false) { Kind::Failure } else { Kind::Change };
            has_failure |= kind == Kind::Failure;
            if !text.is_empty() {
                self.add(id, kind, step.run_number(), std::mem::take(&mut text));
            }
        }
        if failed && !has_failure {
            self.add(id, Kind::Failure, i64::MAX, b"    Failed, though no state did\n".into());
        } else if !steps.iter().any(|step| is_notable(&step)) {
            self.add(id, Kind::Answer, 0, b"    No changes\n".into());
        }
        Ok(())
    }
}

/// Takes out what differs between two runs that did the same.
fn forget_chance(run: &mut Map) {
    for step in run.iter_mut().filter_map(|(_, step)| step.as_map_mut()) {
        step.remove("start_time");
        let changes = step.get_mut("changes").and_then(Value::as_map_mut);
        if let Some(changes) = changes.filter(|changes| changes.contains("retcode")) {
            changes.remove("pid");
        }
    }
}

impl Layout for Grouped {
    fn room(&self) -> (usize, bool) {
        (16 * COLLECTED_BYTES, true)
    }

    fn take(
        &mut self,
        out: &mut dyn Write,
        options: &Options,
        id: Option<String>,
        value: Value,
        failed: bool,
    ) -> io::Result<()> {
        match (id, value) {
            (Some(id), value) => self.add_return(options, &id, value, failed)?,
            // Such as that of `jobs.lookup_jid`.
            (None, Value::Map(by_id)) => {
                for (id, value) in by_id {
                    self.add_return(options, &id.to_string(), value, false)?;
                }
            }
            (None, other) => Nested::new(options.palette, failed, 0).print(out, other)?,
        }
        if self.bytes > GROUPED_BYTES { self.finish(out, options) } else { Ok(()) }
    }

    fn finish(&mut self, out: &mut dyn Write, options: &Options) -> io::Result<()> {
        let mut groups = Vec::new();
        for ((kind, text), (place, mut ids)) in std::mem::take(self).groups {
            ids.sort_unstable();
            groups.push((kind, place, std::cmp::Reverse(ids.len()), ids, text));
        }
        groups.sort_unstable();
        for (index, (kind, _, _, ids, text)) in groups.iter().enumerate() {
            let color = if *kind == Kind::Failure { Color::Red } else { Color::Cyan };
            let gap = if index > 0 { "\n" } else { "" };
            writeln!(out, "{gap}{}", options.palette.paint(color, &heading(ids)))?;
            out.write_all(text)?;
        }
        Ok(())
    }
}

fn heading(ids: &[String]) -> String {
    let mut text = format!("{} device{}:", ids.len(), if ids.len() == 1 { "" } else { "s" });
    let mut column = text.len();
    for (index, id) in ids.iter().enumerate() {
        if index > 0 && column + id.len() + 2 > COLUMNS {
            text += ",\n ";
            column = 1;
        } else if index > 0 {
            text += ",";
        }
        text += " ";
        text += &harmless(id);
        column += id.len() + 2;
    }
    text
}
