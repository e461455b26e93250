//! As much of HTTP/1 as one request and its response need.

use std::io;

use pinch_link::Transport;
use pinch_link::transport::read_some;

use crate::invalid;
use crate::limits::HEAD_BYTES;

/// A request's or a response's first line and headers.
pub(crate) struct Head(String);

impl Head {
    /// Also gives the bytes that came after it.
    pub async fn read(transport: &dyn Transport) -> io::Result<(Self, Vec<u8>)> {
        let (mut bytes, mut chunk, mut line) = (Vec::new(), vec![0; 1024], 0);
        loop {
            let length = read_some(transport, &mut chunk).await?;
            for (at, &byte) in chunk[..length].iter().enumerate() {
                // Another protocol may never send a blank line, so it is told by its first byte.
                if bytes.is_empty() && !byte.is_ascii_uppercase() {
                    return Err(not_http());
                } else if bytes.len() == HEAD_BYTES {
                    return Err(invalid("its HTTP headers are too long"));
                } else if byte == b'\n' && matches!(bytes[line..], [] | [b'\r']) {
                    let head = Self(String::from_utf8_lossy(&bytes).into());
                    return Ok((head, chunk[at + 1..length].to_vec()));
                }
                bytes.push(byte);
                if byte == b'\n' {
                    line = bytes.len();
                }
            }
        }
    }

    /// A response's code. The rest of its text is the peer's own, and is never repeated.
    pub fn status(&self) -> io::Result<u16> {
        let code = self.0.strip_prefix("HTTP/1.").and_then(|it| it.split_ascii_whitespace().nth(1));
        code.and_then(|code| code.parse().ok()).ok_or_else(not_http)
    }

    pub fn is_get(&self) -> bool {
        self.0.starts_with("GET ")
    }

    /// The value of each header with this name.
    pub fn values(&self, name: &'static str) -> impl Iterator<Item = &str> {
        let headers = self.0.lines().skip(1).filter_map(|line| line.split_once(':'));
        headers.filter(move |(it, _)| it.eq_ignore_ascii_case(name)).map(|(_, value)| value.trim())
    }
}

fn not_http() -> io::Error {
    invalid("what answers there does not speak HTTP")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mock::{Mock, jumble};

    fn read(bytes: &[u8], seed: u64) -> io::Result<(Head, Vec<u8>)> {
        let mock = Mock::ending(bytes, seed);
        let (head, mut rest) = async_io::block_on(Head::read(&mock))?;
        rest.extend(mock.unread());
        Ok((head, rest))
    }

    #[test]
    fn a_head_ends_at_its_blank_line_however_it_is_cut() {
        let text = "HTTP/1.0 200 OK\r\nVIA: a \r\nOther: c\r\nvia:b:1\r\n\r\nrest\r\n\r\n";
        for seed in 0..200 {
            let text = if seed % 2 == 0 { text.into() } else { text.replacen('\r', "", 5) };
            let (head, rest) = read(text.as_bytes(), seed).unwrap();
            assert_eq!((head.status().unwrap(), &rest[..]), (200, &b"rest\r\n\r\n"[..]));
            assert_eq!(head.values("Via").collect::<Vec<_>>(), ["a", "b:1"]);
        }
    }

    #[test]
    fn an_endless_head_and_another_protocol_are_refused() {
        let refusal = |bytes: &[u8]| read(bytes, 0).err().unwrap().to_string();
        assert!(refusal(&[b'A'; HEAD_BYTES + 1]).contains("too long"));
        assert!(refusal(&[0x15, 3, 3]).contains("does not speak HTTP"));
        assert!(read(b"SSH-2.0 200\n\n", 0).unwrap().0.status().is_err());
    }

    #[test]
    fn no_byte_is_lost_from_any_input() {
        let pieces = ["HTTP/1.1", " ", "101", "\r", "\n", "\n", ":", "Via", "é", "\0"];
        let (mut random, mut heads) = (fastrand::Rng::with_seed(2), 0);
        for seed in 0..20_000 {
            let text = jumble(&mut random, &pieces);
            let Ok((head, rest)) = read(text.as_bytes(), seed) else { continue };
            assert_eq!([head.0.as_bytes(), b"\n", &rest].concat(), text.as_bytes());
            assert!(head.status().is_err() || text.starts_with("HTTP/1.1"));
            heads += 1;
        }
        assert!(heads > 100, "{heads}");
    }
}
