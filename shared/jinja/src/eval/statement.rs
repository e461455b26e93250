//! Running tags.

use std::rc::Rc;

use super::{Callable, Frame, Module, Render};
use crate::budget::Level;
use crate::error::{Result, refuse};
use crate::object::{Dict, Object, Order};
use crate::output::{Origin, Output};
use crate::syntax::tree::{Applied, Body, Expression, Statement, Tag, Target};

/// How a body ended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Flow {
    Done,
    Break,
    Continue,
}

impl Render<'_> {
    pub(super) fn body(&self, body: &Body, frame: &Frame, out: &mut Output) -> Result<Flow> {
        for statement in body {
            let flow = Level::enter()
                .and_then(|_level| self.statement(statement, frame, out))
                .map_err(|fault| fault.at(&frame.file, statement.line))?;
            if flow != Flow::Done {
                return Ok(flow);
            }
        }
        Ok(Flow::Done)
    }

    fn statement(&self, statement: &Statement, frame: &Frame, out: &mut Output) -> Result<Flow> {
        let line = statement.line;
        let mut flow = Flow::Done;
        match &statement.kind {
            Tag::Text(text) => out.write(text, &frame.file, line, Origin::Template)?,
            Tag::Print(value) => self.trace.print(&self.eval(value, frame)?, line, frame, out)?,
            Tag::Do(value) => drop(self.eval(value, frame)?),
            Tag::Set(target, value) if self.grow(target, value, frame)? => {}
            Tag::Set(target, value) => assign(target, self.eval(value, frame)?, frame)?,
            Tag::Break => flow = Flow::Break,
            Tag::Continue => flow = Flow::Continue,
            Tag::If { branches, otherwise } => {
                flow = self.body(self.branch(branches, frame)?.unwrap_or(otherwise), frame, out)?;
            }
            Tag::For(tag) => {
                flow = self.run_loop(tag, &self.eval(&tag.items, frame)?, 0, frame, out)?
            }
            Tag::With { bindings, body } => {
                flow = self.body(body, &self.with(bindings, frame)?, out)?
            }
            Tag::Group(body) => flow = self.body(body, frame, out)?,
            Tag::Capture { target, filters, body } => {
                assign(target, self.filtered(body, filters, frame, &mut flow)?, frame)?;
            }
            Tag::Filter { filters, body } => {
                self.trace.print(
                    &self.filtered(body, filters, frame, &mut flow)?,
                    line,
                    frame,
                    out,
                )?;
            }
            Tag::Macro(tag) => {
                frame
                    .scope
                    .set(&tag.name, Callable::Macro(tag.clone(), self.capture(frame)).into());
            }
            Tag::Call { callee, arguments, caller } => {
                self.trace.print(
                    &self.call_with_body(callee, arguments, caller, frame)?,
                    line,
                    frame,
                    out,
                )?;
            }
            Tag::Import { path, with_context, binding } => {
                self.import(path, *with_context, binding, frame)?;
            }
            Tag::Include { paths, with_context, ignore_missing } => {
                self.include(paths, *with_context, *ignore_missing, frame, out)?;
            }
            Tag::Extends(path) => self.extend(path, frame, out)?,
            Tag::Block(block) => self.place_block(block, frame, out)?,
        }
        Ok(flow)
    }

    fn branch<'b>(
        &self,
        branches: &'b [(Expression, Body)],
        frame: &Frame,
    ) -> Result<Option<&'b Body>> {
        for (condition, body) in branches {
            if self.holds(condition, frame)? {
                return Ok(Some(body));
            }
        }
        Ok(None)
    }

    fn with(&self, bindings: &[(Target, Expression)], frame: &Frame) -> Result<Frame> {
        let inner = frame.child();
        for (target, value) in bindings {
            assign(target, self.eval(value, frame)?, &inner)?;
        }
        Ok(inner)
    }

    /// A body's output, passed through filters.
    fn filtered(
        &self,
        body: &Body,
        filters: &[Applied],
        frame: &Frame,
        flow: &mut Flow,
    ) -> Result<Object> {
        let mut output = Output::default();
        *flow = self.body(body, &frame.child(), &mut output)?;
        let mut value = match filters.first() {
            // A loader is given the output with its places, to say where a mistake was written.
            Some(first) if first.name.starts_with("load_") => {
                let (path, exports) = (frame.file.clone(), Dict::new(Order::Plain));
                Object::Module(Rc::new(Module { path, exports, output }))
            }
            _ => self.trace.body(output),
        };
        for filter in filters {
            value = self.filter(&value, filter, frame)?;
        }
        Ok(value)
    }
}

pub fn assign(target: &Target, value: Object, frame: &Frame) -> Result<()> {
    match target {
        Target::Name(name) => frame.scope.set(name, value),
        Target::Attribute(name, attribute) => match frame.scope.get(name) {
            Some(Object::Namespace(dict)) => dict.put((**attribute).into(), value),
            _ => refuse!("'{name}' is not a namespace(); to change a dict, call its update()"),
        },
        Target::Unpack(targets) => {
            let items = value.items()?;
            if items.len() != targets.len() {
                refuse!("cannot unpack {} values into {} names", items.len(), targets.len());
            }
            for (target, item) in targets.iter().zip(items) {
                assign(target, item, frame)?;
            }
        }
    }
    Ok(())
}
