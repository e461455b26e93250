//! The values of a running template: Python's, where lists and dicts are shared and mutable.

mod access;
mod arithmetic;
mod compare;
mod container;
mod convert;
pub mod format;
mod origin;
mod print;
pub mod spec;

use std::rc::Rc;

pub use access::from_either_end;
pub use arithmetic::Operator;
pub use compare::sorted_by_key;
pub use container::{Dict, List};
pub use convert::Order;

use crate::error::{Fault, Result, fault};
use crate::eval::{Callable, Loop, Module};
use crate::{budget, untrusted};

#[derive(Clone)]
pub enum Object {
    /// A name or entry that is missing. Almost any use of it fails with this message.
    Undefined(Rc<str>),
    /// Undefined, but harmless to print, test or loop over: an inline `if` with no `else`.
    Blank,
    None,
    Bool(bool),
    Int(i64),
    Float(f64),
    Str(Rc<str>),
    /// A string that a namespace is still adding to. It is [joined](Self::joined) when it is read.
    Parts(Rc<List>),
    Bytes(Rc<[u8]>),
    List(Rc<List>),
    Tuple(Rc<List>),
    Dict(Rc<Dict>),
    Namespace(Rc<Dict>),
    Callable(Rc<Callable>),
    Module(Rc<Module>),
    Loop(Rc<Loop>),
    Cycler(Rc<Loop>),
    /// `salt`, or with a module's name `salt.cmd`.
    Salt(Option<Rc<str>>),
}

impl Object {
    pub fn undefined(message: std::fmt::Arguments<'_>) -> Self {
        let message = message.to_string();
        budget::charge_text(message.len());
        Self::Undefined(message.into())
    }

    pub fn tuple(items: Vec<Self>) -> Self {
        Self::Tuple(List::new(items))
    }

    pub fn is_defined(&self) -> bool {
        !matches!(self, Self::Undefined(_) | Self::Blank)
    }

    /// The type, for error messages: "a list".
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Undefined(_) | Self::Blank => "an undefined value",
            Self::None => "None",
            Self::Bool(_) => "a boolean",
            Self::Int(_) => "an integer",
            Self::Float(_) => "a float",
            Self::Str(_) | Self::Parts(_) => "a string",
            Self::Bytes(_) => "bytes",
            Self::List(_) => "a list",
            Self::Tuple(_) => "a tuple",
            Self::Dict(_) => "a dict",
            Self::Namespace(_) => "a namespace",
            Self::Callable(_) => "a function",
            Self::Module(_) => "an imported file",
            Self::Loop(_) => "a loop",
            Self::Cycler(_) => "a cycler",
            Self::Salt(_) => "a table of functions",
        }
    }

    /// The error for a value that is not what was `wanted`.
    pub fn mismatch(&self, wanted: &str) -> Fault {
        let mut fault = match self {
            Self::Undefined(message) => fault!("{message}"),
            _ => fault!("expected {wanted}, not {}", self.kind()),
        };
        if !self.is_defined() {
            fault.0.kind = crate::ErrorKind::Undefined;
        }
        fault
    }

    pub fn check_defined(&self) -> Result<()> {
        if let Self::Undefined(_) = self { Err(self.mismatch("a value")) } else { Ok(()) }
    }

    pub fn truthy(&self) -> Result<bool> {
        self.check_defined()?;
        Ok(match self {
            Self::Blank | Self::None => false,
            Self::Bool(flag) => *flag,
            Self::Int(number) => *number != 0,
            Self::Float(number) => *number != 0.0,
            Self::Str(text) => !text.is_empty(),
            Self::Bytes(_) | Self::List(_) | Self::Tuple(_) | Self::Dict(_) => self.length()? > 0,
            _ => true,
        })
    }

    /// The string that this is, paid for as if it were read through.
    pub fn text(&self) -> Result<&Rc<str>> {
        let Self::Str(text) = self else { return Err(self.mismatch("a string")) };
        budget::charge_text(text.len());
        budget::spend(0)?;
        Ok(text)
    }

    /// As [`Self::text`], where it is only searched, counted or compared.
    pub fn skimmed(&self) -> Result<&str> {
        let Self::Str(text) = self else { return Err(self.mismatch("a string")) };
        budget::charge_copy(text.len());
        budget::spend(0).map(|()| &**text)
    }

    /// The bytes of a string or of bytes.
    pub fn bytes(&self) -> Result<&[u8]> {
        match self {
            Self::Bytes(bytes) => {
                budget::charge_text(bytes.len());
                Ok(bytes)
            }
            _ => Ok(self.text()?.as_bytes()),
        }
    }

    pub fn as_int(&self) -> Option<i64> {
        match self {
            Self::Int(number) => Some(*number),
            Self::Bool(flag) => Some((*flag).into()),
            _ => None,
        }
    }

    pub fn as_float(&self) -> Option<f64> {
        if let Self::Float(number) = self { Some(*number) } else { Some(self.as_int()? as f64) }
    }

    pub fn int(&self) -> Result<i64> {
        self.as_int().ok_or_else(|| self.mismatch("an integer"))
    }

    pub fn float(&self) -> Result<f64> {
        self.as_float().ok_or_else(|| self.mismatch("a number"))
    }

    pub fn list(&self) -> Result<&List> {
        if let Self::List(list) = self { Ok(list) } else { Err(self.mismatch("a list")) }
    }

    pub fn dict(&self) -> Result<&Dict> {
        if let Self::Dict(dict) = self { Ok(dict) } else { Err(self.mismatch("a dict")) }
    }

    /// Whether this is a list, a tuple or a dict.
    pub fn is_collection(&self) -> bool {
        matches!(self, Self::List(_) | Self::Tuple(_) | Self::Dict(_))
    }

    pub fn length(&self) -> Result<usize> {
        Ok(match self {
            Self::Blank => 0,
            Self::Str(_) => self.skimmed()?.chars().count(),
            Self::Bytes(bytes) => bytes.len(),
            Self::List(list) | Self::Tuple(list) => list.borrow().len(),
            Self::Dict(dict) => dict.len(),
            _ => return Err(self.mismatch("a string, a list or a dict")),
        })
    }

    /// What a loop over this visits, as it is now.
    pub fn items(&self) -> Result<Vec<Self>> {
        budget::spend(self.length()?)?;
        Ok(match self {
            Self::Str(text) => {
                let letters: Vec<_> = text.split_inclusive(|_| true).map(Self::from).collect();
                untrusted::follow_parts(text, &letters);
                letters
            }
            Self::Bytes(bytes) => bytes.iter().map(|&byte| Self::Int(byte.into())).collect(),
            Self::List(list) | Self::Tuple(list) => list.borrow().clone(),
            Self::Dict(dict) => dict.keys(),
            _ => Vec::new(),
        })
    }

    /// The items of a collection, or else this value alone.
    pub fn one_or_many(&self) -> Result<Vec<Self>> {
        if self.is_collection() { self.items() } else { Ok(vec![self.clone()]) }
    }

    /// A new list of what `change` makes of each item.
    pub fn map(&self, change: &mut dyn FnMut(Self) -> Result<Self>) -> Result<Self> {
        let mut changed = Vec::new();
        for item in self.items()? {
            changed.push(change(item)?);
            budget::spend(1)?;
        }
        Ok(changed.into())
    }

    /// The items that `keep` accepts.
    pub fn select(&self, keep: &mut dyn FnMut(&Self) -> Result<bool>) -> Result<Vec<Self>> {
        let mut kept = Vec::new();
        for item in self.items()? {
            if keep(&item)? {
                kept.push(item);
            }
        }
        Ok(kept)
    }
}

impl From<bool> for Object {
    fn from(flag: bool) -> Self {
        Self::Bool(flag)
    }
}

impl From<usize> for Object {
    fn from(count: usize) -> Self {
        Self::Int(count as i64)
    }
}

impl From<&str> for Object {
    fn from(text: &str) -> Self {
        budget::charge(1);
        budget::charge_text(text.len());
        Self::Str(text.into())
    }
}

impl From<String> for Object {
    fn from(text: String) -> Self {
        text.as_str().into()
    }
}

impl From<&[u8]> for Object {
    fn from(bytes: &[u8]) -> Self {
        budget::charge_text(bytes.len());
        Self::Bytes(bytes.into())
    }
}

impl From<Vec<Self>> for Object {
    fn from(items: Vec<Self>) -> Self {
        Self::List(List::new(items))
    }
}

impl From<Dict> for Object {
    fn from(dict: Dict) -> Self {
        Self::Dict(Rc::new(dict))
    }
}

impl From<Callable> for Object {
    fn from(callable: Callable) -> Self {
        Self::Callable(Rc::new(callable))
    }
}
