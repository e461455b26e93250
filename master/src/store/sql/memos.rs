//! What one coordinator leaves for the next.

use super::{Sql, params};
use crate::store::Result;

impl dyn Sql + '_ {
    pub(super) fn put_memo(&self, name: &str, value: &[u8]) -> Result<()> {
        let sql = "INSERT INTO memos VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET value = excluded.value";
        self.send(sql, params![name, value])
    }

    pub(super) fn read_memo(&self, name: &str) -> Result<Option<Vec<u8>>> {
        self.value("SELECT value FROM memos WHERE name = ?", params![name])
    }
}
