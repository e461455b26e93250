//! Python's arithmetic operators, on 64-bit integers that refuse to overflow.

use std::rc::Rc;

use super::{List, Object, format};
use crate::error::{Result, fault, refuse};
use crate::{budget, untrusted};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    FloorDivide,
    Modulo,
    Power,
}

impl Operator {
    fn symbol(self) -> &'static str {
        ["+", "-", "*", "/", "//", "%", "**"][self as usize]
    }

    pub fn apply(self, left: &Object, right: &Object) -> Result<Object> {
        let result = self.compute(left, right)?;
        untrusted::follow(&[left, right], &result, &|it| self.compute(&it[0], &it[1]))?;
        Ok(result)
    }

    /// `total + more`, in place if `total` is a list that nothing else holds.
    pub fn add_to(total: Object, more: &Object) -> Result<Object> {
        match (&total, more) {
            (Object::List(list), Object::List(_)) if Rc::strong_count(list) == 1 => {
                more.items()?.into_iter().for_each(|item| list.push(item));
                Ok(total)
            }
            _ => Self::Add.apply(&total, more),
        }
    }

    fn compute(self, left: &Object, right: &Object) -> Result<Object> {
        use Object::{Bytes, List, Str, Tuple};
        left.check_defined()?;
        right.check_defined()?;
        if let (Some(a), Some(b)) = (left.as_float(), right.as_float()) {
            let divides = matches!(self, Self::Divide | Self::FloorDivide | Self::Modulo);
            if divides && b == 0.0 || self == Self::Power && a == 0.0 && b < 0.0 {
                refuse!("division by zero");
            }
            return match (left.as_int(), right.as_int()) {
                (Some(a), Some(b)) if self != Self::Divide && (self != Self::Power || b >= 0) => {
                    let result = self.on_integers(a, b).map(Object::Int);
                    result
                        .ok_or_else(|| fault!("{a} {} {b} does not fit in 64 bits", self.symbol()))
                }
                _ => Ok(Object::Float(self.on_floats(a, b))),
            };
        }
        match (self, left, right) {
            (Self::Modulo, Str(_), _) => Ok(format::percent(left.text()?, right)?.into()),
            (Self::Add, Str(a), Str(b)) => {
                budget::allow_text(a.len() + b.len())?;
                Ok([&**a, b].concat().into())
            }
            (Self::Add, Bytes(a), Bytes(b)) => {
                budget::allow_text(a.len() + b.len())?;
                Ok([&**a, b].concat().as_slice().into())
            }
            (Self::Add, List(_), List(_)) | (Self::Add, Tuple(_), Tuple(_)) => {
                let mut items = left.items()?;
                items.append(&mut right.items()?);
                Ok(left.with_items(items))
            }
            (Self::Multiply, Str(_) | List(_) | Tuple(_), _) => repeat(left, right.int()?),
            (Self::Multiply, _, Str(_) | List(_) | Tuple(_)) => repeat(right, left.int()?),
            _ => refuse!("cannot apply {} to {} and {}", self.symbol(), left.kind(), right.kind()),
        }
    }

    fn on_integers(self, a: i64, b: i64) -> Option<i64> {
        // Python rounds a quotient down, where Rust rounds it toward zero.
        let rounded_up = || Some(a.checked_rem(b)? != 0 && (a < 0) != (b < 0));
        match self {
            Self::Add => a.checked_add(b),
            Self::Subtract => a.checked_sub(b),
            Self::Multiply => a.checked_mul(b),
            Self::Divide | Self::FloorDivide => Some(a.checked_div(b)? - i64::from(rounded_up()?)),
            Self::Modulo => Some(a.checked_rem(b)? + if rounded_up()? { b } else { 0 }),
            Self::Power => a.checked_pow(b.try_into().ok()?),
        }
    }

    fn on_floats(self, a: f64, b: f64) -> f64 {
        let modulo = || {
            let rest = a % b;
            (if rest != 0.0 && (a < 0.0) != (b < 0.0) { rest + b } else { rest }).copysign(b)
        };
        match self {
            Self::Add => a + b,
            Self::Subtract => a - b,
            Self::Multiply => a * b,
            Self::Divide => a / b,
            Self::FloorDivide => ((a - modulo()) / b).round().copysign(a / b),
            Self::Modulo => modulo(),
            Self::Power => a.powf(b),
        }
    }
}

fn repeat(sequence: &Object, count: i64) -> Result<Object> {
    let count = usize::try_from(count.max(0)).unwrap_or(usize::MAX);
    if let Object::Str(text) = sequence {
        budget::allow_text(text.len().saturating_mul(count))?;
        return Ok(text.repeat(if text.is_empty() { 0 } else { count }).into());
    }
    let items = sequence.items()?;
    let total = items.len().saturating_mul(count);
    budget::spend(total)?;
    Ok(sequence.with_items(items.iter().cycle().take(total).cloned().collect()))
}

impl Object {
    /// A tuple if this is one, else a list.
    pub fn with_items(&self, items: Vec<Self>) -> Self {
        let items = List::new(items);
        if let Self::Tuple(_) = self { Self::Tuple(items) } else { Self::List(items) }
    }

    /// `-self`, or `+self`.
    pub fn signed(&self, negative: bool) -> Result<Self> {
        self.float()?;
        Operator::Multiply.apply(self, &Self::Int(if negative { -1 } else { 1 }))
    }
}
