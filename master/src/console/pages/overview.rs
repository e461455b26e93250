//! How the whole fleet stands. Each figure links to its devices.

use std::collections::BTreeMap;

use maud::{Markup, html};
use pinch_http::Result;
use pinch_runtime::args;

use super::jobs::{self, Listed};
use crate::console::Visit;
use crate::console::choice::{release_of, version_of};
use crate::console::command::Command;
use crate::console::fields::link;
use crate::console::layout::Page;
use crate::console::text::{self, number};
use crate::console::ui::{self, Tone};
use crate::fleet::Condition;
use crate::operations::views::{Device, ListDevices, ListKeys};
use crate::store::{KeyState, Phase};

const DAY: i64 = 86_400;
const HOURS: usize = 24;
/// From the bottom of a bar up.
const CHARTED: [Condition; 3] = [Condition::Failed, Condition::Drifted, Condition::InSync];

fn those(name: &str, value: &str) -> String {
    link("devices", [(name, value)])
}

/// Each value with how many devices have it, the most common first.
fn spread<'a>(values: impl Iterator<Item = &'a str>) -> Vec<(&'a str, usize)> {
    let mut counts = BTreeMap::new();
    values.for_each(|value| *counts.entry(value).or_default() += 1);
    let mut counts = Vec::from_iter(counts);
    counts.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
    counts
}

fn figures(devices: &[Device]) -> Markup {
    let online = devices.iter().filter(|device| device.is_online).count();
    let count = |wanted| devices.iter().filter(|device| device.condition == wanted).count();
    let tile = |to: String, name: Markup, count: usize, tone: Tone, under: Markup| {
        html! {
            div.tile {
                a.figure href=(to) { span { (name) } strong { (number(count)) } }
                (ui::bar(&[(tone, count)], devices.len()))
                p.about { (under) }
            }
        }
    };
    let of_condition = |condition: Condition, under| {
        let tone = Tone::of_condition(condition);
        let name = html! { (tone) (text::sentence(condition.name())) };
        tile(those("state", condition.name()), name, count(condition), tone, under)
    };
    let (offline, never) = (devices.len() - online, count(Condition::NeverRun));
    html! {
        section.tiles #figures aria-label="The fleet in figures" {
            (tile(those("online", "true"), ui::presence(true), online, Tone::Held, html! {
                @if offline > 0 { a href=(those("online", "false")) { (number(offline)) " offline" } } @else { "None is offline" }
            }))
            (of_condition(Condition::InSync, html! {
                @if never > 0 { a href=(those("state", "never_run")) { (number(never)) " never ran states" } }
                @else { "As their states say" }
            }))
            (of_condition(Condition::Drifted, html! { "A run would change them" }))
            (of_condition(Condition::Failed, html! { "A state run has failed" }))
        }
    }
}

fn chart(devices: &[Device], now: i64) -> Markup {
    let (first, mut counts) = (now / 3600 + 1 - HOURS as i64, [[0; CHARTED.len()]; HOURS]);
    for device in
        devices.iter().filter(|it| it.last_run().is_some_and(|(time, _)| time >= first * 3600))
    {
        for (hour, counts) in (first..).zip(&mut counts) {
            let found = device.condition_in(hour);
            CHARTED
                .iter()
                .zip(counts)
                .for_each(|(it, count)| *count += usize::from(found == Some(*it)));
        }
    }
    let most = counts.iter().map(|hour| hour.iter().sum()).max().unwrap_or(0);
    if most == 0 {
        let next = html! { a href="run?fun=state.apply&tgt=*&test=true" { "Try a test run" } ", which changes nothing." };
        return ui::empty("No state run in the last 24 hours", next);
    }
    let column = |at: usize| {
        let (hour, mut bottom) = (first + at as i64, 150.0);
        html! {
            @for (condition, count) in CHARTED.into_iter().zip(counts[at]).filter(|(_, count)| *count > 0) {
                @let height = (1.2 * ui::percent(count, most)).max(5.0);
                @let top = { bottom -= height; bottom };
                @let words = format!("{}: {} {}", text::utc(hour * 3600, "%H:00 UTC"), number(count), condition.name().replace('_', " "));
                a href=(link("devices", [("hour", &hour.to_string()), ("left", condition.name())])) aria-label=(words) {
                    title { (words) }
                    rect.(Tone::of_condition(condition).class()) x=(format!("{:.2}%", ui::percent(at, HOURS) + 0.5))
                        width="3.2%" y=(format!("{top:.1}")) height=(format!("{:.1}", height - 1.0)) rx="1.5" {}
                }
            }
            @if at % 4 == 1 {
                text x=(format!("{:.2}%", ui::percent(at, HOURS) + 2.1)) y="168" text-anchor="middle" { (text::utc(hour * 3600, "%H:00")) }
            }
        }
    };
    html! {
        div.body {
            svg.chart role="group" aria-label="Devices that ran states, for each hour" {
                line x2="100%" y1="30" y2="30" {} line x2="100%" y1="150.5" y2="150.5" {}
                text y="23" { (text::devices(most)) }
                @for at in 0..HOURS { (column(at)) }
            }
            p.legend {
                @for condition in CHARTED.into_iter().rev() {
                    span { (ui::bar(&[(Tone::of_condition(condition), 1)], 1)) (text::sentence(condition.name())) }
                }
                span.about { "Devices by hour, in UTC" }
            }
        }
    }
}

fn shares(filter: &str, counts: &[(&str, usize)], whole: usize) -> Markup {
    const SHOWN: usize = 6;
    html! {
        div.body.shares {
            @for (name, count) in counts.iter().take(SHOWN) {
                a href=(those(filter, name)) {
                    span { (text::cut((*name).into(), 60)) } (ui::bar(&[(Tone::Held, *count)], whole)) span.figure { (number(*count)) }
                }
            }
            @if counts.len() > SHOWN {
                @let column = filter.trim_start_matches("on_");
                a.about href=(link("devices", [("sort", column), ("column", column)])) { (number(counts.len() - SHOWN)) " more" }
            }
        }
    }
}

/// Each line's tone, link, subject and advice, the most pressing first.
async fn attention(visit: &Visit<'_>, devices: &[Device], rollouts: &[Listed]) -> Result<Markup> {
    let (mut lines, now) = (Vec::<(Tone, String, String, String)>::new(), visit.now());
    for Listed { job, .. } in rollouts {
        let (tone, what, next) = match job.phase {
            Phase::Paused if job.finished.is_none() => {
                (Tone::Held, "is paused", "Resume it, or cancel it")
            }
            Phase::Halted => {
                (Tone::Bad, "has halted", "See what failed, then try again or go back")
            }
            _ => continue,
        };
        lines.push((
            tone,
            format!("jobs/{}", job.jid),
            format!("{} {what}", jobs::title(job)),
            next.into(),
        ));
    }
    let failed = || devices.iter().filter(|device| device.condition == Condition::Failed);
    let (reasons, mut unexplained) =
        (spread(failed().filter_map(|it| it.detail.as_deref())), failed().count());
    for (reason, count) in reasons.iter().take(3) {
        let to = link("devices", [("state", "failed"), ("detail", reason)]);
        lines.push((
            Tone::Bad,
            to,
            format!("{} failed", text::devices(*count)),
            text::cut((*reason).into(), 160),
        ));
        unexplained -= count;
    }
    let mut add = |tone, to: String, count: usize, noun: &str, what: &str, next: &str| {
        lines.extend(
            (count > 0)
                .then(|| (tone, to, format!("{} {what}", text::count(count, noun)), next.into())),
        );
    };
    let how = if reasons.is_empty() { "failed" } else { "failed in other ways" };
    add(
        Tone::Bad,
        those("state", "failed"),
        unexplained,
        "device",
        how,
        "Open one to see its last state run",
    );
    if visit.may("reactor.status") {
        let status = visit.look("reactor.status", args![]).await?;
        let rules =
            status.get("rules").and_then(|it| it.as_map()).into_iter().flat_map(|it| it.values());
        let count = rules.map(|rule| text::whole(rule, "failed")).sum();
        add(
            Tone::Bad,
            "automation/reactor".into(),
            count,
            "reaction",
            "failed",
            "Replay them, or forget them",
        );
    }
    if visit.may("key.finger") {
        let count = visit.execute(ListKeys(KeyState::Pending)).await?.len();
        add(
            Tone::Warn,
            "enrolment".into(),
            count,
            "new device",
            "waiting",
            "Check the fingerprints, and accept or reject",
        );
    }
    let count =
        |is_one: &dyn Fn(&Device) -> bool| devices.iter().filter(|device| is_one(device)).count();
    let away = count(&|it| !it.is_online && it.last_seen <= Some(now - DAY));
    add(
        Tone::Warn,
        those("unseen_for", "1d"),
        away,
        "device",
        "away for over a day",
        "Check their power and their link",
    );
    let capped = count(&|it| it.is_capped);
    add(
        Tone::Warn,
        those("capped", "true"),
        capped,
        "device",
        "at the data cap",
        "Their transfers wait for the next month",
    );
    add(
        Tone::Held,
        those("held", "true"),
        count(&|it| it.hold.is_some()),
        "device",
        "on hold",
        "State runs skip them",
    );
    Ok(html! {
        @if lines.is_empty() { (ui::empty("Nothing needs you now", "Failures, new devices and halted rollouts will show here.")) }
        @else {
            div.rows {
                @for (tone, to, what, next) in lines {
                    a.line href=(to) { (tone) span { strong { (what) } span.about { (next) } } }
                }
            }
        }
    })
}

pub(in crate::console) async fn page(visit: &Visit<'_>) -> Result<Page> {
    let mut rollouts = Vec::new();
    if visit.may("jobs.list_page") {
        let since = visit.now() - DAY;
        let is_news = |job: &crate::store::JobRecord| {
            job.finished.is_none_or(|finished| job.phase == Phase::Halted && finished > since)
        };
        rollouts = jobs::list(visit, None, true, 5, is_news).await?.0;
    }
    let devices = visit.execute(ListDevices(None)).await?;
    let about = html! { a href="devices" { (text::devices(devices.len())) } @if visit.principal.is_limited() { " within your grants" } };
    let attention = ui::card(
        "attention",
        "Needs attention",
        html! {},
        attention(visit, &devices, &rollouts).await?,
    );
    rollouts.retain(|listed| listed.job.finished.is_none());
    let under_way = html! {
        @if rollouts.is_empty() {
            (ui::empty("No rollout is under way", html! { "Start one from " a href="releases" { "Releases" } "." }))
        } @else { div.rows { @for listed in &rollouts { (jobs::summary(listed, visit.now())) } } }
    };
    let body = html! {
        (ui::heading("Overview", about, html! {}))
        @if devices.is_empty() {
            div.card #none { (super::devices::none_yet(visit)) }
        } @else {
            (figures(&devices))
            div.pair.uneven #parts {
                div.stack {
                    (attention)
                    (ui::card("outcomes", "State runs in the last 24 hours", html! {}, chart(&devices, visit.now())))
                }
                div.stack {
                    (ui::card("rollouts", "Rollouts under way", html! {}, under_way))
                    (ui::card("releases", "Releases", html! {}, shares("on_release", &spread(devices.iter().map(release_of)), devices.len())))
                    (ui::card("versions", "Agent versions", html! {}, shares("version", &spread(devices.iter().map(version_of)), devices.len())))
                }
            }
            (Command::runner("fleet.status"))
        }
    };
    Ok(Page::new("Overview", "Overview", body))
}
