//! What goes into a statement, and what comes out of one.

use pinch_proto::{AgentId, Jid};

use crate::store::{Error, Result};

/// One parameter or column. A null has a type too, since PostgreSQL asks for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cell<'a> {
    Int(Option<i64>),
    Flag(Option<bool>),
    Text(Option<&'a str>),
    Bytes(Option<&'a [u8]>),
}

impl Cell<'_> {
    pub fn is_null(self) -> bool {
        matches!(self, Self::Int(None) | Self::Flag(None) | Self::Text(None) | Self::Bytes(None))
    }
}

/// An array of [`Cell`]s, from anything that is a [`Param`].
macro_rules! params {
    ($($param:expr),* $(,)?) => { [$($crate::store::sql::Param::cell($param)),*] };
}
pub(crate) use params;

pub trait Param<'a> {
    const NULL: Cell<'a>;

    fn cell(self) -> Cell<'a>;
}

macro_rules! param {
    ($($type:ty => $kind:ident, |$it:ident| $value:expr;)*) => {$(
        impl<'a> Param<'a> for $type {
            const NULL: Cell<'a> = Cell::$kind(None);

            fn cell(self) -> Cell<'a> {
                let $it = self;
                Cell::$kind(Some($value))
            }
        }
    )*};
}

param! {
    i64 => Int, |it| it;
    &i64 => Int, |it| *it;
    i32 => Int, |it| it.into();
    u32 => Int, |it| it.into();
    // The upper half is stored as negative numbers.
    u64 => Int, |it| it as i64;
    Jid => Int, |it| it.0 as i64;
    bool => Flag, |it| it;
    &'a str => Text, |it| it;
    &'a String => Text, |it| it;
    &'a AgentId => Text, |it| it.as_str();
    &'a [u8] => Bytes, |it| it;
    &'a [u8; 32] => Bytes, |it| it;
    &'a Vec<u8> => Bytes, |it| it;
}

impl<'a, T: Param<'a>> Param<'a> for Option<T> {
    const NULL: Cell<'a> = T::NULL;

    fn cell(self) -> Cell<'a> {
        self.map_or(T::NULL, T::cell)
    }
}

pub trait Cells {
    /// SQLite gives a flag as a number, text that is not UTF-8 as bytes, and any null as a number's.
    fn cell(&self, column: usize) -> Cell<'_>;
}

pub type Row<'a> = dyn Cells + 'a;

impl Row<'_> {
    pub fn get<T: Column>(&self, column: usize) -> Result<T> {
        T::from_cell(self.cell(column)).ok_or_else(|| unfit(column))
    }

    /// Text or bytes as they are stored, which may be damaged. Null is empty.
    pub fn bytes(&self, column: usize) -> &[u8] {
        match self.cell(column) {
            Cell::Text(Some(text)) => text.as_bytes(),
            Cell::Bytes(Some(bytes)) => bytes,
            _ => &[],
        }
    }

    /// Text as one of our types.
    pub fn parsed<T>(&self, column: usize, parse: fn(&str) -> Option<T>) -> Result<T> {
        match self.cell(column) {
            Cell::Text(Some(text)) => parse(text).ok_or_else(|| unfit(column)),
            _ => Err(unfit(column)),
        }
    }

    /// Whether the [`checksum`] in this column fits these parts. A row without one is taken as it is.
    pub fn is_sound(&self, column: usize, parts: &[&[u8]]) -> Result<bool> {
        Ok(self.get::<Option<i64>>(column)?.is_none_or(|sum| sum == i64::from(checksum(parts))))
    }
}

fn unfit(column: usize) -> Error {
    Error::Damaged(format!("column {column} of a row has a value that it cannot have"))
}

pub fn checksum(parts: &[&[u8]]) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    parts.iter().for_each(|part| hasher.update(part));
    hasher.finalize()
}

pub trait Column: Sized {
    fn from_cell(cell: Cell<'_>) -> Option<Self>;
}

macro_rules! column {
    ($($type:ty: $($pattern:pat => $value:expr),*;)*) => {$(
        impl Column for $type {
            fn from_cell(cell: Cell<'_>) -> Option<Self> {
                match cell {
                    $($pattern => $value,)*
                    _ => None,
                }
            }
        }
    )*};
}

column! {
    i64: Cell::Int(it) => it;
    i32: Cell::Int(it) => it?.try_into().ok();
    u32: Cell::Int(it) => it?.try_into().ok();
    u64: Cell::Int(it) => Some(it? as u64);
    Jid: Cell::Int(it) => Some(Jid(it? as u64));
    bool: Cell::Flag(it) => it, Cell::Int(it) => Some(it? != 0);
    String: Cell::Text(it) => Some(it?.into());
    AgentId: Cell::Text(it) => it?.parse().ok();
    Vec<u8>: Cell::Bytes(it) => Some(it?.into());
    [u8; 32]: Cell::Bytes(it) => it?.try_into().ok();
}

impl<T: Column> Column for Option<T> {
    fn from_cell(cell: Cell<'_>) -> Option<Self> {
        if cell.is_null() { Some(None) } else { T::from_cell(cell).map(Some) }
    }
}
