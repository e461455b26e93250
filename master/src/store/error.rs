//! Why the store did not do what it was asked.

use std::fmt::{self, Display};

use crate::limits::{MINE_FUNCTIONS, TOKENS};

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Error {
    /// The write was understood, and the answer is no.
    Refused(Refused),
    /// The write contradicts what is stored, such as one about an agent that has been removed.
    Conflict(String),
    Full,
    /// What is stored is not what was written.
    Damaged(String),
    /// Too much is waiting to be written.
    Behind,
    /// The database cannot be reached now. A commit that ends so may have happened.
    Away(String),
    /// Nothing more of this term is committed: another has begun, or the store has lost some of it.
    Deposed,
    /// The store is sound, and the master must not use it as things are. The text says what to do.
    Setup(String),
    Failed(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refused {
    TooManyTokens,
    TooManyMineFunctions,
    Token(Unfit),
}

/// Why a token does not let a key in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unfit {
    Unknown,
    Expired,
    /// It has let in this key or this id before.
    UsedHere,
    UsedUp,
    OtherIds,
}

impl Error {
    /// Whether the same write would fail again, however sound the store is.
    pub fn is_final(&self) -> bool {
        matches!(self, Self::Refused(_) | Self::Conflict(_))
    }
}

impl Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Refused(Refused::TooManyTokens) => {
                write!(out, "there are {TOKENS} tokens already; delete some")
            }
            Self::Refused(Refused::TooManyMineFunctions) => {
                write!(out, "an agent's mine holds at most {MINE_FUNCTIONS} functions")
            }
            Self::Refused(Refused::Token(unfit)) => write!(out, "its enrolment token {unfit}"),
            Self::Conflict(what) => write!(out, "the master's store refused a write: {what}"),
            Self::Full => write!(out, "the master's store failed: database or disk is full"),
            Self::Damaged(what) => write!(out, "the master's store is damaged: {what}"),
            Self::Behind => write!(out, "the master's store has fallen behind"),
            Self::Away(why) => write!(out, "the master's database is away: {why}"),
            Self::Deposed => write!(out, "this master is no longer the coordinator"),
            Self::Setup(advice) => out.write_str(advice),
            Self::Failed(what) => write!(out, "the master's store failed: {what}"),
        }
    }
}

impl Display for Unfit {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Unknown => "is not known here (mistyped, deleted, or another master's)",
            Self::Expired => "has expired",
            Self::UsedHere => {
                "has let this key in once, or another for this id, and that was deleted"
            }
            Self::UsedUp => "has no uses left",
            Self::OtherIds => "is not for this id",
        })
    }
}

impl std::error::Error for Error {}

/// For the operator, as a runner's failure.
impl From<Error> for String {
    fn from(error: Error) -> Self {
        error.to_string()
    }
}
