//! `http.query`: one request to a web server, with TLS.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use base64ct::{Base64, Encoding};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use pinch_runtime::{Doing, Error, Result, fail, functions};
use pinch_value::{Map, Value, json, map};
use ureq::http::header::{AUTHORIZATION, CONTENT_TYPE};
use ureq::http::{HeaderMap, Request, Response};
use ureq::tls::{Certificate, PemItem, RootCerts, TlsConfig, parse_pem};

use crate::limits::HTTP_BODY_BYTES;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

functions! {
    /// Makes a request, and returns the answer's `body`; also its `status`, `headers` and `text` if
    /// they are asked for, and with `decode` its JSON (or, by `decode_type`, its YAML) as `dict`.
    /// `params` go in the URL. A mapping in `data` is sent as a form, or as JSON if the
    /// `Content-Type` says so. `timeout` is for the whole exchange. A failure is under `error`, and
    /// with `raise_error` so is a status from 400 up.
    Durable "http.query" fn query(
        [_cx, out], url: String, method: String = "GET".into(), params: Map = Map::new(),
        data: Value = Value::Null, header_dict: Map = Map::new(), header_list: Vec<String> = Vec::new(),
        username: Option<String> = None, password: String = String::new(),
        status: bool = false, headers: bool = false, text: bool = false, decode: bool = false,
        decode_type: String = "auto".into(), raise_error: bool = true, verify_ssl: bool = true,
        ca_bundle: Option<PathBuf> = None, timeout: Duration = Duration::from_secs(60),
    ) {
        if !matches!(&*decode_type, "auto" | "json" | "yaml" | "plain") {
            return Err(Error::invalid("decode_type must be auto, json, yaml or plain"));
        }
        let mut fields = fields(header_dict, &header_list)?;
        if let Some(username) = username {
            let credentials = Base64::encode_string(format!("{username}:{password}").as_bytes());
            fields.insert(AUTHORIZATION, format!("Basic {credentials}").parse().map_err(Error::invalid)?);
        }
        let request = request(&method, with_params(&url, &params), fields, data)?;
        let mut answer = Map::new();
        match exchange(request, tls(verify_ssl, ca_bundle)?, timeout) {
            Err(error) => answer.extend(map! { "error" => describe(&error) }),
            Ok(response) => {
                let (head, body) = response.into_parts();
                let is_error = raise_error && head.status.as_u16() >= 400;
                let reason = head.status.canonical_reason().unwrap_or("Unknown");
                let (code, body) = (u32::from(head.status.as_u16()), Value::text(body));
                answer.extend(is_error.then(|| ("error", format!("HTTP {code}: {reason}"))));
                answer.extend((status || is_error).then_some(("status", code)));
                answer.extend(headers.then(|| ("headers", shown(&head.headers))));
                if decode && !is_error {
                    answer.extend(decoded(&body, &decode_type, &head.headers));
                }
                answer.extend(text.then_some(("text", &body)));
                answer.insert("body", body);
            }
        }
        out.set_retcode(answer.contains("error").into());
        Ok(out.value(answer.into())?)
    }
}

/// An error names a header and never its value, which may be a secret.
fn fields(by_name: Map, lines: &[String]) -> Result<HeaderMap> {
    let mut pairs: Vec<_> =
        by_name.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect();
    for line in lines {
        let pair =
            line.split_once(':').ok_or(Error::invalid("header_list holds `Name: value` lines"))?;
        pairs.push((pair.0.trim().into(), pair.1.trim().into()));
    }
    let mut fields = HeaderMap::new();
    for (name, value) in pairs {
        let bad = || Error::invalid(format!("the header {name:?} cannot be sent as it is"));
        let parsed: ureq::http::HeaderName = name.parse().map_err(|_| bad())?;
        fields.try_append(parsed, value.parse().map_err(|_| bad())?).map_err(|_| bad())?;
    }
    Ok(fields)
}

/// A list stands for its name given once for each item.
fn form(pairs: &Map) -> String {
    let encode = |value: &Value| match value.as_bytes() {
        Some(bytes) => percent_encode(bytes, RESERVED).to_string(),
        None => percent_encode(value.to_string().as_bytes(), RESERVED).to_string(),
    };
    let each = pairs.iter().flat_map(|(name, value)| {
        let values = value.as_list().unwrap_or(std::slice::from_ref(value));
        values.iter().map(move |value| format!("{}={}", encode(name), encode(value)))
    });
    each.collect::<Vec<_>>().join("&")
}

fn with_params(url: &str, params: &Map) -> String {
    let url = url.split_once('#').map_or(url, |(url, _)| url);
    match params.is_empty() {
        true => url.into(),
        false => format!("{url}{}{}", if url.contains('?') { '&' } else { '?' }, form(params)),
    }
}

fn content_type_has(fields: &HeaderMap, word: &str) -> bool {
    fields.get(CONTENT_TYPE).and_then(|it| it.to_str().ok()).is_some_and(|it| it.contains(word))
}

fn request(
    method: &str,
    url: String,
    mut fields: HeaderMap,
    data: Value,
) -> Result<Request<Option<Vec<u8>>>> {
    let body = match data {
        Value::Null => None,
        Value::Bytes(bytes) => Some(bytes),
        Value::Map(_) | Value::List(_) if content_type_has(&fields, "json") => {
            Some(json::to_string(&data, &json::Style::default()).into())
        }
        Value::Map(pairs) => Some(form(&pairs).into()),
        Value::List(_) => {
            return Err(Error::invalid("a list in data needs a Content-Type of JSON"));
        }
        text => Some(text.to_string().into()),
    };
    if body.is_some() && !fields.contains_key(CONTENT_TYPE) {
        let form = ureq::http::HeaderValue::from_static("application/x-www-form-urlencoded");
        fields.insert(CONTENT_TYPE, form);
    }
    let request = Request::builder().method(&*method.to_uppercase()).uri(url).body(body);
    let mut request =
        request.map_err(|error| Error::invalid(format!("bad URL or method: {error}")))?;
    *request.headers_mut() = fields;
    Ok(request)
}

#[expect(
    deprecated,
    reason = "the other provider, aws-lc, is a far larger C build to cross-compile"
)]
fn tls(verify: bool, bundle: Option<PathBuf>) -> Result<TlsConfig> {
    let mut roots = Vec::new();
    if let Some(path) = bundle {
        for item in parse_pem(&std::fs::read(&path).doing("read", path.display())?) {
            if let PemItem::Certificate(root) = item.doing("read", path.display())? {
                roots.push(root);
            }
        }
        if roots.is_empty() {
            fail!("{} holds no certificate", path.display());
        }
    } else {
        let system = rustls_native_certs::load_native_certs().certs;
        roots.extend(system.iter().map(|root| Certificate::from_der(root).to_owned()));
    }
    Ok(TlsConfig::builder()
        .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()))
        .root_certs(RootCerts::Specific(roots.into()))
        .disable_verification(!verify)
        .build())
}

fn exchange(
    request: Request<Option<Vec<u8>>>,
    tls: TlsConfig,
    timeout: Duration,
) -> Result<Response<Vec<u8>>, ureq::Error> {
    let config = ureq::Agent::config_builder()
        .tls_config(tls)
        .timeout_global(Some(timeout))
        .http_status_as_error(false)
        .proxy(None)
        .user_agent(concat!("pinch/", env!("CARGO_PKG_VERSION")));
    let (agent, (head, body)) = (config.build().new_agent(), request.into_parts());
    let response = match body {
        Some(body) => agent.run(Request::from_parts(head, body)),
        None => agent.run(Request::from_parts(head, ())),
    };
    let (head, body) = response?.into_parts();
    let body = body.into_with_config().limit(HTTP_BODY_BYTES).read_to_vec()?;
    Ok(Response::from_parts(head, body))
}

fn describe(error: &ureq::Error) -> String {
    match error {
        // Its own words quote the URL, which may hold a secret.
        ureq::Error::BadUri(_) => "the URL must begin with http:// or https:// and a host".into(),
        ureq::Error::BodyExceedsLimit(_) => format!("the answer is over {HTTP_BODY_BYTES} bytes"),
        other => other.to_string(),
    }
}

/// By their usual spelling, such as `Content-Type`. The values of a repeated one are joined.
fn shown(fields: &HeaderMap) -> Map {
    let capital = |word: &str| word.get(..1).map(|first| first.to_uppercase() + &word[1..]);
    let field = |name: &ureq::http::HeaderName| {
        let words: Vec<_> =
            name.as_str().split('-').map(|it| capital(it).unwrap_or_default()).collect();
        let values: Vec<_> = fields.get_all(name).iter().map(|it| it.as_bytes()).collect();
        (words.join("-"), Value::text(values.join(&b',')))
    };
    fields.keys().map(field).collect()
}

/// `dict`, or `error`, or for plain text nothing.
fn decoded(body: &Value, kind: &str, fields: &HeaderMap) -> Map {
    let is = |wanted| kind == wanted || kind == "auto" && content_type_has(fields, wanted);
    let parsed = match body.as_str() {
        _ if !is("json") && !is("yaml") => return Map::new(),
        None => Err("it is not UTF-8".into()),
        Some(text) if is("json") => json::parse(text).map_err(|error| error.to_string()),
        Some(text) => pinch_yaml::load(text).map_err(|error| error.to_string()),
    };
    match parsed {
        Ok(value) => map! { "dict" => value },
        Err(why) => map! { "error" => format!("cannot decode the answer: {why}") },
    }
}
