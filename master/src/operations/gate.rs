//! What every request passes before it has any effect.

use std::fmt::{self, Display};
use std::rc::Rc;

use pinch_proto::AgentId;
use pinch_proto::control::Problem;
use pinch_runtime::Args;
use pinch_value::Value;

use super::{Operations, Origin, Principal};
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
    /// Runs a function on exactly these agents.
    Job { function: &'a str, args: &'a [Value], targets: &'a [AgentId] },
    /// Calls a runner, in the daemon or in a worker.
    Run { function: &'a str, args: &'a Args },
    /// Learns that these agents match a target.
    Match { targets: &'a [AgentId] },
    /// Puts a file on the master, for agents to fetch.
    Stage,
}

/// Decides who may do what.
pub trait Policy {
    /// The error is for the principal.
    fn authorise(&self, principal: &Principal, action: &Action<'_>) -> Result<(), String>;
}

/// Every principal may do everything. That is right while each one is the master's own user, or
/// comes from files that only that user can write: the control socket lets nobody else connect.
pub struct Owners;

impl Policy for Owners {
    fn authorise(&self, _: &Principal, _: &Action<'_>) -> Result<(), String> {
        Ok(())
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
        }
    }
}

impl Operations {
    pub async fn execute<R: Request>(
        self: &Rc<Self>,
        principal: &Principal,
        request: R,
    ) -> Result<R::Response, Refusal> {
        request.carry_out(self, principal).await
    }

    /// Authorises an action, and logs who asked for it.
    pub(super) fn pass(&self, principal: &Principal, action: Action<'_>) -> Result<(), Refusal> {
        if let Err(reason) = self.policy.authorise(principal, &action) {
            log::warn!("refused: {principal} {action}: {reason}");
            return Err(reason.into());
        }
        // The reactor and workers that poll could fill the log, and what they start is recorded.
        let is_notable = principal.origin == Origin::Console
            && !principal.is_nested
            && matches!(action, Action::Job { .. } | Action::Run { .. });
        let level = if is_notable { log::Level::Info } else { log::Level::Debug };
        log::log!(level, "{principal} {action}");
        Ok(())
    }
}
