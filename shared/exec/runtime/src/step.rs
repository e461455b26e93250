//! One state being run, and what it reports.

use std::ops::Deref;

use pinch_value::{Map, Value};

use crate::Cx;

/// The context of a state function. It stands for a [`Cx`] too.
#[derive(Clone, Copy)]
pub struct Step<'a> {
    pub cx: &'a Cx,
    /// The state's ID.
    pub id: &'a str,
    /// The SLS that declares it.
    pub sls: &'a str,
    /// The environment its `salt://` paths are in.
    pub saltenv: &'a str,
    /// Report what would change, and change nothing.
    pub test: bool,
    /// The whole compiled state, with the arguments that the engine handles.
    pub low: &'a Map,
}

impl Deref for Step<'_> {
    type Target = Cx;

    fn deref(&self) -> &Cx {
        self.cx
    }
}

/// A state's result. An `Err` from its function becomes a failure with that comment.
#[derive(Clone, Debug, PartialEq)]
pub struct Report {
    /// `None` in a test run that would change something.
    pub result: Option<bool>,
    pub comment: String,
    pub changes: Map,
    /// Further keys of the state's return, such as `warnings`.
    pub extra: Map,
}

impl Report {
    pub fn new(result: Option<bool>, comment: impl Into<String>, changes: Map) -> Self {
        Self { result, comment: comment.into(), changes, extra: Map::new() }
    }

    pub fn unchanged(comment: impl Into<String>) -> Self {
        Self::new(Some(true), comment, Map::new())
    }

    pub fn changed(comment: impl Into<String>, changes: Map) -> Self {
        Self::new(Some(true), comment, changes)
    }

    /// What a test run would do.
    pub fn pending(comment: impl Into<String>, changes: Map) -> Self {
        Self::new(None, comment, changes)
    }

    /// Adds to `warnings`, which the highstate outputter shows.
    pub fn warn(&mut self, warning: String) {
        match self.extra.slot("warnings") {
            Value::List(warnings) => warnings.push(warning.into()),
            none @ Value::Null => *none = vec![warning].into(),
            one => *one = vec![std::mem::take(one), warning.into()].into(),
        }
    }

    pub fn failed(comment: impl Into<String>) -> Self {
        Self::new(Some(false), comment, Map::new())
    }
}
