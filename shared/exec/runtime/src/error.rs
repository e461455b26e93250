//! Why a function failed, in words for the operator.

use std::fmt::{self, Display};
use std::io;
use std::ops::{Deref, DerefMut};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// The work could not be done.
    Failed,
    /// The arguments were wrong, so nothing was tried.
    Invalid,
    /// There is no such function here.
    Unavailable,
    /// The master could not be reached.
    Offline,
}

/// It is one pointer, since the code that passes errors up is a good part of the agent.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Details {
    pub kind: ErrorKind,
    pub message: String,
}

impl Deref for Error {
    type Target = Details;

    fn deref(&self) -> &Details {
        &self.0
    }
}

impl DerefMut for Error {
    fn deref_mut(&mut self) -> &mut Details {
        &mut self.0
    }
}

impl Error {
    pub fn new(kind: ErrorKind, message: impl Display) -> Self {
        Self::written(kind, &message)
    }

    #[inline(never)]
    fn written(kind: ErrorKind, message: &dyn Display) -> Self {
        Self(Box::new(Details { kind, message: message.to_string() }))
    }

    #[inline(never)]
    pub fn into_message(self) -> String {
        self.0.message
    }

    pub fn failed(message: impl Display) -> Self {
        Self::new(ErrorKind::Failed, message)
    }

    pub fn invalid(message: impl Display) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    /// What a job that failed this way returns. Scripts match these openings.
    pub fn as_return(&self, function: &str) -> String {
        match self.kind {
            ErrorKind::Unavailable => self.message.clone(),
            ErrorKind::Invalid => format!("ERROR executing '{function}': {}", self.message),
            ErrorKind::Failed | ErrorKind::Offline => format!("ERROR: {}", self.message),
        }
    }
}

impl Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::failed(error)
    }
}

/// Returns a failure: `fail!("{path} is a folder")`.
#[macro_export]
macro_rules! fail {
    ($($text:tt)*) => { return Err($crate::Error::failed(format_args!($($text)*))) };
}

/// Says what was being done: `fs::read(path).doing("read", path.display())?` fails with
/// "cannot read PATH: CAUSE".
pub trait Doing<T> {
    fn doing(self, verb: &str, object: impl Display) -> Result<T>;
}

impl<T, E: Display> Doing<T> for Result<T, E> {
    fn doing(self, verb: &str, object: impl Display) -> Result<T> {
        self.map_err(|cause| cannot(verb, &object, &cause))
    }
}

#[inline(never)]
fn cannot(verb: &str, object: &dyn Display, cause: &dyn Display) -> Error {
    Error::failed(format_args!("cannot {verb} {object}: {cause}"))
}
