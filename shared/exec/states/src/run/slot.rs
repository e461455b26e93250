//! Slots: arguments of the form `__slot__:salt:FUNCTION(ARGUMENTS).PATH ~ TEXT`, which stand for
//! what the function returns just before the state runs.

use pinch_runtime::{Args, Cx, Error, Result};
use pinch_value::{Map, Value, map, traverse};

const OPENING: &str = "__slot__:";

#[derive(Debug, PartialEq)]
struct Slot<'a> {
    function: &'a str,
    args: Args,
    /// Empty, or keys that each follow a dot.
    path: &'a str,
    suffix: Option<&'a str>,
}

/// The function that a slot calls, if the text is one.
pub(crate) fn function_of(text: &str) -> Option<&str> {
    Some(Slot::parse(text.strip_prefix(OPENING)?)?.function)
}

/// Replaces the slots among arguments, and in their lists and mappings.
pub(super) fn fill(cx: &Cx, arguments: &mut Map) -> Result<()> {
    arguments.iter_mut().try_for_each(|(_, value)| fill_value(cx, value, true))
}

/// Salt looks into one mapping and no further, so data that lies deeper is never run.
fn fill_value(cx: &Cx, value: &mut Value, is_argument: bool) -> Result<()> {
    match value {
        Value::List(items) if is_argument => {
            items.iter_mut().try_for_each(|item| fill_value(cx, item, false))
        }
        Value::Map(map) => map.iter_mut().try_for_each(|(_, item)| fill_text(cx, item)),
        text => fill_text(cx, text),
    }
}

fn fill_text(cx: &Cx, value: &mut Value) -> Result<()> {
    let Some(text) = value.as_str().and_then(|it| it.strip_prefix(OPENING)) else { return Ok(()) };
    let malformed = || Error::invalid("a slot is written __slot__:salt:FUNCTION(ARGUMENTS)");
    let Slot { function, args, path, suffix } = Slot::parse(text).ok_or_else(malformed)?;
    let in_slot = |error: Error| Error::new(error.kind, format!("slot {function}: {error}"));
    let root = map! { "" => cx.permitting(function)?.call(function, args).map_err(in_slot)? };
    *value = match (traverse(&root, path, "."), suffix) {
        (Some(Value::Str(text)), Some(suffix)) => format!("{text}{suffix}").into(),
        (found, None) => found.into(),
        (_, Some(_)) => return Err(in_slot(Error::invalid("'~' can only follow a string"))),
    };
    Ok(())
}

impl<'a> Slot<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        let (function, rest) = text.strip_prefix("salt:")?.split_once('(')?;
        let (words, rest) = split_arguments(rest)?;
        let (path, suffix) = rest.split_once('~').map_or((rest, None), |(a, b)| (a, Some(b)));
        let mut args = Args::default();
        for word in words {
            let is_name = |name: &str| name.trim().chars().all(|c| c.is_alphanumeric() || c == '_');
            match word.split_once('=').filter(|(name, _)| is_name(name)) {
                Some((name, given)) => drop(args.named.insert(name.trim(), argument(given))),
                None => args.positional.push(argument(word)),
            }
        }
        let (path, suffix) =
            (path.trim(), suffix.map(|it| unquoted(it.trim()).unwrap_or(it.trim())));
        (path.is_empty() || path.starts_with('.')).then_some(Self {
            function: function.trim(),
            args,
            path,
            suffix,
        })
    }
}

/// The arguments up to the bracket that closes the call, and what follows it.
fn split_arguments(text: &str) -> Option<(Vec<&str>, &str)> {
    let (mut words, mut start, mut depth) = (Vec::new(), 0, 0_usize);
    let (mut quote, mut escaped) = (None, false);
    for (at, c) in text.char_indices() {
        match (quote, c) {
            _ if escaped => escaped = false,
            (Some('"'), '\\') => escaped = true,
            (Some(open), _) if c == open => quote = None,
            (Some(_), _) => {}
            (None, '"' | '\'') => quote = Some(c),
            (None, '(' | '[' | '{') => depth += 1,
            (None, ',' | ')') if depth == 0 => {
                words.extend(Some(text[start..at].trim()).filter(|word| !word.is_empty()));
                start = at + 1;
                if c == ')' {
                    return Some((words, &text[start..]));
                }
            }
            (None, ')' | ']' | '}') => depth = depth.checked_sub(1)?,
            _ => {}
        }
    }
    None
}

fn unquoted(text: &str) -> Option<&str> {
    ['"', '\''].into_iter().find_map(|quote| text.strip_prefix(quote)?.strip_suffix(quote))
}

/// Quoted text stays text; anything else is typed as on the command line.
fn argument(word: &str) -> Value {
    let word = word.trim();
    match unquoted(word) {
        Some(text) if word.starts_with('"') => text.replace("\\\"", "\"").into(),
        Some(text) => text.into(),
        None => pinch_yaml::parse_arg(word),
    }
}

#[cfg(test)]
mod tests {
    use pinch_runtime::args;

    use super::*;

    #[test]
    fn a_slot_has_arguments_a_path_and_a_suffix() {
        let slot = Slot::parse(r#"salt:m.f("a, (b) ~ \"c\"", 2, list=[1, 2], x='=').k.0 ~ " z""#);
        let args = args![r#"a, (b) ~ "c""#, 2; list = vec![1, 2], x = "="];
        assert_eq!(slot, Some(Slot { function: "m.f", args, path: ".k.0", suffix: Some(" z") }));
    }

    #[test]
    fn any_text_is_parsed_or_refused() {
        let mut random = fastrand::Rng::with_seed(1);
        let alphabet: Vec<char> = "a=é,()[]{}'\"\\~. ".chars().collect();
        for _ in 0..20_000 {
            let tail: String =
                (0..random.usize(..10)).map(|_| alphabet[random.usize(..alphabet.len())]).collect();
            if let Some(slot) = Slot::parse(&format!("salt:m.f({tail}")) {
                assert!(slot.function == "m.f" && tail.contains(')'), "{tail}");
            }
        }
    }
}
