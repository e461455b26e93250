//! The HTTP exchange that begins a WebSocket.

use std::io;
use std::net::IpAddr;

use base64ct::{Base64, Encoding};
use pinch_link::Transport;
use pinch_link::transport::write_all;
use sha1::{Digest, Sha1};

use super::WebSocket;
use crate::http::Head;
use crate::{Address, TrustedProxies};

/// In `Sec-WebSocket-Protocol`. It tells an agent from the API's clients on a port that has both.
pub const PROTOCOL: &str = "pinch-link";

/// The agent's side.
///
/// `Sec-WebSocket-Accept` is not checked: that would add SHA-1 to the smallest agent, and Noise
/// proves far more a moment later.
pub async fn connect(lower: Box<dyn Transport>, address: &Address) -> io::Result<WebSocket> {
    let request = format!(
        "GET {} HTTP/1.1\r\nHost: {}\r\nUser-Agent: pinch\r\nConnection: Upgrade\r\n\
         Upgrade: websocket\r\nSec-WebSocket-Version: 13\r\nSec-WebSocket-Key: {}\r\n\
         Sec-WebSocket-Protocol: {PROTOCOL}\r\n\r\n",
        address.path(),
        address.authority(),
        Base64::encode_string(&pinch_link::random::<16>())
    );
    write_all(&*lower, request.as_bytes()).await?;
    let (head, early) = Head::read(&*lower).await?;
    let status = head.status()?;
    let meaning = match status {
        101 => return Ok(WebSocket::new(lower, true, early)),
        200..300 | 404 => "that path does not lead to the master, or a captive portal answers",
        300..400 => "it redirects, to https or to a captive portal, and that is not followed",
        400 => "the port may be one for wss://, or a proxy has changed the request",
        401 | 403 | 407 | 511 => "it wants a login, or forbids this device",
        426 => "a proxy on the way does not pass on the Upgrade and Connection headers",
        500.. => "it cannot reach the master, or that is too old for WebSockets",
        _ => "it opens no WebSocket",
    };
    Err(io::Error::other(format!("the web server answered {status}: {meaning}")))
}

/// Why the master opens no WebSocket.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Refusal {
    pub status: u16,
    pub reason: &'static str,
}

/// Checks a request, of which `header` gives the first value under a name, and gives the response's
/// `Sec-WebSocket-Accept`.
pub fn accept_value<'a>(
    is_get: bool,
    header: &dyn Fn(&'static str) -> Option<&'a str>,
) -> Result<String, Refusal> {
    let is_upgrade = is_get
        && header("upgrade").is_some_and(|it| it.eq_ignore_ascii_case("websocket"))
        && header("sec-websocket-version") == Some("13");
    let Some(key) = header("sec-websocket-key").filter(|_| is_upgrade) else {
        let reason = "This is a pinch master. Agents upgrade to a WebSocket here, so a reverse \
                      proxy must use HTTP/1.1 and pass on the Upgrade and Connection headers.";
        return Err(Refusal { status: 426, reason });
    };
    // Browsers always send it. A page must not reach a master through its visitor's network.
    if header("origin").is_some() {
        return Err(Refusal { status: 403, reason: "An agent sends no Origin header." });
    }
    let hash = Sha1::new_with_prefix(key).chain_update("258EAFA5-E914-47DA-95CA-C5AB0DC85B11");
    Ok(Base64::encode_string(&hash.finalize()))
}

/// The master's side, for a connection from `peer`. Also gives the device's address.
pub async fn accept(
    lower: Box<dyn Transport>,
    peer: IpAddr,
    proxies: &TrustedProxies,
) -> io::Result<(WebSocket, IpAddr)> {
    let (head, early) = Head::read(&*lower).await?;
    let accepted = accept_value(head.is_get(), &|name| head.values(name).next());
    let response = match &accepted {
        Ok(value) => {
            let is_offered = head.values("sec-websocket-protocol").any(|it| it == PROTOCOL);
            let protocol = is_offered.then(|| format!("Sec-WebSocket-Protocol: {PROTOCOL}\r\n"));
            format!(
                "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\
                 Sec-WebSocket-Accept: {value}\r\n{}\r\n",
                protocol.unwrap_or_default()
            )
        }
        Err(Refusal { status, reason }) => format!(
            "HTTP/1.1 {status} No WebSocket\r\nConnection: close\r\nUpgrade: websocket\r\n\
             Sec-WebSocket-Version: 13\r\nContent-Type: text/plain\r\nContent-Length: {}\r\n\r\n\
             {reason}\n",
            reason.len() + 1
        ),
    };
    write_all(&*lower, response.as_bytes()).await?;
    accepted.map_err(|refusal| io::Error::other(refusal.reason))?;
    let address = proxies.client(peer, head.values("x-forwarded-for"));
    Ok((WebSocket::server(lower, early), address))
}
