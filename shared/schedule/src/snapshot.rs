//! What outlasts a restart, as JSON: the seed of the splays, and a record for each calendar job.

use std::collections::BTreeMap;

use pinch_value::{Map, Value, json, map};

use crate::calendar;
use crate::limits::JOBS;

const VERSION: i64 = 1;
/// A key that covers all the others. Older daemons neither write nor read it.
const CHECKSUM: &str = "checksum";

#[derive(Clone, Copy)]
pub(crate) struct Record {
    /// The record applies only while the job's timing is the same.
    pub(crate) timing_id: u32,
    pub(crate) mark: i64,
    pub(crate) missed: u64,
}

pub(crate) fn encode<'a>(seed: u64, records: impl Iterator<Item = (&'a str, Record)>) -> String {
    let entry = |(name, Record { timing_id, mark, missed })| {
        (name, map! { "timing" => timing_id, "mark" => mark, "missed" => missed })
    };
    let jobs: Map = records.take(JOBS).map(entry).collect();
    let mut snapshot = map! { "version" => VERSION, "seed" => seed.cast_signed(), "jobs" => jobs };
    snapshot.insert(CHECKSUM, checksum(&snapshot));
    json::to_string(&snapshot.into(), &json::Style::default())
}

fn checksum(snapshot: &Map) -> Value {
    let mut rest = snapshot.clone();
    rest.remove(CHECKSUM);
    crc32fast::hash(json::to_string(&rest.into(), &json::Style::default()).as_bytes()).into()
}

pub(crate) fn decode(text: &str) -> Result<(u64, BTreeMap<String, Record>), String> {
    let snapshot = json::parse(text).unwrap_or_default();
    let contents = match snapshot.get("version").and_then(Value::as_int) {
        Some(VERSION) => contents(&snapshot),
        Some(other) => {
            return Err(format!("the schedule's saved state has version {other}, not {VERSION}"));
        }
        None => None,
    };
    contents.ok_or_else(|| "the schedule's saved state is damaged".into())
}

fn contents(snapshot: &Value) -> Option<(u64, BTreeMap<String, Record>)> {
    let whole = snapshot.as_map()?;
    if whole.get(CHECKSUM).is_some_and(|sum| *sum != checksum(whole)) {
        return None;
    }
    let mut records = BTreeMap::new();
    for (name, record) in snapshot.get("jobs")?.as_map()?.iter().take(JOBS) {
        let field = |key| record.get(key)?.as_int();
        let record = Record {
            timing_id: field("timing")?.try_into().ok()?,
            mark: calendar::instant(field("mark")?)?.as_second(),
            missed: field("missed")?.try_into().ok()?,
        };
        records.insert(name.to_string(), record);
    }
    Some((snapshot.get("seed")?.as_int()?.cast_unsigned(), records))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_changed_digit_is_noticed() {
        let record = Record { timing_id: 7, mark: 1_800_000_000, missed: 2 };
        let text = encode(5, [("nightly", record)].into_iter());
        assert_eq!(decode(&text).unwrap().1["nightly"].mark, record.mark);
        assert!(decode(&text.replace("1800000000", "1900000000")).is_err());
    }
}
