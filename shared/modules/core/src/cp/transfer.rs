//! Files of any size between the operator and a device: `cp.push`, and the device's half of
//! `pinch-cp`.

use std::ffi::OsStr;
use std::fs;
use std::io::Seek;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use pinch_os::place::{Follow, Place, create_folders, open_regular};
use pinch_pattern::glob as matches;
use pinch_runtime::files::{Base, Destination, Digest, Partial, Transfer};
use pinch_runtime::{Cx, Doing, Error, Result, fail, functions};
use pinch_value::{Map, Sort, map};

use crate::limits::PUSHED_FILES;

functions! {
    /// Sends a file to the master, which must have `file_recv` on. It is stored under this device's
    /// id, at its own path or at `upload_path`.
    #[lacks = "keep_symlinks"]
    Durable "cp.push" fn push(
        cx,
        path: PathBuf,
        upload_path: Option<PathBuf> = None,
        remove_source: bool = false,
    ) -> bool {
        push_file(cx, &path, upload_path.as_ref().unwrap_or(&path))?;
        if remove_source {
            let place = Place::new(&path, Follow::No);
            place.and_then(|place| place.unlink()).doing("remove", path.display())?;
        }
        Ok(true)
    }

    /// As `cp.push`, for the files beneath a folder whose names match `glob`. Links to folders are
    /// not entered. Returns False if there is no such file.
    Durable "cp.push_dir" fn push_dir(
        cx,
        path: PathBuf,
        glob: Option<String> = None,
        upload_path: Option<PathBuf> = None,
    ) -> bool {
        let stored_as = upload_path.as_ref().unwrap_or(&path);
        if !path.is_absolute() || !path.is_dir() {
            return push_file(cx, &path, stored_as).map(|()| true);
        }
        let files = files_beneath(&path, glob.as_deref().unwrap_or("*"))?;
        files.iter().try_for_each(|file| push_file(cx, &path.join(file), &stored_as.join(file)))?;
        Ok(!files.is_empty())
    }

    /// Fetches what `pinch-cp` has staged on the master: one file to `dest`, or anything else into
    /// it. A cut transfer goes on where it stopped, even in a later job, and a destination is
    /// replaced only by the whole file. Returns `True` or an error for each path. A file that is
    /// already there keeps its mode, unless `replace_modes`.
    Durable "cp.receive" fn receive(
        [cx, out],
        entries: Vec<Map>,
        dest: PathBuf,
        replace_modes: bool = false,
    ) {
        let entries = entries.iter().map(Staged::read).collect::<Option<Vec<_>>>();
        let entries = entries.ok_or_else(|| Error::invalid("entries must be as pinch-cp sends them"))?;
        let one_file = matches!(entries[..], [Staged { content: Some(_), .. }]);
        let into_folder = !one_file || super::is_folder(&dest);
        let mut results = Map::new();
        for entry in &entries {
            let path = if into_folder { dest.join(entry.name) } else { dest.clone() };
            let set_mode = replace_modes || !path.exists();
            match entry.put(cx, &path, into_folder, set_mode) {
                Ok(()) => results.insert(path.as_path(), true),
                Err(error) => {
                    out.set_retcode(1);
                    results.insert(path.as_path(), error.into_message())
                }
            };
        }
        Ok(out.value(results.into())?)
    }
}

fn push_file(cx: &Cx, path: &Path, stored_as: &Path) -> Result<()> {
    let stored_as = Path::new("/").join(stored_as);
    if !path.is_absolute() || stored_as.components().any(|step| step == Component::ParentDir) {
        return Err(Error::invalid("the path must be absolute, with no '..' in it"));
    }
    let mut file = open_regular(path).doing("read", path.display())?;
    let sha256 = Digest::of_reader(&mut file).doing("read", path.display())?;
    let size = file.stream_position()?;
    file.rewind()?;
    let args =
        map! { "path" => stored_as.as_path(), "size" => size, "sha256" => sha256.to_string() };
    cx.host().upload("cp.push", args, &file).map(drop)
}

/// The relative paths of the files whose names match, in order.
fn files_beneath(root: &Path, glob: &str) -> Result<Vec<PathBuf>> {
    let (mut files, mut folders) = (Vec::new(), vec![PathBuf::new()]);
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(root.join(&folder)).doing("list", root.join(&folder).display())? {
            let entry = entry?;
            let name = entry.file_name();
            if entry.file_type()?.is_dir() {
                folders.push(folder.join(name));
            } else if matches(glob, &name.to_string_lossy()) && entry.path().is_file() {
                files.push(folder.join(name));
            }
            if files.len() + folders.len() > PUSHED_FILES {
                fail!("{} has more than {PUSHED_FILES} files to push; pack them", root.display());
            }
        }
    }
    files.order();
    Ok(files)
}

/// A file or a folder that `pinch-cp` sends.
struct Staged<'a> {
    /// Its path below the destination.
    name: &'a Path,
    mode: u32,
    /// A file's token, size and hash.
    content: Option<(&'a str, u64, Digest)>,
}

impl<'a> Staged<'a> {
    fn read(entry: &'a Map) -> Option<Self> {
        let number = |key| u64::try_from(entry.get(key)?.as_int()?).ok();
        let name = Path::new(OsStr::from_bytes(entry.get("name")?.as_bytes()?));
        let content = match entry.str("token") {
            Some(token) => Some((token, number("size")?, Digest::from_hex(entry.str("sha256")?)?)),
            None => None,
        };
        let stays_below = name.components().all(|step| matches!(step, Component::Normal(_)));
        stays_below.then_some(Self { name, mode: number("mode")?.try_into().ok()?, content })
    }

    fn put(&self, cx: &Cx, path: &Path, make_folders: bool, set_mode: bool) -> Result<()> {
        let Some((token, size, sha256)) = self.content else {
            // Its owner must be able to fill it.
            return create_folders(path, self.mode | 0o700).doing("create", path.display());
        };
        let mode = set_mode.then_some(self.mode);
        let destination = Destination::new(path, make_folders)?;
        if destination.holds(size, sha256) {
            return destination.keep(mode);
        }
        // Beside the destination, so that it takes its place without a second copy.
        let part_path = destination.path().with_file_name(format!(".pinch-{sha256}.part"));
        let mut part = Partial::open(&part_path).doing("write", path.display())?;
        let (args, bases) =
            (map! { "token" => token, "size" => size }, || Base::among(&[destination.path()]));
        if !Transfer::new(&**cx.host(), "cp.staged", args, (size, sha256), &bases)
            .complete(&mut part)?
        {
            part.discard();
            fail!("what came for {} does not have the hash announced", path.display());
        }
        destination.hand_over(part.file(), mode)?;
        part.commit(destination.path()).doing("write", path.display())
    }
}
