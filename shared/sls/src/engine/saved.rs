//! A plan and a run as values, so that another process can go on with them.
//!
//! The format outlives a reboot and perhaps an upgrade: it has a version, kinds go by name, and
//! every number in it is checked as it is read.

use pinch_value::{Value, map};

use super::link::Link;
use super::plan::{Plan, Step};
use super::run::{Outcome, Record, Run};
use crate::compile::{Chunk, Kind};

const VERSION: i64 = 1;

fn list<T>(value: Option<&Value>, item: impl FnMut(&Value) -> Option<T>) -> Option<Vec<T>> {
    value?.as_list()?.iter().map(item).collect()
}

fn below(value: &Value, end: usize) -> Option<usize> {
    usize::try_from(value.as_int()?).ok().filter(|number| *number < end)
}

fn is_current(saved: &Value) -> Option<()> {
    (saved.get("version")?.as_int()? == VERSION).then_some(())
}

impl Plan {
    pub fn save(&self) -> Value {
        let link = |link: &Link| vec![Value::from(link.kind.name()), link.target().into()];
        let step = |step: &Step| match *step {
            Step::Apply(chunk) => vec![Value::from("apply"), chunk.into()],
            Step::Probe(chunk) => vec!["probe".into(), chunk.into()],
            Step::Listen { listener, trigger } => {
                vec!["listen".into(), listener.into(), trigger.into()]
            }
        };
        Value::Map(map! {
            "version" => VERSION,
            "chunks" => self.chunks.iter().map(|chunk| chunk.low.clone()).collect::<Value>(),
            "links" => Value::from_iter(self.links.iter().map(|it| Value::from_iter(it.iter().map(link)))),
            "steps" => self.steps.iter().map(step).collect::<Value>(),
        })
    }

    /// `None` if the value is damaged or of another version.
    pub fn restore(saved: &Value) -> Option<Self> {
        is_current(saved)?;
        let chunks = list(saved.get("chunks"), |low| Chunk::from_low(low.as_map()?.clone()).ok())?;
        let chunk = |value| below(value, chunks.len());
        let links = saved.get("links")?.as_list()?.iter().map(|links| {
            let link = |link| {
                let [name, target] = Value::as_list(link)? else { return None };
                let (kind, _) = Kind::ALL.into_iter().find(|it| Some(it.1) == name.as_str())?;
                Some(Link::new(kind, chunk(target)?))
            };
            links.as_list()?.iter().map(link).collect()
        });
        let links: Vec<Vec<Link>> = links.collect::<Option<_>>()?;
        let steps = saved.get("steps")?.as_list()?.iter().map(|step| {
            let (name, numbers) = step.as_list()?.split_first()?;
            match (name.as_str()?, numbers) {
                ("apply", [at]) => Some(Step::Apply(chunk(at)?)),
                ("probe", [at]) => Some(Step::Probe(chunk(at)?)),
                ("listen", [a, b]) => {
                    Some(Step::Listen { listener: chunk(a)?, trigger: chunk(b)? })
                }
                _ => None,
            }
        });
        let steps = steps.collect::<Option<_>>()?;
        (links.len() == chunks.len()).then_some(Self { chunks, links, steps })
    }
}

fn save_outcome(outcome: Option<Outcome>) -> Value {
    outcome.map(|it| vec![Value::from(it.result), it.changed.into()]).into()
}

fn restore_outcome(saved: &Value) -> Option<Option<Outcome>> {
    if saved.is_null() {
        return Some(None);
    }
    let [result, changed] = saved.as_list()? else { return None };
    Some(Some(Outcome { result: result.as_bool(), changed: changed.as_bool()? }))
}

impl<'a> Run<'a> {
    /// How far the run has got. The plan is saved by itself.
    pub fn save(&self) -> Value {
        let record = |it: &Record| {
            let outcomes = [it.applied, it.probed, it.reacted].map(save_outcome);
            outcomes.into_iter().chain([it.skipped.into()]).collect::<Value>()
        };
        Value::Map(map! {
            "version" => VERSION,
            "next" => self.next,
            "failhard" => self.failhard,
            "records" => self.records.iter().map(record).collect::<Value>(),
        })
    }

    /// `None` if the value is damaged, of another version or not of this plan.
    pub fn restore(plan: &'a Plan, saved: &Value) -> Option<Self> {
        is_current(saved)?;
        let records = list(saved.get("records"), |record| {
            let [applied, probed, reacted, skipped] = record.as_list()? else { return None };
            Some(Record {
                applied: restore_outcome(applied)?,
                probed: restore_outcome(probed)?,
                reacted: restore_outcome(reacted)?,
                skipped: skipped.as_bool()?,
            })
        })?;
        let next = below(saved.get("next")?, plan.steps.len() + 1)?;
        let failhard = saved.get("failhard")?.as_bool();
        (records.len() == plan.chunks.len()).then_some(Self { plan, records, next, failhard })
    }
}
