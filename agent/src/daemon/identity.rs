//! Who this device is: its id, its key and its instance id.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::time::UNIX_EPOCH;

use pinch_config::Config;
use pinch_link::key_file;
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
        let id = id(config)?;
        Ok(Self { id, key: key_file::read_or_create(&config.pki_dir().join("agent.key"))? })
    }
}

pub fn id(config: &Config) -> Result<AgentId, String> {
    config.id().parse()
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
