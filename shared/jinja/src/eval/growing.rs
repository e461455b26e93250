//! `{% set ns.x = ns.x ~ more %}`, which is how a loop builds a text or a list.
//!
//! Copying all that came before in each round would cost the square of the result's length.

use std::rc::Rc;

use super::{Frame, Render};
use crate::budget;
use crate::error::Result;
use crate::object::{List, Object, Operator};
use crate::syntax::tree::{Expression, Form, Target};

/// What an expression adds to its first operand, and whether by `~`.
fn additions(mut value: &Expression) -> (&Expression, Vec<&Expression>, bool) {
    if let Form::Concat(parts) = &*value.kind {
        return (&parts[0], parts[1..].iter().collect(), true);
    }
    let mut more = Vec::new();
    while let Form::Arithmetic(left, Operator::Add, right) = &*value.kind {
        more.push(right);
        value = left;
    }
    more.reverse();
    (value, more, false)
}

impl Render<'_> {
    /// Does the assignment if it only adds to the end of what the target holds.
    pub(super) fn grow(&self, target: &Target, value: &Expression, frame: &Frame) -> Result<bool> {
        let Target::Attribute(name, field) = target else { return Ok(false) };
        let (first, more, is_concat) = additions(value);
        let is_target = matches!(&*first.kind, Form::Attribute(owner, read)
            if read == field && matches!(&*owner.kind, Form::Name(owner) if owner == name));
        let Some(Object::Namespace(space)) = frame.scope.get(name).filter(|_| is_target) else {
            return Ok(false);
        };
        let mut grown = match space.named(field) {
            Some(text @ (Object::Str(_) | Object::Parts(_))) => text,
            Some(list @ Object::List(_)) if !is_concat => list,
            _ => return Ok(false),
        };
        let more = more.iter().map(|it| self.eval(it, frame)).collect::<Result<Vec<_>>>()?;
        // What nothing else holds can be changed in place without anybody seeing it.
        space.put((**field).into(), Object::None);
        for operand in more {
            grown = match (grown, operand) {
                (Object::Parts(parts), more) if is_concat || matches!(more, Object::Str(_)) => {
                    let is_shared = Rc::strong_count(&parts) > 1;
                    let parts = if is_shared { List::new(parts.to_vec()) } else { parts };
                    parts.push(as_text(more)?);
                    Object::Parts(parts)
                }
                (text @ Object::Str(_), more) if is_concat || matches!(more, Object::Str(_)) => {
                    Object::Parts(List::new(vec![text, as_text(more)?]))
                }
                (parts @ Object::Parts(_), more) => Operator::Add.apply(&parts.joined()?, &more)?,
                (other, more) => Operator::add_to(other, &more)?,
            };
        }
        space.put((**field).into(), grown);
        budget::spend(0).map(|()| true)
    }
}

fn as_text(value: Object) -> Result<Object> {
    if let Object::Str(_) = value {
        value.text().map(drop).map(|()| value)
    } else {
        Object::concat(&[value])
    }
}
