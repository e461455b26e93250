//! Keeps track of what printed values were, for a host that must tell data from a template's own
//! text. Any other host pays nothing for it.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use super::Frame;
use crate::error::Result;
use crate::object::Object;
use crate::output::{Origin, Output, Printed};
use crate::untrusted;

/// Filters whose result is a value written as YAML.
const SERIALISERS: [&str; 7] = [
    "json",
    "tojson",
    "yaml",
    "yaml_dquote",
    "yaml_squote",
    "yaml_encode",
    "dict_to_sls_yaml_params",
];

/// Filters that leave such a result what it was.
const LAYOUT: [&str; 4] = ["indent", "trim", "safe", "string"];

enum Source {
    Serialiser,
    /// A macro or a `{% set %}` block.
    Body(Output),
}

/// Strings by their address, which is not used again because the string is kept.
type Sources = HashMap<*const u8, (Rc<str>, Source)>;

pub(super) struct Trace(Option<RefCell<Sources>>);

impl Trace {
    pub fn new(is_wanted: bool) -> Self {
        Self(is_wanted.then(RefCell::default))
    }

    fn note(&self, value: &Object, source: Source) {
        if let (Some(sources), Object::Str(text)) = (&self.0, value) {
            sources.borrow_mut().insert(text.as_ptr(), (text.clone(), source));
        }
    }

    /// The string that a body has written.
    pub fn body(&self, output: Output) -> Object {
        let value = Object::Str(output.to_text());
        self.note(&value, Source::Body(output));
        value
    }

    pub fn filtered(&self, name: &str, subject: &Object, result: &Object) {
        let Some(sources) = &self.0 else { return };
        let was_serialised = matches!(subject, Object::Str(text)
            if matches!(sources.borrow().get(&text.as_ptr()), Some((_, Source::Serialiser))));
        if SERIALISERS.contains(&name) || was_serialised && LAYOUT.contains(&name) {
            self.note(result, Source::Serialiser);
        }
    }

    pub fn print(
        &self,
        value: &Object,
        line: usize,
        frame: &Frame,
        out: &mut Output,
    ) -> Result<()> {
        let printed = match (&self.0, value) {
            (None, _) => Printed::Text,
            (Some(sources), Object::Str(text)) => match sources.borrow().get(&text.as_ptr()) {
                Some((_, Source::Body(output))) => return out.append(output),
                Some((_, Source::Serialiser)) => Printed::Serialised,
                None => Printed::Text,
            },
            _ => value.to_value().map_or(Printed::Text, |value| Printed::Value(value.into())),
        };
        let text = Object::Str(value.printed()?);
        untrusted::follow(&[value], &text, &|it| it[0].printed().map(Object::Str))?;
        let Object::Str(text) = &text else { return Ok(()) };
        out.write(text, &frame.file, line, Origin::Expression(printed))
    }
}
