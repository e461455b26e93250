//! What devices' links carry, and how much they may.

use pinch_config::parse_size;
use pinch_proto::AgentId;
use pinch_value::{Map, Value, map};

use super::cache::matching;
use super::fleet::time;
use super::holds::end_of;
use super::labels::{announce, at_least_one};
use super::{Context, runners};
use crate::fleet::{Meter, date_of, day_at};
use crate::limits::LEAST_RATE_BYTES;
use crate::operations::{Answer, Operations};
use crate::store::{Budget, Usage};

const STATUS_TABLE: &str = "table:id,today,month,cap,capped,month_ends,rate,lifted_until";

fn terms(budget: Budget, now: i64) -> Map {
    map! {
        "cap" => budget.cap,
        "rate" => budget.rate,
        "month_starts" => u32::from(budget.month_starts),
        "lifted_until" => time(budget.lifted_until).filter(|_| budget.lifted_until > now),
    }
}

fn status(meter: &Meter, now: i64) -> Map {
    let mut row = map! {
        "today" => meter.today.total(),
        "month" => meter.month.total(),
        "month_sent" => meter.month.sent,
        "month_received" => meter.month.received,
        "month_began" => date_of(meter.month_began).to_string(),
        "month_ends" => date_of(day_at(meter.month_ends())).to_string(),
        "capped" => meter.is_capped(now),
    };
    row.extend(terms(meter.budget(), now));
    row
}

fn table(cx: &Context, ids: &[AgentId], capped: Option<bool>) -> Answer {
    let (directory, now) = (cx.fleet.directory(), cx.runtime.unix_seconds());
    let meters = ids.iter().filter_map(|id| Some((id, directory.agents.get(id)?.meter.at(now))));
    let wanted = meters.filter(|(_, it)| capped.is_none_or(|wanted| wanted == it.is_capped(now)));
    let rows: Map = wanted.map(|(id, meter)| (id.as_str(), status(&meter, now))).collect();
    Answer { outputter: Some(STATUS_TABLE.into()), ..rows.into() }
}

async fn edit(
    cx: &Context,
    ids: &[AgentId],
    edit: &dyn Fn(&Meter) -> Budget,
) -> Result<Answer, String> {
    cx.agents.edit_budgets(ids, edit).await?;
    for id in ids {
        let budget = cx.fleet.directory().agents.get(id).map(|agent| agent.meter.budget());
        let mut data = terms(budget.unwrap_or_default(), cx.runtime.unix_seconds());
        data.insert("user", &*cx.principal.user);
        announce(cx, "budget", std::slice::from_ref(id), &data);
    }
    Ok(table(cx, ids, None))
}

/// `None` if the limit is not mentioned, and `Some(None)` if it is to go.
fn limit(name: &str, given: &Value) -> Result<Option<Option<u64>>, String> {
    let text = given.to_string();
    let size = if name == "rate" { text.trim_end_matches("/s") } else { &text };
    match given {
        Value::Null => Ok(None),
        Value::Bool(false) => Ok(Some(None)),
        _ if text.eq_ignore_ascii_case("off") => Ok(Some(None)),
        // Carriers write Mb/s for bits.
        _ if name == "rate" && size.ends_with('b') => {
            Err(format!("rate is bytes a second, not bits; write 8KB for 64 kbit/s, not {text:?}"))
        }
        _ => match parse_size(size) {
            Ok(bytes) => Ok(Some(Some(bytes))),
            Err(_) => Err(format!("{name} is bytes, such as 20KB or 1.5GiB, or off; not {text:?}")),
        },
    }
}

runners! {
    on Operations;

    /// Shows how many bytes each matching device has used today and this month, with its budget.
    /// `capped=True` picks those that are at their cap.
    "budget.status" fn budget_status(cx, tgt: Value = "*".into(), tgt_type: String = "glob".into(), capped: Option<bool> = None) -> Answer {
        Ok(table(cx, &matching(cx, tgt, &tgt_type).await?, capped))
    }

    /// Lists the bytes that one device has sent and received, by day and by month, newest first.
    "budget.history" fn history(cx, id: String) -> Map {
        let is_known = cx.fleet.directory().agents.contains_key(&*id);
        let id: AgentId = id.parse().ok().filter(|id| is_known && cx.principal.sees(id)).ok_or(format!("there is no device {id:?}"))?;
        let rows = cx.agents.usage(&id).await?;
        let line = |row: &Usage| map! { "start" => date_of(row.start).to_string(), "sent" => row.volume.sent, "received" => row.volume.received };
        let lines = |is_month| rows.iter().filter(|row| row.is_month == is_month).map(line).collect::<Value>();
        Ok(map! { "days" => lines(false), "months" => lines(true) })
    }

    /// Limits the bulk transfers of the matching devices: `budget.set 'lte-*' cap=500MB rate=20KB
    /// month_starts=15`. `cap` is bytes in a month and `rate` bytes in a second, each for both
    /// directions together; `off` removes one. What is not named stays. It ends a `budget.lift`.
    "budget.set" fn set(cx, tgt: Value, cap: Value = Value::Null, rate: Value = Value::Null, month_starts: Option<i64> = None, tgt_type: String = "glob".into()) -> Answer {
        let (cap, rate) = (limit("cap", &cap)?, limit("rate", &rate)?);
        if cap.is_none() && rate.is_none() && month_starts.is_none() {
            return Err("give a cap, a rate or month_starts, as in cap=500MB; cap=off removes a cap".into());
        } else if rate.flatten().is_some_and(|rate| rate < LEAST_RATE_BYTES) {
            return Err(format!("a rate is at least {LEAST_RATE_BYTES} bytes a second; rate=off removes one"));
        } else if let Some(day) = month_starts.filter(|day| !(1..=31).contains(day)) {
            return Err(format!("month_starts is a day of the month, from 1 to 31, not {day}"));
        }
        edit(cx, &at_least_one(cx, tgt, &tgt_type).await?, &|meter| {
            let old = meter.budget();
            let month_starts = month_starts.map_or(old.month_starts, |day| day as u8);
            Budget { cap: cap.unwrap_or(old.cap), rate: rate.unwrap_or(old.rate), month_starts, lifted_until: 0 }
        }).await
    }

    /// Takes the budgets of the matching devices away. Their bytes are still counted.
    "budget.clear" fn clear(cx, tgt: Value, tgt_type: String = "glob".into()) -> Answer {
        edit(cx, &at_least_one(cx, tgt, &tgt_type).await?, &|_| Budget::default()).await
    }

    /// Sets the cap and the rate limit of the matching devices aside, so that transfers which wait
    /// go on. `until` is a time from now, or a date; without it, the end of each device's month.
    "budget.lift" fn lift(cx, tgt: Value, until: Option<String> = None, tgt_type: String = "glob".into()) -> Answer {
        let until = until.map(|until| end_of("a lift", &until, cx.runtime.unix_seconds())).transpose()?;
        edit(cx, &at_least_one(cx, tgt, &tgt_type).await?, &|meter| match meter.budget() {
            budget @ Budget { cap: None, rate: None, .. } => budget,
            budget => Budget { lifted_until: until.unwrap_or(meter.month_ends()), ..budget },
        }).await
    }
}
