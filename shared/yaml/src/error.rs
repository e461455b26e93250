//! What is wrong with a document, and where.

use std::fmt::{self, Display, Formatter};

use libyaml_safer::Mark;

/// Lines and columns count from 1.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    pub line: usize,
    pub column: usize,
    pub message: String,
}

impl Error {
    pub(crate) fn at(mark: Mark, message: impl Into<String>) -> Self {
        let (line, column) = (mark.line as usize + 1, mark.column as usize + 1);
        Self { line, column, message: message.into() }
    }

    pub(crate) fn at_offset(text: &str, offset: usize, message: String) -> Self {
        let before = text.get(..offset).unwrap_or(text);
        let last_line = before.rsplit('\n').next().unwrap_or_default();
        let line = before.matches('\n').count() + 1;
        Self { line, column: last_line.chars().count() + 1, message }
    }
}

impl Display for Error {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        write!(out, "line {}, column {}: {}", self.line, self.column, self.message)
    }
}

impl std::error::Error for Error {}
