//! API tokens that act as the person who has made them.

use std::rc::Rc;

use pinch_value::{Map, map};

use super::auth::{check_name, describe, life_of, revoke, store_token};
use super::{Context, runners};
use crate::access::{API_TOKEN, Session};
use crate::limits::{OWN_TOKEN_LIFE, OWN_TOKENS};
use crate::operations::Operations;

/// The caller's login. A token has none, or one that has leaked could renew itself for ever.
fn login(cx: &Context) -> Result<&Rc<Session>, String> {
    let session = cx.principal.account.as_ref().and_then(|account| account.session.as_ref());
    session.filter(|it| it.row.backend != API_TOKEN).ok_or_else(|| {
        "only someone who has logged in has tokens of their own; see auth.create_token".into()
    })
}

fn tokens(cx: &Context) -> Vec<Rc<Session>> {
    let caller = (cx.principal.via(), &*cx.principal.user);
    let mut all = cx.access.api_tokens();
    all.retain(|token| token.own_name().is_some() && token.owner() == caller);
    all
}

runners! {
    on Operations;

    /// Makes an API token that acts as the caller, with the grants that they have at each use. The
    /// token is given this once; the master keeps its hash.
    "own_token.create" fn create(cx, name: String, expires: String = "30d".into()) -> Map {
        check_name("a token's", &name)?;
        let (life, login, others) = (life_of(&expires, OWN_TOKEN_LIFE)?, login(cx)?, tokens(cx));
        if others.iter().any(|token| token.own_name() == Some(&name)) {
            return Err(format!("you have a token named {name} already; revoke it first"));
        } else if others.len() >= OWN_TOKENS {
            return Err(format!("you have {OWN_TOKENS} tokens already; revoke some"));
        }
        cx.store.check()?;
        let (token, account) = cx.access.open_own_token(login, &name, life)?;
        let expires = store_token(cx, &account).await?;
        Ok(map! { "name" => name, "token" => token, "expires" => expires })
    }

    /// Lists the caller's own API tokens. `last_used` counts from the master's start.
    "own_token.list" fn list(cx) -> Map {
        Ok(tokens(cx).iter().map(|token| (token.own_name(), describe(token))).collect())
    }

    /// Revokes one of the caller's own API tokens.
    "own_token.revoke" fn revoke_own(cx, name: String) -> Map {
        let mut named = tokens(cx);
        named.retain(|token| token.own_name() == Some(&name));
        match revoke(cx, named).await? {
            0 => Err("you have no token of that name; see own_token.list".into()),
            _ => Ok(map! { "revoked" => name }),
        }
    }
}
