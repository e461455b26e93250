//! API tokens and sessions.

use std::rc::Rc;
use std::time::Duration;

use pinch_config::parse_duration;
use pinch_value::{Map, Value, map};

use super::fleet::time;
use super::{Context, runners};
use crate::access::{API_TOKEN, Account, Session};
use crate::limits::{API_TOKEN_NAME_BYTES, TOKEN_LIFE};
use crate::operations::{Answer, Operations};

pub(super) fn describe(session: &Session) -> Map {
    map! {
        "created" => time(session.row.start / 1_000_000),
        "expires" => time(session.row.expires / 1_000_000),
        "last_used" => session.last_used.get().and_then(time),
    }
}

pub(super) async fn revoke(cx: &Context, sessions: Vec<Rc<Session>>) -> Result<usize, String> {
    let writes: Vec<_> = sessions.iter().map(|session| cx.access.revoke(session)).collect();
    let stored = cx.store.write(writes).next().await;
    stored.map_err(|trouble| format!("it is revoked, but a restart would undo that: {trouble}"))?;
    Ok(sessions.len())
}

pub(super) fn check_name(whose: &str, name: &str) -> Result<(), String> {
    let is_plain = name.bytes().all(|it| it.is_ascii_alphanumeric() || b"-_.@".contains(&it));
    match is_plain && (1..=API_TOKEN_NAME_BYTES).contains(&name.len()) {
        true => Ok(()),
        false => {
            Err(format!("{whose} name is 1 to {API_TOKEN_NAME_BYTES} letters, digits and -_.@"))
        }
    }
}

pub(super) fn life_of(expires: &str, longest: Duration) -> Result<Duration, String> {
    let life = parse_duration(expires).map_err(|problem| format!("expires: {problem}"))?;
    match life.as_secs() > 0 && life <= longest {
        true => Ok(life),
        false => Err(format!("expires must be from 1s to {}d", longest.as_secs() / 86_400)),
    }
}

/// Stores a new token, and gives when it expires. One that cannot be stored is ended.
pub(super) async fn store_token(cx: &Context, account: &Account) -> Result<Option<Value>, String> {
    if let Err(trouble) = cx.store.write(Vec::from_iter(account.stored())).next().await {
        account.log_out().into_iter().for_each(|write| cx.store.write_later(write));
        return Err(trouble.into());
    }
    Ok(account.session.as_ref().and_then(|it| describe(it).remove("expires")))
}

runners! {
    on Operations;

    /// Makes an API token, which has the grants of `name` under `external_auth: token`. The token
    /// is given this once; the master keeps its hash.
    "auth.create_token" fn create_token(cx, name: String, expires: String = "90d".into()) -> Answer {
        let life = life_of(&expires, TOKEN_LIFE)?;
        check_name("a token's", &name)?;
        cx.store.check()?;
        let (token, account) = cx.access.open_api_token(&name, life)?;
        let expires = store_token(cx, &account).await?;
        let made = map! { "name" => &name, "token" => token, "grants" => account.listed_grants(), "expires" => expires };
        let notice = account.grants().is_empty().then(|| {
            format!("The token allows nothing yet: list grants for {name} under `external_auth: token`")
        });
        Ok(Answer { notice, ..made.into() })
    }

    /// Lists the API tokens by name. `last_used` counts from the master's start.
    "auth.list_tokens" fn list_tokens(cx) -> Map {
        Ok(cx.access.api_tokens().iter().map(|it| (it.row.name.clone(), describe(it))).collect())
    }

    /// Revokes an API token. Its streams end, and its orchestrations can start nothing more.
    "auth.revoke_token" fn revoke_token(cx, name: String) -> Map {
        let tokens = cx.access.sessions_where(|it| it.row.backend == API_TOKEN && it.row.name == name);
        match revoke(cx, tokens).await? {
            0 => Err("there is no token of that name; see auth.list_tokens".into()),
            _ => Ok(map! { "revoked" => name }),
        }
    }

    /// Lists the logins that have not ended, oldest first.
    "auth.list_sessions" fn list_sessions(cx) -> Value {
        let mut sessions = cx.access.sessions_where(|it| it.row.backend != API_TOKEN);
        sessions.sort_by_key(|it| it.row.start);
        let each = |it: &Rc<Session>| {
            let mut described = map! { "user" => &it.row.name, "eauth" => &it.row.backend };
            described.extend(describe(it));
            described
        };
        Ok(sessions.iter().map(each).collect())
    }

    /// Revokes every login of a user and their own tokens, or with `eauth` those by one backend, and gives how many.
    "auth.revoke_sessions" fn revoke_sessions(cx, user: String, eauth: Option<String> = None) -> Value {
        let is_meant = |backend: &str| backend != API_TOKEN && eauth.as_ref().is_none_or(|it| it == backend);
        let sessions = cx.access.sessions_where(|it| it.owner().1 == user && is_meant(it.owner().0));
        revoke(cx, sessions).await.map(Value::from)
    }

    /// Says who the caller is, and what they are granted.
    "auth.whoami" fn whoami(cx) -> Map {
        let mut said = map! { "user" => &*cx.principal.user, "eauth" => cx.principal.via(), "owner" => cx.principal.is_owner() };
        if let Some(account) = &cx.principal.account {
            said.extend(map! { "groups" => account.groups.clone(), "grants" => account.listed_grants() });
        }
        Ok(said)
    }
}
