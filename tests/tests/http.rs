//! `http.query` against servers on loopback.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::thread::{self, JoinHandle};

use pinch_tests::{Fleet, Process, Ran, json, wait_for};

const HTTP_BODY_BYTES: usize = 16 * 1024 * 1024;

fn listen() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/hook", listener.local_addr().unwrap());
    (listener, url)
}

fn read_request(socket: &TcpStream) -> String {
    let (mut reader, mut request) = (BufReader::new(socket), String::new());
    while !request.ends_with("\r\n\r\n") {
        assert_ne!(reader.read_line(&mut request).unwrap(), 0);
    }
    let length = request.lines().find_map(|line| line.strip_prefix("content-length: "));
    let length = length.map_or(0, |length| length.parse().unwrap());
    reader.take(length).read_to_string(&mut request).unwrap();
    request
}

/// Answers one request, and gives it.
fn serve(status: &'static str, body: String) -> (String, JoinHandle<String>) {
    let (listener, url) = listen();
    let server = thread::spawn(move || {
        let (mut socket, _) = listener.accept().unwrap();
        let (request, length) = (read_request(&socket), body.len());
        let head = format!(
            "HTTP/1.1 {status}\r\ncontent-type: application/json\r\ncontent-length: {length}"
        );
        // A client may hang up on an answer that is too long.
        let _ = write!(socket, "{head}\r\n\r\n{body}");
        request
    });
    (url, server)
}

fn query(fleet: &Fleet, url: &str, options: &[&str]) -> Ran {
    fleet.run("pinch-run", &[&["--out=json", "http.query", url], options].concat())
}

#[test]
fn a_request_is_sent_as_it_is_described_and_its_answer_decoded() {
    let fleet = Fleet::of(&[]);
    let (url, server) = serve("201 Created", r#"{"ok": true}"#.into());
    let sent =
        ["method=POST", "params={q: 'a&b c'}", "data={n: [1, 2]}", "username=u", "password=p"];
    let asked = ["decode=True", "status=True", "headers=True"];
    let answer = query(&fleet, &url, &[&sent[..], &asked].concat()).expect(0, &[]).json();
    assert_eq!((&answer["status"], &answer["dict"]), (&json!(201), &json!({ "ok": true })));
    assert_eq!(answer["headers"]["Content-Type"], "application/json");
    let request = server.join().unwrap();
    assert!(request.starts_with("POST /hook?q=a%26b%20c HTTP/1.1"), "{request}");
    assert!(request.contains("Basic dTpw") && request.ends_with("\r\nn=1&n=2"), "{request}");

    let (url, server) = serve("404 Not Found", "gone".into());
    let sent = ["method=PUT", "data={a: 1}", "header_dict={Content-Type: application/json}"];
    let answer = query(&fleet, &url, &sent).expect(1, &[]).json();
    assert_eq!(answer, json!({ "error": "HTTP 404: Not Found", "status": 404, "body": "gone" }));
    assert!(server.join().unwrap().ends_with(r#"{"a": 1}"#));
    query(&fleet, &url, &[r#"header_dict={X-Note: "a\r\nb: c"}"#]).expect(1, &["X-Note"]);
}

#[test]
fn an_answer_is_bounded_in_size_and_time() {
    let fleet = Fleet::of(&[]);
    for (length, code, text) in [(HTTP_BODY_BYTES, 0, "body"), (HTTP_BODY_BYTES + 1, 1, "is over")]
    {
        let (url, server) = serve("200 OK", "x".repeat(length));
        query(&fleet, &url, &[]).expect(code, &[text]);
        server.join().unwrap();
    }
    let (_silent, url) = listen();
    query(&fleet, &url, &["timeout=0.2"]).expect(1, &["timeout"]);
}

#[test]
fn a_servers_certificate_must_be_trusted() {
    let fleet = Fleet::of(&[]);
    let openssl = |words: &str| {
        let mut command = Command::new("openssl");
        command.args(words.split_whitespace()).current_dir(fleet.root());
        command
    };
    let mut certify = openssl(
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out cert.pem \
         -subj /CN=test -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE",
    );
    assert!(certify.output().expect("openssl is installed").status.success());
    let serving = openssl("s_server -accept 127.0.0.1:0 -key key.pem -cert cert.pem -www");
    let server = Process::start(serving, &fleet.scratch_path("tls"));
    let url = wait_for("the server's port", || {
        Some(format!("https://{}/", server.stdout().split_once("ACCEPT ")?.1.split_once('\n')?.0))
    });
    query(&fleet, &url, &[]).expect(1, &["certificate"]);
    let trusted = format!("ca_bundle={}", fleet.path("cert.pem").display());
    query(&fleet, &url, &[&trusted]).expect(0, &["s_server"]);
    query(&fleet, &url, &["verify_ssl=False"]).expect(0, &["s_server"]);
}
