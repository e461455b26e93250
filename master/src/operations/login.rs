//! The ways to become a principal other than the master's owner.

use std::net::IpAddr;
use std::rc::Rc;
use std::time::Duration;

use pinch_value::Value;

use super::audit::ended;
use super::{Denial, Operations, Origin, Principal, Refusal};
use crate::access::{Account, Failure, Identity, LOCAL, Login};

/// What a login is answered with.
pub struct Session {
    pub token: String,
    /// Seconds since 1970.
    pub start: f64,
    pub expire: f64,
    pub user: String,
    pub eauth: String,
    pub perms: Value,
    pub groups: Vec<String>,
}

impl Operations {
    pub async fn log_in(&self, login: Login) -> Result<Session, Refusal> {
        let who = self.identify(&login).await?;
        self.open_session(who, login.token_expire, login.from).await
    }

    /// For one request that carries a password.
    pub async fn check_password(&self, login: Login) -> Result<Principal, Refusal> {
        let who = self.identify(&login).await?;
        Ok(Principal::of(self.access.account_of(who), Origin::Api, login.from))
    }

    /// For a user whom the OpenID Connect provider has vouched for.
    pub async fn sign_on(
        &self,
        user: &str,
        groups: Vec<String>,
        from: Option<IpAddr>,
    ) -> Result<Session, Refusal> {
        // A provider may know all the world, and they are not to fill the list of sessions.
        let is_known =
            Account::new(&self.access, "oidc", user, groups.clone(), None).listed_grants().truthy();
        let who = match is_known {
            true => self.access.vouched("oidc", user, groups),
            false => {
                Err(Failure::Undecided("no grant names this user, or a group of theirs".into()))
            }
        };
        let who = who.map_err(|failure| self.failed_login("oidc", user, from, failure))?;
        self.open_session(who, None, from).await
    }

    /// Takes a session's token or an API token.
    pub fn authenticate(&self, token: &str, from: Option<IpAddr>) -> Result<Principal, Refusal> {
        let account = self.access.authenticate(token).ok_or_else(|| {
            let why = "the token is not known, or has expired";
            self.audit.write_anonymous(self.audit.row(&Principal::nobody(from), "token", ""), why);
            Refusal::denied(Denial::Unauthenticated, why)
        })?;
        Ok(Principal::of(account, Origin::Api, from))
    }

    /// An API token is shared by its users, so only a revocation ends it.
    pub async fn log_out(&self, principal: &Principal) {
        let is_login = |account: &&Rc<Account>| {
            account.session.as_ref().is_some_and(|it| it.row.backend != crate::access::API_TOKEN)
        };
        let account = principal.account.as_ref().filter(is_login);
        if let Some(write) = account.and_then(|account| account.log_out()) {
            let row = ended(self.audit.row(principal, "logout", ""), "succeeded", "");
            let _ = self.store.write([write, row]).next().await;
        }
    }

    /// For a local user who is not the owner, as the control socket's credentials name them.
    pub fn local_user(&self, name: &str, groups: Vec<String>) -> Principal {
        Principal::of(Account::new(&self.access, LOCAL, name, groups, None), Origin::Console, None)
    }

    pub fn access(&self) -> &Rc<crate::access::Access> {
        &self.access
    }

    async fn identify(&self, login: &Login) -> Result<Identity, Refusal> {
        let who = self.access.identify(login).await;
        who.map_err(|failure| self.failed_login(&login.eauth, &login.username, login.from, failure))
    }

    fn failed_login(
        &self,
        backend: &str,
        user: &str,
        from: Option<IpAddr>,
        failure: Failure,
    ) -> Refusal {
        let wrong = "the name, the password or the backend is wrong";
        let (denial, said, detail) = match &failure {
            Failure::Wrong => (Denial::Unauthenticated, wrong, wrong),
            Failure::Slowed => (Denial::Slowed, "try again later", "too many failed logins"),
            Failure::Undecided(why) => (Denial::Unauthenticated, wrong, why.as_str()),
        };
        let principal =
            Principal { user: format!("{user:.256}").into(), ..Principal::nobody(from) };
        log::warn!("refused: {principal} logs in by {backend:.32}: {detail}");
        let mut row = self.audit.row(&principal, "login", "");
        row.via = format!("{backend:.32}");
        match failure {
            Failure::Slowed => _ = self.audit.write_anonymous(row, detail),
            _ => self.audit.write(row, "refused", detail),
        }
        Refusal::denied(denial, said)
    }

    async fn open_session(
        &self,
        who: Identity,
        life: Option<Duration>,
        from: Option<IpAddr>,
    ) -> Result<Session, Refusal> {
        self.store.check()?;
        let (token, account) = self.access.open_session(who, life);
        let times = account.session.as_ref().map_or([0; 2], |it| [it.row.start, it.row.expires]);
        let [start, expire] = times.map(|micros| micros as f64 / 1e6);
        let (user, eauth, groups) =
            (account.name.clone(), account.backend.clone(), account.groups.clone());
        let (perms, stored) = (account.listed_grants(), account.stored());
        let row = self.audit.row(&Principal::of(account, Origin::Api, from), "login", "");
        self.store
            .write(Vec::from_iter(stored.into_iter().chain([ended(row, "succeeded", "")])))
            .next()
            .await?;
        Ok(Session { token, start, expire, user, eauth, perms, groups })
    }
}
