//! The firmware's `config.txt`.
//!
//! A line applies while the filters above it hold. A filter replaces an earlier one of its own kind
//! and adds to those of other kinds; `[all]` clears them. Of two lines that apply, the later wins.

use pinch_runtime::{Error, Result};
use pinch_value::Sort;

/// The firmware ignores the rest of a longer line.
const LINE_CHARS: usize = 98;

/// These take their value after a space.
const SPACED_KEYS: [&str; 2] = ["include", "initramfs"];

/// Keys of which every line counts, and not only the last.
const REPEATED_KEYS: [&str; 4] = ["dtoverlay", "dtparam", "gpio", "include"];

/// The filters in force, sorted. None at all is `[all]`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Section(Vec<String>);

impl Section {
    pub fn new(filters: &[String]) -> Result<Self> {
        let mut section = Self::default();
        for filter in filters.iter().map(|filter| filter.trim().trim_matches(['[', ']'])) {
            if filter.is_empty() || filter.contains(['[', ']', '\n', '\r']) {
                return Err(Error::invalid(format!("{filter:?} is no filter, such as pi4 or all")));
            }
            section.apply(filter);
        }
        Ok(section)
    }

    fn apply(&mut self, filter: &str) {
        let clears = filter.eq_ignore_ascii_case("all");
        self.0.retain(|old| !clears && kind(old) != kind(filter));
        if !clears {
            self.0.push(filter.into());
            self.0.order_by_key(|filter| filter.to_ascii_lowercase());
        }
    }

    fn is_all(&self) -> bool {
        self.0.is_empty()
    }

    fn is(&self, other: &Self) -> bool {
        self.0.len() == other.0.len()
            && self.0.iter().zip(&other.0).all(|(a, b)| a.eq_ignore_ascii_case(b))
    }
}

fn kind(filter: &str) -> String {
    let filter = filter.to_ascii_lowercase();
    let word: String = filter.chars().take_while(char::is_ascii_alphabetic).collect();
    match word.as_str() {
        "pi" | "cm" | "board" => "model".into(),
        _ => word,
    }
}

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
    fn has(&self, key: &str, wanted: &dyn Fn(&str) -> bool) -> bool {
        setting_in(&self.text)
            .is_some_and(|(name, value)| name == key && items(key, value).any(wanted))
    }
}

pub struct Config(Vec<Line>);

impl Config {
    pub fn parse(text: &str) -> Self {
        let mut config = Self(Vec::new());
        text.lines().for_each(|line| config.push(line.into()));
        config
    }

    pub fn render(&self) -> String {
        self.0.iter().flat_map(|line| [&line.text, "\n"]).collect()
    }

    fn push(&mut self, text: String) {
        let mut section = self.last_section();
        if let Some(filter) = filter_in(&text) {
            section.apply(filter);
        }
        self.0.push(Line { text, section });
    }

    fn last_section(&self) -> Section {
        self.0.last().map(|line| line.section.clone()).unwrap_or_default()
    }

    pub fn is_repeated(key: &str) -> bool {
        REPEATED_KEYS.contains(&key)
    }

    pub fn values(&self, section: &Section, key: &str) -> Vec<&str> {
        let lines = self.0.iter().filter(|line| line.section.is(section));
        let settings = lines.filter_map(|line| setting_in(&line.text));
        settings.filter(|(name, _)| *name == key).flat_map(|(_, value)| items(key, value)).collect()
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

    fn set_item(
        &mut self,
        section: &Section,
        key: &str,
        item: &str,
        competes: &dyn Fn(&str) -> bool,
    ) -> bool {
        // A line for some boards has no effect above one for all of them.
        let first_effective = |config: &Self| {
            let overrides = |line: &Line| line.section.is_all() && line.has(key, competes);
            let last = config.0.iter().rposition(overrides);
            last.filter(|_| !section.is_all() && key != "dtoverlay").map_or(0, |at| at + 1)
        };
        let is_own = |line: &Line| line.section.is(section) && line.has(key, competes);
        let own = self.0.iter().rposition(is_own).filter(|at| *at >= first_effective(self));
        let mut rivals = self.values(section, key).into_iter().filter(|other| competes(other));
        if own.is_some() && rivals.all(|other| other == item) {
            return false;
        }
        let line = Line { text: line_for(key, item), section: section.clone() };
        if let Some(at) = own {
            let mut after = self.0.split_off(at + 1);
            self.remove_where(section, key, competes);
            self.0.push(line);
            self.0.append(&mut after);
            return true;
        }
        self.remove_where(section, key, competes);
        let is_special_case = |line: &Line| section.is_all() && line.has(key, competes);
        // Below an overlay, a parameter of the same name would be taken as the overlay's.
        let is_overlay = |line: &Line| {
            key == "dtparam" && line.section.is(section) && line.has("dtoverlay", &|_| true)
        };
        let start = first_effective(self);
        let end = self.0[start..].iter().position(|line| is_special_case(line) || is_overlay(line));
        let end = end.map_or(self.0.len(), |at| start + at);
        let is_anchor = |line: &Line| line.section.is(section) && !line.text.trim().is_empty();
        match self.0[start..end].iter().rposition(is_anchor) {
            Some(at) if end < self.0.len() => {
                self.0.insert(self.above_comments(start + at + 1), line)
            }
            Some(at) => self.0.insert(start + at + 1, line),
            None if section.is_all() => self.0.insert(0, line),
            None => self.append_section(section, line.text),
        }
        true
    }

    /// Comments stay with the line below them.
    fn above_comments(&self, at: usize) -> usize {
        at - self.0[..at].iter().rev().take_while(|line| line.text.starts_with('#')).count()
    }

    /// Ends with `[all]`, so that what other tools append applies to every board.
    fn append_section(&mut self, section: &Section, line: String) {
        if self.0.last().is_some_and(|last| !last.text.trim().is_empty()) {
            self.push(String::new());
        }
        if !self.last_section().is_all() {
            self.push("[all]".into());
        }
        section.0.iter().for_each(|filter| self.push(format!("[{filter}]")));
        [line, String::new(), "[all]".into()].into_iter().for_each(|text| self.push(text));
    }

    /// Removes a key: every value of it, or those that are `value` or are about it.
    pub fn remove(&mut self, section: &Section, key: &str, value: Option<&str>) -> bool {
        let is_named = |other: &str| {
            value.is_none_or(|value| {
                items(key, value).any(|it| it == other || it == subject(key, other))
            })
        };
        self.remove_where(section, key, &is_named)
    }

    fn remove_where(&mut self, section: &Section, key: &str, goes: &dyn Fn(&str) -> bool) -> bool {
        let mut changed = false;
        self.0.retain_mut(|line| {
            if !line.section.is(section) || !line.has(key, goes) {
                return true;
            }
            changed = true;
            let (_, value) = setting_in(&line.text).unwrap_or_default();
            let kept: Vec<&str> = items(key, value).filter(|item| !goes(item)).collect();
            let stays = !kept.is_empty();
            line.text = line_for(key, &kept.join(","));
            stays
        });
        changed
    }
}

#[test]
fn a_setting_takes_effect_once_and_leaves_other_sections_alone() {
    let mut random = fastrand::Rng::with_seed(4);
    let lines = [
        "[all]",
        "[pi4]",
        "[cm4]",
        "[HDMI:0]",
        "",
        "# note",
        "gpu_mem=64",
        "dtoverlay=a,x=1",
        "dtparam=spi=off,audio=on",
        "dtparam=spi=on",
    ];
    let settings = [("gpu_mem", "128"), ("dtparam", "spi=on"), ("dtoverlay", "a,x=2")];
    let sections = ["all", "pi4", "cm4"].map(|name| Section::new(&[name.into()]).unwrap());
    for _ in 0..5000 {
        let text: Vec<&str> = (0..random.usize(..10)).map(|_| lines[random.usize(..10)]).collect();
        let before = Config::parse(&text.join("\n"));
        let mut config = Config::parse(&before.render());
        let (section, (key, value)) = (&sections[random.usize(..2)], settings[random.usize(..3)]);
        config.set(section, key, value, false).unwrap();
        let mut after = Config::parse(&config.render());
        assert!(after.values(section, key).contains(&value), "{text:?}");
        assert!(!after.set(section, key, value, false).unwrap(), "{text:?}");
        for other in sections.iter().filter(|other| *other != section) {
            assert_eq!(after.values(other, key), before.values(other, key), "{text:?}");
        }
    }
}
