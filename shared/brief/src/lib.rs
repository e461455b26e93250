//! Tells a peer only what differs from a value that it has.
//!
//! In both forms the sender knows no more of the old value than checksums of its parts. So a device
//! keeps no old result, and a master no old pillar. Checksums can collide, and what is put together
//! is therefore always checked by SHA-256.
//!
//! [`run`] is for the return of a state run, and [`patch`] for any value, such as a pillar.

pub mod limits;
pub mod patch;
pub mod run;

use std::io;

use pinch_value::pack::Append;
use pinch_value::{Map, Token, Value};

fn invalid(what: &'static str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, what)
}

/// Adds a token as a plain block has it.
fn push(token: Token<'_>, bytes: &mut Vec<u8>) {
    let _ = postcard::serialize_with_flavor(&token, Append(bytes));
}

/// Takes the next token from the front of `bytes`.
fn take<'a>(bytes: &mut &'a [u8]) -> io::Result<Token<'a>> {
    let token;
    (token, *bytes) =
        postcard::take_from_bytes(bytes).map_err(|_| invalid("a token is damaged"))?;
    Ok(token)
}

/// The checksums of a value's parts, in their order.
#[derive(Default)]
struct Marks {
    all: Vec<u32>,
    /// The first place of each. It is a `Map` since another type of map would add code to the
    /// agent.
    places: Map,
}

impl Marks {
    /// From four little-endian bytes each.
    fn read(bytes: &[u8]) -> Self {
        let mut marks = Self::default();
        bytes.as_chunks().0.iter().for_each(|mark| marks.add(u32::from_le_bytes(*mark)));
        marks
    }

    fn add(&mut self, mark: u32) {
        let first = self.places.slot(mark);
        if first.is_null() {
            *first = self.all.len().into();
        }
        self.all.push(mark);
    }

    /// A place that has this mark: the `likely` one if that does.
    fn find(&self, mark: u32, likely: usize) -> Option<usize> {
        if self.all.get(likely) == Some(&mark) {
            return Some(likely);
        }
        self.places.get_key(&Value::from(mark))?.as_int().map(|place| place as usize)
    }
}
