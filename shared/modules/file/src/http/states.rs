//! States that ask a web server and check its answer.

use std::time::Duration;

use pinch_runtime::{Args, Cx, Error, Extra, OneOrMany, Report, Result, Step, states};
use pinch_value::{Map, Value, did_you_mean};

use super::query::{lacking, repeat};
use crate::edit::pattern::{Flags, Pattern};

states! {
    /// Asks the URL `name`, and fails unless the answer has the text `match` and the `status`, or
    /// one of a list of them. With `match_type` or `status_type: pcre` that is a regular
    /// expression. With `wait_for`, it first waits that many seconds for an answer that is no
    /// error. Further arguments are those of the function `http.query`. A test run asks nothing.
    #[refuses = unsupported]
    "http.query" fn query(
        step, name: String, r#match: Option<String> = None, match_type: String = "string".into(),
        status: OneOrMany<String> = OneOrMany::default(), status_type: String = "string".into(),
        wait_for: Duration = Duration::ZERO, request_interval: Duration = Duration::from_secs(1),
        kwargs: Extra,
    ) {
        let check = Check::new(r#match, &match_type, status.0, &status_type)?;
        let is_done = |_: &Report, answer: &Value| answer.get("error").is_none();
        check.run(step, name, kwargs.0, [wait_for, request_interval], &is_done)
    }

    /// Repeats the state `http.query` every `request_interval` seconds until it succeeds, or
    /// `wait_for` seconds have passed.
    #[refuses = unsupported]
    "http.wait_for_successful_query" fn wait_for_successful_query(
        step, name: String, wait_for: Duration = Duration::from_secs(300),
        r#match: Option<String> = None, match_type: String = "string".into(),
        status: OneOrMany<String> = OneOrMany::default(), status_type: String = "string".into(),
        request_interval: Duration = Duration::from_secs(1), kwargs: Extra,
    ) {
        let check = Check::new(r#match, &match_type, status.0, &status_type)?;
        let is_done = |report: &Report, _: &Value| report.result == Some(true);
        check.run(step, name, kwargs.0, [wait_for, request_interval], &is_done)
    }
}

fn unsupported(_: &Cx, given: &Map) -> Option<String> {
    lacking(given, given.get("opts").and_then(Value::as_map).unwrap_or(&Map::new()))
}

/// Each is the text that was given, and its pattern if it is one.
struct Check {
    text: Option<(String, Option<Pattern>)>,
    statuses: Vec<(String, Option<Pattern>)>,
}

impl Check {
    fn new(
        text: Option<String>,
        text_type: &str,
        statuses: Vec<String>,
        status_type: &str,
    ) -> Result<Self> {
        if text.is_none() && statuses.is_empty() {
            return Err(Error::invalid(
                "Either match text (match) or a status code (status) is required.",
            ));
        }
        let compile = |text: String, kind: &str| match kind {
            "string" | "list" => Ok((text, None)),
            "pcre" => Pattern::new(&text, Flags::NONE).map(|pattern| (text, Some(pattern))),
            _ => {
                Err(Error::invalid(format!("a match or a status is a string or pcre, not {kind}")))
            }
        };
        let statuses =
            statuses.into_iter().map(|it| compile(it, status_type)).collect::<Result<_>>()?;
        Ok(Self { text: text.map(|it| compile(it, text_type)).transpose()?, statuses })
    }

    fn run(
        &self,
        step: &Step<'_>,
        url: String,
        mut named: Map,
        [patience, interval]: [Duration; 2],
        is_done: &dyn Fn(&Report, &Value) -> bool,
    ) -> Result<Report> {
        let params = step.registry().function("http.query").map(|it| it.declaration.params);
        let names = || params.unwrap_or_default().iter().map(|param| param.name);
        let mut ignored: Vec<String> = named.keys().map(Value::to_string).collect();
        ignored.retain(|key| !names().any(|name| name == key));
        named.extend([("text", true), ("status", true), ("test", step.test)]);
        let args = Args { positional: vec![url.into()], named };
        let mut report = Report::pending("The query would be made (TEST MODE)", Map::new());
        repeat(patience, interval, &mut || {
            let answer = step.call("http.query", args.clone())?;
            if !step.test {
                report = self.judge(&answer)?;
            }
            let is_done = step.test || is_done(&report, &answer);
            report.extra.insert("data", answer);
            Ok(is_done)
        })?;
        for key in ignored {
            report
                .warn(format!("'{key}' has no effect, as in Salt{}", did_you_mean(&key, names())));
        }
        Ok(report)
    }

    fn judge(&self, answer: &Value) -> Result<Report> {
        let field = |key| answer.get(key).map(Value::to_string).unwrap_or_default();
        let (mut passes, mut comments) = (true, Vec::new());
        let mut note = |what: &str, is_found: bool| {
            comments.push(format!("{what} was {}found.", if is_found { "" } else { "not " }));
            passes &= is_found;
        };
        if let Some((text, pattern)) = &self.text {
            let body = field("body");
            let is_found =
                pattern.as_ref().map_or(Ok(body.contains(text)), |it| it.is_found(&body))?;
            // A page that reports an error counts only if its status is what was asked for.
            let counts = answer.get("error").is_none() || !self.statuses.is_empty();
            note(&format!("Match text \"{text}\""), is_found && counts);
        }
        if !self.statuses.is_empty() {
            let (status, mut is_found) = (field("status"), false);
            for (text, pattern) in &self.statuses {
                is_found |=
                    pattern.as_ref().map_or(Ok(*text == status), |it| it.is_found(&status))?;
            }
            let wanted: Vec<&str> = self.statuses.iter().map(|(text, _)| text.as_str()).collect();
            note(&format!("Status {}", wanted.join(" or ")), is_found);
        }
        comments.extend(answer.get("error").filter(|_| !passes).map(Value::to_string));
        Ok(Report::new(Some(passes), comments.join(" "), Map::new()))
    }
}
