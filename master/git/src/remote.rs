//! The remotes in a master's configuration.

use std::path::PathBuf;
use std::time::Duration;

use pinch_config::{Config, key, parse_duration};
use pinch_roots::{Digest, normal_path};
use pinch_value::{Map, Value, did_you_mean};

use crate::access::Access;
use crate::layout::Layout;

/// Options of any remote. Salt's `depth` and `pubkey` are taken, and git needs neither.
const OPTIONS: [&str; 18] = [
    "all_saltenvs",
    "base",
    "depth",
    "disable_saltenv_mapping",
    "fallback",
    "insecure_auth",
    "mountpoint",
    "name",
    "passphrase",
    "password",
    "privkey",
    "proxy",
    "pubkey",
    "ref_types",
    "refspecs",
    "root",
    "ssl_verify",
    "user",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Files,
    Pillar,
}

impl Purpose {
    /// Salt's name, with which its keys begin.
    pub fn name(self) -> &'static str {
        match self {
            Self::Files => "gitfs",
            Self::Pillar => "git_pillar",
        }
    }

    fn own_options(self) -> &'static [&'static str] {
        match self {
            Self::Files => {
                &["saltenv", "saltenv_blacklist", "saltenv_whitelist", "update_interval"]
            }
            Self::Pillar => &["env"],
        }
    }
}

/// It has no `Debug`, since it holds credentials.
#[derive(Clone)]
pub struct Remote {
    pub purpose: Purpose,
    /// Its `name`, or else its branch and URL. It has no credentials.
    pub label: String,
    pub interval: Duration,
    pub(crate) folder: PathBuf,
    pub(crate) access: Access,
    pub(crate) layout: Layout,
}

/// Every remote that is in use.
#[derive(Clone, Default)]
pub struct Remotes {
    pub all: Vec<Remote>,
    pub(crate) cache: PathBuf,
}

impl Remotes {
    /// The error names the setting at fault, and quotes no credential.
    pub fn configured(config: &Config) -> Result<Self, String> {
        let mut all = Vec::new();
        if backends(config)?.contains(&Backend::Git) {
            all = Remote::list(config, Purpose::Files, config.gitfs_remotes())?;
        }
        for entry in config.ext_pillar().iter().filter_map(|entry| entry.get("git")) {
            all.extend(Remote::list(config, Purpose::Pillar, one_or_many(entry))?);
        }
        for (index, remote) in all.iter().enumerate() {
            if all[..index].iter().any(|earlier| earlier.folder == remote.folder) {
                return Err(format!("{remote} is given twice; give each a `name`"));
            }
        }
        Ok(Self { all, cache: cache(config) })
    }

    pub fn of(&self, purpose: Purpose) -> impl Iterator<Item = &Remote> {
        self.all.iter().filter(move |remote| remote.purpose == purpose)
    }
}

pub(crate) fn cache(config: &Config) -> PathBuf {
    config.cachedir().join("git")
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Backend {
    Roots,
    Git,
}

/// Where files come from, in the order in which they are tried.
pub(crate) fn backends(config: &Config) -> Result<Vec<Backend>, String> {
    let backend = |name| match name {
        "roots" => Ok(Backend::Roots),
        "git" | "gitfs" => Ok(Backend::Git),
        _ => Err(format!("fileserver_backend may have roots and gitfs, but not {name}")),
    };
    let listed: Vec<_> = config.fileserver_backend().map(backend).collect::<Result<_, _>>()?;
    Ok(if listed.is_empty() { vec![Backend::Roots] } else { listed })
}

impl std::fmt::Display for Remote {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "{} remote '{}'", self.purpose.name(), self.label)
    }
}

impl Remote {
    /// Whether this is its `name` or its URL.
    pub fn goes_by(&self, name: &str) -> bool {
        self.label == name || self.access.url == name
    }

    /// A pillar remote's branch.
    pub fn branch(&self) -> Option<&String> {
        self.layout.branch.as_ref()
    }

    /// The remotes of `gitfs_remotes`, or of one `git` entry of `ext_pillar`.
    pub fn list(config: &Config, purpose: Purpose, items: &[Value]) -> Result<Vec<Self>, String> {
        let read = |(index, item)| {
            let place = |why| format!("{} remote {}: {why}", purpose.name(), index + 1);
            Self::read(config, purpose, item).map_err(place)
        };
        items.iter().enumerate().map(read).collect()
    }

    fn read(config: &Config, purpose: Purpose, item: &Value) -> Result<Self, String> {
        let (address, own) = match item {
            Value::Map(map) if map.len() == 1 => map.iter().next().unwrap_or((item, item)),
            _ => (item, &Value::Null),
        };
        let address =
            address.as_str().ok_or("it must be a URL, or a URL with a list of options")?;
        let options = Options { config, purpose, own: flatten(own)? };
        let known = || OPTIONS.iter().chain(purpose.own_options()).copied();
        for name in options.own.keys().map(Value::to_string) {
            if !known().any(|it| it == name) {
                return Err(format!("there is no option '{name}'{}", did_you_mean(&name, known())));
            }
        }
        let (branch, url) = match (purpose, address.trim().split_once(char::is_whitespace)) {
            (Purpose::Files, _) => (None, address),
            (Purpose::Pillar, Some((branch, url))) => (Some(branch.into()), url),
            (Purpose::Pillar, None) => (options.text("branch").or(Some("master".into())), address),
        };
        let access = Access::read(url.trim(), &options)?;
        let place = branch.iter().chain([&access.url]).cloned().collect::<Vec<_>>().join(" ");
        let layout = Layout::read(branch, &options)?;
        let told_apart = ["name", "root", "mountpoint", "env"].map(|name| options.text(name));
        let identity = Digest::of(format!("{purpose:?} {place} {told_apart:?}").as_bytes());
        let interval = options.text("update_interval").unwrap_or("60".into());
        let interval = parse_duration(&interval).ok().filter(|it| !it.is_zero());
        Ok(Self {
            purpose,
            label: options.text("name").unwrap_or(place),
            interval: interval.ok_or("update_interval must be a time of more than 0 seconds")?,
            folder: cache(config).join(&identity.to_string()[..32]),
            access,
            layout,
        })
    }
}

/// A remote's own options, over those that `gitfs_NAME` or `git_pillar_NAME` gives to all.
pub(crate) struct Options<'a> {
    pub config: &'a Config,
    pub purpose: Purpose,
    pub own: Map,
}

impl Options<'_> {
    pub fn get(&self, name: &str) -> &Value {
        let shared = || self.config.map().get(&format!("{}_{name}", self.purpose.name()));
        self.own.get(name).or_else(shared).unwrap_or(&Value::Null)
    }

    /// YAML reads a tag such as `2.1` and a password of digits as numbers.
    pub fn text(&self, name: &str) -> Option<String> {
        let value = self.get(name);
        Some(value.to_string()).filter(|text| !value.is_null() && !text.is_empty())
    }

    pub fn texts(&self, name: &str) -> Vec<String> {
        one_or_many(self.get(name)).iter().map(Value::to_string).collect()
    }

    /// `gitfs_saltenv`, which adds to a remote's own `saltenv`.
    pub fn shared_saltenvs(&self) -> &Value {
        match self.purpose {
            Purpose::Files => self.config.get(key::gitfs_saltenv),
            Purpose::Pillar => &Value::Null,
        }
    }
}

pub(crate) fn one_or_many(value: &Value) -> &[Value] {
    match value {
        Value::Null => &[],
        Value::List(items) => items,
        one => std::slice::from_ref(one),
    }
}

/// Salt's list of one-key mappings, as one mapping.
pub(crate) fn flatten(options: &Value) -> Result<Map, String> {
    let mut flat = Map::new();
    for item in one_or_many(options) {
        flat.extend(item.as_map().ok_or("options are a list of `name: value`")?);
    }
    Ok(flat)
}

/// A `root` or a `mountpoint`, without slashes at its ends.
pub(crate) fn inner_path(name: &str, given: &str) -> Result<String, String> {
    let path = given.strip_prefix("salt://").unwrap_or(given).trim_start_matches('/');
    normal_path(path).ok_or_else(|| format!("the {name} '{given}' leads outside the tree"))
}
