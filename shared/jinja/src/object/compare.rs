//! Equality, order and membership, by Python's rules.

use std::cmp::Ordering;
use std::rc::Rc;

use super::Object;
use crate::budget;
use crate::error::{Result, refuse};
use crate::limits::COPIED_BYTES_PER_UNIT;

impl Object {
    pub fn equals(&self, other: &Self) -> Result<bool> {
        self.equals_at(other, 0)
    }

    fn equals_at(&self, other: &Self, depth: usize) -> Result<bool> {
        let depth = budget::visit(depth)?;
        self.check_defined()?;
        other.check_defined()?;
        match (self, other) {
            (Self::Str(a), Self::Str(b)) => Ok(a.len() == b.len() && self.text()? == b),
            (Self::Bytes(_), Self::Bytes(b)) => Ok(self.bytes()? == &**b),
            _ if self.is_same(other) => Ok(true),
            (Self::List(a), Self::List(b)) | (Self::Tuple(a), Self::Tuple(b)) => {
                let (a, b) = (a.borrow(), b.borrow());
                Ok(a.len() == b.len() && first_difference(&a, &b, depth)?.is_none())
            }
            (Self::Dict(a), Self::Dict(b)) if a.len() == b.len() => {
                for (key, value) in a.borrow().iter() {
                    match b.borrow().get(key) {
                        Some(theirs) if value.equals_at(theirs, depth)? => {}
                        _ => return Ok(false),
                    }
                }
                Ok(true)
            }
            _ => Ok(self.numeric_order(other) == Some(Ordering::Equal)),
        }
    }

    /// Python's `is`.
    pub fn is_same(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::None, Self::None) | (Self::Blank, Self::Blank) => true,
            (Self::Bool(a), Self::Bool(b)) => a == b,
            (Self::Int(a), Self::Int(b)) => a == b,
            (Self::Str(a), Self::Str(b)) => a == b,
            (Self::List(a), Self::List(b)) | (Self::Tuple(a), Self::Tuple(b)) => Rc::ptr_eq(a, b),
            (Self::Dict(a), Self::Dict(b)) | (Self::Namespace(a), Self::Namespace(b)) => {
                Rc::ptr_eq(a, b)
            }
            (Self::Callable(a), Self::Callable(b)) => Rc::ptr_eq(a, b),
            _ => false,
        }
    }

    fn numeric_order(&self, other: &Self) -> Option<Ordering> {
        match (self.as_int(), other.as_int()) {
            (Some(a), Some(b)) => Some(a.cmp(&b)),
            _ => self.as_float()?.partial_cmp(&other.as_float()?),
        }
    }

    /// `None` if either is NaN. Unlike types have no order, and that is an error.
    pub fn order(&self, other: &Self) -> Result<Option<Ordering>> {
        self.order_at(other, 0)
    }

    fn order_at(&self, other: &Self, depth: usize) -> Result<Option<Ordering>> {
        let depth = budget::visit(depth)?;
        self.check_defined()?;
        other.check_defined()?;
        match (self, other) {
            (Self::Str(_), Self::Str(_)) | (Self::Bytes(_), Self::Bytes(_)) => {
                Ok(Some(self.bytes()?.cmp(other.bytes()?)))
            }
            // Python does not order a list with a tuple, but a tuple that has crossed the link is a list.
            (Self::List(a) | Self::Tuple(a), Self::List(b) | Self::Tuple(b)) => {
                let (a, b) = (a.borrow(), b.borrow());
                match first_difference(&a, &b, depth)? {
                    Some(index) => a[index].order_at(&b[index], depth),
                    None => Ok(Some(a.len().cmp(&b.len()))),
                }
            }
            _ if self.as_float().and(other.as_float()).is_some() => Ok(self.numeric_order(other)),
            _ => refuse!("cannot compare {} with {}", self.kind(), other.kind()),
        }
    }

    pub fn is_less(&self, other: &Self) -> Result<bool> {
        Ok(self.order(other)? == Some(Ordering::Less))
    }

    /// `item in self`.
    pub fn contains(&self, item: &Self) -> Result<bool> {
        match self {
            Self::Blank => Ok(false),
            Self::Str(_) => Ok(self.skimmed()?.contains(&**item.text()?)),
            Self::Dict(dict) => Ok(dict.get(item)?.is_some()),
            Self::List(list) | Self::Tuple(list) if let Some(has) = list.has_indexed(item) => {
                Ok(has)
            }
            _ => Ok(self.position(item)?.is_some()),
        }
    }

    /// Where `item` first is in a list or a tuple.
    pub fn position(&self, item: &Self) -> Result<Option<usize>> {
        let (Self::List(list) | Self::Tuple(list)) = self else {
            return Err(self.mismatch("a string, a list or a dict to look in"));
        };
        budget::charge_text(list.borrow().len());
        for (index, candidate) in list.borrow().iter().enumerate() {
            // Short strings and numbers are told apart in a fraction of a step.
            let is_equal = match (candidate, item) {
                (Self::Str(a), Self::Str(b)) if a.len() < COPIED_BYTES_PER_UNIT => a == b,
                (Self::Int(a), Self::Int(b)) => a == b,
                _ => candidate.equals(item)?,
            };
            if is_equal {
                return Ok(Some(index));
            }
        }
        Ok(None)
    }
}

fn first_difference(a: &[Object], b: &[Object], depth: usize) -> Result<Option<usize>> {
    for (index, (a, b)) in a.iter().zip(b).enumerate() {
        if !a.equals_at(b, depth)? {
            return Ok(Some(index));
        }
    }
    Ok(None)
}

/// A stable sort, also in reverse.
pub fn sorted_by_key(
    items: Vec<Object>,
    reverse: bool,
    key: &mut dyn FnMut(&Object) -> Result<Object>,
) -> Result<Vec<Object>> {
    let mut keyed = Vec::new();
    for item in items {
        keyed.push((key(&item)?, item));
    }
    Ok(merge_sort(keyed, reverse)?.into_iter().map(|(_, item)| item).collect())
}

/// The library's sorts cannot stop at an error, and may panic when an order is not total.
fn merge_sort(mut items: Vec<(Object, Object)>, reverse: bool) -> Result<Vec<(Object, Object)>> {
    if items.len() < 2 {
        return Ok(items);
    }
    let mut merged = Vec::with_capacity(items.len());
    let mut right = merge_sort(items.split_off(items.len() / 2), reverse)?.into_iter();
    let mut left = merge_sort(items, reverse)?.into_iter();
    while let ([(a, _), ..], [(b, _), ..]) = (left.as_slice(), right.as_slice()) {
        let right_first = if reverse { a.is_less(b)? } else { b.is_less(a)? };
        merged.extend(if right_first { right.next() } else { left.next() });
    }
    merged.extend(left.chain(right));
    Ok(merged)
}
