//! Comments lines out, and in again.

use pinch_runtime::{Error, Result};

use super::pattern::{Flags, Pattern};
use crate::text::{Save, TextFile};

pub struct Comment {
    /// Matched from the start of a line, or of what follows its comment mark.
    pattern: Pattern,
    mark: String,
}

impl Comment {
    pub fn new(regex: &str, mark: String) -> Result<Self> {
        if mark.is_empty() {
            return Err(Error::invalid("char cannot be empty"));
        }
        Ok(Self { pattern: Pattern::new(regex, Flags::NONE)?, mark })
    }

    pub fn is_active(&self, line: &str) -> Result<bool> {
        Ok(!line.trim_start().starts_with(&self.mark) && self.pattern.starts(line)?)
    }

    pub fn is_commented(&self, line: &str) -> Result<bool> {
        let Some(rest) = line.strip_prefix(&self.mark) else { return Ok(false) };
        Ok(self.pattern.starts(rest)? || self.pattern.starts(rest.trim_start())?)
    }

    /// Comments the matching lines out, or with `out` false, in.
    pub fn apply(&self, file: &TextFile, out: bool, how: &Save) -> Result<Option<String>> {
        file.edit(how, &|writer| {
            for line in file.lines() {
                let mut line = line?;
                if out && self.is_active(&line.text)? {
                    line.text.insert_str(0, &self.mark);
                } else if !out && self.is_commented(&line.text)? {
                    line.text = line.text.trim_start_matches(&self.mark).into();
                }
                writer.keep(&line)?;
            }
            Ok(())
        })
    }
}
