//! Who may come in, and what the config grants them. The [gate](crate::operations) applies it.

mod account;
mod administrators;
mod grant;
mod login;
mod pam;
mod passwords;
mod rules;
mod scope;
mod sessions;
mod throttle;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use pinch_config::Config;
use pinch_roots::Digest;
use smol::lock::Semaphore;

pub use self::account::{Account, Grants};
pub use self::administrators::Administrators;
pub use self::grant::{Grant, PRIVILEGES, Pattern, Role, What};
pub use self::login::{Failure, Identity, Login};
pub use self::rules::Rules;
pub use self::sessions::Session;
use self::throttle::Throttle;
use crate::fleet::Fleet;
use crate::limits::{LOGIN_CHECKS, PASSWORD_HASHES};
use crate::runtime::Runtime;
use crate::store::{self, Reads, Store};

/// The backends that no password leads to.
pub const API_TOKEN: &str = "token";
pub const LOCAL: &str = "local";
pub const PEER: &str = "peer";

/// The backend of [`Administrators`], which no config names.
pub const ADMINISTRATOR: &str = "console";

pub struct Access {
    runtime: Runtime,
    store: Store,
    fleet: Rc<Fleet>,
    rules: RefCell<Rc<Rules>>,
    /// As the store has them.
    pub administrators: RefCell<Administrators>,
    /// By the hash of their secrets.
    sessions: RefCell<BTreeMap<Digest, Rc<Session>>>,
    is_watching: Cell<bool>,
    file_was_unreadable: Cell<bool>,
    throttle: RefCell<Throttle>,
    logins: Semaphore,
    hashes: Arc<Semaphore>,
    /// The rules have been replaced, or a session has ended.
    changed: event_listener::Event,
}

impl Access {
    pub fn start(
        runtime: &Runtime,
        config: &Config,
        store: &Store,
        fleet: &Rc<Fleet>,
        saved: &dyn Reads,
    ) -> store::Result<Rc<Self>> {
        let rules = Rules::read(config).map_err(store::Error::Failed)?;
        rules.warnings.iter().for_each(|warning| log::warn!("{warning}"));
        let sessions = saved.logins()?.into_iter().map(|row| (row.hash, Session::new(row, None)));
        let access = Rc::new(Self {
            runtime: runtime.clone(),
            store: store.clone(),
            fleet: fleet.clone(),
            rules: RefCell::new(rules.into()),
            administrators: Administrators::load(saved)?.into(),
            sessions: RefCell::new(sessions.collect()),
            is_watching: false.into(),
            file_was_unreadable: false.into(),
            throttle: RefCell::default(),
            logins: Semaphore::new(LOGIN_CHECKS),
            hashes: Semaphore::new(PASSWORD_HASHES).into(),
            changed: event_listener::Event::new(),
        });
        access.watch_sessions();
        Ok(access)
    }

    pub fn rules(&self) -> Rc<Rules> {
        self.rules.borrow().clone()
    }

    /// The backends by which someone could log in with a password now.
    pub fn password_backends(&self) -> Vec<&'static str> {
        let (rules, mut all) = (self.rules(), vec!["file", "pam", "sharedsecret"]);
        all.retain(|backend| rules.has_backend(backend));
        all.extend((!self.administrators.borrow().passwords.is_empty()).then_some(ADMINISTRATOR));
        all
    }

    /// Puts new rules in force, and gives their warnings.
    pub async fn reload(&self, rules: Rules) -> Vec<String> {
        let warnings = rules.warnings.clone();
        warnings.iter().for_each(|warning| log::warn!("{warning}"));
        self.rules.replace(rules.into());
        self.changed.notify(usize::MAX);
        self.end_stale_sessions().await;
        warnings
    }

    /// Ends at the next change of the rules, or sooner.
    pub fn change(&self) -> impl Future<Output = ()> + use<> {
        self.changed.listen()
    }
}
