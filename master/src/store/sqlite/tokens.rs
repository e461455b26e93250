//! Enrolment tokens, and whom each has let in.

use pinch_pattern::glob;
use pinch_proto::AgentId;
use pinch_proto::keys::PublicKey;
use pinch_roots::Digest;
use rusqlite::{Row, params};

use super::{Database, bytes, parsed};
use crate::limits::{EXPIRED_TOKEN_AGE, TOKENS};
use crate::store::{Error, KeyState, Labels, Refused, Result, Token, Unfit};

fn token(row: &Row<'_>) -> rusqlite::Result<Token> {
    let (hash, labels) = (Digest(row.get(0)?), Labels::unpack(bytes(row, 4)?));
    Ok(Token { hash, expires: row.get(1)?, uses_left: row.get(2)?, ids: row.get(3)?, labels })
}

impl Database {
    pub(super) fn read_tokens(&self) -> Result<Vec<Token>> {
        self.rows("SELECT * FROM tokens ORDER BY expires", [], token)
    }

    pub(super) fn read_token(&self, hash: Digest) -> Result<Option<Token>> {
        Ok(self.rows("SELECT * FROM tokens WHERE hash = ?", [hash.0], token)?.pop())
    }

    pub(super) fn put_token(&self, token: &Token, now: i64) -> Result<()> {
        let Token { hash, expires, uses_left, ids, labels } = token;
        if self.read_token(*hash)?.is_some() {
            return Ok(());
        }
        let count = self.number("SELECT count(*) FROM tokens")?;
        let age = if count >= TOKENS.into() { 0 } else { EXPIRED_TOKEN_AGE.as_secs() as i64 };
        let removed = self.run("DELETE FROM tokens WHERE expires <= ?", [now - age])?;
        if count - removed as u64 >= TOKENS.into() {
            return Err(Error::Refused(Refused::TooManyTokens));
        }
        let sql = "INSERT INTO tokens VALUES (?, ?, ?, ?, ?)";
        self.run(sql, params![hash.0, expires, uses_left, ids, labels.pack()]).map(drop)
    }

    pub(super) fn delete_token(&self, name: &str) -> Result<usize> {
        let sql = "DELETE FROM tokens WHERE 't' || lower(substr(hex(hash), 1, ?)) = ?";
        self.run(sql, params![Token::NAME_DIGITS as u32, name])
    }

    pub(super) fn redeem_token(
        &self,
        hash: Digest,
        id: &AgentId,
        key: PublicKey,
        now: i64,
    ) -> Result<bool> {
        let sql = "SELECT 1 FROM token_uses WHERE token = ?1 AND key = ?2
                   UNION ALL SELECT 1 FROM token_uses WHERE token = ?1 AND id = ?3";
        let is_repeat = self.value::<i64>(sql, params![hash.0, key.0, id.as_str()])?.is_some();
        let read =
            |row: &Row<'_>| Ok((parsed(row, 0, KeyState::from_name)?, PublicKey(row.get(1)?)));
        let known = self.rows("SELECT state, key FROM agents WHERE id = ?", [id.as_str()], read)?;
        if let Some(&known) = known.first().filter(|(state, _)| *state != KeyState::Pending) {
            return Ok(is_repeat && known == (KeyState::Accepted, key));
        }
        let token = self.read_token(hash)?;
        let unfit = match &token {
            None => Some(Unfit::Unknown),
            Some(token) if token.expires <= now => Some(Unfit::Expired),
            Some(_) if is_repeat => Some(Unfit::UsedHere),
            Some(token) if token.uses_left == 0 => Some(Unfit::UsedUp),
            Some(token) if !glob(&token.ids, id.as_str()) => Some(Unfit::OtherIds),
            Some(_) => None,
        };
        if let Some(unfit) = unfit {
            return Err(Error::Refused(Refused::Token(unfit)));
        }
        self.put_key(id, KeyState::Accepted, key)?;
        self.label(id, &token.map(|token| token.labels).unwrap_or_default(), &[])?;
        self.run("UPDATE tokens SET uses_left = uses_left - 1 WHERE hash = ?", [hash.0])?;
        self.run("INSERT INTO token_uses VALUES (?, ?, ?)", params![hash.0, key.0, id.as_str()])?;
        Ok(true)
    }
}
