//! The arguments of a call, taken one parameter at a time.

use std::collections::VecDeque;
use std::mem;
use std::rc::Rc;

use crate::budget;
use crate::error::{Result, fault, refuse};
use crate::object::{Dict, Object};
use crate::syntax::tree::Name;

#[derive(Clone, Default)]
pub struct Args {
    positional: VecDeque<Object>,
    named: Vec<(Name, Object)>,
}

impl Args {
    pub fn add(&mut self, value: Object) {
        self.positional.push_back(value);
    }

    pub fn add_named(&mut self, name: Name, value: Object) {
        self.named.push((name, value));
    }

    /// These arguments with one more in front.
    pub fn after(mut self, first: Object) -> Self {
        self.positional.push_front(first);
        self
    }

    pub fn values(&self) -> impl Iterator<Item = &Object> {
        self.positional.iter().chain(self.named.iter().map(|(_, value)| value))
    }

    /// The same parameters, with others in place of [`Self::values`].
    pub fn with_values(&self, values: &[Object]) -> Self {
        let (positional, named) = values.split_at(self.positional.len());
        let names = self.named.iter().map(|(name, _)| name.clone());
        Self { positional: positional.to_vec().into(), named: names.zip(named.to_vec()).collect() }
    }

    /// The next parameter: by position while there are any, else by its name.
    pub fn take(&mut self, name: &str) -> Option<Object> {
        self.positional.pop_front().or_else(|| self.take_named(name))
    }

    pub fn take_named(&mut self, name: &str) -> Option<Object> {
        budget::charge(self.named.len());
        let index = self.named.iter().position(|(given, _)| &**given == name)?;
        Some(self.named.remove(index).1)
    }

    /// As [`Self::take`], where `None` is as good as no argument.
    pub fn given(&mut self, name: &str) -> Option<Object> {
        self.take(name).filter(|value| !matches!(value, Object::None))
    }

    pub fn need(&mut self, name: &str) -> Result<Object> {
        self.take(name).ok_or_else(|| fault!("the argument '{name}' is missing"))
    }

    pub fn text(&mut self, name: &str) -> Result<Rc<str>> {
        self.need(name)?.text().cloned()
    }

    pub fn text_or(&mut self, name: &str, default: &str) -> Result<Rc<str>> {
        self.given(name).map_or_else(|| Ok(default.into()), |value| value.text().cloned())
    }

    pub fn flag(&mut self, name: &str, default: bool) -> Result<bool> {
        self.take(name).map_or(Ok(default), |value| value.truthy())
    }

    pub fn int_or(&mut self, name: &str, default: i64) -> Result<i64> {
        self.given(name).map_or(Ok(default), |value| value.int())
    }

    /// A length, where less than none is none.
    pub fn size(&mut self, name: &str, default: Option<i64>) -> Result<usize> {
        let size = match default {
            Some(default) => self.int_or(name, default)?,
            None => self.need(name)?.int()?,
        };
        Ok(usize::try_from(size.max(0)).unwrap_or(usize::MAX))
    }

    /// An upper bound, where a negative one, or none, is no bound.
    pub fn limit(&mut self, name: &str) -> Result<usize> {
        Ok(usize::try_from(self.int_or(name, -1)?).unwrap_or(usize::MAX))
    }

    pub fn rest(&mut self) -> Vec<Object> {
        mem::take(&mut self.positional).into()
    }

    pub fn rest_named(&mut self) -> Vec<(Name, Object)> {
        mem::take(&mut self.named)
    }

    /// Adds the remaining named arguments to `dict`.
    pub fn keywords(&mut self, dict: Dict) -> Dict {
        self.update(&dict);
        dict
    }

    pub fn update(&mut self, dict: &Dict) {
        for (name, value) in self.rest_named() {
            dict.put((*name).into(), value);
        }
    }

    pub fn finish(self) -> Result<()> {
        match (self.positional.len(), self.named.first()) {
            (0, None) => Ok(()),
            (0, Some((name, _))) => refuse!("the argument '{name}' is unknown, or given twice"),
            (extra, _) => refuse!("too many arguments, by {extra}"),
        }
    }
}
