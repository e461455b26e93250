//! Releases, what differs between two, and the rollouts that have been made.

use maud::{Markup, html};
use pinch_http::Result;
use pinch_runtime::{Args, args};
use pinch_value::{Map, Value};

use super::jobs;
use super::run_form::Form;
use crate::console::command::Command;
use crate::console::fields::link;
use crate::console::layout::Page;
use crate::console::text::{self, field, number};
use crate::console::ui::{self, Tone};
use crate::console::{Fields, Visit, steps};
use crate::operations::views::CompareFile;

const PAGE: usize = 15;
const PATHS: usize = 100;

fn applying(name: &str) -> Fields {
    Fields::of([("tgt", "*"), ("fun", "state.apply"), ("release", name)])
}

fn ways_on(visit: &Visit<'_>, name: &str) -> Markup {
    html! {
        @if visit.may_run("state.apply", &[]) {
            a.button href=(applying(name).and("test", true).link("run")) { "Plan" span.unseen { " " (name) } }
            a.button href=(Form::with_care(applying(name)).link("run")) { "Roll out" span.unseen { " " (name) } }
        }
    }
}

fn row(visit: &Visit<'_>, (name, release): (&str, &Value), before: Option<&str>) -> Markup {
    let defaults = release.get("default_for").and_then(Value::as_list).unwrap_or_default();
    let others = [
        ("release.set_default", "do/default-release", "Make default"),
        ("release.delete", "do/delete-release", "Delete"),
    ];
    html! {
        div.item {
            div {
                p.title {
                    strong { (name) }
                    @for label in defaults.iter().map(Value::to_string) {
                        span.chip { "default" @if label != "*" { " for " (label) } }
                    }
                    span.comment { (field(release, "comment")) }
                }
                p.about {
                    a href=(link("devices", [("on_release", name)])) { (text::devices(text::whole(release, "devices"))) " on it" }
                    " · made by " bdi { (field(release, "user")) } ", " (text::ago_in(release, "created", visit.now()))
                    @if let Some(before) = before.filter(|_| visit.may("release.diff")) {
                        " · " a href=(link("releases/compare", [("old", before), ("new", name)])) { "changes since " (before) }
                    }
                }
            }
            div.actions {
                (ways_on(visit, name))
                @if others.iter().any(|(runner, ..)| visit.may(runner)) {
                    details.menu id={ "more-" (name) } {
                        summary.button { "More" span.unseen { " for " (name) } }
                        div { @for (_, path, words) in others.iter().filter(|it| visit.may(it.0)) { a href=(link(path, [("it", name)])) data-dialog { (words) } } }
                    }
                }
            }
        }
    }
}

fn newest_first(all: &Map) -> Vec<(&str, &Value)> {
    all.iter().rev().filter_map(|(name, release)| Some((name.as_str()?, release))).collect()
}

pub(in crate::console) async fn page(visit: &Visit<'_>) -> Result<Page> {
    let all = visit.look_up("release.list", args![]).await?;
    let all = newest_first(&all);
    let skipped = visit.fields.skipped(PAGE, all.len());
    let list = html! {
        @if all.is_empty() {
            (ui::empty("No releases yet", "Devices get the live tree, with each edit as you save it. Make a release to choose when they get a change."))
        } @else {
            div.rows { @for at in (skipped..all.len()).take(PAGE) { (row(visit, all[at], all.get(at + 1).map(|it| it.0))) } }
            (ui::pager(skipped, PAGE, all.len(), |skip| link("releases", [("skip", &skip.to_string())])))
        }
    };
    let rollouts = match visit.may("jobs.list_page") {
        true => match jobs::list(visit, None, true, 10, |_| true).await?.0 {
            none if none.is_empty() => ui::empty(
                "No rollouts yet",
                "Plan a release to see what it would change, and then roll it out.",
            ),
            some => jobs::table(&some, visit.now()),
        },
        false => ui::needs_grant("list rollouts", "jobs.list_page"),
    };
    let actions = html! {
        @if let Some((newest, _)) = all.first().filter(|_| visit.may("release.diff")) {
            a.button href=(link("releases/compare", [("old", newest)])) { "Compare" }
        }
        @if visit.may("release.create") { (ui::main_action("do/create-release", "Make a release")) }
    };
    let body = html! {
        (ui::heading("Releases", "A release is the state tree and the pillar sources, frozen under a name.", actions))
        (ui::card("rollouts", "Rollouts", html! { a href="jobs?kind=rollouts" { "All rollouts" } }, rollouts))
        (ui::card("releases", "Releases", html! {}, list))
        (Command::runner("release.list"))
    };
    Ok(Page::new("Releases", "Releases", body))
}

fn pair(fields: &Fields) -> Args {
    let names = [fields.text("old")].into_iter().chain(fields.given("new"));
    Args { positional: names.map(Value::from).collect(), named: Map::new() }
}

pub(in crate::console) async fn compare(visit: &Visit<'_>) -> Result<Page> {
    let (all, fields) = (visit.look_up("release.list", args![]).await?, &visit.fields);
    let names: Vec<_> = newest_first(&all).into_iter().map(|(name, _)| (name, name)).collect();
    let command =
        pair(fields).positional.into_iter().fold(Command::runner("release.diff"), Command::value);
    let actions = html! { @if let Some(new) = fields.given("new") { (ways_on(visit, new)) } };
    let body = html! {
        (ui::heading("Compare releases", "Which files differ. A plan shows what that would change on devices.", actions))
        form.filters #search action="releases/compare" data-preview {
            (ui::select("old", "From", fields.text("old"), &names))
            (ui::select("new", "To", fields.text("new"), &[&[("", "The live tree")], &names[..]].concat()))
            button.unseen tabindex="-1" { "Compare" }
        }
        // The live tree is frozen for each comparison, so it is not done again with each refresh.
        div.card #paths { (ui::later(&fields.only(&["old", "new", "skip"]).link("releases/paths"), "Comparing…")) }
        (command)
    };
    Ok(Page::new("Releases", "Compare releases", body).every(10))
}

/// Each is its half of the tree, its environment, what has become of it, and its path.
fn changed(diff: &Value) -> Vec<[String; 4]> {
    fn entries(value: Option<&Value>) -> impl Iterator<Item = (&Value, &Value)> {
        value.and_then(Value::as_map).into_iter().flatten()
    }
    let mut all = Vec::new();
    for half in ["files", "pillar"] {
        for (environment, kinds) in entries(diff.get(half)) {
            for (kind, paths) in entries(Some(kinds)) {
                let each = |path: &Value| {
                    [half.into(), environment.to_string(), kind.to_string(), path.to_string()]
                };
                all.extend(paths.as_list().unwrap_or_default().iter().map(each));
            }
        }
    }
    all.sort_by(|one, other| (&one[..2], &one[3]).cmp(&(&other[..2], &other[3])));
    all
}

pub(in crate::console) async fn paths(visit: &Visit<'_>) -> Result<Page> {
    let (diff, fields) = (
        visit.look("release.diff", pair(&visit.fields)).await?,
        visit.fields.only(&["old", "new"]),
    );
    let all = changed(&diff);
    let skipped = visit.fields.skipped(PATHS, all.len());
    let shows_text = fields.has("new") && visit.may_run(CompareFile::FUNCTION, &[]);
    let body = html! {
        @if all.is_empty() { (ui::empty("They have the same files", "Choose two others above.")) }
        @else {
            header {
                h2 { (number(all.len())) @if all.len() == 1 { " file differs" } @else { " files differ" } }
                span.about { @if shows_text { "Open one to see its lines. Pillar is never shown." } }
            }
            div.rows {
                @for [half, environment, kind, path] in all.iter().skip(skipped).take(PATHS) {
                    @let tone = match &**kind { "added" => Tone::Good, "removed" => Tone::Bad, _ => Tone::Warn };
                    @let title = html! {
                        span.title { (ui::badge(tone, &text::sentence(kind))) code { (path) } span.about { @if half == "pillar" { "pillar, " } (environment) } }
                    };
                    @if shows_text && half == "files" {
                        details.file { summary { (title) } (ui::later(&fields.with("env", environment).with("path", path).link("releases/file"), "Reading…")) }
                    } @else { div.file { (title) } }
                }
            }
            (ui::pager(skipped, PATHS, all.len(), |skip| fields.with("skip", skip).link("releases/compare")))
        }
        @if let Some(commits) = diff.get("commits") { div.body { span.caption { "Git commits" } (ui::code(&text::shown(commits))) } }
    };
    Ok(Page::new("Releases", "Files that differ", body).every(0))
}

pub(in crate::console) async fn file(visit: &Visit<'_>) -> Result<Page> {
    let [old, new, environment, path] =
        ["old", "new", "env", "path"].map(|name| visit.fields.text(name).to_owned());
    let body = match visit.execute(CompareFile { old, new, environment, path }).await {
        Ok(diff) if diff.is_empty() => {
            html! { p.about { "Its text is the same; its mode or its link differs." } }
        }
        Ok(diff) => steps::diff(&diff),
        Err(problem) => ui::fault(&problem),
    };
    Ok(Page::new("Releases", visit.fields.text("path"), body).every(0))
}
