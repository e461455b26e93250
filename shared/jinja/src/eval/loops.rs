//! `{% for %}` and its `loop` variable.

use std::cell::Cell;
use std::rc::Rc;

use super::statement::{Flow, assign};
use super::{Frame, Render};
use crate::error::{Result, refuse};
use crate::object::{List, Object};
use crate::syntax::tree::For;
use crate::{Output, budget};

/// A position in some items: a loop's, or a `cycler()`'s.
pub struct Loop {
    pub items: Rc<List>,
    pub index: Cell<usize>,
    /// What `loop.changed()` was last called with, as its one item.
    pub seen: Rc<List>,
    depth: usize,
    /// For a recursive loop, what `loop(items)` runs.
    again: Option<(Rc<For>, Frame)>,
}

impl Loop {
    pub fn over(items: Vec<Object>) -> Self {
        let (items, seen) = (List::new(items), List::new(Vec::new()));
        Self { items, index: Cell::new(0), seen, depth: 0, again: None }
    }

    pub fn current(&self) -> Option<Object> {
        self.items.borrow().get(self.index.get()).cloned()
    }

    pub fn field(&self, name: &str) -> Option<Object> {
        let (items, index) = (self.items.borrow(), self.index.get());
        Some(match name {
            "index" => (index + 1).into(),
            "index0" => index.into(),
            "revindex" => (items.len() - index).into(),
            "revindex0" => (items.len() - index - 1).into(),
            "first" => (index == 0).into(),
            "last" => (index + 1 == items.len()).into(),
            "length" => items.len().into(),
            "depth" => (self.depth + 1).into(),
            "depth0" => self.depth.into(),
            "previtem" => items.get(index.checked_sub(1)?)?.clone(),
            "nextitem" => items.get(index + 1)?.clone(),
            _ => return None,
        })
    }
}

impl Render<'_> {
    pub(super) fn run_loop(
        &self,
        tag: &Rc<For>,
        source: &Object,
        depth: usize,
        frame: &Frame,
        out: &mut Output,
    ) -> Result<Flow> {
        let items = self.loop_items(tag, source, frame)?;
        if items.is_empty() {
            return self.body(&tag.otherwise, &frame.child(), out);
        }
        let again = tag.recursive.then(|| (tag.clone(), self.capture(frame)));
        let state = Rc::new(Loop { depth, again, ..Loop::over(items.clone()) });
        for (index, item) in items.into_iter().enumerate() {
            budget::spend(1)?;
            state.index.set(index);
            let inner = frame.child();
            inner.scope.set("loop", Object::Loop(state.clone()));
            assign(&tag.target, item, &inner)?;
            if self.body(&tag.body, &inner, out)? == Flow::Break {
                break;
            }
        }
        Ok(Flow::Done)
    }

    fn loop_items(&self, tag: &For, source: &Object, frame: &Frame) -> Result<Vec<Object>> {
        let Some(condition) = &tag.condition else { return source.items() };
        let inner = frame.child();
        source.select(&mut |item| {
            assign(&tag.target, item.clone(), &inner)?;
            self.holds(condition, &inner)
        })
    }

    /// `loop(items)`.
    pub(super) fn recurse(&self, state: &Loop, items: &Object) -> Result<Object> {
        let Some((tag, frame)) = &state.again else {
            refuse!("only a loop that is marked 'recursive' can be called");
        };
        let mut output = Output::default();
        self.run_loop(tag, items, state.depth + 1, frame, &mut output)?;
        Ok(Object::Str(output.to_text()))
    }
}
