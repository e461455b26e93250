//! The lists of keys that `pinch-key` prints.

use std::io::{self, Write};

use pinch_value::{Map, Sort, Value};

use crate::{Color, Palette, harmless};

/// Each section's name in a return, its title, and the colours of its title and its keys.
const SECTIONS: [(&str, &str, Color, Color); 5] = [
    ("local", "Local Keys:", Color::LightMagenta, Color::Magenta),
    ("minions", "Accepted Keys:", Color::LightGreen, Color::Green),
    ("minions_denied", "Denied Keys:", Color::LightMagenta, Color::Magenta),
    ("minions_pre", "Unaccepted Keys:", Color::LightRed, Color::Red),
    ("minions_rejected", "Rejected Keys:", Color::LightBlue, Color::Blue),
];

/// Whether every entry is a known section, holding ids or a map from ids to text.
pub(crate) fn suits(sections: &Map) -> bool {
    sections.iter().all(|(name, keys)| {
        SECTIONS.iter().any(|(known, ..)| name.as_str() == Some(known))
            && matches!(keys, Value::List(_) | Value::Map(_))
    })
}

pub(crate) fn print(out: &mut dyn Write, palette: Palette, sections: &Map) -> io::Result<()> {
    for (name, title, title_color, key_color) in SECTIONS {
        let mut rows: Vec<(String, Option<&Value>)> = match sections.get(name) {
            Some(Value::List(ids)) => ids.iter().map(|id| (id.to_string(), None)).collect(),
            Some(Value::Map(ids)) => {
                ids.iter().map(|(id, it)| (id.to_string(), Some(it))).collect()
            }
            _ => continue,
        };
        rows.order_by(|a, b| a.0.cmp(&b.0));
        writeln!(out, "{}", palette.paint(title_color, title))?;
        for (id, detail) in rows {
            let row = detail.map_or_else(|| id.clone(), |detail| format!("{id}:  {detail}"));
            writeln!(out, "{}", palette.paint(key_color, &harmless(&row)))?;
        }
    }
    Ok(())
}
