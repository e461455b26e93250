//! Objects as text.

use std::rc::Rc;

use pinch_value::Value;

use super::{Dict, List, Object};
use crate::error::Result;
use crate::{budget, untrusted};

impl Object {
    /// Python's `str()`.
    pub fn to_text(&self) -> Result<Rc<str>> {
        self.text_for(Purpose::Python)
    }

    /// What `{{ }}` writes.
    pub fn printed(&self) -> Result<Rc<str>> {
        self.text_for(Purpose::Output)
    }

    /// `a ~ b ~ c`.
    pub fn concat(parts: &[Self]) -> Result<Self> {
        let mut texts = Vec::new();
        for part in parts {
            texts.push(part.to_text()?);
        }
        let result = join_texts(&texts)?;
        drop(texts);
        untrusted::follow(&parts.iter().collect::<Vec<_>>(), &result, &Self::concat_unmetered)?;
        Ok(result)
    }

    fn concat_unmetered(parts: &[Self]) -> Result<Self> {
        let text = |part: &Self| {
            if let Self::Str(text) = part { Ok(text.clone()) } else { part.to_text() }
        };
        join_texts(&parts.iter().map(text).collect::<Result<Vec<_>>>()?)
    }

    /// The string that [`Self::Parts`] stand for. Anything else is itself.
    pub fn joined(&self) -> Result<Self> {
        let Self::Parts(list) = self else { return Ok(self.clone()) };
        let parts = std::mem::take(&mut *list.borrow_mut());
        // The result takes the place of the first part, so no more memory is held unless something
        // else keeps that part.
        if let Some(Self::Str(first)) = parts.first() {
            let is_kept = Rc::strong_count(first) > 1;
            (if is_kept { budget::charge_text } else { budget::charge_copy })(first.len());
        }
        let result = Self::concat_unmetered(&parts)?;
        untrusted::follow(&parts.iter().collect::<Vec<_>>(), &result, &Self::concat_unmetered)?;
        list.push(result.clone());
        Ok(result)
    }

    /// Python's `repr()`.
    pub fn repr(&self) -> Result<String> {
        self.repr_for(Purpose::Python)
    }

    fn repr_for(&self, purpose: Purpose) -> Result<String> {
        let mut printer = Printer { text: String::new(), purpose };
        printer.object(self, 0)?;
        Ok(printer.text)
    }

    fn text_for(&self, purpose: Purpose) -> Result<Rc<str>> {
        match self {
            Self::Str(_) | Self::Undefined(_) => self.text().cloned(),
            Self::Blank => Ok("".into()),
            Self::Module(module) => Ok(module.output.to_text()),
            _ => Ok(self.repr_for(purpose)?.into()),
        }
    }
}

fn join_texts(texts: &[Rc<str>]) -> Result<Object> {
    budget::allow_text(texts.iter().fold(0, |sum, text| text.len().saturating_add(sum)))?;
    Ok(Object::Str(texts.concat().into()))
}

#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    Python,
    /// A printed dict is usually read back as YAML, where `\n` is an escape only in double quotes.
    Output,
}

struct Printer {
    text: String,
    purpose: Purpose,
}

impl Printer {
    fn push(&mut self, text: &str) -> Result<()> {
        budget::append(&mut self.text, text)
    }

    fn object(&mut self, object: &Object, depth: usize) -> Result<()> {
        let depth = budget::visit(depth)?;
        match object {
            Object::Undefined(_) | Object::Blank => self.push("Undefined"),
            Object::List(list) => self.items("[", list, "]", depth),
            Object::Tuple(list) if list.borrow().len() == 1 => self.items("(", list, ",)", depth),
            Object::Tuple(list) => self.items("(", list, ")", depth),
            Object::Parts(_) => self.object(&object.joined()?, depth),
            Object::Dict(dict) => self.entries(dict, depth),
            Object::Namespace(dict) => {
                self.push("<Namespace ")?;
                self.entries(dict, depth)?;
                self.push(">")
            }
            Object::Callable(_) | Object::Loop(_) | Object::Cycler(_) | Object::Salt(_) => {
                self.push(&format!("<{}>", object.kind()))
            }
            _ => self.push(&object.to_value()?.repr().to_string()),
        }
    }

    fn items(&mut self, open: &str, list: &List, close: &str, depth: usize) -> Result<()> {
        self.push(open)?;
        for (index, item) in list.borrow().iter().enumerate() {
            self.push(if index == 0 { "" } else { ", " })?;
            self.object(item, depth)?;
        }
        self.push(close)
    }

    fn entries(&mut self, dict: &Dict, depth: usize) -> Result<()> {
        self.push("{")?;
        for (index, (key, value)) in dict.borrow().iter().enumerate() {
            self.push(if index == 0 { "" } else { ", " })?;
            match key {
                Value::List(_) => self.object(&Object::from_key(key), depth)?,
                _ => self.push(&key.repr().to_string())?,
            }
            self.push(": ")?;
            match value {
                Object::Str(text)
                    if self.purpose == Purpose::Output && text.contains(['\n', '\r', '\t']) =>
                {
                    self.push(&pinch_yaml::double_quoted(text, true))?;
                }
                _ => self.object(value, depth)?,
            }
        }
        self.push("}")
    }
}
