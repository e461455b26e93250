//! The shape of a JSON value. One declaration both checks requests and makes the OpenAPI document,
//! so the two cannot disagree.

use pinch_pattern::Regex;
use pinch_value::{Map, Value, did_you_mean, map};

#[derive(Clone, Copy)]
pub enum Schema {
    Any,
    Flag,
    /// A whole number from the first to the second.
    Whole(i64, i64),
    Number(f64, f64),
    Text,
    /// Text that all matches a regular expression, which is written without `^` and `$`.
    Matching(&'static str),
    Choice(&'static [&'static str]),
    List(&'static Schema),
    /// Any names, each with such a value.
    MapOf(&'static Schema),
    /// These fields and no other.
    Object(&'static [Field]),
    /// One of these; as a value, the first that fits.
    Either(&'static [Schema]),
    Null,
    /// Has a name in the document.
    Named(&'static str, &'static Schema),
}

#[derive(Clone, Copy)]
pub struct Field {
    pub name: &'static str,
    pub schema: Schema,
    pub about: &'static str,
    pub is_required: bool,
}

pub const fn required(name: &'static str, schema: Schema, about: &'static str) -> Field {
    Field { name, schema, about, is_required: true }
}

pub const fn optional(name: &'static str, schema: Schema, about: &'static str) -> Field {
    Field { name, schema, about, is_required: false }
}

impl Schema {
    /// Gives the value back, with `2.0` as `2` where a whole number is wanted.
    pub fn check(&self, name: &str, value: Value) -> Result<Value, String> {
        let fits = match (self, &value) {
            (Self::Named(_, inner), _) => return inner.check(name, value),
            (Self::List(item), Value::List(items)) => {
                let name = format!("each of {name}");
                return items.iter().map(|it| item.check(&name, it.clone())).collect();
            }
            (Self::MapOf(item), Value::Map(map)) => {
                let check = |(key, it): (&Value, &Value)| {
                    Ok((key.clone(), item.check(&format!("{name}.{key}"), it.clone())?))
                };
                return map.iter().map(check).collect::<Result<Map, _>>().map(Into::into);
            }
            (Self::Object(fields), Value::Map(_)) => {
                return check_fields(fields, value.into_map().unwrap_or_default()).map(Into::into);
            }
            (Self::Either(choices), _) => {
                match choices.iter().find_map(|choice| choice.check(name, value.clone()).ok()) {
                    Some(checked) => return Ok(checked),
                    None => false,
                }
            }
            (Self::Whole(..), Value::Float(number)) if number.fract() == 0.0 => {
                return self.check(name, Value::Int(*number as i64));
            }
            (Self::Whole(least, most), Value::Int(number)) => (least..=most).contains(&number),
            (Self::Number(least, most), Value::Int(_) | Value::Float(_)) => {
                value.as_float().is_some_and(|number| (*least..=*most).contains(&number))
            }
            (Self::Matching(pattern), Value::Str(text)) => {
                Regex::new(pattern).is_ok_and(|regex| matches!(regex.fullmatch(text), Ok(Some(_))))
            }
            (Self::Choice(names), Value::Str(text)) => names.contains(&&**text),
            (Self::Any, _)
            | (Self::Flag, Value::Bool(_))
            | (Self::Text, Value::Str(_) | Value::Bytes(_))
            | (Self::Null, Value::Null) => true,
            _ => false,
        };
        match fits {
            true => Ok(value),
            false => Err(format!(
                "{name} must be {}, not {:.80}",
                self.words(),
                value.repr().to_string()
            )),
        }
    }

    /// Reads the text of a query string as the number or flag that is wanted.
    pub fn typed(&self, value: Value) -> Value {
        match (self, value.as_str()) {
            (Self::Flag, Some(text)) => text.parse::<bool>().map_or(value, Into::into),
            (Self::Whole(..), Some(text)) => text.parse::<i64>().map_or(value, Into::into),
            _ => value,
        }
    }

    fn words(&self) -> String {
        match self {
            Self::Any => "anything".into(),
            Self::Flag => "true or false".into(),
            Self::Whole(least, most) => format!("a whole number from {least} to {most}"),
            Self::Number(least, most) => format!("a number from {least} to {most}"),
            Self::Text => "text".into(),
            Self::Matching(pattern) => format!("text that matches {pattern}"),
            Self::Choice(names) => format!("one of {}", names.join(", ")),
            Self::List(_) => "a list".into(),
            Self::MapOf(_) | Self::Object(_) => "an object".into(),
            Self::Either(choices) => Vec::from_iter(choices.iter().map(Self::words)).join(" or "),
            Self::Null => "null".into(),
            Self::Named(_, inner) => inner.words(),
        }
    }

    /// As JSON Schema. Those that have names are put in `named`, and referred to.
    pub fn describe(&self, named: &mut Map) -> Map {
        match *self {
            Self::Any => Map::new(),
            Self::Flag => map! { "type" => "boolean" },
            Self::Whole(least, most) => {
                map! { "type" => "integer", "minimum" => least, "maximum" => most }
            }
            Self::Number(least, most) => {
                map! { "type" => "number", "minimum" => least, "maximum" => most }
            }
            Self::Text => map! { "type" => "string" },
            Self::Matching(pattern) => {
                map! { "type" => "string", "pattern" => format!("^(?:{pattern})$") }
            }
            Self::Choice(names) => map! { "type" => "string", "enum" => names.to_vec() },
            Self::List(item) => map! { "type" => "array", "items" => item.describe(named) },
            Self::MapOf(item) => {
                map! { "type" => "object", "additionalProperties" => item.describe(named) }
            }
            Self::Object(fields) => {
                let property = |field: &Field| {
                    let mut described = field.schema.describe(named);
                    described.insert("description", field.about);
                    (field.name, described)
                };
                let needed = fields.iter().filter(|field| field.is_required).map(|it| it.name);
                map! {
                    "type" => "object",
                    "properties" => fields.iter().map(property).collect::<Map>(),
                    "required" => needed.collect::<Value>(),
                    "additionalProperties" => false,
                }
            }
            Self::Either(choices) => {
                map! { "anyOf" => choices.iter().map(|it| it.describe(named)).collect::<Value>() }
            }
            Self::Null => map! { "type" => "null" },
            Self::Named(name, inner) => {
                let described = inner.describe(named);
                named.insert(name, described);
                map! { "$ref" => format!("#/components/schemas/{name}") }
            }
        }
    }

    /// Leaves out of a value the fields that are not declared, so that a runner that learns to say
    /// more does not change what the API has promised.
    pub fn project(&self, value: Value) -> Value {
        match (self, value) {
            (Self::Named(_, inner), value) => inner.project(value),
            (Self::List(item), Value::List(items)) => {
                items.into_iter().map(|it| item.project(it)).collect()
            }
            (Self::Object(fields), Value::Map(mut map)) => {
                let take = |field: &Field| match map.remove(field.name) {
                    None | Some(Value::Null) if !field.is_required => None,
                    found => Some((field.name, field.schema.project(found.unwrap_or_default()))),
                };
                fields.iter().filter_map(take).collect::<Map>().into()
            }
            (_, value) => value,
        }
    }
}

pub fn check_fields(fields: &[Field], mut given: Map) -> Result<Map, String> {
    let mut checked = Map::new();
    for Field { name, schema, is_required, .. } in fields {
        match given.remove(name) {
            Some(value) => drop(checked.insert(*name, schema.check(name, value)?)),
            None if *is_required => return Err(format!("{name} is missing")),
            None => {}
        }
    }
    match given.keys().next().map(|key| format!("{:.80}", key.to_string())) {
        Some(key) => {
            let hint = did_you_mean(&key, fields.iter().map(|field| field.name));
            Err(format!("{key:?} is not known here{hint}"))
        }
        None => Ok(checked),
    }
}

#[cfg(test)]
mod tests {
    use super::Schema::*;
    use super::*;

    const JOB: Schema = Object(&[
        required("function", Matching("[a-z.]+"), ""),
        optional("batch", Either(&[Whole(1, 9), Matching("[0-9]+%")]), ""),
    ]);

    #[test]
    fn a_mistake_is_named_with_what_was_wanted() {
        let error = |given: Map| JOB.check("the body", given.into()).unwrap_err();
        assert_eq!(error(Map::new()), "function is missing");
        assert!(error(map! { "function" => "a.b\n" }).contains("matches [a-z.]+"));
        assert!(error(map! { "function" => "a", "bach" => 1 }).contains("batch"));
        assert!(error(map! { "function" => "a", "batch" => true }).contains("from 1 to 9 or text"));
        let checked = JOB.check("the body", map! { "function" => "a", "batch" => 2.0 }.into());
        assert!(matches!(checked.unwrap().get("batch"), Some(Value::Int(2))));
    }
}
