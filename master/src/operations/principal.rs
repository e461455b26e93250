//! Who is acting.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::net::IpAddr;
use std::rc::Rc;

use pinch_proto::AgentId;
use pinch_roots::Digest;
use pinch_value::Map;

use super::Operations;
use super::audit::Touched;
use super::repeats::COMMAND_KEY;
use crate::access::Account;
use crate::events::Cause;
pub(super) use crate::store::ACCOUNT;

/// The way by which a principal has come to the master.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// The control socket.
    Console,
    Reactor,
    Schedule,
    /// A template of some device's pillar.
    Pillar,
    /// The HTTP API, with a password or a token.
    Api,
    /// An agent, under `peer` or `peer_run`.
    Peer,
    /// A webhook that needs no login.
    Webhook,
    Nobody,
}

#[derive(Clone, Debug)]
pub struct Principal {
    /// What it is called in the job cache, in events and in the log.
    pub user: Rc<str>,
    pub origin: Origin,
    /// The reactions that have led to what it does.
    pub cause: Option<Rc<Cause>>,
    /// A worker is asking on its behalf, in the course of a call that it made.
    pub is_nested: bool,
    /// Whose grants it has. The master's owner has no account, nor has what runs from its files.
    pub account: Option<Rc<Account>>,
    pub from: Option<IpAddr>,
    /// Set within a runner's call, for its row in the audit log.
    pub(super) touched: Option<Touched>,
    /// What its command can find the job by, if it loses its connection.
    pub(super) command_key: Option<Rc<str>>,
}

impl Principal {
    fn new(user: &str, origin: Origin, cause: Option<Cause>) -> Self {
        Self {
            user: user.into(),
            origin,
            cause: cause.map(Rc::new),
            is_nested: false,
            account: None,
            from: None,
            touched: None,
            command_key: None,
        }
    }

    pub(super) fn of(account: Account, origin: Origin, from: Option<IpAddr>) -> Self {
        let bare = Self::new(&account.name, origin, None);
        Self { account: Some(account.into()), from, ..bare }
    }

    /// It may do nothing.
    pub fn nobody(from: Option<IpAddr>) -> Self {
        Self { from, ..Self::new("nobody", Origin::Nobody, None) }
    }

    /// It may only send a webhook.
    pub fn webhook(from: Option<IpAddr>) -> Self {
        Self { from, ..Self::new("Webhook", Origin::Webhook, None) }
    }

    /// The same principal, acting in a chain of reactions.
    pub fn caused_by(&self, cause: Option<Cause>, is_nested: bool) -> Self {
        Self { cause: cause.map(Rc::new), is_nested, touched: None, ..self.clone() }
    }

    pub fn with_command_key(&self, command_key: Option<Rc<str>>) -> Self {
        Self { command_key, ..self.clone() }
    }

    /// Whether it is the master's own user or root, or comes from files that only they can write.
    pub fn is_owner(&self) -> bool {
        use Origin::{Console, Pillar, Reactor, Schedule};
        self.account.is_none() && matches!(self.origin, Console | Reactor | Schedule | Pillar)
    }

    /// The backend of its account, or else the way by which it has come.
    pub fn via(&self) -> &str {
        match (&self.account, self.origin) {
            (Some(account), _) => &account.backend,
            (None, Origin::Console) => "owner",
            (None, Origin::Reactor) => "reactor",
            (None, Origin::Schedule) => "schedule",
            (None, Origin::Pillar) => "pillar",
            (None, _) => "none",
        }
    }

    /// Such as `file:ann`.
    pub fn account_name(&self) -> String {
        format!("{}:{}", self.via(), self.user)
    }

    /// Waits until its session ends or it loses a grant. For an owner that is never.
    pub async fn revoked(&self) {
        match &self.account {
            Some(account) => account.revoked(self.is_nested).await,
            None => std::future::pending().await,
        }
    }

    pub async fn refresh_scopes(&self) {
        if let Some(account) = &self.account {
            account.refresh_scopes().await;
        }
    }

    /// Has the audit log say that its runner has acted on these devices.
    pub fn acts_on<'a>(&self, ids: impl IntoIterator<Item = &'a AgentId>) {
        if let Some(touched) = &self.touched {
            touched.borrow_mut().extend(ids.into_iter().cloned());
        }
    }

    /// `user` is the name that the command gives, such as that of who ran `sudo`.
    pub fn console(user: &str) -> Self {
        Self::new(user, Origin::Console, None)
    }

    pub fn reactor(cause: Option<Cause>) -> Self {
        Self::new("Reactor", Origin::Reactor, cause)
    }

    pub fn schedule() -> Self {
        Self::new("Scheduler", Origin::Schedule, None)
    }

    pub fn pillar() -> Self {
        Self::new("Pillar", Origin::Pillar, None)
    }

    /// A pillar that had pillars rendered would have itself rendered again, without end.
    pub(super) fn may_render_pillar(&self) -> Result<(), String> {
        match self.origin {
            Origin::Pillar => Err("a pillar's template cannot call what renders pillar".into()),
            _ => Ok(()),
        }
    }

    pub fn cause(&self) -> Option<&Cause> {
        self.cause.as_deref()
    }

    /// Adds to a request what the job cache keeps of who made it.
    pub(super) fn sign(&self, request: &mut Map) {
        request.insert("user", &*self.user);
        request.extend(self.command_key.as_deref().map(|key| (COMMAND_KEY, key)));
        request.extend(self.account.as_ref().map(|account| (ACCOUNT, account.full_name())));
        request.extend(self.cause().map(|cause| ("cause", cause.to_value())));
    }
}

impl Display for Principal {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}{}", self.user, if self.is_nested { ", from a worker," } else { "" })?;
        self.from.map_or(Ok(()), |address| write!(out, " at {}", address.to_canonical()))
    }
}

/// The principals that workers are acting for, by their secrets.
#[derive(Default)]
pub(super) struct Credentials(RefCell<BTreeMap<String, Principal>>);

/// Lets a worker act as a principal, until this is dropped.
pub struct Credential {
    all: Rc<Credentials>,
    secret: String,
}

impl Credential {
    pub fn secret(&self) -> &str {
        &self.secret
    }
}

impl AsRef<str> for Credential {
    fn as_ref(&self) -> &str {
        &self.secret
    }
}

impl Drop for Credential {
    fn drop(&mut self) {
        self.all.0.borrow_mut().remove(&self.secret);
    }
}

impl Operations {
    /// For one task of a worker, which then names no user of its own.
    pub fn credential(&self, principal: &Principal) -> Credential {
        let secret = Digest(pinch_link::random()).to_string();
        let principal = Principal { is_nested: true, touched: None, ..principal.clone() };
        self.credentials.0.borrow_mut().insert(secret.clone(), principal);
        Credential { all: self.credentials.clone(), secret }
    }

    pub fn holder_of(&self, secret: &str) -> Result<Principal, String> {
        let principal = self.credentials.0.borrow().get(secret).cloned();
        principal.ok_or_else(|| "the call that this request was made for has ended".into())
    }
}
