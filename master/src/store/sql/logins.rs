//! Logins and API tokens.

use pinch_roots::Digest;

use super::{Row, Sql, checksum, params};
use crate::store::{LoginRow, Result};

impl dyn Sql + '_ {
    pub(super) fn put_login(&self, row: &LoginRow) -> Result<()> {
        let LoginRow { hash, backend, name, groups, start, expires } = row;
        let groups: Vec<u8> =
            groups.iter().flat_map(|it| it.bytes().filter(|byte| *byte != 0).chain([0])).collect();
        let sum = checksum(&[backend.as_bytes(), name.as_bytes(), &groups, &expires.to_le_bytes()]);
        let sql = "INSERT INTO logins VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING";
        self.send(sql, params![&hash.0, backend, name, &groups, start, expires, sum])
    }

    pub(super) fn delete_login(&self, hash: Digest) -> Result<()> {
        self.send("DELETE FROM logins WHERE hash = ?", params![&hash.0])
    }

    pub(super) fn read_logins(&self) -> Result<Vec<LoginRow>> {
        let read = |row: &Row<'_>| {
            let (backend, name, groups) = (row.bytes(1), row.bytes(2), row.bytes(3));
            let (text, expires) =
                (|it| String::from_utf8_lossy(it).into_owned(), row.get::<i64>(5)?);
            let session = LoginRow {
                hash: Digest(row.get(0)?),
                backend: text(backend),
                name: text(name),
                groups: text(groups).split_terminator('\0').map(Into::into).collect(),
                start: row.get(4)?,
                expires,
            };
            Ok(row
                .is_sound(6, &[backend, name, groups, &expires.to_le_bytes()])?
                .then_some(session))
        };
        Ok(self
            .rows("SELECT * FROM logins ORDER BY start", [], read)?
            .into_iter()
            .flatten()
            .collect())
    }
}
