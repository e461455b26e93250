//! Takes over an agent's WebSocket from the API's port.

use std::rc::Rc;

use pinch_http::{Request, Response, StatusCode, Upgraded, header};
use pinch_tunnel::Stream;
use pinch_tunnel::websocket::{PROTOCOL, Refusal, WebSocket, accept_value};

use super::Entrance;
use super::greeter::{Arrival, Opened};

impl Entrance {
    /// `None` if the request is not an agent's. An agent needs no login, since it proves its key
    /// inside, and from here on it counts among the gateway's connections and not the API's.
    pub fn upgrade(self: &Rc<Self>, request: &mut Request) -> Option<Response> {
        request.header(header::SEC_WEBSOCKET_PROTOCOL).filter(|it| *it == PROTOCOL)?;
        Some(self.take_over(request).unwrap_or_else(|Refusal { status, reason }| {
            let status = StatusCode::from_u16(status).unwrap_or(StatusCode::BAD_REQUEST);
            Response::new("text/plain", format!("{reason}\n")).status(status)
        }))
    }

    fn take_over(self: &Rc<Self>, request: &mut Request) -> Result<Response, Refusal> {
        let proof = accept_value(request.head.method == "GET", &|name| request.header(name))?;
        let forwarded = request.head.headers.get_all("x-forwarded-for").iter();
        let (peer, entrance) = (request.peer(), self.clone());
        let device = self
            .cores
            .sorting
            .proxies
            .client(peer.ip(), forwarded.map(|it| it.to_str().unwrap_or("")));
        let admit = async move |Upgraded { io, early }| {
            // The wait is bounded as the API's connections are: the oldest stranger makes way.
            entrance.until_room().await;
            let open = move || -> Opened {
                (Box::new(WebSocket::server(Box::new(Stream::new(io)), early)), device)
            };
            entrance.cores.admit(peer, Arrival::Upgraded(Box::new(open)));
        };
        if !request.upgrade(admit) {
            return Err(Refusal { status: 426, reason: "A WebSocket needs HTTP/1.1." });
        }
        Ok(Response::empty(StatusCode::SWITCHING_PROTOCOLS)
            .with(header::CONNECTION, "Upgrade")
            .with(header::UPGRADE, "websocket")
            .with(header::SEC_WEBSOCKET_ACCEPT, &proof)
            .with(header::SEC_WEBSOCKET_PROTOCOL, PROTOCOL))
    }
}
