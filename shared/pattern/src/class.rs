//! Characters of a text that need not be UTF-8, and sets of them.

/// A character's code point. A byte that is no part of a character is `0xDC00` plus its value, as
/// with Python's `surrogateescape`.
pub(crate) type Letter = u32;

/// The letter at the start of `text`, and its length.
#[inline]
pub(crate) fn first_letter(text: &[u8]) -> Option<(Letter, usize)> {
    let lead = *text.first()?;
    if lead.is_ascii() {
        return Some((lead.into(), 1));
    }
    let length = lead.leading_ones() as usize;
    let valid = text.get(..length).and_then(|bytes| str::from_utf8(bytes).ok()?.chars().next());
    Some(valid.map_or((0xDC00 + Letter::from(lead), 1), |letter| (letter.into(), length)))
}

/// The letter at the end of `text`, and its length.
#[inline]
pub(crate) fn last_letter(text: &[u8]) -> Option<(Letter, usize)> {
    if text.last()?.is_ascii() {
        return first_letter(&text[text.len() - 1..]);
    }
    let ending = |length| first_letter(&text[text.len() - length..]).filter(|it| it.1 == length);
    (1..=text.len().min(4)).rev().find_map(ending)
}

/// How letters are compared.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Case {
    Exact,
    IgnoredInAscii,
    Ignored,
}

impl Case {
    /// The letter in lower and in upper case, as far as case is ignored.
    pub(crate) fn variants(self, letter: Letter) -> [Letter; 2] {
        let Some(known) = char::from_u32(letter) else { return [letter; 2] };
        match self {
            Self::Exact => [known; 2],
            Self::Ignored if !known.is_ascii() => {
                let mut upper = known.to_uppercase();
                let upper = upper.next().filter(|_| upper.next().is_none());
                [known.to_lowercase().next().unwrap_or(known), upper.unwrap_or(known)]
            }
            _ => [known.to_ascii_lowercase(), known.to_ascii_uppercase()],
        }
        .map(Letter::from)
    }

    pub(crate) fn same(self, one: Letter, other: Letter) -> bool {
        one == other || (self != Self::Exact && self.variants(one)[0] == self.variants(other)[0])
    }
}

/// `\d`, `\s`, `\w` or one of their opposites.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Category {
    /// The letter after the backslash.
    pub(crate) name: char,
    pub(crate) ascii: bool,
}

impl Category {
    pub(crate) fn has(self, letter: Letter) -> bool {
        let letter = char::from_u32(letter).filter(|letter| letter.is_ascii() || !self.ascii);
        let inside = letter.is_some_and(|letter| match self.name.to_ascii_lowercase() {
            'd' => letter.is_ascii_digit(),
            's' => letter.is_whitespace() || (!self.ascii && ('\x1c'..='\x1f').contains(&letter)),
            _ => letter.is_alphanumeric() || letter == '_',
        });
        inside != self.name.is_ascii_uppercase()
    }
}

/// What one letter must be.
#[derive(Clone, Debug)]
pub(crate) enum Class {
    Letter(Letter, Case),
    Any,
    AnyButNewline,
    Category(Category),
    Set(Box<Set>),
}

#[derive(Clone, Debug)]
pub(crate) struct Set {
    pub(crate) ranges: Vec<(Letter, Letter)>,
    pub(crate) categories: Vec<Category>,
    pub(crate) negated: bool,
    pub(crate) case: Case,
}

impl Set {
    fn has(&self, letter: Letter) -> bool {
        let in_ranges = |it| self.ranges.iter().any(|&(low, high)| (low..=high).contains(&it));
        let inside = in_ranges(letter)
            || (self.case != Case::Exact && self.case.variants(letter).into_iter().any(in_ranges))
            || self.categories.iter().any(|category| category.has(letter));
        inside != self.negated
    }
}

impl Class {
    /// The length of the letter at the start of `text`, if it is of this class.
    #[inline]
    pub(crate) fn take(&self, text: &[u8]) -> Option<usize> {
        let (letter, length) = first_letter(text)?;
        let inside = match self {
            Self::Letter(wanted, case) => case.same(*wanted, letter),
            Self::Any => true,
            Self::AnyButNewline => letter != Letter::from('\n'),
            Self::Category(category) => category.has(letter),
            Self::Set(set) => set.has(letter),
        };
        inside.then_some(length)
    }
}
