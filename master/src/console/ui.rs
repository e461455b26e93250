//! The parts that pages are made of.

use maud::{Markup, Render, html};
use pinch_http::{Problem, StatusCode};
use pinch_proto::Outcome;
use pinch_value::{Map, Value};

use super::fields::{device_link, link};
use super::text::{self, number};
use crate::fleet::Condition;
use crate::store::{Labels, State};

/// How something stands. Each has a shape and a pattern as well as a colour.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Tone {
    Good,
    Warn,
    Bad,
    Busy,
    Idle,
    Held,
}

impl Tone {
    pub fn class(self) -> &'static str {
        ["good", "warn", "bad", "busy", "idle", "held"][self as usize]
    }

    /// On a grid of 16.
    pub fn shape(self) -> &'static str {
        match self {
            Self::Good => "M3.5 8.5l3 3 6-7",
            Self::Warn => "M8 2.5l6 10.5H2zM8 7v2.5",
            Self::Bad => "M4 4l8 8m0-8l-8 8",
            Self::Busy => "M5 3.5v9L12.5 8z",
            Self::Idle => "M8 3.5a4.5 4.5 0 100 9 4.5 4.5 0 000-9",
            Self::Held => "M5.5 4v8m5-8v8",
        }
    }

    pub fn of_condition(condition: Condition) -> Self {
        match condition {
            Condition::InSync => Self::Good,
            Condition::Drifted => Self::Warn,
            Condition::Failed => Self::Bad,
            Condition::NeverRun => Self::Idle,
        }
    }

    pub fn of_outcome(outcome: Outcome) -> Self {
        match outcome {
            Outcome::Succeeded => Self::Good,
            _ if outcome.is_failure() => Self::Bad,
            _ => Self::Warn,
        }
    }

    pub fn of_state(state: State) -> Self {
        match state {
            State::Ready | State::Parked => Self::Idle,
            State::Sent(_) => Self::Busy,
            State::Ended(outcome) => Self::of_outcome(outcome),
        }
    }
}

impl Render for Tone {
    fn render(&self) -> Markup {
        html! { span.mark.(self.class()) { (icon(self.shape())) } }
    }
}

pub(super) fn icon(shape: &str) -> Markup {
    html! { svg.icon viewBox="0 0 16 16" aria-hidden="true" { path d=(shape) {} } }
}

pub(super) fn badge(tone: Tone, words: &str) -> Markup {
    html! { span.badge.(tone.class()) { (icon(tone.shape())) (words) } }
}

pub(super) fn condition(condition: Condition) -> Markup {
    badge(Tone::of_condition(condition), &text::sentence(condition.name()))
}

pub(super) fn presence(is_online: bool) -> Markup {
    html! { span.presence.on[is_online] { @if is_online { "Online" } @else { "Offline" } } }
}

/// As a target's state is named in links and by `rollout.show`.
pub(super) fn state_name(state: State) -> &'static str {
    match state {
        State::Ready | State::Parked => "waiting",
        State::Sent(_) => "running",
        State::Ended(outcome) => outcome.name(),
    }
}

/// For an outcome of a job's target or of an audit row, by its name.
pub(super) fn outcome(name: &str) -> Markup {
    let tone = match (Outcome::from_name(name), name) {
        (Some(outcome), _) => Tone::of_outcome(outcome),
        (_, "open" | "started" | "running") => Tone::Busy,
        (_, "refused") => Tone::Bad,
        _ => Tone::Idle,
    };
    badge(tone, &text::sentence(name))
}

pub(super) fn device(id: &str) -> Markup {
    html! { a.id href=(device_link(id)) { (id) } }
}

pub(super) fn labels(labels: &Labels) -> Markup {
    html! {
        span.chips {
            @for (name, value) in labels.map() {
                @let label = format!("{name}:{value}");
                a.chip href=(link("devices", [("q", &label), ("tgt_type", "label")])) { (label) }
            }
        }
    }
}

/// The top of a page: its name, a line about it, and its actions.
pub(super) fn heading(title: impl Render, about: impl Render, actions: Markup) -> Markup {
    html! { header #heading { div { h1 { (title) } div.about { (about) } } div.actions { (actions) } } }
}

/// `id` lets a live page keep what is open or chosen in it when another card comes or goes.
pub(super) fn card(id: &str, title: &str, beside: Markup, body: Markup) -> Markup {
    html! { section.card id=(id) { header { h2 { (title) } div.actions { (beside) } } (body) } }
}

/// A link to a form, which opens over the page.
pub(super) fn action(link: &str, words: &str) -> Markup {
    html! { a.button href=(link) data-dialog { (words) } }
}

pub(super) fn main_action(link: &str, words: &str) -> Markup {
    html! { a.button.primary href=(link) data-dialog { (words) } }
}

/// What stands where there is nothing, and says what to do next.
pub(super) fn empty(title: &str, next: impl Render) -> Markup {
    html! { div.empty { p { strong { (title) } } div { (next) } } }
}

pub(super) fn notice(tone: Tone, body: impl Render) -> Markup {
    html! { div.notice.(tone.class()) { (icon(tone.shape())) div { (body) } } }
}

/// A message of the master's, which begins in lower case, as a sentence.
pub(super) fn reason(message: &str) -> String {
    let message = text::cut(message.trim_end_matches('.').into(), 2000);
    let first = message.split(' ').next().unwrap_or_default();
    let is_word =
        ["a", "an", "no", "the", "there", "this", "it", "you", "give", "only", "name", "job"];
    match is_word.contains(&first) {
        true => format!("{}{}.", text::sentence(first), &message[first.len()..]),
        false => format!("{message}."),
    }
}

pub(super) fn fault(problem: &Problem) -> Markup {
    let advice =
        (problem.status == StatusCode::FORBIDDEN).then_some(" Ask an administrator for it.");
    html! { div #fault role="alert" { (notice(Tone::Bad, html! { (reason(&problem.message)) (advice.unwrap_or_default()) })) } }
}

/// In the place of a part of a page.
pub(super) fn needs_grant(what: &str, grant: &str) -> Markup {
    let next = html! { "Ask an administrator for a grant of " code { (grant) } "." };
    empty(&format!("You may not {what}"), next)
}

/// A part that takes long, or that must not be asked for again with each refresh.
pub(super) fn later(link: &str, meanwhile: &str) -> Markup {
    html! {
        div.later id={ "later-" (link) } data-load=(link) {
            p.loading role="status" { (meanwhile) " " a href=(link) { "Open it by itself" } " if this takes long." }
        }
    }
}

pub(super) fn copyable(label: &str, text: &str) -> Markup {
    html! {
        div.command {
            span.caption { (label) }
            code { (text) }
            button type="button" data-copy aria-label={ "Copy: " (label) } { "Copy" }
        }
    }
}

pub(super) fn code(text: &str) -> Markup {
    // A browser drops one line break from the start of a bare `pre`.
    html! { pre { code { (text) } } }
}

/// A column whose name begins with `#` holds numbers, and one named `.` buttons.
pub(super) fn table(label: &str, columns: &[&str], rows: Markup) -> Markup {
    let head = html! {
        @for name in columns {
            @if let Some(name) = name.strip_prefix('#') { th.figure scope="col" { (name) } }
            @else if *name == "." { th scope="col" { span.unseen { "Actions" } } }
            @else { th scope="col" { (name) } }
        }
    };
    table_under(label, head, rows)
}

pub(super) fn table_under(label: &str, head: Markup, rows: Markup) -> Markup {
    html! {
        div.scroll role="group" aria-label=(label) tabindex="0" {
            table { thead { tr { (head) } } tbody { (rows) } }
        }
    }
}

/// Each tab is a page of its own: its link and its name.
pub(super) fn tabs(label: &str, all: &[(String, &str)], current: &str) -> Markup {
    html! {
        nav.tabs #tabs aria-label=(label) {
            @for (link, name) in all {
                a href=(link) aria-current=[(*name == current).then_some("page")] { (name) }
            }
        }
    }
}

pub(super) fn fact(name: &str, value: impl Render) -> Markup {
    html! { div { dt { (name) } dd { (value) } } }
}

/// A mapping that a device or a user has made, by its keys.
pub(super) fn entries(map: &Map) -> Markup {
    let mut all = Vec::from_iter(map.iter().map(|(key, value)| (key.to_string(), value)));
    all.sort_by(|one, other| one.0.cmp(&other.0));
    // A list of words, such as a processor's flags, would otherwise take a page.
    let shown = |value: &Value| match value.as_list() {
        Some(items @ [_, ..]) if items.iter().all(|it| it.as_map().is_none()) => {
            text::shown(&Vec::from_iter(items.iter().map(Value::to_string)).join(", ").into())
        }
        _ => text::shown(value),
    };
    html! { dl.entries { @for (key, value) in &all { (fact(key, code(&shown(value)))) } } }
}

pub(super) fn percent(part: usize, whole: usize) -> f64 {
    100.0 * part as f64 / whole.max(1) as f64
}

/// Shares of a whole, side by side. The figures are said beside it, so it is only a picture.
pub(super) fn bar(parts: &[(Tone, usize)], whole: usize) -> Markup {
    let mut before = 0;
    let mut start = |count: usize| {
        before += count;
        // One of thousands must still show.
        percent(before - count, whole).min(99.0)
    };
    html! {
        svg.bar aria-hidden="true" {
            @for (tone, count) in parts.iter().filter(|(_, count)| *count > 0) {
                rect.(tone.class()) x=(format!("{:.2}%", start(*count))) height="100%"
                    width=(format!("{:.2}%", percent(*count, whole).max(1.0))) {}
            }
        }
    }
}

/// Links to the pages before and after, for a list that is counted.
pub(super) fn pager(
    skipped: usize,
    size: usize,
    total: usize,
    to: impl Fn(usize) -> String,
) -> Markup {
    html! {
        @if total > size {
            div.pager {
                span { (number(skipped + 1)) "–" (number(total.min(skipped + size))) " of " (number(total)) }
                @if skipped > 0 { a.button href=(to(skipped.saturating_sub(size))) { "Previous" } }
                @if skipped + size < total { a.button href=(to(skipped + size)) { "Next" } }
            }
        }
    }
}

/// The same for a log, which is only ever gone through from its end.
pub(super) fn older(newest: Option<String>, next: Option<String>) -> Markup {
    html! {
        @if newest.is_some() || next.is_some() {
            div.pager {
                @if let Some(link) = newest { a.button href=(link) { "Newest" } }
                @if let Some(link) = next { a.button href=(link) { "Older" } }
            }
        }
    }
}

/// A labelled line of text in a form.
#[derive(Default)]
pub(super) struct Input<'a> {
    pub name: &'a str,
    pub label: &'a str,
    pub value: &'a str,
    pub example: &'a str,
    pub hint: &'a str,
    /// Makes its id differ from that of another form's field of this name.
    pub form: &'a str,
    pub list: Option<&'a str>,
    pub is_required: bool,
}

impl Render for Input<'_> {
    fn render(&self) -> Markup {
        let id = format!("{}-{}", self.form, self.name);
        let hint = (!self.hint.is_empty()).then(|| format!("{id}-hint"));
        html! {
            div.field id={ (id) "-field" } {
                label for=(id) { (self.label) }
                input id=(id) name=(self.name) value=(self.value) placeholder=(self.example) list=[self.list]
                    required[self.is_required] aria-describedby=[&hint] autocomplete="off"
                    autocapitalize="off" spellcheck="false";
                @if let Some(id) = &hint { small id=(id) { (self.hint) } }
            }
        }
    }
}

/// The choices are values with their names.
pub(super) fn select(name: &str, label: &str, chosen: &str, choices: &[(&str, &str)]) -> Markup {
    html! {
        div.field id={ "pick-" (name) "-field" } {
            label for={ "pick-" (name) } { (label) }
            select id={ "pick-" (name) } name=(name) {
                @for (value, words) in choices { option value=(value) selected[*value == chosen] { (words) } }
            }
        }
    }
}

pub(super) fn checkbox(name: &str, value: &str, label: &str, is_on: bool) -> Markup {
    html! { label.check { input type="checkbox" name=(name) value=(value) checked[is_on]; (label) } }
}
