//! The master keys that this device trusts, and the token with which it asks to be trusted.
//!
//! They are those in `master_finger`, or else the first one seen, and from then on whatever a
//! trusted master says its keys are. So a master's key can be rotated without touching a device.
//! What was learnt is dropped when `master_finger` is changed.

use std::path::PathBuf;

use pinch_config::Config;
use pinch_lifecycle::keys::{TRUSTED_NAME, decode, encode};
use pinch_os::{damage, spare};
use pinch_proto::fleet::Welcome;
use pinch_proto::keys::Fingerprint;
use pinch_proto::limits::MASTER_KEYS;

use crate::limits::TOKEN_BYTES;

pub fn configured(config: &Config) -> Result<Vec<Fingerprint>, String> {
    let keys = config.master_finger().filter(|text| !text.is_empty()).map(str::parse);
    keys.collect::<Result<_, _>>().map_err(|reason| format!("master_finger: {reason}"))
}

/// False only if no key is configured, and none has been learnt.
pub fn may_know_master(config: &Config) -> bool {
    let learnt = config.pki_dir().join(TRUSTED_NAME).try_exists();
    config.master_finger().any(|text| !text.is_empty()) || !matches!(learnt, Ok(false))
}

/// The enrolment token, unless it could go to whichever host answers first.
fn token(config: &Config, knows_master: bool) -> &str {
    match config.enrol_token() {
        "" => {}
        _ if !knows_master => {
            log::warn!("enrol_token is not sent, since master_finger does not say to whom");
        }
        token if token.len() > TOKEN_BYTES => log::warn!("enrol_token is not sent: it is too long"),
        token => return token,
    }
    ""
}

pub struct Trust {
    path: PathBuf,
    configured: Vec<Fingerprint>,
    /// Oldest first. Empty until a first master has been seen.
    keys: Vec<Fingerprint>,
    token: String,
    is_enrolled: bool,
    /// The main config file, if the token is this device's alone to take out of the config.
    token_source: Option<PathBuf>,
}

impl Trust {
    pub fn load(config: &Config) -> Result<Self, String> {
        let (path, configured) = (config.pki_dir().join(TRUSTED_NAME), configured(config)?);
        let (shown, mut keys) = (path.display(), configured.clone());
        match spare::read(&path, |bytes, _| decode(bytes).is_some()) {
            Ok(bytes) => {
                if let Some((anchor, learnt)) = bytes.as_deref().and_then(decode) {
                    // A file of an older agent's gets its checksum.
                    let sealed = encode(&anchor, &learnt);
                    if bytes.as_ref() != Some(&sealed) {
                        let _ = spare::write(&path, &sealed);
                    }
                    if anchor == configured || configured.is_empty() {
                        keys = learnt;
                    }
                }
            }
            Err(spare::Error::Damaged) if !configured.is_empty() => damage::set_aside(&path),
            Err(spare::Error::Damaged) => {
                return Err(format!("{shown} is damaged: set master_finger, or remove the file"));
            }
            Err(spare::Error::Unreadable(error)) => {
                return Err(format!("cannot read {shown}: {error}"));
            }
        }
        let token = token(config, !configured.is_empty()).into();
        let token_source = (!config.is_proxied()).then(|| config.conf_file());
        Ok(Self { path, configured, keys, token, is_enrolled: false, token_source })
    }

    pub fn keys(&self) -> &[Fingerprint] {
        &self.keys
    }

    /// The token that this daemon started with, for the devices that it fronts.
    #[cfg(feature = "states")]
    pub fn token(&self) -> &str {
        &self.token
    }

    pub fn token_to_send(&self) -> &str {
        if self.is_enrolled { "" } else { &self.token }
    }

    /// The master has accepted this device's key. A token that stayed could let it in again after
    /// an operator has deleted that, or let in whoever takes its card.
    pub fn has_enrolled(&mut self) {
        self.is_enrolled = true;
        if let Some(conf_file) = self.token_source.take().filter(|_| !self.token.is_empty()) {
            pinch_daemon::erase_token(&conf_file, &self.token);
        }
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
        // A welcome retires keys only if it names one that stays. With no key left, the device
        // would trust the next master that it saw.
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
        if let Err(error) = spare::write(&self.path, &encode(&self.configured, &self.keys)) {
            log::warn!(
                "degraded: cannot save the master's keys to {}: {error}",
                self.path.display()
            );
        }
    }
}
