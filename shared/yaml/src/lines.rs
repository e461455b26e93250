//! Where each node of a document stands in its source.

use std::collections::HashMap;
use std::ops::Range;

use pinch_value::Value;

/// The place of one node, in a tree shaped like the loaded value. What an alias or a merge key
/// brings in keeps the places that it has under its anchor.
#[derive(Clone, Debug, Default)]
pub struct Lines {
    pub(crate) line: usize,
    pub(crate) span: Range<usize>,
    pub(crate) key_span: Option<Range<usize>>,
    pub(crate) items: Vec<Lines>,
    pub(crate) entries: HashMap<Value, Lines>,
}

impl Lines {
    /// Counted from 1. For an entry of a mapping, this is the line of its key.
    pub fn line(&self) -> usize {
        self.line
    }

    /// The node's bytes in the source, with its quotes and without its key.
    pub fn span(&self) -> Range<usize> {
        self.span.clone()
    }

    /// The bytes of the key, if this is an entry of a mapping.
    pub fn key_span(&self) -> Option<Range<usize>> {
        self.key_span.clone()
    }

    pub fn get(&self, key: &str) -> Option<&Lines> {
        self.get_key(&key.into())
    }

    pub fn get_key(&self, key: &Value) -> Option<&Lines> {
        self.entries.get(key)
    }

    pub fn index(&self, index: usize) -> Option<&Lines> {
        self.items.get(index)
    }
}
