//! Python's `pprint`: a value's `repr`, broken over lines where it passes 80 columns.

use pinch_value::Value;

use crate::budget::{self, append};
use crate::builtins::Args;
use crate::builtins::methods::text::lines;
use crate::error::Result;
use crate::object::Object;

const COLUMNS: usize = 80;

pub fn pprint(subject: &Object, _: &mut Args) -> Result<Object> {
    let mut text = String::new();
    write(&mut text, &subject.to_yaml_value()?, 0, 0)?;
    Ok(text.into())
}

fn width(text: &str) -> usize {
    text.chars().count()
}

/// Writes a value that starts at `column`, and after which `closers` more characters must fit.
fn write(out: &mut String, value: &Value, column: usize, closers: usize) -> Result<()> {
    let one_line = value.repr().to_string();
    budget::charge_text(one_line.len());
    let (entries, brackets): (Vec<_>, _) = match value {
        _ if column + width(&one_line) + closers <= COLUMNS => return append(out, &one_line),
        Value::Str(text) if !text.is_empty() => return write_text(out, text, column, closers),
        Value::List(items) => (items.iter().map(|it| (String::new(), it)).collect(), ["[", "]"]),
        Value::Map(map) => {
            (map.iter().map(|(key, it)| (format!("{}: ", key.repr()), it)).collect(), ["{", "}"])
        }
        _ => return append(out, &one_line),
    };
    out.push_str(brackets[0]);
    for (index, (label, item)) in entries.iter().enumerate() {
        if index > 0 {
            append(out, &format!(",\n{}", " ".repeat(column + 1)))?;
        }
        out.push_str(label);
        let closers = if index + 1 == entries.len() { closers + 1 } else { 1 };
        write(out, item, column + 1 + width(label), closers)?;
    }
    append(out, brackets[1])
}

/// A long string is several literals in a row, cut after line breaks and spaces.
fn write_text(out: &mut String, text: &str, column: usize, closers: usize) -> Result<()> {
    let is_outermost = column == 0;
    let (column, closers) = if is_outermost { (1, closers + 1) } else { (column, closers) };
    let literal = |text: &str| Value::from(text).repr().to_string();
    let (mut literals, mut start, mut end) = (Vec::new(), 0, 0);
    for line in lines(text, true) {
        let (mut rest, line_end) = (line, end + line.len());
        while !rest.is_empty() {
            rest = rest.trim_start_matches(|c: char| !c.is_whitespace()).trim_start();
            let next = line_end - rest.len();
            let after = if next == text.len() { closers } else { 0 };
            if end > start && column + width(&literal(&text[start..next])) + after > COLUMNS {
                literals.push(literal(&text[start..end]));
                start = end;
            }
            end = next;
        }
        literals.push(literal(&text[start..end]));
        start = end;
    }
    budget::spend(literals.len().saturating_mul(1 + column / 16))?;
    let joined = literals.join(&format!("\n{}", " ".repeat(column)));
    append(out, &if is_outermost && literals.len() > 1 { format!("({joined})") } else { joined })
}
