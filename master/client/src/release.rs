//! A release's name, as a job's option and as a runner's argument.

use pinch_runtime::FromArg;
use pinch_value::Value;

use crate::limits::RELEASE_NAME_BYTES;

#[derive(Clone, Debug, PartialEq)]
pub struct ReleaseName(pub String);

impl FromArg for ReleaseName {
    const EXPECTED: &str = "a release's name: up to 100 letters, digits and . _ + - / of which the \
                            first is a letter or a digit, in quotes if it looks like a fraction";
    const IS_CHOICE: bool = true;

    /// A fraction is refused, since 1.10 has become 1.1 by now.
    fn from_arg(value: Value) -> Option<Self> {
        let name = match value {
            Value::Str(name) => name,
            Value::Int(number) => number.to_string(),
            _ => return None,
        };
        let is_plain = name.starts_with(|first: char| first.is_ascii_alphanumeric())
            && name
                .chars()
                .all(|letter| letter.is_ascii_alphanumeric() || "._+-/".contains(letter));
        (is_plain && name.len() <= RELEASE_NAME_BYTES).then_some(Self(name))
    }
}
