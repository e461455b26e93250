//! A request whose head has arrived. Its body is read only if a route asks for it.

use std::future::poll_fn;
use std::net::SocketAddr;
use std::pin::Pin;
use std::rc::Rc;

use bytes::Bytes;
use http::header::{ACCEPT, AsHeaderName, COOKIE, EXPECT};
use http::{StatusCode, request};
use hyper::body::{Body, Incoming};
use hyper::upgrade::OnUpgrade;
use percent_encoding::percent_decode_str;
use pinch_link::within;
use pinch_value::Map;

use crate::formats::{form, quality};
use crate::limits::{BODY_TIME, DROPPED_BODY_BYTES, DROPPED_BODY_TIME};
use crate::server::Client;
use crate::{Format, Io, Problem, Result, Task};

pub struct Request {
    pub head: request::Parts,
    body: Incoming,
    client: Rc<Client>,
}

/// A connection that no longer speaks HTTP.
pub struct Upgraded {
    pub io: Box<dyn Io>,
    /// What the client has sent after its request, and `io` will not give again.
    pub early: Vec<u8>,
}

pub(crate) type Sequel = (OnUpgrade, Box<dyn FnOnce(Upgraded) -> Task>);

impl Request {
    pub(crate) fn new(request: http::Request<Incoming>, client: Rc<Client>) -> Self {
        let (head, body) = request.into_parts();
        Self { head, body, client }
    }

    /// The other end of the connection, which may be a proxy.
    pub fn peer(&self) -> SocketAddr {
        self.client.address
    }

    /// Says that the client has logged in, so that its connection does not make way for others.
    pub fn keep_connection(&self) {
        self.client.place.keep();
    }

    /// The header's first value, unless that is empty or not ASCII.
    pub fn header(&self, name: impl AsHeaderName) -> Option<&str> {
        self.head.headers.get(name)?.to_str().ok().filter(|value| !value.is_empty())
    }

    pub fn cookie(&self, name: &str) -> Option<&str> {
        let lines = self.head.headers.get_all(COOKIE).iter().map(|line| line.as_bytes());
        // Another program's cookie need not be text.
        let pairs = lines.flat_map(|line| line.split(|byte| *byte == b';'));
        let mut pairs = pairs.filter_map(|pair| str::from_utf8(pair).ok()?.trim().split_once('='));
        pairs.find(|(found, _)| *found == name).map(|(_, value)| value.trim_matches('"'))
    }

    pub fn query(&self) -> Map {
        form(self.head.uri.query().unwrap_or_default())
    }

    /// The path's segments, decoded, without the empty ones.
    pub fn segments(&self) -> Result<Vec<String>> {
        let segments = self.head.uri.path().split('/').filter(|segment| !segment.is_empty());
        let decoded = segments.map(|it| percent_decode_str(it).decode_utf8().map(Into::into));
        decoded.collect::<Result<_, _>>().map_err(|_| Problem::bad_request("the path is not UTF-8"))
    }

    fn quality(&self, media_type: &str) -> (u16, u8) {
        quality(self.header(ACCEPT).unwrap_or_default(), media_type)
    }

    /// The format that the client likes best; of two that it likes as well, JSON.
    pub fn format(&self) -> Result<Format> {
        let weighed = Format::ALL.map(|format| (self.quality(format.media_type()), format));
        let best = weighed.into_iter().rev().max_by_key(|(quality, _)| *quality);
        best.filter(|((weight, _), _)| *weight > 0).map(|(_, format)| format).ok_or_else(|| {
            let message = "the answer is application/json or application/x-yaml";
            Problem::new(StatusCode::NOT_ACCEPTABLE, message)
        })
    }

    /// Whether it names HTML before JSON, as a browser that opens a page does.
    pub fn wants_page(&self) -> bool {
        let html = self.quality("text/html");
        html.0 > 0 && html.1 == 2 && html > self.quality("application/json")
    }

    async fn next_piece(&mut self) -> Option<hyper::Result<Bytes>> {
        let frame = poll_fn(|context| Pin::new(&mut self.body).poll_frame(context)).await?;
        Some(frame.map(|frame| frame.into_data().unwrap_or_default()))
    }

    /// The body, which must be UTF-8 and have at most `most` bytes.
    pub async fn text(&mut self, most: usize) -> Result<String> {
        let too_large = || {
            let message = format!("the body is over {most} bytes");
            Err(Problem::new(StatusCode::PAYLOAD_TOO_LARGE, message))
        };
        if self.body.size_hint().lower() > most as u64 {
            return too_large();
        }
        let read = async {
            let mut bytes = Vec::new();
            while let Some(piece) = self.next_piece().await {
                let piece = piece.map_err(|_| Problem::bad_request("the body is cut short"))?;
                if bytes.len() + piece.len() > most {
                    return too_large();
                } else if !self.client.place.hold(bytes.len() + piece.len(), most) {
                    return Err(Problem::unavailable("too many large requests are under way"));
                }
                bytes.extend_from_slice(&piece);
            }
            String::from_utf8(bytes).map_err(|_| Problem::bad_request("the body is not UTF-8"))
        };
        within(BODY_TIME, read).await.unwrap_or_else(|| {
            let message = format!("the body has not arrived in {} seconds", BODY_TIME.as_secs());
            Err(Problem::new(StatusCode::REQUEST_TIMEOUT, message))
        })
    }

    /// Once the answer has been sent with status 101, gives the connection to `sequel`. It counts
    /// towards the limit on connections until that ends. False if the client asked for no upgrade.
    pub fn upgrade<F>(&mut self, sequel: impl FnOnce(Upgraded) -> F + 'static) -> bool
    where
        F: Future<Output = ()> + 'static,
    {
        let Some(upgrade) = self.head.extensions.remove::<OnUpgrade>() else { return false };
        self.client.sequel.set(Some((upgrade, Box::new(|upgraded| Box::pin(sequel(upgraded))))));
        true
    }

    /// Drops what is left of the body. To close on a client that is still sending would reset the
    /// connection, and it might never read the answer.
    pub(crate) async fn finish(mut self) {
        self.client.place.hold(0, 0);
        if self.body.is_end_stream() || self.head.headers.contains_key(EXPECT) {
            return;
        }
        let mut left = DROPPED_BODY_BYTES;
        let drain = async {
            while let (1.., Some(Ok(piece))) = (left, self.next_piece().await) {
                left = left.saturating_sub(piece.len());
            }
        };
        within(DROPPED_BODY_TIME, drain).await;
    }
}
