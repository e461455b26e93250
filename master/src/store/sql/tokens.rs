//! Enrolment tokens, and whom each has let in.

use pinch_pattern::glob;
use pinch_proto::AgentId;
use pinch_proto::keys::PublicKey;
use pinch_roots::Digest;

use super::{Row, Sql, params};
use crate::limits::{EXPIRED_TOKEN_AGE, TOKENS};
use crate::store::{Error, KeyState, Labels, Refused, Result, Token, Unfit};

fn token(row: &Row<'_>) -> Result<Token> {
    let (hash, labels) = (Digest(row.get(0)?), Labels::unpack(row.bytes(4)));
    Ok(Token { hash, expires: row.get(1)?, uses_left: row.get(2)?, ids: row.get(3)?, labels })
}

impl dyn Sql + '_ {
    pub(super) fn read_tokens(&self) -> Result<Vec<Token>> {
        self.rows("SELECT * FROM tokens ORDER BY expires", [], token)
    }

    pub(super) fn read_token(&self, hash: Digest) -> Result<Option<Token>> {
        Ok(self.rows("SELECT * FROM tokens WHERE hash = ?", params![&hash.0], token)?.pop())
    }

    pub(super) fn put_token(&self, token: &Token, now: i64) -> Result<()> {
        let Token { hash, expires, uses_left, ids, labels } = token;
        if self.read_token(*hash)?.is_some() {
            return Ok(());
        }
        let count = self.number("SELECT count(*) FROM tokens")?;
        let age = if count >= TOKENS.into() { 0 } else { EXPIRED_TOKEN_AGE.as_secs() as i64 };
        let removed = self.run("DELETE FROM tokens WHERE expires <= ?", params![now - age])?;
        if count - removed as u64 >= TOKENS.into() {
            return Err(Error::Refused(Refused::TooManyTokens));
        }
        let sql = "INSERT INTO tokens VALUES (?, ?, ?, ?, ?)";
        self.send(sql, params![&hash.0, expires, *uses_left, ids, &labels.pack()])
    }

    pub(super) fn delete_token(&self, name: &str) -> Result<usize> {
        let mut named = self.rows("SELECT hash FROM tokens", [], |row| row.get(0).map(Digest))?;
        named.retain(|hash| Token::name(*hash) == name);
        self.send_each("DELETE FROM tokens WHERE hash = ?", named.iter().map(|it| params![&it.0]))?;
        Ok(named.len())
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
        let is_repeat = self.value::<i64, _>(sql, params![&hash.0, &key.0, id])?.is_some();
        let read =
            |row: &Row<'_>| Ok((row.parsed(0, KeyState::from_name)?, PublicKey(row.get(1)?)));
        let known = self.rows("SELECT state, key FROM agents WHERE id = ?", params![id], read)?;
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
        self.label(
            std::slice::from_ref(id),
            &token.map(|token| token.labels).unwrap_or_default(),
            &[],
        )?;
        self.send("UPDATE tokens SET uses_left = uses_left - 1 WHERE hash = ?", params![&hash.0])?;
        self.send("INSERT INTO token_uses VALUES (?, ?, ?)", params![&hash.0, &key.0, id])?;
        Ok(true)
    }
}
