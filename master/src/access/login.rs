//! Checks a name and a password with their backend.

use std::net::IpAddr;
use std::rc::Rc;
use std::time::Duration;

use pinch_roots::Digest;

use super::passwords::is_same;
use super::{ADMINISTRATOR, Access, Account, pam};
use crate::limits::{LOGIN_CHECK_TIME, LOGIN_TEXT_BYTES, LOGIN_WAIT};

pub struct Login {
    pub eauth: String,
    pub username: String,
    pub password: String,
    pub from: Option<IpAddr>,
    /// How long its session is to last, if its user may choose.
    pub token_expire: Option<Duration>,
}

#[derive(Debug)]
pub enum Failure {
    Wrong,
    /// It was not checked, since its turn did not come in time.
    Slowed,
    /// The backend could not tell. The text is for the operator.
    Undecided(String),
}

/// Whom a backend has recognised.
pub struct Identity {
    pub(super) backend: String,
    pub(super) name: String,
    pub(super) groups: Vec<String>,
    /// Of its line in the password file.
    pub(super) version: Option<Digest>,
}

fn is_usable(text: &str) -> bool {
    (1..=LOGIN_TEXT_BYTES).contains(&text.len()) && !text.contains('\0')
}

fn is_name(text: &str) -> bool {
    is_usable(text) && !text.contains(char::is_control)
}

impl Access {
    /// For a user whom a provider has vouched for.
    pub fn vouched(
        &self,
        backend: &str,
        name: &str,
        groups: Vec<String>,
    ) -> Result<Identity, Failure> {
        let rules = self.rules();
        if !rules.has_backend(backend) || !is_name(name) || rules.bars_user(name) {
            return Err(Failure::Wrong);
        }
        Ok(Identity { backend: backend.into(), name: name.into(), groups, version: None })
    }

    pub async fn identify(&self, login: &Login) -> Result<Identity, Failure> {
        let (name, from) = (format!("{:.32}:{:.256}", login.eauth, login.username), login.from);
        let turn = async {
            loop {
                let place = self.logins.acquire().await;
                let (now, turn) =
                    (self.runtime.now(), self.throttle.borrow().next_turn(&name, from));
                if turn <= now {
                    self.throttle.borrow_mut().take_turn(&name, from, now);
                    return place;
                }
                drop(place);
                self.runtime.sleep(turn - now).await;
            }
        };
        let _place = self.runtime.within(LOGIN_WAIT, turn).await.ok_or(Failure::Slowed)?;
        // A caller that hangs up has had its guess too.
        let mut attempt = Attempt { access: self, name, from, is_right: false };
        let checked = self.runtime.within(LOGIN_CHECK_TIME, self.ask_backend(login)).await;
        let checked = checked.unwrap_or_else(|| Err(Failure::Undecided("it took too long".into())));
        attempt.is_right = checked.is_ok();
        checked
    }

    async fn ask_backend(&self, login: &Login) -> Result<Identity, Failure> {
        let (rules, Login { eauth, username, password, .. }) = (self.rules(), login);
        let mut identity = self.vouched(eauth, username, Vec::new())?;
        let groups = match (eauth.as_str(), rules.passwords.clone()) {
            _ if !is_usable(password) => None,
            // A secret that could not be looked up is left as its address, which is no secret.
            ("sharedsecret", _) if rules.config().sharedsecret().starts_with("sdb://") => {
                return Err(Failure::Undecided("sharedsecret could not be looked up".into()));
            }
            ("sharedsecret", _) => is_same(rules.config().sharedsecret(), password).then(Vec::new),
            (ADMINISTRATOR, _) => {
                self.administrators.borrow().admits(username, password).then(Vec::new)
            }
            ("pam", _) => {
                pam::check(rules.config(), username, password).await.map_err(Failure::Undecided)?
            }
            ("file", Some(file)) => {
                let (name, password) = (username.clone(), password.clone());
                // The hashing holds the permit, since it goes on if this future is dropped.
                let place = self.hashes.acquire_arc().await;
                let check = move || (file.check(&name, &password), place).0;
                let line = self.runtime.unblock(check).await.map_err(Failure::Undecided)?;
                identity.version = line.as_ref().map(|line| line.version());
                line.map(|line| line.groups)
            }
            _ => None,
        };
        Ok(Identity { groups: groups.ok_or(Failure::Wrong)?, ..identity })
    }

    /// For one request, with no session.
    pub fn account_of(self: &Rc<Self>, identity: Identity) -> Account {
        Account::new(self, &identity.backend, &identity.name, identity.groups, None)
    }
}

struct Attempt<'a> {
    access: &'a Access,
    name: String,
    from: Option<IpAddr>,
    is_right: bool,
}

impl Drop for Attempt<'_> {
    fn drop(&mut self) {
        let (mut throttle, now) = (self.access.throttle.borrow_mut(), self.access.runtime.now());
        match self.is_right {
            true => throttle.succeeded(&self.name, self.from, now),
            false => throttle.failed(&self.name, self.from, now),
        }
    }
}
