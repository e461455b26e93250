//! The interpreter: walks a template's tree and writes its output.

mod call;
mod expression;
mod files;
mod functions;
mod growing;
mod loops;
mod scope;
mod statement;
mod trace;

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::rc::Rc;
use std::sync::Arc;

pub use call::Callable;
pub use files::Module;
pub use loops::Loop;
use pinch_config::key;
use scope::{Frame, Scope};
use trace::Trace;

use crate::error::Result;
use crate::object::{Object, Order};
use crate::syntax::Options;
use crate::syntax::tree::File;
use crate::{Host, Output, Session, Template, builtins, paths};

/// One render of one template, with all that it imports.
pub struct Render<'a> {
    host: &'a dyn Host,
    session: &'a Session,
    options: &'a Options,
    saltenv: &'a str,
    allow_undefined: bool,
    /// The variables that every file sees, even one imported without context.
    globals: Rc<Scope>,
    /// Files imported without context, which run once.
    modules: RefCell<HashMap<Arc<str>, Rc<Module>>>,
    loaded: RefCell<HashSet<String>>,
    /// The folder of the file loaded last, from which Salt starts a relative path.
    last_folder: RefCell<String>,
    /// Scopes that a macro refers to. They hold the macro in turn, so they are emptied by hand.
    captured: RefCell<Vec<Rc<Scope>>>,
    trace: Trace,
}

impl<'a> Render<'a> {
    pub fn new(
        host: &'a dyn Host,
        session: &'a Session,
        options: &'a Options,
        template: Template<'a>,
    ) -> Self {
        let globals = Rc::new(Scope::default());
        for (name, value) in paths::variables(template) {
            globals.set(name, value.into());
        }
        for (name, value) in template.context {
            globals.set(&name.to_string(), Object::from_value(value, Order::Kept));
        }
        Self {
            host,
            session,
            options,
            saltenv: template.saltenv,
            allow_undefined: key::allow_undefined.in_opts(host.opts()).truthy(),
            globals,
            modules: RefCell::default(),
            loaded: RefCell::default(),
            last_folder: RefCell::new(paths::folder(template.path).into()),
            captured: RefCell::default(),
            trace: Trace::new(host.traces_output()),
        }
    }

    pub fn run(&self, file: &Rc<File>) -> Result<Output> {
        let mut output = Output::default();
        self.run_file(file.clone(), self.globals.child(), &mut output)?;
        Ok(output)
    }

    fn variable(&self, name: &str, frame: &Frame) -> Result<Object> {
        if let Some(value) = frame.scope.get(name) {
            return Ok(value);
        }
        Ok(match name {
            "salt" => Object::Salt(None),
            "grains" => self.session.grains(self.host.grains()),
            "ifelse" => self.function(None, "match.ifelse"),
            "pillar" => self.session.pillar.get(self.host.pillar()?, Order::Kept),
            "opts" => self.session.opts(self.host.opts()),
            "self" => self.blocks(frame),
            "show_full_context" => self.full_context(frame)?,
            _ => builtins::global(name).unwrap_or_else(|| {
                Object::undefined(format_args!("Jinja variable '{name}' is undefined"))
            }),
        })
    }

    /// A function that gives every variable in sight that is plain data.
    fn full_context(&self, frame: &Frame) -> Result<Object> {
        let all = frame.scope.snapshot();
        for name in ["grains", "pillar", "opts"] {
            all.set(name, self.variable(name, frame)?);
        }
        let data = all.to_dict(&|_, value| value.to_value().is_ok());
        Ok(Callable::Builtin("show_full_context", |data, _| Ok(data.clone()), data.into()).into())
    }

    /// A frame for a macro to keep.
    fn capture(&self, frame: &Frame) -> Frame {
        self.captured.borrow_mut().push(frame.scope.clone());
        frame.clone()
    }
}

impl Drop for Render<'_> {
    fn drop(&mut self) {
        for scope in self.captured.get_mut().iter() {
            scope.clear();
        }
    }
}
