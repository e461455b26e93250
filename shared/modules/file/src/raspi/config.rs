//! The firmware's `config.txt`.
//!
//! Of two lines that apply, the later wins. A `dtparam` belongs to the overlay loaded last, if that
//! has a parameter of the name, and otherwise to the board. An empty `dtoverlay=` ends an overlay's
//! scope; as the first of all such lines, it keeps a HAT's overlay from being loaded.

use std::path::PathBuf;

use pinch_runtime::{Error, Result, fail};

use super::section::Section;

/// The firmware ignores the rest of a longer line.
const LINE_CHARS: usize = 98;

/// These take their value after a space.
const SPACED_KEYS: [&str; 2] = ["include", "initramfs"];

/// Keys of which every line counts, and not only the last.
const REPEATED_KEYS: [&str; 4] = ["dtoverlay", "dtparam", "gpio", "include"];

const END_OF_SCOPE: &str = "dtoverlay=";

fn filter_in(line: &str) -> Option<&str> {
    Some(line.trim().strip_prefix('[')?.split_once(']')?.0)
}

fn setting_in(line: &str) -> Option<(&str, &str)> {
    let line = line.trim();
    if line.starts_with(['#', '[']) {
        return None;
    }
    let (key, value) = line.split_at(line.find(['=', ' ', '\t'])?);
    let value = value.trim_start();
    let value = value.strip_prefix('=').unwrap_or(value);
    Some((key, value.split(" #").next().unwrap_or(value).trim()))
}

/// The settings in one value: `dtparam=i2c_arm=on,spi=on` has two.
fn items<'a>(key: &str, value: &'a str) -> impl Iterator<Item = &'a str> + use<'a> {
    let is_list = key == "dtparam";
    value.split(move |c| is_list && c == ',')
}

/// What a value is about: the parameter, the pins or the overlay.
fn subject<'a>(key: &str, value: &'a str) -> &'a str {
    match key {
        "dtparam" | "gpio" => value.split('=').next().unwrap_or(value),
        "dtoverlay" => value.split([',', ':']).next().unwrap_or(value),
        _ => value,
    }
}

fn line_for(key: &str, value: &str) -> String {
    format!("{key}{}{value}", if SPACED_KEYS.contains(&key) { ' ' } else { '=' })
}

struct Line {
    text: String,
    /// For a filter, the section that it starts.
    section: Section,
}

impl Line {
    fn items(&self, key: &str) -> Vec<&str> {
        let setting = setting_in(&self.text).filter(|(name, _)| *name == key);
        setting.map(|(_, value)| items(key, value).collect()).unwrap_or_default()
    }

    /// The overlay that it loads; empty if it only ends a scope.
    fn overlay(&self) -> Option<&str> {
        self.items("dtoverlay").pop().map(|value| subject("dtoverlay", value))
    }

    fn is_for_device_tree(&self) -> bool {
        setting_in(&self.text).is_some_and(|(key, _)| matches!(key, "dtoverlay" | "dtparam"))
    }
}

/// Whose a parameter is.
#[derive(PartialEq)]
enum Owner {
    Board,
    Overlay,
    /// It depends on the board, or on an overlay whose file cannot be read.
    Either,
}

type Wanted<'a> = &'a dyn Fn(&str) -> bool;

pub struct Config {
    lines: Vec<Line>,
    /// The folder of compiled overlays.
    overlays: PathBuf,
}

impl Config {
    pub fn parse(text: &str, overlays: PathBuf) -> Self {
        let mut config = Self { lines: Vec::new(), overlays };
        text.lines().for_each(|line| config.push(line.into()));
        config
    }

    pub fn render(&self) -> String {
        self.lines.iter().flat_map(|line| [&line.text, "\n"]).collect()
    }

    fn push(&mut self, text: String) {
        let mut section = self.last_section();
        if let Some(filter) = filter_in(&text) {
            section.apply(filter);
        }
        self.lines.push(Line { text, section });
    }

    fn last_section(&self) -> Section {
        self.lines.last().map(|line| line.section.clone()).unwrap_or_default()
    }

    pub fn is_repeated(key: &str) -> bool {
        REPEATED_KEYS.contains(&key)
    }

    pub fn values(&self, section: &Section, key: &str) -> Vec<&str> {
        let lines = self.lines.iter().filter(|line| line.section.is(section));
        lines.flat_map(|line| line.items(key)).collect()
    }

    /// The `dtoverlay` lines that may be the last before `at`, on the boards of a section.
    fn scopes(&self, at: usize, section: &Section) -> Vec<usize> {
        let mut scopes = Vec::new();
        for (at, line) in self.lines[..at].iter().enumerate().rev() {
            if line.overlay().is_some() && line.section.meets(section) {
                scopes.push(at);
                if line.section.covers(section) {
                    break;
                }
            }
        }
        scopes
    }

    fn is_in_overlay(&self, at: usize, section: &Section) -> bool {
        self.scopes(at, section).iter().any(|at| self.lines[*at].overlay() != Some(""))
    }

    /// Whether an overlay has a parameter. Its file holds each name with a NUL after it.
    fn takes(&self, overlay: &str, item: &str) -> Option<bool> {
        if overlay.is_empty() {
            return Some(false);
        }
        let compiled = std::fs::read(self.overlays.join(format!("{overlay}.dtbo"))).ok()?;
        let name = format!("{}\0", subject("dtparam", item));
        Some(compiled.windows(name.len()).any(|it| it == name.as_bytes()))
    }

    fn owner(&self, at: usize, key: &str, item: &str) -> Owner {
        let section = &self.lines[at].section;
        let scopes = if key == "dtparam" { self.scopes(at, section) } else { Vec::new() };
        let all_say = |answer| {
            let takes = |at: &usize| self.takes(self.lines[*at].overlay()?, item);
            scopes.iter().all(|at| takes(at) == Some(answer))
        };
        match scopes.last() {
            _ if all_say(false) => Owner::Board,
            Some(first) if all_say(true) && self.lines[*first].section.covers(section) => {
                Owner::Overlay
            }
            _ => Owner::Either,
        }
    }

    /// The wanted settings on a line that have this owner.
    fn found(&self, at: usize, key: &str, owner: Owner, wanted: Wanted) -> Vec<&str> {
        let mut found = self.lines[at].items(key);
        found.retain(|item| wanted(item) && self.owner(at, key, item) == owner);
        found
    }

    /// Sets a value, and says whether that changed anything. An overlay may be loaded twice with
    /// different parameters, so its other lines go only if it is `exclusive`.
    pub fn set(
        &mut self,
        section: &Section,
        key: &str,
        value: &str,
        exclusive: bool,
    ) -> Result<bool> {
        if line_for(key, value).len() > LINE_CHARS {
            return Err(Error::invalid(format!(
                "the line for {key} is too long: the firmware reads {LINE_CHARS} characters"
            )));
        }
        let mut changed = false;
        for item in items(key, value) {
            let competes = |other: &str| match key {
                "dtoverlay" if !exclusive => other == item,
                _ => !Self::is_repeated(key) || subject(key, other) == subject(key, item),
            };
            changed |= self.set_item(section, key, item, &competes);
        }
        Ok(changed)
    }

    fn set_item(&mut self, section: &Section, key: &str, item: &str, competes: Wanted) -> bool {
        let start = self.first_effective(section, key, item, competes);
        let rivals = |at: usize| match self.lines[at].section.is(section) {
            true => self.found(at, key, Owner::Board, competes),
            false => Vec::new(),
        };
        let own = (start..self.lines.len()).rfind(|at| !rivals(*at).is_empty());
        if own.is_some() && (0..self.lines.len()).flat_map(rivals).all(|other| other == item) {
            return false;
        }
        let line = Line { text: line_for(key, item), section: section.clone() };
        let placed =
            match own.map(|at| at + 1).or_else(|| self.place_for(start, section, key, competes)) {
                Some(at) => {
                    self.lines.insert(at, line);
                    at
                }
                None => self.append(section, key, line.text),
            };
        self.remove_where(section, key, competes, Some(placed));
        true
    }

    /// The first place at which no later line would undo the setting.
    fn first_effective(&self, section: &Section, key: &str, item: &str, competes: Wanted) -> usize {
        let overrides = |at: &usize| {
            let above = &self.lines[*at].section;
            // A line for some boards has no effect above one for all of them.
            let is_general = above.is_all() && !section.is_all() && key != "dtoverlay";
            let differs = |other: &str| competes(other) && other != item;
            is_general && !self.found(*at, key, Owner::Board, competes).is_empty()
                || above.covers(section)
                    && !self.found(*at, key, Owner::Either, &differs).is_empty()
        };
        let hat_switch = self.hat_switch().filter(|_| matches!(key, "dtparam" | "dtoverlay"));
        (0..self.lines.len()).rfind(overrides).max(hat_switch).map_or(0, |at| at + 1)
    }

    /// The line that keeps a HAT's overlay from being loaded.
    fn hat_switch(&self) -> Option<usize> {
        let first = self.lines.iter().position(Line::is_for_device_tree);
        first.filter(|at| self.lines[*at].overlay() == Some(""))
    }

    /// Where a new line goes among the others of its section, if it changes no scope there.
    fn place_for(
        &self,
        start: usize,
        section: &Section,
        key: &str,
        competes: Wanted,
    ) -> Option<usize> {
        let must_precede = |at: &usize| {
            let line = &self.lines[*at];
            let is_special_case =
                section.is_all() && !self.found(*at, key, Owner::Board, competes).is_empty();
            let loads = line.overlay().is_some_and(|it| !it.is_empty());
            is_special_case || key == "dtparam" && loads && line.section.meets(section)
        };
        let end = (start..self.lines.len()).find(must_precede);
        let is_anchor = |line: &Line| line.section.is(section) && !line.text.trim().is_empty();
        let at = match self.lines[start..end.unwrap_or(self.lines.len())]
            .iter()
            .rposition(is_anchor)
        {
            Some(at) if end.is_some() => self.above_comments(start + at + 1),
            Some(at) => start + at + 1,
            None if section.is_all() && (start == 0 || self.lines[start - 1].section.is_all()) => {
                start
            }
            None => return None,
        };
        let changes_scope = match key {
            "dtparam" => self.is_in_overlay(at, section),
            "dtoverlay" => self.parameter_follows(at, section),
            _ => false,
        };
        (!changes_scope).then_some(at)
    }

    /// Whether a `dtparam` from `at` on would be in the scope of an overlay loaded there.
    fn parameter_follows(&self, at: usize, section: &Section) -> bool {
        let ends_scope = |line: &&Line| line.overlay().is_some() && line.section.covers(section);
        let mut scope = self.lines[at..].iter().take_while(|line| !ends_scope(line));
        scope.any(|line| line.section.meets(section) && !line.items("dtparam").is_empty())
    }

    /// Comments stay with the line below them.
    fn above_comments(&self, at: usize) -> usize {
        at - self.lines[..at].iter().rev().take_while(|line| line.text.starts_with('#')).count()
    }

    /// Gives the line's place. The file ends in `[all]`, so that what other tools append applies
    /// to every board.
    fn append(&mut self, section: &Section, key: &str, line: String) -> usize {
        let needs_filters = !self.last_section().is(section);
        if needs_filters {
            if self.lines.last().is_some_and(|last| !last.text.trim().is_empty()) {
                self.push(String::new());
            }
            if !self.last_section().is_all() {
                self.push("[all]".into());
            }
            section.filters().iter().for_each(|filter| self.push(format!("[{filter}]")));
        }
        if key == "dtparam" && self.is_in_overlay(self.lines.len(), section) {
            self.push(END_OF_SCOPE.into());
        }
        let at = self.lines.len();
        self.push(line);
        if needs_filters && !section.is_all() {
            self.push(String::new());
            self.push("[all]".into());
        }
        at
    }

    /// Removes a key: every value of it, or those that are `value` or are about it.
    pub fn remove(&mut self, section: &Section, key: &str, value: Option<&str>) -> Result<bool> {
        let is_named = |other: &str| {
            value.is_none_or(|value| {
                items(key, value).any(|it| it == other || it == subject(key, other))
            })
        };
        for (at, line) in self.lines.iter().enumerate().filter(|(_, it)| it.section.is(section)) {
            if !self.found(at, key, Owner::Either, &is_named).is_empty() {
                fail!(
                    "line {}, {}, may belong to the overlay above it, so it is not removed; use \
                     file.line if it is the board's",
                    at + 1,
                    line.text
                );
            }
        }
        Ok(self.remove_where(section, key, &is_named, None))
    }

    fn remove_where(
        &mut self,
        section: &Section,
        key: &str,
        goes: Wanted,
        spared: Option<usize>,
    ) -> bool {
        let (mut changed, had_switch) = (false, self.hat_switch().is_some());
        // From the end, so that each line is judged in the scope that it was written in.
        for at in (0..self.lines.len()).rev() {
            let line = &self.lines[at];
            // An end of scope is no overlay, and goes only if it is named.
            let is_end = line.overlay() == Some("") && goes("any other");
            if spared == Some(at) || !line.section.is(section) || is_end {
                continue;
            }
            let gone = self.found(at, key, Owner::Board, goes);
            if gone.is_empty() {
                continue;
            }
            changed = true;
            if line.overlay().is_some_and(|it| !it.is_empty()) {
                self.unload(at);
            } else {
                let kept = line.items(key).into_iter().filter(|it| !gone.contains(it));
                self.keep_only(at, key, kept.collect::<Vec<_>>().join(","));
            }
        }
        // An end of scope that has come to be first would switch the HAT off.
        while let Some(at) =
            self.hat_switch().filter(|_| changed && !had_switch && spared.is_none_or(|_| !goes("")))
        {
            self.lines.remove(at);
        }
        changed
    }

    fn keep_only(&mut self, at: usize, key: &str, kept: String) {
        match kept.is_empty() {
            true => drop(self.lines.remove(at)),
            false => self.lines[at].text = line_for(key, &kept),
        }
    }

    /// Removes an overlay and its parameters. The board's do not pass to the overlay before it.
    fn unload(&mut self, at: usize) {
        let section = self.lines[at].section.clone();
        let overlay = self.lines[at].overlay().unwrap_or_default().to_owned();
        for below in (at + 1..self.lines.len()).rev() {
            let line = &self.lines[below];
            let mut kept = line.items("dtparam");
            if !kept.is_empty()
                && section.covers(&line.section)
                && self.scopes(below, &line.section) == [at]
            {
                let count = kept.len();
                kept.retain(|item| self.takes(&overlay, item) == Some(false));
                if kept.len() < count {
                    self.keep_only(below, "dtparam", kept.join(","));
                }
            }
        }
        match self.is_in_overlay(at, &section) && self.parameter_follows(at + 1, &section) {
            true => self.lines[at].text = END_OF_SCOPE.into(),
            false => drop(self.lines.remove(at)),
        }
    }
}
