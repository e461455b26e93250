//! Objects as text.

use std::rc::Rc;

use pinch_value::Value;

use super::{Dict, List, Object};
use crate::budget;
use crate::error::Result;

impl Object {
    /// Python's `str()`.
    pub fn to_text(&self) -> Result<Rc<str>> {
        self.text_for(Purpose::Python)
    }

    /// What `{{ }}` writes.
    pub fn printed(&self) -> Result<Rc<str>> {
        self.text_for(Purpose::Output)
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
            Self::Module(module) => {
                budget::charge_text(module.output.text.len());
                Ok(module.output.text.as_str().into())
            }
            _ => Ok(self.repr_for(purpose)?.into()),
        }
    }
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
