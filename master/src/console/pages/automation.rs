//! What happens with nobody at the keys: events, reactions and schedules.

use maud::{Markup, html};
use pinch_http::Result;
use pinch_pattern::has_wildcards;
use pinch_runtime::{Args, args};
use pinch_value::{Map, Value};

use super::jobs;
use crate::console::Visit;
use crate::console::command::Command;
use crate::console::fields::link;
use crate::console::layout::Page;
use crate::console::text::{self, field, number, whole};
use crate::console::ui::{self, Input, Tone};
use crate::events::{hide_secrets, weight};
use crate::history::words;
use crate::operations::views::ListEvents;
use crate::store::{JobRecord, Tags};

const EVENTS: usize = 40;
/// Of one event's data. The command shows all of it.
const DATA_BYTES: usize = 2000;

fn frame(visit: &Visit<'_>, tab: &str, content: Markup) -> Page {
    let all = [
        ("automation", "Events", "event.read"),
        ("automation/reactor", "Reactor", "reactor.status"),
        ("automation/schedules", "Schedules", "jobs.list_page"),
    ];
    let tabs = Vec::from_iter(
        all.into_iter().filter(|it| visit.may(it.2)).map(|(path, name, _)| (path.to_owned(), name)),
    );
    let body = html! {
        (ui::heading("Automation", "What the fleet reports, and what the master does about it by itself.", html! {}))
        (ui::tabs("Automation", &tabs, tab))
        (content)
    };
    Page::new("Automation", tab, body)
}

/// What tells an event from its neighbours.
fn gist(data: &Map) -> String {
    let words = ["fun", "act", "id", "user"].into_iter().filter_map(|key| data.str(key));
    let failed = (data.get("success") == Some(&false.into())).then_some("failed");
    text::cut(Vec::from_iter(words.chain(failed)).join(" · "), 160)
}

/// A part that is far too large is left out, so that the rest still shows.
fn data(mut data: Map) -> Markup {
    for (_, value) in data.iter_mut().filter(|(_, value)| weight(value) > 4 * DATA_BYTES) {
        *value = "(too large to show here)".into();
    }
    ui::code(&text::cut(text::plain(&data.into()), DATA_BYTES))
}

pub(in crate::console) async fn events(visit: &Visit<'_>) -> Result<Page> {
    let (fields, tag) = (&visit.fields, visit.fields.text("tag").trim());
    let pattern =
        if has_wildcards(tag) { tag.into() } else { format!("*{tag}*").replace("**", "*") };
    let page = visit
        .execute(ListEvents {
            tags: Tags::glob(&pattern),
            before: fields.parsed("before"),
            most: EVENTS,
        })
        .await?;
    let (is_paused, live) = (fields.has("before"), fields.without(&["before"]).link("automation"));
    let content = html! {
        form.filters #search action="automation" role="search" data-preview {
            div.wide { (Input { name: "tag", label: "Tag", value: tag, example: "beacon, or salt/job/*/ret/kiosk-*", form: "search", ..Input::default() }) }
            @if is_paused { a.button href=(live) { "Follow" } }
            @else { a.button href=(fields.with("before", page.before).link("automation")) { "Pause" } }
        }
        div.card #events {
            @if page.events.is_empty() {
                (ui::empty("No such events lately", if is_paused { "Go on to older ones, or follow the new." } else { "New ones show here as they happen. Try a wider tag." }))
            }
            div.rows.close {
                @for mut event in page.events {
                    @let stamp = event.data.remove("_stamp").map(|it| it.to_string()).unwrap_or_default();
                    details id={ "event-" (event.position) } {
                        summary { span.title { time.about title={ (stamp) " UTC" } { (stamp.get(11..19).unwrap_or_default()) } code { (text::cut(event.tag, 300)) } span.about { (gist(&event.data)) } } }
                        (data(event.data))
                    }
                }
            }
            (ui::older(None, page.next.map(|position| fields.with("before", position).link("automation"))))
        }
        (Command::runner("state.event").value(pattern))
    };
    Ok(frame(visit, "Events", content).every(if is_paused { 30 } else { 2 }))
}

async fn failures(visit: &Visit<'_>) -> Result<Markup> {
    if !visit.may("reactor.failures") {
        return Ok(ui::card(
            "failures",
            "Failed reactions",
            html! {},
            ui::needs_grant("see failed reactions", "reactor.failures"),
        ));
    }
    let all = visit.look_up("reactor.failures", args![30]).await?;
    let actions = |id: &str, all: &str| {
        html! {
            @if visit.may("reactor.forget") { (ui::action(&link("do/forget", [("it", id)]), &format!("Forget{all}"))) }
            @if visit.may("reactor.replay") { (ui::action(&link("do/replay", [("it", id)]), &format!("Replay{all}"))) }
        }
    };
    let body = html! {
        @if all.is_empty() { (ui::empty("None has failed", "One that does is kept here, so that you can replay it.")) }
        div.rows {
            @for (id, failure) in all.iter().rev() {
                @let (id, event, jid) = (id.to_string(), failure.get("event").cloned().unwrap_or_default(), field(failure, "jid"));
                div.item id={ "failure-" (id) } {
                    div {
                        p.title { (ui::badge(Tone::Bad, &text::sentence(&field(failure, "state")))) strong { (field(failure, "reaction")) } code { (field(&event, "tag")) } }
                        p.comment { (text::cut(field(failure, "reason"), 1000)) }
                        p.about {
                            (field(failure, "rule"))
                            @if let Ok(at) = id.parse::<pinch_proto::Jid>() { " · " (text::ago((at.0 / 1_000_000) as i64, visit.now())) }
                            @if !jid.is_empty() { " · " a href={ "jobs/" (jid) } { "its job" } }
                        }
                    }
                    div.actions { (actions(&id, "")) }
                }
            }
        }
    };
    Ok(ui::card(
        "failures",
        "Failed reactions",
        html! { @if all.len() > 1 { (actions("all", " all")) } },
        body,
    ))
}

pub(in crate::console) async fn reactor(visit: &Visit<'_>) -> Result<Page> {
    let status = visit.look("reactor.status", args![]).await?;
    let (rules, lags) =
        (status.get("rules").and_then(Value::as_map), visit.console.reactor.standing().await);
    let rows = html! {
        @for (name, rule) in rules.into_iter().flatten() {
            @let name = name.to_string();
            @let (tag, file) = name.split_once(" -> ").unwrap_or((&name, ""));
            @let lag = lags.iter().find(|it| it.rule == name).map_or(0, |it| it.lag.as_secs());
            tr {
                td { a href=(link("automation", [("tag", tag)])) { code { (tag) } } br; span.about.prose { (file) } }
                td { @if lag < 2 { (ui::badge(Tone::Good, "Up to date")) } @else { (ui::badge(Tone::Warn, &format!("{} behind", text::span(lag)))) } }
                @for key in ["backlog", "reactions", "running", "failed", "dropped"] { td.figure { (number(whole(rule, key))) } }
            }
        }
    };
    let rules = match rules.is_some_and(|rules| !rules.is_empty()) {
        true => ui::table(
            "Rules",
            &[
                "Rule",
                "Lag",
                "#Events waiting",
                "#Reactions",
                "#Running",
                "#Failed",
                "#Events missed",
            ],
            rows,
        ),
        false => ui::empty(
            "No rules",
            html! { "List them under " code { "reactor" } " in the master's config." },
        ),
    };
    let content = html! { (ui::card("rules", "Rules", html! {}, rules)) (failures(visit).await?) (Command::runner("reactor.status")) };
    Ok(frame(visit, "Reactor", content))
}

/// The master's schedule, or a device's.
pub(super) fn schedule_table(mut schedule: Value, if_empty: &str) -> Markup {
    hide_secrets(&mut schedule);
    let is_on = |it: &Value| it.get("enabled").is_none_or(Value::truthy);
    let all =
        schedule.as_map().into_iter().flatten().filter(|(_, job)| job.get("function").is_some());
    let all: Vec<_> = all.take(200).collect();
    let when = |job: &Value| {
        let given = |keys: &[&str], say: fn(&str, &Value) -> String| {
            Vec::from_iter(
                keys.iter()
                    .filter_map(|key| Some(say(key, job.get(key).filter(|it| it.truthy())?))),
            )
            .join(", ")
        };
        let every = given(&["days", "hours", "minutes", "seconds"], |unit, count| {
            format!(
                "{count} {}",
                if count.as_int() == Some(1) { unit.trim_end_matches('s') } else { unit }
            )
        });
        let others = given(&["when", "cron", "once", "splay", "range"], |key, value| {
            format!("{key} {value}")
        });
        let every = if every.is_empty() { every } else { format!("every {every}") };
        text::cut([every, others].join(", ").trim_matches([',', ' ']).into(), 300)
    };
    let call = |job: &Value| {
        let positional = job.get("args").and_then(Value::as_list).unwrap_or_default().into();
        let named = job.get("kwargs").and_then(Value::as_map).cloned().unwrap_or_default();
        let mut call = pinch_value::map! { "fun" => job.get("function"), "arg" => Args { positional, named }.into_list() };
        crate::events::hide_pillar(&mut call);
        text::cut(words(jobs::arguments(&call)), 300)
    };
    let rows = html! {
        @for (name, job) in &all {
            tr {
                td { strong.prose { (name) } }
                td { code { (field(job, "function")) } " " span.about.prose { (call(job)) } }
                td { span.prose { (when(job)) } }
                td { @if is_on(job) && is_on(&schedule) { (ui::badge(Tone::Good, "On")) } @else { (ui::badge(Tone::Held, "Off")) } }
            }
        }
    };
    if all.is_empty() {
        ui::empty("Nothing is scheduled", if_empty)
    } else {
        ui::table("Schedule", &["Name", "Runs", "When", "State"], rows)
    }
}

pub(in crate::console) async fn schedules(visit: &Visit<'_>) -> Result<Page> {
    let own = match visit.may("master.schedule") {
        true => schedule_table(
            visit.look("master.schedule", args![]).await?,
            "List runners under schedule in the master's config.",
        ),
        false => ui::needs_grant("see the master's schedule", "master.schedule"),
    };
    let is_scheduled = |job: &JobRecord| {
        (job.adopted || job.function.starts_with("runner.")) && job.request().contains("schedule")
    };
    let (runs, next) =
        jobs::list(visit, visit.fields.parsed("before"), false, 20, is_scheduled).await?;
    let path = "automation/schedules";
    let runs = html! {
        @if runs.is_empty() { (ui::empty("No scheduled job has run lately", "Each device's page has its own schedule.")) }
        @else { (jobs::table(&runs, visit.now())) }
        (ui::older(visit.fields.has("before").then(|| path.into()), next.map(|jid| link(path, [("before", &jid.to_string())]))))
    };
    let content = html! {
        (ui::card("schedule", "On the master", html! {}, own))
        (ui::card("runs", "Latest runs, here and on devices", html! {}, runs))
        (Command::runner("master.schedule"))
    };
    Ok(frame(visit, "Schedules", content).every(5))
}
