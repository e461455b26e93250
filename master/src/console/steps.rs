//! A state run's steps, and diffs.

use maud::{Markup, Render, html};
use pinch_value::Value;

use super::text::{self, field};
use super::ui::{self, Tone};
use crate::limits::SHOWN_TEXT_BYTES;

pub(super) struct Step<'a> {
    /// `MODULE_|-ID_|-NAME_|-FUNCTION`.
    key: &'a str,
    result: &'a Value,
}

/// In the order in which they ran. `None` for any return but a state run's.
pub(super) fn steps(run: &Value) -> Option<Vec<Step<'_>>> {
    let mut steps = Vec::new();
    for (key, result) in run.as_map().filter(|run| !run.is_empty())? {
        let key =
            key.as_str().filter(|key| key.contains("_|-") && result.get("result").is_some())?;
        steps.push(Step { key, result });
    }
    steps.sort_by_key(Step::place);
    Some(steps)
}

impl Step<'_> {
    pub fn place(&self) -> i64 {
        self.result.get("__run_num__").and_then(Value::as_int).unwrap_or_default()
    }

    fn changes(&self) -> Option<&Value> {
        self.result.get("changes").filter(|changes| changes.truthy())
    }

    pub fn verdict(&self) -> (Tone, &'static str) {
        match self.result.get("result") {
            Some(Value::Null) => (Tone::Warn, "Would change"),
            Some(result) if !result.truthy() => (Tone::Bad, "Failed"),
            _ if self.changes().is_some() => (Tone::Good, "Changed"),
            _ => (Tone::Idle, "Unchanged"),
        }
    }

    pub fn is_notable(&self) -> bool {
        self.verdict().0 != Tone::Idle
    }
}

/// It leaves out times and process ids, so that two devices that did the same look the same.
impl Render for Step<'_> {
    fn render(&self) -> Markup {
        let words: Vec<_> = self.key.split("_|-").collect();
        let ((tone, verdict), short) = (self.verdict(), |it: &str| text::cut(it.into(), 500));
        let (id, function) =
            (short(words[1]), short(&format!("{}.{}", words[0], words[words.len() - 1])));
        let (name, file) =
            (short(&field(self.result, "name")), short(&field(self.result, "__sls__")));
        let comment = self.result.get("comment").filter(|it| it.truthy() && self.is_notable());
        html! {
            div.step {
                div.title {
                    (ui::badge(tone, verdict)) strong { (id) }
                    span.about {
                        code { (function) }
                        @if name != id && !name.is_empty() { " " (name) }
                        @if !file.is_empty() { " in " (file) }
                    }
                }
                @if let Some(comment) = comment { p.comment { (text::shown(comment)) } }
                @if let Some(all) = self.changes() { (changes(all)) }
            }
        }
    }
}

fn changes(all: &Value) -> Markup {
    let Some(mut rest) = all.as_map().cloned() else { return ui::code(&text::shown(all)) };
    if rest.contains("retcode") {
        rest.remove("pid");
    }
    let texts =
        ["diff", "stdout", "stderr"].map(|key| (key, rest.remove(key).filter(Value::truthy)));
    html! {
        @for (key, value) in texts {
            @match value {
                Some(value) if key == "diff" => (diff(&text::plain(&value))),
                Some(value) => { span.caption { (key) } (ui::code(&text::shown(&value))) },
                None => {},
            }
        }
        @if !rest.is_empty() { (ui::code(&text::shown(&rest.into()))) }
    }
}

pub(super) fn diff(unified: &str) -> Markup {
    let unified = text::cut(unified.into(), SHOWN_TEXT_BYTES);
    // These name the two sides, which pinch's diffs leave empty.
    let lines = unified.lines().skip_while(|line| ["---", "+++"].contains(&line.trim_end()));
    html! {
        pre.diff {
            @for line in lines {
                @match line.as_bytes().first() {
                    Some(b'+') => ins { (line) },
                    Some(b'-') => del { (line) },
                    Some(b'@') => span.about { (line) },
                    _ => span { (line) },
                }
            }
        }
    }
}

/// All of one device's return.
pub(super) fn whole_return(value: &Value) -> Markup {
    let Some(steps) = steps(value) else {
        return html! { div.body { (ui::code(&text::shown(value))) } };
    };
    let (notable, quiet): (Vec<_>, Vec<_>) = steps.iter().partition(|step| step.is_notable());
    html! {
        div.rows {
            @for step in &notable { div { (step) } }
            @if !quiet.is_empty() {
                details #unchanged {
                    summary { (text::count(quiet.len(), "state")) " with nothing to do" }
                    @for step in quiet { (step) }
                }
            }
        }
    }
}
