//! To and from YAML and JSON.

use std::rc::Rc;

use pinch_value::{Value, json};
use pinch_yaml::{Flow, double_quoted};

use crate::builtins::{Args, Table};
use crate::error::{Fault, Result, fault, refuse};
use crate::limits::JSON_INDENT;
use crate::object::{Dict, Object, Order};
use crate::{budget, untrusted};

pub const ALL: Table = &[
    ("json", |it, args| {
        let (sort_keys, indent) = (args.flag("sort_keys", true)?, indent(args)?);
        to_json(it, &json::Style { sort_keys, indent, ensure_ascii: false })
    }),
    ("tojson", tojson),
    ("yaml", |it, args| to_yaml(it, args, Flow::Always)),
    ("dict_to_sls_yaml_params", |it, args| {
        let entries = Object::from(it.dict()?.tuples()).map(&mut |pair| {
            let entry = Dict::new(Order::Plain);
            entry.update(&vec![pair].into()).map(|()| entry.into())
        })?;
        to_yaml(&entries, args, Flow::Never)
    }),
    ("yaml_dquote", |it, _| Ok(double_quoted(&it.to_text()?, false).into())),
    ("yaml_squote", |it, _| Ok(single_quoted(&it.to_text()?).into())),
    ("yaml_encode", |it, args| match it {
        Object::Str(text) => Ok(double_quoted(text, false).into()),
        _ if it.is_collection() => Err(it.mismatch("a string, a number, a boolean or None")),
        _ => to_yaml(it, args, Flow::Always),
    }),
    ("python", super::pretty::pprint),
    ("pprint", super::pretty::pprint),
    ("load_yaml", |it, _| {
        load(it, |text| pinch_yaml::load(text).map_err(|it| (it.line, it.message)))
    }),
    ("load_json", |it, _| load(it, |text| json::parse(text).map_err(|it| (it.line, it.message)))),
    ("load_text", |it, _| Ok(Object::Str(source(it)?))),
];

fn indent(args: &mut Args) -> Result<Option<usize>> {
    match args.limit("indent")? {
        usize::MAX => Ok(None),
        indent if indent > JSON_INDENT => refuse!("an indent of more than {JSON_INDENT}"),
        indent => Ok(Some(indent)),
    }
}

/// An undefined value stays so, for a `default` after the filter to replace.
fn to_json(subject: &Object, style: &json::Style) -> Result<Object> {
    if let Object::Undefined(_) = subject {
        return Ok(subject.clone());
    }
    let text = json::to_string(&subject.to_value()?, style);
    budget::allow_text(text.len()).map(|()| text.into())
}

/// JSON that is also safe inside HTML.
fn tojson(subject: &Object, args: &mut Args) -> Result<Object> {
    let indent = indent(args)?;
    let (sort_keys, ensure_ascii) =
        (args.flag("sort_keys", false)?, args.flag("ensure_ascii", true)?);
    let Object::Str(text) = to_json(subject, &json::Style { indent, sort_keys, ensure_ascii })?
    else {
        return Ok(subject.clone());
    };
    let escape = |text: String, c| text.replace(c, &format!("\\u{:04x}", u32::from(c)));
    Ok(['<', '>', '&', '\''].into_iter().fold(text.to_string(), escape).into())
}

fn to_yaml(subject: &Object, args: &mut Args, default: Flow) -> Result<Object> {
    let flow = match args.take("flow_style") {
        None => default,
        Some(Object::None) => Flow::Leaves,
        Some(given) if given.truthy()? => Flow::Always,
        Some(_) => Flow::Never,
    };
    if let Object::Undefined(_) = subject {
        return Ok(subject.clone());
    }
    let style = pinch_yaml::Style { flow, sort_keys: false, ..Default::default() };
    let text = pinch_yaml::dump(&subject.to_yaml_value()?, &style);
    budget::allow_text(text.len()).map(|()| text.trim().into())
}

/// In single quotes one line break folds into a space, so each run of them needs one more.
fn single_quoted(text: &str) -> String {
    let (mut quoted, mut before) = (String::from('\''), None);
    for c in text.chars() {
        if c == '\'' || c == '\n' && before != Some('\n') {
            quoted.push(c);
        }
        quoted.push(c);
        before = Some(c);
    }
    quoted + "'"
}

fn source(subject: &Object) -> Result<Rc<str>> {
    let text =
        if let Object::Module(_) = subject { subject.to_text()? } else { subject.text()?.clone() };
    // Parsing is slower than anything else that is done with text.
    budget::spend(text.len() / 4).map(|()| text)
}

fn load(subject: &Object, parse: fn(&str) -> Result<Value, (usize, String)>) -> Result<Object> {
    let text = source(subject)?;
    let value = parse(&text).and_then(|it| untrusted::check_source(&text, &it).map(|()| it));
    let value = value.map_err(|(line, message)| misread(subject, line, message))?;
    Ok(Object::from_value(&value, Order::Plain))
}

/// A mistake in an imported file or a `load_` block is placed where it was written.
fn misread(subject: &Object, line: usize, message: String) -> Fault {
    match subject {
        Object::Module(module) => module.output.error(&module.path, line, message).into(),
        _ => fault!("line {line} of the text: {message}"),
    }
}
