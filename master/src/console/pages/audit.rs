//! Who has done what, and their shell sessions.

use maud::{Markup, html};
use pinch_http::{Problem, Result};
use pinch_pattern::has_wildcards;
use pinch_runtime::{Args, args};
use pinch_value::{Map, Value};

use crate::console::Visit;
use crate::console::command::Command;
use crate::console::fields::link;
use crate::console::layout::Page;
use crate::console::text::{self, NONE, field};
use crate::console::ui::{self, Input, Tone};
use crate::history::words;

const PAGE: usize = 40;

/// Every outcome but `allowed`, which is that of a look.
const ALL_BUT_READING: &str = "[!a]*";

fn frame(visit: &Visit<'_>, tab: &str, content: Markup) -> Page {
    let all = [("audit", "Log", "audit.search"), ("audit/sessions", "Sessions", "shell.list")];
    let tabs = Vec::from_iter(
        all.into_iter().filter(|it| visit.may(it.2)).map(|(path, name, _)| (path.to_owned(), name)),
    );
    let body = html! {
        (ui::heading("Audit", "Every action and every refusal, whether by the console, the API or the commands.", html! {}))
        (ui::tabs("Audit", &tabs, tab))
        (content)
    };
    Page::new("Audit", format!("Audit · {tab}"), body).every(5)
}

fn row(row: &Value) -> Markup {
    let (ids, jid) =
        (row.get("ids").and_then(Value::as_list).unwrap_or_default(), field(row, "jid"));
    let args =
        row.get("request").and_then(|it| it.get("arg")?.as_list()).map(words).unwrap_or_default();
    let what = html! { code { (text::cut(field(row, "function"), 100)) } };
    html! {
        tr {
            td { @if let Some(time) = text::time_in(row, "time") { time title=(field(row, "time")) { (text::utc(time, "%b %-d, %H:%M:%S")) } } }
            td { bdi { (field(row, "user")) } br; span.about { (field(row, "via")) " " (field(row, "address")) } }
            td {
                span.prose {
                    (field(row, "action")) " "
                    @if field(row, "action") == "job" && !jid.is_empty() { a href={ "jobs/" (jid) } { (what) } } @else { (what) }
                    " " span.about { (text::cut(args, 160)) }
                }
            }
            td { @match ids { [] => (NONE), [one] => (ui::device(&one.to_string())), all => (text::devices(all.len())) } }
            td { (ui::outcome(&field(row, "outcome"))) br; span.about.prose { (text::cut(field(row, "detail"), 200)) } }
        }
    }
}

pub(in crate::console) async fn log(visit: &Visit<'_>) -> Result<Page> {
    let (fields, mut terms) = (&visit.fields, Map::new());
    for (name, value) in fields.only(&["user", "function", "id", "action", "outcome"]).iter() {
        let is_exact = ["action", "outcome"].contains(&name) || has_wildcards(value);
        terms.insert(name, if is_exact { value.into() } else { format!("*{}*", value.trim()) });
    }
    // Open pages read far more often than anyone acts.
    terms.extend((!fields.has("outcome")).then_some(("outcome", ALL_BUT_READING)));
    terms.extend(fields.given("until").map(|day| ("end_time", format!("{day} 23:59:59.999999"))));
    let command = terms.iter().fold(Command::runner("audit.search"), |it, (name, value)| {
        it.named(&name.to_string(), value)
    });
    terms.extend(fields.parsed::<u64>("before").map(|position| ("before", position)));
    terms.insert("limit", PAGE);
    let found = visit.look("audit.search", Args::named(terms)).await;
    let input = |name, label| Input {
        name,
        label,
        value: fields.text(name),
        form: "search",
        ..Input::default()
    };
    let actions = [
        ("", "Any"),
        ("job", "Jobs"),
        ("runner", "Runners"),
        ("wheel", "Keys"),
        ("shell", "Shells"),
        ("log*", "Sign-ins"),
    ];
    let outcomes = [
        ("", "All but looks"),
        ("*", "All"),
        ("succeeded", "Succeeded"),
        ("failed", "Failed"),
        ("refused", "Refused"),
    ];
    let content = html! {
        form.filters #search action="audit" role="search" data-preview {
            (input("user", "User")) (input("function", "Function")) (input("id", "Device"))
            (ui::select("action", "Kind", fields.text("action"), &actions))
            (ui::select("outcome", "Outcome", fields.text("outcome"), &outcomes))
            div.field { label for="until" { "Up to" } input #until type="date" name="until" value=(fields.text("until")); }
            button.unseen tabindex="-1" { "Search" }
        }
        div.card #log {
            @match found.as_ref().map(|rows| rows.as_list().unwrap_or_default()) {
                Err(problem) => div.body { (ui::fault(problem)) },
                Ok([]) => (ui::empty("No rows match", html! { "Change the search, or " a href="audit" { "show the newest" } "." })),
                Ok(rows) => {
                    (ui::table("Audit log", &["When (UTC)", "Who", "What", "On", "Outcome"], html! { @for it in rows { (row(it)) } }))
                    // A short page may have been cut for its size, so only the first row is known to be the last.
                    @let next = rows.last().map(|it| text::whole(it, "position")).filter(|position| *position > 1);
                    (ui::older(fields.has("before").then(|| fields.without(&["before"]).link("audit")), next.map(|it| fields.with("before", it).link("audit"))))
                },
            }
        }
        (command)
    };
    // A search that finds little reads the whole log.
    Ok(frame(visit, "Log", content).every(if fields.iter().next().is_some() { 30 } else { 5 }))
}

fn session_cells(session: &Value, now: i64) -> Markup {
    html! {
        td { (ui::device(&field(session, "id"))) }
        td { (field(session, "user")) }
        td { span.prose { (field(session, "what")) } }
        td { (text::ago_in(session, "started", now)) }
    }
}

async fn recordings(visit: &Visit<'_>) -> Result<Markup> {
    if !visit.may("shell.recordings") {
        return Ok(ui::needs_grant("list recordings", "shell.recordings"));
    }
    let all = visit.look("shell.recordings", args![]).await?;
    let all = all.as_list().unwrap_or_default();
    if all.is_empty() {
        let next = html! { "Terminals are recorded if the master's config has " code { "shell_record: true" } ". To replay them you need " code { "allow:recordings" } "." };
        return Ok(ui::empty("No recordings", next));
    }
    let skipped = visit.fields.skipped(PAGE, all.len());
    let rows = html! {
        @for session in all.iter().rev().skip(skipped).take(PAGE) {
            tr {
                (session_cells(session, visit.now()))
                td { span.prose { (field(session, "outcome")) } }
                td { div.actions { a.button href={ "audit/sessions/" (field(session, "session")) } { "Replay" } } }
            }
        }
    };
    Ok(html! {
        (ui::table("Recordings", &["Device", "User", "What", "Started", "Ended as", "."], rows))
        (ui::pager(skipped, PAGE, all.len(), |skip| link("audit/sessions", [("skip", &skip.to_string())])))
    })
}

pub(in crate::console) async fn sessions(visit: &Visit<'_>) -> Result<Page> {
    let open = visit.look("shell.list", args![]).await?;
    let rows = html! {
        @for session in open.as_list().unwrap_or_default().iter().rev().take(5 * PAGE) {
            tr {
                (session_cells(session, visit.now()))
                td { @if field(session, "state") == "attached" { (ui::badge(Tone::Busy, "Attached")) } @else { (ui::badge(Tone::Held, "Away")) } }
                td { div.actions { @if visit.may("shell.end") { (ui::action(&link("do/end-session", [("it", &field(session, "session"))]), "End")) } } }
            }
        }
    };
    let open = match open.truthy() {
        true => {
            ui::table("Open sessions", &["Device", "User", "What", "Started", "State", "."], rows)
        }
        false => ui::empty("No session is open", "Each device's page has a terminal."),
    };
    let content = html! {
        (ui::card("open", "Open now", html! {}, open))
        (ui::card("recordings", "Recordings", html! {}, recordings(visit).await?))
        (Command::new("pinch-shell").flag("--recordings", None))
    };
    Ok(frame(visit, "Sessions", content))
}

pub(in crate::console) async fn recording(visit: &Visit<'_>) -> Result<Page> {
    let all = visit.look("shell.recordings", args![]).await?;
    let found =
        all.as_list().unwrap_or_default().iter().find(|it| field(it, "session") == visit.parts[0]);
    let session =
        found.ok_or(Problem::not_found("there is no such recording, or you may not replay it"))?;
    let (name, id) = (field(session, "session"), field(session, "id"));
    let about = html! { bdi { (field(session, "what")) } ", by " bdi { (field(session, "user")) } ", " (text::ago_in(session, "started", visit.now())) };
    let body = html! {
        (ui::heading(html! { "Session on " bdi { (id) } }, about, html! { a.button href={ "audit/sessions/" (name) "/download" } download { "Download" } }))
        div.card #replay data-replay={ "audit/sessions/" (name) "/frames" } data-keep {
            header.player {
                button.primary type="button" data-play disabled { "Play" }
                input type="range" min="0" max="0" value="0" aria-label="Place in the recording";
                span.about role="status" aria-live="off" { "Loading…" }
            }
            div.screen tabindex="0" role="group" aria-label="What the terminal showed" { pre {} }
        }
        (Command::new("pinch-shell").flag("--recording", Some(&name)))
    };
    Ok(Page::new("Audit", format!("Session on {id}"), body).every(30))
}
