//! Enrolment tokens: what `pinch-key`'s token actions are made of.

use jiff::Timestamp;
use pinch_config::parse_duration;
use pinch_roots::Digest;
use pinch_value::{Map, map};

use super::runners;
use crate::daemon::unix_seconds;
use crate::limits::{TOKEN_GLOB_BYTES, TOKEN_LIFE, TOKENS};
use crate::store::Token;

/// Lets a scanner for leaked secrets know one, and versions the format.
const PREFIX: &str = "pinch1-";

fn terms(token: &Token) -> Map {
    map! {
        "expires" => Timestamp::from_second(token.expires).ok().map(|time| time.to_string()),
        "expired" => token.expires <= unix_seconds(),
        "uses" => token.uses_left,
        "ids" => &token.ids,
    }
}

runners! {
    /// Makes a token that has the keys of `uses` devices accepted, if their ids match the glob
    /// `ids`, until `expires` has passed. The token is given this once; the master keeps its hash.
    "token.create" fn create(
        master,
        expires: String = "1d".into(),
        uses: u32 = 1,
        ids: String = "*".into(),
    ) -> Map {
        let life = parse_duration(&expires).map_err(|problem| format!("expires: {problem}"))?;
        if life.as_secs() == 0 || life > TOKEN_LIFE {
            return Err(format!("expires must be from 1s to {}d", TOKEN_LIFE.as_secs() / 86_400));
        } else if uses == 0 {
            return Err("uses must be 1 or more".into());
        } else if !(1..=TOKEN_GLOB_BYTES).contains(&ids.len()) {
            return Err(format!("ids must be a glob of 1 to {TOKEN_GLOB_BYTES} bytes"));
        }
        let (secret, now) = (format!("{PREFIX}{:.32}", Digest(pinch_link::random()).to_string()), unix_seconds());
        let expires = now + life.as_secs() as i64;
        let token = Token { hash: Token::hash(&secret), expires, uses_left: uses, ids };
        let finger = master.keyring.borrow().fingerprints().last().map(ToString::to_string);
        let mut made = map! { "name" => Token::name(token.hash), "token" => secret, "master_finger" => finger };
        made.extend(terms(&token));
        match master.store.call(move |database| database.put_token(&token, now)).await? {
            true => Ok(made),
            false => Err(format!("there are {TOKENS} tokens already; delete some")),
        }
    }

    /// Lists the tokens by name, each with the uses that it has left.
    "token.list" fn list(master) -> Map {
        let tokens = master.store.call(|database| database.tokens()).await?;
        Ok(tokens.iter().map(|token| (Token::name(token.hash), terms(token))).collect())
    }

    /// Deletes a token, given its name or the token itself. The keys that it has let in stay.
    "token.delete" fn delete(master, name: String) -> Map {
        let name = if name.starts_with(PREFIX) { Token::name(Token::hash(&name)) } else { name };
        let wanted = name.clone();
        match master.store.call(move |database| database.delete_token(&wanted)).await? {
            true => Ok(map! { "deleted" => name }),
            false => Err("there is no such token; `pinch-key --list-tokens` shows their names".into()),
        }
    }
}
