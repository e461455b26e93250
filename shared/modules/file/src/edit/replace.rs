//! Replaces what a pattern matches, anywhere in a file.

use pinch_runtime::{Error, FromArg, Result};
use pinch_value::Value;

use super::pattern::{Flags, Pattern};
use crate::text::{Save, TextFile};

pub struct Replace {
    pub pattern: String,
    pub flags: Flags,
    pub repl: String,
    /// Zero for every match.
    pub count: u32,
    pub backslash_literal: bool,
    pub append_if_not_found: bool,
    pub prepend_if_not_found: bool,
    pub not_found_content: Option<String>,
}

/// Salt's `bufsize`. There it sizes a buffer that the search does not go through, so a pattern sees
/// the whole file whatever its value.
pub struct BufferSize;

impl From<i64> for BufferSize {
    fn from(_: i64) -> Self {
        Self
    }
}

impl FromArg for BufferSize {
    const EXPECTED: &'static str = "a number of bytes, or 'file'";
    const IS_CHOICE: bool = true;

    fn from_arg(value: Value) -> Option<Self> {
        if value.as_str() == Some("file") { Some(Self) } else { value.as_int().map(Self::from) }
    }
}

/// A pattern that speaks of carriage returns sees them; others see CRLF files as plain ones, so
/// that `.*$` does not swallow half of a line's end.
fn sees_returns(pattern: &str) -> bool {
    ["\r", "\\r", "\\x0d", "\\x0D"].iter().any(|spelling| pattern.contains(spelling))
}

pub fn search(file: &TextFile, pattern: &str, flags: Flags) -> Result<bool> {
    let text = if sees_returns(pattern) { file.raw_text() } else { file.text() }?;
    Pattern::new(pattern, flags)?.is_found(&text)
}

impl Replace {
    pub fn apply(&self, file: &TextFile, how: &Save) -> Result<Option<String>> {
        if self.append_if_not_found && self.prepend_if_not_found {
            return Err(Error::invalid(
                "append_if_not_found and prepend_if_not_found exclude each other",
            ));
        }
        if sees_returns(&self.pattern) {
            file.save_raw(&self.edited(file.raw_text()?, file.line_end())?, how)
        } else {
            file.save(&self.edited(file.text()?, "\n")?, how)
        }
    }

    fn edited(&self, mut text: String, line_end: &str) -> Result<String> {
        let repl =
            if self.backslash_literal { &self.repl.replace('\\', "\\\\") } else { &self.repl };
        let pattern = Pattern::new(&self.pattern, self.flags)?;
        if let Some(replaced) = pattern.replace(&text, repl, self.count as usize)? {
            return Ok(replaced);
        }
        let content = self.not_found_content.as_ref().unwrap_or(&self.repl);
        if !(self.append_if_not_found || self.prepend_if_not_found) || has_lines(&text, content) {
            return Ok(text);
        }
        if self.prepend_if_not_found {
            text.insert_str(0, &[content, line_end].concat());
        } else {
            let is_open = !text.is_empty() && !text.ends_with('\n');
            text.extend([if is_open { line_end } else { "" }, content, line_end]);
        }
        // The next run would find what was added, and expand escapes such as `\t` in it. If that
        // is where the file would settle, it goes there at once.
        let again = |text: &str| pattern.replace(text, repl, self.count as usize).ok().flatten();
        let next = again(&text).filter(|_| self.not_found_content.is_none());
        Ok(next.filter(|next| again(next).as_ref() == Some(next)).unwrap_or(text))
    }
}

/// Whether `lines` is in the text from the start of one line to the end of another.
fn has_lines(text: &str, lines: &str) -> bool {
    let text = format!("\n{}\n", text.replace("\r\n", "\n"));
    text.contains(&format!("\n{}\n", lines.strip_suffix('\n').unwrap_or(lines)))
}
