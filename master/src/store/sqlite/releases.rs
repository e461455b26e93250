//! Releases, and which devices and jobs have them.

use pinch_proto::Jid;
use pinch_roots::Digest;
use rusqlite::{Row, params};

use super::{Database, parsed};
use crate::store::{DefaultRelease, Pin, Release, ReleaseChange, Result};

impl Database {
    pub(super) fn read_releases(&self) -> Result<Vec<ReleaseChange>> {
        let agent = |row: &Row<'_>| parsed(row, 0, |id| id.parse().ok());
        let mut all = self.rows("SELECT * FROM releases ORDER BY name", [], |row| {
            let (tree, created) = (Digest(row.get(1)?), row.get(2)?);
            let release = Release { tree, created, user: row.get(3)?, comment: row.get(4)? };
            Ok(ReleaseChange::Release(row.get(0)?, Some(release)))
        })?;
        let sql = "SELECT label, name FROM default_releases ORDER BY place";
        let default =
            |row: &Row<'_>| Ok(DefaultRelease { label: row.get(0)?, release: row.get(1)? });
        all.push(ReleaseChange::Defaults(self.rows(sql, [], default)?));
        all.extend(self.rows("SELECT * FROM device_releases ORDER BY agent", [], |row| {
            Ok(ReleaseChange::Device(agent(row)?, Some(row.get(1)?)))
        })?);
        all.extend(self.rows("SELECT * FROM pins ORDER BY agent, jid", [], |row| {
            let pin = Pin { tree: Digest(row.get(2)?), joins: row.get(3)?, lost: row.get(4)? };
            Ok(ReleaseChange::Pin(agent(row)?, Jid(row.get::<_, i64>(1)? as u64), Some(pin)))
        })?);
        Ok(all)
    }

    pub(super) fn change_release(&self, change: &ReleaseChange) -> Result<()> {
        match change {
            ReleaseChange::Release(name, Some(Release { tree, created, user, comment })) => {
                let sql = "INSERT OR REPLACE INTO releases VALUES (?, ?, ?, ?, ?)";
                self.run(sql, params![name, tree.0, created, user, comment])?
            }
            ReleaseChange::Release(name, None) => {
                self.run("DELETE FROM releases WHERE name = ?", [name])?
            }
            ReleaseChange::Defaults(defaults) => {
                self.run("DELETE FROM default_releases", [])?;
                for (place, DefaultRelease { label, release }) in (0..).zip(defaults) {
                    let sql = "INSERT INTO default_releases VALUES (?, ?, ?)";
                    self.run(sql, params![place, label, release])?;
                }
                0
            }
            ReleaseChange::Device(agent, Some(name)) => {
                let sql =
                    "INSERT OR REPLACE INTO device_releases SELECT id, ? FROM agents WHERE id = ?";
                self.run(sql, params![name, agent.as_str()])?
            }
            ReleaseChange::Device(agent, None) => {
                self.run("DELETE FROM device_releases WHERE agent = ?", [agent.as_str()])?
            }
            ReleaseChange::Pin(agent, jid, Some(Pin { tree, joins, lost })) => {
                let sql =
                    "INSERT OR REPLACE INTO pins SELECT id, ?, ?, ?, ? FROM agents WHERE id = ?";
                self.run(sql, params![jid.0 as i64, tree.0, joins, lost, agent.as_str()])?
            }
            ReleaseChange::Pin(agent, jid, None) => {
                let sql = "DELETE FROM pins WHERE agent = ? AND jid = ?";
                self.run(sql, params![agent.as_str(), jid.0 as i64])?
            }
        };
        Ok(())
    }
}
