//! The fields of the Run page, and the job that they make.
//!
//! The arguments become words as on the command line, and those are read as `pinch` reads them. So the
//! command that the page shows is the very job.

use maud::{Markup, html};
use pinch_client::request::{JobRequest, Options};
use pinch_http::{Problem, Result};
use pinch_runtime::{Args, Declaration, Described};
use pinch_value::{Map, Value};
use pinch_yaml::split_keyword;

use crate::console::Fields;
use crate::console::choice::Chosen;
use crate::console::command::{Command, has_alias, word_for};
use crate::console::fields::need_unit;
use crate::console::ui::{self, Input};
use crate::store::is_state_run;

/// An option's name, its label and an example. One without an example is a checkbox, and one
/// whose example has a unit needs one.
type Setting = (&'static str, &'static str, &'static str);

const SETTINGS: [(&str, &[Setting]); 4] = [
    (
        "Pace",
        &[
            ("batch", "At a time", "10%"),
            ("batch_wait", "Wait between", "30s"),
            ("max_failures", "Halt after failures", "3"),
        ],
    ),
    (
        "Canaries",
        &[
            ("canary", "How many go first", "2"),
            ("canary_target", "Taken from", "N@ring:lab"),
            ("canary_pause", "Then wait for approval", ""),
        ],
    ),
    (
        "Health",
        &[
            ("health_check", "Check command", "curl -sf localhost"),
            ("health_timeout", "Try it for", "1m"),
            ("soak", "Soak for", "10m"),
            ("auto_revert", "Undo unless back within", "5m"),
        ],
    ),
    (
        "When",
        &[
            ("queue", "Wait for offline devices", "7d"),
            ("window", "Only between", "02:00-05:00"),
            ("deadline", "Stop a device after", "30m"),
            ("per_site", "Down at each site", "1"),
            ("site_label", "Label of a site", "site"),
        ],
    ),
];

fn settings() -> impl Iterator<Item = &'static Setting> {
    SETTINGS.iter().flat_map(|(_, group)| *group).chain([&("release", "Release", "v2")])
}

pub(super) struct Form<'a> {
    fields: &'a Fields,
    pub function: &'a str,
    /// `None` for a function of the user's own, or a mistake.
    pub declaration: Option<&'static Declaration>,
}

impl<'a> Form<'a> {
    pub fn of(fields: &'a Fields) -> Self {
        let function = fields.text("fun").trim();
        let declaration = pinch_catalog::REGISTRY.function(function).map(|it| &it.declaration);
        Self { fields, function, declaration }
    }

    /// The function, arguments and options of an earlier job.
    pub fn like(request: JobRequest, is_for_real: bool) -> Fields {
        let Args { positional, mut named } = Args::from_list(request.args.clone());
        let is_test = is_state_run(&request.function)
            && crate::store::is_test_run(&request.function, &request.args);
        let function =
            if request.function == "state.test" { "state.apply" } else { &request.function };
        named.retain(|name, _| !(is_test && name.as_str() == Some("test")));
        let named = named.iter().map(|(name, value)| format!("{name}={}", word_for(value)));
        let words = Vec::from_iter(positional.iter().map(word_for).chain(named)).join("\n");
        let mut fields = Fields::of([("fun", function), ("more", &words)]);
        let is_paced = request.options.batch.is_some() || request.options.has_canary();
        if is_for_real && !is_paced {
            fields = Self::with_care(fields);
        }
        fields = fields.and("test", if is_test && !is_for_real { "true" } else { "" });
        if request.options.failhard == Some(true) {
            fields = fields.with("max_failures", 1);
        }
        let options = request.into_map();
        settings().fold(fields, |fields, (name, ..)| match options.get(name) {
            None | Some(Value::Bool(false)) => fields,
            Some(Value::Float(seconds)) => fields.with(name, format!("{seconds}s")),
            Some(value) => fields.with(name, value),
        })
    }

    /// The options that a rollout starts from.
    pub fn with_care(fields: Fields) -> Fields {
        fields
            .and("canary", 1)
            .and("canary_pause", true)
            .and("batch", "10%")
            .and("max_failures", "5%")
    }

    /// Each that takes one value, with its default as it would be typed.
    fn parameters(&self) -> Vec<(String, Option<String>)> {
        let all = self.declaration.map(|it| Described::from(it).params).unwrap_or_default();
        let split = |it: String| match it.split_once('=') {
            Some((name, default)) => (name.to_owned(), Some(default.to_owned())),
            None => (it, None),
        };
        let is_own_field = |it: &(String, _)| it.0 == "test" && self.takes_test();
        all.into_iter()
            .filter(|it| !it.starts_with('*'))
            .map(split)
            .filter(|it| !is_own_field(it))
            .collect()
    }

    fn takes_test(&self) -> bool {
        is_state_run(self.function) && self.function != "state.test"
    }

    fn words(&self) -> Vec<String> {
        // What comes after `*args` can only be named.
        let is_one = |it: &pinch_runtime::Param| it.kind == pinch_runtime::ParamKind::One;
        let mut by_place =
            self.declaration.map_or(0, |it| it.params.iter().take_while(is_one).count());
        let mut words = Vec::new();
        for (place, (name, default)) in self.parameters().into_iter().enumerate() {
            let value = self.fields.given(&format!("arg.{name}"));
            if !value
                .is_some_and(|it| split_keyword(it).is_none() && (place == 0 || default.is_none()))
            {
                by_place = 0;
            }
            words.extend(value.map(|value| {
                match () {
                    () if place < by_place => value.into(),
                    // With a second = it would be read as a comparison.
                    () if value.starts_with('=') => {
                        format!("{name}={}", word_for(&Value::from(value)))
                    }
                    () => format!("{name}={value}"),
                }
            }));
        }
        let more = self.fields.text("more").lines().filter(|line| !line.trim().is_empty());
        words.extend(more.map(Into::into));
        words.extend((self.takes_test() && self.fields.has("test")).then(|| "test=True".into()));
        words
    }

    fn given(&self) -> impl Iterator<Item = (&'static Setting, &str)> {
        let each = settings().map(|setting| (setting, self.fields.text(setting.0).trim()));
        each.filter(|(_, value)| !value.is_empty())
    }

    pub fn request(&self, chosen: &Chosen) -> Result<JobRequest> {
        let words = self.words();
        if words.iter().any(|word| has_alias(word)) {
            return Err(Problem::bad_request(
                "an argument seems to have a YAML alias (&name and *name); write the value out, or use the command line",
            ));
        }
        for ((_, label, example), value) in self.given() {
            if example.starts_with(char::is_numeric) && example.ends_with(char::is_alphabetic) {
                need_unit(label, value, example)?;
            }
        }
        let (positional, named) = pinch_yaml::parse_args(&words);
        let mut given: Map = self.given().map(|((name, ..), value)| (*name, value)).collect();
        let options = Options::take(&mut given).map_err(Problem::bad_request)?;
        let request = JobRequest::new(
            chosen.target.clone(),
            self.function,
            Args { positional, named }.into_list(),
        );
        Ok(JobRequest { options, ..request })
    }

    pub fn command(&self, chosen: &Chosen) -> Command {
        let command = self
            .words()
            .iter()
            .fold(chosen.job_command().word(self.function), |it, word| it.word(word));
        self.given().fold(command, |command, ((name, _, example), value)| {
            command.flag(
                &format!("--{}", name.replace('_', "-")),
                (!example.is_empty()).then_some(value),
            )
        })
    }

    pub fn arguments(&self) -> Markup {
        let input = |(name, default): &(String, Option<String>)| {
            let (key, example) = (
                format!("arg.{name}"),
                default.as_deref().filter(|it| *it != "None").unwrap_or_default(),
            );
            let label = if default.is_some() { name.clone() } else { format!("{name} (needed)") };
            html! { (Input { name: &key, label: &label, value: self.fields.text(&key), example, form: "run", ..Input::default() }) }
        };
        let all = self.parameters();
        let (first, rest) =
            all.split_at(all.iter().take_while(|it| it.1.is_none()).count().max(1).min(all.len()));
        html! {
            @for parameter in first { (input(parameter)) }
            @if self.takes_test() {
                div #test { (ui::checkbox("test", "true", "Test run: show what would change, and change nothing", self.fields.has("test"))) }
            }
            details #more open[self.fields.has("more")] {
                summary { "More arguments" }
                div.grid { @for parameter in rest { (input(parameter)) } }
                div.field {
                    label for="run-more" { "Others, one on each line" }
                    textarea #run-more name="more" rows="3" spellcheck="false" autocapitalize="off" placeholder="name=value" {
                        (self.fields.text("more"))
                    }
                }
            }
        }
    }

    /// `releases` are the names to offer.
    pub fn options(&self, releases: &[String]) -> Markup {
        let input = |&(name, label, example): &Setting, list| {
            html! {
                @if example.is_empty() { (ui::checkbox(name, "true", label, self.fields.has(name))) }
                @else { (Input { name, label, value: self.fields.text(name), example: &format!("e.g. {example}"), form: "run", list, ..Input::default() }) }
            }
        };
        html! {
            details #options open[self.given().next().is_some()] {
                summary { "Rollout options" }
                div.grid { (input(&("release", "Release", "v2"), Some("release-names"))) }
                datalist #release-names { @for name in releases { option value=(name) {} } }
                @for (title, group) in SETTINGS {
                    fieldset { legend { (title) } div.grid { @for setting in group { (input(setting, None)) } } }
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_setting_is_an_option_of_a_job() {
        assert!(settings().all(|(name, ..)| Options::NAMES.contains(name)));
    }

    #[test]
    fn a_job_is_filled_in_again_with_its_very_arguments() {
        let args = ["a", "", " ", "b\r", "\u{3}", "c"].map(Value::from).to_vec();
        let target = pinch_client::request::Target::new("*", "glob");
        let fields = Form::like(JobRequest::new(target, "own.module", args.clone()), false);
        let words = Form::of(&fields).words();
        assert!(!words.concat().contains(char::is_control), "{words:?}");
        assert_eq!(pinch_yaml::parse_args(&words).0, args);
    }

    #[test]
    fn fields_become_the_words_of_the_command_line() {
        for (query, words) in [
            ("fun=grains.get&arg.key=a+b&arg.delimiter=/", &["a b", "delimiter=/"][..]),
            ("fun=cmd.run&arg.cmd=A%3D1+env", &["cmd=A=1 env"]),
            (
                "fun=state.apply&test=true&more=saltenv%3Ddev%0D%0A%0D%0A",
                &["saltenv=dev", "test=True"],
            ),
            ("fun=test.ping&test=true&arg.cmd=stale", &[]),
            ("fun=own.module&more=a%0Ab%3D2", &["a", "b=2"]),
        ] {
            assert_eq!(Form::of(&Fields::parse(query)).words(), words, "{query}");
        }
    }
}
