//! Whether a document has the shape of another in which some text is left open.

use libyaml_safer::{EventData, ScalarStyle};

use crate::Error;
use crate::events::Events;

/// A scalar that stands where the pattern has a gap.
pub struct Filled {
    /// Where it starts in the text.
    pub offset: usize,
    pub text: String,
}

#[derive(Debug)]
pub enum Mismatch {
    /// The text is not YAML.
    Unreadable(Error),
    /// The shapes part on this line of the text.
    Shape { line: usize },
}

/// Compares `text` with `pattern`, in which the word `gap` stands for any part of one scalar.
/// They must have the same keys, items, anchors and tags.
pub fn match_shape(text: &str, pattern: &str, gap: &str) -> Result<Vec<Filled>, Mismatch> {
    let [body, pattern] = [text, pattern].map(|it| it.strip_prefix('\u{feff}').unwrap_or(it));
    let mut events = Events::new(body).map_err(Mismatch::Unreadable)?;
    let (mut wanted, mut filled) = (Events::new(pattern).ok(), Vec::new());
    let fits = |given: &Option<String>, open: &Option<String>| match (given, open) {
        (Some(given), Some(open)) => given == open || open.contains(gap),
        _ => given == open,
    };
    loop {
        let event = events.next().map_err(Mismatch::Unreadable)?;
        let mismatch = || Mismatch::Shape { line: event.start_mark.line as usize + 1 };
        let expected = wanted.as_mut().and_then(|it| it.next().ok()).ok_or_else(mismatch)?;
        let is_alike = match (&event.data, &expected.data) {
            (EventData::StreamEnd, EventData::StreamEnd) => return Ok(filled),
            (
                EventData::Scalar { anchor, tag, value, style, .. },
                EventData::Scalar { anchor: its_anchor, tag: its_tag, value: open, .. },
            ) => {
                let is_alike = match open.rsplit_once(gap) {
                    None => value == open,
                    Some((_, ending)) => {
                        let offset = event.start_mark.index as usize + text.len() - body.len();
                        filled.push(Filled { offset, text: value.clone() });
                        let merges = *style == ScalarStyle::Plain && value == "<<";
                        // A comment in the gap would cut the ending off.
                        !merges && ends_alike(value, ending)
                    }
                };
                is_alike && fits(anchor, its_anchor) && tag == its_tag
            }
            (EventData::Alias { anchor }, EventData::Alias { anchor: open }) => {
                anchor == open || open.contains(gap)
            }
            (
                EventData::SequenceStart { anchor, tag, .. },
                EventData::SequenceStart { anchor: its_anchor, tag: its_tag, .. },
            )
            | (
                EventData::MappingStart { anchor, tag, .. },
                EventData::MappingStart { anchor: its_anchor, tag: its_tag, .. },
            ) => fits(anchor, its_anchor) && tag == its_tag,
            (given, expected) => given == expected,
        };
        if !is_alike {
            return Err(mismatch());
        }
    }
}

/// Whether the letters and digits of `text` end in those of `ending`. Quotes and spaces are not
/// compared, since a serialiser chooses them by the text that it is given.
pub fn ends_alike(text: &str, ending: &str) -> bool {
    let mut letters = text.chars().rev().filter(|c| c.is_alphanumeric());
    ending.chars().rev().filter(|c| c.is_alphanumeric()).all(|c| letters.next() == Some(c))
}
