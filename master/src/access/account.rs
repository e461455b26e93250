//! Someone who is not the master's owner, and what the config grants them now.

use std::cell::RefCell;
use std::fmt;
use std::rc::Rc;
use std::time::Duration;

use pinch_value::Value;

use super::grant::{Grant, What, items};
use super::sessions::{Life, Session};
use super::{Access, Rules};
use crate::store::Write;

/// How often a stream looks at the wall clock, which may have been set.
const CLOCK_INTERVAL: Duration = Duration::from_secs(60);

pub type Grants = Rc<[Rc<Grant>]>;

pub struct Account {
    access: Rc<Access>,
    pub backend: String,
    pub name: String,
    pub groups: Vec<String>,
    pub session: Option<Rc<Session>>,
    /// Its grants, and the rules that they were taken from.
    taken: RefCell<Option<(Rc<Rules>, Grants)>>,
}

impl fmt::Debug for Account {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.full_name())
    }
}

impl Account {
    pub fn new(
        access: &Rc<Access>,
        backend: &str,
        name: &str,
        groups: Vec<String>,
        session: Option<Rc<Session>>,
    ) -> Self {
        let (access, backend, name) = (access.clone(), backend.into(), name.into());
        Self { access, backend, name, groups, session, taken: RefCell::default() }
    }

    /// Such as `file:ann`. The same name under two backends is two people.
    pub fn full_name(&self) -> String {
        format!("{}:{}", self.backend, self.name)
    }

    pub fn grants(&self) -> Grants {
        let (rules, mut taken) = (self.access.rules(), self.taken.borrow_mut());
        if let Some((_, grants)) = taken.as_ref().filter(|(from, _)| Rc::ptr_eq(from, &rules)) {
            return grants.clone();
        }
        let mut entries = rules.entries_of(&self.backend, &self.name, &self.groups);
        entries.retain(|_| !rules.bars_user(&self.name));
        let grants: Grants = entries.iter().flat_map(|entry| entry.grants.clone()).collect();
        *taken = Some((rules.clone(), grants.clone()));
        grants
    }

    /// Its grants as they are written, in Salt's order: texts sorted, then mappings.
    pub fn listed_grants(&self) -> Value {
        let rules = self.access.rules();
        let entries = rules.entries_of(&self.backend, &self.name, &self.groups);
        let mut listed: Vec<_> = entries.iter().flat_map(|it| items(&it.listed)).cloned().collect();
        listed.sort_by_key(|it| (it.as_str().is_none(), it.as_str().map(str::to_owned)));
        listed.dedup();
        listed.into()
    }

    /// Whether a grant's scope has this device.
    pub fn reaches(&self, grant: &Grant, id: &str) -> bool {
        grant.scope.as_ref().is_none_or(|scope| scope.holds(&self.access.fleet, id))
    }

    /// Whether it has grants on devices, and each of them is for only some.
    pub fn is_limited(&self) -> bool {
        let grants = self.grants();
        let is_for_all = |it: &Rc<Grant>| {
            it.scope.is_none() && matches!(it.what, What::Function(_) | What::Role(_))
        };
        grants.iter().any(|it| it.scope.is_some()) && !grants.iter().any(is_for_all)
    }

    /// Whether it has grants, and none but for webhooks and metrics. Such a token is kept on another
    /// system, so it has nothing of what any other login has.
    pub fn is_service(&self) -> bool {
        let grants = self.grants();
        let serves = |it: &Rc<Grant>| matches!(it.what, What::Privilege("hook" | "metrics"));
        !grants.is_empty() && grants.iter().all(serves)
    }

    /// Whether it may know of a device.
    pub fn sees(&self, id: &str) -> bool {
        let grants = self.grants();
        match self.is_limited() {
            true => grants.iter().any(|it| it.scope.is_some() && self.reaches(it, id)),
            false => !grants.is_empty(),
        }
    }

    /// Resolves its scopes by pillar, which cannot be done in the middle of a decision.
    pub async fn refresh_scopes(&self) {
        let Access { fleet, runtime, .. } = &*self.access;
        for scope in self.grants().iter().filter_map(|grant| grant.scope.as_ref()) {
            Box::pin(scope.refresh(fleet, runtime.now())).await;
        }
    }

    /// Whether its session still holds. Work that is `under_way` outlasts a logout and the
    /// session's time, but not a revocation.
    pub fn is_current(&self, under_way: bool) -> bool {
        self.session.as_ref().is_none_or(|session| match session.life.get() {
            Life::Revoked => false,
            Life::Closed => under_way,
            Life::Open => under_way || self.access.runtime.unix_micros() < session.row.expires,
        })
    }

    /// Waits until it is no longer current, or has lost one of the grants that it has now.
    pub async fn revoked(&self, under_way: bool) {
        let (mut had, runtime) = (self.grants(), &self.access.runtime);
        loop {
            let (changed, has) = (self.access.changed.listen(), self.grants());
            let is_kept = |old: &Rc<Grant>| has.iter().any(|new| new.text == old.text);
            if !self.is_current(under_way) || !(Rc::ptr_eq(&had, &has) || had.iter().all(is_kept)) {
                return;
            }
            had = has;
            self.refresh_scopes().await;
            let session = self.session.as_ref().filter(|_| !under_way);
            let left = session.map(|it| (it.row.expires - runtime.unix_micros()).max(0) as u64);
            runtime
                .within(
                    left.map_or(CLOCK_INTERVAL, Duration::from_micros).min(CLOCK_INTERVAL),
                    changed,
                )
                .await;
        }
    }

    /// The write that makes its session outlast a restart.
    pub fn stored(&self) -> Option<Write> {
        self.session.as_ref().map(|session| Write::PutLogin(session.row.clone()))
    }

    /// Ends its session, and gives the write that keeps it so.
    pub fn log_out(&self) -> Option<Write> {
        self.session.as_ref().map(|session| self.access.end(session, Life::Closed))
    }
}
