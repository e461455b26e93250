//! Logging in and out, and the session's cookie.

use pinch_http::{Format, Problem, Response, Result, header};
use pinch_value::{Map, Value, map};

use super::call::{COOKIE, Call};
use super::lowstate;
use crate::limits::{LOGIN_BODY_BYTES, TOKENS_AT_ONCE};
use crate::operations::{Login, Principal, Session};

pub(super) fn login(call: &Call<'_>, given: &Map) -> Result<Login> {
    // YAML reads a password of digits as a number.
    let text = |key| {
        given
            .get(key)
            .filter(|it| matches!(it, Value::Str(_) | Value::Int(_)))
            .map(Value::to_string)
    };
    let (Some(username), Some(password), Some(eauth)) =
        (text("username"), text("password"), text("eauth"))
    else {
        return Err(Problem::unauthorised(
            "give username, password and eauth, or where one is taken a token",
        ));
    };
    if !call.api.settings.takes_password_of(&username, call.address) {
        log::warn!("refused: api_acl does not let {username:.256} log in from {}", call.address);
        return Err(Problem::unauthorised("api_acl does not allow this login from here"));
    }
    let token_expire = lowstate::seconds("token_expire", given.get("token_expire").cloned())?;
    Ok(Login { eauth, username, password, from: Some(call.address), token_expire })
}

/// Who a lowstate's own credentials say is asking.
pub(super) async fn principal(call: &Call<'_>, given: &Map) -> Result<Principal> {
    let principal = match given.get("token").filter(|token| token.truthy()) {
        Some(token) => call.operations().authenticate(&token.to_string(), Some(call.address)),
        None => call.operations().check_password(login(call, given)?).await,
    };
    principal.inspect(|_| call.request.keep_connection()).map_err(|refusal| call.problem(refusal))
}

async fn posted_credentials(call: &mut Call<'_>) -> Result<Vec<Map>> {
    let posted = call.posted(LOGIN_BODY_BYTES).await?;
    let lowstates = call.decode(posted, |body, posted| lowstate::read(body, &posted, None)).await?;
    Ok(lowstates.into_iter().map(|low| low.credentials).collect())
}

async fn open(call: &Call<'_>, given: &Map) -> Result<Session> {
    call.operations().log_in(login(call, given)?).await.map_err(|refusal| call.problem(refusal))
}

/// No script can read it, and a browser sends it only with this site's own requests.
pub(super) fn cookie(
    call: &Call<'_>,
    name: &str,
    value: &str,
    seconds: u64,
    same_site: &str,
) -> String {
    let secure = if call.api.settings.is_secure(call.request) { "; Secure" } else { "" };
    format!("{name}={value}; Max-Age={seconds}; Path=/; HttpOnly; SameSite={same_site}{secure}")
}

pub(super) fn with_cookie(call: &Call<'_>, response: Response, session: &Session) -> Response {
    let seconds = (session.expire - session.start).ceil() as u64;
    response.with(header::SET_COOKIE, &cookie(call, COOKIE, &session.token, seconds, "Strict"))
}

/// The answer to a login.
pub(super) fn welcome(call: &Call<'_>, format: Format, session: &Session) -> Response {
    let Session { token, start, expire, user, eauth, perms, .. } = session;
    let perms = if perms.truthy() { perms.clone() } else { Map::new().into() };
    let shown = map! {
        "token" => token, "expire" => *expire, "start" => *start, "user" => user, "eauth" => eauth, "perms" => perms,
    };
    let response = with_cookie(call, format.respond(map! { "return" => vec![shown] }), session);
    response.with(header::HeaderName::from_static("x-auth-token"), token)
}

pub(super) async fn invite(call: &mut Call<'_>) -> Result<Response> {
    let response =
        call.request.format()?.respond(map! { "status" => (), "return" => "Please log in" });
    Ok(response.with(header::WWW_AUTHENTICATE, "Session"))
}

pub(super) async fn log_in(call: &mut Call<'_>) -> Result<Response> {
    let (format, given) = (call.request.format()?, posted_credentials(call).await?);
    let session = open(call, given.first().unwrap_or(&Map::new())).await?;
    Ok(welcome(call, format, &session))
}

pub(super) async fn log_out(call: &mut Call<'_>) -> Result<Response> {
    let format = call.request.format()?;
    call.operations().log_out(&call.principal).await;
    let response = format.respond(map! { "return" => "Your token has been cleared" });
    Ok(response.with(header::SET_COOKIE, &cookie(call, COOKIE, "", 0, "Strict")))
}

pub(super) async fn tokens(call: &mut Call<'_>) -> Result<Response> {
    let (format, all) = (call.request.format()?, posted_credentials(call).await?);
    if all.len() > TOKENS_AT_ONCE {
        return Err(Problem::bad_request(format!("a request may ask for {TOKENS_AT_ONCE} tokens")));
    } else if !all
        .iter()
        .all(|given| ["username", "password", "eauth"].iter().all(|key| given.contains(key)))
    {
        return Err(Problem::bad_request("give username, password and eauth"));
    }
    let mut made = Vec::new();
    for given in &all {
        let Session { token, start, expire, user, eauth, groups, .. } = open(call, given).await?;
        let mut shown = map! { "token" => token, "start" => start, "expire" => expire, "name" => user, "eauth" => eauth };
        shown.extend((!groups.is_empty()).then_some(("groups", groups)));
        made.push(shown);
    }
    Ok(format.respond(made))
}
