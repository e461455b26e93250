//! `status`: an event at every reading, with chosen parts of what `status.*` functions return.

use std::time::Duration;

use pinch_runtime::{Args, Cx, Result, fail};
use pinch_value::{Map, Value, map};

use crate::settings::{Settings, items};
use crate::source::{Findings, Source};

const USUAL: [&str; 5] = ["loadavg", "cpustats", "meminfo", "vmstats", "time"];

/// Functions, each with the keys wanted of it, or `all`.
struct Status(Map);

pub(crate) fn build(settings: &mut Settings) -> Result<Box<dyn Source>> {
    let wanted = settings
        .rest(|_, keys| !matches!(keys, Value::Int(_) | Value::Float(_) | Value::Bool(_)))?;
    let wanted = Some(wanted).filter(|wanted| !wanted.is_empty());
    Ok(Box::new(Status(
        wanted.unwrap_or_else(|| USUAL.into_iter().map(|name| (name, "all")).collect()),
    )))
}

impl Source for Status {
    fn read(&mut self, cx: &Cx, _: Duration, found: &mut Findings) -> Result<()> {
        let (mut data, mut outcome) = (Map::new(), Ok(()));
        for (name, keys) in &self.0 {
            let part = pick(cx, &format!("status.{name}"), items(keys)).unwrap_or_else(|error| {
                outcome = Err(error);
                Map::new().into()
            });
            data.insert(name, part);
        }
        let time = pinch_os::clock::now().strftime("%Y-%m-%dT%H:%M:%S%.6f").to_string();
        found.add(&time, map! { "data" => data });
        outcome
    }
}

fn pick(cx: &Cx, function: &str, keys: &[Value]) -> Result<Value> {
    let whole = cx.call(function, Args::default())?;
    if keys.iter().any(|key| key.is_null() || key.as_str() == Some("all")) {
        return Ok(whole);
    }
    let mut picked = Map::new();
    for key in keys {
        let name = key.to_string();
        let by_index = || whole.as_list()?.get(name.parse::<usize>().ok()?);
        let Some(part) = whole.get(&name).or_else(by_index) else {
            fail!("{function} returns no {}", key.repr());
        };
        picked.insert(key, part);
    }
    Ok(picked.into())
}
