//! The methods of strings and bytes. Positions count characters.

use std::rc::Rc;

use crate::budget;
use crate::builtins::{Args, Table};
use crate::error::{Result, fault, refuse};
use crate::object::spec::Spec;
use crate::object::{Dict, Object, Order, format};

pub const STR: Table = &[
    ("split", |it, args| split(it, args, false)),
    ("rsplit", |it, args| split(it, args, true)),
    ("splitlines", |it, args| strings(&mut lines(it.text()?, args.flag("keepends", false)?))),
    ("partition", |it, args| partition(it, args, false)),
    ("rpartition", |it, args| partition(it, args, true)),
    ("join", |it, args| join(it.text()?, &args.need("iterable")?, |item| item.text().cloned())),
    ("format", |it, args| {
        let named = args.keywords(Dict::new(Order::Plain));
        Ok(format::braces(it.text()?, &args.rest(), &named)?.into())
    }),
    ("format_map", |it, args| {
        Ok(format::braces(it.text()?, &[], args.need("mapping")?.dict()?)?.into())
    }),
    ("startswith", |it, args| has_affix(it, args, |text, affix| text.starts_with(affix))),
    ("endswith", |it, args| has_affix(it, args, |text, affix| text.ends_with(affix))),
    ("strip", |it, args| strip(it.text()?, args, true, true)),
    ("lstrip", |it, args| strip(it.text()?, args, true, false)),
    ("rstrip", |it, args| strip(it.text()?, args, false, true)),
    ("removeprefix", |it, args| {
        Ok(it.text()?.strip_prefix(&*args.text("prefix")?).map_or_else(|| it.clone(), Object::from))
    }),
    ("removesuffix", |it, args| {
        Ok(it.text()?.strip_suffix(&*args.text("suffix")?).map_or_else(|| it.clone(), Object::from))
    }),
    ("replace", |it, args| replace(it.text()?, &args.text("old")?, &args.text("new")?, args)),
    ("find", |it, args| Ok(find(it, args, false)?.unwrap_or(Object::Int(-1)))),
    ("rfind", |it, args| Ok(find(it, args, true)?.unwrap_or(Object::Int(-1)))),
    ("index", |it, args| find(it, args, false)?.ok_or_else(|| fault!("the text is not found"))),
    ("rindex", |it, args| find(it, args, true)?.ok_or_else(|| fault!("the text is not found"))),
    ("count", |it, args| {
        let wanted = args.text("sub")?;
        let Some((_, text)) = window(it, args)? else { return Ok(Object::Int(0)) };
        Ok(text.text()?.matches(&*wanted).count().into())
    }),
    ("lower", |it, _| Ok(it.text()?.to_lowercase().into())),
    ("casefold", |it, _| Ok(it.text()?.to_uppercase().to_lowercase().replace('ς', "σ").into())),
    ("upper", |it, _| Ok(it.text()?.to_uppercase().into())),
    ("capitalize", |it, _| Ok(recase(it.text()?, |before, _| before.is_none()).into())),
    ("title", |it, _| Ok(title(it.text()?).into())),
    ("swapcase", |it, _| Ok(recase(it.text()?, |_, c| c.is_lowercase()).into())),
    ("isdigit", |it, _| all(it, char::is_numeric)),
    ("isdecimal", |it, _| all(it, |c| c.is_ascii_digit())),
    ("isnumeric", |it, _| all(it, char::is_numeric)),
    ("isalpha", |it, _| all(it, char::is_alphabetic)),
    ("isalnum", |it, _| all(it, char::is_alphanumeric)),
    ("isspace", |it, _| all(it, char::is_whitespace)),
    ("isidentifier", |it, _| {
        let text = it.text()?;
        let is_word = text.chars().all(|c| c.is_alphanumeric() || c == '_');
        Ok((is_word && text.starts_with(|c: char| !c.is_numeric())).into())
    }),
    ("isprintable", |it, _| {
        Ok((!it.text()?.contains(|c: char| c.is_control() || c.is_whitespace() && c != ' ')).into())
    }),
    ("expandtabs", expand_tabs),
    ("isascii", |it, _| Ok(it.text()?.is_ascii().into())),
    ("islower", |it, _| Ok(is_cased_as(it.text()?, char::is_lowercase).into())),
    ("isupper", |it, _| Ok(is_cased_as(it.text()?, char::is_uppercase).into())),
    ("istitle", |it, _| {
        let text = it.text()?;
        Ok((text.contains(is_cased) && title(text) == **text).into())
    }),
    ("ljust", |it, args| justify(it.text()?, args, None, '<')),
    ("rjust", |it, args| justify(it.text()?, args, None, '>')),
    ("center", |it, args| justify(it.text()?, args, None, '^')),
    ("zfill", |it, args| {
        let text = it.text()?;
        let (sign, digits) = text.split_at(usize::from(text.starts_with(['+', '-'])));
        let spec = Spec { zero: true, width: args.size("width", None)?, ..Spec::default() };
        Ok(spec.pad(sign, digits, '=')?.into())
    }),
    ("encode", encode),
];

pub const BYTES: Table = &[
    ("decode", |it, args| {
        utf8_only(args)?;
        Ok(str::from_utf8(it.bytes()?).map_err(|_| fault!("the bytes are not UTF-8"))?.into())
    }),
    ("hex", |it, _| Ok(hex(it.bytes()?).into())),
];

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

pub fn encode(subject: &Object, args: &mut Args) -> Result<Object> {
    utf8_only(args)?;
    Ok(subject.bytes()?.into())
}

fn utf8_only(args: &mut Args) -> Result<()> {
    match args.text_or("encoding", "utf-8")?.to_lowercase().as_str() {
        "utf-8" | "utf8" | "utf_8" | "ascii" => Ok(()),
        other => refuse!("the encoding {other} is not supported, only UTF-8"),
    }
}

fn strings(parts: &mut dyn Iterator<Item = &str>) -> Result<Object> {
    let parts = parts.map(|part| budget::spend(1).map(|()| part.into()));
    Ok(parts.collect::<Result<Vec<_>>>()?.into())
}

/// Python's `splitlines`.
pub fn lines(mut text: &str, keep_ends: bool) -> impl Iterator<Item = &str> {
    let is_break =
        |c| matches!(c, '\n'..='\r' | '\x1c'..='\x1e' | '\u{85}' | '\u{2028}' | '\u{2029}');
    std::iter::from_fn(move || {
        let (end, mark) = text.match_indices(is_break).next().unwrap_or((text.len(), ""));
        let next = end + if text[end..].starts_with("\r\n") { 2 } else { mark.len() };
        let line = &text[..if keep_ends { next } else { end }];
        text = &text[next..];
        (next > 0).then_some(line)
    })
}

fn separator(given: &Object) -> Result<&str> {
    match &**given.text()? {
        "" => refuse!("the separator is empty"),
        separator => Ok(separator),
    }
}

fn split(subject: &Object, args: &mut Args, from_end: bool) -> Result<Object> {
    let (text, given, limit) = (subject.text()?, args.given("sep"), args.limit("maxsplit")?);
    let parts = match (&given, from_end) {
        (None, _) => strings(&mut words(text, limit, from_end)),
        (Some(given), false) => {
            strings(&mut text.splitn(limit.saturating_add(1), separator(given)?))
        }
        (Some(given), true) => {
            strings(&mut text.rsplitn(limit.saturating_add(1), separator(given)?))
        }
    }?;
    if from_end {
        parts.list()?.borrow_mut().reverse();
    }
    Ok(parts)
}

/// Up to `limit` words, and then the rest.
fn words(mut text: &str, mut limit: usize, from_end: bool) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let rest = if from_end { text.trim_end() } else { text.trim_start() };
        let cut = match (limit, from_end) {
            (0, _) => None,
            (_, false) => rest.split_once(char::is_whitespace),
            (_, true) => rest.rsplit_once(char::is_whitespace).map(|(rest, word)| (word, rest)),
        };
        let (word, after) = cut.unwrap_or((rest, ""));
        (text, limit) = (after, limit.saturating_sub(1));
        (!word.is_empty()).then_some(word)
    })
}

fn partition(subject: &Object, args: &mut Args, from_end: bool) -> Result<Object> {
    let (text, given) = (&**subject.text()?, args.need("sep")?);
    let separator = separator(&given)?;
    let parts =
        match if from_end { text.rsplit_once(separator) } else { text.split_once(separator) } {
            Some((before, after)) => [before, separator, after],
            None if from_end => ["", "", text],
            None => [text, "", ""],
        };
    Ok(Object::tuple(parts.map(Object::from).into()))
}

pub fn join(
    separator: &str,
    items: &Object,
    text_of: fn(&Object) -> Result<Rc<str>>,
) -> Result<Object> {
    let mut joined = String::new();
    for (index, item) in items.items()?.iter().enumerate() {
        budget::append(&mut joined, if index == 0 { "" } else { separator })?;
        budget::append(&mut joined, &text_of(item)?)?;
    }
    Ok(joined.into())
}

/// The part of a string that `start` and `end` pick, and how many characters come before it.
/// `None` if it starts after its end, where not even an empty text is found.
fn window(subject: &Object, args: &mut Args) -> Result<Option<(usize, Object)>> {
    let mut bound = |name| args.given(name).map(|bound| bound.int()).transpose();
    match (bound("start")?, bound("end")?) {
        (None, None) => Ok(Some((0, subject.clone()))),
        (start, end) => {
            let before = subject.slice([None, start.or(Some(0)), None])?.length()?;
            let until = subject.slice([None, end, None])?.length()?;
            let is_empty = before > until || start.is_some_and(|start| start > until as i64);
            Ok((!is_empty).then_some((before, subject.slice([start, end, None])?)))
        }
    }
}

fn has_affix(subject: &Object, args: &mut Args, has: fn(&str, &str) -> bool) -> Result<Object> {
    let affixes = args.need("affix")?.one_or_many()?;
    let Some((_, text)) = window(subject, args)? else { return Ok(false.into()) };
    for affix in affixes {
        if has(text.skimmed()?, affix.text()?) {
            return Ok(true.into());
        }
    }
    Ok(false.into())
}

fn find(subject: &Object, args: &mut Args, from_end: bool) -> Result<Option<Object>> {
    let wanted = args.text("sub")?;
    let Some((before, text)) = window(subject, args)? else { return Ok(None) };
    let text = text.skimmed()?;
    let found = if from_end { text.rfind(&*wanted) } else { text.find(&*wanted) };
    Ok(found.map(|offset| (before + text[..offset].chars().count()).into()))
}

pub fn strip(mut text: &str, args: &mut Args, start: bool, end: bool) -> Result<Object> {
    let chars = args.given("chars").map(|chars| chars.text().cloned()).transpose()?;
    budget::spend(chars.as_ref().map_or(0, |chars| (chars.len() / 64).saturating_mul(text.len())))?;
    let goes = |c: char| chars.as_ref().map_or(c.is_whitespace(), |chars| chars.contains(c));
    if start {
        text = text.trim_start_matches(goes);
    }
    Ok(if end { text.trim_end_matches(goes) } else { text }.into())
}

pub fn replace(text: &str, old: &str, new: &str, args: &mut Args) -> Result<Object> {
    let limit = args.limit("count")?;
    let count = text.matches(old).take(limit).count();
    budget::allow_text(count.saturating_mul(new.len()))?;
    Ok(text.replacen(old, new, limit).into())
}

/// Makes upper case the characters that `raise` picks, given the one before, and the rest lower.
pub fn recase(text: &str, raise: fn(Option<char>, char) -> bool) -> String {
    let (mut changed, mut before) = (String::new(), None);
    for c in text.chars() {
        if raise(before.replace(c), c) {
            changed.extend(c.to_uppercase());
        } else {
            changed.extend(c.to_lowercase());
        }
    }
    changed
}

fn expand_tabs(subject: &Object, args: &mut Args) -> Result<Object> {
    let (size, mut expanded, mut column) = (args.size("tabsize", Some(8))?, String::new(), 0);
    for c in subject.text()?.chars() {
        let count =
            if c == '\t' { size - usize::checked_rem(column, size).unwrap_or(0) } else { 1 };
        budget::allow_text(expanded.len().saturating_add(count))?;
        expanded.extend(std::iter::repeat_n(if c == '\t' { ' ' } else { c }, count));
        column = if matches!(c, '\n' | '\r') { 0 } else { column + count };
    }
    Ok(expanded.into())
}

fn title(text: &str) -> String {
    recase(text, |before, _| !before.is_some_and(is_cased))
}

fn is_cased(c: char) -> bool {
    c.is_lowercase() || c.is_uppercase()
}

/// Whether a text has letters with a case, all of them in the one that `has_case` accepts.
pub fn is_cased_as(text: &str, has_case: fn(char) -> bool) -> bool {
    text.contains(is_cased) && text.chars().all(|c| !is_cased(c) || has_case(c))
}

fn all(subject: &Object, accepts: fn(char) -> bool) -> Result<Object> {
    let text = subject.text()?;
    Ok((!text.is_empty() && text.chars().all(accepts)).into())
}

pub fn justify(text: &str, args: &mut Args, width: Option<i64>, align: char) -> Result<Object> {
    let width = args.size("width", width)?;
    let fill = args.text_or("fillchar", " ")?.chars().next();
    let length = text.chars().count();
    // Unlike a format, `center` puts the odd space on the left when the width is odd.
    let lead = (align == '^' && width > length && width % 2 == 1 && length.is_multiple_of(2))
        .then_some(fill);
    let text: String = lead.flatten().into_iter().chain(text.chars()).collect();
    Ok(Spec { fill, width, ..Spec::default() }.pad("", &text, align)?.into())
}
