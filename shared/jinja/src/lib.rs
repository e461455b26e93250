//! Jinja as Salt has it.

mod error;
mod host;
mod output;

pub use error::Error;
pub use host::Host;
pub use output::{Output, Place};
use pinch_value::Map;

/// A template and what it is rendered with.
#[derive(Clone, Copy)]
pub struct Template<'a> {
    pub source: &'a str,
    /// Its name in errors: its path beneath the roots, if it has one.
    pub path: &'a str,
    /// Where the files that it imports are found.
    pub saltenv: &'a str,
    /// The SLS that it is, or empty for any other template.
    pub sls: &'a str,
    /// Variables beside `salt`, `grains`, `pillar`, `opts` and the path variables.
    pub context: &'a Map,
}

pub fn render(_host: &dyn Host, template: Template<'_>) -> Result<Output, Error> {
    if ["{{", "{%", "{#"].iter().any(|mark| template.source.contains(mark)) {
        return Err(Error::new(template.path, 0, "this build cannot render Jinja"));
    }
    Ok(Output::verbatim(template.path, template.source.into()))
}
