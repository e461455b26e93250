//! Builds a value from the parser's events, resolving anchors and merge keys on the way.

use std::collections::HashMap;

use libyaml_safer::{Event, EventData, Mark, ScalarStyle};
use pinch_value::limits::DEPTH;
use pinch_value::{Map, Value};

use crate::events::Events;
use crate::limits::{ALIAS_BYTES, ALIAS_GROWTH, ALIAS_MOST_BYTES, NODE_BYTES};
use crate::{Error, Lines, scalar};

/// Reads one document. Text with none in it is null.
pub fn load(text: &str) -> Result<Value, Error> {
    Ok(Loader::read(text, false)?.value)
}

/// Reads one document, and the place of each of its nodes.
pub fn load_with_lines(text: &str) -> Result<(Value, Lines), Error> {
    Loader::read(text, true).map(|node| (node.value, node.lines))
}

#[derive(Clone, Default)]
struct Node {
    value: Value,
    lines: Lines,
    /// Roughly the memory that a copy takes.
    bytes: usize,
    /// Levels of lists and maps, this node included.
    height: usize,
}

impl Node {
    fn collection() -> Self {
        Self { bytes: NODE_BYTES, height: 1, ..Self::default() }
    }

    fn hold(&mut self, child: &Node) {
        self.bytes = self.bytes.saturating_add(child.bytes);
        self.height = self.height.max(child.height + 1);
        self.lines.span.end = child.lines.span.end;
    }
}

struct Loader<'a> {
    events: Events<'a>,
    /// The length of the byte order mark, which the parser never sees.
    skipped: usize,
    length: usize,
    keep_lines: bool,
    anchors: HashMap<String, Node>,
    copied_bytes: usize,
}

impl Loader<'_> {
    fn read(text: &str, keep_lines: bool) -> Result<Node, Error> {
        let body = text.strip_prefix('\u{feff}').unwrap_or(text);
        let mut loader = Loader {
            events: Events::new(body)?,
            skipped: text.len() - body.len(),
            length: text.len(),
            keep_lines,
            anchors: HashMap::new(),
            copied_bytes: 0,
        };
        let mut root = None;
        loop {
            let event = loader.events.next()?;
            match event.data {
                EventData::StreamEnd => return Ok(root.unwrap_or_default()),
                EventData::DocumentStart { .. } if root.is_some() => {
                    let message = "expected a single document, but found another (remove the ---)";
                    return Err(Error::at(event.start_mark, message));
                }
                EventData::StreamStart { .. }
                | EventData::DocumentStart { .. }
                | EventData::DocumentEnd { .. } => {}
                _ => root = Some(loader.node(event, 0)?),
            }
        }
    }

    fn offset(&self, mark: Mark) -> usize {
        self.length.min(self.skipped + mark.index as usize)
    }

    /// The node that starts with `event`, inside `depth` collections.
    fn node(&mut self, event: Event, depth: usize) -> Result<Node, Error> {
        let start = event.start_mark;
        let too_deep = || Error::at(start, format!("nested more than {DEPTH} levels deep"));
        let (anchor, mut node) = match event.data {
            EventData::Scalar { anchor, tag, value, style, .. } => {
                let bytes = NODE_BYTES + value.len();
                let value = scalar::construct(value, tag.as_deref(), style == ScalarStyle::Plain)
                    .map_err(|message| Error::at(start, message))?;
                let mut node = Node { value, bytes, ..Node::default() };
                node.lines.span.end = self.offset(event.end_mark);
                (anchor, node)
            }
            EventData::Alias { anchor } => {
                let mut node = self.alias(&anchor, start)?;
                node.lines.span.end = self.offset(event.end_mark);
                (None, node)
            }
            _ if depth >= DEPTH => return Err(too_deep()),
            EventData::SequenceStart { anchor, tag, .. } => {
                (anchor, retag(self.list(depth + 1)?, tag, start)?)
            }
            EventData::MappingStart { anchor, tag, .. } => {
                (anchor, retag(self.map(depth + 1)?, tag, start)?)
            }
            _ => return Err(Error::at(start, "expected a value")),
        };
        if depth + node.height > DEPTH {
            return Err(too_deep());
        }
        node.lines.line = start.line as usize + 1;
        node.lines.span.start = self.offset(start);
        if let Some(anchor) = anchor {
            self.charge(node.bytes, start)?;
            self.anchors.insert(anchor, node.clone());
        }
        Ok(node)
    }

    fn alias(&mut self, anchor: &str, mark: Mark) -> Result<Node, Error> {
        let Some(bytes) = self.anchors.get(anchor).map(|node| node.bytes) else {
            let message = format!("found undefined alias *{anchor} (quote it if it is text)");
            return Err(Error::at(mark, message));
        };
        self.charge(bytes, mark)?;
        Ok(self.anchors[anchor].clone())
    }

    fn charge(&mut self, bytes: usize, mark: Mark) -> Result<(), Error> {
        self.copied_bytes = self.copied_bytes.saturating_add(bytes);
        let most = self.length.saturating_mul(ALIAS_GROWTH).saturating_add(ALIAS_BYTES);
        let most = most.min(ALIAS_MOST_BYTES);
        if self.copied_bytes > most {
            let message = format!("anchors and aliases expand past {} MiB", most >> 20);
            return Err(Error::at(mark, message));
        }
        Ok(())
    }

    /// The first event of the next child of `parent`, or nothing at its end.
    fn child(&mut self, parent: &mut Node) -> Result<Option<Event>, Error> {
        let event = self.events.next()?;
        if !matches!(event.data, EventData::SequenceEnd | EventData::MappingEnd) {
            return Ok(Some(event));
        }
        // A bracket belongs to its collection; a block collection ends with its last child.
        if event.start_mark != event.end_mark {
            parent.lines.span.end = self.offset(event.end_mark);
        }
        Ok(None)
    }

    fn list(&mut self, depth: usize) -> Result<Node, Error> {
        let mut list = Node::collection();
        let mut items = Vec::new();
        while let Some(event) = self.child(&mut list)? {
            let item = self.node(event, depth)?;
            list.hold(&item);
            items.push(item.value);
            if self.keep_lines {
                list.lines.items.push(item.lines);
            }
        }
        Ok(Node { value: Value::List(items), ..list })
    }

    fn map(&mut self, depth: usize) -> Result<Node, Error> {
        let mut map = Node::collection();
        let mut own = Map::new();
        let mut merged = Vec::new();
        while let Some(event) = self.child(&mut map)? {
            let (mark, merges) = (event.start_mark, is_merge_key(&event));
            let key = self.node(event, depth)?;
            let event = self.events.next()?;
            let mut entry = self.node(event, depth)?;
            map.hold(&key);
            map.hold(&entry);
            if merges {
                merged.extend(merge_sources(entry, mark)?);
                continue;
            }
            check_key(&key.value, &own, mark)?;
            if self.keep_lines {
                entry.lines.line = key.lines.line;
                entry.lines.key_span = Some(key.lines.span);
                map.lines.entries.insert(key.value.clone(), entry.lines);
            }
            own.insert(key.value, entry.value);
        }
        map.value = merge(merged, own, &mut map.lines).into();
        Ok(map)
    }
}

fn is_merge_key(event: &Event) -> bool {
    matches!(&event.data, EventData::Scalar { value, plain_implicit: true, .. } if value == "<<")
}

fn check_key(key: &Value, earlier: &Map, mark: Mark) -> Result<(), Error> {
    let message = if matches!(key, Value::List(_) | Value::Map(_)) {
        format!("found unacceptable key: {} cannot be one (quote it if it is text)", key.kind())
    } else if earlier.get_key(key).is_some() {
        format!("found conflicting ID {}", Value::from(key.to_string()).repr())
    } else {
        return Ok(());
    };
    Err(Error::at(mark, message))
}

/// The mappings that a `<<` names, the one that wins last.
fn merge_sources(entry: Node, mark: Mark) -> Result<Vec<(Map, Lines)>, Error> {
    let (values, mut lines) = match entry.value {
        Value::List(items) => (items, entry.lines.items),
        one => (vec![one], vec![entry.lines]),
    };
    let source = |value| match value {
        Value::Map(map) => Ok((map, lines.pop().unwrap_or_default())),
        other => {
            let found = Value::kind(&other);
            Err(Error::at(mark, format!("expected a mapping for merging, but found {found}")))
        }
    };
    values.into_iter().rev().map(source).collect()
}

/// The merged entries that `own` does not override, then `own`.
fn merge(sources: Vec<(Map, Lines)>, own: Map, lines: &mut Lines) -> Map {
    if sources.is_empty() {
        return own;
    }
    let mut all = Map::new();
    for (source, mut source_lines) in sources {
        for (key, value) in source.into_iter().filter(|(key, _)| own.get_key(key).is_none()) {
            lines.entries.extend(source_lines.entries.remove_entry(&key));
            all.insert(key, value);
        }
    }
    all.extend(own);
    all
}

/// Applies a collection's tag. Maps keep their order anyway, and a set becomes a list.
fn retag(mut node: Node, tag: Option<String>, mark: Mark) -> Result<Node, Error> {
    let Some(tag) = tag.filter(|tag| tag != "!") else { return Ok(node) };
    match (scalar::standard_tag(&tag), &node.value) {
        ("map" | "omap", Value::Map(_)) | ("seq" | "omap" | "pairs", Value::List(_)) => {}
        ("set", Value::Map(map)) => node.value = map.keys().collect(),
        (_, value) => return Err(Error::at(mark, scalar::wrong_tag(&tag, value.kind()))),
    }
    Ok(node)
}
