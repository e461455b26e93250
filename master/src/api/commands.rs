//! The operator's commands from another machine: the control protocol, over a WebSocket.

use std::os::unix::net::UnixStream;

use pinch_http::{Problem, Response, Result, socket};
use smol::{Async, future};

use super::call::Call;
use super::lowstate::Client;
use crate::control;

pub(super) async fn carry(call: &mut Call<'_>) -> Result<Response> {
    // One connection can ask for anything, so it must not open what the config has left shut.
    for client in [Client::Local, Client::Runner, Client::Wheel] {
        call.need_client(&[client])?;
    }
    let place = call.api.commands.try_acquire_arc();
    let place = place.ok_or(Problem::unavailable("too many commands are connected"))?;
    let (near, far) = Async::<UnixStream>::pair().map_err(Problem::unavailable)?;
    let (control, principal) = (call.api.master.control.clone(), call.principal.clone());
    socket::accept(call.request, async move |socket| {
        let served = control::serve_as(control, far, principal.clone());
        let both = async {
            future::zip(served, socket.bridge(near)).await;
        };
        future::or(principal.revoked(), both).await;
        drop(place);
    })
}
