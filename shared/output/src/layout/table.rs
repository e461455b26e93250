//! `--out=table` and `--out=csv`: a row for each device, or for each item of a list.

use std::io::{self, Write};

use pinch_value::{Map, Value, map};

use super::Layout;
use crate::limits::{CELL_WIDTH, TABLE_BYTES, TABLE_COLUMNS};
use crate::{Color, Options, harmless};

pub struct Table {
    is_csv: bool,
    /// Without any, every column is shown.
    wanted: Vec<String>,
    /// Each name with its place in a row.
    columns: Map,
    rows: Vec<Vec<Cell>>,
    bytes: usize,
    /// The rows are returns, which come in no order.
    needs_sorting: bool,
}

#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Cell {
    text: String,
    is_number: bool,
}

impl Table {
    /// For a terminal. Columns in which there is nothing are left out.
    pub fn aligned(wanted: Vec<String>) -> Self {
        let (columns, rows) = Default::default();
        Self { is_csv: false, wanted, columns, rows, bytes: 0, needs_sorting: false }
    }

    /// A mapping within a row has a column for each key, such as `labels.site`.
    pub fn csv() -> Self {
        Self { is_csv: true, ..Self::aligned(Vec::new()) }
    }

    fn add_row(&mut self, id: Option<Value>, value: Value) -> io::Result<()> {
        let mut row = Vec::new();
        let has_id = id.is_some();
        id.map_or(Ok(()), |id| self.put(&mut row, "id", &id))?;
        let fields = match value {
            Value::Map(fields) => fields,
            other => map! { "return" => other },
        };
        for (name, value) in &fields {
            let name = name.to_string();
            // What a device returns must not pass for its id.
            self.put(&mut row, if has_id && name == "id" { "return.id" } else { &name }, value)?;
        }
        self.bytes += row.iter().map(|cell| size_of::<Cell>() + cell.text.len()).sum::<usize>();
        if self.bytes > TABLE_BYTES {
            return Err(io::Error::other(format!("a table takes at most {TABLE_BYTES} bytes")));
        }
        self.rows.push(row);
        Ok(())
    }

    fn put(&mut self, row: &mut Vec<Cell>, name: &str, value: &Value) -> io::Result<()> {
        if let (Value::Map(inner), true) = (value, self.is_csv) {
            let mut entries = inner.iter();
            return entries.try_for_each(|(key, it)| self.put(row, &format!("{name}.{key}"), it));
        } else if !self.wanted.is_empty() && !self.wanted.iter().any(|it| it == name) {
            return Ok(());
        }
        let place = match self.columns.get(name).and_then(Value::as_int) {
            Some(place) => place as usize,
            None if self.columns.len() == TABLE_COLUMNS => {
                return Err(io::Error::other(format!(
                    "a table has at most {TABLE_COLUMNS} columns"
                )));
            }
            None => {
                self.columns.insert(name, self.columns.len());
                self.columns.len() - 1
            }
        };
        row.resize(row.len().max(place + 1), Cell::default());
        let is_number = matches!(value, Value::Int(_) | Value::Float(_));
        row[place] = Cell { text: one_line(&text_of(value)), is_number };
        Ok(())
    }

    fn write_aligned(&self, out: &mut dyn Write, options: &Options) -> io::Result<()> {
        let mut columns = Vec::new();
        for (place, name) in self.columns.keys().enumerate() {
            let cells = self.rows.iter().filter_map(|row| row.get(place));
            let widest = cells.map(|cell| cell.text.chars().count()).max().unwrap_or_default();
            let name = one_line(&name.to_string()).to_uppercase();
            // An id that is cut names no device.
            let most = if place == 0 { usize::MAX } else { CELL_WIDTH };
            let width = widest.max(name.chars().count()).min(most);
            columns.extend((widest > 0).then_some((place, name, width)));
        }
        let line = |cell: &dyn Fn(usize, &str) -> String| {
            let mut line = String::new();
            for (index, (place, name, width)) in columns.iter().enumerate() {
                let (text, width) = (cell(*place, name), *width);
                line += &match text.chars().count() {
                    _ if index + 1 == columns.len() => text,
                    length if length > width => format!("{text:.0$}…  ", width - 1),
                    length => text + &" ".repeat(width - length + 2),
                };
            }
            line
        };
        writeln!(out, "{}", options.palette.paint(Color::Cyan, &line(&|_, name| name.into())))?;
        for row in &self.rows {
            let text =
                |place: usize| row.get(place).map(|it| &*it.text).filter(|it| !it.is_empty());
            writeln!(out, "{}", line(&|place, _| text(place).unwrap_or("-").into()))?;
        }
        Ok(())
    }

    fn write_csv(&self, out: &mut dyn Write) -> io::Result<()> {
        let name = |name: &Value| Cell { text: one_line(&name.to_string()), is_number: false };
        let (names, none) = (self.columns.keys().map(name).collect(), Cell::default());
        for row in [&names].into_iter().chain(&self.rows) {
            let cell = |place: usize| for_spreadsheets(row.get(place).unwrap_or(&none));
            writeln!(out, "{}", Vec::from_iter((0..self.columns.len()).map(cell)).join(","))?;
        }
        Ok(())
    }
}

fn text_of(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::Bool(flag) => flag.to_string(),
        Value::List(items) => Vec::from_iter(items.iter().map(text_of)).join(" "),
        Value::Map(map) => {
            Vec::from_iter(map.iter().map(|(key, it)| format!("{key}={}", text_of(it)))).join(" ")
        }
        other => other.to_string(),
    }
}

fn one_line(text: &str) -> String {
    harmless(&text.replace(['\n', '\r', '\t', '\u{2028}', '\u{2029}'], " "))
}

/// Text that a spreadsheet would run as a formula gets an apostrophe before it. That holds after a
/// semicolon too, since in many countries a spreadsheet splits cells there.
fn for_spreadsheets(cell: &Cell) -> String {
    let is_formula = |part: &str| {
        let start = part.trim_start_matches(|it: char| it.is_whitespace() || it == '"');
        !cell.is_number && start.starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠'])
    };
    let guarded = |part: &str| [if is_formula(part) { "'" } else { "" }, part].concat();
    let text = Vec::from_iter(cell.text.split(';').map(guarded)).join(";");
    if text.contains([',', '"', ';']) { format!("\"{}\"", text.replace('"', "\"\"")) } else { text }
}

impl Layout for Table {
    fn room(&self) -> (usize, bool) {
        (TABLE_BYTES, false)
    }

    fn take(
        &mut self,
        _: &mut dyn Write,
        _: &Options,
        id: Option<String>,
        value: Value,
        _: bool,
    ) -> io::Result<()> {
        self.needs_sorting = id.is_some();
        match (id, value) {
            (None, Value::Map(rows)) => {
                rows.into_iter().try_for_each(|(id, row)| self.add_row(Some(id), row))
            }
            (None, Value::List(rows)) => {
                rows.into_iter().try_for_each(|row| self.add_row(None, row))
            }
            (id, value) => self.add_row(id.map(Value::from), value),
        }
    }

    fn finish(&mut self, out: &mut dyn Write, options: &Options) -> io::Result<()> {
        if self.needs_sorting {
            self.rows.sort_unstable();
        }
        match () {
            () if self.rows.is_empty() => {}
            () if self.is_csv => self.write_csv(out)?,
            () => self.write_aligned(out, options)?,
        }
        self.rows.clear();
        Ok(())
    }
}
