//! HTML and XML.

use crate::builtins::{Args, Table};
use crate::error::{Result, refuse};
use crate::object::Object;

const ENTITIES: [(char, &str); 5] =
    [('&', "&amp;"), ('<', "&lt;"), ('>', "&gt;"), ('\'', "&#39;"), ('"', "&#34;")];

pub const ALL: Table = &[
    ("escape", |it, _| Ok(escaped(it)?.into())),
    ("e", |it, _| Ok(escaped(it)?.into())),
    ("forceescape", |it, _| Ok(escaped(it)?.into())),
    ("striptags", striptags),
    ("xmlattr", xmlattr),
];

fn escaped(subject: &Object) -> Result<String> {
    let text = subject.to_text()?.to_string();
    Ok(ENTITIES.into_iter().fold(text, |text, (c, entity)| text.replace(c, entity)))
}

/// Without what lies from each `open` to its `close`.
fn without(mut text: &str, open: &str, close: &str) -> String {
    let mut kept = String::new();
    while let Some((before, rest)) = text.split_once(open)
        && let Some((_, after)) = rest.split_once(close)
    {
        kept += before;
        text = after;
    }
    kept + text
}

fn striptags(subject: &Object, _: &mut Args) -> Result<Object> {
    let text = without(&without(&subject.to_text()?, "<!--", "-->"), "<", ">");
    let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
    let entities = ENTITIES.into_iter().chain([('"', "&quot;"), ('\u{a0}', "&nbsp;")]).rev();
    Ok(entities.fold(text, |text, (c, entity)| text.replace(entity, &c.to_string())).into())
}

fn xmlattr(subject: &Object, args: &mut Args) -> Result<Object> {
    let mut text = String::new();
    for (name, value) in subject.dict()?.pairs() {
        if name.text()?.contains(|c: char| c.is_whitespace() || "/>=".contains(c)) {
            refuse!("{} cannot be the name of an attribute", name.repr()?);
        }
        if value.is_defined() && !matches!(value, Object::None) {
            text += &format!(" {}=\"{}\"", escaped(&name)?, escaped(&value)?);
        }
    }
    Ok(if args.flag("autospace", true)? { &text } else { text.trim_start() }.into())
}
