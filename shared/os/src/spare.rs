//! Small files that cannot be had again, each with a checked copy beside it: `NAME.spare`.
//!
//! The file itself keeps the format that older agents read and write. They know nothing of the
//! spare, so a sound file always wins over it. A file that has been removed stays so, since that is
//! how an operator asks for a new one.

use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::{damage, durable, notice};

#[derive(Debug)]
pub enum Error {
    /// There is no sound spare either. The file is left as it is.
    Damaged,
    Unreadable(io::Error),
}

/// Is given the file's bytes, and the spare's.
pub type Check = fn(&[u8], Option<&[u8]>) -> bool;

fn spare_of(path: &Path) -> PathBuf {
    path.with_added_extension("spare")
}

/// What the spare holds, if it is sound. It writes nothing.
pub fn peek(path: &Path) -> Option<Vec<u8>> {
    let stored = fs::read(spare_of(path)).ok()?;
    let (sum, bytes) = stored.split_first_chunk()?;
    (crc32fast::hash(bytes).to_le_bytes() == *sum).then(|| bytes.into())
}

/// A disk that takes no spare costs only that protection, until the file is next read.
fn write_spare(path: &Path, bytes: &[u8]) {
    let stored = [&crc32fast::hash(bytes).to_le_bytes(), bytes].concat();
    if let Err(error) = durable::write(&spare_of(path), &stored, 0o600) {
        log::debug!("cannot keep a spare of {}: {error}", path.display());
    }
}

/// Only the owner can read either file.
pub fn write(path: &Path, bytes: &[u8]) -> io::Result<()> {
    path.parent().map_or(Ok(()), durable::private_folder)?;
    durable::write(path, bytes, 0o600).map(|()| write_spare(path, bytes))
}

/// The file's bytes, or `None` if there is no file. Each copy is mended from the other.
pub fn read(path: &Path, is_sound: Check) -> Result<Option<Vec<u8>>, Error> {
    let (spare, shown) = (peek(path), path.display());
    match fs::read(path) {
        Ok(bytes) if is_sound(&bytes, spare.as_deref()) => {
            if spare.as_ref() != Some(&bytes) {
                write_spare(path, &bytes);
            }
            return Ok(Some(bytes));
        }
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            let former = path.with_added_extension("former");
            if spare.is_some_and(|bytes| durable::write(&former, &bytes, 0o600).is_ok()) {
                let _ = fs::remove_file(spare_of(path));
                let former = former.display();
                notice::raise(format!("{shown} has gone; if that is not meant, it is in {former}"));
            }
            return Ok(None);
        }
        Err(error) if !damage::is_damage(&error) => return Err(Error::Unreadable(error)),
        _ => {}
    }
    let bytes = spare.ok_or(Error::Damaged)?;
    // A copy, since a power cut after a move would leave no file, which means another thing.
    let _ = fs::copy(path, damage::place_for(path));
    let _ = durable::write(path, &bytes, 0o600);
    notice::raise(format!("{shown} was damaged, and its spare is used in its place"));
    Ok(Some(bytes))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_copy_mends_the_other_and_a_removed_file_stays_so() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("key");
        let read = || read(&path, |bytes, _| bytes.starts_with(b"ok"));
        let beside = |extension| fs::read(path.with_extension(extension)).unwrap();
        write(&path, b"ok 1").unwrap();
        fs::write(&path, "rot").unwrap();
        assert_eq!(read().unwrap().unwrap(), b"ok 1");
        assert_eq!((fs::read(&path).unwrap(), beside("damaged")), (b"ok 1".into(), b"rot".into()));

        // As an older agent writes it.
        fs::write(&path, "ok 2").unwrap();
        assert_eq!(read().unwrap().unwrap(), b"ok 2");
        fs::remove_file(&path).unwrap();
        assert_eq!((read().unwrap(), beside("former")), (None, b"ok 2".into()));

        write(&path, b"ok 3").unwrap();
        fs::write(&path, "rot").unwrap();
        fs::write(spare_of(&path), "1234ok 4").unwrap();
        assert!(matches!(read(), Err(Error::Damaged)));
        assert_eq!(fs::read(&path).unwrap(), b"rot");
    }
}
