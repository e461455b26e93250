//! One step of a state run, as a block or as a line.

use std::io::{self, Write};

use pinch_value::{Map, Value};

use crate::nested::Nested;
use crate::text::hanging;
use crate::{Color, Options, Palette, StateDetail, harmless};

/// Where the text after a block's labels starts.
pub(super) const MARGIN: &str = "              ";
const WARNING_COLUMNS: usize = 80;

/// The parts of a step's key, `module_|-id_|-name_|-function`.
#[derive(Clone, Copy)]
pub(super) struct Key<'a> {
    module: &'a str,
    id: &'a str,
    name: &'a str,
    function: &'a str,
}

impl<'a> Key<'a> {
    pub(super) fn new(key: &'a Value) -> Option<Self> {
        let (module, rest) = key.as_str()?.split_once("_|-")?;
        let (rest, function) = rest.rsplit_once("_|-")?;
        let (id, name) = rest.split_once("_|-")?;
        Some(Self { module, id, name, function })
    }

    /// The top of a block.
    pub(super) fn print(
        &self,
        out: &mut dyn Write,
        options: &Options,
        color: Color,
    ) -> io::Result<()> {
        let palette = options.palette;
        writeln!(out, "{}", palette.paint(color, "----------"))?;
        field(out, palette, color, "ID", self.id)?;
        field(out, palette, color, "Function", &format!("{}.{}", self.module, self.function))?;
        if self.name != self.id && !options.states.by_id {
            field(out, palette, color, "Name", self.name)?;
        }
        Ok(())
    }
}

fn field(
    out: &mut dyn Write,
    palette: Palette,
    color: Color,
    label: &str,
    text: &str,
) -> io::Result<()> {
    write!(out, "    {}{label:>8}: ", palette.start(color))?;
    // Indented, so that a device's text cannot pass for a line of the report.
    hanging(out, text, MARGIN)?;
    writeln!(out, "{}", palette.end())
}

pub(crate) struct Step<'a> {
    key: Key<'a>,
    fields: &'a Map,
    pub(crate) result: Option<bool>,
    pub(crate) changed: bool,
}

impl<'a> Step<'a> {
    pub(super) fn new(key: &'a Value, report: &'a Value) -> Option<Self> {
        let fields = report.as_map()?;
        let result = fields.get("result").map(|it| (!it.is_null()).then(|| it.truthy()))?;
        let changed = fields.get("changes").is_some_and(has_changes);
        Some(Self { key: Key::new(key)?, fields, result, changed })
    }

    fn get(&self, key: &str) -> &'a Value {
        self.fields.get(key).unwrap_or(&Value::Null)
    }

    pub(crate) fn run_number(&self) -> i64 {
        self.get("__run_num__").as_int().unwrap_or_default()
    }

    pub(super) fn milliseconds(&self) -> f64 {
        self.get("duration").as_float().unwrap_or_default()
    }

    pub(super) fn is_parallel(&self) -> bool {
        self.fields.contains("__parallel__")
    }

    pub(super) fn warnings(&self) -> &'a [Value] {
        match self.get("warnings") {
            Value::Null => &[],
            Value::List(warnings) => warnings,
            one => std::slice::from_ref(one),
        }
    }

    fn color(&self) -> Color {
        match self.result {
            Some(false) => Color::Red,
            None => Color::LightYellow,
            Some(true) if self.changed => Color::Cyan,
            Some(true) => Color::Green,
        }
    }

    /// When it started and how long it took, if those are known and wanted.
    fn times(&self, options: &Options) -> Option<(String, String)> {
        let start = self.fields.get("start_time").filter(|_| options.states.profile)?;
        let duration = self.fields.get("duration").map(|it| format!("{it} ms"));
        Some((start.to_string(), duration.unwrap_or_default()))
    }

    pub(crate) fn print(&self, out: &mut dyn Write, options: &Options) -> io::Result<()> {
        let states = &options.states;
        let clean = self.result == Some(true) && !self.changed;
        let listed = |results: &[String]| results.contains(&Value::from(self.result).to_string());
        let brief = match states.detail {
            _ if clean && !states.verbose => return Ok(()),
            StateDetail::Full => false,
            StateDetail::Terse => true,
            StateDetail::Mixed => self.result != Some(false),
            StateDetail::Changes => clean,
            StateDetail::Filter if listed(&states.terse) => true,
            StateDetail::Filter if listed(&states.exclude) => return Ok(()),
            StateDetail::Filter => false,
        };
        if brief { self.print_line(out, options) } else { self.print_block(out, options) }
    }

    fn print_line(&self, out: &mut dyn Write, options: &Options) -> io::Result<()> {
        let (palette, Key { module, id, name, function }) = (options.palette, self.key);
        for warning in self.warnings() {
            write!(out, "{}Warnings:\n{MARGIN}", palette.start(Color::LightRed))?;
            hanging(out, &warning.to_string(), MARGIN)?;
            writeln!(out, "{}", palette.end())?;
        }
        let result = match self.result {
            Some(false) => "Failed",
            None => "Differs",
            Some(true) if self.changed => "Changed",
            Some(true) => "Clean",
        };
        let name = if options.states.by_id { id } else { name };
        let mut line = format!(" Name: {name} - Function: {module}.{function} - Result: {result}");
        if let Some((start, duration)) = self.times(options) {
            line += &format!(" - Started: {start} - Duration: {duration}");
        }
        writeln!(out, " {}", palette.paint(self.color(), &harmless(&line)))
    }

    fn print_block(&self, out: &mut dyn Write, options: &Options) -> io::Result<()> {
        let (palette, color) = (options.palette, self.color());
        self.key.print(out, options, color)?;
        field(out, palette, color, "Result", &Value::from(self.result).to_string())?;
        let comment = self.fields.get("comment").map(Value::to_string).unwrap_or_default();
        field(out, palette, color, "Comment", comment.trim())?;
        if let Some(bridged) = self.get("bridged").as_list() {
            let names: Vec<String> = bridged.iter().map(Value::to_string).collect();
            field(out, palette, color, "Bridged", &names.join(", "))?;
        }
        if let Some((start, duration)) = self.times(options) {
            field(out, palette, color, "Started", &start)?;
            field(out, palette, color, "Duration", &duration)?;
        }
        write!(out, "{}     Changes:   ", palette.start(color))?;
        self.print_changes(out, options)?;
        writeln!(out, "{}", palette.end())?;
        self.print_warnings(out, palette)
    }

    fn print_changes(&self, out: &mut dyn Write, options: &Options) -> io::Result<()> {
        let changes = self.get("changes");
        if let Some(runs) = inner_runs(changes) {
            let out = &mut Below::new(out, MARGIN);
            runs.iter().try_for_each(|(id, run)| super::print_run(out, options, id, run, false))
        } else if changes.truthy() {
            let tree = Nested::new(options.palette, false, MARGIN.len());
            tree.print(&mut Below::new(out, ""), changes.clone())
        } else {
            Ok(())
        }
    }

    fn print_warnings(&self, out: &mut dyn Write, palette: Palette) -> io::Result<()> {
        if self.warnings().is_empty() {
            return Ok(());
        }
        write!(out, "   {} Warnings:", palette.start(Color::LightRed))?;
        let mut column = MARGIN.len() - 1;
        for warning in self.warnings() {
            for word in warning.to_string().split_whitespace() {
                let width = 1 + word.chars().count();
                if column + width > WARNING_COLUMNS && column >= MARGIN.len() {
                    column = MARGIN.len() - 1;
                    write!(out, "\n{:column$}", "")?;
                }
                write!(out, " {}", harmless(word))?;
                column += width;
            }
        }
        writeln!(out, "{}", palette.end())
    }
}

/// The state runs that a step of an orchestration started.
fn inner_runs(changes: &Value) -> Option<&Map> {
    changes.get("ret")?.as_map().filter(|_| changes.get("out") == Some(&"highstate".into()))
}

fn has_changes(changes: &Value) -> bool {
    let Some(runs) = inner_runs(changes) else { return changes.truthy() };
    let steps = runs.values().filter_map(Value::as_map).flat_map(Map::values);
    steps.filter_map(|step| step.get("changes")).any(has_changes)
}

/// Puts whole lines under the current one, behind a margin, and leaves the last of them open.
struct Below<'a> {
    out: &'a mut dyn Write,
    margin: &'static str,
    at_line_start: bool,
}

impl<'a> Below<'a> {
    fn new(out: &'a mut dyn Write, margin: &'static str) -> Self {
        Self { out, margin, at_line_start: true }
    }
}

impl Write for Below<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        for line in bytes.split_inclusive(|byte| *byte == b'\n') {
            if self.at_line_start {
                write!(self.out, "\n{}", self.margin)?;
            }
            self.at_line_start = line.ends_with(b"\n");
            self.out.write_all(line.strip_suffix(b"\n").unwrap_or(line))?;
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}
