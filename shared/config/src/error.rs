//! Why a configuration cannot be used.

use std::fmt::{self, Display, Formatter};
use std::path::{Path, PathBuf};

use crate::{Loaded, Name};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// A file or folder could not be read, so what it sets is unknown.
    Unreadable,
    /// A file is not a YAML mapping, so what it sets is unknown.
    Syntax,
    /// This key's value is not one that it can have.
    Value(Name),
    /// This key of Salt's asks for a restriction or a feature that pinch lacks.
    Unsupported(String),
}

/// Displays as `FILE:LINE: message`. The message starts with the key, if one is at fault.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    pub kind: ErrorKind,
    pub file: PathBuf,
    pub line: Option<usize>,
    pub message: String,
}

impl Error {
    pub(crate) fn unreadable(file: &Path, message: impl Into<String>) -> Self {
        Self { kind: ErrorKind::Unreadable, file: file.into(), line: None, message: message.into() }
    }
}

impl Display for Error {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        match self.line {
            Some(line) => write!(out, "{}:{line}: {}", self.file.display(), self.message),
            None => write!(out, "{}: {}", self.file.display(), self.message),
        }
    }
}

impl std::error::Error for Error {}

/// A configuration with errors, and what was sound in it. Displays as one line for each error.
#[derive(Debug)]
pub struct Invalid {
    /// All of them, in the order that the files are read. Never empty.
    pub errors: Vec<Error>,
    /// What loading gives if the faulty keys and files are left out.
    pub rest: Loaded,
}

impl Display for Invalid {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        for (index, error) in self.errors.iter().enumerate() {
            write!(out, "{}{error}", if index == 0 { "" } else { "\n" })?;
        }
        Ok(())
    }
}

impl std::error::Error for Invalid {}
