//! The lease and the members.

use std::time::Duration;

use pinch_proto::keys::Fingerprint;

use super::Connection;
use super::commits::Progress;
use crate::store::sql::params;
use crate::store::{Bid, Member, Membership, Result, Roll, Write};

const ATTEND: &str = "INSERT INTO members VALUES (?, ?, clock_timestamp())
                      ON CONFLICT (name) DO UPDATE SET about = excluded.about, seen = excluded.seen";

const TAKE: &str = "UPDATE lease SET holder = ?1, term = term + 1,
                        expiry = clock_timestamp() + ?2 * interval '1 millisecond'
                    WHERE holder IS NULL OR expiry <= clock_timestamp()";

const RENEW: &str = "UPDATE lease SET expiry = clock_timestamp() + ?2 * interval '1 millisecond'
                     WHERE holder = ?1 AND term = ?3";

const RELEASE: &str = "UPDATE lease SET holder = NULL WHERE holder = ? AND term = ?";

const ROLL: &str = "SELECT term, CASE WHEN expiry > clock_timestamp() THEN holder END, name, about,
                        CAST(1000 * extract(epoch FROM clock_timestamp() - seen) AS bigint)
                    FROM lease, members ORDER BY name";

/// The memo of the keys that the store was first used with, for as long as no member shows its own.
const FIRST_KEYS: &str = "first keys";

fn lines(keys: &[Fingerprint]) -> Vec<u8> {
    keys.iter().map(|key| format!("{key}\n")).collect::<String>().into()
}

/// For a store that is moved here.
pub fn first_keys_memo(keys: &[Fingerprint]) -> Write {
    Write::PutMemo { name: FIRST_KEYS.into(), value: lines(keys) }
}

impl Connection {
    /// Of masters that ask at once, only one has its keys taken. All are given that one's.
    pub fn first_keys(&self, own: &[Fingerprint]) -> Result<Vec<String>> {
        let kept: Option<Vec<u8>> = self.transaction(|| {
            let sql = "INSERT INTO memos VALUES (?, ?) ON CONFLICT DO NOTHING";
            self.send(sql, params![FIRST_KEYS, &lines(own)[..]])?;
            self.value("SELECT value FROM memos WHERE name = ?", params![FIRST_KEYS])
        })?;
        Ok(String::from_utf8_lossy(&kept.unwrap_or_default()).lines().map(Into::into).collect())
    }

    /// For a master that is not one of them yet.
    pub fn members(&self) -> Result<Vec<Member>> {
        self.roll().map(|roll| roll.members)
    }

    fn roll(&self) -> Result<Roll> {
        let mut roll = Roll::default();
        let members = self.rows(ROLL, [], |row| {
            (roll.term, roll.holder) = (row.get(0)?, row.get(1)?);
            let age = Duration::from_millis(row.get::<i64>(4)?.max(0) as u64);
            Ok(Member { name: row.get(2)?, about: row.get(3)?, age })
        })?;
        Ok(Roll { members, ..roll })
    }
}

impl Membership for Connection {
    fn attend(&self, name: &str, about: &[u8], bid: Bid, lease_time: Duration) -> Result<Roll> {
        let time = lease_time.as_millis() as i64;
        let commits = &self.server.commits;
        let (roll, found, paused) = self.transaction(|| {
            let (seen, sql) = (commits.seen(), "SELECT term, commits FROM lease, master");
            let found =
                self.rows(sql, [], |row| Ok(Progress { term: row.get(0)?, commits: row.get(1)? }))?;
            let found = found.first().copied().unwrap_or_default();
            let paused =
                found.is_behind(seen).then(|| self.end_term_after_loss(seen)).transpose()?;
            self.send(ATTEND, params![name, about])?;
            let mut is_beaten = false;
            match bid {
                Bid::Watch => {}
                Bid::Take => is_beaten = self.run(TAKE, params![name, time])? == 0,
                Bid::Renew(term) => self.send(RENEW, params![name, time, term])?,
                Bid::Release(term) => self.send(RELEASE, params![name, term])?,
            }
            let mut roll = self.roll()?;
            // Two masters that have one name by mistake must not both believe that they have won.
            if is_beaten && roll.holder.as_deref() == Some(name) {
                roll.holder = Some(format!("another master named {name}"));
            }
            Ok((roll, found, paused))
        })?;
        paused.into_iter().for_each(|paused| commits.start_over(paused));
        commits.see(Progress { term: roll.term, ..found });
        Ok(roll)
    }

    fn forget(&self, name: &str) -> Result<()> {
        self.send("DELETE FROM members WHERE name = ?", params![name])
    }
}
