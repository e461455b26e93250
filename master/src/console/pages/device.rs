//! One device, with a tab for each thing that is known of it.

use std::time::Duration;

use maud::{Markup, html};
use pinch_client::request::{JobRequest, Target};
use pinch_http::{Problem, Result};
use pinch_proto::AgentId;
use pinch_render::masks::MASK;
use pinch_runtime::args;
use pinch_value::{Map, Value};

use super::{automation, data_use, job};
use crate::console::Visit;
use crate::console::choice::{Choice, release_of, version_of};
use crate::console::command::Command;
use crate::console::fields::{device_link, link, return_link};
use crate::console::layout::Page;
use crate::console::text::{self, field};
use crate::console::ui::{self, Tone};
use crate::fleet::Condition;
use crate::operations::views::{Device, ListDevices, ShowJob};

/// How long a device has to say what its schedule is.
const ANSWER_WAIT: Duration = Duration::from_secs(30);

const TABS: [(&str, &str); 7] = [
    ("", "Status"),
    ("/states", "Last state run"),
    ("/history", "History"),
    ("/grains", "Grains"),
    ("/pillar", "Pillar"),
    ("/schedules", "Schedules"),
    ("/terminal", "Terminal"),
];

pub(in crate::console) fn id_in(visit: &Visit<'_>) -> Result<AgentId> {
    visit.parts[0].parse().map_err(Problem::not_found)
}

async fn find(visit: &Visit<'_>) -> Result<Device> {
    let id = id_in(visit)?;
    let found = visit.execute(ListDevices(Some(Target::list([id.as_str()])))).await?.pop();
    found.ok_or_else(|| {
        Problem::not_found(format!("there is no device {id}, or none that you may see"))
    })
}

fn frame(visit: &Visit<'_>, device: &Device, tab: &str, content: Markup) -> Page {
    let (id, now) = (device.id.as_str(), visit.now());
    let (it, tabs) = (Choice::device(id), TABS.map(|(path, name)| (device_link(id) + path, name)));
    let about = html! {
        span.chips { (ui::condition(device.condition)) (ui::presence(device.is_online)) (ui::labels(&device.labels)) }
    };
    let actions = html! {
        @if device.hold.is_some() && visit.may("fleet.unhold") { (ui::action(&it.link("do/unhold"), "End the hold")) }
        @if device.hold.is_none() && visit.may("fleet.hold") { (ui::action(&it.link("do/hold"), "Put on hold")) }
        @if visit.clients.local { a.button.primary href=(it.link("run")) { "Run" } }
    };
    let body = html! {
        (ui::heading(id, about, actions))
        @if let Some(hold) = &device.hold {
            div #hold {
                (ui::notice(Tone::Held, html! {
                    strong { "On hold: " bdi { (hold.reason) } } ". Set by " bdi { (hold.user) } "; it ends " (text::ago(hold.until, now)) "."
                }))
            }
        }
        (ui::tabs("About this device", &tabs, tab))
        (content)
    };
    Page::new("Devices", format!("{id} · {tab}"), body)
}

fn alone(content: Markup, command: Command) -> Markup {
    html! { div.card #content { (content) } (command) }
}

async fn grains_of(visit: &Visit<'_>, id: &str) -> Result<Map> {
    let mut by_id = visit.look_up("cache.grains", args![id]).await?;
    Ok(by_id.remove(id).and_then(Value::into_map).unwrap_or_default())
}

pub(in crate::console) async fn status(visit: &Visit<'_>) -> Result<Page> {
    let (device, now) = (find(visit).await?, visit.now());
    let (id, it) = (device.id.as_str(), Choice::device(device.id.as_str()));
    let grains =
        if visit.may("cache.grains") { grains_of(visit, id).await? } else { Map::new() }.into();
    let facts = html! {
        div.body {
            @if let Some(detail) = &device.detail {
                (ui::notice(Tone::of_condition(device.condition), html! {
                    bdi { (detail) } " " a href={ (device_link(id)) "/states" } { "See the last run" }
                }))
            }
            dl.facts {
                (ui::fact("Last seen", html! {
                    @match device.last_seen { _ if device.is_online => "now", Some(time) => (text::ago(time, now)), None => "never" }
                }))
                (ui::fact("Last state run", html! { @if let Some((time, _)) = device.last_run() { (text::ago(time, now)) } @else { "never" } }))
                (ui::fact("Release", html! { a href=(link("devices", [("on_release", release_of(&device))])) { (release_of(&device)) } }))
                (ui::fact("Agent", version_of(&device)))
                @for (name, grain) in [("System", "osfinger"), ("Kernel", "kernelrelease"), ("Processor", "cpuarch")] {
                    @let value = text::cut(field(&grains, grain), 200);
                    @if !value.is_empty() { (ui::fact(name, value)) }
                }
                (ui::fact("Labels", html! { @if device.labels.is_empty() { "None" } @else { (ui::labels(&device.labels)) } }))
            }
            div.actions.start {
                @if visit.may("label.set") { (ui::action(&it.link("do/label"), "Set labels")) }
                @if visit.may("label.remove") && !device.labels.is_empty() { (ui::action(&it.link("do/unlabel"), "Remove labels")) }
                @if visit.may("fleet.retire") { (ui::action(&link("do/retire", [("it", id)]), "Retire")) }
            }
        }
    };
    let content = html! {
        div.pair #content { (ui::card("status", "Status", html! {}, facts)) (data_use::card(visit, id).await?) }
        (Command::runner("fleet.status").value(id))
    };
    Ok(frame(visit, &device, "Status", content))
}

pub(in crate::console) async fn states(visit: &Visit<'_>) -> Result<Page> {
    let device = find(visit).await?;
    let id = device.id.as_str();
    let apply = Choice::device(id).and("fun", "state.apply");
    let test = html! { a href=(apply.and("test", true).link("run")) { "Try a test run" } ", which changes nothing." };
    let shown = match device.last_run() {
        Some((_, jid)) if visit.may("jobs.list_job") => visit.execute(ShowJob(jid)).await?,
        _ => None,
    };
    let content = match shown.as_ref().and_then(|shown| Some((shown, shown.place_of(id)?))) {
        Some((shown, place)) => job::one_return(visit, shown, place).await?,
        None if device.condition == Condition::NeverRun => {
            html! { div.card #content { (ui::empty("No state run has reached the master", test)) } }
        }
        None => {
            html! { div.card #content { (ui::empty("Its last run has left the job cache, or you may not read it", test)) } }
        }
    };
    Ok(frame(visit, &device, "Last state run", content).every(5))
}

fn history_table(id: &str, lines: &[Value], now: i64) -> Markup {
    let rows = html! {
        @for line in lines {
            tr {
                td { (text::ago_in(line, "time", now)) }
                td {
                    @let name = html! { code { (field(line, "fun")) } };
                    @if let Ok(jid) = field(line, "jid").parse() { a href=(return_link(jid, id)) { (name) } } @else { (name) }
                    " " span.about.prose { (field(line, "args")) }
                }
                td { @if field(line, "schedule").is_empty() { (field(line, "user")) } @else { "schedule " bdi { (field(line, "schedule")) } } }
                td { (ui::outcome(&field(line, "outcome"))) }
                td.figure { (text::or_none(&field(line, "changed"))) }
                td { span.prose { (text::or_none(&field(line, "detail"))) } }
            }
        }
    };
    ui::table(
        "Jobs on this device",
        &["When", "Function", "By", "Outcome", "#Changes", "Detail"],
        rows,
    )
}

async fn lines(visit: &Visit<'_>, id: &str) -> Result<Vec<Value>> {
    Ok(visit.look("fleet.history", args![id]).await?.as_list().unwrap_or_default().into())
}

pub(in crate::console) async fn history(visit: &Visit<'_>) -> Result<Page> {
    let device = find(visit).await?;
    let id = device.id.as_str();
    let content = match lines(visit, id).await {
        Ok(lines) if lines.is_empty() => ui::empty(
            "No job that you may read has run here",
            html! { a href=(Choice::device(id).link("run")) { "Run one" } "." },
        ),
        Ok(lines) => history_table(id, &lines, visit.now()),
        Err(problem) => html! { div.body { (ui::fault(&problem)) } },
    };
    Ok(frame(visit, &device, "History", alone(content, Command::runner("fleet.history").value(id)))
        .every(5))
}

pub(in crate::console) async fn grains(visit: &Visit<'_>) -> Result<Page> {
    let device = find(visit).await?;
    let id = device.id.as_str();
    let content = match grains_of(visit, id).await {
        Ok(grains) if grains.is_empty() => {
            ui::empty("It has sent no grains yet", "It does when it first connects.")
        }
        Ok(grains) => ui::entries(&grains),
        Err(problem) => html! { div.body { (ui::fault(&problem)) } },
    };
    Ok(frame(visit, &device, "Grains", alone(content, Command::runner("cache.grains").value(id)))
        .every(10))
}

/// Only the keys and the shape are left.
fn mask(value: &mut Value) {
    match value {
        Value::List(items) => items.iter_mut().for_each(mask),
        Value::Map(map) => map.iter_mut().for_each(|(_, item)| mask(item)),
        other => *other = MASK.into(),
    }
}

pub(in crate::console) async fn pillar(visit: &Visit<'_>) -> Result<Page> {
    let device = find(visit).await?;
    let id = device.id.as_str();
    let mut found = match visit.may("cache.pillar") {
        true => {
            visit.look_up("cache.pillar", args![id]).await?.remove(id).and_then(Value::into_map)
        }
        false => None,
    };
    let is_broken = found.as_mut().is_some_and(|pillar| pillar.remove("_errors").is_some());
    for pillar in found.iter_mut() {
        pillar.remove("_labels");
        pillar.iter_mut().for_each(|(_, value)| mask(value));
    }
    let content = match found {
        None => ui::needs_grant("see this pillar", "cache.pillar and pillar.items"),
        Some(_) if is_broken => ui::empty(
            "Its pillar does not render",
            html! {
                "To see why, run " code { (Command::runner("pillar.show_pillar").value(id).line()) } "."
            },
        ),
        Some(pillar) if pillar.is_empty() => {
            ui::empty("Its pillar is empty", "Match it in the top file of your pillar roots.")
        }
        Some(pillar) => html! {
            header { p.about { "As the master would render it now. Every value is masked." } }
            (ui::entries(&pillar))
        },
    };
    let command = Command::new("pinch").word(id).word("pillar.items");
    Ok(frame(visit, &device, "Pillar", alone(content, command)).every(30))
}

pub(in crate::console) async fn schedules(visit: &Visit<'_>) -> Result<Page> {
    let device = find(visit).await?;
    let id = device.id.as_str();
    let asked = match () {
        () if !visit.may_run("schedule.list", std::slice::from_ref(&device.id)) => {
            ui::needs_grant("ask for its schedule", "schedule.list")
        }
        () if !device.is_online => ui::empty(
            "It is offline",
            "Only the device knows all of its schedule. This fills in when it is back.",
        ),
        () => ui::later(&(device_link(id) + "/schedules/asked"), "Asking the device…"),
    };
    let mut runs = if visit.may("fleet.history") { lines(visit, id).await? } else { Vec::new() };
    runs.retain(|line| !field(line, "schedule").is_empty());
    runs.truncate(20);
    let runs = match runs.is_empty() {
        true => ui::empty(
            "No scheduled job has reported",
            "Runs show here when their results reach the master.",
        ),
        false => history_table(id, &runs, visit.now()),
    };
    let content = html! {
        (ui::card("schedule", "Schedule", html! {}, asked))
        (ui::card("runs", "Latest runs", html! {}, runs))
        (Command::new("pinch").word(id).word("schedule.list"))
    };
    Ok(frame(visit, &device, "Schedules", content).every(5))
}

/// It starts a job, which only reads.
async fn ask_for_schedule(visit: &Visit<'_>) -> Result<Map> {
    visit.need_devices()?;
    let (id, args) = (id_in(visit)?, args![; return_yaml = false].into_list());
    let admitted =
        visit.execute(JobRequest::new(Target::list([id.as_str()]), "schedule.list", args)).await?;
    let jid = admitted.submit().map_err(Problem::unavailable)?;
    let ended = async {
        loop {
            match visit.execute(ShowJob(jid)).await? {
                Some(shown) if shown.job.finished.is_some() => return Ok(shown),
                _ => visit.console.runtime.sleep(Duration::from_millis(200)).await,
            }
        }
    };
    let silent =
        || Problem::unavailable("the device has not answered; open this tab again to ask again");
    let ended: Result<_> =
        visit.console.runtime.within(ANSWER_WAIT, ended).await.ok_or_else(silent)?;
    let read = ended?.read(&[0], |_, value| value.ok()).await.map_err(crate::console::problem)?;
    match read.into_iter().flatten().next() {
        Some(Value::Map(jobs)) => Ok(jobs),
        Some(Value::Str(said)) => Err(Problem::unavailable(format!("the device says: {said}"))),
        _ => Err(silent()),
    }
}

pub(in crate::console) async fn asked_schedules(visit: &Visit<'_>) -> Result<Page> {
    let body = match ask_for_schedule(visit).await {
        Ok(jobs) => {
            automation::schedule_table(jobs.into(), "Give it one under schedule in its pillar.")
        }
        Err(problem) => html! { div.body { (ui::fault(&problem)) } },
    };
    Ok(Page::new("Devices", "Schedule", body).every(0))
}

pub(in crate::console) async fn terminal(visit: &Visit<'_>) -> Result<Page> {
    let device = find(visit).await?;
    let (id, config) = (device.id.as_str(), &visit.console.config);
    let content = html! {
        @if !visit.may_use("shell", &device.id) { (ui::needs_grant("open a terminal here", "allow:shell")) }
        @else {
            div #terminal data-terminal={ (device_link(id)) "/terminal/socket" } data-keep {
                header {
                    p.about role="status" {
                        "A login shell, over the link that the device has already."
                        @if config.shell_record() || config.shell_record_required() { " What it shows is recorded." }
                    }
                    div.actions {
                        button.primary type="button" data-open disabled { "Open a terminal" }
                        button type="button" data-end hidden { "End" }
                    }
                }
                div.screen hidden {
                    pre {}
                    textarea aria-label="Terminal. To leave it by keyboard, press Shift and Tab." autocapitalize="off"
                        autocomplete="off" spellcheck="false" {}
                }
                div.keys hidden {
                    @for (name, key) in [("Esc", "Escape"), ("Tab", "Tab"), ("Ctrl-C", "c"), ("Ctrl-D", "d"), ("Up", "ArrowUp"), ("Down", "ArrowDown")] {
                        button type="button" data-key=(key) { (name) }
                    }
                    span.about { "Shift-Tab leaves the terminal." }
                }
                noscript { "A terminal needs JavaScript." }
            }
        }
    };
    Ok(frame(
        visit,
        &device,
        "Terminal",
        alone(
            content,
            Command::new("pinch-shell").word(&if id.contains('@') {
                format!("@{id}")
            } else {
                id.into()
            }),
        ),
    )
    .every(5))
}
