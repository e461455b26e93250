//! Enrolment tokens. Only their hashes are kept; a token is too random for one to be reversed.

use pinch_pattern::glob;
use pinch_proto::AgentId;
use pinch_proto::keys::PublicKey;
use pinch_roots::Digest;
use rusqlite::{Row, params};

use super::{Database, KeyState, Result};
use crate::limits::{EXPIRED_TOKEN_AGE, TOKENS};

const NAME_DIGITS: usize = 12;

#[derive(Clone)]
pub struct Token {
    pub hash: Digest,
    /// Seconds since 1970.
    pub expires: i64,
    pub uses_left: u32,
    /// A glob.
    pub ids: String,
}

/// Why a token does not let a key in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unfit {
    Unknown,
    Expired,
    UsedByThisKey,
    UsedUp,
    OtherIds,
}

impl Token {
    pub fn hash(secret: &str) -> Digest {
        Digest::of(secret.trim().as_bytes())
    }

    /// What a token goes by in lists and logs.
    pub fn name(hash: Digest) -> String {
        format!("t{}", &hash.to_string()[..NAME_DIGITS])
    }

    fn read(row: &Row<'_>) -> Result<Self> {
        let hash = Digest(row.get(0)?);
        Ok(Self { hash, expires: row.get(1)?, uses_left: row.get(2)?, ids: row.get(3)? })
    }
}

impl Database {
    /// The first to expire comes first.
    pub fn tokens(&self) -> Result<Vec<Token>> {
        self.rows("SELECT * FROM tokens ORDER BY expires", [], Token::read)
    }

    /// False if there are too many. Expired ones go when they are old, or their room is needed.
    pub fn put_token(&self, token: &Token, now: i64) -> Result<bool> {
        let is_full = || {
            Ok::<_, rusqlite::Error>(self.value("SELECT count(*) FROM tokens", [])? >= Some(TOKENS))
        };
        let age = if is_full()? { 0 } else { EXPIRED_TOKEN_AGE.as_secs() as i64 };
        self.run("DELETE FROM tokens WHERE expires <= ?", [now - age])?;
        if is_full()? {
            return Ok(false);
        }
        let Token { hash, expires, uses_left, ids } = token;
        self.run("INSERT INTO tokens VALUES (?, ?, ?, ?)", params![hash.0, expires, uses_left, ids])
            .map(|_| true)
    }

    /// False if no token has this name.
    pub fn delete_token(&self, name: &str) -> Result<bool> {
        let sql = "DELETE FROM tokens WHERE 't' || lower(substr(hex(hash), 1, ?)) = ?";
        Ok(self.run(sql, params![NAME_DIGITS as u32, name])? > 0)
    }

    pub fn check_token(
        &self,
        hash: Digest,
        id: &AgentId,
        key: PublicKey,
        now: i64,
    ) -> Result<Option<Unfit>> {
        let sql = "SELECT 1 FROM token_uses WHERE token = ? AND key = ?";
        let is_repeat = self.value::<i64>(sql, [hash.0, key.0])?.is_some();
        Ok(match self.rows("SELECT * FROM tokens WHERE hash = ?", [hash.0], Token::read)?.pop() {
            None => Some(Unfit::Unknown),
            Some(token) if token.expires <= now => Some(Unfit::Expired),
            Some(_) if is_repeat => Some(Unfit::UsedByThisKey),
            Some(token) if token.uses_left == 0 => Some(Unfit::UsedUp),
            Some(token) if !glob(&token.ids, id.as_str()) => Some(Unfit::OtherIds),
            Some(_) => None,
        })
    }

    /// Accepts a key and spends one use, or does neither. `Ok(false)` if the id does not have this
    /// key, pending.
    pub fn redeem_token(
        &self,
        hash: Digest,
        id: &AgentId,
        key: PublicKey,
        now: i64,
    ) -> Result<std::result::Result<bool, Unfit>> {
        if let Some(unfit) = self.check_token(hash, id, key, now)? {
            return Ok(Err(unfit));
        }
        let [accepted, pending] = [KeyState::Accepted, KeyState::Pending].map(KeyState::name);
        let sql = "UPDATE agents SET state = ? WHERE id = ? AND key = ? AND state = ?";
        if self.run(sql, params![accepted, id.as_str(), key.0, pending])? == 0 {
            return Ok(Ok(false));
        }
        self.run("UPDATE tokens SET uses_left = uses_left - 1 WHERE hash = ?", [hash.0])?;
        self.run("INSERT INTO token_uses VALUES (?, ?)", [hash.0, key.0])?;
        Ok(Ok(true))
    }
}

#[cfg(test)]
mod tests {
    use pinch_proto::Epoch;

    use super::*;

    #[test]
    fn at_the_limit_only_expired_tokens_make_room() {
        let folder = tempfile::tempdir().unwrap();
        let database = Database::open(&folder.path().join("store"), Epoch(1)).unwrap();
        let token = |number: u32| Token {
            hash: Token::hash(&number.to_string()),
            expires: 100 + i64::from(number),
            uses_left: 1,
            ids: "*".into(),
        };
        let fill = |database: &Database| {
            (0..TOKENS).map(token).try_for_each(|it| {
                let sql = "INSERT INTO tokens VALUES (?, ?, 1, '*')";
                database.run(sql, params![it.hash.0, it.expires]).map(drop)
            })
        };
        database.transaction(fill).unwrap();
        assert!(!database.put_token(&token(TOKENS), 99).unwrap());
        assert!(database.put_token(&token(TOKENS), 100).unwrap());
        let much_later = 101 + EXPIRED_TOKEN_AGE.as_secs() as i64;
        assert!(database.delete_token(&Token::name(token(5).hash)).unwrap());
        assert!(database.put_token(&token(5), much_later).unwrap());
        assert_eq!(database.tokens().unwrap()[0].expires, 102);
    }
}
