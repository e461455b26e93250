//! The table of functions and states. It never changes once built.

use pinch_config::Config;
use pinch_value::did_you_mean;

use crate::{Class, Custom, Error, ErrorKind, Function, State};

/// The declarations of one source file.
#[derive(Clone, Copy)]
pub enum Module {
    Functions(&'static [Function]),
    States(&'static [State]),
    /// Users' own modules, which are found when they are called.
    Custom(&'static dyn Custom),
}

/// Each crate's modules. Where two declare a name, the first wins.
#[derive(Clone, Copy)]
pub struct Registry(pub &'static [&'static [Module]]);

impl Registry {
    fn modules(self) -> impl Iterator<Item = Module> {
        self.0.iter().copied().flatten().copied()
    }

    pub fn functions(self) -> impl Iterator<Item = &'static Function> {
        self.modules().flat_map(|module| match module {
            Module::Functions(functions) => functions,
            _ => &[],
        })
    }

    pub fn states(self) -> impl Iterator<Item = &'static State> {
        self.modules().flat_map(|module| match module {
            Module::States(states) => states,
            _ => &[],
        })
    }

    pub fn function(self, name: &str) -> Option<&'static Function> {
        self.functions().find(|function| function.declaration.name == name)
    }

    pub fn state(self, name: &str) -> Option<&'static State> {
        self.states().find(|state| state.declaration.name == name)
    }

    pub fn custom(self) -> Option<&'static dyn Custom> {
        self.modules().find_map(|module| match module {
            Module::Custom(custom) => Some(custom),
            _ => None,
        })
    }

    /// How a job of this function must be run. Nothing is known of what users' own code does, and
    /// any name that is not built in may be theirs.
    pub fn class(self, config: &Config, name: &str) -> Class {
        let overridden = || self.custom().is_some_and(|custom| custom.may_define(config, name));
        self.function(name).filter(|_| !overridden()).map_or(Class::Durable, |it| it.class)
    }

    /// The error for a function that does not exist.
    pub fn unavailable(self, name: &str) -> Error {
        let hint = did_you_mean(name, self.functions().map(|it| it.declaration.name));
        Error::new(ErrorKind::Unavailable, format!("'{name}' is not available.{hint}"))
    }
}
