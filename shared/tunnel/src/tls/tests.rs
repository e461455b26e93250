//! The client against rustls, and against records that are forged with that server's keys.

use std::io::{Read as _, Write as _};
use std::sync::{Arc, Mutex};

use aes_gcm::{AeadInPlace, Aes128Gcm, KeyInit};
use futures_lite::future::or;
use pinch_link::transport::{read_some, write_all};
use rustls::crypto::ring;
use rustls::crypto::tls13::OkmBlock;
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{KeyLog, ServerConfig, ServerConnection};

use super::*;
use crate::mock::Mock;

#[derive(Debug, Default)]
struct Secrets(Mutex<Vec<(String, Vec<u8>)>>);

impl KeyLog for Secrets {
    fn log(&self, label: &str, _: &[u8], secret: &[u8]) {
        self.0.lock().unwrap().push((label.into(), secret.into()));
    }
}

struct Server {
    connection: ServerConnection,
    secrets: Arc<Secrets>,
    wire: Mock,
}

impl Server {
    /// Its certificate is rubbish.
    fn new(wire: Mock) -> Self {
        let key =
            [b"\x30\x2e\x02\x01\x00\x30\x05\x06\x03\x2b\x65\x70\x04\x22\x04\x20", &[7; 32][..]];
        let key = ring::sign::any_eddsa_type(&PrivatePkcs8KeyDer::from(key.concat())).unwrap();
        let certified = SingleCertAndKey::from(CertifiedKey::new(vec![vec![1; 9].into()], key));
        #[allow(deprecated, reason = "the client has no post-quantum group either")]
        let builder = ServerConfig::builder_with_provider(ring::default_provider().into());
        let builder = builder.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
        let mut config = builder.with_cert_resolver(Arc::new(certified));
        let secrets = Arc::<Secrets>::default();
        config.key_log = secrets.clone();
        Self { connection: ServerConnection::new(config.into()).unwrap(), secrets, wire }
    }

    /// Takes some input, sends back the data in it, and gives all that is to be sent.
    async fn answer(&mut self) -> Vec<u8> {
        let (mut input, mut data, mut output) = ([0; 2000], Vec::new(), Vec::new());
        let length = read_some(&self.wire, &mut input).await.unwrap();
        assert_eq!(self.connection.read_tls(&mut &input[..length]).unwrap(), length);
        self.connection.process_new_packets().unwrap();
        let _ = self.connection.reader().read_to_end(&mut data);
        self.connection.writer().write_all(&data).unwrap();
        while self.connection.write_tls(&mut output).unwrap() > 0 {}
        output
    }

    async fn echo<T>(&mut self) -> T {
        loop {
            let output = self.answer().await;
            write_all(&self.wire, &output).await.unwrap();
        }
    }

    /// The cipher and the first nonce under one of its secrets.
    fn keys(&self, label: &str) -> (Aes128Gcm, [u8; 12]) {
        let secrets = self.secrets.0.lock().unwrap();
        let secret = OkmBlock::new(&secrets.iter().find(|it| it.0 == label).unwrap().1);
        let suite = ring::cipher_suite::TLS13_AES_128_GCM_SHA256.tls13().unwrap();
        let expander = suite.hkdf_provider.expander_for_okm(&secret);
        let (mut key, mut nonce) = ([0; 16], [0; 12]);
        expander.expand_slice(&[b"\0\x10\x09tls13 key\0"], &mut key).unwrap();
        expander.expand_slice(&[b"\0\x0c\x08tls13 iv\0"], &mut nonce).unwrap();
        (Aes128Gcm::new(&key.into()), nonce)
    }

    /// The first record under a secret. `plain` ends with its kind.
    fn forge(&self, label: &str, plain: &[u8]) -> Vec<u8> {
        let ((cipher, nonce), mut body) = (self.keys(label), plain.to_vec());
        let [high, low] = (plain.len() as u16 + 16).to_be_bytes();
        let header = [APPLICATION_DATA, 3, 3, high, low];
        let tag = cipher.encrypt_in_place_detached(&nonce.into(), &header, &mut body).unwrap();
        [&header[..], &body, &tag].concat()
    }
}

async fn open(wire: Mock) -> io::Result<Tls> {
    connect(Box::new(wire), &Host::parse("hub.example.", 443).unwrap()).await
}

fn connected(seed: u64) -> (Tls, Server) {
    let (near, far) = Mock::pair(seed);
    let mut server = Server::new(far);
    (async_io::block_on(or(open(near), server.echo())).unwrap(), server)
}

#[test]
fn bytes_cross_both_ways_at_once_over_a_link_that_cuts_and_stalls() {
    for seed in 0..4 {
        let (tls, mut server) = connected(seed);
        assert_eq!(server.connection.server_name(), Some("hub.example"));
        let (mut sent, mut got) = (vec![0; 100_000], Vec::<u8>::new());
        fastrand::Rng::with_seed(seed).fill(&mut sent);
        let receive = async {
            let mut chunk = vec![0; [1, 700, 20_000, 200_000][seed as usize]];
            while got.len() < sent.len() {
                let length = read_some(&tls, &mut chunk).await.unwrap();
                got.extend(&chunk[..length]);
            }
        };
        let exchange = futures_lite::future::zip(write_all(&tls, &sent), receive);
        async_io::block_on(or(exchange, server.echo())).0.unwrap();
        assert!(got == sent);
    }
}

/// Without this crate's guards, all but the key update make the library panic.
#[test]
fn records_that_have_no_place_after_the_handshake_cost_only_the_connection() {
    let extensions = b"\x08\0\0\x02\0\0";
    let ticket = b"\x04\0\0\x15\0\0\0\0\0\0\0\0\0\0\0\0\0";
    let forgeries: [&[u8]; 4] = [
        b"",
        b"\x18\0\0\x01\0\x16",
        &[&extensions[..], b"\x16\0\0"].concat(),
        &[&ticket[..], extensions, b"\x16"].concat(),
    ];
    for plain in forgeries.map(Some).into_iter().chain([None]) {
        let (tls, server) = connected(0);
        let mut wire = plain.map_or(vec![], |it| server.forge("SERVER_TRAFFIC_SECRET_0", it));
        wire.extend([&b"\x16\x03\x03\0\x06"[..], extensions].concat());
        async_io::block_on(write_all(&server.wire, &wire)).unwrap();
        let error = async_io::block_on(read_some(&tls, &mut [0])).unwrap_err().to_string();
        let expected = if plain == Some(b"") { "CryptoError" } else { "not encrypted" };
        assert!(error.contains(expected), "{plain:?}: {error}");
    }
}

#[test]
fn a_damaged_handshake_is_an_error() {
    for seed in 0..60 {
        let ((near, far), mut random) = (Mock::pair(seed), fastrand::Rng::with_seed(seed));
        let mut server = Server::new(far);
        let serve = async {
            let mut flight = Vec::new();
            while flight.is_empty() {
                flight = server.answer().await;
            }
            let hello = 5 + usize::from(flight[4]);
            let start = hello + if flight[hello] == APPLICATION_DATA { 0 } else { 6 };
            let record = flight.split_off(start);
            let (cipher, nonce) = server.keys("SERVER_HANDSHAKE_TRAFFIC_SECRET");
            let (body, tag) = record[5..].split_at(record.len() - 5 - 16);
            let mut plain = body.to_vec();
            cipher
                .decrypt_in_place_detached(&nonce.into(), &record[..5], &mut plain, tag.into())
                .unwrap();
            let damaged = if seed % 3 == 0 { &mut flight[5..hello] } else { &mut plain[..] };
            damaged[random.usize(..damaged.len())] ^= random.u8(1..);
            flight.extend(server.forge("SERVER_HANDSHAKE_TRAFFIC_SECRET", &plain));
            // A client that waits for more gets an alert.
            flight.extend(b"\x15\x03\x03\0\x02\x02\x28");
            write_all(&server.wire, &flight).await.unwrap();
            std::future::pending().await
        };
        assert!(async_io::block_on(or(open(near), serve)).is_err(), "seed {seed}");
    }
}

#[test]
fn a_server_of_another_kind_is_named() {
    for (answer, cause) in [
        (&b"HTTP/1.1 400 Bad Request\r\n"[..], "does not speak TLS"),
        (b"\x15\x03\x03\0\x02\x02\x46", "has no TLS 1.3"),
        (b"", "closed"),
    ] {
        let error = async_io::block_on(open(Mock::ending(answer, 0))).err().unwrap().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn records_are_followed_however_they_are_cut() {
    let mut random = fastrand::Rng::with_seed(5);
    for _ in 0..500 {
        let (mut place, kind) = (Place::default(), random.u8(22..=23));
        let mut wire = Vec::new();
        for kind in [23, 23, kind, 23] {
            let length = [0_u16, 1, 256, 700][random.usize(..4)];
            wire.extend([kind, 3, 3].into_iter().chain(length.to_be_bytes()));
            wire.resize(wire.len() + usize::from(length), 22);
        }
        let pieces = wire.chunks(random.usize(1..400));
        assert_eq!(pieces.filter(|it| !place.pass(it)).count(), usize::from(kind == 22));
        assert_eq!(place.at, 0);
    }
}
