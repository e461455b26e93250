use std::net::Ipv4Addr;

use futures_lite::future::zip;
use pinch_link::transport::{read_some, write_all};

use super::*;
use crate::mock::Mock;
use crate::{Address, TrustedProxies};

const REQUEST: &str = "GET /x HTTP/1.1\r\nupgrade: WebSocket\r\nSec-WebSocket-Version: 13\r\n\
    Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\n";

async fn accept_on(lower: Mock) -> io::Result<WebSocket> {
    let accepted =
        accept(Box::new(lower), Ipv4Addr::LOCALHOST.into(), &TrustedProxies::default()).await;
    accepted.map(|(socket, _)| socket)
}

async fn read_up_to(transport: &dyn Transport, length: usize) -> Vec<u8> {
    let (mut bytes, mut chunk) = (Vec::new(), vec![0; 9000]);
    while bytes.len() < length
        && let Ok(read) = read_some(transport, &mut chunk).await
    {
        bytes.extend(&chunk[..read]);
    }
    bytes
}

#[test]
fn bytes_cross_both_ways_at_once_over_a_link_that_cuts_and_stalls() {
    for seed in 0..40 {
        let ((near, far), mut random) = (Mock::pair(seed), fastrand::Rng::with_seed(seed));
        let mut bytes = vec![0; random.usize(1..200_000)];
        random.fill(&mut bytes);
        let exchange = async |socket: &WebSocket| {
            let (sent, got) = zip(write_all(socket, &bytes), read_up_to(socket, bytes.len())).await;
            assert!(sent.is_ok() && got == bytes, "seed {seed}");
        };
        async_io::block_on(async {
            let address = Address::parse("ws://hub", 1).unwrap();
            let (client, server) = zip(connect(Box::new(near), &address), accept_on(far)).await;
            zip(exchange(&client.unwrap()), exchange(&server.unwrap())).await;
        });
    }
}

#[test]
fn frames_right_behind_the_request_are_read_and_a_ping_is_answered() {
    let frames = b"\r\n\x89\x82\0\0\0\0hi\x82\x81\0\0\0\0x\x88\x80\0\0\0\0\x82\x81\0\0\0\0y";
    for seed in 0..50 {
        let lower = Mock::ending(&[REQUEST.as_bytes(), frames].concat(), seed);
        async_io::block_on(async {
            let socket = accept_on(lower.clone()).await.unwrap();
            assert_eq!(read_up_to(&socket, 9).await, b"x");
            write_all(&socket, &[]).await.unwrap();
            let answer = b"Accept: s3pPLMBiTxaQ9kYGzzhZRbK+xOo=\r\n\r\n\x8a\x02hi";
            assert!(lower.written().ends_with(answer));
        });
    }
}

#[test]
fn what_is_not_an_agents_upgrade_is_answered_with_the_reason() {
    for (request, status) in [
        ("GET / HTTP/1.0\r\n".into(), "426"),
        (REQUEST.replace("GET", "POST"), "426"),
        (REQUEST.replace("13", "8"), "426"),
        (format!("{REQUEST}Origin: https://example.com\r\n"), "403"),
    ] {
        let lower = Mock::ending(format!("{request}\r\n").as_bytes(), 0);
        assert!(async_io::block_on(accept_on(lower.clone())).is_err());
        assert!(lower.written().starts_with(format!("HTTP/1.1 {status} ").as_bytes()), "{request}");
    }
}

#[test]
fn endless_empty_frames_do_not_hold_the_thread() {
    let empty = b"\x82\x80\0\0\0\0".repeat(100 * READS_IN_A_ROW);
    let socket = WebSocket::server(Box::new(Mock::ending(&[], 0)), empty);
    assert!(
        async_io::block_on(futures_lite::future::poll_once(read_some(&socket, &mut [0; 6])))
            .is_none()
    );
    assert!(!socket.early.borrow().is_empty());
}
