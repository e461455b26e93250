//! Changing text.

use crate::budget;
use crate::builtins::methods::text::{justify, lines, recase, replace, strip};
use crate::builtins::{Args, Table};
use crate::error::{Result, refuse};
use crate::object::{Dict, Object, Operator, Order, format};

pub const ALL: Table = &[
    ("string", |it, _| Ok(Object::Str(it.to_text()?))),
    ("indent", indent),
    ("lower", |it, _| Ok(it.to_text()?.to_lowercase().into())),
    ("upper", |it, _| Ok(it.to_text()?.to_uppercase().into())),
    ("capitalize", |it, _| Ok(recase(&it.to_text()?, |before, _| before.is_none()).into())),
    ("title", |it, _| {
        let starts_word = |before: Option<char>, _| {
            before.is_none_or(|c| c.is_whitespace() || "-({[<".contains(c))
        };
        Ok(recase(&it.to_text()?, starts_word).into())
    }),
    ("trim", |it, args| strip(&it.to_text()?, args, true, true)),
    ("replace", |it, args| {
        replace(&it.to_text()?, &args.need("old")?.to_text()?, &args.need("new")?.to_text()?, args)
    }),
    ("format", |it, args| {
        let values = match args.rest() {
            values if values.is_empty() => args.keywords(Dict::new(Order::Plain)).into(),
            values => Object::tuple(values),
        };
        Ok(format::percent(&it.to_text()?, &values)?.into())
    }),
    ("center", |it, args| justify(&it.to_text()?, args, Some(80), '^')),
    ("truncate", truncate),
    ("wordwrap", wordwrap),
    ("wordcount", |it, _| {
        let text = it.to_text()?;
        Ok(text
            .split(|c: char| !c.is_alphanumeric() && c != '_')
            .filter(|it| !it.is_empty())
            .count()
            .into())
    }),
    ("contains_whitespace", |it, _| Ok(it.text()?.contains(char::is_whitespace).into())),
    ("to_snake_case", |it, _| Ok(snake_case(it.text()?).into())),
    ("to_camelcase", |it, args| {
        let (upper, mut camel) = (args.flag("uppercamel", false)?, String::new());
        for (index, word) in it.text()?.split('_').enumerate() {
            camel += &if index > 0 || upper {
                recase(word, |before, _| before.is_none())
            } else {
                word.into()
            };
        }
        Ok(camel.into())
    }),
    ("path_join", path_join),
];

fn indent(subject: &Object, args: &mut Args) -> Result<Object> {
    let margin = match args.take("width").unwrap_or(Object::Int(4)) {
        Object::Str(margin) => margin,
        width => Operator::Multiply.apply(&" ".into(), &Object::Int(width.int()?))?.to_text()?,
    };
    let (first, blank) = (args.flag("first", false)?, args.flag("blank", false)?);
    let mut indented = String::new();
    for (index, line) in lines(&format!("{}\n", subject.text()?), false).enumerate() {
        let wanted = if index == 0 { first } else { blank || !line.is_empty() };
        for part in [if index == 0 { "" } else { "\n" }, if wanted { &margin } else { "" }, line] {
            budget::append(&mut indented, part)?;
        }
    }
    Ok(indented.into())
}

fn truncate(subject: &Object, args: &mut Args) -> Result<Object> {
    let (length, cut_words) = (args.size("length", Some(255))?, args.flag("killwords", false)?);
    let (end, leeway) = (args.text_or("end", "...")?, args.size("leeway", Some(5))?);
    let Some(room) = length.checked_sub(end.chars().count()) else {
        refuse!("the length is less than that of '{end}'");
    };
    if subject.length()? <= length.saturating_add(leeway) {
        return Ok(subject.clone());
    }
    let kept: String = subject.text()?.chars().take(room).collect();
    let whole_words = kept.rsplit_once(' ').filter(|_| !cut_words);
    Ok([whole_words.map_or(&*kept, |(words, _)| words), &end].concat().into())
}

fn wordwrap(subject: &Object, args: &mut Args) -> Result<Object> {
    let (width, cut_words) = (args.size("width", Some(79))?, args.flag("break_long_words", true)?);
    let (newline, at_hyphens) =
        (args.text_or("wrapstring", "\n")?, args.flag("break_on_hyphens", true)?);
    let mut wrapped = String::new();
    for paragraph in lines(subject.text()?, false) {
        budget::spend(paragraph.len())?;
        let lines = crate::wrap(paragraph, width, cut_words, at_hyphens);
        for line in lines.iter().map(String::as_str).chain(lines.is_empty().then_some("")) {
            budget::append(&mut wrapped, line)?;
            budget::append(&mut wrapped, &newline)?;
        }
    }
    Ok(wrapped.strip_suffix(&*newline).unwrap_or_default().into())
}

fn snake_case(text: &str) -> String {
    let (mut snake, mut before, mut chars) = (String::new(), None, text.chars().peekable());
    while let Some(c) = chars.next() {
        let beside_lower = before.is_some_and(char::is_lowercase)
            || chars.peek().is_some_and(|c| c.is_lowercase());
        if before.replace(c).is_some() && c.is_uppercase() && beside_lower {
            snake.push('_');
        }
        snake.extend(c.to_lowercase());
    }
    snake
}

/// Joins and normalises. A later part never starts again from the root.
fn path_join(subject: &Object, args: &mut Args) -> Result<Object> {
    let mut joined = subject.text()?.to_string();
    let is_absolute = joined.starts_with('/');
    for part in args.rest() {
        joined.push('/');
        budget::append(&mut joined, part.text()?)?;
    }
    let mut kept = Vec::new();
    for part in joined.split('/') {
        match part {
            "" | "." => {}
            ".." if is_absolute || kept.last().is_some_and(|last| *last != "..") => {
                kept.truncate(kept.len().saturating_sub(1))
            }
            _ => kept.push(part),
        }
    }
    Ok(match (is_absolute, kept.join("/")) {
        (true, path) => format!("/{path}").into(),
        (false, path) if path.is_empty() => ".".into(),
        (false, path) => path.into(),
    })
}
