//! Routes for whatever watches the master.

use pinch_http::{Response, Result, StatusCode};
use pinch_value::{Map, map};

use super::call::Call;
use crate::limits::READINESS_WAIT;
use crate::operations::Use;

pub(super) const TEXT: &str = "text/plain; charset=utf-8";

/// The thread that answers this is the one that serves agents.
pub(super) async fn health(_: &mut Call<'_>) -> Result<Response> {
    Ok(Response::new(TEXT, "ok\n"))
}

/// Anyone may ask, so the reason is left to the log.
pub(super) async fn readiness(call: &mut Call<'_>) -> Result<Response> {
    let store = &call.api.master.control.store;
    let read = call.runtime().within(READINESS_WAIT, store.epoch()).await;
    let trouble = match (store.check(), read) {
        (Ok(()), Some(Ok(_))) => return Ok(Response::new(TEXT, "ready\n")),
        (Err(_), _) => "not ready: the store takes no new work\n",
        _ => "not ready: the store cannot be read\n",
    };
    Ok(Response::new(TEXT, trouble).status(StatusCode::SERVICE_UNAVAILABLE))
}

async fn pass(call: &Call<'_>) -> Result<()> {
    if call.is_open() { Ok(()) } else { call.execute(Use::of("metrics")).await }
}

pub(super) async fn metrics(call: &mut Call<'_>) -> Result<Response> {
    pass(call).await?;
    Ok(Response::new(
        "text/plain; version=0.0.4; charset=utf-8",
        // Devices' ids are not for whoever can reach the port.
        super::metrics::page(&call.api, !call.is_open()).await,
    ))
}

/// Under the names that CherryPy gives them, since clients look for those.
pub(super) async fn stats(call: &mut Call<'_>) -> Result<Response> {
    pass(call).await?;
    let (api, now) = (&call.api, call.runtime().unix_time());
    let (uptime, requests) = (
        now.saturating_sub(api.started).as_secs_f64(),
        api.answered.borrow().values().sum::<u64>(),
    );
    let application = map! {
        "Enabled" => true,
        "Server Version" => concat!("pinch ", env!("CARGO_PKG_VERSION")),
        "Start Time" => api.started.as_secs_f64(),
        "Current Time" => now.as_secs_f64(),
        "Uptime" => uptime,
        "Total Requests" => requests,
        "Requests/Second" => requests as f64 / uptime.max(1.0),
    };
    let server = map! {
        "Enabled" => true,
        "Bind Address" => format!("{}:{}", api.settings.host, api.settings.port),
        "Requests" => requests,
        "Connections" => api.server.connections(),
        "Event Streams" => api.feeds.streams(),
        "Worker Threads" => Map::new(),
    };
    Ok(call
        .request
        .format()?
        .respond(map! { "CherryPy Applications" => application, "CherryPy HTTPServer" => server }))
}
