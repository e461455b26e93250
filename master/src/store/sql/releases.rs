//! Releases, and which devices and jobs have them.

use std::collections::BTreeMap;

use pinch_roots::Digest;

use super::{Row, Sql, params};
use crate::store::{DefaultRelease, Pin, Release, ReleaseChange, Result};

impl dyn Sql + '_ {
    pub(super) fn read_releases(&self) -> Result<Vec<ReleaseChange>> {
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
            Ok(ReleaseChange::Device(row.get(0)?, Some(row.get(1)?)))
        })?);
        all.extend(self.rows("SELECT * FROM pins ORDER BY agent, jid", [], |row| {
            let pin = Pin { tree: Digest(row.get(2)?), joins: row.get(3)?, lost: row.get(4)? };
            Ok(ReleaseChange::Pin(row.get(0)?, row.get(1)?, Some(pin)))
        })?);
        Ok(all)
    }

    /// Of those that set the same thing, only the last is made.
    pub(super) fn change_releases(&self, changes: &[&ReleaseChange]) -> Result<()> {
        let (mut devices, mut pins) = (BTreeMap::new(), BTreeMap::new());
        for change in changes {
            match change {
                ReleaseChange::Release(name, release) => {
                    self.put_release(name, release.as_ref())?
                }
                ReleaseChange::Defaults(defaults) => self.put_defaults(defaults)?,
                ReleaseChange::Device(agent, name) => _ = devices.insert(agent, name.as_ref()),
                ReleaseChange::Pin(agent, jid, pin) => {
                    pins.insert((agent, *jid), pin.as_ref());
                }
            }
        }
        let sql = "DELETE FROM device_releases WHERE agent = ?";
        self.send_each(sql, devices.keys().map(|agent| params![*agent]))?;
        let sql = "INSERT INTO device_releases SELECT id, ? FROM agents WHERE id = ?";
        self.send_each(sql, devices.into_iter().filter_map(|(id, name)| Some(params![name?, id])))?;
        let sql = "DELETE FROM pins WHERE agent = ? AND jid = ?";
        self.send_each(sql, pins.keys().map(|&(agent, jid)| params![agent, jid]))?;
        let rows = pins.into_iter().filter_map(|((agent, jid), pin)| {
            let Pin { tree, joins, lost } = pin?;
            Some(params![jid, &tree.0, joins.as_ref(), *lost, agent])
        });
        self.send_each("INSERT INTO pins SELECT id, ?, ?, ?, ? FROM agents WHERE id = ?", rows)
    }

    fn put_release(&self, name: &str, release: Option<&Release>) -> Result<()> {
        self.send("DELETE FROM releases WHERE name = ?", params![name])?;
        let Some(Release { tree, created, user, comment }) = release else { return Ok(()) };
        let sql = "INSERT INTO releases VALUES (?, ?, ?, ?, ?)";
        self.send(sql, params![name, &tree.0, created, user, comment])
    }

    fn put_defaults(&self, defaults: &[DefaultRelease]) -> Result<()> {
        self.send("DELETE FROM default_releases", [])?;
        let rows = (0_i64..).zip(defaults).map(|(at, it)| params![at, &it.label, &it.release]);
        self.send_each("INSERT INTO default_releases VALUES (?, ?, ?)", rows)
    }
}
