//! Enrolment tokens: what `pinch-key`'s token actions are made of.

use pinch_roots::Digest;
use pinch_value::{Map, map};

use super::auth::life_of;
use super::fleet::time;
use super::runners;
use crate::limits::{TOKEN_GLOB_BYTES, TOKEN_LIFE};
use crate::operations::Operations;
use crate::store::{Labels, Token, Write};

/// Lets a scanner for leaked secrets know one, and versions the format.
const PREFIX: &str = "pinch1-";

fn terms(token: &Token, now: i64) -> Map {
    let mut terms = map! {
        "expires" => time(token.expires),
        "expired" => token.expires <= now,
        "uses" => token.uses_left,
        "ids" => &token.ids,
    };
    terms.extend((!token.labels.is_empty()).then(|| ("labels", token.labels.map().clone())));
    terms
}

runners! {
    on Operations;

    /// Makes a token that has the keys of `uses` devices accepted, if their ids match the glob
    /// `ids`, until `expires` has passed. Each gets `labels`. The token is given this once; the
    /// master keeps its hash.
    "token.create" fn create(
        cx,
        expires: String = "1d".into(),
        uses: u32 = 1,
        ids: String = "*".into(),
        labels: Map = Map::new(),
    ) -> Map {
        let life = life_of(&expires, TOKEN_LIFE)?;
        if uses == 0 {
            return Err("uses must be 1 or more".into());
        } else if !(1..=TOKEN_GLOB_BYTES).contains(&ids.len()) {
            return Err(format!("ids must be a glob of 1 to {TOKEN_GLOB_BYTES} bytes"));
        }
        let (secret, now) = (format!("{PREFIX}{:.32}", Digest(pinch_link::random()).to_string()), cx.runtime.unix_seconds());
        let expires = now + life.as_secs() as i64;
        let token = Token { hash: Token::hash(&secret), expires, uses_left: uses, ids, labels: Labels::new(&labels)? };
        let finger = cx.agents.keyring().fingerprints().last().map(ToString::to_string);
        let mut made = map! { "name" => Token::name(token.hash), "token" => secret, "master_finger" => finger, "ret_port" => u32::from(cx.config.ret_port()) };
        made.extend(terms(&token, now));
        cx.store.try_write([Write::PutToken { token, now }]).await?;
        Ok(made)
    }

    /// Lists the tokens by name, each with the uses that it has left.
    "token.list" fn list(cx) -> Map {
        let tokens = cx.store.tokens().await?;
        Ok(tokens.iter().map(|token| (Token::name(token.hash), terms(token, cx.runtime.unix_seconds()))).collect())
    }

    /// Deletes a token, given its name or the token itself. The keys that it has let in stay.
    "token.delete" fn delete(cx, name: String) -> Map {
        let name = if name.starts_with(PREFIX) { Token::name(Token::hash(&name)) } else { name };
        match cx.store.try_write([Write::DeleteToken { name: name.clone() }]).await?.count > 0 {
            true => Ok(map! { "deleted" => name }),
            false => Err("there is no such token; `pinch-key --list-tokens` shows their names".into()),
        }
    }
}
