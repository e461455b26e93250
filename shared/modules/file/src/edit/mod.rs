//! The editors behind `file.replace`, `file.line` and their kin, shared by functions and states.
//!
//! Each returns the diff of what it changed, or `None`. All but `replace` work line by line, so
//! the size of the file does not matter.

pub mod block;
pub mod comment;
#[cfg(feature = "states")]
pub mod keyvalue;
pub mod line;
pub mod pattern;
#[cfg(feature = "states")]
pub mod presence;
pub mod replace;

use pinch_runtime::FromArg;
use pinch_value::Value;

use crate::text::Save;

/// What is added to a file's name for its backup. `False` or nothing means no backup.
pub struct Suffix(Option<String>);

impl From<&str> for Suffix {
    fn from(suffix: &str) -> Self {
        Self(Some(suffix.into()))
    }
}

impl FromArg for Suffix {
    const EXPECTED: &'static str = "a suffix for the file's name, or False";

    fn from_arg(value: Value) -> Option<Self> {
        match value {
            _ if !value.truthy() => Some(Self(None)),
            Value::Bool(_) => Some(".bak".into()),
            other => String::from_arg(other).map(|suffix| Self(Some(suffix))),
        }
    }
}

impl Suffix {
    /// The local time, if a backup is wanted.
    pub fn timestamp(wanted: bool) -> Self {
        Self(
            wanted.then(|| pinch_os::clock::local_now().strftime(".%Y-%m-%d-%H-%M-%S").to_string()),
        )
    }

    pub fn saving(self, dry_run: bool) -> Save {
        Save { dry_run, backup: self.0, new_mode: None }
    }
}
