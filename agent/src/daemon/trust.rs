//! The master keys that this device trusts.
//!
//! They are those in `master_finger`, or else the first one seen, and from then on whatever a
//! trusted master says its keys are. So a master's key can be rotated without touching a device.
//! What was learnt is dropped when `master_finger` is changed.

use std::io::ErrorKind;
use std::path::PathBuf;

use pinch_config::Config;
use pinch_os::durable;
use pinch_proto::fleet::Welcome;
use pinch_proto::keys::Fingerprint;
use pinch_proto::limits::MASTER_KEYS;

const FILE_NAME: &str = "master_keys";
const FIRST_LINE: &str = "pinch-master-keys 1";

pub fn configured(config: &Config) -> Result<Vec<Fingerprint>, String> {
    let keys = config.master_finger().filter(|text| !text.is_empty()).map(str::parse);
    keys.collect::<Result<_, _>>().map_err(|reason| format!("master_finger: {reason}"))
}

pub struct Trust {
    path: PathBuf,
    configured: Vec<Fingerprint>,
    /// Oldest first. Empty until a first master has been seen.
    keys: Vec<Fingerprint>,
    token: String,
}

impl Trust {
    pub fn load(config: &Config) -> Result<Self, String> {
        let (path, configured) = (config.pki_dir().join(FILE_NAME), configured(config)?);
        if configured.is_empty() && !config.enrol_token().is_empty() {
            log::warn!("enrol_token is not sent, since master_finger does not say to whom");
        }
        let token = if configured.is_empty() { "" } else { config.enrol_token() }.into();
        let mut trust = Self { keys: configured.clone(), path, configured, token };
        let shown = trust.path.display();
        let text = match std::fs::read(&trust.path) {
            Ok(bytes) => String::from_utf8_lossy(&bytes).into_owned(),
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(trust),
            Err(error) => return Err(format!("cannot read {shown}: {error}")),
        };
        let listed = |label| -> Option<Vec<Fingerprint>> {
            let lines = text.lines().filter_map(|line| line.strip_prefix(label));
            lines.map(|key| key.parse().ok()).collect()
        };
        let sound = text.lines().next() == Some(FIRST_LINE);
        match (listed("master_finger "), listed("trusted ")) {
            (Some(anchor), Some(keys)) if sound && !keys.is_empty() => {
                if anchor == trust.configured || trust.configured.is_empty() {
                    trust.keys = keys;
                }
            }
            _ if !trust.configured.is_empty() => log::warn!("{shown} is damaged, and is ignored"),
            _ => return Err(format!("{shown} is damaged: set master_finger, or remove the file")),
        }
        Ok(trust)
    }

    pub fn keys(&self) -> &[Fingerprint] {
        &self.keys
    }

    /// The enrolment token, unless it could go to whichever host answers first.
    pub fn token(&self) -> &str {
        &self.token
    }

    /// How to go on when a master shows a key that is not trusted.
    pub fn advice(&self) -> String {
        format!("if it is right, put it in master_finger, or remove {}", self.path.display())
    }

    /// Takes the key that a master has just proved, and what it says of its keys.
    pub fn learn(&mut self, proved: Fingerprint, welcome: Option<&Welcome>) {
        let mut keys = self.keys.clone();
        let announced = welcome.iter().flat_map(|welcome| welcome.keys.iter().take(MASTER_KEYS));
        for key in std::iter::once(&proved).chain(announced) {
            if !keys.contains(key) {
                keys.push(*key);
            }
        }
        // A welcome that names no key of its own retires none, or any master would then do.
        if let Some(welcome) =
            welcome.filter(|it| it.keys.first().is_some_and(|key| !it.retired.contains(key)))
        {
            keys.retain(|key| !welcome.retired.contains(key));
        }
        keys.drain(..keys.len().saturating_sub(2 * MASTER_KEYS));
        if keys == self.keys {
            return;
        }
        self.keys = keys;
        let anchor = self.configured.iter().map(|key| format!("master_finger {key}\n"));
        let lines: String =
            anchor.chain(self.keys.iter().map(|key| format!("trusted {key}\n"))).collect();
        if let Err(error) =
            durable::write(&self.path, format!("{FIRST_LINE}\n{lines}").as_bytes(), 0o600)
        {
            log::warn!(
                "degraded: cannot save the master's keys to {}: {error}",
                self.path.display()
            );
        }
    }
}
