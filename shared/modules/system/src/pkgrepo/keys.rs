//! A repository's signing key, kept as a file of its own: apt has dropped `apt-key`.

use std::path::PathBuf;

use base64ct::{Base64, Encoding};
use pinch_os::changes::{self, Change};
use pinch_runtime::files::Digest;
use pinch_runtime::{Cx, Doing, Error, Result, fail};

use super::entry::Entry;
use crate::source::{self, Scratch};
use crate::tool::Tool;
use crate::{check, machine};

const TRUSTED: &str = "/etc/apt/trusted.gpg.d";

pub enum KeySource {
    Url(String),
    Text(String),
    /// An address that answers with the key as a JSON string.
    Launchpad(String),
    Server {
        server: String,
        ids: Vec<String>,
    },
}

/// Where the keys with these ids are kept, when no `signed-by` says.
pub fn file_for_ids(cx: &Cx, ids: &[String]) -> Result<PathBuf> {
    let is_id = |id: &String| {
        !id.is_empty() && id.trim_start_matches("0x").chars().all(|c| c.is_ascii_hexdigit())
    };
    if !ids.iter().all(is_id) {
        return Err(Error::invalid("keyid must be hexadecimal"));
    }
    Ok(trusted_file(cx, &ids.join(",").to_uppercase()))
}

fn trusted_file(cx: &Cx, identity: &str) -> PathBuf {
    let digest = Digest::of(identity.as_bytes()).to_string();
    machine::path(cx, TRUSTED).join(format!("pinch-{}.gpg", &digest[..16]))
}

impl KeySource {
    /// The entry's `signed-by` file, or else one that apt trusts for every repository.
    pub fn file(&self, cx: &Cx, entry: &Entry) -> Result<PathBuf> {
        let signed_by = machine::items(entry.options.str("signed-by").unwrap_or_default());
        match (signed_by.iter().find(|it| it.starts_with('/')), self) {
            (Some(file), _) => Ok(machine::path(cx, file)),
            (None, Self::Server { ids, .. }) => file_for_ids(cx, ids),
            (None, _) => Ok(trusted_file(cx, entry.axes[1][0].trim_end_matches('/'))),
        }
    }

    /// Whether getting the key costs traffic beyond the master.
    pub fn is_remote(&self) -> bool {
        match self {
            Self::Url(url) => source::is_web(url),
            Self::Text(_) => false,
            Self::Server { .. } | Self::Launchpad(_) => true,
        }
    }

    /// The key in the form that apt expects: armoured in an `.asc` file, and binary in any other.
    pub fn fetch(&self, cx: &Cx, saltenv: &str, armoured: bool) -> Result<Vec<u8>> {
        let key = match self {
            Self::Url(url) => cx.files().read(url, saltenv)?,
            Self::Launchpad(url) => {
                let answer = pinch_value::json::parse(&source::text(cx, url, saltenv)?);
                answer.doing("read", "Launchpad's answer")?.to_string().into_bytes()
            }
            Self::Text(text) => text.clone().into_bytes(),
            Self::Server { server, ids } => receive(cx, server, ids)?,
        };
        match (std::str::from_utf8(&key).ok().and_then(dearmour), armoured) {
            (Some(_), true) => Ok(key),
            (Some(binary), false) => Ok(binary),
            // The first packet of a key ring is a public key, in the old or the new format.
            (None, false) if matches!(key.first(), Some(0x98..=0x9A | 0xC6)) => Ok(key),
            (None, false) => fail!("what was fetched is not an OpenPGP public key"),
            (None, true) => fail!(
                "an .asc file needs an armoured OpenPGP public key; name it .gpg for a binary one"
            ),
        }
    }
}

pub fn write(file: &std::path::Path, key: &[u8]) -> Result<()> {
    changes::create_dir_all(file.parent().unwrap_or(file))
        .and_then(|()| changes::announce(file, Change::Name))
        .and_then(|()| pinch_os::durable::write(file, key, 0o644))
        .doing("write", file.display())
}

fn receive(cx: &Cx, server: &str, ids: &[String]) -> Result<Vec<u8>> {
    file_for_ids(cx, ids)?;
    let home = Scratch::new()?;
    let gpg = |args: &[&str]| {
        Tool::new(cx, "gpg")
            .args(&["--batch", "--homedir"])
            .path(home.path())
            .args(args)
            .strings(ids)
            .run()
    };
    gpg(&["--keyserver", check::word("keyserver", server)?, "--recv-keys", "--"])?;
    Ok(gpg(&["--armor", "--export", "--"])?.into_bytes())
}

/// The packets of every public key block in a text (RFC 9580, section 6.2).
fn dearmour(text: &str) -> Option<Vec<u8>> {
    let mut packets = Vec::new();
    for block in text.split("-----BEGIN PGP PUBLIC KEY BLOCK-----").skip(1) {
        let lines = block.split_once("-----END")?.0.lines().map(str::trim);
        // Headers have a colon, and the checksum starts with '='.
        let is_checksum = |line: &str| line.len() == 5 && line.starts_with('=');
        let body: String = lines.filter(|line| !line.contains(':') && !is_checksum(line)).collect();
        packets.extend(Base64::decode_vec(&body).ok()?);
    }
    Some(packets).filter(|it| !it.is_empty())
}
