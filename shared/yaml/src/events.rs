//! libyaml's parser, kept from the inputs that make it panic.
//!
//! libyaml-safer 0.3 panics where the input ends inside a block scalar or an escape, and where a
//! comma follows a tag in a flow collection. Release builds abort on a panic, so both are headed
//! off here, and nothing else in the crate drives the parser.

use std::borrow::Cow;
use std::io::{BufReader, Chain, Cursor, Read};

use libyaml_safer::{Encoding, Event, EventData, Parser, ScalarStyle};

use crate::{Error, surrogates};

/// Ends a last line that has no line break. Unlike a newline it reaches a block scalar as itself,
/// so it can be taken out again.
const LAST_BREAK: &str = "\u{2028}";

/// The parser widens all that it is given to four bytes a character, so it is fed in pieces.
const PIECE_BYTES: usize = 4096;

pub(crate) struct Events<'a> {
    text: &'a str,
    has_surrogates: bool,
    parser: Parser<BufReader<Input<'a>>>,
}

type Input<'a> = Chain<Cursor<Cow<'a, [u8]>>, &'a [u8]>;

impl<'a> Events<'a> {
    pub(crate) fn new(text: &'a str) -> Result<Self, Error> {
        if let Some((offset, c)) = text.char_indices().find(|(_, c)| is_forbidden(*c)) {
            let code = u32::from(c);
            let message = format!(
                "control characters are not allowed (write \\u{code:04X} inside double quotes)"
            );
            return Err(Error::at_offset(text, offset, message));
        }
        if let Some(masked) = mask_tags_before_commas(text) {
            let mut trial = Events { text, ..Events::unchecked(&masked) };
            while trial.next()?.data != EventData::StreamEnd {}
        }
        Ok(Self::unchecked(text))
    }

    fn unchecked(text: &'a str) -> Self {
        let ending = if text.ends_with('\n') { "" } else { LAST_BREAK };
        let mut parser = Parser::new();
        parser.set_encoding(Encoding::Utf8);
        let masked = surrogates::mask(text);
        let has_surrogates = matches!(masked, Cow::Owned(_));
        let input = Cursor::new(masked).chain(ending.as_bytes());
        parser.set_input(BufReader::with_capacity(PIECE_BYTES, input));
        Self { text, has_surrogates, parser }
    }

    pub(crate) fn next(&mut self) -> Result<Event, Error> {
        let mut event = self.parser.parse().map_err(|error| self.explain(&error))?;
        if let EventData::Scalar { value, style, .. } = &mut event.data
            && matches!(style, ScalarStyle::Literal | ScalarStyle::Folded)
            && event.end_mark.index > self.text.len() as u64
            && value.ends_with(LAST_BREAK)
        {
            value.pop();
        }
        if let EventData::Scalar { value, style, .. } = &mut event.data
            && self.has_surrogates
        {
            let end = self.text.len().min(event.end_mark.index as usize);
            let source = self.text.get(event.start_mark.index as usize..end).unwrap_or_default();
            *value = surrogates::unmask(value, source, *style == ScalarStyle::DoubleQuoted);
        }
        Ok(event)
    }

    fn explain(&self, error: &libyaml_safer::Error) -> Error {
        let mark = error.problem_mark().unwrap_or_default();
        let mut message = error.problem().to_owned();
        if let Some((context, start)) = error.context().zip(error.context_mark())
            && start.line != mark.line
        {
            message += &format!(" {context} that starts on line {}", start.line + 1);
        }
        // Text pasted from a web page has these, and they cannot be seen.
        let nearby = self.text.lines().enumerate().skip((mark.line as usize).saturating_sub(1));
        if let Some((index, _)) = nearby.take(2).find(|(_, line)| line.contains(":\u{a0}")) {
            message += &format!(" (line {} has a no-break space after its colon)", index + 1);
            return Error::at(mark, message);
        }
        message += match self.text.as_bytes().get(mark.index as usize) {
            Some(b'\t') => " (indent with spaces, not tabs)",
            Some(b':') => " (check the indentation, and quote a value that holds \": \")",
            Some(b'!' | b'%' | b'@' | b'`') => " (quote the value)",
            Some(_) => "",
            None => return Error::at_offset(self.text, self.text.trim_end().len(), message),
        };
        Error::at(mark, message)
    }
}

fn is_forbidden(c: char) -> bool {
    c.is_control() && !matches!(c, '\t' | '\n' | '\r' | '\u{85}')
        || matches!(c, '\u{fffe}' | '\u{ffff}')
}

/// The text with `@` for each `!` that a comma follows in the same word, if there is any. Inside a
/// scalar or a comment the two parse alike, but `@` cannot start a token: so this parses cleanly
/// only if the real text has no tag that runs into a comma.
fn mask_tags_before_commas(text: &str) -> Option<String> {
    let head = |word: &str| word.rfind(',').filter(|&comma| word[..comma].contains('!'));
    let words = || text.split_inclusive([' ', '\t', '\r', '\n']);
    if !text.contains('!') || words().all(|word| head(word).is_none()) {
        return None;
    }
    let mut masked = String::with_capacity(text.len());
    for word in words() {
        let (before, after) = word.split_at(head(word).unwrap_or(0));
        masked.extend(before.chars().map(|c| if c == '!' { '@' } else { c }));
        masked += after;
    }
    Some(masked)
}
