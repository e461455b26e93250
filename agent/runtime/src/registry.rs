//! The table of functions and states. It never changes once built.

use pinch_value::did_you_mean;

use crate::{Error, ErrorKind, Function, State};

/// The declarations of one source file.
#[derive(Clone, Copy)]
pub enum Module {
    Functions(&'static [Function]),
    States(&'static [State]),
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
            Module::States(_) => &[],
        })
    }

    pub fn states(self) -> impl Iterator<Item = &'static State> {
        self.modules().flat_map(|module| match module {
            Module::States(states) => states,
            Module::Functions(_) => &[],
        })
    }

    pub fn function(self, name: &str) -> Option<&'static Function> {
        self.functions().find(|function| function.declaration.name == name)
    }

    pub fn state(self, name: &str) -> Option<&'static State> {
        self.states().find(|state| state.declaration.name == name)
    }

    /// The error for a function that does not exist.
    pub fn unavailable(self, name: &str) -> Error {
        let hint = did_you_mean(name, self.functions().map(|it| it.declaration.name));
        Error::new(ErrorKind::Unavailable, format!("'{name}' is not available.{hint}"))
    }
}
