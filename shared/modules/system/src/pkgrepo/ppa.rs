//! Ubuntu's personal package archives, named as `ppa:OWNER/NAME`.

use pinch_runtime::{Cx, Error, Result, fail};

use super::entry::Entry;
use super::keys::KeySource;
use super::sources::Sources;

/// Launchpad's host for packages, and the ones that older entries name.
const SITES: [&str; 4] = [
    "https://ppa.launchpadcontent.net",
    "http://ppa.launchpadcontent.net",
    "https://ppa.launchpad.net",
    "http://ppa.launchpad.net",
];

pub struct Ppa {
    owner: String,
    name: String,
    suite: String,
}

impl Ppa {
    /// From a state's `ppa`, or else its `name`.
    pub fn named(cx: &Cx, name: &str, ppa: Option<&str>) -> Result<Option<Self>> {
        let given = ppa.map(|it| it.trim_start_matches("ppa:")).or(name.strip_prefix("ppa:"));
        let Some(given) = given else { return Ok(None) };
        let (owner, name) = given.split_once('/').unwrap_or((given, "ppa"));
        let is_name = |it: &str| {
            it.starts_with(char::is_alphanumeric)
                && it.chars().all(|c| c.is_ascii_alphanumeric() || "+-._".contains(c))
        };
        if !is_name(owner) || !is_name(name) {
            return Err(Error::invalid(format!("{given:?} is not a PPA's OWNER/NAME")));
        }
        let suite = cx.grains().str("oscodename").unwrap_or_default().into();
        Ok(Some(Self { owner: owner.into(), name: name.into(), suite }))
    }

    /// Its entry under each of Launchpad's hosts.
    pub fn entries(&self, kind: &str) -> Vec<Entry> {
        let Self { owner, name, suite } = self;
        let line = |site| format!("{kind} {site}/{owner}/{name}/ubuntu {suite} main");
        SITES.iter().filter_map(|site| Entry::from_line(&line(site))).collect()
    }

    /// The entry that is there already, or else a new one with its file and its key.
    pub fn source(&self, cx: &Cx) -> Result<(Entry, Option<(String, KeySource)>)> {
        let Self { owner, name, suite } = self;
        let (sources, mut entries) = (Sources::read(cx, None)?, self.entries("deb"));
        let is_ubuntu = matches!(cx.grains().str("os"), Some("Ubuntu" | "Mint" | "neon" | "Pop"));
        if !is_ubuntu || entries.is_empty() {
            fail!("cannot parse \"ppa:\" style repo definitions: PPAs are built for Ubuntu");
        }
        if let Some(at) = entries.iter().position(|it| sources.find(it, None).is_some()) {
            return Ok((entries.swap_remove(at), None));
        }
        let mut entry = entries.swap_remove(0);
        entry.options.insert("signed-by", self.key_file());
        let file = format!("/etc/apt/sources.list.d/{owner}-{name}-{suite}.list");
        let archive = format!("https://api.launchpad.net/devel/~{owner}/+archive/ubuntu/{name}");
        Ok((
            entry,
            Some((file, KeySource::Launchpad(format!("{archive}?ws.op=getSigningKeyData")))),
        ))
    }

    /// Where its key is kept.
    pub fn key_file(&self) -> String {
        format!("/etc/apt/keyrings/ppa-{}-{}.gpg", self.owner, self.name)
    }
}
