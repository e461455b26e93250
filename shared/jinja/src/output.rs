//! Rendered text that remembers where each piece of it was written.

use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use pinch_value::Value;

use crate::error::{Error, Result};
use crate::{budget, untrusted};

/// A line of a template.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Place {
    pub file: Arc<str>,
    pub line: usize,
}

/// What an expression's text was. Only a host that `traces_output` is given any but `Text`.
#[derive(Clone, Debug, PartialEq)]
pub enum Printed {
    Text,
    /// YAML or JSON from a filter that writes those.
    Serialised,
    /// Not a string.
    Value(Box<Value>),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Origin {
    Template,
    /// All of such a piece comes from one line of the template.
    Expression(Printed),
}

#[derive(Clone, Debug)]
struct Piece {
    start: usize,
    place: Place,
    origin: Origin,
}

#[derive(Clone, Debug, Default)]
pub struct Output {
    pub text: String,
    pieces: Vec<Piece>,
    /// If it holds text of a device that is [`untrusted`]: the same with gaps for that text.
    pub shadow: Option<String>,
    /// After `extends`, what a file writes outside its blocks is dropped.
    pub(crate) muted: bool,
}

impl Output {
    /// The output of a file that is its own text.
    pub fn verbatim(file: &str, text: String) -> Self {
        Self::from_line(file, 1, text)
    }

    pub(crate) fn from_line(file: &str, line: usize, text: String) -> Self {
        let place = Place { file: file.into(), line };
        Self {
            shadow: untrusted::shadow_of(&text).map(|shadow| (*shadow).into()),
            text,
            pieces: vec![Piece { start: 0, place, origin: Origin::Template }],
            muted: false,
        }
    }

    pub(crate) fn write(
        &mut self,
        text: &str,
        file: &Arc<str>,
        line: usize,
        origin: Origin,
    ) -> Result<()> {
        if self.muted || text.is_empty() {
            return Ok(());
        }
        let shadow = if origin == Origin::Template { None } else { untrusted::shadow_of(text) };
        if shadow.is_some() || self.shadow.is_some() {
            let so_far = self.shadow.get_or_insert_with(|| self.text.clone());
            so_far.push_str(shadow.as_deref().unwrap_or(text));
        }
        let place = Place { file: file.clone(), line };
        self.pieces.push(Piece { start: self.text.len(), place, origin });
        budget::append(&mut self.text, text)
    }

    pub(crate) fn append(&mut self, other: &Self) -> Result<()> {
        budget::spend(other.pieces.len())?;
        other.ranges().try_for_each(|(range, Piece { place, origin, .. })| {
            self.write(&other.text[range], &place.file, place.line, origin.clone())
        })
    }

    /// The text as a value of a template.
    pub fn to_text(&self) -> Rc<str> {
        budget::charge_text(self.text.len());
        let text = self.text.as_str().into();
        if let Some(shadow) = &self.shadow {
            untrusted::set_shadow(&text, shadow);
        }
        text
    }

    /// The byte ranges of the text that are not a template's own: those written by `{{ }}`,
    /// `{% call %}` and `{% filter %}`.
    pub fn computed(&self) -> impl Iterator<Item = (Range<usize>, &Printed)> {
        self.ranges().filter_map(|(range, piece)| match &piece.origin {
            Origin::Expression(printed) => Some((range, printed)),
            Origin::Template => None,
        })
    }

    /// For each line of the text, the template line that wrote its first visible character.
    pub fn places(&self) -> Vec<Place> {
        let mut places: Vec<Place> = Vec::new();
        let (mut at_line_start, mut blank) = (true, true);
        for (range, piece) in self.ranges() {
            let text = self.text.get(range).unwrap_or_default();
            for (index, part) in text.split_inclusive('\n').enumerate() {
                if !at_line_start && blank {
                    places.pop();
                }
                if at_line_start || blank {
                    let line =
                        piece.place.line + if piece.origin == Origin::Template { index } else { 0 };
                    places.push(Place { file: piece.place.file.clone(), line });
                    blank = part.trim_start().is_empty();
                }
                at_line_start = part.ends_with('\n');
            }
        }
        places
    }

    /// An error at a line of the text, placed at the template line that wrote it. `file` is the
    /// template, for a text with no lines.
    pub fn error(&self, file: &str, line: usize, message: String) -> Error {
        let places = self.places();
        match places.get(line.saturating_sub(1)).or(places.last()) {
            Some(place) => Error::new(&place.file, place.line, message),
            None => Error::new(file, 0, message),
        }
    }

    fn ranges(&self) -> impl Iterator<Item = (Range<usize>, &Piece)> {
        let ends = self.pieces.iter().skip(1).map(|next| next.start).chain([self.text.len()]);
        self.pieces.iter().zip(ends).map(|(piece, end)| (piece.start..end, piece))
    }
}
