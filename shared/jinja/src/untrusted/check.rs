//! Refuses what a device's text has shaped.

use pinch_yaml::{Filled, Mismatch};

use super::{GAP, is_on, mark, mark_all, shadow_of};
use crate::error::{Result, refuse};

/// What a gap is to the YAML parser, which takes only ASCII in an anchor.
const GAP_IN_YAML: &str = "Zq_gap_qZ";

const RESHAPED: &str = "a device's text changes the shape of the YAML here, by a line break, a \
    quote, a bracket or the like; print it through `| json`";

/// The scalars of a document that hold a device's text.
#[derive(Default)]
pub struct Checked(Vec<Filled>);

impl Checked {
    /// Whether one reads as `text`, and starts at this byte of the document if one is given.
    pub fn has_device_text(&self, text: &str, offset: Option<usize>) -> bool {
        self.0.iter().any(|it| it.text == text && offset.is_none_or(|offset| offset == it.offset))
    }
}

/// Compares YAML or JSON with its shadow. An error has its line.
pub fn check(text: &str, shadow: Option<&str>) -> Result<Checked, (usize, String)> {
    let Some(shadow) = shadow.filter(|_| is_on()) else { return Ok(Checked::default()) };
    match pinch_yaml::match_shape(text, &shadow.replace(GAP, GAP_IN_YAML), GAP_IN_YAML) {
        Ok(scalars) => {
            // The master would decrypt it, and a device can read others' ciphertexts in the state tree.
            if let Some(secret) = scalars.iter().find(|it| it.text.contains("BEGIN PGP MESSAGE")) {
                let line = text.bytes().take(secret.offset).filter(|it| *it == b'\n').count() + 1;
                return Err((line, "a device's text holds a PGP message".into()));
            }
            scalars.iter().for_each(|scalar| mark(&scalar.text));
            Ok(Checked(scalars))
        }
        Err(Mismatch::Unreadable(error)) => Err((error.line, error.message)),
        Err(Mismatch::Shape { line }) => Err((line, RESHAPED.into())),
    }
}

/// As [`check`], for a text that a template itself has parsed into `value`. It may ask for one that
/// is all a device's to be parsed, and then gets the device's data.
pub(crate) fn check_source(text: &str, value: &pinch_value::Value) -> Result<(), (usize, String)> {
    match shadow_of(text) {
        Some(shadow) if shadow.trim() == GAP => mark_all(value, &|_| true),
        shadow => drop(check(text, shadow.as_deref())?),
    }
    Ok(())
}

/// A device may help to name a file, and not climb out of the folder that the author named.
pub(crate) fn check_import(path: &str) -> Result<()> {
    let climbs = |path: &str| path.split('/').filter(|part| *part == "..").count();
    if shadow_of(path).is_some_and(|shadow| climbs(path) > climbs(&shadow)) {
        refuse!("a device's text has put '..' into the path of a template");
    }
    Ok(())
}

/// Whether a device has added anything to `text` but letters, digits, `_`, `.` and `-`.
pub fn is_more_than_words(text: &str, shadow: &str) -> bool {
    let is_syntax = |c: &char| !c.is_alphanumeric() && !matches!(c, '_' | '.' | '-');
    !text.chars().filter(is_syntax).eq(shadow.chars().filter(is_syntax))
}
