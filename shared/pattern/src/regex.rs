//! Regular expressions, with the operations of Python's `re`.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;

use crate::limits::GROWTH_BYTES;
use crate::machine::{Ending, Machine, UNSET};
use crate::program::Op;
use crate::template::Template;

/// A bad pattern or replacement, or a search that passed a limit. It never quotes the text.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(pub(crate) String);

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0)
    }
}

impl std::error::Error for Error {}

impl From<Error> for String {
    fn from(error: Error) -> Self {
        error.0
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Flags {
    pub ignore_case: bool,
    pub multiline: bool,
    pub dot_all: bool,
    pub verbose: bool,
    pub ascii: bool,
}

/// Each flag's letter, and its name and value in Python.
const FLAGS: [(char, &str, i64); 6] = [
    ('i', "IGNORECASE", 2),
    ('m', "MULTILINE", 8),
    ('s', "DOTALL", 16),
    ('u', "UNICODE", 32),
    ('x', "VERBOSE", 64),
    ('a', "ASCII", 256),
];

impl Flags {
    /// From a sum of Python's constants, such as 8 for `re.MULTILINE`.
    pub fn from_bits(mut bits: i64) -> Result<Self, Error> {
        let mut flags = Self::default();
        for (letter, _, bit) in FLAGS {
            if bits & bit != 0 {
                flags.switch(letter, true);
            }
            bits &= !bit;
        }
        if bits == 0 {
            Ok(flags)
        } else {
            Err(Error(format!("unknown regular expression flag {bits}")))
        }
    }

    /// These flags and one more, by its name or letter in either case.
    pub fn with_name(mut self, name: &str) -> Result<Self, Error> {
        let is_named = |&&(letter, long, _): &&(char, &str, i64)| {
            name.eq_ignore_ascii_case(long) || name.as_bytes().eq_ignore_ascii_case(&[letter as u8])
        };
        let unknown = || Error(format!("unknown regular expression flag '{name}'"));
        self.switch(FLAGS.iter().find(is_named).ok_or_else(unknown)?.0, true);
        Ok(self)
    }

    /// Whether `letter` is a flag's.
    pub(crate) fn switch(&mut self, letter: char, on: bool) -> bool {
        match letter {
            'i' => self.ignore_case = on,
            'm' => self.multiline = on,
            's' => self.dot_all = on,
            'x' => self.verbose = on,
            'a' => self.ascii = on,
            'u' => self.ascii = !on,
            _ => return false,
        }
        true
    }
}

/// A compiled pattern. A text is a `str` or bytes, which are read as UTF-8 where they are valid.
#[derive(Clone, Debug)]
pub struct Regex {
    pub(crate) program: Vec<Op>,
    /// How many runs remember where they have failed.
    pub(crate) slots: usize,
    /// The first register of each group, the whole match being group 0.
    pub(crate) groups: Vec<usize>,
    pub(crate) names: BTreeMap<String, usize>,
    pub(crate) registers: usize,
}

type Found<'a> = Result<Option<Match<'a>>, Error>;

impl Regex {
    pub fn new(pattern: &str) -> Result<Self, Error> {
        Self::with_flags(pattern, Flags::default())
    }

    pub fn with_flags(pattern: &str, flags: Flags) -> Result<Self, Error> {
        crate::parse::parse(pattern, flags)
    }

    /// Not counting the whole match.
    pub fn group_count(&self) -> usize {
        self.groups.len() - 1
    }

    pub fn group_number(&self, name: &str) -> Option<usize> {
        self.names.get(name).copied()
    }

    /// The named groups and their numbers.
    pub fn names(&self) -> impl Iterator<Item = (&str, usize)> {
        self.names.iter().map(|(name, number)| (name.as_str(), *number))
    }

    /// Python's `match`.
    pub fn match_start<'a>(&'a self, text: &'a (impl AsRef<[u8]> + ?Sized)) -> Found<'a> {
        self.find_iter(text).next_match(true)
    }

    pub fn fullmatch<'a>(&'a self, text: &'a (impl AsRef<[u8]> + ?Sized)) -> Found<'a> {
        Matches { ending: Ending::TextEnd, ..self.find_iter(text) }.next_match(true)
    }

    pub fn search<'a>(&'a self, text: &'a (impl AsRef<[u8]> + ?Sized)) -> Found<'a> {
        self.find_iter(text).next_match(false)
    }

    pub fn is_found(&self, text: &(impl AsRef<[u8]> + ?Sized)) -> Result<bool, Error> {
        Ok(self.search(text)?.is_some())
    }

    pub fn find_iter<'a>(&'a self, text: &'a (impl AsRef<[u8]> + ?Sized)) -> Matches<'a> {
        let text = text.as_ref();
        let machine = Machine::new(self, text);
        Matches { regex: self, text, machine, from: Some(0), ending: Ending::Anywhere }
    }

    /// Python's `subn`: the new text and how many matches were replaced. A `count` of 0 is all.
    pub fn replace(
        &self,
        text: &(impl AsRef<[u8]> + ?Sized),
        template: &str,
        count: usize,
    ) -> Result<(Vec<u8>, usize), Error> {
        self.find_iter(text).replace(template, count)
    }

    /// Python's `sub`.
    pub fn replace_text(&self, text: &str, template: &str, count: usize) -> Result<String, Error> {
        // Matches begin and end between characters, so nothing is lost.
        Ok(String::from_utf8_lossy(&self.replace(text, template, count)?.0).into_owned())
    }

    /// The parts between matches, with each match's groups among them. A `count` of 0 is all.
    pub fn split<'a>(
        &'a self,
        text: &'a (impl AsRef<[u8]> + ?Sized),
        count: usize,
    ) -> Result<Vec<Option<&'a [u8]>>, Error> {
        let (text, mut parts, mut done) = (text.as_ref(), Vec::new(), 0);
        for found in self.find_iter(text).take(at_most(count)) {
            let found = found?;
            parts.push(Some(&text[done..found.start()]));
            parts.extend((1..=self.group_count()).map(|group| found.bytes(group)));
            done = found.end();
        }
        parts.push(Some(&text[done..]));
        Ok(parts)
    }
}

/// The matches in a text, which share one budget of steps. An error is the last item.
pub struct Matches<'a> {
    regex: &'a Regex,
    text: &'a [u8],
    machine: Machine<'a>,
    from: Option<usize>,
    ending: Ending,
}

impl<'a> Matches<'a> {
    fn next_match(&mut self, anchored: bool) -> Found<'a> {
        let Some(from) = self.from.take() else { return Ok(None) };
        if !self.machine.find(from, anchored, self.ending)? {
            return Ok(None);
        }
        let registers = &self.machine.registers;
        let spans = self.regex.groups.iter().map(|&at| (registers[at], registers[at + 1]));
        let found = Match { regex: self.regex, text: self.text, spans: spans.collect() };
        let end = found.end();
        self.from = Some(end);
        self.ending = if found.start() == end { Ending::NotAt(end) } else { Ending::Anywhere };
        Ok(Some(found))
    }

    fn replace(self, template: &str, count: usize) -> Result<(Vec<u8>, usize), Error> {
        let (text, template) = (self.text, Template::new(template, self.regex)?);
        let (mut out, mut done, mut replaced) = (Vec::with_capacity(text.len()), 0, 0);
        for found in self.take(at_most(count)) {
            let found = found?;
            out.extend_from_slice(&text[done..found.start()]);
            template.expand(&found, &mut out, text.len() + GROWTH_BYTES)?;
            (done, replaced) = (found.end(), replaced + 1);
        }
        out.extend_from_slice(&text[done..]);
        Ok((out, replaced))
    }
}

fn at_most(count: usize) -> usize {
    if count == 0 { usize::MAX } else { count }
}

impl<'a> Iterator for Matches<'a> {
    type Item = Result<Match<'a>, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_match(false).transpose()
    }
}

/// One match. Positions count bytes, and group 0 is the whole.
#[derive(Clone, Debug)]
pub struct Match<'a> {
    regex: &'a Regex,
    text: &'a [u8],
    spans: Vec<(u32, u32)>,
}

impl<'a> Match<'a> {
    pub fn start(&self) -> usize {
        self.spans[0].0 as usize
    }

    pub fn end(&self) -> usize {
        self.spans[0].1 as usize
    }

    /// `None` if the group took no part.
    pub fn range(&self, group: usize) -> Option<Range<usize>> {
        let &(start, end) = self.spans.get(group)?;
        (start <= end && end != UNSET).then_some(start as usize..end as usize)
    }

    pub fn bytes(&self, group: usize) -> Option<&'a [u8]> {
        Some(&self.text[self.range(group)?])
    }

    pub fn text(&self, group: usize) -> Option<Cow<'a, str>> {
        self.bytes(group).map(String::from_utf8_lossy)
    }

    /// A replacement with this match's groups filled in.
    pub fn expand(&self, template: &str) -> Result<Vec<u8>, Error> {
        let (mut out, most_bytes) = (Vec::new(), self.text.len() + GROWTH_BYTES);
        Template::new(template, self.regex)?.expand(self, &mut out, most_bytes)?;
        Ok(out)
    }
}

/// A pattern that matches exactly `text`.
pub fn escape(text: &str) -> String {
    let mut pattern = String::with_capacity(text.len());
    for letter in text.chars() {
        if "()[]{}?*+-|^$\\.&~# \t\n\r\x0b\x0c".contains(letter) {
            pattern.push('\\');
        }
        pattern.push(letter);
    }
    pattern
}
