//! A web proxy, which joins a connection to the master by `CONNECT`.

use std::io;

use base64ct::{Base64, Encoding};
use percent_encoding::percent_decode_str;
use pinch_link::Transport;
use pinch_link::transport::write_all;

use crate::Host;
use crate::http::Head;

/// It has no `Debug`, and no error repeats its URL or what the proxy says, so the password reaches
/// no log.
pub struct Proxy {
    pub host: Host,
    /// A whole header line, or nothing.
    authorization: String,
}

impl Proxy {
    /// `http://user:password@host:port`, of which only the host is needed.
    pub fn parse(url: &str) -> Result<Self, &'static str> {
        let is_scheme =
            |(word, _): &(&str, &str)| word.bytes().all(|it| it.is_ascii_alphanumeric());
        let (scheme, rest) = url.split_once("://").filter(is_scheme).unwrap_or(("http", url));
        if !scheme.eq_ignore_ascii_case("http") {
            return Err(
                "it must begin with http://; master_command serves any other kind of proxy",
            );
        }
        // The last @ counts, so a password works whether or not it is percent-encoded.
        let (login, host) = rest.rsplit_once('@').unwrap_or(("", rest));
        let host = Host::parse(host.strip_suffix('/').unwrap_or(host), 80)?;
        let mut authorization = String::new();
        if !login.is_empty() {
            let mut bytes: Vec<u8> = percent_decode_str(login).collect();
            if !login.contains(':') {
                bytes.push(b':');
            }
            authorization =
                format!("Proxy-Authorization: Basic {}\r\n", Base64::encode_string(&bytes));
        }
        Ok(Self { host, authorization })
    }

    /// Has the proxy at the other end of `transport` join it to `target`, whose name the proxy
    /// looks up.
    pub async fn join(&self, transport: &dyn Transport, target: &Host) -> io::Result<()> {
        let request = format!(
            "CONNECT {target} HTTP/1.1\r\nHost: {target}\r\nUser-Agent: pinch\r\n{}\r\n",
            self.authorization
        );
        write_all(transport, request.as_bytes()).await?;
        // The agent speaks first in a tunnel, so nothing that follows the head is the master's.
        let (head, _) = Head::read(transport).await?;
        let is_basic = |it: &str| it.to_ascii_lowercase().contains("basic");
        let mut challenges = head.values("Proxy-Authenticate");
        let status = head.status()?;
        let meaning = match status {
            200..300 => return Ok(()),
            401 | 407 if challenges.next().is_some_and(|it| !is_basic(it)) => {
                match challenges.any(is_basic) {
                    true => self.login_refused(),
                    false => "it takes no Basic login; reach it by master_command",
                }
            }
            401 | 407 => self.login_refused(),
            403 => "it forbids this host or port; most allow only port 443, as wss:// uses",
            500.. => "it cannot find or reach the master",
            _ => "it makes no tunnel",
        };
        Err(io::Error::other(format!("the proxy answered {status}: {meaning}")))
    }

    fn login_refused(&self) -> &'static str {
        match self.authorization.is_empty() {
            true => "it wants a user and password in master_proxy",
            false => "it refuses the user or password in master_proxy",
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mock::{Mock, jumble};

    fn login(url: &str) -> String {
        let header = Proxy::parse(url).unwrap().authorization;
        let encoded = header.trim_end().rsplit(' ').next().unwrap();
        String::from_utf8(Base64::decode_vec(encoded).unwrap()).unwrap()
    }

    #[test]
    fn a_password_may_be_written_plainly_or_encoded() {
        assert_eq!(login("http://proxy:3128/"), "");
        assert_eq!(login("me@proxy"), "me:");
        assert_eq!(login("me:a://b@proxy"), "me:a://b");
        assert_eq!(login("HTTP://CORP%5Cme:p%40ss%25@[::1]:8"), "CORP\\me:p@ss%");
        assert_eq!(login("http://me:p@s/s#:?@proxy"), "me:p@s/s#:?");
        assert!(Proxy::parse("socks5://proxy").err().unwrap().contains("master_command"));
    }

    #[test]
    fn no_password_moves_into_the_host_or_breaks_the_header() {
        let pieces = ["@", ":", "/", "://", "%0d", "%0a", "\r\n", "%", "x", "é", "[", "]"];
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..5000 {
            let url = format!("http://me:{}@proxy:8", jumble(&mut random, &pieces));
            let proxy = Proxy::parse(&url).unwrap();
            assert_eq!(proxy.host.to_string(), "proxy:8");
            assert_eq!(proxy.authorization.matches(['\r', '\n']).count(), 2);
        }
    }

    #[test]
    fn a_refusal_is_explained_without_the_proxys_own_words() {
        let (proxy, target) =
            (Proxy::parse("me:secret@p").unwrap(), Host::parse("::1", 7).unwrap());
        for (head, meaning) in [
            ("407 secret\r\nProxy-Authenticate: Basic realm=secret", "refuses the user"),
            ("407 x\r\nProxy-Authenticate: NTLM\r\nProxy-Authenticate: basic", "refuses the user"),
            ("407 x\r\nProxy-Authenticate: Negotiate", "master_command"),
            ("403 secret", "port 443"),
            ("503", "cannot find or reach"),
            ("302 secret", "no tunnel"),
        ] {
            let mock = Mock::ending(format!("HTTP/1.1 {head}\r\n\r\nsecret").as_bytes(), 0);
            let error = async_io::block_on(proxy.join(&mock, &target)).unwrap_err().to_string();
            assert!(error.contains(meaning) && !error.contains("secret"), "{error}");
            assert!(mock.written().starts_with(b"CONNECT [::1]:7 HTTP/1.1\r\nHost: [::1]:7\r\n"));
        }
    }
}
