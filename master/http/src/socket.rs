//! WebSockets: answering the handshake, sending messages, and carrying a Unix socket's bytes.

use std::os::unix::net::UnixStream;

use async_tungstenite::WebSocketStream;
use async_tungstenite::tungstenite::Message;
use async_tungstenite::tungstenite::handshake::derive_accept_key;
use async_tungstenite::tungstenite::protocol::{Role, WebSocketConfig};
use http::StatusCode;
use http::header::{
    CONNECTION, SEC_WEBSOCKET_ACCEPT, SEC_WEBSOCKET_KEY, SEC_WEBSOCKET_VERSION, UPGRADE,
};
use pinch_link::within;
use smol::io::{AsyncReadExt, AsyncWriteExt};
use smol::stream::StreamExt;
use smol::{Async, future};

use crate::limits::{DROPPED_BODY_TIME, KEEP_ALIVE, MESSAGE_BYTES};
use crate::{Bytes, Io, Problem, Request, Response, Result, Upgraded};

pub struct Socket(pub(crate) WebSocketStream<Box<dyn Io>>);

pub(crate) fn config() -> Option<WebSocketConfig> {
    let config = WebSocketConfig::default().read_buffer_size(4096).write_buffer_size(0);
    Some(config.max_message_size(Some(MESSAGE_BYTES)).max_frame_size(Some(MESSAGE_BYTES)))
}

/// Answers a WebSocket's handshake, and then gives the bare connection to `sequel`.
pub fn handshake<F>(
    request: &mut Request,
    sequel: impl FnOnce(Upgraded) -> F + 'static,
) -> Result<Response>
where
    F: Future<Output = ()> + 'static,
{
    let is_asked = request.header(UPGRADE).is_some_and(|it| it.eq_ignore_ascii_case("websocket"))
        && request.header(SEC_WEBSOCKET_VERSION) == Some("13");
    match request.header(SEC_WEBSOCKET_KEY).map(|key| derive_accept_key(key.as_bytes())) {
        Some(proof) if is_asked && request.upgrade(sequel) => {
            let response = Response::empty(StatusCode::SWITCHING_PROTOCOLS);
            let response = response.with(CONNECTION, "Upgrade").with(UPGRADE, "websocket");
            Ok(response.with(SEC_WEBSOCKET_ACCEPT, &proof))
        }
        _ => Err(Problem::bad_request("this is a WebSocket, of version 13")),
    }
}

/// Answers a WebSocket's handshake, and then has `serve` speak on it.
pub fn accept(
    request: &mut Request,
    serve: impl AsyncFnOnce(Socket) + 'static,
) -> Result<Response> {
    handshake(request, async move |Upgraded { io, early }| {
        let stream = WebSocketStream::from_partially_read(io, early, Role::Server, config());
        serve(Socket(stream.await)).await;
    })
}

impl Socket {
    /// Sends the texts that `next` gives, until it gives `None` or the other side goes. What that
    /// side says is dropped. `next` must lose nothing if its future is dropped.
    pub async fn send_all(self, next: impl AsyncFnMut() -> Option<Vec<Bytes>>) {
        self.converse(next, async |_| {}).await;
    }

    /// As [`Self::send_all`], but each text of the other side's is given to `heard`.
    pub async fn converse(
        self,
        mut next: impl AsyncFnMut() -> Option<Vec<Bytes>>,
        mut heard: impl AsyncFnMut(&str),
    ) {
        let (mut sender, mut receiver) = self.0.split();
        let hear = async {
            while let Some(Ok(message)) = receiver.next().await {
                if let Message::Text(text) = message {
                    heard(&text).await;
                }
                future::yield_now().await;
            }
        };
        let speak = async {
            loop {
                let messages = match within(KEEP_ALIVE, next()).await {
                    Some(Some(texts)) => {
                        let texts = texts.into_iter().filter_map(|text| text.try_into().ok());
                        texts.map(Message::Text).collect()
                    }
                    Some(None) => return,
                    None => vec![Message::Ping(Default::default())],
                };
                for message in messages {
                    if sender.send(message).await.is_err() {
                        return;
                    }
                }
            }
        };
        future::or(hear, speak).await;
        within(DROPPED_BODY_TIME, sender.close(None)).await;
    }

    /// Carries bytes both ways, each no faster than they are taken, until either side ends.
    pub async fn bridge(self, local: Async<UnixStream>) {
        let (mut sender, mut receiver) = self.0.split();
        let inward = async {
            while let Some(Ok(message)) = receiver.next().await {
                if let Message::Binary(bytes) = message
                    && (&local).write_all(&bytes).await.is_err()
                {
                    // What the local side said before it closed is still to be sent.
                    future::pending::<()>().await;
                }
                future::yield_now().await;
            }
        };
        let outward = async {
            let mut buffer = vec![0; MESSAGE_BYTES];
            loop {
                let message = match within(KEEP_ALIVE, (&local).read(&mut buffer)).await {
                    Some(Ok(length @ 1..)) => Message::binary(buffer[..length].to_vec()),
                    Some(_) => return,
                    None => Message::Ping(Default::default()),
                };
                if sender.send(message).await.is_err() {
                    return;
                }
                future::yield_now().await;
            }
        };
        future::or(inward, outward).await;
        within(DROPPED_BODY_TIME, sender.close(None)).await;
    }
}
