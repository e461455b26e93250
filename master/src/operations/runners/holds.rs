//! Taking devices out of service, for a while or for good.

use std::sync::Arc;

use jiff::tz::TimeZone;
use jiff::{Timestamp, civil};
use pinch_client::request::{JobRequest, Target};
use pinch_config::parse_duration;
use pinch_proto::AgentId;
use pinch_runtime::Rest;
use pinch_value::{Map, Value, map};

use super::fleet::{catch_up, time};
use super::labels::{announce, at_least_one};
use super::{Context, runners};
use crate::agents::Key;
use crate::limits::{HOLD_REASON_BYTES, LONGEST_HOLD};
use crate::operations::Operations;
use crate::store::{Hold, KeyState};

/// In seconds since 1970.
pub(super) fn end_of(what: &str, until: &str, now: i64) -> Result<i64, String> {
    let local = || TimeZone::system().to_timestamp(until.parse::<civil::DateTime>().ok()?).ok();
    let moment = || until.parse::<Timestamp>().ok().or_else(local);
    let from_now = parse_duration(until).ok().map(|it| now.saturating_add_unsigned(it.as_secs()));
    match from_now.or_else(|| moment().map(Timestamp::as_second)) {
        Some(end) if end <= now => Err(format!("{what} must end in the future, not at {until:?}")),
        Some(end) if end - now <= LONGEST_HOLD.as_secs() as i64 => Ok(end),
        Some(_) => {
            Err(format!("{what} must end within the next {}d", LONGEST_HOLD.as_secs() / 86_400))
        }
        None => Err(format!(
            "until is a time such as 4h or a date such as '2030-01-31 17:00', not {until:?}"
        )),
    }
}

async fn set_hold(cx: &Context, ids: &[AgentId], hold: Option<Hold>) -> Result<(), String> {
    let hold = hold.map(Arc::new);
    cx.fleet.hold(ids, hold.clone()).await?;
    cx.jobs.change(|machine, _| ids.iter().for_each(|id| machine.hold(id, hold.clone())));
    // A device that caches its pillar must have the news before it next loses its link.
    let online = ids.iter().filter(|id| cx.fleet.directory().is_present(id));
    let online: Value = online.map(AgentId::as_str).collect();
    let refresh =
        JobRequest::new(Target::new(online, "list"), "saltutil.refresh_pillar", Vec::new());
    if let Err(reason) =
        cx.execute(&cx.principal, refresh).await.map_err(String::from).and_then(|job| job.submit())
    {
        log::debug!("no device is told of its hold until it next asks for its pillar: {reason}");
    }
    Ok(())
}

runners! {
    on Operations;

    /// Keeps every state run from changing the matching devices, scheduled ones too:
    /// `fleet.hold pi-7 'screen being replaced' 4h`. `until` is a time from now, or a date.
    "fleet.hold" fn hold(cx, tgt: Value, reason: String, until: String, tgt_type: String = "glob".into()) -> Map {
        if reason.trim().is_empty() || reason.len() > HOLD_REASON_BYTES {
            return Err(format!("a hold needs a reason of at most {HOLD_REASON_BYTES} bytes"));
        }
        let until = end_of("a hold", &until, cx.runtime.unix_seconds())?;
        let (ids, user) = (at_least_one(cx, tgt, &tgt_type).await?, cx.principal.user.to_string());
        let terms = map! { "reason" => &reason, "until" => time(until), "user" => &user };
        set_hold(cx, &ids, Some(Hold { reason, user, until })).await?;
        announce(cx, "held", &ids, &terms);
        Ok(ids.iter().map(|id| (id.as_str(), terms.clone())).collect())
    }

    /// Ends the holds of the matching devices, and lists those that had one.
    "fleet.unhold" fn unhold(cx, tgt: Value, tgt_type: String = "glob".into()) -> Value {
        let mut ids = at_least_one(cx, tgt, &tgt_type).await?;
        ids.retain(|id| cx.fleet.facts(id.as_str()).hold.is_some());
        set_hold(cx, &ids, None).await?;
        announce(cx, "unheld", &ids, &map! { "user" => &*cx.principal.user });
        Ok(ids.iter().map(AgentId::as_str).collect())
    }

    /// Takes devices out of the fleet for good, each named in full. Its key is rejected, so it is cut
    /// off and does not come back as pending. Its waiting jobs are cancelled, and all that is known of
    /// it is forgotten but its history. `pinch-key -d` frees the id for another device.
    "fleet.retire" fn retire(cx, ids: Rest) -> Value {
        let mut keys = Vec::new();
        for id in ids.0.iter().map(Value::to_string) {
            let record = cx.fleet.directory().agents.get_key_value(&*id).map(|(id, it)| (id.clone(), it.record.state, it.record.key));
            let (id, state, key) = record.ok_or(format!("there is no device {id:?}, so none is retired"))?;
            keys.push(Key { id, state, key });
        }
        if keys.is_empty() {
            return Err("name the device to retire".into());
        }
        let (ids, user) = (Vec::from_iter(keys.iter().map(|key| key.id.clone())), &*cx.principal.user);
        cx.principal.acts_on(&ids);
        cx.agents.change_keys(keys, Some(KeyState::Rejected), user, cx.principal.cause()).await?;
        catch_up(cx).await;
        cx.fleet.forget(&ids).await?;
        cx.jobs.change(|machine, _| ids.iter().for_each(|id| machine.hold(id, None)));
        announce(cx, "retired", &ids, &map! { "user" => user });
        Ok(ids.iter().map(AgentId::as_str).collect())
    }
}
