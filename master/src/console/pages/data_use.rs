//! What one device has sent and received, and its budget.

use maud::{Markup, html};
use pinch_http::Result;
use pinch_runtime::args;
use pinch_value::Value;

use crate::console::Visit;
use crate::console::choice::Choice;
use crate::console::text::{self, bytes, field, whole};
use crate::console::ui::{self, Tone};

const DAYS: usize = 30;

fn total(row: &Value) -> usize {
    whole(row, "sent") + whole(row, "received")
}

fn chart(days: &[Value], now: i64) -> Markup {
    let day = |at: usize| now - 86_400 * (DAYS - 1 - at) as i64;
    let used = |at| {
        days.iter()
            .find(|row| field(row, "start") == text::utc(day(at), "%Y-%m-%d"))
            .map_or(0, total)
    };
    let most = (0..DAYS).map(used).max().unwrap_or(0);
    html! {
        svg.chart.low role="img" aria-label={ "Data on each of the last 30 days, at most " (bytes(most as u64)) } {
            line x2="100%" y1="20" y2="20" {} line x2="100%" y1="80.5" y2="80.5" {}
            text y="13" { (bytes(most as u64)) " a day" }
            @for at in (0..DAYS).filter(|at| used(*at) > 0) {
                @let height = (0.6 * ui::percent(used(at), most)).max(2.0);
                rect.held x=(format!("{:.2}%", ui::percent(at, DAYS) + 0.4)) width="2.5%" rx="1.5"
                    y=(format!("{:.1}", 80.0 - height)) height=(format!("{height:.1}")) {
                    title { (text::utc(day(at), "%b %-d")) ": " (bytes(used(at) as u64)) }
                }
            }
            text y="97" { (text::utc(day(0), "%b %-d")) }
            text x="100%" y="97" text-anchor="end" { "Today" }
        }
    }
}

pub(super) async fn card(visit: &Visit<'_>, id: &str) -> Result<Markup> {
    if !visit.may("budget.status") || !visit.may("budget.history") {
        return Ok(ui::card(
            "data",
            "Data use",
            html! {},
            ui::needs_grant("see data use", "@budget"),
        ));
    }
    let status = visit.look_up("budget.status", args![id]).await?.remove(id).unwrap_or_default();
    let history = visit.look("budget.history", args![id]).await?;
    let rows = |key| history.get(key).and_then(Value::as_list).unwrap_or_default();
    let (size, cap, it) =
        (|key| bytes(whole(&status, key) as u64), whole(&status, "cap"), Choice::device(id));
    let is_capped = status.get("capped").is_some_and(Value::truthy);
    let actions = html! {
        @if is_capped && visit.may("budget.lift") { (ui::action(&it.link("do/lift"), "Lift the cap")) }
        @if visit.may("budget.set") { (ui::action(&it.link("do/budget"), "Limit")) }
    };
    let body = html! {
        div.body {
            @if is_capped { (ui::notice(Tone::Warn, html! { "It is at its cap, so large transfers wait until " (field(&status, "month_ends")) "." })) }
            dl.facts {
                (ui::fact("Today", size("today")))
                (ui::fact("This month", html! {
                    (size("month")) @if cap > 0 { " of " (size("cap")) }
                    span.about { " · " (size("month_sent")) " sent, " (size("month_received")) " received" }
                }))
                @for row in rows("months").iter().skip(1).take(3) {
                    (ui::fact(&format!("From {}", field(row, "start")), bytes(total(row) as u64)))
                }
                @if whole(&status, "rate") > 0 { (ui::fact("Rate limit", html! { (size("rate")) " a second" })) }
            }
            (chart(rows("days"), visit.now()))
        }
    };
    Ok(ui::card("data", "Data use", actions, body))
}
