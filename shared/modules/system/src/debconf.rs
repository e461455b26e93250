//! The `debconf` functions and states. Answers are read from debconf's own files, so
//! `debconf-utils` is not needed, and are set on standard input.

use pinch_runtime::{Cx, Error, Report, Rest, Result, Step, functions, states};
use pinch_value::{Map, Value, map};

use crate::tool::Tool;
use crate::{check, machine, source, stanza};

functions! {
    /// Returns each package's questions as `[question, type, answer]`. Passwords are left out.
    Volatile "debconf.get_selections" fn get_selections(cx, fetchempty: bool = true) -> Map {
        selections(cx, fetchempty)
    }

    /// Returns one package's questions, or None.
    Volatile "debconf.show" fn show(cx, name: String) -> Option<Value> {
        Ok(selections(cx, true)?.remove(&name))
    }

    /// Answers a question. Further arguments are further words of the answer.
    Durable "debconf.set" fn set(
        cx, package: String, question: String, r#type: String, value: Value, extra: Rest,
    ) -> bool {
        let words: Vec<_> = [&value].into_iter().chain(&extra.0).map(spelled).collect();
        store(cx, &[Answer::new(&package, &question, &r#type, &words.join(" "))?]).map(|()| true)
    }

    /// Sets the answers in a file of the form that `debconf-set-selections` reads.
    #[ignores = "*"]
    Durable "debconf.set_file" fn set_file(
        cx, path: String, saltenv: String = "base".into(),
    ) -> bool {
        store(cx, &parse(&source::text(cx, &path, &saltenv)?)?).map(|()| true)
    }
}

states! {
    /// Answers a package's questions: `data` is `{question: {type: TYPE, value: VALUE}}`.
    #[ignores = "*"]
    "debconf.set" fn set(step, name: String, data: Map) {
        let answer =
            |(question, about): (&Value, &Value)| match (about.get("type"), about.get("value")) {
                (Some(kind), Some(value)) => {
                    Answer::new(&name, &question.to_string(), &kind.to_string(), &spelled(value))
                }
                _ => Err(Error::invalid(format!("{question} needs a 'type' and a 'value'"))),
            };
        converge(step, data.iter().map(answer).collect::<Result<_>>()?)
    }

    /// Sets the answers in `source`, which is rendered as by `file.managed`. The name is a label.
    #[ignores = "*"]
    "debconf.set_file" fn set_file(
        step, name: String, source: String, template: Value = Value::Null,
        context: Value = Value::Null, defaults: Value = Value::Null,
    ) {
        let _ = name;
        let how = map! {
            "source" => source, "template" => template, "context" => context,
            "defaults" => defaults,
        };
        converge(step, parse(&source::rendered(step, how)?)?)
    }
}

struct Answer {
    package: String,
    question: String,
    kind: String,
    value: String,
}

impl Answer {
    fn new(package: &str, question: &str, kind: &str, value: &str) -> Result<Self> {
        // A final backslash would join the next line to this one.
        if check::line("a debconf answer", value)?.ends_with('\\') {
            return Err(Error::invalid("a debconf answer cannot end in a backslash"));
        }
        Ok(Self {
            package: check::word_without("package", package, "#")?.into(),
            question: check::word("question", question)?.into(),
            kind: check::word_without("type", kind, "\\")?.into(),
            value: value.into(),
        })
    }

    fn is_in(&self, record: &str) -> bool {
        if self.kind == "seen" {
            return stanza::field(record, "Flags").contains("seen") == (self.value == "true");
        }
        stanza::fields(record).any(|field| field == ("Value", self.value.trim()))
    }
}

fn spelled(value: &Value) -> String {
    match value {
        Value::Bool(flag) => flag.to_string(),
        Value::Null => String::new(),
        Value::List(items) => items.iter().map(spelled).collect::<Vec<_>>().join(", "),
        other => other.to_string(),
    }
}

fn parse(text: &str) -> Result<Vec<Answer>> {
    let answer = |line: &str| {
        let mut rest = line;
        let [package, question, kind] = [(); 3].map(|()| {
            let word;
            (word, rest) =
                rest.trim_start().split_once([' ', '\t']).unwrap_or((rest.trim_start(), ""));
            word
        });
        Answer::new(package, question, kind, rest.trim())
    };
    let text = text.replace("\\\n", " ");
    text.lines()
        .map(str::trim)
        .filter(|it| !it.is_empty() && !it.starts_with('#'))
        .map(answer)
        .collect()
}

fn database(cx: &Cx, name: &str) -> Result<String> {
    machine::read(&machine::path(cx, "/var/cache/debconf").join(name))
}

/// One field of each record, by the record's name; the whole record if no field is named.
fn index(text: &str, field: Option<&str>) -> Map {
    let entry = |it| (stanza::field(it, "Name"), field.map_or(it, |name| stanza::field(it, name)));
    stanza::paragraphs(text).map(entry).collect()
}

fn selections(cx: &Cx, with_empty: bool) -> Result<Map> {
    let templates = database(cx, "templates.dat")?;
    let (kinds, defaults) = (index(&templates, Some("Type")), index(&templates, Some("Default")));
    let mut packages = Map::new();
    for record in stanza::paragraphs(&database(cx, "config.dat")?) {
        let [name, template, owners] =
            ["Name", "Template", "Owners"].map(|it| stanza::field(record, it));
        let value = stanza::fields(record).find(|it| it.0 == "Value").map(|it| it.1);
        let value = value.or(defaults.str(template)).unwrap_or_default();
        for owner in machine::items(owners).iter().filter(|_| with_empty || !value.is_empty()) {
            let row = vec![name, kinds.str(template).unwrap_or_default(), value].into();
            machine::append(&mut packages, owner, row);
        }
    }
    Ok(packages)
}

fn store(cx: &Cx, answers: &[Answer]) -> Result<()> {
    let line = |it: &Answer| format!("{} {} {} {}\n", it.package, it.question, it.kind, it.value);
    let text: String = answers.iter().map(line).collect();
    Tool::new(cx, "debconf-set-selections").stdin(text.as_bytes()).run().map(drop)
}

fn converge(step: &Step, mut answers: Vec<Answer>) -> Result<Report> {
    let mut records = index(&database(step, "config.dat")?, None);
    if answers.iter().any(|answer| answer.kind == "password") {
        records.extend(index(&database(step, "passwords.dat")?, None));
    }
    answers.retain(|answer| !records.str(&answer.question).is_some_and(|it| answer.is_in(it)));
    if answers.is_empty() {
        return Ok(Report::unchanged("All specified answers are already set"));
    }
    let shown = |answer: &Answer| match answer.kind.as_str() {
        "password" => "(password hidden)".into(),
        _ if step.test => format!("New value: {}", answer.value),
        _ => answer.value.clone(),
    };
    let changes = answers.iter().map(|answer| (&answer.question, shown(answer))).collect();
    if step.test {
        return Ok(Report::pending("Debconf selections would have been set.", changes));
    }
    store(step, &answers)?;
    Ok(Report::changed("Debconf selections were set.", changes))
}
