//! What every request passes before it has any effect.

use std::fmt::{self, Display};
use std::rc::Rc;

use pinch_proto::AgentId;
use pinch_proto::control::Problem;
use pinch_runtime::Args;
use pinch_value::{Map, Value};

use super::permissions::{self, Need};
use super::{Entry, Operations, Origin, Principal};
use crate::access::Rules;
use crate::limits::RECHECK_INTERVAL;
use crate::store;

/// Something that can be asked of the master.
pub trait Request {
    type Response;

    /// Only [`Operations::execute`] calls this. It must not act before [`Operations::pass`] has let
    /// its [`Action`] through.
    fn carry_out(
        self,
        operations: &Rc<Operations>,
        principal: &Principal,
    ) -> impl Future<Output = Result<Self::Response, Refusal>>;
}

/// What a request comes to, once its target has been resolved.
#[derive(Clone, Copy, Debug)]
pub enum Action<'a> {
    /// Runs a function on exactly these agents. `request` has the job's options.
    Job { function: &'a str, args: &'a [Value], targets: &'a [AgentId], request: &'a Map },
    /// Calls a runner, in the daemon or in a worker.
    Run { function: &'a str, args: &'a Args, is_built_in: bool },
    /// Learns that these agents match a target.
    Match { targets: &'a [AgentId] },
    /// Puts a file on the master, for agents to fetch.
    Stage,
    /// Reads the event log.
    Listen,
    /// Fires a webhook's event.
    Hook { tag: &'a str },
    /// Does what `allow:PRIVILEGE` grants, on these agents. `detail` is for the audit log.
    Use { privilege: &'a str, targets: &'a [AgentId], detail: &'a str },
}

/// Decides who may do what.
pub trait Policy {
    /// The error is for the principal.
    fn authorise(
        &self,
        rules: &Rules,
        principal: &Principal,
        action: &Action<'_>,
    ) -> Result<(), String>;
}

/// The kinds of refusal that are about who asks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Denial {
    Unauthenticated,
    Forbidden,
    /// A login was not checked, after too many that failed.
    Slowed,
}

impl Denial {
    /// How its message begins. That is all of it which survives a runner, a worker or a socket.
    fn words(self) -> &'static str {
        match self {
            Self::Unauthenticated => "Authentication error occurred: ",
            Self::Forbidden => "Authorization error occurred: ",
            Self::Slowed => "Too many failed logins: ",
        }
    }
}

/// Why a request was not carried out.
#[derive(Debug)]
pub struct Refusal {
    pub problem: Problem,
    pub message: String,
}

impl Refusal {
    pub fn usage(message: String) -> Self {
        Self { problem: Problem::Usage, message }
    }

    pub fn denied(denial: Denial, why: &str) -> Self {
        format!("{}{why}", denial.words()).into()
    }

    pub fn denial(&self) -> Option<Denial> {
        let all = [Denial::Unauthenticated, Denial::Forbidden, Denial::Slowed];
        all.into_iter().find(|denial| self.message.starts_with(denial.words()))
    }
}

impl From<String> for Refusal {
    fn from(message: String) -> Self {
        Self { problem: Problem::Failed, message }
    }
}

impl From<store::Error> for Refusal {
    fn from(error: store::Error) -> Self {
        error.to_string().into()
    }
}

impl From<Refusal> for String {
    fn from(refusal: Refusal) -> Self {
        refusal.message
    }
}

/// For the log, so it has no arguments: those may be secret.
impl Display for Action<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Job { function, targets, .. } => {
                write!(out, "runs {function} on {} targets", targets.len())
            }
            Self::Run { function, .. } => write!(out, "runs {function}"),
            Self::Match { targets } => write!(out, "lists {} targets", targets.len()),
            Self::Stage => write!(out, "stages a file"),
            Self::Listen => write!(out, "listens to events"),
            Self::Hook { .. } => write!(out, "sends a webhook"),
            Self::Use { privilege, targets, .. } => {
                write!(out, "uses {privilege} on {} targets", targets.len())
            }
        }
    }
}

impl Operations {
    pub async fn execute<R: Request>(
        self: &Rc<Self>,
        principal: &Principal,
        request: R,
    ) -> Result<R::Response, Refusal> {
        principal.refresh_scopes().await;
        request.carry_out(self, principal).await
    }

    /// Authorises an action, and leaves no trace.
    pub fn allows(&self, principal: &Principal, action: Action<'_>) -> Result<(), Refusal> {
        let is_current =
            principal.account.as_ref().is_none_or(|it| it.is_current(principal.is_nested));
        if !is_current {
            return Err(Refusal::denied(Denial::Unauthenticated, "the session has ended"));
        }
        let denial = if principal.origin == Origin::Nobody {
            Denial::Unauthenticated
        } else {
            Denial::Forbidden
        };
        let verdict = self.policy.authorise(&self.access.rules(), principal, &action);
        verdict.map_err(|why| Refusal::denied(denial, &why))
    }

    /// Authorises an action, and logs and audits a refusal.
    pub fn check(&self, principal: &Principal, action: Action<'_>) -> Result<(), Refusal> {
        self.allows(principal, action).map_err(|refusal| self.refuse(principal, action, refusal))
    }

    pub(super) fn refuse(
        &self,
        principal: &Principal,
        action: Action<'_>,
        refusal: Refusal,
    ) -> Refusal {
        let row = self.audit.row_of(principal, &action);
        let is_written = match principal.origin {
            Origin::Nobody | Origin::Peer => self.audit.write_anonymous(row, &refusal.message),
            _ => {
                self.audit.write(row, "refused", &refusal.message);
                true
            }
        };
        if is_written {
            log::warn!("refused: {principal} {action}: {}", refusal.message);
        }
        refusal
    }

    /// Authorises an action, and gives its row in the audit log.
    pub fn pass(&self, principal: &Principal, action: Action<'_>) -> Result<Entry, Refusal> {
        self.check(principal, action)?;
        Ok(self.admit(principal, action)?)
    }

    /// For an action that has been authorised.
    pub(super) fn admit(&self, principal: &Principal, action: Action<'_>) -> Result<Entry, String> {
        // The reactor and workers that poll could fill the log, and what they start is recorded.
        let is_notable = matches!(principal.origin, Origin::Console | Origin::Api)
            && !principal.is_nested
            && matches!(action, Action::Job { .. } | Action::Run { .. });
        let level = if is_notable { log::Level::Info } else { log::Level::Debug };
        log::log!(level, "{principal} {action}");
        let is_audited = match action {
            // Each is part of something that has a row, or comes every few seconds.
            Action::Match { .. } | Action::Use { privilege: "metrics", .. } => false,
            Action::Run { function, .. } if principal.is_nested => {
                permissions::need_of(function, false) != Need::View
            }
            _ => true,
        };
        // Only an owner goes on without a record, since somebody must be able to mend the store.
        if is_audited && !principal.is_owner() {
            self.store.check().map_err(|trouble| format!("it cannot be audited: {trouble}"))?;
        }
        Ok(self.audit.entry(is_audited.then(|| self.audit.row_of(principal, &action))))
    }

    /// Waits until an action that goes on, such as a shell, is no longer allowed.
    pub async fn withdrawn(&self, principal: &Principal, action: Action<'_>) {
        let recheck = async {
            while principal.account.is_none() || self.allows(principal, action).is_ok() {
                self.runtime.sleep(RECHECK_INTERVAL).await;
                principal.refresh_scopes().await;
            }
        };
        smol::future::or(principal.revoked(), recheck).await;
    }
}
