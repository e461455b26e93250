//! Who this device is: its id, its key and its instance id.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::UNIX_EPOCH;

use pinch_config::Config;
use pinch_lifecycle::keys::{SECRET_NAME, parse_key};
use pinch_link::key_file;
use pinch_os::{notice, spare};
use pinch_proto::keys::SecretKey;
use pinch_proto::{AgentId, InstanceId};
use sha2::{Digest, Sha256};

/// What tells two boards with one SD image apart, best first. The boot id is the safe last resort:
/// with it, a job that was sent just before a reboot is reported and not sent again.
const BOARD_IDS: [&str; 3] = [
    "/sys/firmware/devicetree/base/serial-number",
    "/sys/class/dmi/id/product_uuid",
    "/proc/sys/kernel/random/boot_id",
];

pub struct Identity {
    pub id: AgentId,
    pub key: SecretKey,
}

impl Identity {
    pub fn load(config: &Config) -> Result<Self, String> {
        let (id, path) = (id(config)?, config.pki_dir().join(SECRET_NAME));
        // Outside `pki_dir`, so that the loss of that whole folder is noticed.
        let mark = config.state_dir().join("has-had-key");
        let key = match stored_key(&path) {
            Some(key) => key,
            None => new_key(&path, mark.exists())?,
        };
        let _ = fs::create_dir(mark);
        Ok(Self { id, key })
    }
}

/// Any 64 hex digits are a valid key, so damage shows only as a difference from the spare. A few
/// differing bytes are damage. A new key that somebody has installed differs in nearly every digit.
fn is_sound_key(bytes: &[u8], spare: Option<&[u8]>) -> bool {
    let differences = bytes.iter().zip(spare.unwrap_or(bytes)).filter(|(a, b)| a != b).count();
    parse_key(bytes).is_some() && !(1..=32).contains(&differences)
}

fn stored_key(path: &Path) -> Option<SecretKey> {
    parse_key(&spare::read(path, is_sound_key).ok()??)
}

/// Fails, with the reason, if there is a file after all.
fn new_key(path: &Path, has_had_one: bool) -> Result<SecretKey, String> {
    let key = key_file::read_or_create(path)?;
    if has_had_one {
        notice::raise(format!(
            "{} was missing, so this device has a new key, which the master denies while it has the old one",
            path.display()
        ));
    }
    // Reading it makes its spare.
    Ok(stored_key(path).unwrap_or(key))
}

pub fn id(config: &Config) -> Result<AgentId, String> {
    config.id().parse().map_err(|reason| format!("id: {reason}"))
}

/// Names this state folder on this board, and needs no write to do so.
pub fn instance(config: &Config, journal_salt: u64) -> InstanceId {
    let mut hash = Sha256::new_with_prefix(journal_salt.to_le_bytes());
    let is_set = |id: &Vec<u8>| id.iter().any(|byte| byte.is_ascii_hexdigit() && *byte != b'0');
    let board = BOARD_IDS.iter().find_map(|path| fs::read(path).ok().filter(is_set));
    match (board, fs::metadata(config.state_dir())) {
        (Some(board), Ok(folder)) => {
            let born = folder.created().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
            hash.update(board);
            hash.update(folder.ino().to_le_bytes());
            hash.update(born.unwrap_or_default().as_nanos().to_le_bytes());
        }
        _ => hash.update(pinch_link::random::<16>()),
    }
    let digest: [u8; 32] = hash.finalize().into();
    InstanceId(u64::from_le_bytes(std::array::from_fn(|at| digest[at])))
}
