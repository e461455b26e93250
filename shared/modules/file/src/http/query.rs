//! `http.query`, by the device's curl or wget.

use std::io::{self, Write};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use base64ct::{Base64, Encoding};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use pinch_runtime::files::web::{Request, Response, Trust};
use pinch_runtime::files::{read_whole, without_credentials};
use pinch_runtime::{Args, Doing, Error, ErrorKind, Extra, FromArg, OneOrMany, Result, functions};
use pinch_value::{Map, Value, json, map};

use crate::limits::{QUERY_BODY_BYTES, QUERY_SECONDS};

/// Arguments of Salt's `http.query` that do something there. Others that are not declared do not.
const LACKING: &str = "cookies persist_session data_render header_render text_out headers_out \
    decode_out stream streaming_callback header_callback handle formdata";

/// What Python's `quote_plus` escapes, but for the space.
const IN_FORMS: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'_').remove(b'.').remove(b'-').remove(b'~').remove(b' ');

functions! {
    /// Asks a web server, and returns the answer's `body`; with those arguments also its `status`,
    /// `headers` and `text`, and with `decode` its JSON or YAML as `dict`. A failure, or a status
    /// of 300 or more, is returned as `error`.
    ///
    /// `params` go into the URL. `data` is text, or a mapping that is sent as a form. `cert` is the
    /// client's certificate, or a list of it and its key. With `test`, only `test_url` is asked.
    /// Of `opts`, http_request_timeout is read. `backend` and `hide_fields` change nothing.
    Durable "http.query" fn query(
        cx, url: String, method: String = "GET".into(), params: Map = Map::new(),
        data: Value = Value::Null, data_file: Option<PathBuf> = None, header_dict: Map = Map::new(),
        header_list: Vec<String> = Vec::new(), header_file: Option<PathBuf> = None,
        username: Option<String> = None, password: Option<String> = None,
        auth: Vec<String> = Vec::new(), decode: bool = false, decode_type: String = "auto".into(),
        status: bool = false, headers: bool = false, text: bool = false, test: bool = false,
        test_url: Option<String> = None, opts: Map = Map::new(), backend: Value = Value::Null,
        ca_bundle: Option<PathBuf> = None, verify_ssl: Option<bool> = None,
        cert: OneOrMany<PathBuf> = OneOrMany::default(), agent: Option<String> = None,
        hide_fields: Value = Value::Null, raise_error: bool = true, decode_body: bool = true,
        kwargs: Extra,
    ) -> Map {
        drop((backend, hide_fields));
        lacking(&kwargs.0, &opts).map_or(Ok(()), |why| Err(Error::invalid(why)))?;
        let Some(url) = (if test { test_url } else { Some(url) }) else { return Ok(Map::new()) };
        let read = |path: &PathBuf| read_whole(path, &path.to_string_lossy());
        let mut lines: Vec<String> = header_dict.iter().map(|(key, value)| format!("{key}: {value}")).collect();
        let listed = header_file.as_ref().map(read).transpose()?.unwrap_or_default();
        let listed = String::from_utf8_lossy(&listed);
        lines.extend(header_list.into_iter().chain(listed.lines().map(Into::into)).filter(|it| it.contains(':')));
        lines.extend(agent.map(|agent| format!("User-Agent: {agent}")));
        let login = username.map(|user| format!("{user}:{}", password.unwrap_or_default()));
        let login = login.or((!auth.is_empty()).then(|| auth.join(":")));
        lines.extend(login.map(|it| format!("Authorization: Basic {}", Base64::encode_string(it.as_bytes()))));
        let body = data_file.as_ref().map(read).transpose()?.or_else(|| body_of(data));
        let method = method.to_ascii_uppercase();
        let setting = |name| opts.get(name).or(cx.config().map().get(name)).cloned();
        let is_checked = verify_ssl.or_else(|| bool::from_arg(setting("verify_ssl")?));
        let timeout = setting("http_request_timeout").and_then(Duration::from_arg);
        let request = Request {
            url: &with_query(url, &params)?,
            trust: if is_checked == Some(false) { Trust::Nothing } else { Trust::Certificate },
            method: if method == "GET" && body.is_none() { "" } else { &method },
            headers: lines,
            body: body.or((method == "POST").then(Vec::new)),
            ca_bundle: ca_bundle.or_else(|| PathBuf::from_arg(setting("ca_bundle")?)),
            certificate: cert.0,
            wants_status: true,
            timeout: timeout.or(Some(Duration::from_secs(QUERY_SECONDS))),
        };
        let (mut body, mut answer) = (Body(Vec::new()), Map::new());
        answer.extend(test.then_some(("test", true)));
        let response = match request.send(cx, &mut body) {
            Err(error) if error.kind == ErrorKind::Invalid => return Err(error),
            Err(error) => {
                answer.extend(status.then_some(("status", 0)));
                answer.insert("error", error.into_message());
                return Ok(answer);
            }
            Ok(response) => response,
        };
        let body = if decode_body { Value::text(body.0) } else { Value::Bytes(body.0) };
        answer.insert("body", body.clone());
        if raise_error && response.status >= 300 {
            let error = format!("HTTP {}: {}", response.status, response.reason);
            answer.extend(map! { "status" => response.status, "error" => error });
            return Ok(answer);
        }
        answer.extend(status.then_some(("status", response.status)));
        answer.extend(headers.then(|| ("headers", headers_of(&response))));
        let decoded = decode.then(|| decoded(&body, &decode_type, &response)).transpose()?;
        answer.extend((text || decoded == Some(None)).then_some(("text", body)));
        answer.extend(decoded.flatten().map(|it| ("dict", it)));
        Ok(answer)
    }

    /// Repeats `http.query` every `request_interval` seconds until it returns no error, or
    /// `wait_for` seconds have passed, and returns its last answer.
    Durable "http.wait_for_successful_query" fn wait_for_successful_query(
        cx, url: String, wait_for: Duration = Duration::from_secs(300),
        request_interval: Duration = Duration::from_secs(1), kwargs: Extra,
    ) -> Value {
        let args = Args { positional: vec![url.into()], named: kwargs.0 };
        let mut answer = Value::Null;
        repeat(wait_for, request_interval, &mut || {
            answer = cx.call("http.query", args.clone())?;
            Ok(answer.get("error").is_none())
        })?;
        Ok(answer)
    }
}

/// Tries until that succeeds or the time is up.
pub fn repeat(
    patience: Duration,
    interval: Duration,
    attempt: &mut dyn FnMut() -> Result<bool>,
) -> Result<()> {
    let began = Instant::now();
    while !attempt()? && began.elapsed() < patience {
        std::thread::sleep(interval.min(patience.saturating_sub(began.elapsed())));
    }
    Ok(())
}

/// What Salt would do for these arguments and settings, and pinch cannot.
pub fn lacking(given: &Map, opts: &Map) -> Option<String> {
    let is_asked = |all: &Map, name: &str| all.get(name).is_some_and(Value::truthy);
    let name = LACKING.split(' ').find(|name| is_asked(given, name));
    let name = name.or(is_asked(opts, "proxy_host").then_some("opts: proxy_host"))?;
    Some(format!("argument '{name}' of http.query is not supported"))
}

struct Body(Vec<u8>);

impl Write for Body {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.0.len() + bytes.len() > QUERY_BODY_BYTES {
            return Err(io::Error::other(format!("it is longer than {QUERY_BODY_BYTES} bytes")));
        }
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn form(fields: &Map) -> String {
    let encode = |it: &Value| utf8_percent_encode(&it.to_string(), IN_FORMS).to_string();
    let pairs = fields.iter().map(|(key, value)| format!("{}={}", encode(key), encode(value)));
    pairs.collect::<Vec<_>>().join("&").replace(' ', "+")
}

fn body_of(data: Value) -> Option<Vec<u8>> {
    match data {
        Value::Null => None,
        Value::Bytes(bytes) => Some(bytes),
        Value::Map(fields) => Some(form(&fields).into()),
        other => Some(other.to_string().into()),
    }
}

fn with_query(url: String, params: &Map) -> Result<String> {
    // curl would also read a local file.
    if !url.starts_with("http://") && !url.starts_with("https://") {
        return Err(Error::invalid(format!("{} is not an http(s) URL", without_credentials(&url))));
    }
    let (url, query) = (url.split('#').next().unwrap_or_default(), form(params));
    let joint = if url.contains('?') { "&" } else { "?" };
    Ok([url, if query.is_empty() { "" } else { joint }, &query].concat())
}

/// Under names such as `Content-Type`, however the server spelt them.
fn headers_of(response: &Response) -> Map {
    let mut all = Map::new();
    for (name, value) in &response.headers {
        let mut starts_word = true;
        let cased = |c: char| match std::mem::replace(&mut starts_word, c == '-') {
            true => c.to_ascii_uppercase(),
            false => c.to_ascii_lowercase(),
        };
        match all.slot(name.chars().map(cased).collect::<String>()) {
            Value::Str(earlier) => earlier.extend([",", value]),
            none => *none = value.into(),
        }
    }
    all
}

/// `None` for plain text.
fn decoded(body: &Value, kind: &str, response: &Response) -> Result<Option<Value>> {
    let served = response.header("content-type").unwrap_or("json");
    let guess = ["xml", "json", "yaml"].into_iter().find(|it| served.contains(it));
    let text = String::from_utf8_lossy(body.as_bytes().unwrap_or_default());
    match if kind == "auto" { guess.unwrap_or("plain") } else { kind } {
        "plain" => Ok(None),
        "json" => json::parse(&text).doing("decode", "the answer").map(Some),
        "yaml" => pinch_yaml::load(&text).doing("decode", "the answer").map(Some),
        other => Err(Error::invalid(format!("only json, yaml and plain are decoded, not {other}"))),
    }
}
