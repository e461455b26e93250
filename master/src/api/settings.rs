//! The `rest_cherrypy` block.

use std::net::IpAddr;
use std::path::PathBuf;

use pinch_config::Config;
use pinch_http::{Certificates, Request, header};
use pinch_runtime::{FromArg, OneOrMany};
use pinch_tunnel::TrustedProxies;
use pinch_value::{Map, Value, did_you_mean, map};

use super::lowstate::Client;
use crate::limits::{LARGEST_BODY_BYTES, USUAL_BODY_BYTES};

/// Keys that only tune CherryPy.
const INERT: [&str; 6] = [
    "collect_stats",
    "debug",
    "expire_responses",
    "queue_size",
    "socket_queue_size",
    "thread_pool",
];

/// For each user, or `*`, where a password is taken from; `None` for anywhere.
type AddressesByUser = Vec<(String, Option<Vec<IpAddr>>)>;

pub(super) struct Settings {
    pub host: String,
    pub port: u16,
    /// The certificates' files and the key's, unless TLS is off.
    tls: Option<(Vec<PathBuf>, PathBuf)>,
    pub app: Option<PathBuf>,
    pub static_files: Option<PathBuf>,
    pub favicon: Option<PathBuf>,
    pub root_prefix: String,
    pub app_path: String,
    pub static_path: String,
    pub webhook_url: String,
    pub has_console: bool,
    /// There is no `rest_cherrypy`, and nothing but the console is served.
    pub is_console_alone: bool,
    pub enable_sessions: bool,
    pub webhook_disable_auth: bool,
    pub stats_disable_auth: bool,
    pub metrics_disable_auth: bool,
    pub body_bytes: usize,
    pub clients: Vec<Client>,
    pub proxies: TrustedProxies,
    /// Empty for any.
    authorized_ips: Vec<IpAddr>,
    api_acl: AddressesByUser,
    cors_origin: Vec<String>,
    pub warnings: Vec<String>,
}

/// Takes keys out of the block, and remembers which it has been asked for.
struct Block(Map, Vec<&'static str>);

impl Block {
    fn take<T: FromArg>(&mut self, key: &'static str) -> Result<Option<T>, String> {
        self.1.push(key);
        let read = |value: Value| {
            T::from_arg(value.clone()).ok_or_else(|| format!("{key} cannot be {}", value.repr()))
        };
        self.0.remove(key).filter(|value| !value.is_null()).map(read).transpose()
    }

    fn texts(&mut self, key: &'static str) -> Result<Vec<String>, String> {
        Ok(self.take::<OneOrMany<String>>(key)?.unwrap_or_default().0)
    }

    fn path(&mut self, key: &'static str, usual: &str) -> Result<String, String> {
        let path: String = self.take(key)?.unwrap_or(usual.into());
        match path.contains(['{', '}', ';', '?', '#'])
            || !path.bytes().all(|it| it.is_ascii_graphic())
        {
            true => Err(format!("{key} must be a plain path such as {usual}, not {path:?}")),
            false => {
                Ok(path.split('/').filter(|it| !it.is_empty()).flat_map(|it| ["/", it]).collect())
            }
        }
    }

    fn tls(&mut self) -> Result<Option<(Vec<PathBuf>, PathBuf)>, String> {
        let (own, chain, key) =
            (self.take("ssl_crt")?, self.take("ssl_chain")?, self.take("ssl_key")?);
        match (self.take("disable_ssl")?, own, key) {
            (Some(true), ..) => Ok(None),
            (_, Some(own), Some(key)) => Ok(Some(([own].into_iter().chain(chain).collect(), key))),
            _ => Err("set ssl_crt and ssl_key, or disable_ssl: true".into()),
        }
    }

    fn api_acl(&mut self) -> Result<AddressesByUser, String> {
        let Some(acl) = self.take::<Map>("api_acl")?.filter(|it| !it.is_empty()) else {
            return Ok(Vec::new());
        };
        let shape = "api_acl must have `users`, a mapping of names to lists of addresses";
        let entry = |(user, from): (&Value, &Value)| {
            let from = OneOrMany::<String>::from_arg(from.clone()).ok_or(shape)?.0;
            let listed = (!from.contains(&"*".into())).then(|| addresses("api_acl", &from));
            Ok((user.to_string(), listed.transpose()?))
        };
        let users = acl.get("users").and_then(Value::as_map).filter(|it| !it.is_empty());
        users.ok_or(shape)?.iter().map(entry).collect()
    }
}

fn addresses(key: &str, texts: &[String]) -> Result<Vec<IpAddr>, String> {
    let parse =
        |text: &String| text.parse().map_err(|_| format!("{key}: {text:?} is no IP address"));
    texts.iter().map(parse).collect()
}

impl Settings {
    /// `None` if there is to be no API.
    pub fn read(config: &Config) -> Result<Option<Self>, String> {
        let block = config.rest_cherrypy();
        let read = || Self::from_block(Block(block.clone(), Vec::new()), config);
        let settings = (!block.is_empty()).then(read).transpose();
        settings.map_err(|problem| format!("rest_cherrypy: {problem}"))
    }

    pub fn of_console_alone(config: &Config) -> Result<Self, String> {
        let block = Block(map! { "host" => "127.0.0.1", "disable_ssl" => true }, Vec::new());
        Ok(Self { is_console_alone: true, ..Self::from_block(block, config)? })
    }

    pub fn scheme(&self) -> &'static str {
        if self.tls.is_some() { "https" } else { "http" }
    }

    fn from_block(mut block: Block, config: &Config) -> Result<Self, String> {
        let port = block.take::<u32>("port")?.unwrap_or(8000);
        // For Salt, 0 is no limit.
        let body_bytes = match block.take::<u64>("max_request_body_size")? {
            None => USUAL_BODY_BYTES,
            Some(0) => LARGEST_BODY_BYTES,
            Some(bytes) => bytes.min(LARGEST_BODY_BYTES as u64) as usize,
        };
        let host: String = block.take("host")?.unwrap_or("0.0.0.0".into());
        let mut settings = Self {
            host: host.trim_matches(['[', ']']).into(),
            port: port.try_into().ok().filter(|port| *port > 0).ok_or("port must be 1 to 65535")?,
            tls: block.tls()?,
            app: block.take("app")?,
            static_files: block.take("static")?,
            favicon: block.take("favicon")?,
            root_prefix: block.path("root_prefix", "/")?,
            app_path: block.path("app_path", "/app")?,
            static_path: block.path("static_path", "/static")?,
            webhook_url: block.path("webhook_url", "/hook")?,
            has_console: block.take("console")?.unwrap_or(true),
            is_console_alone: false,
            enable_sessions: block.take("enable_sessions")?.unwrap_or(true),
            webhook_disable_auth: block.take("webhook_disable_auth")?.unwrap_or(false),
            stats_disable_auth: block.take("stats_disable_auth")?.unwrap_or(false),
            metrics_disable_auth: block.take("metrics_disable_auth")?.unwrap_or(false),
            body_bytes,
            clients: Vec::new(),
            proxies: TrustedProxies::new(config.trusted_proxies())?,
            authorized_ips: addresses("authorized_ips", &block.texts("authorized_ips")?)?,
            api_acl: block.api_acl()?,
            cors_origin: block.texts("cors_origin")?,
            warnings: Vec::new(),
        };
        for name in config.netapi_enable_clients() {
            match Client::named(name) {
                Some(client) => settings.clients.push(client),
                None => settings.warnings.push(format!("there is no client {name:?} to enable")),
            }
        }
        for key in block.0.keys().map(Value::to_string).filter(|key| !INERT.contains(&&**key)) {
            let hint = did_you_mean(&key, block.1.iter().copied());
            settings.warnings.push(format!("{key} has no effect{hint}"));
        }
        Ok(settings)
    }

    pub fn certificates(&self) -> Result<Option<Certificates>, String> {
        let loaded = self.tls.clone().map(|(chain, key)| Certificates::load(chain, key));
        loaded.transpose().map_err(|problem| format!("rest_cherrypy: {problem}"))
    }

    /// Whether the client has come by TLS, to the master or to a proxy. This only ever makes a
    /// cookie stricter, so anyone may say it.
    pub fn is_secure(&self, request: &Request) -> bool {
        self.tls.is_some() || request.header("x-forwarded-proto") == Some("https")
    }

    pub fn serves(&self, address: IpAddr) -> bool {
        self.authorized_ips.is_empty() || self.authorized_ips.contains(&address)
    }

    pub fn takes_password_of(&self, user: &str, address: IpAddr) -> bool {
        let entry = |name: &str| self.api_acl.iter().find(|(user, _)| user == name);
        let allows =
            |from: &Option<Vec<IpAddr>>| from.as_ref().is_none_or(|it| it.contains(&address));
        self.api_acl.is_empty() || entry(user).or(entry("*")).is_some_and(|(_, from)| allows(from))
    }

    /// Whether a request is from a site that `cors_origin` names. Such a one may use the cookie.
    pub fn trusts_site_of(&self, request: &Request) -> bool {
        let is_named =
            |origin| self.cors_origin.iter().any(|it| it.trim_end_matches('/') == origin);
        request.header(header::ORIGIN).is_some_and(|origin| origin != "*" && is_named(origin))
    }

    pub fn is_open_to_all_sites(&self) -> bool {
        self.cors_origin.iter().any(|origin| origin == "*")
    }
}
