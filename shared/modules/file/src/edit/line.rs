//! Inserts, replaces or deletes one line, found by what it or its neighbours say.

use pinch_runtime::{Error, FromArg, Result, fail};
use pinch_value::Value;

use super::pattern::{Flags, Pattern};
use crate::text::{Line, Save, TextFile};

#[derive(Clone, Copy, PartialEq)]
pub enum Action {
    Ensure,
    Insert,
    Replace,
    Delete,
}

impl FromArg for Action {
    const EXPECTED: &'static str = "one of ensure, insert, replace and delete";
    const IS_CHOICE: bool = true;

    fn from_arg(value: Value) -> Option<Self> {
        match value.as_str()?.to_ascii_lowercase().as_str() {
            "ensure" => Some(Self::Ensure),
            "insert" => Some(Self::Insert),
            "replace" => Some(Self::Replace),
            "delete" => Some(Self::Delete),
            _ => None,
        }
    }
}

#[derive(Clone, Copy)]
pub enum Location {
    Start,
    End,
}

impl FromArg for Location {
    const EXPECTED: &'static str = "start or end";
    const IS_CHOICE: bool = true;

    fn from_arg(value: Value) -> Option<Self> {
        match value.as_str()? {
            "start" => Some(Self::Start),
            "end" => Some(Self::End),
            _ => None,
        }
    }
}

pub struct LineEdit {
    pub action: Option<Action>,
    pub content: Option<String>,
    pub matching: Option<String>,
    pub location: Option<Location>,
    pub before: Option<String>,
    pub after: Option<String>,
    pub indent: bool,
}

/// The first line that matches, by its index, and whether another does too.
struct Hit {
    at: usize,
    text: String,
    is_ambiguous: bool,
}

enum Plan {
    Nothing,
    /// Put the text before the line with this index, or after the last.
    Insert(usize, String),
    Replace(usize, String),
    /// Remove every line that is this text.
    Delete(String),
}

impl LineEdit {
    pub fn apply(&self, file: &TextFile, how: &Save) -> Result<Option<String>> {
        let plan = self.plan(file)?;
        file.edit(how, &|out| {
            let mut count = 0;
            let mut last = Line { text: String::new(), end: file.line_end() };
            for line in file.lines() {
                last = line?;
                match &plan {
                    Plan::Insert(at, text) if *at == count => out.add(text).and(out.keep(&last))?,
                    Plan::Replace(at, text) if *at == count => out.replace(&last, text)?,
                    Plan::Delete(text) if *text == last.text => {}
                    _ => out.keep(&last)?,
                }
                count += 1;
            }
            match &plan {
                Plan::Insert(at, text) if *at == count => Ok(out.replace(&last, text)?),
                _ => Ok(()),
            }
        })
    }

    fn plan(&self, file: &TextFile) -> Result<Plan> {
        let Some(action) = self.action else {
            return Err(Error::invalid("mode must be given: ensure, insert, replace or delete"));
        };
        if action != Action::Delete && self.content.is_none() {
            return Err(Error::invalid("content must be given, unless mode is delete"));
        }
        let has_anchor = self.before.is_some() || self.after.is_some();
        let sought = self.matching.as_ref().or(self.content.as_ref().filter(|_| !has_anchor));
        Ok(match (action, self.location) {
            (Action::Delete, _) => {
                find(file, sought)?.map_or(Plan::Nothing, |hit| Plan::Delete(hit.text))
            }
            (Action::Replace, _) => find(file, sought)?
                .map_or(Plan::Nothing, |hit| Plan::Replace(hit.at, self.indented_as(&hit.text))),
            (Action::Insert, Some(Location::Start)) => self.insert(file, 0, 0, "")?,
            (Action::Insert, Some(Location::End)) => {
                let count = file.lines().try_fold(0usize, |count, line| line.map(|_| count + 1))?;
                self.insert(file, count, count.saturating_sub(self.height()), "")?
            }
            _ => self.plan_by_anchors(file, action)?,
        })
    }

    fn plan_by_anchors(&self, file: &TextFile, action: Action) -> Result<Plan> {
        let anchor = |pattern: &Option<String>, name| match find(file, pattern.as_ref())? {
            Some(hit) if hit.is_ambiguous => fail!("more than one line matches '{name}'"),
            hit => Ok(hit),
        };
        let above = |hit: &Hit| hit.at.saturating_sub(self.height());
        match (anchor(&self.after, "after")?, anchor(&self.before, "before")?) {
            (Some(after), Some(before)) if action == Action::Ensure => {
                let text = self.indented_as(&after.text);
                match before.at.checked_sub(after.at + 1) {
                    Some(0) => Ok(Plan::Insert(before.at, text)),
                    Some(1) => Ok(Plan::Replace(after.at + 1, text)),
                    Some(_) if self.is_at(file, after.at + 1)? => Ok(Plan::Nothing),
                    _ => fail!(
                        "'after' must come first, with at most one line between it and 'before'"
                    ),
                }
            }
            (_, Some(before)) if action == Action::Ensure => {
                let previous = file.lines().take(before.at).last().transpose()?;
                let previous = previous.map(|line| line.text).unwrap_or_default();
                self.insert(file, before.at, above(&before), &previous)
            }
            (_, Some(before)) => self.insert(file, before.at, above(&before), &before.text),
            (Some(after), None) => self.insert(file, after.at + 1, after.at + 1, &after.text),
            (None, None) => {
                fail!("no line matches 'before' or 'after', so there is no place for the line")
            }
        }
    }

    /// Inserts the content at `at`, unless it is already at `existing`.
    fn insert(&self, file: &TextFile, at: usize, existing: usize, model: &str) -> Result<Plan> {
        let is_there = self.is_at(file, existing)?;
        Ok(if is_there { Plan::Nothing } else { Plan::Insert(at, self.indented_as(model)) })
    }

    fn content(&self) -> &str {
        self.content.as_deref().unwrap_or_default().trim_end()
    }

    fn height(&self) -> usize {
        self.content().split('\n').count()
    }

    fn is_at(&self, file: &TextFile, at: usize) -> Result<bool> {
        let mut lines = file.lines().skip(at);
        for wanted in self.content().split('\n') {
            if lines.next().transpose()?.is_none_or(|line| line.text.trim() != wanted.trim()) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn indented_as(&self, model: &str) -> String {
        if !self.indent {
            return self.content().into();
        }
        let indent = model.len() - model.trim_start_matches([' ', '\t']).len();
        [&model[..indent], self.content().trim_start()].concat()
    }
}

/// `sought` is a pattern, or failing that, plain text.
fn find(file: &TextFile, sought: Option<&String>) -> Result<Option<Hit>> {
    let Some(sought) = sought.filter(|sought| !sought.is_empty()) else { return Ok(None) };
    let pattern = Pattern::new(sought, Flags::DOTALL).ok();
    let mut first: Option<Hit> = None;
    for (at, line) in file.lines().enumerate() {
        let mut text = line?.text + "\n";
        if text.contains(sought) || pattern.as_ref().map_or(Ok(false), |it| it.is_found(&text))? {
            if let Some(first) = &mut first {
                first.is_ambiguous = true;
                break;
            }
            text.pop();
            first = Some(Hit { at, text, is_ambiguous: false });
        }
    }
    Ok(first)
}
