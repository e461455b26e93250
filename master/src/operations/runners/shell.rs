//! Shell sessions and their recordings: what `pinch-shell --list` and its like are made of.

use pinch_value::{Map, Value, map};

use super::runners;
use crate::operations::{Action, EndShell, Operations};
use crate::store::ShellRow;

fn time(micros: i64) -> Option<String> {
    super::fleet::time(micros / 1_000_000)
}

fn shown(row: &ShellRow, more: Map) -> Value {
    let mut shown = map! {
        "session" => row.id.to_string(),
        "id" => row.agent.as_str(),
        "user" => &row.user,
        "what" => &row.what,
        "started" => time(row.started),
    };
    shown.extend(more);
    shown.into()
}

fn is_on(row: &ShellRow, id: Option<&Value>) -> bool {
    id.is_none_or(|id| id.to_string() == row.agent.as_str())
}

runners! {
    on Operations;

    /// Lists the open sessions of `pinch-shell` and `pinch-cp --pull`, oldest first, or those on the
    /// device `id`. One whose `state` is `away` waits for its client or its link.
    "shell.list" fn list(cx, id: Option<Value> = None) -> Value {
        let mut open = cx.open_shells();
        open.retain(|(row, _)| is_on(row, id.as_ref()) && cx.principal.sees(&row.agent));
        let state = |is_joined| if is_joined { "attached" } else { "away" };
        Ok(open.iter().map(|(row, is_joined)| {
            shown(row, map! { "state" => state(*is_joined), "recorded" => row.recorded.is_some() })
        }).collect())
    }

    /// Ends a session, whoever opened it. Returns False if its device is away, and will hang up
    /// only when it is back.
    "shell.end" fn end(cx, session: String) -> Value {
        let request = EndShell { id: session.parse()?, is_client: false };
        Ok(cx.execute(&cx.principal, request).await?.into())
    }

    /// Lists the recordings that the caller may replay, oldest first, or those from the device `id`.
    "shell.recordings" fn recordings(cx, id: Option<Value> = None) -> Value {
        let mut all = cx.recordings().await?;
        all.retain(|row| {
            let targets = std::slice::from_ref(&row.agent);
            let replay = Action::Use { privilege: "recordings", targets, detail: "" };
            is_on(row, id.as_ref()) && cx.allows(&cx.principal, replay).is_ok()
        });
        Ok(all.iter().map(|row| {
            let outcome = if row.ended.is_some() { &*row.outcome } else { "open" };
            let bytes = row.ended.and(row.recorded);
            shown(row, map! { "ended" => row.ended.and_then(time), "outcome" => outcome, "bytes" => bytes })
        }).collect())
    }
}
