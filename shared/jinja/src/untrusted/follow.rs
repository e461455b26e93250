//! Gives shadows to the strings that an operation makes.

use std::rc::Rc;

use pinch_value::{Map, Value};

use super::{
    GAP, check_source, is_more_than_words, is_on, is_word, mark, mark_all, set_shadow, shadow_of,
};
use crate::budget;
use crate::error::{Result, fault};
use crate::object::{Dict, Object};

/// Functions that return what devices have written.
const SOURCES: [&str; 5] = ["mine.", "publish.", "saltutil.runner", "saltutil.cmd", "event."];

/// Functions whose strings are their arguments, the grains or the master's own data, unchanged.
const LOOKUPS: [&str; 9] = [
    "grains.",
    "pillar.",
    "config.",
    "defaults.",
    "match.",
    "slsutil.merge",
    "slsutil.renderer",
    "file.read",
    "cp.get_file_str",
];

/// The length of a key's rank in a shadow, which is `_` and seven digits.
const RANK_BYTES: usize = 8;

/// `result` was made from `inputs`, and `again` makes it from others.
#[inline]
pub(crate) fn follow(
    inputs: &[&Object],
    result: &Object,
    again: &dyn Fn(&[Object]) -> Result<Object>,
) -> Result<()> {
    if is_on() { follow_new_text(inputs, result, again) } else { Ok(()) }
}

fn follow_new_text(
    inputs: &[&Object],
    result: &Object,
    again: &dyn Fn(&[Object]) -> Result<Object>,
) -> Result<()> {
    let mut is_new = false;
    each_new_text(result, None, &mut |_, _| is_new = true);
    if !is_new {
        return Ok(());
    }
    let mut shader = Shader::default();
    let shadows = inputs.iter().map(|it| shader.object(it, 0)).collect::<Result<Vec<_>>>()?;
    if shader.has_gaps {
        each_new_text(result, again(&shadows).ok().as_ref(), &mut adopt);
    }
    Ok(())
}

/// Visits the strings that nothing but `result` holds, each with its like in `shadow`.
fn each_new_text(
    result: &Object,
    shadow: Option<&Object>,
    visit: &mut dyn FnMut(&Rc<str>, Option<&str>),
) {
    match result {
        Object::Str(text) if Rc::strong_count(text) == 1 => {
            visit(text, if let Some(Object::Str(shadow)) = shadow { Some(shadow) } else { None });
        }
        Object::List(list) | Object::Tuple(list) if Rc::strong_count(list) == 1 => {
            let items = list.borrow();
            let shadows = match shadow {
                Some(Object::List(it) | Object::Tuple(it)) => Some(it.borrow()),
                _ => None,
            };
            let shadows = shadows.filter(|shadows| shadows.len() == items.len());
            for (index, item) in items.iter().enumerate() {
                each_new_text(item, shadows.as_ref().map(|it| &it[index]), visit);
            }
        }
        Object::Dict(dict) if Rc::strong_count(dict) == 1 => {
            dict.borrow().values().for_each(|value| each_new_text(value, None, visit));
        }
        _ => {}
    }
}

/// Takes what the shadows gave as the shadow of `text`, if it is a likeness of it.
fn adopt(text: &Rc<str>, shadow: Option<&str>) {
    match shadow.filter(|_| !is_word(text)).map(tidied) {
        Some(shadow) if shadow == **text => {}
        Some(shadow) if is_likeness(&shadow, text) => set_shadow(text, &shadow),
        _ => mark(text),
    }
}

/// Without the escapes that JSON gives a gap, and without the ranks of keys.
fn tidied(shadow: &str) -> String {
    let shadow = shadow.replace("\\ua66e", GAP).replace("\\uA66E", GAP);
    let is_rank = |part: &&str| {
        part.len() == RANK_BYTES
            && part.strip_prefix('_').is_some_and(|it| it.parse::<u32>().is_ok())
    };
    shadow.split(GAP).filter(|part| !is_rank(part)).collect::<Vec<_>>().join(GAP)
}

/// Whether the shadow has a gap, and all that the author wrote in it is in the text too.
fn is_likeness(shadow: &str, text: &str) -> bool {
    let Some((_, ending)) = shadow.rsplit_once(GAP) else { return false };
    let one_quote = |c| if c == '"' { '\'' } else { c };
    let mut letters = text.chars().map(one_quote);
    let mut own = shadow.split(GAP).flat_map(str::chars).filter(|c| !c.is_whitespace());
    own.all(|wanted| letters.any(|c| c == one_quote(wanted)))
        && pinch_yaml::ends_alike(text, ending)
}

/// Makes the shadows of values.
#[derive(Default)]
struct Shader {
    has_gaps: bool,
    /// Whether a device has given more than letters and digits.
    has_syntax: bool,
}

impl Shader {
    fn text(&mut self, text: &str) -> Option<Rc<str>> {
        budget::charge_copy(text.len());
        let shadow = shadow_of(text)?;
        self.has_gaps = true;
        self.has_syntax = self.has_syntax || is_more_than_words(text, &shadow);
        Some(shadow)
    }

    fn object(&mut self, object: &Object, depth: usize) -> Result<Object> {
        let depth = budget::visit(depth)?;
        Ok(match object {
            Object::Str(text) => Object::Str(self.text(text).unwrap_or_else(|| text.clone())),
            // They have no shadows of their own, so all are taken for a device's.
            Object::Bytes(_) => {
                (self.has_gaps, self.has_syntax) = (true, true);
                b"_"[..].into()
            }
            Object::Module(_) => self.object(&Object::Str(object.to_text()?), depth)?,
            Object::Parts(_) => self.object(&object.joined()?, depth)?,
            Object::List(list) | Object::Tuple(list) => {
                let items = list.borrow();
                let items = items.iter().map(|item| self.object(item, depth));
                object.with_items(items.collect::<Result<_>>()?)
            }
            Object::Dict(dict) => self.dict(dict, depth)?.into(),
            Object::Namespace(dict) => Object::Namespace(Rc::new(self.dict(dict, depth)?)),
            _ => object.clone(),
        })
    }

    /// Keys must stay apart and sort as they did. Harmless ones are kept for that; if there is any
    /// other, each becomes its rank between two gaps.
    fn dict(&mut self, dict: &Dict, depth: usize) -> Result<Dict> {
        let entries = dict.borrow();
        let mut are_harmless = true;
        for key in entries.keys() {
            are_harmless &= match key {
                Value::Str(key) => self.text(key).is_none() || is_word(key) && key != "include",
                _ => !matches!(key, Value::Bytes(_) | Value::List(_)),
            };
        }
        let mut ranks = Map::new();
        if !are_harmless {
            self.has_gaps = true;
            ranks.extend(entries.keys().map(|key| (key, ())));
            ranks.sort();
            for (rank, (_, name)) in ranks.iter_mut().enumerate() {
                *name = format!("{GAP}_{rank:07}{GAP}").into();
            }
        }
        let shadow = Dict::new(dict.order);
        for (key, value) in entries.iter() {
            shadow.put(ranks.get_key(key).unwrap_or(key).clone(), self.object(value, depth)?);
        }
        Ok(shadow)
    }
}

/// `parts` were cut out of `whole`.
#[inline]
pub(crate) fn follow_parts(whole: &str, parts: &[Object]) {
    if shadow_of(whole).is_some() {
        for part in parts {
            if let Object::Str(text) = part {
                mark(text);
            }
        }
    }
}

/// An execution function has returned `value`. It cannot be run again, so its name must tell.
pub(crate) fn follow_call(name: &str, arguments: &[&Object], value: &Value) -> Result<()> {
    let is_among = |names: &[&str]| names.iter().any(|start| name.starts_with(start));
    if is_among(&SOURCES) {
        mark_all(value, &|_| true);
    } else if name == "slsutil.deserialize" {
        for argument in arguments {
            if let Object::Str(text) = argument
                && !matches!(&**text, "yaml" | "json")
            {
                check_source(text, value).map_err(|(_, reason)| fault!("{name}: {reason}"))?;
            }
        }
    } else if !is_among(&LOOKUPS) {
        let mut shader = Shader::default();
        arguments.iter().try_for_each(|argument| shader.object(argument, 0).map(drop))?;
        // A command that is given a device's name may well print YAML of the author's.
        let may_be_syntax = shader.has_syntax || name.contains("decode");
        mark_all(value, &|text| shader.has_gaps && (may_be_syntax || is_word(text)));
    }
    Ok(())
}
