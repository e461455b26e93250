//! Logins and API tokens.

use pinch_roots::Digest;
use rusqlite::{Row, params};

use super::{Database, bytes, checksum, is_sound};
use crate::store::{LoginRow, Result};

impl Database {
    pub(super) fn put_login(&self, row: &LoginRow) -> Result<()> {
        let LoginRow { hash, backend, name, groups, start, expires } = row;
        let groups: Vec<u8> =
            groups.iter().flat_map(|it| it.bytes().filter(|byte| *byte != 0).chain([0])).collect();
        let sum = checksum(&[backend.as_bytes(), name.as_bytes(), &groups, &expires.to_le_bytes()]);
        let sql = "INSERT OR IGNORE INTO logins VALUES (?, ?, ?, ?, ?, ?, ?)";
        self.run(sql, params![hash.0, backend, name, groups, start, expires, sum]).map(drop)
    }

    pub(super) fn delete_login(&self, hash: Digest) -> Result<()> {
        self.run("DELETE FROM logins WHERE hash = ?", [hash.0]).map(drop)
    }

    pub(super) fn read_logins(&self) -> Result<Vec<LoginRow>> {
        let read = |row: &Row<'_>| {
            let (backend, name, groups) = (bytes(row, 1)?, bytes(row, 2)?, bytes(row, 3)?);
            let (text, expires) =
                (|it| String::from_utf8_lossy(it).into_owned(), row.get::<_, i64>(5)?);
            let session = LoginRow {
                hash: Digest(row.get(0)?),
                backend: text(backend),
                name: text(name),
                groups: text(groups).split_terminator('\0').map(Into::into).collect(),
                start: row.get(4)?,
                expires,
            };
            Ok(is_sound(row, 6, &[backend, name, groups, &expires.to_le_bytes()])?
                .then_some(session))
        };
        Ok(self
            .rows("SELECT * FROM logins ORDER BY start", [], read)?
            .into_iter()
            .flatten()
            .collect())
    }
}
