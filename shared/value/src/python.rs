//! Values printed as Python prints them, since templates and scripts rely on that text.

use std::fmt::{self, Display, Formatter, Write};

use crate::Value;

/// Displays as Python's `repr()`.
pub struct Repr<'a>(&'a Value);

impl Value {
    pub fn repr(&self) -> Repr<'_> {
        Repr(self)
    }
}

impl Display for Value {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Str(text) => out.pad(text),
            other => other.repr().fmt(out),
        }
    }
}

impl Display for Repr<'_> {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        match self.0 {
            Value::Null => out.write_str("None"),
            Value::Bool(flag) => out.write_str(if *flag { "True" } else { "False" }),
            Value::Int(number) => write!(out, "{number}"),
            Value::Float(number) => out.write_str(&float_repr(*number)),
            Value::Str(text) => quoted(out, text.chars(), |c| c.is_control() || c == '\u{a0}'),
            Value::Bytes(bytes) => {
                out.write_char('b')?;
                quoted(out, bytes.iter().map(|&b| char::from(b)), |c| !(' '..='~').contains(&c))
            }
            Value::List(items) => {
                out.write_char('[')?;
                for (index, item) in items.iter().enumerate() {
                    write!(out, "{}{}", separator(index), item.repr())?;
                }
                out.write_char(']')
            }
            Value::Map(map) => {
                out.write_char('{')?;
                for (index, (key, value)) in map.iter().enumerate() {
                    write!(out, "{}{}: {}", separator(index), key.repr(), value.repr())?;
                }
                out.write_char('}')
            }
        }
    }
}

fn separator(index: usize) -> &'static str {
    if index == 0 { "" } else { ", " }
}

fn quoted(
    out: &mut Formatter<'_>,
    chars: impl Iterator<Item = char> + Clone,
    unprintable: fn(char) -> bool,
) -> fmt::Result {
    let has = |wanted| chars.clone().any(|c| c == wanted);
    let quote = if has('\'') && !has('"') { '"' } else { '\'' };
    out.write_char(quote)?;
    for c in chars {
        match c {
            '\n' => out.write_str("\\n")?,
            '\r' => out.write_str("\\r")?,
            '\t' => out.write_str("\\t")?,
            c if c == '\\' || c == quote => write!(out, "\\{c}")?,
            c if unprintable(c) => write!(out, "\\x{:02x}", u32::from(c))?,
            c => out.write_char(c)?,
        }
    }
    out.write_char(quote)
}

/// A float as Python prints it: `1.0`, `1e-05`, `1e+16`, `inf`, `nan`.
pub fn float_repr(number: f64) -> String {
    if number.is_nan() {
        return "nan".into();
    }
    // `Debug` switches to an exponent at the same sizes as Python, but spells it more briefly.
    let text = format!("{number:?}");
    match text.split_once('e') {
        Some((digits, exponent)) => match exponent.strip_prefix('-') {
            Some(exponent) => format!("{digits}e-{exponent:0>2}"),
            None => format!("{digits}e+{exponent:0>2}"),
        },
        None => text,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::map;

    #[test]
    fn prints_as_python_does() {
        let list = vec![Value::Null, true.into(), 1e-5.into(), 1e16.into(), 0.0001.into()];
        let value = Value::from(map! { "it's" => list, 2 => Value::Bytes(vec![0xff, b'\n']) });
        assert_eq!(
            value.to_string(),
            r#"{"it's": [None, True, 1e-05, 1e+16, 0.0001], 2: b'\xff\n'}"#
        );
    }
}
