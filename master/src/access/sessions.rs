//! Sessions and API tokens. Both are a secret that stands for an account until a time.
//!
//! The store has each one's hash, and memory has all of them, so a request waits for no disk.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use pinch_roots::Digest;

use super::{API_TOKEN, Access, Account, Identity};
use crate::limits::{
    API_TOKENS, LONGEST_SESSION, SESSION_CHECK_INTERVAL, SESSIONS, SESSIONS_OF_ONE,
};
use crate::store::{LoginRow, Write};

/// Lets a scanner for leaked secrets know one.
const API_TOKEN_PREFIX: &str = "pinchapi1-";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Life {
    Open,
    /// By a logout or its time. What it has started goes on.
    Closed,
    Revoked,
}

pub struct Session {
    pub row: LoginRow,
    pub(super) life: Cell<Life>,
    /// Seconds since 1970, if it has been used since this master started.
    pub last_used: Cell<Option<i64>>,
    /// Of its line in the password file, or of the shared secret.
    version: Cell<Option<Digest>>,
}

impl Session {
    pub(super) fn new(row: LoginRow, version: Option<Digest>) -> Rc<Self> {
        let (life, last_used) = (Life::Open.into(), None.into());
        Rc::new(Self { row, life, last_used, version: version.into() })
    }

    fn is_api_token(&self) -> bool {
        self.row.backend == API_TOKEN
    }

    /// A person's own token is stored as `NAME/BACKEND:USER`. No other token's name has a slash.
    fn own_token(&self) -> Option<(&str, (&str, &str))> {
        let (name, owner) = self.row.name.split_once('/').filter(|_| self.is_api_token())?;
        Some((name, owner.split_once(':')?))
    }

    /// What its owner calls it, if it is a person's own token.
    pub fn own_name(&self) -> Option<&str> {
        self.own_token().map(|(name, _)| name)
    }

    /// The backend and the name of the account that it stands for.
    pub fn owner(&self) -> (&str, &str) {
        self.own_token().map_or((&self.row.backend, &self.row.name), |(_, owner)| owner)
    }
}

impl Access {
    /// Gives the secret, this once, with its account. The caller stores [`Account::stored`].
    pub fn open_session(
        self: &Rc<Self>,
        who: Identity,
        asked: Option<Duration>,
    ) -> (String, Account) {
        let life = self.rules().session_life(&who.backend, &who.name, asked);
        self.make_room(&who);
        self.open(who, "", life.min(LONGEST_SESSION))
    }

    pub fn open_api_token(
        self: &Rc<Self>,
        name: &str,
        life: Duration,
    ) -> Result<(String, Account), String> {
        let tokens = self.api_tokens();
        if tokens.iter().any(|token| token.row.name == name) {
            return Err(format!("there is a token named {name} already; revoke it first"));
        } else if tokens.len() >= API_TOKENS {
            return Err(format!("there are {API_TOKENS} API tokens already; revoke some"));
        }
        let who = self.vouched(API_TOKEN, name, Vec::new());
        Ok(self.open(who.map_err(|_| "a token cannot have this name")?, API_TOKEN_PREFIX, life))
    }

    /// A token that stands for the same account as a login does, and ends with the same password.
    pub fn open_own_token(
        self: &Rc<Self>,
        login: &Session,
        name: &str,
        life: Duration,
    ) -> Result<(String, Account), String> {
        if self.api_tokens().len() >= API_TOKENS {
            return Err(format!("there are {API_TOKENS} API tokens already; revoke some"));
        }
        let who = Identity {
            backend: API_TOKEN.into(),
            name: format!("{name}/{}:{}", login.row.backend, login.row.name),
            groups: login.row.groups.clone(),
            version: login.version.get(),
        };
        Ok(self.open(who, API_TOKEN_PREFIX, life))
    }

    fn open(self: &Rc<Self>, who: Identity, prefix: &str, life: Duration) -> (String, Account) {
        let secret = format!("{prefix}{}", Digest(pinch_link::random()));
        let (Identity { backend, name, groups, version }, start) =
            (who, self.runtime.unix_micros());
        let (hash, expires) = (Digest::of(secret.as_bytes()), start + life.as_micros() as i64);
        let version = version.or_else(|| self.version_of_secret(&backend));
        let session =
            Session::new(LoginRow { hash, backend, name, groups, start, expires }, version);
        self.sessions.borrow_mut().insert(hash, session.clone());
        self.watch_sessions();
        (secret, self.account_in(session))
    }

    fn version_of_secret(&self, backend: &str) -> Option<Digest> {
        (backend == "sharedsecret")
            .then(|| Digest::of(self.rules().config().sharedsecret().as_bytes()))
    }

    /// Programs log in for each call and never log out, so the least recently used gives way.
    fn make_room(&self, who: &Identity) {
        let victim = {
            let sessions = self.sessions.borrow();
            let is_own =
                |it: &&Rc<Session>| it.row.name == who.name && it.row.backend == who.backend;
            let has_many = sessions.values().filter(is_own).count() >= SESSIONS_OF_ONE;
            let may_go = |it: &&Rc<Session>| {
                !it.is_api_token() && if has_many { is_own(it) } else { sessions.len() >= SESSIONS }
            };
            let need = |it: &&Rc<Session>| {
                (Rc::strong_count(it) > 1, it.last_used.get().unwrap_or(it.row.start / 1_000_000))
            };
            sessions.values().filter(may_go).min_by_key(need).cloned()
        };
        if let Some(victim) = victim {
            self.store.write_later(self.end(&victim, Life::Closed));
        }
    }

    fn account_in(self: &Rc<Self>, session: Rc<Session>) -> Account {
        let (backend, name) = session.owner();
        Account::new(self, backend, name, session.row.groups.clone(), Some(session.clone()))
    }

    pub fn authenticate(self: &Rc<Self>, secret: &str) -> Option<Account> {
        let session = self.sessions.borrow().get(&Digest::of(secret.as_bytes())).cloned()?;
        let account = Some(self.account_in(session.clone())).filter(|it| it.is_current(false))?;
        session.last_used.set(Some(self.runtime.unix_seconds()));
        Some(account)
    }

    /// By name. One that has expired is listed until it is removed, a moment later.
    pub fn api_tokens(&self) -> Vec<Rc<Session>> {
        let mut tokens = self.sessions_where(Session::is_api_token);
        tokens.sort_by(|one, other| one.row.name.cmp(&other.row.name));
        tokens
    }

    pub fn sessions_where(&self, wanted: impl Fn(&Session) -> bool) -> Vec<Rc<Session>> {
        self.sessions.borrow().values().filter(|it| wanted(it)).cloned().collect()
    }

    /// It opens nothing from now on. The caller stores the write, so that this outlasts a restart.
    pub fn revoke(&self, session: &Session) -> Write {
        self.end(session, Life::Revoked)
    }

    pub(super) fn end(&self, session: &Session, life: Life) -> Write {
        session.life.set(life);
        self.sessions.borrow_mut().remove(&session.row.hash);
        self.changed.notify(usize::MAX);
        Write::DeleteLogin(session.row.hash)
    }

    /// A master without sessions has no such task.
    pub(super) fn watch_sessions(self: &Rc<Self>) {
        if self.sessions.borrow().is_empty() || self.is_watching.replace(true) {
            return;
        }
        let access = self.clone();
        self.runtime.spawn(async move {
            while !access.sessions.borrow().is_empty() {
                access.end_stale_sessions().await;
                access.runtime.sleep(SESSION_CHECK_INTERVAL).await;
            }
            access.is_watching.set(false);
        });
    }

    /// Ends those whose time is up, and those whose password has changed or gone.
    pub(super) async fn end_stale_sessions(&self) {
        // One that is opened while the file is being read may know a newer file.
        let (rules, sessions) = (self.rules(), self.sessions_where(|_| true));
        let file =
            rules.passwords.clone().filter(|_| sessions.iter().any(|it| it.owner().0 == "file"));
        let lines = match file {
            // An editor may leave the file missing or empty for a moment.
            Some(file) => {
                self.runtime.unblock(move || file.read()).await.ok().filter(|it| !it.is_empty())
            }
            None => None,
        };
        let is_unreadable = lines.is_none();
        let was_unreadable = self
            .file_was_unreadable
            .replace(is_unreadable && sessions.iter().any(|it| it.owner().0 == "file"));
        let (now, secret) = (self.runtime.unix_micros(), self.version_of_secret("sharedsecret"));
        for session in sessions.iter().filter(|it| it.life.get() == Life::Open) {
            let ((backend, name), LoginRow { groups, expires, .. }) =
                (session.owner(), &session.row);
            let is_unchanged =
                |version| session.version.replace(version).is_none_or(|it| Some(it) == version);
            let holds = rules.has_backend(backend)
                && match (backend, &lines) {
                    ("file", Some(lines)) => lines.get(name).is_some_and(|line| {
                        line.groups == *groups && is_unchanged(Some(line.version()))
                    }),
                    ("file", None) => !was_unreadable,
                    ("sharedsecret", _) => is_unchanged(secret),
                    _ => true,
                };
            if !holds || *expires <= now {
                let life = if holds { Life::Closed } else { Life::Revoked };
                self.store.write_later(self.end(session, life));
            }
        }
    }
}
