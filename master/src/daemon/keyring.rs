//! The master's own keys.
//!
//! Each is a file `master-SECONDS.key` in `pki_dir`, named for when it was made. Rotation adds
//! one; agents learn of it when they connect, and the master answers each agent under the newest
//! key that the agent knows. Retiring a key renames its file to `FINGERPRINT.retired` and empties
//! it, and agents then stop trusting it.

use std::fs;
use std::path::{Path, PathBuf};

use pinch_link::key_file;
use pinch_os::durable;
use pinch_proto::keys::{Fingerprint, SecretKey};
use pinch_proto::limits::MASTER_KEYS;

use super::unix_seconds;

const RETIRED_SUFFIX: &str = ".retired";

pub struct Keyring {
    folder: PathBuf,
    /// Oldest first, and never empty.
    pub keys: Vec<SecretKey>,
    made: Vec<i64>,
    pub retired: Vec<Fingerprint>,
}

fn key_path(folder: &Path, made: i64) -> PathBuf {
    folder.join(format!("master-{made}.key"))
}

impl Keyring {
    /// Makes a first key if there is none.
    pub fn load(folder: &Path) -> Result<Self, String> {
        let entries = durable::private_folder(folder).and_then(|()| fs::read_dir(folder));
        let entries =
            entries.map_err(|error| format!("cannot use {}: {error}", folder.display()))?;
        let names: Vec<_> = entries.flatten().flat_map(|it| it.file_name().into_string()).collect();
        let made_at =
            |name: &String| name.strip_prefix("master-")?.strip_suffix(".key")?.parse().ok();
        let mut made: Vec<i64> = names.iter().filter_map(made_at).collect();
        made.sort_unstable();
        if made.is_empty() {
            made.push(unix_seconds());
        }
        let keys = made.iter().map(|made| key_file::read_or_create(&key_path(folder, *made)));
        let keys = keys.collect::<Result<_, _>>()?;
        let retired =
            names.iter().filter_map(|name| name.strip_suffix(RETIRED_SUFFIX)?.parse().ok());
        Ok(Self { folder: folder.into(), keys, made, retired: retired.collect() })
    }

    pub fn fingerprints(&self) -> Vec<Fingerprint> {
        self.keys.iter().map(|key| key.public().fingerprint()).collect()
    }

    /// When the newest key was made, in seconds since 1970.
    pub fn rotated(&self) -> i64 {
        self.made.last().copied().unwrap_or_default()
    }

    pub fn rotate(&self) -> Result<Self, String> {
        if self.keys.len() >= MASTER_KEYS {
            return Err(format!("the master has {MASTER_KEYS} keys; retire the old ones first"));
        }
        key_file::read_or_create(&key_path(&self.folder, unix_seconds().max(self.rotated() + 1)))?;
        Self::load(&self.folder)
    }

    /// Retires every key but the newest.
    pub fn retire(&self) -> Result<Self, String> {
        for (key, made) in self.fingerprints().iter().zip(&self.made).rev().skip(1) {
            let marker = self.folder.join(key.to_string().replace(':', "") + RETIRED_SUFFIX);
            fs::rename(key_path(&self.folder, *made), &marker)
                .and_then(|()| durable::write(&marker, b"", 0o600))
                .map_err(|error| format!("cannot retire the key {key}: {error}"))?;
        }
        Self::load(&self.folder)
    }
}
