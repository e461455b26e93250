//! One request for a page: who asks, with which fields, and its way to the gate.

use pinch_http::{Problem, Request, Response, Result, StatusCode, header};
use pinch_runtime::Args;
use pinch_value::{Map, Value};

use super::{Console, Fields};
use crate::operations::permissions::family_of;
use crate::operations::views::Look;
use crate::operations::{self, Action, Answer, Denial, Principal, Refusal, RunRequest, Trace};

/// What pages must know of the server that they come from.
#[derive(Clone)]
pub struct Site {
    /// The console's path as browsers write it, with a slash at its end. Links are relative to it.
    pub base: String,
    /// Whether the HTTP API is served beside it.
    pub has_api: bool,
}

/// Which of `netapi_enable_clients` this visitor has.
#[derive(Clone, Copy)]
pub struct Clients {
    pub local: bool,
    pub runner: bool,
    pub wheel: bool,
}

pub struct Visit<'a> {
    pub console: &'a Console,
    pub site: Site,
    pub request: &'a mut Request,
    /// What the `{names}` in the route's path stand for.
    pub parts: Vec<String>,
    /// The query's, or the posted form's.
    pub fields: Fields,
    pub principal: Principal,
    pub clients: Clients,
}

pub fn problem(refusal: Refusal) -> Problem {
    let status = match refusal.denial() {
        Some(Denial::Unauthenticated) => StatusCode::UNAUTHORIZED,
        Some(Denial::Forbidden) => StatusCode::FORBIDDEN,
        Some(Denial::Slowed) => StatusCode::TOO_MANY_REQUESTS,
        None => return Problem::new(StatusCode::CONFLICT, refusal.message),
    };
    // The words before the colon only name the kind, which the page says in its own.
    Problem::new(status, refusal.message.split_once(": ").map_or(&*refusal.message, |it| it.1))
}

fn need_client(name: &str, is_enabled: bool) -> Result<()> {
    let why = || format!("netapi_enable_clients in the master's config lacks `{name}`");
    is_enabled.then_some(()).ok_or_else(|| Problem::new(StatusCode::FORBIDDEN, why()))
}

impl Visit<'_> {
    /// Seconds since 1970.
    pub(super) fn now(&self) -> i64 {
        self.console.runtime.unix_seconds()
    }

    pub(super) fn is_posted(&self) -> bool {
        self.request.head.method == "POST"
    }

    pub(super) async fn execute<R: operations::Request>(&self, request: R) -> Result<R::Response> {
        self.console.operations.execute(&self.principal, request).await.map_err(problem)
    }

    fn need_client_for(&self, runner: &str) -> Result<()> {
        need_client("runner", self.clients.runner)?;
        need_client("wheel", self.clients.wheel || family_of(runner) != "wheel")
    }

    /// For anything that reaches a device.
    pub(super) fn need_devices(&self) -> Result<()> {
        need_client("local", self.clients.local)
    }

    fn allows(&self, action: Action<'_>) -> bool {
        self.console.operations.allows(&self.principal, action).is_ok()
    }

    /// Whether to offer a runner. It leaves no trace, and the gate still decides on the call.
    pub(super) fn may(&self, runner: &str) -> bool {
        let action = Action::Run { function: runner, args: &Args::default(), is_built_in: true };
        self.need_client_for(runner).is_ok() && self.allows(action)
    }

    /// As [`Self::may`], for a function on these devices or, with none, on any.
    pub(super) fn may_run(&self, function: &str, targets: &[pinch_proto::AgentId]) -> bool {
        self.clients.local
            && self.allows(Action::Job { function, args: &[], targets, request: &Map::new() })
    }

    pub(super) fn may_use(&self, privilege: &str, id: &pinch_proto::AgentId) -> bool {
        let targets = std::slice::from_ref(id);
        self.clients.local && self.allows(Action::Use { privilege, targets, detail: "" })
    }

    /// Refuses, with a row in the audit log, a visitor who may not call a runner.
    pub(super) async fn need(&self, runner: &str) -> Result<()> {
        self.need_client_for(runner)?;
        self.principal.refresh_scopes().await;
        let action = Action::Run { function: runner, args: &Args::default(), is_built_in: true };
        self.console.operations.check(&self.principal, action).map_err(problem)
    }

    /// The value of a runner that only reads.
    pub(super) async fn look(&self, runner: &'static str, args: Args) -> Result<Value> {
        self.need_client_for(runner)?;
        self.execute(Look(runner, args)).await
    }

    pub(super) async fn look_up(&self, runner: &'static str, args: Args) -> Result<Map> {
        Ok(self.look(runner, args).await?.into_map().unwrap_or_default())
    }

    /// Calls a runner that changes something.
    pub(super) async fn call(&self, runner: &str, args: Args) -> Result<Answer> {
        self.need_client_for(runner)?;
        let trace = Trace::Events(if family_of(runner) == "wheel" { "wheel" } else { "run" });
        let called = self.execute(RunRequest { function: runner.into(), args, trace }).await?;
        called.answer().await.map_err(|reason| problem(reason.into()))
    }

    pub(super) fn redirect(&self, link: &str) -> Response {
        let location = format!("{}{link}", self.site.base);
        Response::empty(StatusCode::SEE_OTHER).with(header::LOCATION, &location)
    }
}
