//! `a.b`, `a[b]` and `a[b:c]`. Each of the first two falls back on the other, so a dict's methods
//! hide its keys after a dot, and its keys hide its methods in brackets.

use super::Object;
use crate::error::{Result, refuse};
use crate::{builtins, untrusted};

impl Object {
    pub fn attribute(&self, name: &str) -> Result<Self> {
        self.check_present()?;
        self.settle(name)?;
        let entry = || if let Self::Dict(dict) = self { dict.named(name) } else { None };
        let found = self.member(name).or_else(entry);
        Ok(found.unwrap_or_else(|| self.lacks(&format!("'{name}'"))))
    }

    pub fn item(&self, key: &Self) -> Result<Self> {
        self.check_present()?;
        if let Self::Dict(_) = self {
            key.check_defined()?;
        }
        if let Self::Str(name) = key {
            self.settle(name)?;
        }
        let found = match (self, key.as_int()) {
            (Self::Dict(_), _) if matches!(key, Self::List(_) | Self::Dict(_)) => None,
            (Self::Dict(dict), _) => dict.get(key)?,
            (Self::List(list) | Self::Tuple(list), Some(index)) => {
                let items = list.borrow();
                from_either_end(index, items.len()).map(|index| items[index].clone())
            }
            (Self::Str(text), Some(index)) => from_either_end(index, self.length()?)
                .and_then(|index| text.split_inclusive(|_| true).nth(index))
                .map(Self::from)
                .inspect(|letter| untrusted::follow_parts(text, std::slice::from_ref(letter))),
            (Self::Bytes(bytes), Some(index)) => {
                from_either_end(index, bytes.len()).map(|index| Self::Int(bytes[index].into()))
            }
            _ => None,
        };
        let member = || if let Self::Str(name) = key { self.member(name) } else { None };
        match found.or_else(member) {
            Some(found) => Ok(found),
            None if matches!(key, Self::Undefined(_)) => Ok(key.clone()),
            None => Ok(self.lacks(&key.repr()?)),
        }
    }

    /// Joins a namespace's string before it is read.
    pub fn settle(&self, name: &str) -> Result<()> {
        if let Self::Namespace(dict) = self
            && let Some(parts @ Self::Parts(_)) = dict.named(name)
        {
            dict.put(name.into(), parts.joined()?);
        }
        Ok(())
    }

    /// An attribute in Python's own sense: a method, or a field of something that is not a dict.
    pub fn member(&self, name: &str) -> Option<Self> {
        let field = match self {
            Self::Namespace(dict) => dict.named(name),
            Self::Module(module) => module.exports.named(name),
            Self::Loop(state) => state.field(name),
            Self::Cycler(state) if name == "current" => state.current(),
            Self::Tuple(pair) if pair.is_group.get() => {
                let half = ["grouper", "list"].iter().position(|half| *half == name);
                half.and_then(|half| pair.borrow().get(half).cloned())
            }
            _ => None,
        };
        field.or_else(|| builtins::method(self, name))
    }

    fn check_present(&self) -> Result<()> {
        if self.is_defined() { Ok(()) } else { Err(self.mismatch("a value to look into")) }
    }

    fn lacks(&self, key: &str) -> Self {
        Self::undefined(format_args!("{} has no entry or attribute {key}", self.kind()))
    }

    pub fn slice(&self, bounds: [Option<i64>; 3]) -> Result<Self> {
        let part = self.cut(bounds)?;
        untrusted::follow(&[self], &part, &|it| it[0].cut(bounds)).map(|()| part)
    }

    fn cut(&self, [start, stop, step]: [Option<i64>; 3]) -> Result<Self> {
        let step = step.unwrap_or(1);
        if step == 0 {
            refuse!("a slice's step cannot be 0");
        }
        let indexes = |length| slice_indexes(length, start, stop, step);
        match self {
            Self::Str(_) => {
                let chars: Vec<char> = self.text()?.chars().collect();
                Ok(indexes(chars.len()).map(|index| chars[index]).collect::<String>().into())
            }
            Self::Bytes(bytes) => {
                Ok(indexes(bytes.len()).map(|index| bytes[index]).collect::<Vec<_>>()[..].into())
            }
            Self::List(list) | Self::Tuple(list) => {
                let items = list.borrow();
                Ok(self
                    .with_items(indexes(items.len()).map(|index| items[index].clone()).collect()))
            }
            _ => Err(self.mismatch("a string or a list to slice")),
        }
    }
}

/// An index that may count from the end, if it is in range.
pub fn from_either_end(index: i64, length: usize) -> Option<usize> {
    let index = if index < 0 { index + length as i64 } else { index };
    usize::try_from(index).ok().filter(|index| *index < length)
}

fn slice_indexes(
    length: usize,
    start: Option<i64>,
    stop: Option<i64>,
    step: i64,
) -> impl Iterator<Item = usize> {
    let length = length as i64;
    let (low, high) = if step > 0 { (0, length) } else { (-1, length - 1) };
    let place = |bound: i64| (if bound < 0 { bound + length } else { bound }).clamp(low, high);
    let (first, last) = if step > 0 { (low, high) } else { (high, low) };
    let stop = stop.map_or(last, place);
    std::iter::successors(Some(start.map_or(first, place)), move |index| index.checked_add(step))
        .take_while(move |index| if step > 0 { *index < stop } else { *index > stop })
        .map(|index| index as usize)
}
