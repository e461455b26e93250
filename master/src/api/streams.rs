//! Events as they happen: as server-sent events, and over a WebSocket.

use pinch_http::limits::KEEP_ALIVE;
use pinch_http::{Body, Problem, Response, Result, header, socket};

use super::call::Call;
use super::feed::{Lines, Subscription};

pub(super) async fn events(call: &mut Call<'_>) -> Result<Response> {
    let (mut events, runtime) = (Subscription::open(call).await?, call.runtime().clone());
    let body = Body::produce(async move |outlet| {
        outlet.send("retry: 400\n").await;
        loop {
            match runtime.within(KEEP_ALIVE, events.next()).await {
                Some(Some(found)) => match &found[..] {
                    [one] => outlet.send(one.all.clone()).await,
                    _ => {
                        outlet
                            .send(Vec::from_iter(found.iter().map(|it| &it.all[..])).concat())
                            .await
                    }
                },
                Some(None) => return Ok(()),
                // To every client, a blank line with no event before it is nothing.
                None => outlet.send("\n").await,
            }
        }
    });
    // nginx would otherwise hold events back until it had a buffer's worth.
    let unbuffered = header::HeaderName::from_static("x-accel-buffering");
    Ok(Response::new("text/event-stream;charset=utf-8", body.await?).with(unbuffered, "no"))
}

pub(super) async fn socket(call: &mut Call<'_>) -> Result<Response> {
    if call.request.query().contains("format_events") {
        return Err(Problem::bad_request("format_events is not supported"));
    }
    let mut events = Subscription::open(call).await?;
    socket::accept(call.request, async move |socket| {
        socket
            .send_all(async || Some(events.next().await?.iter().map(Lines::data).collect()))
            .await;
    })
}
