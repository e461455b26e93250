//! Forms that call one runner. Each is a row of `table.rs`.
//!
//! A form is shown by GET, and shown again, with its count and its command, whenever it is posted
//! without `go`. Only its button posts that.

mod made;
mod table;

use maud::{Markup, html};
use pinch_http::{Problem, Result, StatusCode};
use pinch_pattern::glob;
use pinch_roots::Digest;
use pinch_runtime::Args;
use pinch_runtime::process::split_words;
use pinch_value::{Map, Value};

pub(super) use self::table::ACTIONS;
use super::choice::{Choice, Chosen};
use super::command::{Command, has_alias};
use super::fields::need_unit;
use super::layout::Page;
use super::routes::Served;
use super::ui::{self, Input};
use super::{Fields, ROOT, Visit, text};
use crate::operations::Tree;
use crate::operations::views::ListKeys;
use crate::store::KeyState;

pub(super) struct Action {
    pub path: &'static str,
    pub runner: &'static str,
    title: &'static str,
    about: &'static str,
    subject: Subject,
    fields: &'static [Field],
    button: &'static str,
    /// It cannot be taken back.
    is_grave: bool,
    /// What is said afterwards.
    done: &'static str,
    /// Shows what the runner has given, in place of that.
    made: Option<fn(&Visit<'_>, &Value) -> Markup>,
}

/// The runner's first argument.
enum Subject {
    None,
    Devices,
    /// The keys in a state that the glob in the field `it` matches.
    Keys(KeyState),
    /// The field `it`, shown under this name.
    One(&'static str),
}

struct Field {
    name: &'static str,
    label: &'static str,
    kind: Kind,
    default: &'static str,
    example: &'static str,
    hint: &'static str,
    is_required: bool,
}

#[derive(PartialEq)]
enum Kind {
    Text,
    /// A time or a size, which must have its unit.
    Measure,
    Number,
    Flag,
    /// Further arguments by position.
    Words,
    /// `NAME=VALUE` pairs, as one mapping.
    Labels,
    /// The same, as arguments by name.
    NamedLabels,
}

/// A call as the form stands.
struct Call {
    args: Args,
    command: Command,
    /// What it is about.
    subject: Markup,
    /// Of its devices or keys.
    count: usize,
    /// The hash of its keys with their ids, if it is about keys.
    keys: Option<String>,
}

fn words(text: &str) -> Result<Vec<String>> {
    let words = split_words(text).map_err(|_| {
        Problem::bad_request("a quotation mark is not closed, or a \\ ends the text")
    })?;
    match words.iter().rev().skip(1).find(|word| word.ends_with(',')) {
        Some(word) => Err(Problem::bad_request(format!(
            "put only a space after {:?}, and no comma",
            word.trim_end_matches(',')
        ))),
        None => Ok(words),
    }
}

fn labels(text: &str) -> Result<Map> {
    let pair = |word: String| match word.split_once('=') {
        Some(("tgt" | "tgt_type", _)) | None => Err(Problem::bad_request(format!(
            "a label is NAME=VALUE, such as site=lobby, not {word:?}"
        ))),
        Some((name, value)) => Ok((name.to_owned(), value.to_owned())),
    };
    words(text)?.into_iter().map(pair).collect()
}

impl Call {
    /// What its button posts as `go`.
    fn agreement(&self) -> String {
        self.keys.clone().unwrap_or_else(|| self.count.to_string())
    }

    /// Refuses more devices than were shown, and any other keys.
    fn check(&self, go: &str) -> Result<()> {
        let why = match &self.keys {
            Some(keys) if keys == go => return Ok(()),
            Some(_) => "the keys have changed since you were shown them; check them again",
            None if go.parse::<usize>().is_ok_and(|seen| self.count <= seen) => return Ok(()),
            None => "more match now than you were shown; check them again",
        };
        Err(Problem::new(StatusCode::CONFLICT, why))
    }

    fn push(mut self, value: Value) -> Self {
        self.args.positional.push(value.clone());
        Self { command: self.command.value(value), ..self }
    }

    fn name(mut self, name: &str, value: Value) -> Self {
        self.args.named.insert(name, value.clone());
        Self { command: self.command.named(name, value), ..self }
    }

    fn on(mut self, chosen: &Chosen) -> Self {
        self.args.positional.push(chosen.target.expression.clone());
        let (command, count) = (self.command.raw(chosen.runner_word()), chosen.ids.len());
        let call = Self { command, count, subject: html! { (chosen) }, ..self };
        match &*chosen.target.kind {
            "glob" => call,
            kind => call.name("tgt_type", kind.into()),
        }
    }

    fn fill(self, field: &Field, text: &str) -> Result<Self> {
        Ok(match field.kind {
            _ if text.is_empty() => self,
            Kind::Text => self.name(field.name, text.into()),
            Kind::Measure => {
                let example = if field.example.is_empty() { field.default } else { field.example };
                need_unit(field.label, text, example)?;
                self.name(field.name, text.into())
            }
            Kind::Number if has_alias(text) => self.name(field.name, text.into()),
            Kind::Number => self.name(field.name, pinch_yaml::parse_arg(text)),
            Kind::Flag => self.name(field.name, true.into()),
            Kind::Words => words(text)?.into_iter().fold(self, |call, word| call.push(word.into())),
            Kind::Labels => self.name(field.name, labels(text)?.into()),
            Kind::NamedLabels => (labels(text)?.into_iter())
                .fold(self, |call, (name, value)| call.name(&name.to_string(), value)),
        })
    }
}

impl Action {
    fn value<'a>(&self, visit: &'a Visit<'_>, field: &Field) -> &'a str {
        let unset = if visit.is_posted() { "" } else { field.default };
        visit.fields.given(field.name).unwrap_or(unset).trim()
    }

    async fn call(&self, visit: &Visit<'_>) -> Result<Call> {
        let (args, command) = (Args::default(), Command::runner(self.runner));
        let call = Call { args, command, subject: html! {}, count: 1, keys: None };
        let it = || visit.fields.given("it").ok_or(Problem::bad_request("this link is not whole"));
        let call = match self.subject {
            Subject::None => call,
            Subject::Devices => call.on(&Choice::of(&visit.fields).resolve(visit).await?),
            Subject::One(name) => {
                let subject = html! { dl.facts { (ui::fact(name, it()?)) } };
                Call { subject, ..call.push(it()?.into()) }
            }
            Subject::Keys(state) => {
                let (mut keys, pattern) = (visit.execute(ListKeys(state)).await?, it()?);
                keys.retain(|key| glob(pattern, key.id.as_str()));
                let subject = match &keys[..] {
                    [one] => html! {
                        dl.facts {
                            (ui::fact("Device", one.id.as_str()))
                            (ui::fact("Fingerprint", html! { code { (one.key.fingerprint()) } }))
                        }
                    },
                    all => html! { p.matches { strong { (text::count(all.len(), "key")) } } },
                };
                let lines: String =
                    keys.iter().map(|it| format!("{} {}\n", it.id, it.key)).collect();
                let hash = Digest::of(lines.as_bytes()).to_string();
                let call = Call { subject, count: keys.len(), keys: Some(hash), ..call };
                match self.runner.ends_with("_dict") {
                    true => {
                        let ids: Value = keys.iter().map(|key| key.id.as_str()).collect();
                        call.push(pinch_value::map! { state.name() => ids }.into())
                    }
                    false => call.push(pattern.into()),
                }
            }
        };
        self.fields.iter().try_fold(call, |call, field| call.fill(field, self.value(visit, field)))
    }

    pub async fn serve(&self, visit: &Visit<'_>) -> Result<Served> {
        let call = self.call(visit).await;
        let (Ok(call), Some(go), true) = (&call, visit.fields.given("go"), visit.is_posted())
        else {
            return Ok(self.form(visit, call.as_ref().ok(), call.as_ref().err()).into());
        };
        let done = match call.check(go) {
            Ok(()) => self.carry_out(visit, call.args.clone()).await,
            Err(problem) => Err(problem),
        };
        Ok(done.unwrap_or_else(|problem| {
            self.form(visit, Some(call), Some(&problem)).status(problem.status).into()
        }))
    }

    fn stops_a_job(&self) -> bool {
        matches!(self.runner, "rollout.pause" | "rollout.cancel")
    }

    async fn carry_out(&self, visit: &Visit<'_>, args: Args) -> Result<Served> {
        if self.runner == "rollout.retry" {
            visit.need_devices()?;
        }
        let answer = visit.call(self.runner, args).await?;
        let value = match answer.tree {
            Tree::Job(jid) => return Ok(visit.redirect(&format!("jobs/{jid}")).into()),
            Tree::Value(value) if answer.retcode != 0 => {
                return Err(Problem::new(StatusCode::CONFLICT, text::shown(&value)));
            }
            Tree::Value(value)
                if self.stops_a_job() && text::field(&value, "state") == "finished" =>
            {
                return Err(Problem::new(
                    StatusCode::CONFLICT,
                    "the job had already run to its end",
                ));
            }
            Tree::Value(value) => value,
            _ => Value::Null,
        };
        let body = html! {
            div.sheet #done data-done=[self.made.is_none().then_some(self.done)] {
                h1 #form-title { (self.done) }
                @if let Some(made) = self.made { (made(visit, &value)) }
                div.actions { a.button.primary href="./" data-close { "Done" } }
            }
        };
        Ok(Page::new("", self.done, body).every(0).into())
    }

    fn form(&self, visit: &Visit<'_>, call: Option<&Call>, problem: Option<&Problem>) -> Page {
        let kept = match self.subject {
            Subject::None => Fields::default(),
            Subject::Devices => Choice::of(&visit.fields).0,
            Subject::Keys(_) | Subject::One(_) => visit.fields.only(&["it"]),
        };
        let count = call.map_or(0, |call| call.count);
        let go = call.map(Call::agreement).unwrap_or_default();
        let body = html! {
            form.sheet #form method="post" action=(self.path[ROOT.len() + 1..]) data-preview {
                h1 #form-title { (self.title) }
                p.about { (self.about) }
                div #form-subject { @if let Some(call) = call { (call.subject) } (kept.hidden()) }
                @for field in self.fields {
                    @let (&Field { name, label, example, hint, is_required, .. }, value) = (field, self.value(visit, field));
                    @if field.kind == Kind::Flag { (ui::checkbox(name, "true", label, !value.is_empty())) }
                    @else { (Input { name, label, value, example, hint, form: "form", list: None, is_required }) }
                }
                div #form-command { @if let Some(call) = call { (call.command) } }
                @if let Some(problem) = problem { (ui::fault(problem)) }
                div.actions #form-buttons {
                    a.button href="./" data-close { "Close" }
                    button.primary.grave[self.is_grave] name="go" value=(go) disabled[count == 0] { (self.button) }
                }
            }
        };
        Page::new("", self.title, body).every(0)
    }
}
