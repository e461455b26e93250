//! The files in a device's `pki_dir`, which its daemon keeps, and the fingerprints of their keys.

use pinch_proto::keys::{Fingerprint, SecretKey};
use pinch_runtime::{Cx, Result, fail, functions};

/// The device's own key.
pub const SECRET_NAME: &str = "agent.key";
/// The master keys that it trusts.
pub const TRUSTED_NAME: &str = "master_keys";

const FIRST_LINE: &str = "pinch-master-keys 1";
/// Labels the second line, which covers those after it. Older agents neither write nor read it.
const CHECKSUM: &str = "checksum ";

functions! {
    /// Returns the fingerprint of this device's key, as `pinch-key -f ID` prints it.
    #[lacks = "hash_type=sha256"]
    Volatile "key.finger" fn finger(cx) -> String {
        read(cx, SECRET_NAME, |bytes| Some(parse_key(bytes)?.public().fingerprint().to_string()))
    }

    /// Returns the fingerprint of the master's key, as this device has learnt it. While the master
    /// has several keys, there is one on each line.
    #[lacks = "hash_type=sha256"]
    Volatile "key.finger_master" fn finger_master(cx) -> String {
        read(cx, TRUSTED_NAME, |bytes| {
            Some(decode(bytes)?.1.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n"))
        })
    }
}

fn read(cx: &Cx, name: &str, show: fn(&[u8]) -> Option<String>) -> Result<String> {
    let path = cx.config().pki_dir().join(name);
    let shown = path.display();
    match std::fs::read(&path).map(|bytes| show(&bytes)) {
        Ok(Some(text)) => Ok(text),
        Ok(None) => fail!("{shown} is damaged"),
        Err(error) => fail!("cannot read {shown}, which pinch-agent writes: {error}"),
    }
}

pub fn parse_key(bytes: &[u8]) -> Option<SecretKey> {
    SecretKey::from_file_text(str::from_utf8(bytes).ok()?)
}

fn checksum(lines: &str) -> String {
    format!("{:08x}", crc32fast::hash(lines.as_bytes()))
}

/// The text of the file of trusted keys.
pub fn encode(anchor: &[Fingerprint], keys: &[Fingerprint]) -> Vec<u8> {
    let anchor = anchor.iter().map(|key| format!("master_finger {key}\n"));
    let lines: String = anchor.chain(keys.iter().map(|key| format!("trusted {key}\n"))).collect();
    format!("{FIRST_LINE}\n{CHECKSUM}{}\n{lines}", checksum(&lines)).into()
}

/// The `master_finger` that the keys were learnt under, and the keys.
pub fn decode(bytes: &[u8]) -> Option<(Vec<Fingerprint>, Vec<Fingerprint>)> {
    let (first_line, text) = str::from_utf8(bytes).ok()?.split_once('\n')?;
    let sealed = text.strip_prefix(CHECKSUM).and_then(|sealed| sealed.split_once('\n'));
    let is_sound = first_line.trim_end() == FIRST_LINE
        && sealed.is_none_or(|(sum, rest)| sum == checksum(rest));
    let listed = |label| -> Option<Vec<Fingerprint>> {
        let lines = text.lines().filter_map(|line| line.strip_prefix(label));
        lines.map(|key| key.parse().ok()).collect()
    };
    let (anchor, keys) = (listed("master_finger ")?, listed("trusted ")?);
    (is_sound && !keys.is_empty()).then_some((anchor, keys))
}
