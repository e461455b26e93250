//! A fleet whose master serves the HTTP API, and a client for it.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};

use ureq::http::{HeaderMap, Request};

use crate::{Fleet, Json, PATIENCE, Plan, json, reserve_port};

/// Any name can log in with it, by the backend `sharedsecret`.
pub const PASSWORD: &str = "open sesame";

pub struct Site {
    pub fleet: Fleet,
    pub port: u16,
    _reserved: TcpListener,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
}

impl Reply {
    #[track_caller]
    pub fn json(&self, status: u16) -> Json {
        assert_eq!(self.status, status, "{:.500}", self.text);
        serde_json::from_str(&self.text).unwrap_or_else(|_| panic!("no JSON: {:.500}", self.text))
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }
}

impl Site {
    /// `rest` adds to `rest_cherrypy`, and `master` to the master's config. `admin` may do
    /// anything, `viewer` has that role, and `pinger` may only ping.
    pub fn start(plan: Plan, rest: Json, master: Json) -> Self {
        let (port, reserved) = reserve_port();
        let mut config = json!({
            "rest_cherrypy": {"host": "127.0.0.1", "port": port, "disable_ssl": true},
            "netapi_enable_clients": ["local", "local_async", "local_batch", "runner", "wheel"],
            "sharedsecret": PASSWORD,
            "external_auth": {"sharedsecret": {
                "admin": [".*", "@runner", "@wheel"], "viewer": ["role:viewer"], "pinger": ["test.ping"],
            }},
        });
        let add = |to: &mut Json, more: Json| {
            to.as_object_mut().unwrap().extend(more.as_object().cloned().unwrap_or_default());
        };
        add(&mut config["rest_cherrypy"], rest);
        add(&mut config, master);
        Self { fleet: plan.master(config).start(), port, _reserved: reserved }
    }

    /// With no `rest_cherrypy`. Its port is for `console.setup`.
    pub fn without_api(plan: Plan) -> Self {
        let (port, reserved) = reserve_port();
        Self { fleet: plan.start(), port, _reserved: reserved }
    }

    pub fn of(agents: &[&str]) -> Self {
        Self::start(Fleet::plan().agents(agents), json!({}), json!({}))
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://127.0.0.1:{}{path}", self.port)
    }

    pub fn send(&self, method: &str, path: &str, headers: &[(&str, &str)], body: &str) -> Reply {
        let config = ureq::Agent::config_builder().http_status_as_error(false).max_redirects(0);
        let agent = config.proxy(None).timeout_global(Some(PATIENCE)).build().new_agent();
        let request = Request::builder().method(method).uri(self.url(path));
        let request = headers.iter().fold(request, |it, (name, value)| it.header(*name, *value));
        let sent = match body {
            "" => agent.run(request.body(()).unwrap()),
            body => agent.run(request.body(body).unwrap()),
        };
        let (head, body) = sent.expect("the master answers").into_parts();
        let text = body.into_with_config().limit(u64::MAX).read_to_string().expect("a whole body");
        Reply { status: head.status.as_u16(), headers: head.headers, text }
    }

    /// With a token, and with a body of JSON unless that is null.
    pub fn ask(&self, token: &str, method: &str, path: &str, body: Json) -> Reply {
        let bearer = format!("Bearer {token}");
        let headers = [("authorization", &*bearer), ("content-type", "application/json")];
        self.send(
            method,
            path,
            &headers,
            &if body.is_null() { String::new() } else { body.to_string() },
        )
    }

    pub fn get(&self, token: &str, path: &str) -> Reply {
        self.ask(token, "GET", path, Json::Null)
    }

    /// Gives the token.
    pub fn log_in(&self, user: &str) -> String {
        let credentials = json!({"username": user, "password": PASSWORD, "eauth": "sharedsecret"});
        let session = self.ask("", "POST", "/login", credentials).json(200);
        session["return"][0]["token"].as_str().unwrap().into()
    }

    /// The answer to one lowstate.
    #[track_caller]
    pub fn call(&self, token: &str, lowstate: Json) -> Json {
        self.ask(token, "POST", "/", lowstate).json(200)["return"][0].take()
    }

    /// Sends these very bytes, and reads nothing.
    pub fn raw(&self, bytes: &[u8]) -> Wire {
        let mut socket = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port)).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        // The master may hang up on them before it has them all.
        let _ = socket.write_all(bytes);
        Wire(BufReader::new(socket))
    }

    /// An open `/events`, without chunks in its way.
    pub fn events(&self, token: &str) -> Wire {
        let mut wire =
            self.raw(format!("GET /events HTTP/1.0\r\nX-Auth-Token: {token}\r\n\r\n").as_bytes());
        assert_eq!(wire.status(), Some(200));
        wire
    }
}

pub struct Wire(pub BufReader<TcpStream>);

impl Wire {
    /// `None` at the end.
    pub fn line(&mut self) -> Option<String> {
        let mut line = String::new();
        self.0.read_line(&mut line).ok().filter(|length| *length > 0)?;
        Some(line.trim_end().into())
    }

    /// Reads an answer's head.
    pub fn status(&mut self) -> Option<u16> {
        let status = self.line()?.split(' ').nth(1)?.parse().ok();
        while !self.line()?.is_empty() {}
        status
    }

    pub fn next_event(&mut self) -> Option<Json> {
        loop {
            if let Some(data) = self.line()?.strip_prefix("data: ") {
                return Some(serde_json::from_str(data).unwrap());
            }
        }
    }

    /// The opcode and payload of a WebSocket's next frame.
    pub fn frame(&mut self) -> (u8, Vec<u8>) {
        let mut take = |count: usize| {
            let mut bytes = vec![0; count];
            self.0.read_exact(&mut bytes).expect("a whole frame");
            bytes
        };
        let head = take(2);
        let number =
            |bytes: Vec<u8>| bytes.iter().fold(0, |all, byte| all << 8 | usize::from(*byte));
        let length = match head[1] {
            126 => number(take(2)),
            127 => number(take(8)),
            short => short.into(),
        };
        (head[0] & 15, take(length))
    }
}
