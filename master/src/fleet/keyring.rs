//! The master's own keys.
//!
//! Each is a file `master-SECONDS.key` in `pki_dir`, named for when it was made. Rotation adds
//! one; agents learn of it when they connect, and the master answers each agent under the newest
//! key that the agent knows. Retiring a key renames its file to `FINGERPRINT.retired` and empties
//! it, and agents then stop trusting it.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use pinch_link::key_file;
use pinch_os::durable;
use pinch_proto::keys::{Fingerprint, SecretKey};
use pinch_proto::limits::MASTER_KEYS;
use serde::{Deserialize, Serialize};

const RETIRED_SUFFIX: &str = ".retired";
pub const NEW_KEY: &str = "make-new-key";

/// A keyring as it goes to another master: the text of each key's file, by when it was made.
#[derive(Clone, Serialize, Deserialize)]
pub struct KeySet {
    keys: Vec<(i64, String)>,
    retired: Vec<Fingerprint>,
}

#[derive(Clone)]
pub struct Keyring {
    folder: PathBuf,
    /// Oldest first, and never empty.
    pub keys: Arc<[SecretKey]>,
    made: Vec<i64>,
    pub retired: Vec<Fingerprint>,
}

fn key_path(folder: &Path, made: i64) -> PathBuf {
    folder.join(format!("master-{made}.key"))
}

fn marker_path(folder: &Path, key: &Fingerprint) -> PathBuf {
    folder.join(key.to_string().replace(':', "") + RETIRED_SUFFIX)
}

impl Keyring {
    /// One key that is in no file, for the simulator.
    pub fn of(key: SecretKey) -> Self {
        Self { folder: PathBuf::new(), keys: [key].into(), made: vec![0], retired: Vec::new() }
    }

    /// With no key there, it makes a first one. If agents are known, that would be another master to
    /// each of them, so then it does so only if the folder has the file [`NEW_KEY`].
    pub fn load(folder: &Path, knows_agents: bool, now: i64) -> Result<Self, String> {
        let entries = durable::private_folder(folder).and_then(|()| fs::read_dir(folder));
        let entries =
            entries.map_err(|error| format!("cannot use {}: {error}", folder.display()))?;
        let names: Vec<_> = entries.flatten().flat_map(|it| it.file_name().into_string()).collect();
        let made_at =
            |name: &String| name.strip_prefix("master-")?.strip_suffix(".key")?.parse().ok();
        let mut made: Vec<i64> = names.iter().filter_map(made_at).collect();
        made.sort_unstable();
        let consent = folder.join(NEW_KEY);
        if made.is_empty() && knows_agents && !consent.exists() {
            return Err(format!(
                "{} has no key, though the store has agents, and none of those would trust a new \
                 one. Restore the folder; or run `touch {}`, and have each device forget the old key",
                folder.display(),
                consent.display()
            ));
        }
        made.extend(made.is_empty().then_some(now));
        let keys = made.iter().map(|made| key_file::read_or_create(&key_path(folder, *made)));
        let keys = keys.collect::<Result<_, _>>()?;
        let _ = fs::remove_file(consent);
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

    pub fn rotate(&self, now: i64) -> Result<Self, String> {
        if self.keys.len() >= MASTER_KEYS {
            return Err(format!("the master has {MASTER_KEYS} keys; retire the old ones first"));
        }
        key_file::read_or_create(&key_path(&self.folder, now.max(self.rotated() + 1)))?;
        Self::load(&self.folder, true, 0)
    }

    pub fn to_set(&self) -> KeySet {
        let texts = self.keys.iter().map(|key| key.file_text().to_string());
        KeySet {
            keys: self.made.iter().copied().zip(texts).collect(),
            retired: self.retired.clone(),
        }
    }

    /// With another master's keys too, and without those that either has retired. `None` if that
    /// changes nothing. The files are changed to match, or else the log says why not.
    pub fn merged(&self, other: &KeySet) -> Option<Self> {
        let mut retired = self.retired.clone();
        retired.extend(other.retired.iter().filter(|it| !self.retired.contains(it)));
        let mut keys: BTreeMap<_, _> = self.made.iter().copied().zip(self.keys.to_vec()).collect();
        for (made, text) in &other.keys {
            let is_new = |key: &SecretKey| keys.values().all(|it| it.public() != key.public());
            if let Some(key) = SecretKey::from_file_text(text).filter(is_new) {
                keys.insert((*made..).find(|it| !keys.contains_key(it))?, key);
            }
        }
        keys.retain(|_, key| !retired.contains(&key.public().fingerprint()));
        let (made, keys) = (keys.keys().copied().collect(), keys.into_values().collect());
        let merged = Self { folder: self.folder.clone(), keys, made, retired };
        if merged.keys.is_empty() || (merged.made == self.made && merged.retired == self.retired) {
            return None;
        }
        if let Err(error) = merged.save_over(self) {
            log::error!("cannot save the cluster's keys in {}: {error}", self.folder.display());
        }
        Some(merged)
    }

    /// New keys come first, so that a crash never leaves the folder without one.
    fn save_over(&self, before: &Self) -> std::io::Result<()> {
        let keys = self.made.iter().zip(&*self.keys);
        for (made, key) in keys.filter(|(made, _)| !before.made.contains(made)) {
            durable::write(&key_path(&self.folder, *made), key.file_text().as_bytes(), 0o600)?;
        }
        for key in self.retired.iter().filter(|it| !before.retired.contains(it)) {
            durable::write(&marker_path(&self.folder, key), b"", 0o600)?;
        }
        let gone = before.made.iter().filter(|made| !self.made.contains(made));
        let mut gone = gone.map(|made| key_path(&self.folder, *made)).filter(|it| it.exists());
        gone.try_for_each(fs::remove_file)
    }

    /// Retires every key but the newest.
    pub fn retire(&self) -> Result<Self, String> {
        for (key, made) in self.fingerprints().iter().zip(&self.made).rev().skip(1) {
            let marker = marker_path(&self.folder, key);
            fs::rename(key_path(&self.folder, *made), &marker)
                .and_then(|()| durable::write(&marker, b"", 0o600))
                .map_err(|error| format!("cannot retire the key {key}: {error}"))?;
        }
        Self::load(&self.folder, true, 0)
    }
}
