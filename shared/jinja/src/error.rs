//! A failure to render, placed where the user can mend it.

use std::fmt::{self, Display};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    Invalid,
    /// A name or an entry is not there. With another device's grains and pillar it may be.
    Undefined,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    pub kind: ErrorKind,
    pub file: String,
    /// From 1, or 0 if the fault is with the file as a whole.
    pub line: usize,
    pub message: String,
}

impl Error {
    pub fn new(file: &str, line: usize, message: impl Display) -> Self {
        Self { kind: ErrorKind::Invalid, file: file.into(), line, message: message.to_string() }
    }
}

impl Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            0 => write!(out, "{}: {}", self.file, self.message),
            line => write!(out, "{}:{line}: {}", self.file, self.message),
        }
    }
}

impl std::error::Error for Error {}

pub(crate) type Result<T, E = Fault> = std::result::Result<T, E>;

/// An error on its way out of the interpreter. The innermost tag or expression gives it its place.
#[derive(Debug)]
pub(crate) struct Fault(pub Box<Error>);

impl Fault {
    #[cold]
    #[inline(never)]
    pub fn new(message: fmt::Arguments<'_>) -> Self {
        Error::new("", 0, message).into()
    }

    /// Gives the line, unless the error has one.
    pub fn on_line(mut self, line: usize) -> Self {
        if self.0.line == 0 {
            self.0.line = line;
        }
        self
    }

    /// Gives the file and the line, unless the error has them.
    pub fn at(mut self, file: &str, line: usize) -> Self {
        if !self.0.file.is_empty() {
            return self;
        }
        self.0.file = file.into();
        self.on_line(line)
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self(Box::new(error))
    }
}

impl From<String> for Fault {
    fn from(message: String) -> Self {
        Error { kind: ErrorKind::Invalid, file: String::new(), line: 0, message }.into()
    }
}

macro_rules! fault {
    ($($text:tt)*) => { $crate::error::Fault::new(format_args!($($text)*)) };
}

macro_rules! refuse {
    ($($text:tt)*) => { return Err($crate::error::fault!($($text)*)) };
}

pub(crate) use {fault, refuse};
