//! Reads Python's pattern syntax straight into instructions.

use std::collections::BTreeMap;

use crate::class::{Case, Category, Class, Set};
use crate::escapes::{is_octal, take_char, take_digits, take_letter};
use crate::limits::{GROUP_DEPTH, PATTERN_BYTES};
use crate::program::{Anchor, Apart, Op, Piece, Repeat, UNBOUNDED, assign_slots};
use crate::{Error, Flags, Regex};

type Parsed<T> = Result<T, String>;

struct Group {
    register: usize,
    /// Known once the group is closed.
    width: Option<(u32, u32)>,
}

struct Parser<'a> {
    rest: &'a str,
    flags: Flags,
    depth: usize,
    /// Whether nothing but flags and comments has been read.
    at_start: bool,
    groups: Vec<Group>,
    names: BTreeMap<String, usize>,
    registers: usize,
}

pub(crate) fn parse(pattern: &str, flags: Flags) -> Result<Regex, Error> {
    if pattern.len() > PATTERN_BYTES {
        return Err(Error(format!("a regular expression is longer than {PATTERN_BYTES} bytes")));
    }
    let mut parser = Parser {
        rest: pattern,
        flags,
        depth: 0,
        at_start: true,
        groups: vec![Group { register: 0, width: None }],
        names: BTreeMap::new(),
        registers: 2,
    };
    let whole = parser.alternatives().and_then(|whole| match parser.rest {
        "" => Ok(whole),
        _ => Err("unbalanced parenthesis".into()),
    });
    let mut program = whole
        .map_err(|reason| {
            let position = pattern[..pattern.len() - parser.rest.len()].chars().count();
            Error(format!("bad regular expression: {reason} near position {position}"))
        })?
        .ops;
    program.push(Op::Accept);
    let groups = parser.groups.iter().map(|group| group.register).collect();
    let slots = assign_slots(&mut program);
    Ok(Regex { program, slots, groups, names: parser.names, registers: parser.registers })
}

impl<'a> Parser<'a> {
    fn eat(&mut self, text: &str) -> bool {
        self.rest.strip_prefix(text).map(|rest| self.rest = rest).is_some()
    }

    fn until(&mut self, end: char) -> Parsed<&'a str> {
        let text;
        (text, self.rest) = self.rest.split_once(end).ok_or_else(|| format!("missing {end}"))?;
        Ok(text)
    }

    fn two_registers(&mut self) -> usize {
        self.registers += 2;
        self.registers - 2
    }

    fn case(&self) -> Case {
        match (self.flags.ignore_case, self.flags.ascii) {
            (false, _) => Case::Exact,
            (true, true) => Case::IgnoredInAscii,
            (true, false) => Case::Ignored,
        }
    }

    fn branches(&mut self) -> Parsed<Vec<Piece>> {
        let mut branches = vec![self.sequence()?];
        while self.eat("|") {
            self.at_start = false;
            branches.push(self.sequence()?);
        }
        Ok(branches)
    }

    fn alternatives(&mut self) -> Parsed<Piece> {
        Ok(Piece::either(self.branches()?, &Op::Fork))
    }

    fn sequence(&mut self) -> Parsed<Piece> {
        let mut sequence = Piece::default();
        loop {
            self.skip_comments()?;
            if self.rest.is_empty() || self.rest.starts_with(['|', ')']) {
                return Ok(sequence);
            }
            if self.global_flags()? {
                continue;
            }
            self.at_start = false;
            if self.bounds()?.is_some() {
                return Err("nothing to repeat".into());
            }
            let item = match self.anchor() {
                Some(anchor) => Piece::of(Op::Assert(anchor), (0, 0)),
                None => self.atom().and_then(|atom| self.quantified(atom))?,
            };
            sequence.append(item);
        }
    }

    fn skip_comments(&mut self) -> Parsed<()> {
        loop {
            if self.flags.verbose {
                self.rest = self.rest.trim_start_matches([' ', '\t', '\n', '\r', '\x0b', '\x0c']);
            }
            if self.eat("(?#") {
                self.until(')')?;
            } else if self.flags.verbose && self.eat("#") {
                self.rest = self.rest.split_once('\n').map_or("", |(_, rest)| rest);
            } else {
                return Ok(());
            }
        }
    }

    /// Reads `(?im)`, if it is next.
    fn global_flags(&mut self) -> Parsed<bool> {
        let Some(inside) = self.rest.strip_prefix("(?") else { return Ok(false) };
        let after = inside.trim_start_matches(['a', 'i', 'm', 's', 'u', 'x']);
        if after.len() == inside.len() || !after.starts_with(')') {
            return Ok(false);
        }
        if !self.at_start {
            return Err("global flags not at the start of the expression".into());
        }
        self.rest = inside;
        self.switch_flags(true);
        Ok(self.eat(")"))
    }

    fn switch_flags(&mut self, on: bool) {
        while self.rest.chars().next().is_some_and(|letter| self.flags.switch(letter, on)) {
            take_char(&mut self.rest);
        }
    }

    /// Reads `*`, `+`, `?` or `{m,n}`, if it is next. Any other brace is a letter.
    fn bounds(&mut self) -> Parsed<Option<(u32, u32)>> {
        let mut ahead = self.rest;
        let bounds = match take_char(&mut ahead) {
            Some('*') => (0, UNBOUNDED),
            Some('+') => (1, UNBOUNDED),
            Some('?') => (0, 1),
            Some('{') if !ahead.starts_with('}') => {
                let least = take_digits(&mut ahead, 10, usize::MAX);
                let mut most = least;
                if let Some(rest) = ahead.strip_prefix(',') {
                    ahead = rest;
                    most = take_digits(&mut ahead, 10, usize::MAX);
                }
                if take_char(&mut ahead) != Some('}') {
                    return Ok(None);
                }
                let number = |digits: &str, absent| match digits {
                    "" => Ok(absent),
                    _ => digits.parse().map_err(|_| "the repetition number is too large"),
                };
                (number(least, 0)?, number(most, UNBOUNDED)?)
            }
            _ => return Ok(None),
        };
        if bounds.0 > bounds.1 {
            return Err("min repeat greater than max repeat".into());
        }
        self.rest = ahead;
        Ok(Some(bounds))
    }

    fn quantified(&mut self, atom: Piece) -> Parsed<Piece> {
        self.skip_comments()?;
        let Some((least, most)) = self.bounds()? else { return Ok(atom) };
        let lazy = self.eat("?");
        let possessive = !lazy && self.eat("+");
        self.skip_comments()?;
        if self.bounds()?.is_some() {
            return Err("multiple repeat".into());
        }
        let repeated = atom.repeated(Repeat { least, most, lazy }, || self.two_registers());
        Ok(if possessive { repeated.apart(Apart::Atomic) } else { repeated })
    }

    fn anchor(&mut self) -> Option<Anchor> {
        let Flags { multiline, ascii, .. } = self.flags;
        let anchors = [
            ("^", if multiline { Anchor::LineStart } else { Anchor::TextStart }),
            ("$", if multiline { Anchor::LineEnd } else { Anchor::LastLineEnd }),
            ("\\A", Anchor::TextStart),
            ("\\Z", Anchor::TextEnd),
            ("\\z", Anchor::TextEnd),
            ("\\b", Anchor::WordEdge { wanted: true, ascii }),
            ("\\B", Anchor::WordEdge { wanted: false, ascii }),
        ];
        anchors.into_iter().find(|(text, _)| self.eat(text)).map(|(_, anchor)| anchor)
    }

    fn category(&mut self) -> Option<Category> {
        let mut ahead = self.rest.strip_prefix('\\')?;
        let name = take_char(&mut ahead).filter(|name| "dDsSwW".contains(*name))?;
        self.rest = ahead;
        Some(Category { name, ascii: self.flags.ascii })
    }

    fn atom(&mut self) -> Parsed<Piece> {
        if let Some(category) = self.category() {
            return Ok(Piece::letter(Class::Category(category)));
        }
        let is_digit = |letter: char| letter.is_ascii_digit();
        let class = match take_char(&mut self.rest).unwrap_or_default() {
            '(' => return self.group(),
            '\\' if self.rest.starts_with(is_digit) && !is_octal(self.rest) => {
                let number = take_digits(&mut self.rest, 10, 2);
                return self.backreference(number);
            }
            '\\' => Class::Letter(take_letter(&mut self.rest)?, self.case()),
            '[' => self.set()?,
            '.' if self.flags.dot_all => Class::Any,
            '.' => Class::AnyButNewline,
            letter => Class::Letter(letter.into(), self.case()),
        };
        Ok(Piece::letter(class))
    }

    fn set_member(&mut self) -> Parsed<u32> {
        match take_char(&mut self.rest).ok_or("unterminated character set")? {
            '\\' => take_letter(&mut self.rest),
            letter => Ok(letter.into()),
        }
    }

    fn set(&mut self) -> Parsed<Class> {
        let (negated, case) = (self.eat("^"), self.case());
        let mut set = Set { ranges: Vec::new(), categories: Vec::new(), negated, case };
        loop {
            let category = self.category();
            let low = if category.is_none() { Some(self.set_member()?) } else { None };
            let is_range = !self.rest.starts_with("-]") && self.eat("-");
            let high = if is_range { Some(self.set_member()?) } else { low };
            if is_range && (low.is_none() || high < low) {
                return Err("bad character range".into());
            }
            set.categories.extend(category);
            set.ranges.extend(low.zip(high));
            if self.eat("]") {
                return Ok(Class::Set(Box::new(set)));
            }
        }
    }

    fn known_group(&self, name: &str) -> Parsed<&Group> {
        let number = name.parse().ok().or_else(|| self.names.get(name).copied());
        let group = number.filter(|number| *number > 0).and_then(|it| self.groups.get(it));
        group.ok_or_else(|| format!("invalid group reference {name}"))
    }

    fn backreference(&self, name: &str) -> Parsed<Piece> {
        let group = self.known_group(name)?;
        let width = group.width.ok_or("cannot refer to an open group")?;
        Ok(Piece::of(Op::Backreference(group.register, self.case()), width))
    }

    /// Reads what follows an opening parenthesis.
    fn group(&mut self) -> Parsed<Piece> {
        if self.eat("?P=") {
            return self.until(')').and_then(|name| self.backreference(name));
        }
        if self.depth == GROUP_DEPTH {
            return Err(format!("groups nested more than {GROUP_DEPTH} deep"));
        }
        let outer_flags = self.flags;
        self.depth += 1;
        let piece = if self.eat("?") { self.extension()? } else { self.capture()? };
        self.depth -= 1;
        self.flags = outer_flags;
        if self.eat(")") { Ok(piece) } else { Err("missing ), unterminated subpattern".into()) }
    }

    fn capture(&mut self) -> Parsed<Piece> {
        let (number, register) = (self.groups.len(), self.two_registers());
        self.groups.push(Group { register, width: None });
        let inner = self.alternatives()?;
        self.groups[number].width = Some(inner.width);
        Ok(inner.captured(register))
    }

    /// Reads what follows `(?`.
    fn extension(&mut self) -> Parsed<Piece> {
        if self.eat("P<") {
            return self.named_capture();
        }
        if self.eat("(") {
            return self.conditional();
        }
        if self.eat(">") {
            return Ok(self.alternatives()?.apart(Apart::Atomic));
        }
        if let Some(opening) = ["=", "!", "<=", "<!"].into_iter().find(|text| self.eat(text)) {
            let inner = self.alternatives()?;
            let behind = match inner.width {
                _ if !opening.starts_with('<') => 0,
                (least, most) if least == most => least,
                _ => return Err("look-behind requires fixed-width pattern".into()),
            };
            return Ok(inner.apart(Apart::Look { behind, wanted: opening.ends_with('=') }));
        }
        self.switch_flags(true);
        if self.eat("-") {
            self.switch_flags(false);
        }
        if self.eat(":") { self.alternatives() } else { Err("unknown extension".into()) }
    }

    fn named_capture(&mut self) -> Parsed<Piece> {
        let name = self.until('>')?;
        let is_word = name.chars().all(|letter| letter.is_alphanumeric() || letter == '_');
        if !is_word || name.chars().next().is_none_or(char::is_numeric) {
            return Err(format!("bad group name '{name}'"));
        }
        match self.names.insert(name.into(), self.groups.len()) {
            Some(_) => Err(format!("redefinition of group name '{name}'")),
            None => self.capture(),
        }
    }

    fn conditional(&mut self) -> Parsed<Piece> {
        let name = self.until(')')?;
        let register = self.known_group(name)?.register;
        let mut branches = self.branches()?;
        if branches.len() > 2 {
            return Err("conditional backref with more than two branches".into());
        }
        branches.resize_with(2, Piece::default);
        Ok(Piece::either(branches, &|jump| Op::UnlessGroup(register, jump)))
    }
}
