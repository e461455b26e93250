//! Signing on through an OpenID Connect provider.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use pinch_config::{Config, key};
use pinch_http::formats::{escaped, form};
use pinch_http::oidc::{Attempt, Discovered, Provider};
use pinch_http::{Format, Problem, Response, Result, StatusCode, header};
use pinch_value::Value;
use smol::lock::Semaphore;

use super::call::Call;
use super::sessions;
use crate::limits::{DISCOVERY_AGE, PROVIDER_CALLS, PROVIDER_QUEUE_TIME, SIGN_ON_TIME};

pub(super) struct SignOn {
    provider: Arc<Provider>,
    /// With the time until which it holds.
    discovered: RefCell<Option<(Duration, Arc<Discovered>)>>,
    calls: Arc<Semaphore>,
}

impl SignOn {
    /// `None` if `external_auth` has no `oidc`.
    pub fn new(config: &Config) -> Result<Option<Self>, String> {
        let Some(block) = config.get(key::external_auth).get("oidc").and_then(Value::as_map) else {
            return Ok(None);
        };
        let provider = Provider::new(block).map_err(|why| format!("external_auth: oidc: {why}"))?;
        let calls = Semaphore::new(PROVIDER_CALLS).into();
        Ok(Some(Self { provider: provider.into(), discovered: None.into(), calls }))
    }

    /// Anyone can cause these calls, so they may take only a few of the master's threads.
    async fn ask<T: Send + 'static>(
        &self,
        call: &Call<'_>,
        work: impl FnOnce(&Provider) -> Result<T, String> + Send + 'static,
    ) -> Result<Result<T, String>> {
        let turn = call.runtime().within(PROVIDER_QUEUE_TIME, self.calls.acquire_arc()).await;
        let turn = turn.ok_or(Problem::unavailable("too many sign-ons are under way"))?;
        let provider = self.provider.clone();
        Ok(call.runtime().unblock(move || (work(&provider), drop(turn)).0).await)
    }

    async fn discover(&self, call: &Call<'_>) -> Result<Arc<Discovered>> {
        let now = call.runtime().now();
        if let Some((_, known)) =
            self.discovered.borrow().as_ref().filter(|(until, _)| now < *until)
        {
            return Ok(known.clone());
        }
        let found = Arc::new(self.ask(call, Provider::discover).await?.map_err(at_fault)?);
        self.discovered.replace(Some((now + DISCOVERY_AGE, found.clone())));
        Ok(found)
    }
}

fn at_fault(reason: String) -> Problem {
    log::warn!("cannot use the OpenID Connect provider: {reason}");
    Problem::new(StatusCode::BAD_GATEWAY, format!("cannot use the provider: {reason}"))
}

/// With TLS, a name that a neighbouring host cannot set.
fn cookie_name(call: &Call<'_>) -> &'static str {
    if call.api.settings.is_secure(call.request) { "__Host-sign_on" } else { "sign_on" }
}

/// It must come back with a request that the provider's site starts, so it is not `Strict`.
fn cookie(call: &Call<'_>, value: &str, life: Duration) -> String {
    sessions::cookie(call, cookie_name(call), value, life.as_secs(), "Lax")
}

/// A browser takes `//host` and `/\host` for another site, and drops tabs first.
pub(super) fn is_own_page(path: &str) -> bool {
    let is_plain =
        path.len() <= 1024 && path.bytes().all(|it| it.is_ascii_graphic() && it != b'\\');
    is_plain && path.starts_with('/') && !path.starts_with("//")
}

fn sign_on(api: &Rc<super::Api>) -> Result<&SignOn> {
    api.sign_on.as_ref().ok_or(Problem::not_found("there is no provider"))
}

pub(super) async fn begin(call: &mut Call<'_>) -> Result<Response> {
    let (sign_on, attempt, query) = (sign_on(&call.api)?, Attempt::begin(), call.request.query());
    let next = query.str("next").unwrap_or_default();
    if !next.is_empty() && !is_own_page(next) {
        return Err(Problem::bad_request("next must be a path on this server"));
    }
    let url = sign_on
        .provider
        .sign_on_url(&*sign_on.discover(call).await?, &attempt)
        .map_err(at_fault)?;
    let kept = cookie(call, &format!("secret={}&next={}", attempt.0, escaped(next)), SIGN_ON_TIME);
    Ok(Response::empty(StatusCode::SEE_OTHER)
        .with(header::LOCATION, &url)
        .with(header::SET_COOKIE, &kept))
}

pub(super) async fn finish(call: &mut Call<'_>) -> Result<Response> {
    let (sign_on, query) = (sign_on(&call.api)?, call.request.query());
    let kept = form(call.request.cookie(cookie_name(call)).unwrap_or_default());
    let attempt = kept.str("secret").map(|secret| Attempt(secret.into()));
    let attempt = attempt.filter(|attempt| query.str("state") == Some(&attempt.state()));
    let attempt = attempt.ok_or(Problem::unauthorised(
        "this browser has not begun this sign-on, or took too long; begin again",
    ))?;
    let Some(code) = query.str("code").map(String::from) else {
        let said = query.str("error").unwrap_or("no code");
        return Err(Problem::unauthorised(format!("the provider has refused: {said:.100}")));
    };
    let found = sign_on.discover(call).await?;
    let person =
        sign_on.ask(call, move |provider| provider.redeem(&found, &attempt, &code)).await?;
    let person = person.map_err(|reason| {
        log::warn!("refused: a sign-on from {}: {reason}", call.address);
        Problem::unauthorised(format!("the sign-on has failed: {reason}"))
    })?;
    let session = call.operations().sign_on(&person.name, person.groups, Some(call.address)).await;
    let session = session.map_err(|refusal| match refusal.denial() {
        Some(_) => {
            Problem::new(StatusCode::FORBIDDEN, format!("{} has no access here", person.name))
        }
        None => call.problem(refusal),
    })?;
    let response = match kept.str("next").filter(|next| is_own_page(next)) {
        Some(next) => {
            let onward = Response::empty(StatusCode::SEE_OTHER).with(header::LOCATION, next);
            sessions::with_cookie(call, onward, &session)
        }
        None => sessions::welcome(call, Format::Json, &session),
    };
    Ok(response.with(header::SET_COOKIE, &cookie(call, "", Duration::ZERO)))
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_next_page_is_never_on_another_site() {
        assert!(super::is_own_page("/app?page=jobs#top"));
        for wrong in [
            "",
            "app",
            "//evil.example",
            "/\\evil.example",
            "/\t/evil.example",
            "https://evil.example",
        ] {
            assert!(!super::is_own_page(wrong), "{wrong}");
        }
    }
}
