//! The return of a state run, written one result at a time.

use std::time::Instant;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use pinch_runtime::{Output, Report, Result};
use pinch_sls::compile::Chunk;
use pinch_value::{Map, Token, Value, map};

const HIDDEN: &str = "**********";

pub(crate) struct Results<'a> {
    out: &'a mut dyn Output,
    count: usize,
    zone: TimeZone,
    /// Only in a run that may pause, which must write them again when it goes on.
    kept: Option<Map>,
}

/// When a state began: by the wall clock to show, and by the steady one to measure.
#[derive(Clone, Copy)]
pub(crate) struct Started(Timestamp, Instant);

/// Reads the one file where it can: jiff's own search walks the whole zone database.
fn local_zone() -> TimeZone {
    if std::env::var_os("TZ").is_some() {
        return TimeZone::system();
    }
    let rules = std::fs::read("/etc/localtime").unwrap_or_default();
    TimeZone::tzif("localtime", &rules).unwrap_or(TimeZone::UTC)
}

impl<'a> Results<'a> {
    pub fn begin(out: &'a mut dyn Output, keep: bool) -> Result<Self> {
        out.set_outputter("highstate");
        out.token(Token::Map)?;
        Ok(Self { out, count: 0, zone: local_zone(), kept: keep.then(Map::new) })
    }

    pub fn now(&self) -> Started {
        Started(pinch_os::clock::now(), Instant::now())
    }

    pub fn are_kept(&self) -> bool {
        self.kept.is_some()
    }

    pub fn take_kept(&mut self) -> Map {
        self.kept.take().unwrap_or_default()
    }

    /// The next result, in Salt's shape.
    pub fn describe(&self, chunk: &Chunk, mut report: Report, started: Started) -> Map {
        if chunk.low.get("no_log").is_some_and(Value::truthy) {
            report.comment = HIDDEN.into();
            report.changes.iter_mut().for_each(|(_, change)| *change = HIDDEN.into());
        }
        let time = self.zone.to_datetime(started.0).time();
        let (hour, minute, second) = (time.hour(), time.minute(), time.second());
        let micros = time.subsec_nanosecond() / 1000;
        let mut result = map! {
            "name" => &chunk.name,
            "changes" => report.changes,
            "result" => report.result,
            "comment" => report.comment,
        };
        result.extend(report.extra);
        result.insert("__sls__", chunk.sls());
        result.insert("__run_num__", self.count);
        result.insert("start_time", format!("{hour:02}:{minute:02}:{second:02}.{micros:06}"));
        result.insert("duration", started.1.elapsed().as_micros() as f64 / 1000.0);
        result.insert("__id__", &chunk.id);
        result
    }

    pub fn write(&mut self, tag: &str, result: Map) -> Result<()> {
        if let Some(kept) = &mut self.kept {
            kept.insert(tag, result.clone());
        }
        self.count += 1;
        self.out.text(tag)?;
        self.out.value(result.into())?;
        Ok(self.out.show_progress()?)
    }

    pub fn end(self, retcode: i32) -> Result<()> {
        self.out.set_retcode(retcode);
        Ok(self.out.token(Token::End)?)
    }
}
