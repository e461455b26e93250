//! The `store` key: a URL as libpq reads it.
//!
//! No error quotes a value from it, since a mistyped password may have ended up in any of them.

use std::fmt::{self, Display};
use std::path::PathBuf;
use std::time::Duration;

use percent_encoding::percent_decode_str;

use super::tls::{Mode, Tls};
use crate::limits::DATABASE_DIAL_TIME;

const USUAL_PORT: u16 = 5432;

const FORM: &str = "postgresql://USER@HOST:PORT/DATABASE";
const OPTIONS: &str = "host, port, user, password, dbname, sslmode, sslrootcert, sslcert, sslkey, \
                       connect_timeout, options and target_session_attrs";

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Host {
    /// A name, an address, or the folder of a Unix socket.
    pub name: String,
    pub port: u16,
}

impl Host {
    pub fn is_local_socket(&self) -> bool {
        self.name.starts_with('/')
    }
}

impl Display for Host {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, port } = self;
        if name.contains(':') {
            write!(out, "[{name}]:{port}")
        } else {
            write!(out, "{name}:{port}")
        }
    }
}

pub(super) struct Url {
    pub hosts: Vec<Host>,
    pub user: String,
    pub database: String,
    pub tls: Tls,
    pub dial_time: Duration,
    /// Settings for the server's session.
    pub options: Option<String>,
    password: Option<String>,
    password_file: Option<PathBuf>,
}

impl Display for Url {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let hosts = Vec::from_iter(self.hosts.iter().map(Host::to_string)).join(",");
        write!(out, "postgresql://{}@{hosts}/{}", self.user, self.database)
    }
}

fn decode(part: &str) -> Result<String, String> {
    let text = percent_decode_str(part).decode_utf8().ok().filter(|it| !it.contains('\0'));
    Ok(text.ok_or("a % in the URL stands for no character; write a % itself as %25")?.into())
}

fn port(text: &str) -> Result<u16, String> {
    let number = if text.is_empty() { Some(USUAL_PORT) } else { text.parse().ok() };
    number
        .filter(|port| *port > 0)
        .ok_or_else(|| "a port is a number from 1 to 65535, and an IPv6 address goes in []".into())
}

/// A host's name and its port, either of which may be empty.
fn split_host(text: &str) -> Result<(String, String), String> {
    let (name, port) = match text.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
        Some((address, rest)) => (address, rest.strip_prefix(':').unwrap_or(rest)),
        None => text.split_once(':').unwrap_or((text, "")),
    };
    Ok((decode(name)?, port.into()))
}

impl Url {
    pub fn parse(text: &str, password_file: Option<PathBuf>) -> Result<Self, String> {
        let text = text.trim();
        let rest = text.strip_prefix("postgresql://").or_else(|| text.strip_prefix("postgres://"));
        let rest =
            rest.ok_or_else(|| format!("it must be a URL such as {FORM}, or unset for SQLite"))?;
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        if !rest.contains('@') && rest.contains(':') && query.contains('@') {
            return Err("write a ? in a password as %3F, and an @ in an option as %40".into());
        }
        let (account, rest) = rest.rsplit_once('@').unwrap_or(("", rest));
        let (user, password) = account.split_once(':').unwrap_or((account, ""));
        let (hosts, database) = rest.split_once('/').unwrap_or((rest, ""));
        let hosts = hosts.split(',').map(split_host);
        let (mut names, mut ports) = hosts.collect::<Result<(Vec<_>, Vec<_>), _>>()?;
        let mut url = Self {
            hosts: Vec::new(),
            user: decode(user)?,
            database: decode(database)?,
            tls: Tls::default(),
            dial_time: DATABASE_DIAL_TIME,
            options: None,
            password: Some(decode(password)?),
            password_file,
        };
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            let (name, value) =
                pair.split_once('=').ok_or("each option after the ? is NAME=VALUE")?;
            let value = decode(value)?;
            match name {
                "host" => names = value.split(',').map(Into::into).collect(),
                "port" => ports = value.split(',').map(Into::into).collect(),
                _ => url.set(name, value)?,
            }
        }
        if let [only] = &ports[..] {
            ports = vec![only.clone(); names.len()];
        }
        if names.iter().any(String::is_empty) || url.user.is_empty() {
            return Err(format!("the URL must name a user and a host, as in {FORM}"));
        } else if names.len() != ports.len() {
            return Err("the URL must have one port, or one for each host".into());
        }
        for (name, text) in names.into_iter().zip(ports) {
            url.hosts.push(Host { name, port: port(&text)? });
        }
        // The names are shown in the log, and an option that has strayed into one may be a password.
        if [&url.user, &url.database].into_iter().any(|name| name.contains("password=")) {
            return Err("the URL's options begin with a ?, and have an & between them".into());
        }
        if url.database.is_empty() {
            url.database = url.user.clone();
        }
        url.password.take_if(|password| password.is_empty());
        if url.password.is_some() && url.password_file.is_some() {
            return Err("the URL has a password, and store_password_file is set too".into());
        }
        Ok(url)
    }

    fn set(&mut self, name: &str, value: String) -> Result<(), String> {
        match (name, &*value) {
            ("user", _) => self.user = value,
            ("password", _) => self.password = Some(value),
            ("dbname", _) => self.database = value,
            ("options", _) => self.options = Some(value),
            ("sslmode", _) => self.tls.mode = Some(Mode::parse(&value)?),
            ("sslrootcert", _) => self.tls.roots = Some(value.into()),
            ("sslcert", _) => self.tls.certificate = Some(value.into()),
            ("sslkey", _) => self.tls.key = Some(value.into()),
            ("connect_timeout", _) => {
                let seconds = value.parse().ok().filter(|seconds| (1..=60).contains(seconds));
                self.dial_time = Duration::from_secs(seconds.ok_or("connect_timeout is 1 to 60")?)
            }
            // What is done anyway.
            ("target_session_attrs", "read-write" | "primary" | "any")
            | ("channel_binding", "disable" | "prefer")
            | ("gssencmode", "disable" | "prefer") => {}
            ("target_session_attrs", _) => {
                return Err("target_session_attrs must allow a server that can write".into());
            }
            ("channel_binding", _) => {
                return Err("pinch has no channel_binding; use sslmode=verify-full".into());
            }
            ("passfile", _) => return Err("for passfile, set store_password_file".into()),
            _ => {
                let is_plain = name.bytes().all(|it| it.is_ascii_lowercase() || it == b'_');
                let name = if is_plain { name } else { "one of them" };
                return Err(format!("the URL's options may be {OPTIONS}; {name} is not known"));
            }
        }
        Ok(())
    }

    /// A file is read at each call, so that its password can be changed under a running master.
    pub fn password(&self) -> Result<Option<String>, String> {
        let Some(path) = &self.password_file else { return Ok(self.password.clone()) };
        let failed = |why: &dyn Display| format!("store_password_file: {}: {why}", path.display());
        let bytes = std::fs::read(path).map_err(|error| failed(&error))?;
        let text = String::from_utf8(bytes).map_err(|_| failed(&"it is not UTF-8"))?;
        match text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']) {
            line if line.is_empty() || line.contains(['\n', '\0']) => {
                Err(failed(&"it must hold the password alone, on one line"))
            }
            line => Ok(Some(line.into())),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Url, String> {
        Url::parse(text, None)
    }

    #[test]
    fn the_forms_of_libpq_are_read() {
        for (text, shown, password) in [
            ("postgres://u@h", "u@h:5432/u", None),
            (" postgresql://u:p%40%2f@a:1,[::1]:2,b/d\n", "u@a:1,[::1]:2,b:5432/d", Some("p@/")),
            ("postgresql://u:a/b@c:@h/d", "u@h:5432/d", Some("a/b@c:")),
            ("postgresql:///d?host=/run/pg&user=u@x&password=p", "u@x@/run/pg:5432/d", Some("p")),
            ("postgresql://u@%2Frun:7/d?target_session_attrs=read-write", "u@/run:7/d", None),
            ("postgresql://u@/d?host=a,b&port=7", "u@a:7,b:7/d", None),
        ] {
            let url = parse(text).unwrap();
            assert_eq!(url.to_string(), format!("postgresql://{shown}"));
            assert_eq!(url.password().unwrap().as_deref(), password);
        }
    }

    #[test]
    fn a_fault_is_named() {
        for (text, fault) in [
            ("mysql://u@h", "must be a URL"),
            ("postgresql://h/d", "a user and a host"),
            ("postgresql://u@h:0", "a port"),
            ("postgresql://u@fe80::1", "IPv6"),
            ("postgresql://u@h?sslmode=yes", "verify-full"),
            ("postgresql://u@h?ssl_mode=require", "ssl_mode is not known"),
            ("postgresql://u@h?host=a,b,c&port=1,2", "one for each host"),
            ("postgresql://u:%ff@h", "%25"),
            ("postgresql://u@h/d&password=secret", "begin with a ?"),
            ("postgresql://h/d?user=u;password=secret", "an & between them"),
        ] {
            let error = parse(text).err().unwrap();
            assert!(error.contains(fault), "{text}: {error}");
        }
    }

    #[test]
    fn no_password_is_shown_however_it_is_written() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let parts = ["secret", "/", "?", ":", "=", "&", ",", "%", "[", "]", "#", "12"];
            let password = String::from_iter((0..6).filter_map(|_| random.choice(parts)));
            let text = format!("postgresql://u:{password}@h/d");
            let shown = parse(&text).map_or_else(|error| error, |url| url.to_string());
            assert!(!shown.contains("secret"), "{text}: {shown}");
        }
    }
}
