//! Where variables live. A loop's body, a macro, a `with` and a block each have a scope of their
//! own; an `if` has none.

use std::cell::RefCell;
use std::collections::HashSet;
use std::rc::Rc;
use std::sync::Arc;

use super::files::Inheritance;
use crate::object::{Dict, Object, Order};

pub struct Scope {
    variables: Dict,
    parent: Option<Rc<Scope>>,
    /// Names bound by an import, which a file does not pass on to those that import it.
    imported: RefCell<HashSet<String>>,
}

impl Default for Scope {
    fn default() -> Self {
        Self { variables: Dict::new(Order::Plain), parent: None, imported: RefCell::default() }
    }
}

impl Scope {
    pub fn child(self: &Rc<Self>) -> Rc<Self> {
        Rc::new(Self { parent: Some(self.clone()), ..Self::default() })
    }

    fn chain(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |scope| scope.parent.as_deref())
    }

    pub fn get(&self, name: &str) -> Option<Object> {
        self.chain().find_map(|scope| scope.variables.named(name))
    }

    pub fn set(&self, name: &str, value: Object) {
        if !self.imported.borrow().is_empty() {
            self.imported.borrow_mut().remove(name);
        }
        self.variables.put(name.into(), value);
    }

    pub fn set_imported(&self, name: &str, value: Object) {
        self.set(name, value);
        self.imported.borrow_mut().insert(name.into());
    }

    /// Every variable in sight, as it is now.
    pub fn snapshot(&self) -> Rc<Self> {
        let copy = Self::default();
        for scope in self.chain().collect::<Vec<_>>().into_iter().rev() {
            for (name, value) in scope.variables.borrow().iter() {
                copy.variables.put(name.clone(), value.clone());
            }
        }
        Rc::new(copy)
    }

    /// Those of this scope's own variables that `keep` accepts.
    pub fn to_dict(&self, keep: &dyn Fn(&str, &Object) -> bool) -> Dict {
        let dict = Dict::new(Order::Plain);
        for (name, value) in self.variables.borrow().iter() {
            if keep(name.as_str().unwrap_or_default(), value) {
                dict.put(name.clone(), value.clone());
            }
        }
        dict
    }

    /// What a file offers to those that import it.
    pub fn exports(&self) -> Dict {
        self.to_dict(&|name, _| !name.starts_with('_') && !self.imported.borrow().contains(name))
    }

    pub fn clear(&self) {
        self.chain().for_each(|scope| scope.variables.clear());
    }
}

/// All that a piece of a template needs to know of where it stands.
#[derive(Clone)]
pub struct Frame {
    pub scope: Rc<Scope>,
    pub file: Arc<str>,
    pub inheritance: Rc<Inheritance>,
}

impl Frame {
    pub fn child(&self) -> Self {
        Self { scope: self.scope.child(), ..self.clone() }
    }
}
