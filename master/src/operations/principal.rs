//! Who is acting.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::rc::Rc;

use pinch_roots::Digest;
use pinch_value::Map;

use super::Operations;
use crate::events::Cause;

/// The way by which a principal has come to the master.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// The control socket, which only the master's own user and root can open.
    Console,
    Reactor,
    Schedule,
    /// A template of some device's pillar.
    Pillar,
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
}

impl Principal {
    fn new(user: &str, origin: Origin, cause: Option<Cause>) -> Self {
        Self { user: user.into(), origin, cause: cause.map(Rc::new), is_nested: false }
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
        request.extend(self.cause().map(|cause| ("cause", cause.to_value())));
    }
}

impl Display for Principal {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}{}", self.user, if self.is_nested { ", from a worker," } else { "" })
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
        let principal = Principal { is_nested: true, ..principal.clone() };
        self.credentials.0.borrow_mut().insert(secret.clone(), principal);
        Credential { all: self.credentials.clone(), secret }
    }

    pub fn holder_of(&self, secret: &str) -> Result<Principal, String> {
        let principal = self.credentials.0.borrow().get(secret).cloned();
        principal.ok_or_else(|| "the call that this request was made for has ended".into())
    }
}
