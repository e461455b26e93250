//! Reaches a master's control socket through its API, for the commands on another machine.

use std::net::IpAddr;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::Arc;

use async_tungstenite::client_async_with_config;
use async_tungstenite::tungstenite::Error as SocketError;
use async_tungstenite::tungstenite::client::IntoClientRequest;
use futures_rustls::TlsConnector;
use futures_rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use futures_rustls::rustls::client::WebPkiServerVerifier;
use futures_rustls::rustls::client::danger::{
    HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier,
};
use futures_rustls::rustls::{
    ClientConfig, DigitallySignedStruct, Error as TlsError, RootCertStore, SignatureScheme,
};
use http::Uri;
use http::header::{AUTHORIZATION, HeaderValue};
use pinch_link::within;
use pinch_value::json;
use smol::Async;
use smol::net::TcpStream;

use crate::limits::{DIAL_TIME, STALL_TIME};
use crate::socket::{self, Socket};
use crate::{Io, tls};

/// Where the API carries the control protocol.
pub const PATH: &str = "/commands";

pub struct Remote {
    url: String,
    host: String,
    port: u16,
    tls: Option<TlsConnector>,
    bearer: HeaderValue,
}

pub(crate) fn is_loopback(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    host == "localhost" || address.is_ok_and(|address| address.is_loopback())
}

pub struct Unreached {
    pub reason: String,
    /// The master has answered, and will not take the token.
    pub is_refusal: bool,
}

impl From<String> for Unreached {
    fn from(reason: String) -> Self {
        Self { reason, is_refusal: false }
    }
}

impl Remote {
    /// `trusted` is a file of certificates, to be trusted in the place of the system's.
    pub fn new(url: &str, token: &str, trusted: Option<&Path>) -> Result<Self, String> {
        let wrong = || format!("{url:?} is not a URL such as https://master.example.com:8000");
        let parsed: Uri = url.parse().map_err(|_| wrong())?;
        let (port, tls) = match parsed.scheme_str() {
            Some("https") => (443, Some(connector(trusted)?)),
            Some("http") => (80, None),
            _ => return Err(wrong()),
        };
        let host = parsed.host().filter(|_| parsed.query().is_none()).ok_or_else(wrong)?;
        if tls.is_none() && !is_loopback(host) {
            log::warn!("{url} has no TLS, so the token can be read on its way");
        }
        let bearer = HeaderValue::from_str(&format!("Bearer {}", token.trim()));
        Ok(Self {
            url: url.trim_end_matches('/').into(),
            host: host.trim_matches(['[', ']']).into(),
            port: parsed.port_u16().unwrap_or(port),
            tls,
            bearer: bearer.map_err(|_| "the token must be one line of text")?,
        })
    }

    pub fn host(&self) -> &str {
        &self.host
    }

    /// Gives a socket that acts as the master's own does. A thread carries its bytes.
    pub fn connect(&self) -> Result<UnixStream, Unreached> {
        let socket = smol::block_on(within(DIAL_TIME, self.dial()))
            .unwrap_or_else(|| Err(format!("no answer in {} seconds", DIAL_TIME.as_secs()).into()))
            .map_err(|why| Unreached {
                reason: format!("cannot use the master at {}: {}", self.url, why.reason),
                ..why
            })?;
        let bridged = UnixStream::pair().and_then(|(near, far)| {
            let far = Async::new(far)?;
            std::thread::Builder::new().spawn(|| smol::block_on(socket.bridge(far)))?;
            Ok(near)
        });
        bridged.map_err(|error| format!("cannot make a socket: {error}").into())
    }

    async fn dial(&self) -> Result<Socket, Unreached> {
        let tcp = TcpStream::connect((&*self.host, self.port)).await.map_err(words)?;
        tcp.set_nodelay(true).map_err(words)?;
        rustix::net::sockopt::set_tcp_user_timeout(&tcp, STALL_TIME.as_millis() as u32)
            .map_err(words)?;
        let io: Box<dyn Io> = match &self.tls {
            None => Box::new(tcp),
            Some(tls) => {
                let name = ServerName::try_from(self.host.clone()).map_err(words)?;
                Box::new(tls.connect(name, tcp).await.map_err(|error| {
                    match error.get_ref().and_then(|it| it.downcast_ref()) {
                        Some(TlsError::InvalidCertificate(_)) => {
                            format!(
                                "{error}; name its certificate or its authority's with --ca-file"
                            )
                        }
                        _ => format!("no TLS handshake: {error}"),
                    }
                })?)
            }
        };
        let url = format!("ws{}{PATH}", &self.url["http".len()..]);
        let mut request = url.into_client_request().map_err(words)?;
        request.headers_mut().insert(AUTHORIZATION, self.bearer.clone());
        match client_async_with_config(request, io, socket::config()).await {
            Ok((stream, _)) => Ok(Socket(stream)),
            Err(SocketError::Http(refusal)) => {
                let body = String::from_utf8_lossy(refusal.body().as_deref().unwrap_or_default());
                let said = json::parse(&body).ok().and_then(|it| it.get("return").cloned());
                let reason = said.map_or(refusal.status().to_string(), |said| said.to_string());
                Err(Unreached {
                    reason,
                    is_refusal: matches!(refusal.status().as_u16(), 401 | 403),
                })
            }
            Err(SocketError::Protocol(error)) if self.tls.is_none() => {
                Err(format!("{error}; if it has TLS, the URL begins with https://").into())
            }
            Err(error) => Err(words(error).into()),
        }
    }
}

fn words(error: impl ToString) -> String {
    error.to_string()
}

fn connector(trusted: Option<&Path>) -> Result<TlsConnector, String> {
    let (found, mut roots) = (tls::roots(trusted)?, RootCertStore::empty());
    roots.add_parsable_certificates(found.iter().cloned());
    let provider = tls::provider();
    let usual = WebPkiServerVerifier::builder_with_provider(roots.into(), provider.clone()).build();
    let usual = usual.map_err(|_| "no certificate is trusted here; name one with --ca-file")?;
    let pinned = if trusted.is_some() { found } else { Vec::new() };
    let config = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .map_err(words)?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(PinnedOrUsual { pinned, usual }))
        .with_no_client_auth();
    Ok(Arc::new(config).into())
}

/// Also accepts exactly the certificate that the user has named. One from `openssl req -x509` says
/// that it is an authority, and the usual check refuses such a one as a server's own.
#[derive(Debug)]
struct PinnedOrUsual {
    pinned: Vec<CertificateDer<'static>>,
    usual: Arc<WebPkiServerVerifier>,
}

impl ServerCertVerifier for PinnedOrUsual {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, TlsError> {
        match self.pinned.contains(own) {
            true => Ok(ServerCertVerified::assertion()),
            false => self.usual.verify_server_cert(own, chain, name, ocsp, now),
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        own: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, TlsError> {
        self.usual.verify_tls12_signature(message, own, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        own: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, TlsError> {
        self.usual.verify_tls13_signature(message, own, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.usual.supported_verify_schemes()
    }
}
