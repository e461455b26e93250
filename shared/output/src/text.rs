//! Makes a device's text harmless to a terminal: a control character other than a tab becomes `?`,
//! and a byte that is not UTF-8 is spelt `\xNN`.

use std::io::{self, Write};

use pinch_value::Rejoin;

/// Text for part of one line, such as an id. Line breaks count as control characters.
pub fn harmless(text: &str) -> String {
    text.chars().map(|it| if it.is_control() && it != '\t' { '?' } else { it }).collect()
}

/// What stands around each line of a string.
#[derive(Clone, Debug, Default)]
pub struct Frame {
    pub before_first: String,
    pub before_others: String,
    /// With the line break, if one is wanted.
    pub after: String,
}

impl Frame {
    /// The same around every line.
    pub fn new(before: &str, after: &str) -> Self {
        Self { before_first: before.into(), before_others: before.into(), after: after.into() }
    }
}

/// Prints a string that arrives in pieces line by line, split as Python's `splitlines` splits.
pub struct Lines {
    rejoin: Rejoin,
    cursor: Cursor,
}

struct Cursor {
    frame: Frame,
    started: bool,
    in_line: bool,
    after_return: bool,
}

impl Lines {
    pub fn new(frame: Frame) -> Self {
        let cursor = Cursor { frame, started: false, in_line: false, after_return: false };
        Self { rejoin: Rejoin::default(), cursor }
    }

    pub fn feed(&mut self, out: &mut dyn Write, piece: &[u8], last: bool) -> io::Result<()> {
        self.rejoin.feed(piece, last, &mut |part| self.cursor.part(out, part))?;
        if last { self.end_line(out) } else { Ok(()) }
    }

    /// Ends the line that is open, if any, so that something else can be printed.
    pub fn end_line(&mut self, out: &mut dyn Write) -> io::Result<()> {
        if self.cursor.in_line { self.cursor.line_break(out) } else { Ok(()) }
    }
}

impl Cursor {
    fn part(&mut self, out: &mut dyn Write, part: &[u8]) -> io::Result<()> {
        // Far quicker than the chunks, and nearly always enough.
        if let Ok(text) = str::from_utf8(part) {
            return self.text(out, text);
        }
        for chunk in part.utf8_chunks() {
            self.text(out, chunk.valid())?;
            for byte in chunk.invalid() {
                self.write(out, &format!("\\x{byte:02x}"))?;
            }
        }
        Ok(())
    }

    fn text(&mut self, out: &mut dyn Write, text: &str) -> io::Result<()> {
        let (mut written, mut at) = (0, 0);
        loop {
            at += printable_length(&text.as_bytes()[at..]);
            let Some(character) = text[at..].chars().next() else {
                return self.write(out, &text[written..]);
            };
            let end = at + character.len_utf8();
            if character != '\t' && (character.is_control() || breaks_line(character)) {
                self.write(out, &text[written..at])?;
                self.control(out, character)?;
                written = end;
            }
            at = end;
        }
    }

    fn control(&mut self, out: &mut dyn Write, character: char) -> io::Result<()> {
        match character {
            '\n' if self.after_return => {}
            _ if breaks_line(character) => self.line_break(out)?,
            _ => self.write(out, "?")?,
        }
        self.after_return = character == '\r';
        Ok(())
    }

    fn write(&mut self, out: &mut dyn Write, text: &str) -> io::Result<()> {
        if text.is_empty() {
            return Ok(());
        }
        self.after_return = false;
        self.open_line(out)?;
        out.write_all(text.as_bytes())
    }

    fn open_line(&mut self, out: &mut dyn Write) -> io::Result<()> {
        if self.in_line {
            return Ok(());
        }
        let before =
            if self.started { &self.frame.before_others } else { &self.frame.before_first };
        (self.started, self.in_line) = (true, true);
        out.write_all(before.as_bytes())
    }

    fn line_break(&mut self, out: &mut dyn Write) -> io::Result<()> {
        self.open_line(out)?;
        self.in_line = false;
        out.write_all(self.frame.after.as_bytes())
    }
}

/// How many bytes at the start are printable ASCII. Whole chunks are tested with no branch inside,
/// which the compiler turns into vector code.
fn printable_length(bytes: &[u8]) -> usize {
    let is_printable = |byte: &u8| matches!(byte, b' '..=b'~');
    let is_clean =
        |chunk: &&[u8; 16]| chunk.iter().fold(true, |all, byte| all & is_printable(byte));
    let clean = 16 * bytes.as_chunks().0.iter().take_while(is_clean).count();
    clean + bytes[clean..].iter().take_while(|byte| is_printable(byte)).count()
}

fn breaks_line(character: char) -> bool {
    matches!(character, '\n'..='\r' | '\x1c'..='\x1e' | '\u{85}' | '\u{2028}' | '\u{2029}')
}

/// Prints a whole string whose later lines start with `indent`. No line break ends it.
pub(crate) fn hanging(out: &mut dyn Write, text: &str, indent: &str) -> io::Result<()> {
    let frame = Frame { before_others: format!("\n{indent}"), ..Frame::default() };
    Lines::new(frame).feed(out, text.as_bytes(), true)
}
