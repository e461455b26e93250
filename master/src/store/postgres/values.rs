//! Parameters and columns in PostgreSQL's binary form.
//!
//! Its text cannot hold a NUL, which a device's may. So U+0000 is stored as U+0001 and `0`, and
//! U+0001 as U+0001 and `1`. That keeps the order of texts, and leaves all others as they are.

use std::borrow::Cow;

use bytes::BytesMut;
use tokio_postgres::Row;
use tokio_postgres::types::{FromSql, IsNull, ToSql, Type, to_sql_checked};

use crate::store::sql::{Cell, Cells, Sets};
use crate::store::{Error, Result};

type Converted<T> = std::result::Result<T, Box<dyn std::error::Error + Sync + Send>>;

fn escape(text: &str) -> Cow<'_, str> {
    match text.bytes().any(|byte| byte <= 1) {
        true => text.replace('\x01', "\x011").replace('\0', "\x010").into(),
        false => text.into(),
    }
}

fn unescape(text: &str) -> Cow<'_, str> {
    match text.contains('\x01') {
        true => text.replace("\x010", "\0").replace("\x011", "\x01").into(),
        false => text.into(),
    }
}

/// A cell's type, and that of an array of them.
fn types(cell: Cell<'_>) -> (Type, Type) {
    match cell {
        Cell::Int(_) => (Type::INT8, Type::INT8_ARRAY),
        Cell::Flag(_) => (Type::BOOL, Type::BOOL_ARRAY),
        Cell::Text(_) => (Type::TEXT, Type::TEXT_ARRAY),
        Cell::Bytes(_) => (Type::BYTEA, Type::BYTEA_ARRAY),
    }
}

/// Says whether there was anything to append, which for a null there is not.
fn append(cell: Cell<'_>, out: &mut Vec<u8>) -> bool {
    match cell {
        Cell::Int(Some(number)) => out.extend_from_slice(&number.to_be_bytes()),
        Cell::Flag(Some(flag)) => out.push(flag.into()),
        Cell::Text(Some(text)) => out.extend_from_slice(escape(text).as_bytes()),
        Cell::Bytes(Some(bytes)) => out.extend_from_slice(bytes),
        _ => return false,
    }
    true
}

/// A parameter that borrows nothing, so that its statement can wait for company.
pub(super) struct Encoded(Type, Option<Vec<u8>>);

impl Encoded {
    pub fn all(params: &[Cell<'_>]) -> Vec<Self> {
        let one = |cell: &Cell<'_>| {
            let mut bytes = Vec::new();
            Self(types(*cell).0, append(*cell, &mut bytes).then_some(bytes))
        };
        params.iter().map(one).collect()
    }

    /// An array for each place in the sets.
    pub fn arrays(sets: &Sets<'_>) -> Vec<Self> {
        let array = |(place, first): (usize, &Cell<'_>)| {
            let (element, array) = types(*first);
            // Dimensions, whether there may be nulls, their type, how many, and the first index.
            let head = [1, 1, element.oid(), sets.len() as u32, 1];
            let mut bytes = head.map(u32::to_be_bytes).concat();
            for set in sets.clone() {
                bytes.extend_from_slice(&(-1_i32).to_be_bytes());
                let start = bytes.len();
                if append(set[place], &mut bytes) {
                    let length = (bytes.len() - start) as u32;
                    bytes[start - 4..start].copy_from_slice(&length.to_be_bytes());
                }
            }
            Self(array, Some(bytes))
        };
        sets.clone().next().unwrap_or_default().iter().enumerate().map(array).collect()
    }

    pub fn kind(&self) -> Type {
        self.0.clone()
    }

    pub fn len(&self) -> usize {
        self.1.as_ref().map_or(0, Vec::len)
    }
}

/// The library may log its parameters, and those may be secret.
impl std::fmt::Debug for Encoded {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "{} bytes of {}", self.len(), self.0)
    }
}

impl ToSql for Encoded {
    fn to_sql(&self, _: &Type, out: &mut BytesMut) -> Converted<IsNull> {
        let Some(bytes) = &self.1 else { return Ok(IsNull::Yes) };
        out.extend_from_slice(bytes);
        Ok(IsNull::No)
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}

enum Column<'a> {
    Plain(Cell<'a>),
    Text(Cow<'a, str>),
}

impl<'a> FromSql<'a> for Column<'a> {
    fn from_sql(kind: &Type, raw: &'a [u8]) -> Converted<Self> {
        Ok(Self::Plain(match *kind {
            Type::INT8 => Cell::Int(Some(i64::from_sql(kind, raw)?)),
            Type::INT4 => Cell::Int(Some(i32::from_sql(kind, raw)?.into())),
            Type::BOOL => Cell::Flag(Some(bool::from_sql(kind, raw)?)),
            Type::BYTEA => Cell::Bytes(Some(raw)),
            Type::TEXT | Type::NAME | Type::VARCHAR => {
                return Ok(Self::Text(unescape(str::from_utf8(raw)?)));
            }
            _ => return Err(format!("the store has no use for a {kind}").into()),
        }))
    }

    fn from_sql_null(kind: &Type) -> Converted<Self> {
        Ok(Self::Plain(match *kind {
            Type::BOOL => Cell::Flag(None),
            Type::BYTEA => Cell::Bytes(None),
            Type::TEXT => Cell::Text(None),
            _ => Cell::Int(None),
        }))
    }

    fn accepts(_: &Type) -> bool {
        true
    }
}

pub(super) struct Decoded<'a>(Vec<Column<'a>>);

impl<'a> Decoded<'a> {
    pub fn new(row: &'a Row) -> Result<Self> {
        let columns = (0..row.len()).map(|index| row.try_get(index));
        let columns = columns.collect::<std::result::Result<_, _>>();
        columns.map(Self).map_err(|error| Error::Damaged(error.to_string()))
    }
}

impl Cells for Decoded<'_> {
    fn cell(&self, column: usize) -> Cell<'_> {
        match self.0.get(column) {
            Some(Column::Plain(cell)) => *cell,
            Some(Column::Text(text)) => Cell::Text(Some(text)),
            None => Cell::Int(None),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_text_comes_back_and_keeps_its_order() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut text = || {
            String::from_iter(
                (0..5).filter_map(|_| random.choice(['\0', '\x01', '\x02', '0', '1', 'é'])),
            )
        };
        for _ in 0..20_000 {
            let (one, other) = (text(), text());
            assert!(!escape(&one).contains('\0'));
            assert_eq!(unescape(&escape(&one)), one);
            assert_eq!(escape(&one).cmp(&escape(&other)), one.cmp(&other));
        }
    }
}
