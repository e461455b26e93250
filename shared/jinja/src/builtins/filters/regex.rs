//! Regular expressions, which are Python's.

use pinch_pattern::{Flags, Regex};

use crate::budget;
use crate::builtins::{Args, Table};
use crate::error::{Fault, Result, fault};
use crate::limits::CALL_FUEL;
use crate::object::Object;

pub const ALL: Table = &[
    ("regex_search", |it, args| Ok(first_match(it, args, false)?.unwrap_or(Object::None))),
    ("regex_match", |it, args| Ok(first_match(it, args, true)?.unwrap_or(Object::None))),
    ("regex_replace", |it, args| {
        let (pattern, replacement) = (args.text("rgx")?, args.text("val")?);
        let text = compile(&pattern, args)?.replace_text(it.text()?, &replacement, 0)?;
        budget::allow_text(text.len()).map(|()| text.into())
    }),
    ("regex_escape", |it, _| Ok(pinch_pattern::escape(it.text()?).into())),
    ("check_whitelist_blacklist", |it, args| {
        let (allowed, denied) =
            (listed(it, args.given("whitelist"))?, listed(it, args.given("blacklist"))?);
        Ok((allowed != Some(false) && denied != Some(true)).into())
    }),
];

impl From<pinch_pattern::Error> for Fault {
    fn from(error: pinch_pattern::Error) -> Self {
        fault!("{error}")
    }
}

fn compile(pattern: &str, args: &mut Args) -> Result<Regex> {
    let (ignore_case, multiline) =
        (args.flag("ignorecase", false)?, args.flag("multiline", false)?);
    budget::spend(CALL_FUEL + pattern.len())?;
    Ok(Regex::with_flags(pattern, Flags { ignore_case, multiline, ..Flags::default() })?)
}

/// The groups of the first match or, for a pattern that has none, the match itself.
pub fn first_match(subject: &Object, args: &mut Args, at_start: bool) -> Result<Option<Object>> {
    let (regex, text) = (compile(&args.text("rgx")?, args)?, &**subject.text()?);
    let found = if at_start { regex.match_start(text)? } else { regex.search(text)? };
    Ok(found.map(|found| {
        let group = |number| found.text(number).map_or(Object::None, |text| (*text).into());
        Object::tuple((regex.group_count().min(1)..=regex.group_count()).map(group).collect())
    }))
}

/// Whether any of the globs or regular expressions matches all of the text, if there are any.
fn listed(subject: &Object, patterns: Option<Object>) -> Result<Option<bool>> {
    let mut found = None;
    for pattern in patterns.map_or(Ok(Vec::new()), |patterns| patterns.one_or_many())? {
        let (pattern, text) = (pattern.text()?, &**subject.text()?);
        let regex = compile(pattern, &mut Args::default());
        let matches = pinch_pattern::glob(pattern, text)
            || regex.map_or(Ok(false), |regex| regex.fullmatch(text).map(|it| it.is_some()))?;
        found = found.max(Some(matches));
    }
    Ok(found)
}
