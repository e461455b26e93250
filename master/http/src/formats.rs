//! What a request's body holds, and which formats its sender can read.

use http::StatusCode;
use pinch_value::{Map, Value, json};

use crate::{Problem, Result};

/// How a body is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    Json,
    Yaml,
    Form,
    /// JSON if it is that, and otherwise itself.
    Text,
}

impl Encoding {
    pub fn of(content_type: &str) -> Option<Self> {
        let essence = content_type.split(';').next()?.trim().to_ascii_lowercase();
        Some(match &*essence {
            "application/json" => Self::Json,
            "application/x-yaml" | "application/yaml" | "text/yaml" => Self::Yaml,
            "application/x-www-form-urlencoded" => Self::Form,
            "text/plain" => Self::Text,
            _ => return None,
        })
    }

    /// No text at all is null. YAML can take long, so that is not for a thread that serves others.
    pub fn decode(self, text: &str) -> Result<Value> {
        let text = text.strip_prefix('\u{feff}').unwrap_or(text);
        let invalid = |kind, error: String| {
            Problem::new(StatusCode::BAD_REQUEST, format!("the body is not {kind}: {error}"))
        };
        match self {
            _ if text.is_empty() => Ok(Value::Null),
            Self::Json => json::parse(text).map_err(|error| invalid("JSON", error.to_string())),
            Self::Yaml => pinch_yaml::load(text).map_err(|it| invalid("YAML", it.to_string())),
            Self::Form => Ok(form(text).into()),
            Self::Text => Ok(json::parse(text).unwrap_or_else(|_| text.into())),
        }
    }
}

/// JSON with quotes around each whole number that 64 bits cannot hold. Clients in Python send a jid
/// as such a number, and as a float it would lose its last digits.
pub fn quote_long_numbers(json: &str) -> String {
    let (mut out, mut rest) = (String::with_capacity(json.len()), json);
    while let Some(first) = rest.chars().next() {
        let length = match first {
            '"' => string_length(rest),
            '-' | '0'..='9' => {
                rest.find(|it| !"+-.eE0123456789".contains(it)).unwrap_or(rest.len())
            }
            _ => first.len_utf8(),
        };
        let token;
        (token, rest) = rest.split_at(length);
        let is_long = token.bytes().all(|it| it.is_ascii_digit()) && token.parse::<i64>().is_err();
        out.extend(if is_long { ["\"", token, "\""] } else { ["", token, ""] });
    }
    out
}

/// Of the JSON string that a text begins with, or of all the text if that has no end.
fn string_length(text: &str) -> usize {
    let mut bytes = text.bytes().enumerate().skip(1);
    while let Some((at, byte)) = bytes.next() {
        match byte {
            b'"' => return at + 1,
            b'\\' => _ = bytes.next(),
            _ => {}
        }
    }
    text.len()
}

/// The fields of a form or a query string. A name that is repeated has a list.
pub fn form(text: &str) -> Map {
    let mut fields = Map::new();
    for (name, value) in form_urlencoded::parse(text.as_bytes()) {
        match fields.slot(&*name) {
            slot @ Value::Null => *slot = value.as_ref().into(),
            Value::List(values) => values.push(value.as_ref().into()),
            slot => *slot = vec![std::mem::take(slot), value.as_ref().into()].into(),
        }
    }
    fields
}

/// Text as one segment of a path, or one value of a query string.
pub fn escaped(text: &str) -> String {
    form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>().replace('+', "%20")
}

/// How much an `Accept` header wants a media type, in thousandths, and how exactly it names it:
/// 0 for `*/*`, 1 for `text/*` and 2 for the type itself.
pub fn quality(accept: &str, media_type: &str) -> (u16, u8) {
    let weigh = |range: &str| {
        let mut parts = range.split(';').map(str::trim);
        let name = parts.next()?.to_ascii_lowercase();
        let exactness = match name.strip_suffix('*') {
            Some("*/" | "") => 0,
            Some(kind) => media_type.starts_with(kind).then_some(1)?,
            None => (name == media_type).then_some(2)?,
        };
        let weight = parts.find_map(|part| part.strip_prefix("q=")?.parse::<f32>().ok());
        Some(((weight.unwrap_or(1.0).clamp(0.0, 1.0) * 1000.0) as u16, exactness))
    };
    let accept = if accept.trim().is_empty() { "*/*" } else { accept };
    accept.split(',').filter_map(weigh).max_by_key(|(_, exactness)| *exactness).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use pinch_value::map;

    use super::*;

    #[test]
    fn the_most_exact_range_gives_the_quality() {
        let rows = [
            ("", (1000, 0)),
            ("text/html, image/gif, *; q=.2, */*; q=.2", (200, 0)),
            ("*/*, Application/JSON;q=0", (0, 2)),
            ("application/*;q=0.5, */*", (500, 1)),
            ("text/xml", (0, 0)),
        ];
        for (accept, wanted) in rows {
            assert_eq!(quality(accept, "application/json"), wanted, "{accept}");
        }
    }

    #[test]
    fn a_form_reads_back_what_was_escaped() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let mut text = || -> String {
                (0..6)
                    .filter_map(|_| random.choice("a+ %&=/é\n?#".chars().collect::<Vec<_>>()))
                    .collect()
            };
            let (one, two) = (text(), text());
            let fields = form(&format!("a={0}&b={0}&b={1}", escaped(&one), escaped(&two)));
            assert_eq!(fields, map! { "a" => &one, "b" => vec![&one, &two] });
        }
    }

    #[test]
    fn only_a_number_that_is_too_long_is_quoted() {
        let jid = "20261225130755000123";
        let json = r#"[J, "J", "\" J é\\", 1.J, 1e-J, 7, {"a":J}]"#.replace('J', jid);
        let wanted = r#"["J", "J", "\" J é\\", 1.J, 1e-J, 7, {"a":"J"}]"#.replace('J', jid);
        assert_eq!(quote_long_numbers(&json), wanted);
        for cut in (0..json.len()).filter(|at| json.is_char_boundary(*at)) {
            assert_eq!(
                quote_long_numbers(&json[..cut]).replace('"', ""),
                json[..cut].replace('"', "")
            );
        }
    }

    #[test]
    fn deep_nesting_is_refused_in_every_encoding_that_has_it() {
        for encoding in [Encoding::Json, Encoding::Yaml] {
            let problem = encoding.decode(&"[".repeat(100_000)).unwrap_err();
            assert_eq!(problem.status, 400);
        }
    }
}
