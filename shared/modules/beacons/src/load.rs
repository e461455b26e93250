//! `load`: an event while a load average is outside its bounds.

use std::cmp::Ordering;
use std::time::Duration;

use pinch_runtime::{Args, Cx, Error, Result};
use pinch_value::{Map, Value};

use crate::settings::{self, Settings};
use crate::source::{Findings, Source};

/// Each average's name here, and in `status.loadavg`.
const AVERAGES: [(&str, &str); 3] = [("1m", "1-min"), ("5m", "5-min"), ("15m", "15-min")];

/// The lowest and highest value that is in order, for each average that is watched.
type Bounds = [Option<(f64, f64)>; 3];

struct Load {
    bounds: Bounds,
    on_change_only: bool,
    emit_at_startup: bool,
    /// Whether each average was below, within or above its bounds at the last reading.
    sides: Option<[Ordering; 3]>,
}

pub(crate) fn build(settings: &mut Settings) -> Result<Box<dyn Source>> {
    Ok(Box::new(Load {
        bounds: settings.require("averages", all_bounds)?,
        on_change_only: settings.flag("onchangeonly", false)?,
        emit_at_startup: settings.flag("emitatstartup", true)?,
        sides: None,
    }))
}

fn all_bounds(value: &Value) -> Result<Bounds> {
    let mut settings = Settings::new(value)?;
    let mut all = Bounds::default();
    for (slot, (name, _)) in all.iter_mut().zip(AVERAGES) {
        *slot = settings.take(name, bounds)?;
    }
    settings.finish()?;
    if all == Bounds::default() { Err(Error::invalid("needs 1m, 5m or 15m")) } else { Ok(all) }
}

fn bounds(value: &Value) -> Result<(f64, f64)> {
    let pair = match value.as_list() {
        Some([low, high]) => Some((settings::number(low)?, settings::number(high)?)),
        _ => None,
    };
    pair.filter(|(low, high)| low <= high)
        .ok_or_else(|| settings::must_be("[lowest, highest]", value))
}

impl Source for Load {
    fn read(&mut self, cx: &Cx, _: Duration, found: &mut Findings) -> Result<()> {
        let reading = cx.call("status.loadavg", Args::default())?;
        let (mut data, mut sides) = (Map::new(), [Ordering::Equal; 3]);
        for (index, (name, key)) in AVERAGES.into_iter().enumerate() {
            let load = settings::number(&reading.get(key).into())?;
            data.insert(name, load);
            if let Some((low, high)) = self.bounds[index] {
                sides[index] = load.total_cmp(&load.clamp(low, high));
            }
        }
        let known = match self.sides.replace(sides) {
            Some(before) if self.on_change_only => before,
            None if self.on_change_only && !self.emit_at_startup => sides,
            _ => [Ordering::Equal; 3],
        };
        if sides.into_iter().zip(known).any(|(side, known)| side.is_ne() && side != known) {
            found.add("", data);
        }
        Ok(())
    }
}
