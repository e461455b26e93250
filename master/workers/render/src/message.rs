//! What a pool and its worker say to each other: packed values, each after its length.
//!
//! The pool sends the worker's setup, and then `[task, arguments]` for each task. The worker
//! answers each task with `[true, result]` or `[false, reason]`. Before that it may send
//! `[null, question]` any number of times, and waits for a reply to each. A question that is
//! bytes is a part of the result. Both are always the same build.

use std::io;

use pinch_value::Value;
use pinch_value::pack::pack;

pub(crate) type Header = [u8; 4];

pub(crate) fn encode(value: &Value) -> io::Result<Vec<u8>> {
    let packed = pack(value)?;
    let length = u32::try_from(packed.len()).map_err(io::Error::other)?;
    Ok([&length.to_le_bytes(), packed.as_slice()].concat())
}

pub(crate) fn length(header: Header) -> usize {
    u32::from_le_bytes(header) as usize
}

pub(crate) fn pair(message: Value) -> Option<[Value; 2]> {
    let Value::List(items) = message else { return None };
    items.try_into().ok()
}
