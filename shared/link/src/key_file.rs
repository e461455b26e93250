//! A secret key in its file.

use std::path::Path;
use std::{fs, io};

use pinch_os::durable;
use pinch_proto::keys::SecretKey;

/// Reads the key, or makes one if there is no file. A damaged file is never replaced: a new key
/// would be another identity.
pub fn read_or_create(path: &Path) -> Result<SecretKey, String> {
    let shown = path.display();
    match fs::read(path) {
        Ok(bytes) => SecretKey::from_file_text(&String::from_utf8_lossy(&bytes)).ok_or_else(|| {
            format!("{shown} is empty or damaged: restore it, or remove it to make a new key")
        }),
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            let key = SecretKey::from_random(crate::random());
            let folder = path.parent().map_or(Ok(()), durable::private_folder);
            let written =
                folder.and_then(|()| durable::write(path, key.file_text().as_bytes(), 0o600));
            written.map(|()| key).map_err(|error| format!("cannot create {shown}: {error}"))
        }
        Err(error) => Err(format!("cannot read {shown}: {error}")),
    }
}
