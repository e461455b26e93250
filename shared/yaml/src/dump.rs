//! Writes values laid out as Salt's dumper (PyYAML over libyaml) lays them out, since that text
//! ends up in managed files: a different layout would show as a change on every device.

use base64ct::{Base64, Encoding};
use pinch_value::{Map, Sort, Value, float_repr};

use crate::quote::{self, Quotes, is_break};

/// A longer key is written after a `?`.
const SIMPLE_KEY_BYTES: usize = 128;

/// Bytes on one line of base64.
const BINARY_LINE_BYTES: usize = 57;

/// Which collections go in brackets: PyYAML's `default_flow_style`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    /// `False`: only empty ones.
    Never,
    /// `True`.
    Always,
    /// `None`: those that hold only scalars.
    Leaves,
}

/// The default is block style with sorted keys, an indent of 2, a width of 80 and Unicode as it is.
#[derive(Clone, Copy, Debug)]
pub struct Style {
    pub flow: Flow,
    pub sort_keys: bool,
    /// From 2 to 9; anything else means 2.
    pub indent: usize,
    /// A line is folded at the first space past this column. Too small a width means 80.
    pub width: usize,
    pub allow_unicode: bool,
}

impl Default for Style {
    fn default() -> Self {
        Self { flow: Flow::Never, sort_keys: true, indent: 2, width: 80, allow_unicode: true }
    }
}

/// Where a scalar goes in a block collection that the caller lays out.
#[derive(Clone, Copy, Debug, Default)]
pub struct Place {
    /// Characters already on the line.
    pub column: usize,
    /// The indent of the scalar's further lines.
    pub indent: usize,
    /// A key is never folded; see [`is_simple_key`].
    pub key: bool,
}

/// One document, ending in a newline.
pub fn dump(value: &Value, style: &Style) -> String {
    let mut writer = Writer::new(style, 0);
    writer.node(value, None, false);
    writer.start_line(0);
    writer.out
}

/// One scalar, quoted and folded as [`dump`] would at that place, for a writer that streams.
pub fn dump_scalar(value: &Value, place: Place, style: &Style) -> String {
    let mut writer = Writer::new(style, place.column);
    writer.scalar(value, place.indent, false, place.key);
    writer.out
}

/// Whether a key is written as `key:` rather than as `? key` with `:` on the next line.
pub fn is_simple_key(key: &Value) -> bool {
    match key {
        Value::Str(text) => text.len() <= SIMPLE_KEY_BYTES && !text.contains(is_break),
        other => is_plain(other),
    }
}

fn is_plain(value: &Value) -> bool {
    !matches!(value, Value::Bytes(_) | Value::List(_) | Value::Map(_))
}

struct Writer {
    style: Style,
    out: String,
    column: usize,
    /// The next word needs no space before it.
    spaced: bool,
    /// The line holds only indentation, in which `-`, `?` and `:` of block collections count.
    bare: bool,
}

impl Writer {
    fn new(style: &Style, column: usize) -> Self {
        let indent = if (2..=9).contains(&style.indent) { style.indent } else { 2 };
        let width = if style.width > indent * 2 { style.width } else { 80 };
        let style = Style { indent, width, ..*style };
        Self { style, out: String::new(), column, spaced: true, bare: column == 0 }
    }

    fn put(&mut self, text: &str) {
        self.out += text;
        self.column += text.chars().count();
        (self.spaced, self.bare) = (false, false);
    }

    fn put_char(&mut self, c: char) {
        self.put(c.encode_utf8(&mut [0; 4]));
    }

    fn word(&mut self, text: &str) {
        if !self.spaced {
            self.put(" ");
        }
        self.put(text);
    }

    /// An indicator after which a nested block collection starts on the same line.
    fn indicator(&mut self, text: &str) {
        self.word(text);
        self.bare = true;
    }

    fn line_break(&mut self, c: char) {
        self.out.push(c);
        (self.column, self.spaced, self.bare) = (0, true, true);
    }

    /// Moves to `indent`, on a new line unless this one is still bare up to there.
    fn start_line(&mut self, indent: usize) {
        if !self.bare || self.column > indent || self.column == indent && !self.spaced {
            self.line_break('\n');
        }
        self.out.extend(std::iter::repeat_n(' ', indent - self.column));
        (self.column, self.spaced) = (indent, true);
    }

    fn fold_if_wide(&mut self, indent: usize) {
        if self.column > self.style.width {
            self.start_line(indent);
        }
    }

    /// `parent` is the indent of the enclosing collection.
    fn node(&mut self, value: &Value, parent: Option<usize>, in_flow: bool) {
        let inner = parent.unwrap_or(0) + self.style.indent;
        let block = parent.map_or(0, |_| inner);
        let brackets = |empty, leaves| {
            let flow = self.style.flow;
            in_flow || empty || flow == Flow::Always || flow == Flow::Leaves && leaves
        };
        match value {
            Value::List(items) if brackets(items.is_empty(), items.iter().all(is_plain)) => {
                self.flow_list(items, inner);
            }
            // A list straight after `key:` is not indented.
            Value::List(items) if !self.bare => self.block_list(items, parent.unwrap_or(0)),
            Value::List(items) => self.block_list(items, block),
            Value::Map(map) => {
                if brackets(map.is_empty(), map.keys().chain(map.values()).all(is_plain)) {
                    self.flow_map(map, inner);
                } else {
                    self.block_map(map, block);
                }
            }
            scalar => self.scalar(scalar, inner, in_flow, false),
        }
    }

    fn entries<'a>(&self, map: &'a Map) -> Vec<(&'a Value, &'a Value)> {
        let mut entries: Vec<_> = map.iter().collect();
        // As in Python, keys that cannot be compared keep their order.
        let texts = map.keys().all(|key| key.as_str().is_some());
        if self.style.sort_keys && (texts || map.keys().all(|key| key.as_float().is_some())) {
            let size = |key: &Value| key.as_float().unwrap_or_default();
            entries.order_by(|(a, _), (b, _)| {
                a.as_str().cmp(&b.as_str()).then(size(a).total_cmp(&size(b)))
            });
        }
        entries
    }

    fn block_list(&mut self, items: &[Value], indent: usize) {
        for item in items {
            self.start_line(indent);
            self.indicator("-");
            self.node(item, Some(indent), false);
        }
    }

    fn block_map(&mut self, map: &Map, indent: usize) {
        for (key, value) in self.entries(map) {
            self.start_line(indent);
            if is_simple_key(key) {
                self.scalar(key, indent, false, true);
                self.put(":");
            } else {
                self.indicator("?");
                self.node(key, Some(indent), false);
                self.start_line(indent);
                self.indicator(":");
            }
            self.node(value, Some(indent), false);
        }
    }

    fn open(&mut self, bracket: &str) {
        self.word(bracket);
        self.spaced = true;
    }

    fn separate(&mut self, index: usize, indent: usize) {
        if index > 0 {
            self.put(",");
        }
        self.fold_if_wide(indent);
    }

    fn flow_list(&mut self, items: &[Value], indent: usize) {
        self.open("[");
        for (index, item) in items.iter().enumerate() {
            self.separate(index, indent);
            self.node(item, Some(indent), true);
        }
        self.put("]");
    }

    fn flow_map(&mut self, map: &Map, indent: usize) {
        self.open("{");
        for (index, (key, value)) in self.entries(map).into_iter().enumerate() {
            self.separate(index, indent);
            if is_simple_key(key) {
                self.scalar(key, indent, true, true);
                self.put(":");
            } else {
                self.word("?");
                self.node(key, Some(indent), true);
                self.fold_if_wide(indent);
                self.word(":");
            }
            self.node(value, Some(indent), true);
        }
        self.put("}");
    }

    fn scalar(&mut self, value: &Value, indent: usize, in_flow: bool, key: bool) {
        match value {
            Value::Null => self.word("null"),
            Value::Bool(flag) => self.word(if *flag { "true" } else { "false" }),
            Value::Int(number) => self.word(&number.to_string()),
            Value::Float(number) => self.word(&float(*number)),
            Value::Str(text) => {
                let width = if key { usize::MAX } else { self.style.width };
                match quote::choose(text, in_flow, self.style.allow_unicode) {
                    Quotes::None => self.string(text, "", indent, width),
                    Quotes::Single => self.string(text, "'", indent, width),
                    Quotes::Double => self.string(text, "\"", indent, width),
                }
            }
            Value::Bytes(bytes) => self.binary(bytes, indent, in_flow),
            Value::List(items) => self.flow_list(items, indent),
            Value::Map(map) => self.flow_map(map, indent),
        }
    }

    fn string(&mut self, text: &str, quote: &str, indent: usize, width: usize) {
        let double = quote == "\"";
        self.word(quote);
        let mut previous = None;
        let mut chars = text.chars().peekable();
        while let Some(c) = chars.next() {
            let next = chars.peek().copied();
            let after_break = previous.is_some_and(is_break);
            let starts_gap = c == ' ' && previous.is_some_and(|c| c != ' ') && next.is_some();
            if starts_gap && self.column > width && (double || next != Some(' ')) {
                self.start_line(indent);
                if next == Some(' ') {
                    self.put("\\");
                }
            } else if double {
                self.escaped(c);
            } else if is_break(c) {
                // A lone newline would be read back as a space.
                if c == '\n' && !after_break {
                    self.line_break(c);
                }
                self.line_break(c);
                if !next.is_some_and(is_break) {
                    self.start_line(indent);
                }
            } else if c == '\'' && !quote.is_empty() {
                self.put("''");
            } else {
                self.put_char(c);
            }
            previous = Some(c);
        }
        self.put(quote);
    }

    fn escaped(&mut self, c: char) {
        if quote::needs_escape(c, self.style.allow_unicode) || is_break(c) || c == '"' || c == '\\'
        {
            self.put(&quote::escape(c));
        } else {
            self.put_char(c);
        }
    }

    fn binary(&mut self, bytes: &[u8], indent: usize, in_flow: bool) {
        self.word("!!binary");
        let lines = bytes.chunks(BINARY_LINE_BYTES).map(Base64::encode_string);
        if in_flow || bytes.is_empty() {
            let text: String = lines.map(|line| line + "\n").collect();
            return self.string(&text, "\"", indent, usize::MAX);
        }
        self.word("|");
        for line in lines {
            self.start_line(indent);
            self.put(&line);
        }
    }
}

/// YAML 1.1 needs a point in every float.
fn float(number: f64) -> String {
    let text = float_repr(number);
    match text.as_str() {
        "nan" | "inf" => format!(".{text}"),
        "-inf" => "-.inf".into(),
        _ if text.contains('.') => text,
        _ => text.replacen('e', ".0e", 1),
    }
}
