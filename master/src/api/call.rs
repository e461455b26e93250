//! One request on its way through a route: who has made it, its body, and its calls to the gate.

use std::net::IpAddr;
use std::rc::Rc;

use pinch_http::formats::{Encoding, quote_long_numbers};
use pinch_http::{Problem, Request, Response, Result, StatusCode, header};
use pinch_proto::control;
use pinch_runtime::Args;
use pinch_value::Value;
use smol::future;

use super::Api;
use super::lowstate::Client;
use super::routes::{Family, Needs, Route, Serve};
use crate::events::weight;
use crate::limits::{BODY_GROWTH, LIGHT_BODY_BYTES, LONGEST_ANSWER_WAIT};
use crate::operations::{self, Answer, Denial, Operations, Principal, Refusal, RunRequest, Trace};
use crate::runtime::Runtime;

pub(super) const COOKIE: &str = "session_id";

pub(super) struct Call<'a> {
    pub api: Rc<Api>,
    pub request: &'a mut Request,
    pub route: Route,
    /// What the `{names}` in the route's path stand for.
    pub parts: Vec<String>,
    /// The client's, even behind a trusted proxy.
    pub address: IpAddr,
    pub principal: Principal,
}

/// A request's body, as it was sent.
pub(super) struct Posted {
    pub text: String,
    pub encoding: Encoding,
}

impl<'a> Call<'a> {
    pub async fn serve(
        api: &Rc<Api>,
        request: &'a mut Request,
        route: Route,
        parts: Vec<String>,
    ) -> Result<Response> {
        let forwarded = request.head.headers.get_all("x-forwarded-for");
        let forwarded = forwarded.iter().map(|value| value.to_str().unwrap_or_default());
        let address = api.settings.proxies.client(request.peer().ip(), forwarded);
        if !api.settings.serves(address) {
            let message = format!("{address} is not among the authorized_ips");
            return Err(Problem::new(StatusCode::FORBIDDEN, message));
        }
        // A token in a query string leaks into logs, so it is refused even beside a valid login.
        if route.path == "/events" && !request.query().is_empty() {
            return Err(Problem::bad_request(
                "/events takes no query; send the token as a header or cookie",
            ));
        }
        let principal = Principal::nobody(Some(address));
        let mut call = Self { api: api.clone(), request, route, parts, address, principal };
        call.identify()?;
        match route.serve {
            Serve::Plain(serve) => serve(&mut call).await,
            Serve::Page(page) => Box::pin(super::console::serve(&mut call, page)).await,
            Serve::Resource(resource) => Box::pin(resource.serve(&mut call)).await,
        }
    }

    /// Whether a route that needs a login is open to all, by the config.
    pub fn is_open(&self) -> bool {
        let settings = &self.api.settings;
        match self.route.needs {
            Needs::Hook => settings.webhook_disable_auth,
            Needs::Metrics if self.route.family == Family::Salt => settings.stats_disable_auth,
            Needs::Metrics => settings.metrics_disable_auth,
            _ => false,
        }
    }

    fn identify(&mut self) -> Result<()> {
        let (request, settings) = (&*self.request, &self.api.settings);
        let is_foreign = request.is_from_another_site() && !settings.trusts_site_of(request);
        let refuse = || {
            Err(Problem::unauthorised(
                "a page of another site has made this request; see cors_origin",
            ))
        };
        if matches!(self.route.needs, Needs::Nothing | Needs::Credentials) || self.is_open() {
            // Or any page could log a browser in as someone else, or fire an open webhook.
            let is_shut = self.route.method != "GET" && !settings.is_open_to_all_sites();
            return if is_foreign && is_shut { refuse() } else { Ok(()) };
        }
        let bearer = request.header(header::AUTHORIZATION).and_then(|value| value.split_once(' '));
        let bearer = bearer.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
        let in_path = self.parts.first().filter(|_| self.route.path.ends_with("{token}"));
        let shown = in_path.map(String::as_str).or(request.header("x-auth-token"));
        let token = match (shown.or(bearer.map(|(_, token)| token.trim())), request.cookie(COOKIE))
        {
            (Some(token), _) => token,
            (None, Some(_)) if is_foreign => return refuse(),
            (None, Some(token)) => token,
            // To open the sign-in page is no attempt that the audit log need keep.
            (None, None) if self.route.family == Family::Console => {
                return Err(Problem::unauthorised("sign in"));
            }
            (None, None) => "",
        };
        let principal = self.operations().authenticate(token, Some(self.address));
        self.principal = principal.map_err(|refusal| match token {
            "" => {
                Problem::unauthorised("log in, and send the token as X-Auth-Token or as a Bearer")
            }
            _ => self.problem(refusal),
        })?;
        self.request.keep_connection();
        Ok(())
    }

    pub fn operations(&self) -> &Rc<Operations> {
        &self.api.master.control.operations
    }

    pub fn runtime(&self) -> &Runtime {
        &self.api.master.control.runtime
    }

    /// What the first `{name}` in the route's path stands for.
    pub fn part(&self) -> &str {
        self.parts.first().map_or("", String::as_str)
    }

    /// A path of this server's, as its clients must write it.
    pub fn link(&self, path: &str) -> String {
        format!("{}{path}", self.api.settings.root_prefix)
    }

    /// Refuses unless `netapi_enable_clients` has one of these.
    pub fn need_client(&self, any_of: &[Client]) -> Result<()> {
        if any_of.iter().any(|client| self.api.settings.clients.contains(client)) {
            return Ok(());
        }
        let status = match self.route.family {
            Family::Salt => StatusCode::BAD_REQUEST,
            Family::Resources | Family::Own | Family::Console => StatusCode::FORBIDDEN,
        };
        let name = any_of.first().map_or("", |client| client.name());
        let advice = "add it to netapi_enable_clients in the master's config";
        Err(Problem::new(status, format!("Client disabled: '{name}'; {advice}")))
    }

    pub async fn posted(&mut self, most: usize) -> Result<Posted> {
        let text = self.request.text(most.min(self.api.settings.body_bytes)).await?;
        let encoding = self.request.header(header::CONTENT_TYPE).and_then(Encoding::of);
        match encoding.or(text.is_empty().then_some(Encoding::Text)) {
            Some(encoding) => Ok(Posted { text, encoding }),
            None => Err(Problem::new(
                StatusCode::NOT_ACCEPTABLE,
                "Content-Type must be application/json, application/x-yaml, text/plain or a form",
            )),
        }
    }

    /// Decodes a body and makes something of it. YAML's aliases can make a short text take long, and
    /// arguments may be YAML in any body, so one that could hold an alias does not run here.
    pub async fn decode<T: Send + 'static>(
        &self,
        Posted { text, encoding }: Posted,
        make: fn(Value, Posted) -> Result<T>,
    ) -> Result<T> {
        let has_anchor = text.contains("%26")
            || text.contains("\\u0026")
            || (encoding != Encoding::Form && text.contains('&'));
        let is_light = text.len() <= LIGHT_BODY_BYTES && encoding != Encoding::Yaml && !has_anchor;
        let is_json = matches!(encoding, Encoding::Json | Encoding::Text);
        let keeps_digits = is_json && self.route.family == Family::Salt;
        let work = move || {
            let quoted = keeps_digits.then(|| Encoding::Json.decode(&quote_long_numbers(&text)));
            let value = quoted.and_then(Result::ok).map_or_else(|| encoding.decode(&text), Ok)?;
            within_growth(weight(&value), &text)?;
            make(value, Posted { text, encoding })
        };
        if is_light {
            return work();
        }
        // A task of its own keeps its turn even if the client goes away.
        let (api, (tell, told)) = (self.api.clone(), async_channel::bounded(1));
        let is_stranger = self.route.needs == Needs::Credentials || self.is_open();
        self.runtime().spawn(async move {
            let decoder = if is_stranger { &api.strangers_decoder } else { &api.decoder };
            let _turn = decoder.acquire().await;
            if !tell.is_closed() {
                let _ = tell.try_send(api.master.control.runtime.unblock(work).await);
            }
        });
        told.recv().await.map_err(|_| Problem::unavailable("the master is stopping"))?
    }

    pub fn problem(&self, refusal: Refusal) -> Problem {
        let is_salts = self.route.family == Family::Salt;
        let status = match refusal.denial() {
            Some(Denial::Forbidden) if !is_salts => StatusCode::FORBIDDEN,
            Some(Denial::Slowed) if !is_salts => StatusCode::TOO_MANY_REQUESTS,
            Some(_) => StatusCode::UNAUTHORIZED,
            None if refusal.problem == control::Problem::Failed
                && self.api.master.control.store.check().is_err() =>
            {
                StatusCode::SERVICE_UNAVAILABLE
            }
            None if is_salts => StatusCode::BAD_REQUEST,
            None => StatusCode::CONFLICT,
        };
        Problem::new(status, refusal.message)
    }

    pub async fn execute<R: operations::Request>(&self, request: R) -> Result<R::Response> {
        let executed = self.operations().execute(&self.principal, request).await;
        executed.map_err(|refusal| self.problem(refusal))
    }

    /// Waits for a job or a runner, for as long as the caller's login lasts.
    pub async fn wait<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        let revoked = async {
            self.principal.revoked().await;
            Err(Problem::unauthorised("the login has ended; what it has started goes on"))
        };
        let waited = future::or(async { Ok(work.await) }, revoked);
        self.runtime().within(LONGEST_ANSWER_WAIT, waited).await.unwrap_or(Err(overdue()))
    }

    /// Calls one of the daemon's runners. The inner error is the runner's own failure.
    pub async fn run(
        &self,
        function: &str,
        args: Args,
        trace: Trace,
    ) -> Result<Result<Answer, String>> {
        let called = self.execute(RunRequest { function: function.into(), args, trace }).await?;
        self.unless_denied(self.wait(called.answer()).await?)
    }

    /// A runner may refuse its caller when it is already running.
    pub fn unless_denied<T>(&self, answer: Result<T, String>) -> Result<Result<T, String>> {
        match answer.map_err(Refusal::from) {
            Err(refusal) if refusal.denial().is_some() => Err(self.problem(refusal)),
            other => Ok(other.map_err(Into::into)),
        }
    }
}

pub(super) fn overdue() -> Problem {
    Problem::new(
        StatusCode::GATEWAY_TIMEOUT,
        "it has not ended in time, and goes on; see jobs.active",
    )
}

/// Refuses values that take far more memory than the text they were read from.
pub(super) fn within_growth(weight: usize, text: &str) -> Result<()> {
    match weight <= BODY_GROWTH * text.len().max(LIGHT_BODY_BYTES) {
        true => Ok(()),
        false => {
            Err(Problem::new(StatusCode::PAYLOAD_TOO_LARGE, "the body's aliases copy too much"))
        }
    }
}
