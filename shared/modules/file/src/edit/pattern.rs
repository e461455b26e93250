//! Regular expressions as arguments, with errors that name them.

use pinch_pattern::Regex;
use pinch_runtime::{Doing, Error, FromArg, Result};
use pinch_value::Value;

/// A sum of the constants in Python's `re`.
#[derive(Clone, Copy)]
pub struct Flags(pub i64);

impl Flags {
    pub const NONE: Self = Self(0);
    pub const IGNORECASE: Self = Self(2);
    pub const MULTILINE: Self = Self(8);
    pub const DOTALL: Self = Self(16);
}

impl FromArg for Flags {
    const EXPECTED: &'static str = "a list of flags such as IGNORECASE and MULTILINE, or their sum";
    const IS_CHOICE: bool = true;

    fn from_arg(value: Value) -> Option<Self> {
        let bits = match value {
            Value::Int(bits) => bits,
            Value::Str(name) => match name.to_ascii_uppercase().as_str() {
                "I" | "IGNORECASE" => Self::IGNORECASE.0,
                "M" | "MULTILINE" => Self::MULTILINE.0,
                "S" | "DOTALL" => Self::DOTALL.0,
                "X" | "VERBOSE" => 64,
                "A" | "ASCII" => 256,
                "U" | "UNICODE" | "NOFLAG" => 0,
                _ => return None,
            },
            Value::List(flags) => {
                flags.into_iter().try_fold(0, |sum, flag| Some(sum | Self::from_arg(flag)?.0))?
            }
            _ => return None,
        };
        Some(Self(bits))
    }
}

pub struct Pattern(Regex);

impl Pattern {
    pub fn new(pattern: &str, flags: Flags) -> Result<Self> {
        let flags = pinch_pattern::Flags::from_bits(flags.0).map_err(Error::invalid)?;
        Regex::with_flags(pattern, flags).map(Self).map_err(Error::invalid)
    }

    pub fn is_found(&self, text: &str) -> Result<bool> {
        self.0.is_found(text).doing("search", "the text")
    }

    pub fn starts(&self, text: &str) -> Result<bool> {
        Ok(self.0.match_start(text).doing("search", "the text")?.is_some())
    }

    /// The new text, or `None` if nothing matched.
    pub fn replace(&self, text: &str, template: &str, count: usize) -> Result<Option<String>> {
        let (bytes, replaced) =
            self.0.replace(text, template, count).doing("replace", "the text")?;
        (replaced > 0).then(|| String::from_utf8(bytes).map_err(Error::failed)).transpose()
    }
}
