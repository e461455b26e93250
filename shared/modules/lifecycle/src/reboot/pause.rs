//! The file of a job that waits for a boot: one line for the daemon, and a packed map for the job.
//!
//! It holds a state run's arguments, so only its owner can read it.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;
use std::time::Duration;

use pinch_os::durable;
use pinch_runtime::limits::CACHED_VALUE_BYTES;
use pinch_runtime::{Doing, Result, fail};
use pinch_value::Map;
use pinch_value::pack::{SEAL_BYTES, pack, seal, unpack, unseal};

use crate::limits::PAUSE_LINE_BYTES;

const LABEL: &str = "pinch-pause 1 ";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pause {
    /// The id of the boot in which the job paused.
    pub boot: String,
    /// When to give up on the reboot, as time since that boot.
    pub due: Duration,
}

impl Pause {
    /// Reads the start of a file, and gives what follows the first line too.
    pub fn parse(bytes: &[u8]) -> Option<(Self, &[u8])> {
        let end = bytes.iter().take(PAUSE_LINE_BYTES).position(|byte| *byte == b'\n')?;
        let (due, boot) =
            str::from_utf8(&bytes[..end]).ok()?.strip_prefix(LABEL)?.split_once(' ')?;
        let due = Duration::from_micros(due.parse().ok()?);
        Some((Self { boot: boot.into(), due }, &bytes[end + 1..]))
    }

    fn encode(&self, sequel: &Map) -> Result<Vec<u8>> {
        let line = format!("{LABEL}{} {}\n", self.due.as_micros() as u64, self.boot);
        let (line, packed) = (line.as_bytes(), &pack(&sequel.clone().into())?[..]);
        let bytes = [line, &seal(&[line, packed].concat()), packed].concat();
        // Better to refuse the reboot than to find after it that the job cannot be read.
        match Self::decode(&bytes) {
            Some((read, _)) if read.boot == self.boot => Ok(bytes),
            _ => fail!("the job is too large to be saved, or the boot id is not one short line"),
        }
    }

    fn decode(bytes: &[u8]) -> Option<(Self, Map)> {
        let (pause, packed) = Self::parse(bytes)?;
        // The seal covers the line too, but stands after it, where older agents pass over it.
        let (line, (seal, rest)) =
            (&bytes[..bytes.len() - packed.len()], packed.split_at(packed.len().min(SEAL_BYTES)));
        unseal(&[seal, line, rest].concat())?;
        Some((pause, unpack(packed, CACHED_VALUE_BYTES).ok()?.into_map()?))
    }

    pub(super) fn save(&self, path: &Path, sequel: &Map) -> Result<()> {
        let bytes = self.encode(sequel)?;
        let folder = path.parent().map_or(Ok(()), durable::private_folder);
        folder.and_then(|()| durable::write(path, &bytes, 0o600)).doing("write", path.display())
    }

    pub(super) fn load(path: &Path) -> Result<(Self, Map)> {
        let bytes = match fs::read(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => fail!("no run is paused here"),
            read => read.doing("read", path.display())?,
        };
        Self::decode(&bytes).ok_or("it is damaged").doing("read", path.display())
    }

    pub(super) fn remove(path: &Path) -> Result<()> {
        let synced = |()| path.parent().map_or(Ok(()), durable::sync_folder);
        fs::remove_file(path).and_then(synced).doing("remove", path.display())
    }
}

#[cfg(test)]
mod tests {
    use pinch_value::map;

    use super::*;

    #[test]
    fn a_pause_reads_back_whole_or_not_at_all() {
        let pause = |boot: &str| Pause { boot: boot.into(), due: Duration::from_micros(7) };
        let (longest, sequel) =
            ("b".repeat(PAUSE_LINE_BYTES - LABEL.len() - 3), map! { "run" => "a\nb" });
        let bytes = pause(&longest).encode(&sequel).unwrap();
        assert_eq!(Pause::decode(&bytes), Some((pause(&longest), sequel.clone())));
        assert!((0..bytes.len()).all(|length| Pause::decode(&bytes[..length]).is_none()));
        assert!(pause(&format!("{longest}b")).encode(&sequel).is_err());
        for at in 0..bytes.len() {
            let mut flipped = bytes.clone();
            flipped[at] ^= 1;
            assert!(Pause::decode(&flipped).is_none_or(|read| Some(read) == Pause::decode(&bytes)));
        }
        assert!(pause("a\nb").encode(&sequel).is_err());
    }
}
