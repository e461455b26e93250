//! Calling macros, methods and everything else that can be called.

use std::rc::Rc;

use super::{Frame, Render};
use crate::Output;
use crate::builtins::{self, Args, Builtin};
use crate::error::{Result, refuse};
use crate::object::{Dict, Object, Order};
use crate::syntax::tree::{Arguments, Expression, Macro, Name};

pub enum Callable {
    Macro(Rc<Macro>, Frame),
    /// A method with its name and its subject, or a global function with `None` for a subject.
    Builtin(&'static str, Builtin, Object),
    /// An execution function.
    Function(String),
    /// `salt.get`.
    FindFunction,
    /// A block, so many overrides up from the last: `super` or `self.name`.
    Block(Name, usize, Frame),
}

impl Render<'_> {
    pub(super) fn call(&self, callee: &Object, mut args: Args) -> Result<Object> {
        let callable = match callee {
            Object::Callable(callable) => callable,
            Object::Loop(state) => return self.recurse(state, &args.need("iterable")?),
            _ => return Err(callee.mismatch("a function or a macro to call")),
        };
        let mut output = Output::default();
        match &**callable {
            Callable::Builtin(name, body, subject) => {
                // The methods of lists and dicts make no text, and may change their subject.
                let run = if subject.is_collection() { builtins::run_plain } else { builtins::run };
                return run(name, *body, subject, args);
            }
            Callable::Function(name) => return self.call_function(name, args),
            Callable::FindFunction => return self.find_function(args),
            Callable::Block(name, level, frame) => {
                self.run_block(name, *level, frame, &mut output)?
            }
            Callable::Macro(tag, frame) => {
                self.body(&tag.body, &self.bind(tag, frame, args)?, &mut output)?;
            }
        }
        Ok(self.trace.body(output))
    }

    /// `{% call %}`.
    pub(super) fn call_with_body(
        &self,
        callee: &Expression,
        arguments: &Arguments,
        caller: &Rc<Macro>,
        frame: &Frame,
    ) -> Result<Object> {
        let (callee, mut args) = (self.eval(callee, frame)?, self.args(arguments, frame)?);
        args.add_named(
            "caller".into(),
            Callable::Macro(caller.clone(), self.capture(frame)).into(),
        );
        self.call(&callee, args)
    }

    /// The frame of a macro's body.
    fn bind(&self, tag: &Macro, outer: &Frame, mut args: Args) -> Result<Frame> {
        let frame = outer.child();
        let mut missing = Vec::new();
        for (name, default) in &tag.parameters {
            let given = args.take(name);
            if given.is_none() {
                missing.extend(default.as_ref().map(|default| (name, default)));
            }
            let absent = || {
                Object::undefined(format_args!("the macro '{}' was not given '{name}'", tag.name))
            };
            frame.scope.set(name, given.unwrap_or_else(absent));
        }
        // A default may name another parameter.
        for (name, default) in missing {
            frame.scope.set(name, self.eval(default, &frame)?);
        }
        if tag.takes.caller {
            let absent = || Object::Undefined("'caller' is undefined outside a 'call' tag".into());
            frame.scope.set("caller", args.take_named("caller").unwrap_or_else(absent));
        }
        if tag.takes.varargs {
            frame.scope.set("varargs", Object::tuple(args.rest()));
        }
        if tag.takes.kwargs {
            frame.scope.set("kwargs", args.keywords(Dict::new(Order::Plain)).into());
        }
        if let Err(fault) = args.finish() {
            refuse!("the macro '{}': {}", tag.name, fault.0.message);
        }
        Ok(frame)
    }
}
