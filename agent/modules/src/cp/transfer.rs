//! Files of any size between the operator and a device: `cp.push`, and the device's half of
//! `pinch-cp`.

use std::fs::{self, File};
use std::io::Seek;
use std::path::{Component, Path, PathBuf};

use pinch_runtime::files::{Destination, Digest, Partial};
use pinch_runtime::{Doing, Error, fail, functions};
use pinch_value::{Map, map};

functions! {
    /// Sends a file to the master, which must have `file_recv` on. It is stored under this device's
    /// id, at its own path or at `upload_path`.
    Durable "cp.push" fn push(
        cx,
        path: PathBuf,
        upload_path: Option<PathBuf> = None,
        remove_source: bool = false,
    ) -> bool {
        let stored_as = Path::new("/").join(upload_path.as_ref().unwrap_or(&path));
        if !path.is_absolute() || stored_as.components().any(|step| step == Component::ParentDir) {
            return Err(Error::invalid("the path must be absolute, with no '..' in it"));
        }
        if !fs::metadata(&path).doing("read", path.display())?.is_file() {
            fail!("{} is not a regular file", path.display());
        }
        let mut file = File::open(&path).doing("read", path.display())?;
        let sha256 = Digest::of_reader(&mut file).doing("read", path.display())?;
        let size = file.stream_position()?;
        file.rewind()?;
        let args = map! { "path" => stored_as.as_path(), "size" => size, "sha256" => sha256.to_string() };
        cx.host().upload("cp.push", args, &file)?;
        if remove_source {
            fs::remove_file(&path).doing("remove", path.display())?;
        }
        Ok(true)
    }

    /// Fetches a file that `pinch-cp` has staged on the master, to `dest`, or to `name` within it
    /// if it is a folder. A cut transfer goes on where it stopped, even in a later job, and the
    /// destination is replaced only by the whole file.
    Durable "cp.receive" fn receive(
        cx,
        token: String,
        name: PathBuf,
        dest: PathBuf,
        size: u64,
        sha256: String,
        mode: Option<u32> = None,
    ) -> Map {
        let sha256 = Digest::from_hex(&sha256).ok_or_else(|| Error::invalid("sha256 must be in hex"))?;
        if !name.components().all(|step| matches!(step, Component::Normal(_))) {
            return Err(Error::invalid("name must be a relative path, with no '..' in it"));
        }
        let into_folder = super::is_folder(&dest);
        let path = if into_folder { dest.join(name) } else { dest };
        let destination = Destination::new(&path, into_folder)?;
        if destination.holds(size, sha256) {
            destination.keep(mode)?;
        } else {
            // Beside the destination, so that it takes its place without a second copy.
            let part_path = destination.path().with_file_name(format!(".pinch-{sha256}.part"));
            let mut part = Partial::open(&part_path).doing("write", path.display())?;
            let fetched = part.complete(size, sha256, &mut |offset, into| {
                cx.host().download("cp.staged", map! { "token" => &token }, offset, into).map(drop)
            });
            if !fetched? {
                part.discard();
                fail!("what came for {} does not have the hash announced", path.display());
            }
            destination.hand_over(part.file(), mode)?;
            part.commit(destination.path()).doing("write", path.display())?;
        }
        Ok(map! { path.as_path() => true })
    }
}
