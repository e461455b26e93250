//! Python's two ways of filling in a string: `%` and `str.format`.

use super::spec::{Spec, take_number, take_one_of};
use super::{Dict, Object};
use crate::budget::append;
use crate::error::{Result, fault, refuse};

/// `pattern % values`.
pub fn percent(mut pattern: &str, values: &Object) -> Result<String> {
    let mut unused = match values {
        Object::Tuple(_) => values.items()?,
        _ => vec![values.clone()],
    }
    .into_iter();
    let mut text = String::new();
    while let Some((before, after)) = pattern.split_once('%') {
        append(&mut text, before)?;
        pattern = after;
        if take_one_of(&mut pattern, "%").is_some() {
            text.push('%');
            continue;
        }
        let mut next = || unused.next().ok_or_else(|| fault!("too few values for the % format"));
        let key = pattern.strip_prefix('(').and_then(|rest| rest.split_once(')'));
        pattern = key.map_or(pattern, |(_, rest)| rest);
        let spec = percent_spec(&mut pattern, &mut next)?;
        let value = match key {
            Some((key, _)) => values.dict()?.named(key).ok_or_else(|| fault!("no key '{key}'"))?,
            None => next()?,
        };
        append(&mut text, &percent_field(spec, &value)?)?;
    }
    if unused.len() > 0 && !matches!(values, Object::Dict(_) | Object::List(_)) {
        refuse!("too many values for the % format");
    }
    Ok(text + pattern)
}

fn percent_spec(pattern: &mut &str, next: &mut dyn FnMut() -> Result<Object>) -> Result<Spec> {
    let mut spec = Spec::default();
    while let Some(flag) = take_one_of(pattern, "-+ #0") {
        match flag {
            '-' => spec.align = Some('<'),
            '#' => spec.alternate = true,
            '0' => spec.zero = true,
            sign => spec.sign = spec.sign.max(Some(sign)),
        }
    }
    let mut count = |pattern: &mut &str| match take_one_of(pattern, "*") {
        Some(_) => next()?.int(),
        None => Ok(take_number(pattern).map_or(0, |count| count.try_into().unwrap_or(i64::MAX))),
    };
    let size = |count: i64| usize::try_from(count.unsigned_abs()).unwrap_or(usize::MAX);
    let width = count(pattern)?;
    (spec.width, spec.align) = (size(width), if width < 0 { Some('<') } else { spec.align });
    if take_one_of(pattern, ".").is_some() {
        spec.precision = Some(size(count(pattern)?));
    }
    spec.zero &= spec.align.is_none();
    take_one_of(pattern, "hlL");
    spec.style = take_one_of(pattern, "sradiuoxXeEfFgGc");
    Ok(spec)
}

fn percent_field(mut spec: Spec, value: &Object) -> Result<String> {
    let Some(style) = spec.style else {
        refuse!("a % is not followed by a format: write %% for it")
    };
    if "srac".contains(style) {
        (spec.zero, spec.align) = (false, spec.align.or(Some('>')));
    }
    match style {
        'r' | 'a' => spec.text(&value.repr()?),
        'd' | 'i' | 'u' => {
            let whole = value.as_int().map_or_else(|| value.float().map(|it| it as i64), Ok)?;
            Spec { style: Some('d'), ..spec }.format(&Object::Int(whole))
        }
        _ => spec.format(value),
    }
}

/// `pattern.format(*positional, **named)`.
pub fn braces(pattern: &str, positional: &[Object], named: &Dict) -> Result<String> {
    Fields { positional, named, next: 0 }.fill(pattern, true)
}

struct Fields<'a> {
    positional: &'a [Object],
    named: &'a Dict,
    next: usize,
}

impl Fields<'_> {
    fn fill(&mut self, mut pattern: &str, may_nest: bool) -> Result<String> {
        let mut text = String::new();
        while let Some(at) = pattern.find(['{', '}']) {
            append(&mut text, &pattern[..at])?;
            let (brace, rest) = pattern[at..].split_at(1);
            if let Some(rest) = rest.strip_prefix(brace) {
                text.push_str(brace);
                pattern = rest;
                continue;
            }
            let Some(end) = closing_brace(rest).filter(|_| brace == "{") else {
                refuse!("a format has a single '{brace}': write it twice");
            };
            append(&mut text, &self.field(&rest[..end], may_nest)?)?;
            pattern = &rest[end + 1..];
        }
        Ok(text + pattern)
    }

    /// `name.attribute[key]!r:spec`.
    fn field(&mut self, field: &str, may_nest: bool) -> Result<String> {
        let (name, spec) = field.split_once(':').unwrap_or((field, ""));
        let (name, conversion) = name.split_once('!').unwrap_or((name, ""));
        let value = self.value(name)?;
        let value = match conversion {
            "" => value,
            "s" => Object::Str(value.to_text()?),
            "r" | "a" => value.repr()?.into(),
            other => refuse!("'!{other}' is not a conversion"),
        };
        // With any format at all, a boolean is its number.
        let value = value.as_int().filter(|_| !spec.is_empty()).map_or(value, Object::Int);
        let spec = if may_nest { Spec::parse(&self.fill(spec, false)?) } else { Spec::parse(spec) };
        spec?.format(&value)
    }

    fn value(&mut self, path: &str) -> Result<Object> {
        let mut steps = path.split(['.', '[']);
        let first = steps.next().unwrap_or_default();
        let found = if first.is_empty() {
            self.next += 1;
            self.positional.get(self.next - 1).cloned()
        } else if let Ok(index) = first.parse::<usize>() {
            self.positional.get(index).cloned()
        } else {
            self.named.named(first)
        };
        let root = found.ok_or_else(|| fault!("the format has no value for {{{first}}}"))?;
        steps.try_fold(root, |value, step| match step.strip_suffix(']') {
            Some(key) => value.item(&key.parse().map_or_else(|_| key.into(), Object::Int)),
            None => value.attribute(step),
        })
    }
}

fn closing_brace(field: &str) -> Option<usize> {
    let mut open = 1;
    field.bytes().position(|byte| {
        open += i32::from(byte == b'{') - i32::from(byte == b'}');
        open == 0
    })
}
