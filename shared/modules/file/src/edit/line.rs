//! Inserts, replaces or deletes one line, found by what it or its neighbours say.

use std::collections::VecDeque;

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
    /// Do at once what it would take one call for each matching line to do, as a state must.
    pub settles: bool,
}

/// A line that matches, by its index.
struct Hit {
    at: usize,
    text: String,
}

enum Plan {
    Nothing,
    /// Put the text before the line with this index, or after the last.
    Insert(usize, String),
    /// Put the content, indented as each was, in the place of the lines with these indexes.
    Replace(Vec<usize>),
    /// Put the text in the place of the line with this index.
    Set(usize, String),
    /// Remove every line that is this text.
    Delete(String),
    DeleteMatches(Sought),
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
                    Plan::Set(at, text) if *at == count => out.replace(&last, text)?,
                    Plan::Replace(all) if all.binary_search(&count).is_ok() => {
                        out.replace(&last, &self.indented_as(&last.text))?;
                    }
                    Plan::Delete(text) if *text == last.text => {}
                    Plan::DeleteMatches(sought) if sought.is_in(&last.text)? => {}
                    _ => out.keep(&last)?,
                }
                count += 1;
            }
            match &plan {
                Plan::Insert(at, text) if *at == count && text.is_empty() => Ok(out.add(text)?),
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
            (Action::Delete | Action::Replace, _) => match Sought::new(sought) {
                None => Plan::Nothing,
                Some(sought) if action == Action::Replace => self.plan_replacing(file, &sought)?,
                Some(sought) if self.settles => Plan::DeleteMatches(sought),
                Some(sought) => {
                    let first = sought.first_in(file, &|_| true)?;
                    first.map_or(Plan::Nothing, |hit| Plan::Delete(hit.text))
                }
            },
            (Action::Insert, Some(Location::Start)) => self.insert(file, 0, 0, "")?,
            (Action::Insert, Some(Location::End)) => {
                let count = file.lines().try_fold(0usize, |count, line| line.map(|_| count + 1))?;
                self.insert(file, count, count.saturating_sub(self.height()), "")?
            }
            _ => self.plan_by_anchors(file, action)?,
        })
    }

    /// Lines are replaced from the first on, until one that matches holds the content.
    fn plan_replacing(&self, file: &TextFile, sought: &Sought) -> Result<Plan> {
        let has_several_lines = self.settles && self.height() > 1;
        let own = if has_several_lines { self.own_lines(file)? } else { Vec::new() };
        let mut replaced = Vec::new();
        for (at, line) in file.lines().enumerate() {
            let line = line?;
            if !sought.is_in(&line.text)? {
                continue;
            } else if own.binary_search(&at).is_ok() {
                break;
            }
            replaced.push(at);
            let new = self.indented_as(&line.text);
            let matches = |found, line| Ok::<_, Error>(found || sought.is_in(line)?);
            if !self.settles || new.split('\n').try_fold(false, matches)? {
                break;
            }
        }
        Ok(Plan::Replace(replaced))
    }

    /// The indexes of the lines where the content is already, in order.
    fn own_lines(&self, file: &TextFile) -> Result<Vec<usize>> {
        let wanted: Vec<&str> = self.content().split('\n').map(str::trim).collect();
        let (mut own, mut window) = (Vec::new(), VecDeque::new());
        for (at, line) in file.lines().enumerate() {
            window.push_back(line?.text);
            if window.len() == wanted.len() {
                if window.iter().zip(&wanted).all(|(line, wanted)| line.trim() == *wanted) {
                    let unseen = own.last().map_or(0, |last| last + 1);
                    own.extend(unseen.max(at + 1 - wanted.len())..=at);
                }
                window.pop_front();
            }
        }
        Ok(own)
    }

    fn plan_by_anchors(&self, file: &TextFile, action: Action) -> Result<Plan> {
        // What an earlier run added may match too, and must not make the anchor ambiguous.
        let own = self.own_lines(file)?;
        let is_other = |at: usize| own.binary_search(&at).is_err();
        let anchor = |pattern: &Option<String>, name| {
            let Some(sought) = Sought::new(pattern.as_ref()) else { return Ok(None) };
            let Some(hit) = sought.first_in(file, &is_other)? else {
                return sought.first_in(file, &|_| true);
            };
            if sought.first_in(file, &|at| at > hit.at && is_other(at))?.is_some() {
                fail!("more than one line matches '{name}'");
            }
            Ok(Some(hit))
        };
        let above = |hit: &Hit| hit.at.saturating_sub(self.height());
        match (anchor(&self.after, "after")?, anchor(&self.before, "before")?) {
            // Adding the content beside itself would never end.
            (Some(hit), _) | (_, Some(hit)) if !is_other(hit.at) => Ok(Plan::Nothing),
            (Some(after), Some(before)) if action == Action::Ensure => {
                let text = self.indented_as(&after.text);
                match before.at.checked_sub(after.at + 1) {
                    Some(0) => Ok(Plan::Insert(before.at, text)),
                    Some(1) => Ok(Plan::Set(after.at + 1, text)),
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
        let content = self.content.as_deref().unwrap_or_default();
        if self.indent { content.trim() } else { content.trim_end() }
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
        [&model[..indent], self.content()].concat()
    }
}

/// A pattern, or failing that, plain text.
struct Sought {
    text: String,
    pattern: Option<Pattern>,
}

impl Sought {
    fn new(text: Option<&String>) -> Option<Self> {
        let text = text.filter(|text| !text.is_empty())?.clone();
        Some(Self { pattern: Pattern::new(&text, Flags::DOTALL).ok(), text })
    }

    fn is_in(&self, line: &str) -> Result<bool> {
        let line = [line, "\n"].concat();
        let is_matched = || self.pattern.as_ref().map_or(Ok(false), |it| it.is_found(&line));
        Ok(line.contains(&self.text) || is_matched()?)
    }

    /// The first line that matches, among those whose indexes count.
    fn first_in(&self, file: &TextFile, counts: &dyn Fn(usize) -> bool) -> Result<Option<Hit>> {
        for (at, line) in file.lines().enumerate() {
            let text = line?.text;
            if counts(at) && self.is_in(&text)? {
                return Ok(Some(Hit { at, text }));
            }
        }
        Ok(None)
    }
}
